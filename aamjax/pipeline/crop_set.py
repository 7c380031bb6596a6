"""Construction's passes over the crops: in batches and threads, over devices and processes."""

import functools
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aamjax.batching import Batched, in_threads
from aamjax.construction.population import Viewer
from aamjax.io.crops import cut_crops
from aamjax.io.images import ImageSource, float_channels
from aamjax.numerics import concatenated
from aamjax.pipeline.showing import Shown
from aamjax.placement import Crop
from aamjax.regression.responses import ResponseMaps
from aamjax.runtime import devices
from aamjax.samples import padded_batches
from aamjax.warp.sampling import build_pyramid

_MOST_GROUPS = 2000
_BATCHES_TO_FILL = 6

_pyramids = Batched(lambda x, flip: build_pyramid(jnp.where(flip, x[..., ::-1], x)), shared=0)
_batched = functools.lru_cache(64)(Batched)


class CropSet:
    """A `population.Crops` of an array, which may be a file mapped into memory.

    It has (channels, height, width) for each object that is this process's ``own``.
    """

    def __init__(
        self, pixels: np.ndarray, own: np.ndarray | None = None, shown: Shown | None = None
    ) -> None:
        self._shown, self.tokens = shown, len(shown.encoding.encoder.reduction.bias) if shown else 0
        self._pixels = devices.resident(pixels)
        self._own = np.ones(len(pixels), bool) if own is None else own
        self._rows = np.cumsum(self._own) - 1
        checksums = np.array([zlib.crc32(each) for each in pixels], np.uint32)
        self.identities = devices.joined(checksums, self._own, len(self._own))
        self.groups = self.identities
        if len(self._own) > _MOST_GROUPS:
            thumbnails = np.array([_thumbnail(each) for each in pixels], np.float32)
            self.groups = _grouped(devices.joined(thumbnails, self._own, len(self._own)))

    def map(
        self, function: Callable[..., Any], shared: tuple, shapes: np.ndarray, chosen: np.ndarray
    ) -> Any:
        parts = [
            jax.device_get(x) for x, _, _ in self.batches(function, shared, shapes[None], chosen)
        ]
        own = self._own[np.flatnonzero(chosen)]
        return devices.joined(concatenated(parts, int(own.sum())), own, len(own))

    def batches(
        self, function: Callable[..., Any], shared: tuple, shapes: np.ndarray, weights: np.ndarray
    ) -> Iterator[tuple[Any, tuple[np.ndarray, np.ndarray], np.ndarray]]:
        apply, objects = _batched(function, len(shared)), len(self._own)
        maps = [x for x in shared if isinstance(x, ResponseMaps)]
        size, reads = devices.batch_size(in_turn=bool(maps)), any(x.tokens for x in maps)
        shared, copies = devices.replicated(shared), len(shapes)

        rows = np.flatnonzero(weights)
        rows = rows[self._own[rows % objects]]
        # A few objects with many copies would leave a batch half empty, and cores idle.
        passes = -(-copies // max(_BATCHES_TO_FILL * size // max(len(rows), 1), 1))
        pairs = [(row, x) for row in rows.tolist() for x in range(0, copies, passes)]
        slots = np.array(pairs or [(0, 0)])

        def run(batch: tuple[np.ndarray, int]) -> tuple[Any, Any, np.ndarray]:
            (own, firsts), count = slots[batch[0]].T, batch[1] * bool(len(rows))
            if count:
                crops = self._pixels[self._rows[own % objects]]
            else:
                crops = np.zeros((size, *self._pixels.shape[1:]), self._pixels.dtype)
            copy = firsts[:, None] + np.arange(passes)
            shares = weights[own, None] * ((np.arange(size) < count)[:, None] & (copy < copies))
            copy, pyramids = copy % copies, [_pyramids(crops, own >= objects)] * passes
            if reads and self._shown:
                pyramids = [replace(pyramids[0], tokens=x) for x in self._shown.tokens(own, copy)]
            found = [
                apply(*shared, x, shapes[k, own]) for x, k in zip(pyramids, copy.T, strict=True)
            ]
            places = copy.ravel(), np.repeat(own, passes)
            return _by_object(found) if passes > 1 else found[0], places, shares.astype("f").ravel()

        return in_threads(run, padded_batches(np.arange(len(slots)), size))

    def total(self, sums: Any) -> Any:
        return devices.total(sums)

    def joined(self, rows: Any) -> Any:
        own = np.arange(jax.process_count()) == jax.process_index()
        counts = devices.total(own * np.int32(len(jax.tree.leaves(rows)[0])))
        return devices.joined(rows, np.repeat(own, counts), int(counts.sum()))


def viewer_of(images: Sequence[ImageSource], channels: int | None) -> Viewer:
    """Each process decodes its own share of the images. Floats have so many ``channels``."""

    def cut(crop: Crop, rows: np.ndarray, transforms: np.ndarray) -> np.ndarray:
        own = devices.own_share(len(images))[rows]
        crop = Crop(crop.height, crop.width, crop.resolution, channels or 1, bool(channels))

        def some(part: np.ndarray) -> np.ndarray:
            chosen = [images[row] for row in rows[part].tolist()]
            return as_grey(cut_crops(crop, chosen, transforms[part], quiet=True)[0])

        parts = np.array_split(np.flatnonzero(own), 1 + own.sum() // 16)
        return devices.joined(np.concatenate(list(in_threads(some, parts))), own, len(rows))

    return Viewer(cut, held)


def held(pixels: np.ndarray, shown: Shown | None = None) -> CropSet:
    """Crops that every process has, of which each keeps its share."""
    return CropSet(pixels[own := devices.own_share(len(pixels))], own, shown)


def picture_viewer(images: Sequence[ImageSource], floats: bool = False) -> Viewer:
    """For pictures, or for arrays that are kept as ``floats`` or have more channels."""
    return viewer_of(images, float_channels(images[0], floats))


def as_grey(crops: np.ndarray) -> np.ndarray:
    """Crops as one channel of bytes. Each crop of floats is stretched over their range."""
    grey = crops.mean(1, keepdims=True, dtype=np.float32)
    if crops.dtype != np.uint8:
        grey -= grey.min((2, 3), keepdims=True)
        grey *= 255 / np.maximum(grey.max((2, 3), keepdims=True), 1e-30)
    return grey.astype(np.uint8)


def _thumbnail(crop: np.ndarray) -> np.ndarray:
    height, width = crop.shape[1:]
    middle = crop[0, height // 6 : -height // 6, width // 6 : -width // 6]
    small = cv2.resize(np.ascontiguousarray(middle), (12, 12), interpolation=cv2.INTER_AREA).ravel()
    return (centred := small - small.mean()) / (np.linalg.norm(centred) + 1e-9)


def _grouped(thumbnails: np.ndarray) -> np.ndarray:
    """Each one's nearest among the most unlike. A near copy in another fold would explain it."""
    groups, nearest = np.zeros(len(thumbnails), int), thumbnails @ thumbnails[0]
    for group in range(1, _MOST_GROUPS):
        likeness = thumbnails @ thumbnails[nearest.argmin()]
        groups[likeness > nearest + 1e-6] = group
        nearest = np.maximum(nearest, likeness)
    return groups


@jax.jit
def _by_object(copies: list[Array]) -> Array:
    """Each object's rows together, so that they stay on its device."""
    return jnp.stack(copies, 1).reshape(-1, *copies[0].shape[1:])
