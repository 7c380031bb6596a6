"""Array conventions shared by every pure function."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

T = TypeVar("T")

Tensor = Array | np.ndarray
"""An array on the device or on the host."""


def static(**options: Any) -> Any:
    """A field of a `pytree` that is part of the compiled program, not one of its inputs."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(static,))
def pytree(cls: type[T]) -> type[T]:
    """Make a frozen dataclass that JAX can map over. It compares and hashes by identity."""
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True, eq=False)(cls))


def contract(left: Tensor, right: Tensor, axes: tuple[int, int] = (-1, 0)) -> Array:
    """Sum over one axis of each array, in full float32 (a GPU would otherwise use TF32)."""
    pair = ((axes[0] % left.ndim,), (axes[1] % right.ndim,))
    return lax.dot_general(left, right, (pair, ((), ())), precision=lax.Precision.HIGHEST)


def inner(left: Tensor, right: Tensor) -> Array:
    """Inner products along both last axes: ``left @ right.T`` with no transposed copy.

    Put a large matrix that a batch shares on the left: XLA repacks the right one at every call.
    """
    return contract(left, right, (-1, -1))


def take(array: Tensor, indices: Tensor, axis: int = 0) -> Array:
    """Gather along one axis. The caller guarantees that the indices are in range."""
    where = (slice(None),) * (axis % array.ndim) + (indices,)
    return jnp.asarray(array).at[where].get(mode="promise_in_bounds", wrap_negative_indices=False)


def stack(parts: Iterable[Tensor]) -> Array:
    """`jnp.stack`, but under `vmap` the batch axis stays first, which saves a transposed copy."""
    return jnp.concatenate([part[None] for part in parts])


def channel_sum(values: Array) -> Array:
    """The sum over a short first axis, written out so that XLA fuses it with its terms."""
    return functools.reduce(jnp.add, values)


def in_turn(function: Callable[..., T]) -> Callable[..., T]:
    """On a CPU, make `vmap` call ``function`` for one image after another.

    Each image's intermediate arrays then stay in the core's cache. A GPU keeps the whole batch.
    """

    # A custom batching rule cannot be transposed, so derivatives go through the plain function.
    sequential = jax.custom_jvp(lambda *x: jax.custom_batching.sequential_vmap(function)(*x))
    sequential.defjvp(lambda primals, tangents: jax.jvp(function, primals, tangents))

    @functools.wraps(function)
    def call(*arguments: Any) -> T:
        return (sequential if jax.default_backend() == "cpu" else function)(*arguments)

    return call


def stored(value: T) -> T:
    """Compute ``value`` once, in memory.

    XLA otherwise fuses a producer into each of its readers, so that a stencil would repeat the
    interpolation behind each of its taps.
    """
    return lax.optimization_barrier(value)
