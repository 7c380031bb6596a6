"""Images, from files or arrays, as 8-bit pixels no larger than they are needed."""

import contextlib
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from aamjax.errors import InputError
from aamjax.io.files import list_files

ImageSource = np.ndarray | str | os.PathLike[str]
"""A file, or an array of (height, width) or (height, width, channels)."""

SUFFIXES = frozenset(
    {".bmp", ".gif", ".jp2", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
    | {".jfif", ".jpe", ".jpeg", ".jpg"}
)
MAX_PIXELS = 175_000_000
START_PICTURE = ".start.png"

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


def as_images(images: Sequence[ImageSource]) -> Sequence[ImageSource]:
    """``images`` as a sequence, which may load its items on demand."""
    if isinstance(images, str | os.PathLike):
        raise InputError("Give a list of images. For a folder, use read_objects(folder).images.")
    if not len(images):
        raise InputError("There are no images.")
    return images


def list_images(folder: Path) -> list[str]:
    """The images in a folder and its subfolders, less the picture that `construct` writes."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the images.")
    return [name for name in list_files(folder, SUFFIXES) if not name.endswith(START_PICTURE)]


def image_size(source: ImageSource) -> tuple[int, int]:
    """Width and height as a viewer shows them, without decoding."""
    if not isinstance(source, str | os.PathLike):
        height, width = _checked(source).shape[:2]
        return width, height
    with _opened(source) as image:
        return image.size[::-1] if _orientation(image)[0] else image.size


def decode(source: ImageSource, colour: bool = False, reduction: float = 1.0) -> Decoded:
    """An image's pixels. A JPEG is reduced while it is decoded, by at most ``reduction``."""
    if not isinstance(source, str | os.PathLike):
        pixels = _eight_bit(_checked(source))
        return Decoded(pixels, _IDENTITY, (pixels.shape[1], pixels.shape[0]))
    with _opened(source) as image:
        return _decode(image, "RGB" if colour else "L", reduction)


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


def _decode(image: ImageFile.ImageFile, mode: str, reduction: float) -> Decoded:
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise ValueError(f"it has more than {MAX_PIXELS // 10**6} megapixels")
    swap, flip_x, flip_y = _orientation(image)
    drafted = image.draft(mode, (math.ceil(width / reduction), math.ceil(height / reduction)))
    scale = drafted[1][2] / width if drafted else 1.0
    if image.mode.startswith(("I", "F")):
        pixels = _eight_bit(np.asarray(image))
    elif image.mode.startswith("RGB") and any(";16" in str(tile.args) for tile in image.tile):
        pixels = _eight_bit(_deep_colour(image))
    else:
        plain = image.convert("RGBA") if image.mode == "P" else image
        pixels = np.asarray(plain if plain.mode == mode else plain.convert(mode))

    upright = np.eye(3)[[1, 0, 2]] if swap else np.eye(3)
    for axis, (flip, side) in enumerate([(flip_x, width), (flip_y, height)]):
        if flip:
            upright[axis] = [0, 0, side - 1] - upright[axis]
    return Decoded(pixels, rescaling(scale) @ upright, (height, width) if swap else (width, height))


def _deep_colour(image: ImageFile.ImageFile) -> np.ndarray:
    """Pillow keeps only the high byte of 16-bit colour, which leaves little of 12-bit data."""
    import cv2

    assert image.fp is not None
    image.fp.seek(0)
    pixels = cv2.imdecode(np.frombuffer(image.fp.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("it is damaged")
    return pixels[..., 2::-1]


def rescaling(scale: float) -> np.ndarray:
    """The (3, 3) map onto an image that is ``scale`` times as large, with pixel centres whole."""
    return np.array([[scale, 0, (scale - 1) / 2], [0, scale, (scale - 1) / 2], [0, 0, 1]])


def _orientation(image: Image.Image) -> tuple[bool, bool, bool]:
    # Pillow turns a TIFF upright by itself, and would decode a PNG just to look for a tag.
    tagged = image.format != "TIFF" and "exif" in image.info
    tag = image.getexif().get(ExifTags.Base.Orientation) if tagged else None
    return _ORIENTATIONS.get(tag or 1, (False, False, False))


def _checked(source: np.ndarray) -> np.ndarray:
    pixels = np.asarray(source)
    shaped = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)
    if not shaped or not pixels.size or pixels.dtype.kind not in "buif":
        raise InputError(
            "An image must be a file name, or numbers shaped (height, width) or (height, width, "
            f"channels), but one has the shape {pixels.shape}. Put a single image in a list."
        )
    if pixels.ndim == 3:
        return pixels[..., 0] if pixels.shape[2] < 3 else pixels[..., :3]
    return pixels


def _eight_bit(pixels: np.ndarray) -> np.ndarray:
    """Scale by the bit depth that the values use, so that 12 bits in 16 are not left dark."""
    if pixels.dtype == np.uint8:
        return pixels
    values = np.nan_to_num(pixels.astype(np.float32), copy=False, posinf=0, neginf=0)
    low, high = float(values.min()), float(values.max())
    second = float(values.max(initial=low, where=values < high))
    if second > max(low, 1) and high > 4 * second:  # A burnt-in marker, or a hot pixel.
        values, high = np.minimum(values, second), second
    if low < 0 or low > high / 2:  # Signed, or a narrow band: there is no depth to go by.
        return np.rint((values - low) * (255 / ((high - low) or 1))).astype(np.uint8)
    if high <= 1:
        return np.rint(values * 255).astype(np.uint8)
    return (values / 2 ** (int(high).bit_length() - 8)).astype(np.uint8)


@contextlib.contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[ImageFile.ImageFile]:
    try:
        # Given a name in place of a file, Pillow maps a turned TIFF with its sides swapped.
        with open(path, "rb") as file, Image.open(file) as image:
            yield image
    except UnidentifiedImageError as error:
        raise UnreadableImage(f"{path} is not an image of a known kind") from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UnreadableImage(f"{path} cannot be read: {reason}") from error
