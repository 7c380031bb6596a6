"""Boxes from OpenCV's Viola-Jones detector."""

import logging
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from aamjax.errors import InputError
from aamjax.io.files import opened
from aamjax.io.images import ImageSource, UnreadableImage, as_images, image_size, read_image
from aamjax.runtime.progress import progress_bar
from aamjax.runtime.threads import in_threads

_log = logging.getLogger("aamjax")
_FACES = "frontalface_alt2"
_CASCADE_BYTES = 100 * 10**6
_SEEN_AT = 32  # Pixels for the smallest object: a little more than a cascade's window.


def detect(
    images: Sequence[ImageSource],
    cascade: str | Path = _FACES,
    *,
    smallest: float = 0.06,
    neighbours: int = 4,
    progress: bool = False,
) -> list[np.ndarray]:
    """For each image, its objects' boxes, (objects, 4), the best supported first.

    Args:
        images: Arrays or file names.
        cascade: A cascade file, or the name of one that comes with OpenCV.
        smallest: The smallest object to look for, as a share of the image's shorter side.
        neighbours: How many overlapping detections make an object.
        progress: Show a progress bar.
    """
    if not 0.002 <= smallest <= 1 or not 1 <= neighbours <= 1000:
        raise InputError("The smallest size is from 0.002 to 1, and neighbours from 1 to 1,000.")
    images, path, kept = as_images(images), cascade_file(str(cascade)), threading.local()
    _classifier(path)

    def boxes_in(image: ImageSource) -> np.ndarray:
        try:
            size = image_size(image)
            reduction = max(smallest * min(size) / _SEEN_AT, 1)
            pixels = read_image(image, reduction=reduction)
        except UnreadableImage as error:
            _log.warning("%s. It is skipped.", error)
            return np.zeros((0, 4))
        reduced = tuple(max(round(side / reduction), 1) for side in size)
        pixels = cv2.resize(np.ascontiguousarray(pixels), reduced, interpolation=cv2.INTER_AREA)
        if not hasattr(kept, "classifier"):  # One cannot be shared between threads.
            kept.classifier = _classifier(path)
        least = (int(smallest * min(reduced)),) * 2
        found, support = kept.classifier.detectMultiScale2(pixels, 1.1, neighbours, minSize=least)
        found = np.reshape(found, (-1, 4))
        found = found[np.lexsort((*found.T, -np.ravel(support)))]
        edges = found.reshape(-1, 2, 2).cumsum(1)  # From a corner and sides.
        return (edges * np.divide(size, reduced)).reshape(-1, 4).round(1)

    results = []
    with progress_bar("Detecting", len(images), progress) as bar:
        for boxes in in_threads(boxes_in, images):
            results.append(boxes)
            bar.update()
    return results


def cascade_file(name: str) -> Path:
    """The file that is named, or that of the cascade of OpenCV's with this name."""
    if not hasattr(cv2, "CascadeClassifier"):
        raise InputError(
            "This build of OpenCV has no Viola-Jones detector. Uninstall every opencv package, and "
            "install opencv-contrib-python-headless."
        )
    shipped = Path(cv2.data.haarcascades).glob("haarcascade_*.xml")  # type: ignore[attr-defined]
    known = {path.stem.removeprefix("haarcascade_"): path for path in shipped}
    short = name.removeprefix("haarcascade_").removesuffix(".xml")
    if not Path(name).is_file() and short not in known:
        raise InputError(f"{name} is no cascade file, nor one of {', '.join(sorted(known))}.")
    return Path(name) if Path(name).is_file() else known[short]


def _classifier(path: Path) -> Any:
    with opened(path, _CASCADE_BYTES):
        try:
            classifier = cv2.CascadeClassifier(str(path))  # type: ignore[attr-defined,unused-ignore]
            if not classifier.empty():
                return classifier
        except cv2.error, SystemError:
            pass
    raise InputError(f"{path} is not a cascade that OpenCV can read.")
