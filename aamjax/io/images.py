"""Images, from files or arrays, as 8-bit pixels no larger than they are needed."""

import contextlib
import functools
import logging
import math
import os
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
lazy import cv2
lazy import tifffile

from aamjax.errors import InputError
from aamjax.io.depth import eight_bit

ImageSource = np.ndarray | str | os.PathLike[str]
"""A file, or an array of (height, width) or (height, width, channels)."""

MAX_PIXELS = 175_000_000
PICTURE_CHANNELS = 4
"""An array with more is no picture, but a map of features."""

if Image.MAX_IMAGE_PIXELS:  # Pillow would warn of an attack at half of our limit.
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)

_log = logging.getLogger("aamjax")
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_DAMAGE = (OSError, ValueError, SyntaxError, LookupError, RuntimeError, TypeError)
_DAMAGE += (ArithmeticError, struct.error, zlib.error, Image.DecompressionBombError)  # type: ignore[assignment]

# For each EXIF orientation: whether the axes swap, and whether the stored x and y are reversed.
_ORIENTATIONS = {
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}
_IDENTITY = np.eye(3)


class UnreadableImage(InputError):
    """An image file that is missing, damaged or too large."""


class Decoded(NamedTuple):
    """uint8 pixels; the (3, 3) map to them from the image as a viewer shows it; and its size."""

    pixels: np.ndarray
    from_viewed: np.ndarray
    size: tuple[int, int]


class Geometry(NamedTuple):
    """An image's width and height as it is stored, and its EXIF orientation."""

    stored: tuple[int, int]
    orientation: int = 1

    @property
    def size(self) -> tuple[int, int]:
        """Width and height as a viewer shows them."""
        return self.stored[::-1] if self.orientation > 4 else self.stored

    @property
    def to_stored(self) -> np.ndarray:
        """The (3, 3) map from the image as a viewer shows it."""
        swap, *flips = _ORIENTATIONS.get(self.orientation, (False, False, False))
        matrix = np.eye(3)[[1, 0, 2]] if swap else np.eye(3)
        for axis in np.flatnonzero(flips):
            matrix[axis] = [0, 0, self.stored[axis] - 1] - matrix[axis]
        return matrix


def as_images(images: Sequence[ImageSource]) -> Sequence[ImageSource]:
    """``images`` as a sequence, which may load its items on demand."""
    if isinstance(images, str | os.PathLike):
        raise InputError(
            "Give a list of images. For a folder, use read_objects(folder).images, and for a "
            "video, read_video(path)."
        )
    if not len(images):
        raise InputError("There are no images.")
    return images


def image_geometry(source: ImageSource) -> Geometry:
    """What the header says, without decoding."""
    if not isinstance(source, str | os.PathLike):
        height, width = _checked(source).shape[:2]
        return Geometry((width, height))
    with _opened(source) as (geometry, _):
        return geometry


def image_size(source: ImageSource) -> tuple[int, int]:
    """Width and height as a viewer shows them, without decoding."""
    return image_geometry(source).size


def decode(source: ImageSource, colour: bool = False, reduction: float = 1.0) -> Decoded:
    """An image's pixels. A JPEG is reduced while it is decoded, by at most ``reduction``."""
    if not isinstance(source, str | os.PathLike):
        pixels = eight_bit(_picture(source))
        return Decoded(pixels, _IDENTITY, (pixels.shape[1], pixels.shape[0]))
    with _opened(source) as (geometry, pixels_of):
        if math.prod(geometry.stored) > MAX_PIXELS:
            raise ValueError(f"it has more than {MAX_PIXELS // 10**6} megapixels")
        pixels, scale = pixels_of("RGB" if colour else "L", reduction)
        return Decoded(eight_bit(pixels), rescaling(scale) @ geometry.to_stored, geometry.size)


def decode_floats(source: ImageSource, reduction: float = 1.0) -> Decoded:
    """float32 (height, width, channels): an array's every channel; or a file's RGB, from 0 to 1."""
    if isinstance(source, str | os.PathLike):
        pixels, from_viewed, size = decode(source, True, reduction)
        pixels = np.broadcast_to(np.atleast_3d(pixels), (*pixels.shape[:2], 3))
        return Decoded(pixels / np.float32(255), from_viewed, size)
    pixels = np.atleast_3d(_checked(source))
    pixels = pixels if pixels.dtype.kind == "f" else eight_bit(pixels) / np.float32(255)
    pixels = np.nan_to_num(pixels.astype(np.float32), copy=False, posinf=0, neginf=0)
    return Decoded(pixels, _IDENTITY, (pixels.shape[1], pixels.shape[0]))


def channels_of(source: ImageSource) -> int:
    """As `decode_floats` gives them."""
    return 3 if isinstance(source, str | os.PathLike) else np.atleast_3d(_checked(source)).shape[2]


def float_channels(source: ImageSource, floats: bool = False) -> int | None:
    """Its channels, if it is kept as floats: on request, or since no picture has so many."""
    return count if (count := channels_of(source)) > PICTURE_CHANNELS or floats else None


def read_image(path: ImageSource, colour: bool = False, reduction: float = 1.0) -> np.ndarray:
    """A whole image as a viewer shows it: uint8, (height, width) or (height, width, 3).

    A JPEG may come smaller, by at most ``reduction``.
    """
    pixels, from_viewed, _ = decode(path, colour, reduction)
    if colour and pixels.ndim == 2:
        pixels = np.dstack([pixels] * 3)
    if not colour and pixels.ndim == 3:
        pixels = np.asarray(Image.fromarray(np.ascontiguousarray(pixels)).convert("L"))
    linear = np.sign(from_viewed[:2, :2])
    pixels = pixels[:: int(linear[1].sum()), :: int(linear[0].sum())]
    return pixels.swapaxes(0, 1) if linear[0, 1] else pixels


def rescaling(scale: float) -> np.ndarray:
    """The (3, 3) map onto an image that is ``scale`` times as large, with pixel centres whole."""
    return np.array([[scale, 0, (scale - 1) / 2], [0, scale, (scale - 1) / 2], [0, 0, 1]])


def _checked(source: np.ndarray) -> np.ndarray:
    pixels = np.asarray(source)
    if pixels.ndim not in (2, 3) or not pixels.size or pixels.dtype.kind not in "buif":
        raise InputError(
            "An image must be a file name, or numbers shaped (height, width) or (height, width, "
            f"channels), but one has the shape {pixels.shape}. Put a single image in a list."
        )
    return pixels


def _picture(source: np.ndarray) -> np.ndarray:
    """Grey or RGB. A second or fourth channel is transparency."""
    if (pixels := _checked(source)).ndim == 2:
        return pixels
    if (count := pixels.shape[2]) > PICTURE_CHANNELS:
        raise InputError(
            f"An image is shaped {pixels.shape}, and so has {count} channels, where a grey or RGB "
            "picture is needed. Channels go last. To use them all, build on such images."
        )
    if count in (2, 4) and np.ptp(pixels[..., -1].astype(np.float32)):
        _last_channel_unused(count)
    return pixels[..., 0] if count < 3 else pixels[..., :3]


@functools.cache
def _last_channel_unused(count: int) -> None:
    _log.warning(
        "The last of an image's %d channels is taken as transparency, and is not used. To use "
        "them all, build with features.identity, or with a recipe that has floats=True.", count,
    )  # fmt: skip


_Decoder = Callable[[str, float], tuple[np.ndarray, float]]
"""From a mode and the most reduction, to the pixels and their scale."""


@contextlib.contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[tuple[Geometry, _Decoder]]:
    try:
        # Given a name in place of a file, Pillow maps a turned TIFF with its sides swapped.
        with open(path, "rb") as file:
            yield (file.read(4) in _TIFF and _deep_tiff(file)) or _by_pillow(file)
    except UnidentifiedImageError as error:
        raise UnreadableImage(f"{path} is not an image of a known kind") from error
    except _DAMAGE as error:
        reason = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise UnreadableImage(f"{path} cannot be read: {reason}") from error


def _by_pillow(file: BinaryIO) -> tuple[Geometry, _Decoder]:
    image, tag = Image.open(file), 1
    # Pillow turns a TIFF upright by itself, and would decode a PNG just to look for a tag.
    if image.format != "TIFF" and "exif" in image.info:
        with contextlib.suppress(*_DAMAGE):  # Viewers show such a picture as it is stored.
            tag = image.getexif().get(ExifTags.Base.Orientation, 1)
    geometry = Geometry(image.size, tag if tag in _ORIENTATIONS else 1)

    def pixels_of(mode: str, reduction: float) -> tuple[np.ndarray, float]:
        if image.format != "MPO" and getattr(image, "is_animated", False):
            _several_frames(file.name)
        width, height = image.size
        drafted = image.draft(mode, (math.ceil(width / reduction), math.ceil(height / reduction)))
        if image.mode.startswith(("I", "F")):
            return np.asarray(image), 1.0
        if image.mode.startswith("RGB") and any(map(_is_deep, image.tile)):
            return _deep_colour(file), 1.0
        plain = image.convert("RGBA") if image.mode == "P" else image
        pixels = np.asarray(plain if plain.mode == mode else plain.convert(mode))
        return pixels, drafted[1][2] / width if drafted else 1.0

    return geometry, pixels_of


def _is_deep(tile: Any) -> bool:
    return ";16" in str(tile.args) or (tile.codec_name.startswith("ppm") and tile.args[-1] > 255)


def _deep_colour(file: BinaryIO) -> np.ndarray:
    """Pillow keeps only the high byte of 16-bit colour, which leaves little of 12-bit data."""
    file.seek(0)
    pixels = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("it is damaged")
    return pixels[..., 2::-1]


def _deep_tiff(file: BinaryIO) -> tuple[Geometry, _Decoder] | None:
    """A TIFF of over 8 bits a sample, of which Pillow knows only some layouts."""
    file.seek(0)
    pages = tifffile.TiffFile(file).pages
    if (page := pages.first).bitspersample <= 8:
        return None

    def pixels_of(mode: str, reduction: float) -> tuple[np.ndarray, float]:
        kinds = tifffile.PHOTOMETRIC
        if page.photometric not in (kinds.MINISBLACK, kinds.MINISWHITE, kinds.RGB):
            raise ValueError("it is neither grey nor RGB, and has over 8 bits. Save it as RGB")
        if pages.is_multipage:
            _several_frames(file.name)
        pixels = page.asarray()
        pixels = _picture(np.moveaxis(pixels, 0, -1) if page.axes[0] == "S" else pixels)
        if page.photometric == kinds.MINISWHITE:
            pixels = (1 if pixels.dtype.kind == "f" else 2**page.bitspersample - 1) - pixels
        return pixels, 1.0

    tag = page.tags.valueof("Orientation")
    sides = (page.imagewidth, page.imagelength)
    return Geometry(sides, int(tag) if tag in _ORIENTATIONS else 1), pixels_of


@functools.lru_cache(4096)
def _several_frames(name: str) -> None:
    _log.warning("%s has several frames, and only the first is read. Save each as a file.", name)
