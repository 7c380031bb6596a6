"""The objects that construction learns from, and the passes that it makes over them."""

import zlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import numpy as np

from aamjax.batching import Batched, in_threads, padded_batches
from aamjax.devices import batch_size, joined, replicated
from aamjax.frame import Frame, View, build_frame
from aamjax.numerics import Tensor
from aamjax.placement import Crop
from aamjax.pyramid import Pyramid, build_pyramid
from aamjax.shape import Parameters, ShapeModel, decompose, synthesise
from aamjax.symmetry import mirrored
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

    Where an array has twice as many rows as there are objects, the rest are their mirror images.

    Attributes:
        crops: (objects, channels, height, width) uint8, for the objects that are this process's
            ``own``. It may be a file mapped into memory.
        starts: Where each object's box puts the mean shape.
        labelled: Which objects have labels, and so never move.
        shape_model: With all of its modes.
        crop: The crops' size.
        partners: For a symmetric object, each landmark's partner.
        examples: The shapes that the shape model is made from, facing its way.
        identities: The same number for copies of one picture, which must share a fold.
    """

    def __init__(
        self,
        crops: np.ndarray,
        starts: np.ndarray,
        labelled: np.ndarray,
        shape_model: ShapeModel,
        crop: Crop,
        partners: np.ndarray | None = None,
        own: np.ndarray | None = None,
        examples: np.ndarray | None = None,
    ) -> None:
        self.crops, self.starts, self.labelled = crops, starts, labelled
        self.shape_model, self.crop, self.partners = shape_model, crop, partners
        self.examples = starts if examples is None else examples.astype(np.float32)
        self._own = np.ones(len(starts), bool) if own is None else own
        self._rows = np.cumsum(self._own) - 1
        checksums = np.array([zlib.crc32(each) for each in crops], np.uint32)
        self.identities = joined(checksums, self._own, len(starts))
        self._frames: dict[View, Frame] = {}

    def __len__(self) -> int:
        return len(self.starts)

    def frame(self, view: View) -> Frame:
        """A view's frame, built once."""
        if view not in self._frames:
            frame = build_frame(
                view, self.shape_model.mean, self.crop.resolution, self.crop.channels
            )
            self._frames[view] = replicated(frame)
        return self._frames[view]

    def weights(self, chosen: np.ndarray) -> np.ndarray:
        """Weights for learning from the chosen objects and from all labelled ones."""
        return np.where(self.labelled, LABEL_WEIGHT, chosen).astype(np.float32)

    def folds(self, among: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """A fold for each of some objects, and -1 for the rest. Copies share theirs."""
        pictures = np.unique(self.identities[among], return_inverse=True)[1]
        fold = np.full(len(self), -1)
        fold[among] = rng.permutation(pictures.max() + 1)[pictures] % count
        return fold

    def both_ways(self, shapes: np.ndarray) -> np.ndarray:
        """The shapes, followed by their mirror images if the object is symmetric."""
        if self.partners is None:
            return shapes
        return np.concatenate([shapes, mirrored(shapes, self.partners, self.crop.width)])

    def weights_both_ways(self, weights: np.ndarray, enough: int) -> np.ndarray:
        """Weights to go with `both_ways`. If there are ``enough``, each object counts one way."""
        if self.partners is None:
            return weights
        if np.count_nonzero(weights) < enough:
            return np.tile(weights, 2)
        flipped = self.identities % 2
        return np.concatenate([weights * (1 - flipped), weights * flipped]).astype(np.float32)

    def each_batch(
        self, function: Callable[[Pyramid, np.ndarray, np.ndarray], R], weights: np.ndarray
    ) -> Iterator[R]:
        """``function(pyramids, indices, weights)`` for batches of own objects that have weight.

        Every batch has the same size; its padding has weight 0. There is at least one.
        """

        def run(batch: tuple[np.ndarray, int]) -> R:
            indices, count = batch
            if count:
                crops = np.asarray(self.crops[self._rows[indices % len(self)]])
                crops[indices >= len(self)] = crops[indices >= len(self), ..., ::-1]
            else:
                crops = np.zeros((len(indices), *self.crops.shape[1:]), np.uint8)
            real = np.arange(len(indices)) < count
            return function(_pyramids(crops), indices, weights[indices] * real)

        rows = self._own_among(weights)
        nothing = [(np.zeros(batch_size(), int), 0)]
        return in_threads(run, padded_batches(rows, batch_size()) if len(rows) else nothing)

    def gather(self, function: Callable[[Pyramid, np.ndarray], Any], chosen: np.ndarray) -> Any:
        """``function(pyramids, indices)`` for the chosen objects, joined into host arrays."""
        parts = self.each_batch(
            lambda pyramids, indices, _: jax.device_get(function(pyramids, indices)), chosen
        )
        own = self._own[np.flatnonzero(chosen)]
        return joined(_concatenated(list(parts), int(own.sum())), own, len(own))

    def _own_among(self, weights: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(weights)
        return rows[self._own[rows % len(self)]]


def parameters_of(model: ShapeModel, shapes: np.ndarray) -> Parameters:
    """`decompose` for any number of shapes, with one compiled program."""
    return for_each(_decompose, model, shapes)


def shapes_of(model: ShapeModel, *parameters: Tensor) -> np.ndarray:
    """The inverse of `parameters_of`."""
    return for_each(_synthesise, model, Parameters(*parameters))  # type: ignore[arg-type]


def for_each(function: Batched, model: ShapeModel, *arguments: Any) -> Any:
    """A function of a shape model and of each row of some host arrays."""
    count = len(jax.tree.leaves(arguments)[0])

    def rows(batch: np.ndarray) -> Any:
        return jax.tree.map(lambda leaf: np.asarray(leaf[batch], np.float32), arguments)

    batches = padded_batches(np.arange(count), batch_size())
    return _concatenated([jax.device_get(function(model, *rows(x))) for x, _ in batches], count)


def _concatenated(parts: list[Any], count: int) -> Any:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[:count], *parts)
