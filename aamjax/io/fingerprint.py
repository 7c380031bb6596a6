"""Recognising a job, so that unfinished work is only ever continued from the same inputs."""

import dataclasses
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

from aamjax import __version__, features
from aamjax.io.model_file import feature_response
from aamjax.io.video import Video


def fingerprint(*values: object) -> str:
    """A digest of arrays, plain data, recipes and models, under this version of aamjax.

    A `Path` stands for its file's size and time of change.
    """
    digest = hashlib.sha256(__version__.encode())
    for part in _parts(values):
        digest.update(part + b"\0")
    return digest.hexdigest()[:16]


def _parts(value: object) -> Iterator[bytes]:
    if isinstance(value, np.ndarray | jax.Array):
        yield repr((value.shape, value.dtype)).encode() + np.asarray(value).tobytes()
    elif isinstance(value, Path):
        stat = value.stat() if os.path.isfile(value) else None
        yield repr(stat and (stat.st_size, stat.st_mtime_ns)).encode()
    elif isinstance(value, Video):
        yield from _parts([value.path, np.array(value.frames)])
    elif isinstance(value, tuple | list):
        yield b"%d" % len(value)
        for item in value:
            yield from _parts(item)
    elif callable(value) and getattr(value, "__module__", None) != features.__name__:
        yield feature_response(value, 3).tobytes()
    elif dataclasses.is_dataclass(value):
        fields = [getattr(value, field.name) for field in dataclasses.fields(value)]
        yield from _parts([type(value).__name__, *fields])
    else:
        yield ascii(getattr(value, "__name__", value)).encode()
