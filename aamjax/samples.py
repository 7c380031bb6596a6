"""Training data as learners get it: in batches, perhaps spread over several machines."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

Batch = tuple[Any, ...]


@dataclass(frozen=True)
class Samples:
    """Iterating makes one pass over this process's batches: tuples of arrays, a row a sample.

    The last array of a batch holds the samples' weights. Padding has a weight of 0.

    Attributes:
        batches: Begins a pass.
        total: Adds up what each process has summed over its own batches.
        joined: Concatenates each process's rows.
    """

    batches: Callable[[], Iterable[Batch]]
    total: Callable[[Any], Any] = lambda sums: sums
    joined: Callable[[Any], Any] = lambda rows: rows

    def __iter__(self) -> Iterator[Batch]:
        return iter(self.batches())

    def arrays(self) -> Batch:
        """All samples at once, without padding, for a learner that has the memory for them."""
        batches = map(jax.device_get, self)
        parts = ([array[batch[-1] > 0] for array in batch] for batch in batches)
        return self.joined(tuple(map(np.concatenate, zip(*parts, strict=True))))

    def mapped(self, function: Callable[[Any], Any]) -> "Samples":
        """With the first array of each batch passed through a function."""
        return replace(self, batches=lambda: ((function(x), *rest) for x, *rest in self))


def padded_batches(indices: np.ndarray, size: int) -> Iterator[tuple[np.ndarray, int]]:
    """Batches of exactly ``size`` indices, each with the number of them that are not padding."""
    for start in range(0, len(indices), size):
        batch = indices[start : start + size]
        yield np.resize(batch, size), len(batch)


def some_of(rows: np.ndarray, most: int = 300) -> np.ndarray:
    """Evenly spaced."""
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).astype(int)]
