"""Objects as a model sees them: their crops, their features and their parameters."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from aamjax.appearance import project
from aamjax.batching import Batched
from aamjax.io.crops import cut_crops
from aamjax.io.images import ImageSource, as_images
from aamjax.model import Model
from aamjax.numerics import by_rows, concatenated
from aamjax.pipeline.encoding import Encoding
from aamjax.pipeline.starts import starting_shapes
from aamjax.placement import to_crop, to_image
from aamjax.runtime.devices import batch_size
from aamjax.samples import padded_batches
from aamjax.shape.model import decompose
from aamjax.warp.sampling import Tokens
from aamjax.warp.warping import warped_features

_features = Batched(warped_features, shared=1)


class Crops(NamedTuple):
    """The pictures that a model's pure functions work on.

    Attributes:
        pixels: (objects, channels, height, width): uint8, unless the model keeps floats.
        shapes: (objects, points, 2): the shapes that they were cut around, within them.
        transforms: (objects, 2, 3): from each crop to its image.
        tokens: If the model has a backbone: for `fit_crop`, or `warp.build_pyramid`.
    """

    pixels: np.ndarray
    shapes: np.ndarray
    transforms: np.ndarray
    tokens: Tokens | None = None

    def to_image(self, shapes: ArrayLike) -> np.ndarray:
        """A shape in each crop, in the images' coordinates."""
        return to_image(self.transforms, np.asarray(shapes))

    def to_crop(self, shapes: ArrayLike) -> np.ndarray:
        """The inverse of `to_image`."""
        return to_crop(self.transforms, np.asarray(shapes))


class Weights(NamedTuple):
    """For each object, the weights of its ``shape`` modes and of its ``appearance`` components."""

    shape: np.ndarray
    appearance: np.ndarray


def crops(model: Model, images: Sequence[ImageSource], shapes: ArrayLike) -> Crops:
    """Cut each image around a shape, which then lies upright and as large as the model expects."""
    complete = starting_shapes(model, as_images(images), initial=shapes)
    transforms = model.crop.transforms(np.asarray(model.mean_shape), complete)
    pixels, _ = cut_crops(model.crop, images, transforms)
    encoder = model.search and model.search.encoder
    tokens = Encoding(encoder).tokens(model.crop, images, transforms) if encoder else None
    return Crops(pixels, to_crop(transforms, complete), transforms, tokens)


def appearances(
    model: Model, images: Sequence[ImageSource], shapes: ArrayLike, level: int = -1
) -> np.ndarray:
    """a(p) for each object: its features under its shape at one level, (objects, features)."""
    return np.concatenate([features for _, features in _seen(model, images, shapes, level)])


def parameters(
    model: Model, images: Sequence[ImageSource], shapes: ArrayLike, level: int = -1
) -> Weights:
    """The parameters of some shapes, such as fits, at one level. `instance` is the inverse."""
    shape_model, appearance = model.levels[level].shape_model, model.levels[level].appearance
    parts = [
        Weights(by_rows(decompose, shape_model, points).weights, by_rows(project, appearance, x))  # type: ignore[arg-type]
        for points, x in _seen(model, images, shapes, level)
    ]
    return concatenated(parts)


def _seen(
    model: Model, images: Sequence[ImageSource], shapes: ArrayLike, level: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    complete = starting_shapes(model, as_images(images), initial=shapes)
    model = replace(model, search=None)  # The levels need no tokens.
    for rows, count in padded_batches(np.arange(len(images)), batch_size()):
        pixels, points, *_ = crops(model, [images[row] for row in rows.tolist()], complete[rows])
        yield (
            points[:count],
            np.asarray(_features(model.levels[level].frame, pixels, points))[:count],
        )
