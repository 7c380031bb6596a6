"""Sharing the images out: over this process's devices, and over the processes of a cluster.

Every process runs the same program, and holds every object's shape. It holds the pixels of its own
share only, and `total` joins what the processes found.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from aamjax.errors import ClusterError, InputError
from aamjax.runtime.limits import free_memory, workers

AXIS = "images"

_BYTES_AN_IMAGE = 8 * 10**6  # A crop with its pyramid, and the largest level's intermediate arrays.
_PATIENCE_SECONDS = 60


def join_cluster(coordinator: str, processes: int, process_id: int) -> None:
    """Make this one of several processes that run one job. Call it before anything uses JAX.

    Process 0 listens at ``coordinator``, HOST:PORT, and on no other interface.
    """
    if not coordinator.rpartition(":")[2].isdigit() or not 0 <= process_id < processes:
        raise InputError(
            "A cluster takes --coordinator HOST:PORT, --processes N, and a --process-id from 0 to "
            "N - 1."
        )
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    jax.distributed.initialize(
        coordinator,
        processes,
        process_id,
        cluster_detection_method="deactivate",
        coordinator_bind_address=coordinator,
        heartbeat_timeout_seconds=_PATIENCE_SECONDS,
    )


def leads() -> bool:
    """Whether this is the process that writes the results."""
    return jax.process_index() == 0


def owners(count: int) -> np.ndarray:
    """The process that reads each of so many objects."""
    return np.arange(count) * jax.process_count() // max(count, 1)


def own_share(count: int) -> np.ndarray:
    """Which of so many objects this process reads."""
    return owners(count) == jax.process_index()


def total[T](tree: T) -> T:
    """The sum of every process's arrays. All processes must call it, in the same order."""
    if jax.process_count() == 1:
        return tree
    try:
        return jax.tree.map(_over_processes, tree)
    except (RuntimeError, ValueError) as error:
        raise ClusterError(
            "Another process of this job has ended, or cannot be reached. Start them all again: "
            "finished work is kept."
        ) from error


def joined[T](values: T, rows: np.ndarray, count: int) -> T:
    """Arrays of ``count`` rows. This process has ``values`` for some, and the others the rest."""

    def join(leaf: np.ndarray) -> np.ndarray:
        whole = np.zeros((count, *leaf.shape[1:]), leaf.dtype)
        whole[rows] = leaf
        return total(whole.view(np.uint8)).view(leaf.dtype)  # As bytes, any type is summed exactly.

    return values if jax.process_count() == 1 else jax.tree.map(join, values)


def shared_out[T](work: Callable[[np.ndarray], T], rows: np.ndarray) -> T:
    """``work(rows)``, arrays with an entry for each row, of which each process does its share."""
    own = own_share(len(rows))
    done = work(rows[own] if own.any() else rows[:1])
    return joined(jax.tree.map(lambda leaf: leaf[: own.sum()], done), own, len(rows))


def from_leader(content: bytes) -> bytes:
    """The leading process's bytes."""
    length = int(total(np.int32(len(content) * leads())))
    own = np.frombuffer(content, np.uint8) if leads() else np.zeros(length, np.uint8)
    return total(own).tobytes() if length else b""


@functools.cache
def mesh() -> Mesh:
    """This process's devices, along one axis."""
    return Mesh(np.array(jax.local_devices()), (AXIS,))


def replicated[T](tree: T) -> T:
    """Arrays that every device needs whole, copied there once."""
    return jax.device_put(tree, NamedSharding(mesh(), PartitionSpec()) if mesh().size > 1 else None)


def sharded[T](tree: T) -> T:
    """A batch, split over the devices."""
    return jax.device_put(tree, NamedSharding(mesh(), PartitionSpec(AXIS)))


def resident(array: np.ndarray) -> Any:
    """An array that is read often: on the GPU if it has room, and otherwise where it is."""
    room = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 0) / 4
    return jax.device_put(array) if array.nbytes < room else np.asarray(array)


@functools.cache
def batch_size(in_turn: bool = False) -> int:
    """Images in a batch, over all devices.

    Each gets enough to fill matrix products and, on a CPU, few enough for its cache. It gets fewer
    if the batches under way would not fit in the memory that is free. Work that a CPU does for each
    image ``in_turn`` gains nothing from a large batch, and would lose by its padding.
    """
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        wanted, memory = 8 if in_turn else 32, free_memory() / mesh().size / workers()
    else:  # A GPU runs one program at a time.
        wanted, memory = 512, (device.memory_stats() or {}).get("bytes_limit", math.inf) / 2
    return 2 ** int(math.log2(max(min(wanted, memory / _BYTES_AN_IMAGE), 2))) * mesh().size


def _over_processes(leaf: Any) -> np.ndarray:
    value = np.asarray(leaf)
    if not value.size:
        return value
    rows = jax.make_array_from_process_local_data(_by_process(), value[None])
    return np.array(_summed()(rows).addressable_data(0))


@functools.cache
def _by_process() -> NamedSharding:
    firsts = [jax.local_devices(index)[0] for index in range(jax.process_count())]
    return NamedSharding(Mesh(np.array(firsts), ("processes",)), PartitionSpec("processes"))


@functools.cache
def _summed() -> Any:
    everywhere = NamedSharding(_by_process().mesh, PartitionSpec())
    return jax.jit(lambda rows: rows.sum(0, rows.dtype), out_shardings=everywhere)
