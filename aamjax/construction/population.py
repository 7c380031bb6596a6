"""The objects that construction learns from."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from aamjax.numerics import by_rows
from aamjax.placement import Crop
from aamjax.samples import Samples
from aamjax.shape.model import Parameters, ShapeModel, decompose, synthesise
from aamjax.shape.symmetry import mirrored
from aamjax.warp.frame import ReferenceFrame, View, build_frame
from aamjax.warp.warping import warped_features

Guessed = Literal["", "shift", "pose"]

LABEL_WEIGHT = 3.0
"""How many found shapes one labelled shape is worth."""


class Crops(Protocol):
    """The objects' pixels, wherever they are kept, and passes of a pure function over them.

    The function is called as ``function(*shared, pyramid, shape)``. Rows past the last object are
    the objects' mirror images.
    """

    identities: np.ndarray
    """The same number for copies of one picture."""
    groups: np.ndarray
    """The same for those; and in a large set, for the pictures that are most alike."""
    tokens: int
    """The channels of the `Tokens` that response maps find in their pyramids, or 0."""

    def map(
        self, function: Callable[..., Any], shared: tuple, shapes: np.ndarray, chosen: np.ndarray
    ) -> Any:
        """The results for a mask of objects, as host arrays."""

    def batches(
        self, function: Callable[..., Any], shared: tuple, shapes: np.ndarray, weights: np.ndarray
    ) -> Iterator[tuple[Any, tuple[np.ndarray, np.ndarray], np.ndarray]]:
        """For this process's objects that have weight: results, places in ``shapes``, weights.

        ``shapes`` is (copies, objects, points, 2). Every batch has the same size, and its padding
        has weight 0. There is at least one.
        """

    def total(self, sums: Any) -> Any:
        """As in `Samples`."""

    def joined(self, rows: Any) -> Any:
        """As in `Samples`."""


class Viewer(NamedTuple):
    """How the images are got at, before and after their crops are.

    Attributes:
        cut: From a crop, some objects' rows and their transforms, to grey bytes.
        hold: From such pixels, to `Crops`.
    """

    cut: Callable[[Crop, np.ndarray, np.ndarray], np.ndarray]
    hold: Callable[[np.ndarray], Crops]


@dataclass(frozen=True)
class Population:
    """Crops with their starting shapes. All shapes are in crop coordinates.

    Where an array has twice as many rows as there are objects, the rest are their mirror images.

    Attributes:
        crops: The pixels.
        starts: Where each object's box puts the mean shape.
        labelled: Which objects have labels, and so never move.
        shape_model: With all of its modes.
        crop: The crops' size.
        frame: Gives a view's reference frame.
        partners: For a symmetric object, each landmark's partner.
        examples: The shapes that the shape model is made from, facing its way.
        guessed: What neither labels nor boxes fix for all shapes: nothing; their ``shift``, where
            the boxes are rough; or their whole ``pose``, where the placement is an estimate.
        framed: Applies the `Framing`, if there is one, to all objects' shapes.
    """

    crops: Crops
    starts: np.ndarray
    labelled: np.ndarray
    shape_model: ShapeModel
    crop: Crop
    frame: Callable[[View], ReferenceFrame]
    partners: np.ndarray | None = None
    examples: np.ndarray | None = None
    guessed: Guessed = ""
    framed: Callable[[np.ndarray], np.ndarray] = lambda shapes: shapes

    def __len__(self) -> int:
        return len(self.starts)

    def samples(
        self, frame: ReferenceFrame, shapes: np.ndarray, weights: np.ndarray, *more: np.ndarray
    ) -> Samples:
        """Features under (copies, objects, points, 2); their rows of ``more``; their weights."""

        def batches() -> Iterator[tuple[Any, ...]]:
            for found, places, each in self.crops.batches(
                warped_features, (frame,), shapes, weights
            ):
                yield found, *(array[places] for array in more), each

        return Samples(batches, self.crops.total, self.crops.joined)

    def weights(self, chosen: np.ndarray) -> np.ndarray:
        """Weights for learning from the chosen objects and from all labelled ones."""
        return np.where(self.labelled, LABEL_WEIGHT, chosen).astype(np.float32)

    def folds(self, among: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """A fold for each of some objects, and -1 for the rest. A group shares one."""
        pictures = np.unique(self.crops.groups[among], return_inverse=True)[1]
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
        flipped = self.crops.identities % 2
        return np.concatenate([weights * (1 - flipped), weights * flipped]).astype(np.float32)


def frames_of(shape_model: ShapeModel, crop: Crop) -> Callable[[View], ReferenceFrame]:
    """A `Population.frame` that builds each view's frame once."""
    return functools.cache(
        lambda view: build_frame(view, shape_model.mean, crop.resolution, crop.channels)
    )


def parameters_of(model: ShapeModel, shapes: np.ndarray) -> Parameters:
    """`decompose` for any number of shapes."""
    return by_rows(decompose, model, shapes)


def shapes_of(model: ShapeModel, *parameters: Any) -> np.ndarray:
    """The inverse of `parameters_of`."""
    return np.asarray(by_rows(synthesise, model, Parameters(*parameters)))
