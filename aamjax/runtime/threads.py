"""Work side by side, in as many threads as the limits allow."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor

from aamjax.runtime.limits import workers


def in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """``map``, in order, in a few threads. Few results are held at once.

    XLA spreads one small batch over the cores poorly. Batches side by side fill them, and let
    decoding overlap the computation.
    """
    if isinstance(items, Sized) and len(items) == 1:
        yield from map(function, items)
        return
    # A thread does not inherit JAX's precision. Commands that have no use for JAX never import it.
    jax = sys.modules.get("jax")
    double = jax and jax.enable_x64.value

    def call(item: T) -> R:
        with jax.enable_x64(double) if jax else contextlib.nullcontext():
            return function(item)

    with ThreadPoolExecutor(workers()) as pool:
        yield from pool.map(call, items, buffersize=workers())
