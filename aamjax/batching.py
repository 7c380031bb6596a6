"""Running a function of one image over many: fixed-size batches, compiled once, in threads."""

import contextlib
import re
import threading
from collections.abc import Callable, Hashable
from typing import Any

import jax
from jax.sharding import PartitionSpec

from aamjax.runtime.devices import AXIS, mesh, replicated, sharded
from aamjax.runtime.threads import in_threads
from aamjax.runtime.traces import traced, uncommitted
from aamjax.samples import padded_batches

__all__ = ["Batched", "in_threads", "padded_batches"]


# By default XLA's CPU compiler drops `numerics.stored` before it fuses, splits small loops over
# cores that other batches are using, and fills half of an AVX-512 register. It vectorises a sum
# only if it may reorder it, which is all the "fast math" that is left on. Options are accepted
# only by an outermost jit, so the pure functions carry none.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_disable_hlo_passes": "cse_barrier_expander,cpu-parallel-task-assigner",
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_enable_fast_math": True,
    "xla_cpu_fast_math_honor_nans": True,
    "xla_cpu_fast_math_honor_infs": True,
    "xla_cpu_fast_math_honor_division": True,
    "xla_cpu_fast_math_honor_functions": True,
}

# On a CPU, jaxlib's LAPACK calls on a batch block one of XLA's threads while they wait for the
# others, so programs that contain one deadlock if they run side by side.
_BATCHED_LAPACK = re.compile(r'@lapack_.*num_batch_dims = "[1-9]')
_LAPACK_TURN = threading.Lock()
_PROGRAMS_KEPT = 64


class Batched[R]:
    """``jit(vmap(function))`` with aamjax's compiler options, safe to call from several threads.

    The first ``shared`` arguments are common to the batch. The rest, and the results, have a
    leading batch axis, along which they are split over the devices. A call returns when its result
    is ready.
    """

    def __init__(self, function: Callable[..., R], shared: int) -> None:
        def over_batch(*arguments: Any) -> R:
            common, mapped = arguments[:shared], arguments[shared:]
            if len(jax.tree.leaves(mapped)[0]) > 1:
                return jax.vmap(lambda *each: function(*common, *each))(*mapped)
            # Without a batch axis, XLA uses its matrix-vector kernels.
            result = function(*common, *jax.tree.map(lambda leaf: leaf[0], mapped))
            return jax.tree.map(lambda leaf: leaf[None], result)

        def over_devices(*arguments: Any) -> R:
            if not self._splits(arguments):
                return over_batch(*arguments)
            split = PartitionSpec(AXIS)
            specs = (*[PartitionSpec()] * shared, *[split] * (len(arguments) - shared))
            return jax.shard_map(
                over_batch, mesh=mesh(), in_specs=specs, out_specs=split, check_vma=False
            )(*arguments)

        self._program, self._function, self._shared = over_devices, function, shared
        self._programs: dict[Hashable, tuple[Any, Any]] = {}
        self._compiling = threading.Lock()

    def __call__(self, *arguments: Any) -> R:
        if mesh().size > 1:
            common, mapped = arguments[: self._shared], arguments[self._shared :]
            place = sharded if self._splits(arguments) else replicated
            arguments = (*replicated(common), *place(mapped))
        leaves, tree = jax.tree.flatten(arguments)
        kinds: Any = ((getattr(x, "shape", ()), getattr(x, "dtype", type(x))) for x in leaves)
        key = (jax.enable_x64.value, tree, *kinds)
        program, turn = self._programs.get(key) or self._compile(key, arguments)
        with turn:
            return jax.block_until_ready(program(*arguments))

    def _splits(self, arguments: tuple[Any, ...]) -> bool:
        count = len(jax.tree.leaves(arguments[self._shared :])[0])
        return mesh().size > 1 and count % mesh().size == 0

    def _compile(self, key: Hashable, arguments: tuple[Any, ...]) -> tuple[Any, Any]:
        with self._compiling:
            if key not in self._programs:
                if len(self._programs) >= _PROGRAMS_KEPT:
                    del self._programs[next(iter(self._programs))]
                program = traced(self._program, (self._function, self._shared), arguments)
                lowered = jax.jit(program).lower(*arguments)
                alone = _BATCHED_LAPACK.search(lowered.as_text())
                turn = _LAPACK_TURN if alone else contextlib.nullcontext()
                options = _CPU_OPTIONS if jax.default_backend() == "cpu" else None
                compiled = lowered.compile(options)
                kept = program is not self._program
                self._programs[key] = uncommitted(compiled) if kept else compiled, turn
            return self._programs[key]
