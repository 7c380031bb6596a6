"""A video file's frames, decoded one at a time."""

import logging
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
lazy import cv2

from aamjax.errors import InputError
from aamjax.io.images import UnreadableImage

_log = logging.getLogger("aamjax")


class Video(Sequence[np.ndarray]):
    """Some of a video's frames, upright, of which only the last one asked for is held.

    Going forwards is fast. Going back starts from the first frame, as seeking is not exact.
    """

    def __init__(self, path: Path, frames: Sequence[int], colour: bool = False) -> None:
        self.path, self.frames, self._colour = path, frames, colour
        self._capture: Any = None
        self._at, self._pixels, self._turn = -1, np.zeros(0), threading.Lock()

    def __len__(self) -> int:
        return len(self.frames)

    def chosen(self, rows: Sequence[int]) -> "Video":
        """These of its frames."""
        return Video(self.path, [self.frames[row] for row in rows], self._colour)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Video(self.path, self.frames[index], self._colour)
        wanted = self.frames[index]
        with self._turn:
            if self._capture is None or wanted < self._at:
                self._capture, self._at = _captured(self.path), -1
            if wanted > self._at:
                reached = all(self._capture.grab() for _ in range(wanted - self._at))
                if not reached or (pixels := self._capture.retrieve()[1]) is None:
                    self._capture = None
                    raise UnreadableImage(f"{self.path} has no frame {wanted}.")
                kind = cv2.COLOR_BGR2RGB if self._colour else cv2.COLOR_BGR2GRAY
                self._at, self._pixels = wanted, cv2.cvtColor(pixels, kind)
            return self._pixels


def read_video(path: str | Path, colour: bool = False) -> Video:
    """Every frame of a video file, as ``images`` for `fit`, `track`, `detect` or `report`."""
    capture, count = _captured(Path(path)), 0
    while capture.grab():  # The header's count is only an estimate.
        count += 1
    if not count:
        raise UnreadableImage(f"{path} has no frame that can be read.")
    if count < 0.9 * (stated := capture.get(cv2.CAP_PROP_FRAME_COUNT)):
        _log.warning("%s should have %d frames, but ends after %d.", path, stated, count)
    return Video(Path(path), range(count), colour)


def _captured(path: Path) -> Any:
    if not path.is_file():  # FFmpeg would take any other name for an address or a pattern.
        raise InputError(f"{path} does not exist.")
    capture = cv2.VideoCapture(os.fspath(path.absolute()), cv2.CAP_FFMPEG)
    if not capture.isOpened():
        raise UnreadableImage(f"{path} cannot be read as a video. Save it as MP4.")
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    return capture
