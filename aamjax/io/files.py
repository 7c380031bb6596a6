"""Reading within limits, and writing so that no file is ever left half-written."""

import contextlib
import errno
import io
import json
import os
import uuid
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from aamjax.errors import InputError

TEXT_BYTES = 20 * 10**9
"""Tables and TPS files are read line by line."""
TREE_BYTES = 500 * 10**6
"""XML and JSON are parsed whole, which takes several times their size in memory."""
ONE_SHAPE_BYTES = 10 * 10**6


@contextlib.contextmanager
def opened(path: Path, most: int) -> Iterator[BinaryIO]:
    """A file of at most so many bytes. What goes wrong in reading it is an `InputError`."""
    try:
        if path.stat().st_size > most:
            raise InputError(f"{path} is over the limit of {most // 10**6:,} MB. Split it.")
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error


def text_lines(path: Path, most: int = TEXT_BYTES) -> Iterator[str]:
    """A UTF-8 file's lines, with their endings."""
    with opened(path, most) as file, io.TextIOWrapper(file, "utf-8-sig", newline="") as text:
        while line := text.readline(ONE_SHAPE_BYTES):
            if len(line) == ONE_SHAPE_BYTES:
                raise InputError(f"{path} has a line of over 10 MB, so it is no annotation file.")
            yield line


@contextlib.contextmanager
def parsed_json(path: Path, kind: str, most: int) -> Iterator[Any]:
    """A JSON document. If the block cannot find its way in it, the file is not of this kind."""
    try:
        with opened(path, most) as file:
            document = json.load(file)
        yield document
    except InputError:
        raise
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}. It is not JSON.") from error
    except KeyError as error:
        raise InputError(f"{path} is not {kind}: {error} is missing from it.") from error
    except (ArithmeticError, AttributeError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not laid out as {kind} is ({error}).") from error


def list_files(folder: Path, suffixes: Collection[str]) -> list[str]:
    """Sorted relative names, from subfolders too. What is hidden is passed over.

    So is a subfolder with such a suffix, which is what a command writes for an output named so.
    """

    def kept(name: str) -> bool:
        return name[0] != "." and name != "__MACOSX"

    def matches(name: str) -> bool:
        return os.path.splitext(name)[1].lower() in suffixes

    names, seen = [], set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        seen.add(os.path.realpath(parent))
        folders[:] = [
            name
            for name in sorted(folders)
            if kept(name) and not matches(name)
            if os.path.realpath(os.path.join(parent, name)) not in seen
        ]
        prefix = f"{Path(parent).relative_to(folder).as_posix()}/".removeprefix("./")
        names += [prefix + name for name in files if kept(name) and matches(name)]
    return sorted(names)


@contextlib.contextmanager
def atomic_write(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """A file that takes the place of ``path`` only once it is complete."""
    path = path.resolve()
    if path.exists() and not path.is_file():  # Such as /dev/null, which must not be replaced.
        with path.open("wb") as device:
            yield device
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with disk_space_for(path), partial.open("xb") as file:
            if path.exists():
                partial.chmod(path.stat().st_mode)
            yield file
        if durable:
            with partial.open("ab") as written:
                os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def atomic_text(path: Path, durable: bool = True) -> Iterator[TextIO]:
    """`atomic_write` for UTF-8 text."""
    with (
        atomic_write(path, durable) as file,
        io.TextIOWrapper(file, "utf-8", "backslashreplace", "") as text,
    ):
        yield text


@contextlib.contextmanager
def disk_space_for(what: object, remedy: str = "Make room") -> Iterator[None]:
    """Explain a full disk, of which the system's own message does not say which."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(
            f"The disk is too full for {what}. {remedy}, and run the same command again: finished "
            "work is kept."
        ) from error
