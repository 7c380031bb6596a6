"""Images as a model sees them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from aamjax.api.fit import starting_shapes
from aamjax.batching import Batched, padded_batches
from aamjax.devices import batch_size
from aamjax.io.crops import cut_crops
from aamjax.io.images import ImageSource, as_images
from aamjax.model import Model
from aamjax.placement import to_crop
from aamjax.pyramid import build_pyramid
from aamjax.warp import appearance

_appearance = Batched(lambda frame, crop, shape: appearance(frame, build_pyramid(crop), shape), 1)


def appearances(
    model: Model, images: Sequence[ImageSource], shapes: ArrayLike, level: int = -1
) -> np.ndarray:
    """a(p) for each object: its features under its shape at one level, (objects, features)."""
    complete, parts = starting_shapes(model, as_images(images), initial=shapes), []
    for rows, count in padded_batches(np.arange(len(images)), batch_size()):
        transforms = model.crop.transforms(np.asarray(model.mean_shape), complete[rows])
        crops, _ = cut_crops(model.crop, [images[row] for row in rows.tolist()], transforms)
        vectors = _appearance(model.levels[level].frame, crops, to_crop(transforms, complete[rows]))
        parts.append(np.asarray(vectors)[:count])
    return np.concatenate(parts)
