"""The objects that construction learns from, and the passes that it makes over them."""

import zlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from aamjax.batching import Batched, batch_size, in_threads, padded_batches
from aamjax.frame import Frame, View, build_frame
from aamjax.numerics import Tensor
from aamjax.placement import Crop
from aamjax.pyramid import Pyramid, build_pyramid
from aamjax.shape import Parameters, ShapeModel, decompose, synthesise
from aamjax.warp import appearance

R = TypeVar("R")

LABEL_WEIGHT = 3.0
"""How many found shapes one labelled shape is worth."""

features_of = Batched(appearance, shared=1)
_pyramids = Batched(build_pyramid, shared=0)
_decompose = Batched(decompose, shared=1)
_synthesise = Batched(synthesise, shared=1)


class Population:
    """Crops with their starting shapes. All shapes are in crop coordinates.

    Attributes:
        crops: (objects, channels, height, width) uint8. It may be a file mapped into memory.
        starts: Where each object's box puts the mean shape.
        labelled: Which objects have labels, and so never move.
        identities: The same number for copies of one picture, which must share a fold.
        shape_model: With all of its modes.
    """

    def __init__(
        self,
        crops: np.ndarray,
        starts: np.ndarray,
        labelled: np.ndarray,
        shape_model: ShapeModel,
        crop: Crop,
    ) -> None:
        self.crops, self.starts, self.labelled = crops, starts, labelled
        self.shape_model, self._crop = shape_model, crop
        self.identities = np.unique([zlib.crc32(each) for each in crops], return_inverse=True)[1]
        self._frames: dict[View, Frame] = {}

    def __len__(self) -> int:
        return len(self.crops)

    def frame(self, view: View) -> Frame:
        """A view's frame, built once."""
        if view not in self._frames:
            crop = self._crop
            frame = build_frame(view, self.shape_model.mean, crop.resolution, crop.channels)
            self._frames[view] = jax.device_put(frame)
        return self._frames[view]

    def weights(self, chosen: np.ndarray) -> np.ndarray:
        """Weights for learning from the chosen objects and from all labelled ones."""
        return np.where(self.labelled, LABEL_WEIGHT, chosen).astype(np.float32)

    def each_batch(
        self, function: Callable[[Pyramid, np.ndarray, np.ndarray], R], weights: np.ndarray
    ) -> Iterator[R]:
        """``function(pyramids, indices, weights)`` for batches of the objects that have weight.

        Every batch has the same size; its padding has weight 0.
        """

        def run(batch: tuple[np.ndarray, int]) -> R:
            indices, count = batch
            real = np.arange(len(indices)) < count
            return function(_pyramids(self.crops[indices]), indices, weights[indices] * real)

        return in_threads(run, padded_batches(np.flatnonzero(weights), batch_size()))

    def gather(self, function: Callable[[Pyramid, np.ndarray], Any], chosen: np.ndarray) -> Any:
        """``function(pyramids, indices)`` for the chosen objects, joined into host arrays."""
        parts = self.each_batch(lambda pyramids, indices, _: function(pyramids, indices), chosen)
        return _joined(list(parts), int(np.count_nonzero(chosen)))


def parameters_of(model: ShapeModel, shapes: np.ndarray) -> Parameters:
    """`decompose` for any number of shapes, with one compiled program."""
    batches = padded_batches(np.arange(len(shapes)), batch_size())
    return _joined([_decompose(model, shapes[batch]) for batch, _ in batches], len(shapes))


def shapes_of(model: ShapeModel, *parameters: Tensor) -> np.ndarray:
    """The inverse of `parameters_of`."""
    count = len(parameters[0])
    batches = padded_batches(np.arange(count), batch_size())
    parts = [
        Parameters(*(jnp.asarray(x[batch], np.float32) for x in parameters)) for batch, _ in batches
    ]
    return _joined([_synthesise(model, part) for part in parts], count)


def _joined(parts: list[Any], count: int) -> Any:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[:count], *parts)
