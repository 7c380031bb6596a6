"""Array conventions shared by every pure function."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

Tensor = Array | np.ndarray
"""An array on the device or on the host."""

_ROWS = 256


def static(**options: Any) -> Any:
    """A field of a `pytree` that is part of the compiled program, not one of its inputs."""
    return dataclasses.field(metadata={"static": True}, **options)


def function(**options: Any) -> Any:
    """A field of a `pytree` for a function. A plain one is static; a pytree's arrays are inputs."""
    return dataclasses.field(metadata={"function": True}, **options)


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(static, function))
def pytree[T](cls: type[T]) -> type[T]:
    """Make a frozen dataclass that JAX can map over. It compares and hashes by identity."""
    made: Any = dataclasses.dataclass(frozen=True, eq=False)(cls)
    fields = dataclasses.fields(made)
    if not any(field.metadata.get("function") for field in fields):
        return jax.tree_util.register_dataclass(made)

    def flatten(node: Any) -> tuple[list[tuple[Any, Any]], tuple[tuple[str, Any], ...]]:
        children, fixed = [], []
        for field in fields:
            value = getattr(node, field.name)
            if field.metadata.get("static") or (field.metadata and _is_plain_function(value)):
                fixed.append((field.name, value))
            else:
                children.append((jax.tree_util.GetAttrKey(field.name), value))
        return children, tuple(fixed)

    def unflatten(fixed: tuple[tuple[str, Any], ...], children: Iterable[Any]) -> Any:
        known, rest = dict(fixed), iter(children)
        return made(*(known[x.name] if x.name in known else next(rest) for x in fields))

    jax.tree_util.register_pytree_with_keys(made, flatten, unflatten)
    return made


def _is_plain_function(value: Any) -> bool:
    return callable(value) and jax.tree_util.all_leaves([value])


def real[T](tree: T) -> T:
    """A pytree's floats as JAX's default ones: of 64 bits under ``jax_enable_x64``."""

    def cast(leaf: Any) -> Any:
        floating = jnp.issubdtype(jnp.result_type(leaf), jnp.floating)
        return jnp.asarray(leaf, float if floating else None)

    return jax.tree.map(cast, tree)


def by_rows[T](function: Callable[..., T], shared: Any, *arguments: Any) -> T:
    """``function(shared, *rows)`` for any number of rows of host arrays, compiled for one size."""
    count, parts = len(jax.tree.leaves(arguments)[0]), []
    for first in range(0, count, _ROWS):
        rows = np.minimum(np.arange(first, first + _ROWS), count - 1)
        some = jax.tree.map(lambda x, rows=rows: np.asarray(x[rows], np.float32), arguments)
        parts.append(each_of(function, shared, some))
    return concatenated(jax.device_get(parts), count)


@functools.partial(jax.jit, static_argnums=0)
def each_of[T](function: Callable[..., T], shared: Any, arguments: tuple[Any, ...]) -> T:
    """``function(shared, *row)`` for each row of a batch."""
    return jax.vmap(functools.partial(function, shared))(*arguments)


def concatenated[T](parts: Sequence[T], count: int | None = None) -> T:
    """Pytrees of host arrays as one, cut to so many rows."""
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[:count], *parts)


def with_rows[T](tree: T, rows: np.ndarray, other: T, others: np.ndarray | slice = np.s_[:]) -> T:
    """A pytree of host arrays, with some rows taken from another's."""

    def changed(old: np.ndarray, new: np.ndarray) -> np.ndarray:
        old = old.copy()
        old[rows] = new[others]
        return old

    return jax.tree.map(changed, tree, other)


def contract(left: Tensor, right: Tensor, axes: tuple[int, int] = (-1, 0)) -> Array:
    """Sum over one axis of each array, at full precision (a GPU would otherwise use TF32)."""
    pair, kind = ((axes[0] % left.ndim,), (axes[1] % right.ndim,)), jnp.result_type(left, right)
    left, right = jnp.asarray(left, kind), jnp.asarray(right, kind)
    return lax.dot_general(left, right, (pair, ((), ())), lax.Precision.HIGHEST)


def inner(left: Tensor, right: Tensor) -> Array:
    """Inner products along both last axes: ``left @ right.T`` with no transposed copy.

    Put a large matrix that a batch shares on the left: XLA repacks the right one at every call.
    """
    return contract(left, right, (-1, -1))


@jax.custom_batching.custom_vmap
def _weighted_rows(weights: Tensor, rows: Tensor) -> Array:
    return jnp.sum(jnp.expand_dims(weights, range(1, rows.ndim)) * rows, 0)


@_weighted_rows.def_vmap
def _as_product(_: int, batched: list[bool], weights: Array, rows: Array) -> tuple[Array, bool]:
    return jax.vmap(contract, [0 if x else None for x in batched])(weights, rows), True


@jax.custom_jvp  # A custom batching rule cannot be transposed.
def combination(weights: Tensor, rows: Tensor) -> Array:
    """`contract` for a vector and long rows.

    A batch is a matrix product. Alone it is a sum, since XLA's product would walk down the columns.
    """
    return _weighted_rows(weights, rows)


combination.defjvp(lambda primals, tangents: jax.jvp(contract, primals, tangents))


def gram(parts: Sequence[Array]) -> Tensor:
    """X'X for these rows of X, outside `jit`.

    On a CPU, NumPy's BLAS knows that it is symmetric, and takes a third of XLA's time.
    """
    if jax.default_backend() == "cpu":
        return (rows := np.concatenate(parts)).T @ rows
    return contract(whole := jnp.concatenate(parts), whole, (0, 0)).block_until_ready()


def take(array: Tensor, indices: Tensor, axis: int = 0) -> Array:
    """Gather along one axis. The caller guarantees that the indices are in range."""
    where = (slice(None),) * (axis % array.ndim) + (indices,)
    return jnp.asarray(array).at[where].get(mode="promise_in_bounds", wrap_negative_indices=False)


def stack(parts: Iterable[Tensor]) -> Array:
    """`jnp.stack`, but under `vmap` the batch axis stays first, which saves a transposed copy."""
    return jnp.concatenate([part[None] for part in parts])


def channel_sum(values: Iterable[Array]) -> Array:
    """The sum over a short first axis, written out so that XLA fuses it with its terms."""
    return functools.reduce(jnp.add, values)


def one_by_one[T](function: Callable[..., T]) -> Callable[..., T]:
    """On a CPU, make `vmap` call ``function`` for one image after another.

    Each image's intermediate arrays then stay in the core's cache. A GPU keeps the whole batch.
    """

    # A custom batching rule cannot be transposed, so derivatives go through the plain function.
    sequential = jax.custom_jvp(lambda *x: jax.custom_batching.sequential_vmap(function)(*x))
    sequential.defjvp(lambda primals, tangents: jax.jvp(function, primals, tangents))

    @functools.wraps(function)
    def call(*given: Any, **named: Any) -> T:
        arguments = inspect.signature(function).bind(*given, **named).args
        return (sequential if jax.default_backend() == "cpu" else function)(*arguments)

    return call


def stored[T](value: T) -> T:
    """Compute ``value`` once, in memory.

    XLA otherwise fuses a producer into each of its readers, so that a stencil would repeat the
    interpolation behind each of its taps.
    """
    return lax.optimization_barrier(value)
