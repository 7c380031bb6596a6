"""Recognising a job, so that unfinished work is only ever continued from the same inputs."""

import contextlib
import dataclasses
import functools
import hashlib
import os
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from aamjax import __version__
from aamjax.io.video import Video


def fingerprint(*values: object) -> str:
    """A digest of arrays, plain data, recipes, models and functions, under this version of aamjax.

    A `Path` stands for its file's size and time of change. A function stands for its code and what
    it refers to in its own module; nothing is run.
    """
    digest = hashlib.sha256(__version__.encode())
    for part in _parts(values, ()):
        digest.update(part + b"\0")
    return digest.hexdigest()[:16]


def _parts(value: Any, within: tuple[int, ...]) -> Iterator[bytes]:
    if isinstance(value, np.ndarray | jax.Array):
        yield repr((value.shape, value.dtype)).encode() + np.asarray(value).tobytes()
    elif isinstance(value, Path):
        stat = value.stat() if os.path.isfile(value) else None
        yield repr(stat and (stat.st_size, stat.st_mtime_ns)).encode()
    elif isinstance(value, str | bytes | int | float | complex | np.generic | range | None):
        yield ascii(value).encode()
    elif id(value) not in within:
        members = _members(value)
        yield b"%d" % len(members)
        for member in members:
            yield from _parts(member, (*within, id(value)))


def _members(value: Any) -> Any:
    kind = type(value)
    if isinstance(value, tuple | list):
        return value
    if isinstance(value, dict | set | frozenset):
        return list(value.items()) if isinstance(value, dict) else sorted(map(ascii, value))
    if isinstance(value, Video):
        return [value.path, np.array(value.frames)]
    if isinstance(value, functools.partial):
        return [getattr(value.func, "fun", value.func), value.args, value.keywords]
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, types.FunctionType):
        return _of_function(value)
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = [getattr(value, field.name) for field in dataclasses.fields(value)]
        return [kind.__name__, vars(kind).get("__call__"), *fields]
    if callable(value) and not hasattr(value, "__name__"):
        return [kind.__name__, vars(kind).get("__call__"), getattr(value, "__dict__", None)]
    return [getattr(value, "__name__", kind.__name__)]


def _of_function(function: types.FunctionType) -> list[Any]:
    code, cells = function.__code__, []
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # Its variable may have no value yet.
            cells.append(cell.cell_contents)
    used = [function.__globals__.get(name) for name in _names(code)]
    own = [x for x in used if not callable(x) or getattr(x, "__module__", 0) == function.__module__]
    return [function.__qualname__, code, function.__defaults__, function.__kwdefaults__, cells, own]


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _names(inner)
