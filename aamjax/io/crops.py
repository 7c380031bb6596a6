"""Cutting each object's crop out of its image."""

import functools
import itertools
import logging
import math
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np

from aamjax.batching import in_threads
from aamjax.errors import InputError
from aamjax.io.files import disk_space_for
from aamjax.io.images import Decoded, ImageSource, UnreadableImage, decode, decode_floats
from aamjax.placement import Crop, is_flat
from aamjax.runtime.limits import workers

_log = logging.getLogger("aamjax")
_SMALL = 10**6  # An array of fewer values is cut sooner than it is handed to another thread.


def cut_crops(
    crop: Crop, images: Sequence[ImageSource], transforms: np.ndarray, quiet: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Crops (objects, channels, height, width), and each image's width and height.

    Each of a few threads holds one image, and decodes it once for a run of objects in it. One that
    cannot be read has a black crop and a size of zero, and unless ``quiet`` is named in the log.
    """
    images = list(images)
    crops = np.empty(
        (len(images), crop.channels, crop.height, crop.width),
        np.float32 if crop.floats else np.uint8,
    )
    sizes = np.zeros((len(images), 2))
    scales = np.hypot(transforms[:, 0, 0], transforms[:, 1, 0]).tolist()
    transforms = np.concatenate([transforms, np.tile([0, 0, 1], (len(images), 1, 1))], 1)
    firsts = [x for x in range(len(images)) if not x or images[x] is not images[x - 1]]
    runs = list(itertools.pairwise([*firsts, len(images)]))

    def cut(some: list[tuple[int, int]]) -> None:
        for start, end in some:
            try:
                decoded = _decoded(crop, images[start], max(1.0, min(scales[start:end])))
                for index in range(start, end):
                    _cut(decoded, transforms[index], crops[index])
                sizes[start:end] = decoded.size
            except UnreadableImage as error:
                _log.log(logging.DEBUG if quiet else logging.WARNING, "%s. It is skipped.", error)
                crops[start:end] = 0

    quick = all(isinstance(x, np.ndarray) and x.size < _SMALL for x in images)
    threads = 1 if quick else workers()
    shares = [runs[x::threads] for x in range(min(threads, len(runs)))]
    list((_decoders().map if len(shares) > 1 else map)(cut, shares))
    return crops, sizes


def store_crops(
    crop: Crop,
    images: Sequence[ImageSource],
    transforms: np.ndarray,
    progress: Callable[[int], object],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All crops that show something, in a temporary file; which objects those are; image sizes."""

    def cut(start: int) -> tuple[np.ndarray, np.ndarray]:
        return cut_crops(crop, images[start : start + 16], transforms[start : start + 16])

    kept, sizes = [], []
    megabytes = (
        len(images) * crop.channels * crop.height * crop.width * (4 if crop.floats else 1) / 1e6
    )
    needed = f"the crops, which take {megabytes:,.0f} MB in {tempfile.gettempdir()}"
    with disk_space_for(needed, "Make room or set TMPDIR"), tempfile.TemporaryFile() as file:
        for crops, batch_sizes in in_threads(cut, range(0, len(images) or 1, 16)):
            kept.append(~is_flat(crops))
            sizes.append(batch_sizes)
            file.write(crops[kept[-1]].tobytes())
            progress(len(crops))
        file.flush()
        shape = (sum(map(np.count_nonzero, kept)), *crops.shape[1:])
        stored = np.memmap(file, crops.dtype, "r", shape=shape) if shape[0] else crops[:0]
    return stored, np.concatenate(kept), np.concatenate(sizes)


@functools.cache
def _decoders() -> ThreadPoolExecutor:
    """One pool for all callers, so that few decoded images are held however many batches run."""
    return ThreadPoolExecutor(workers())


def _decoded(crop: Crop, image: ImageSource, reduction: float) -> Decoded:
    if not crop.floats:
        return decode(image, crop.channels == 3, reduction)
    decoded = decode_floats(image, reduction)
    if (found := decoded.pixels.shape[2]) != crop.channels:
        raise InputError(
            f"An image has {found} channels, and the model or the others {crop.channels}."
        )
    return decoded


def _cut(decoded: Decoded, transform: np.ndarray, out: np.ndarray) -> None:
    channels, height, width = out.shape
    pixels = decoded.pixels
    to_pixels = decoded.from_viewed @ transform

    # Bilinear sampling would alias a large object, so its region is first averaged down.
    # This is plain Python, since NumPy's calls would take longer than a small crop does.
    across, down = to_pixels[:2].tolist()
    factor = round(math.hypot(across[0], down[0]))
    if factor > 1 or pixels.ndim == 3 or max(pixels.shape) > 2**14:
        factor = max(min(factor, *pixels.shape[:2]), 1)
        (left, columns), (top, rows) = (
            _span(x * width, y * height, origin, factor, extent)
            for (x, y, origin), extent in ((across, pixels.shape[1]), (down, pixels.shape[0]))
        )
        pixels = pixels[top : top + rows * factor, left : left + columns * factor]
        if pixels.dtype != np.uint8:  # OpenCV would average only four channels.
            pixels = pixels.reshape(rows, factor, columns, factor, channels).mean((1, 3))
        elif pixels.ndim == 3 and channels == 1:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        if factor > 1 and pixels.dtype == np.uint8:
            pixels = cv2.resize(pixels, (columns, rows), interpolation=cv2.INTER_AREA)
        to_pixels[0, 2] -= left + (factor - 1) / 2
        to_pixels[1, 2] -= top + (factor - 1) / 2
        to_pixels /= factor

    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    for channel, plane in enumerate(out):
        source = pixels if pixels.ndim == 2 else pixels[..., channel]
        cv2.warpAffine(source, to_pixels[:2], (width, height), plane, flags, cv2.BORDER_REPLICATE)


def _span(x: float, y: float, origin: float, factor: int, extent: int) -> tuple[int, int]:
    """Along one axis of an image: a crop's first pixel, and its blocks of ``factor`` pixels."""
    low = int(min(max(origin + min(x, 0) + min(y, 0) - factor, 0), extent - factor))
    high = int(min(max(origin + max(x, 0) + max(y, 0) + 2 * factor, low + factor), extent))
    return low, (high - low) // factor
