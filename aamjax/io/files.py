"""Reading within limits, and writing so that no file is ever left half-written."""

import contextlib
import errno
import io
import json
import os
import re
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, TextIO, cast
from xml.etree.ElementTree import Element, ParseError

import charset_normalizer
from defusedxml import DefusedXmlException, ElementTree

from aamjax.errors import InputError

TEXT_BYTES = 5 * 10**9
TREE_BYTES = 500 * 10**6
"""XML and JSON are parsed whole, which takes several times their size in memory."""
ONE_SHAPE_BYTES = 10 * 10**6

_ENCODINGS = ["utf_8", "cp1252", "utf_16"]
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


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


@dataclass
class Text:
    """A text file of at most so many bytes, read and parsed once, when it is first asked for."""

    path: Path
    most: int = TEXT_BYTES

    @cached_property
    def content(self) -> str:
        with opened(self.path, self.most) as file:
            # Numbers and file names are no language, so the library's sense of one is not used.
            matches = charset_normalizer.from_bytes(
                file.read(), threshold=100, cp_isolation=_ENCODINGS, preemptive_behaviour=False
            )
        if not matches:
            raise InputError(f"{self.path} is not text. Save it again as UTF-8.")
        return str(min(matches, key=lambda x: (not x.bom, _ENCODINGS.index(x.encoding))))

    def lines(self) -> Iterator[str]:
        """The lines, with their endings."""
        for match in _LINE.finditer(self.content):
            if len(line := match[0]) > ONE_SHAPE_BYTES:
                raise InputError(f"{self.path} has a line of over 10 MB, so it is no annotation.")
            yield line

    @cached_property
    def json(self) -> Any:
        try:
            return json.loads(self.content)
        except json.JSONDecodeError as error:
            where = f"{self.path}, line {error.lineno}"
            raise InputError(f"{where}: {error.msg}. It is not JSON.") from error
        except (RecursionError, ValueError) as error:
            raise InputError(f"{self.path} cannot be read as JSON: {error}") from error

    @cached_property
    def xml(self) -> Element:
        """The root. The declared encoding is not used: dlib declares one, and writes another."""
        content = self.content
        try:
            return ElementTree.fromstring(content.lstrip())
        except DefusedXmlException as error:
            raise InputError(f"{self.path} declares XML entities, which are refused.") from error
        except (ParseError, LookupError, ValueError, RecursionError) as error:
            raise InputError(f"{self.path} is not well-formed XML: {error}.") from error


@contextlib.contextmanager
def laid_out_as(kind: str, where: object) -> Iterator[None]:
    """If the block cannot find its way in a document, that is not of this kind."""
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{where} is not {kind}: {error} is missing from it.") from error
    except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"{where} is not laid out as {kind} is ({error}).") from error


def relative_name(path: Path, folder: Path) -> str:
    """A file's name as seen from a folder. It is absolute if they are on different drives."""
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:
        return path.absolute().as_posix()


def suffix_of(name: str) -> str:
    """A file name's suffix, in lower case."""
    return os.path.splitext(name)[1].lower()


def list_files(folder: Path, passed: Callable[[str], bool] = lambda path: False) -> list[str]:
    """Sorted relative names, from subfolders too, less what is hidden and folders ``passed``."""

    def kept(name: str) -> bool:
        return name[0] != "." and name != "__MACOSX"

    names, seen = [], set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        seen.add(os.path.realpath(parent))
        folders[:] = [
            name
            for name in sorted(folders)
            if kept(name) and not passed(os.path.join(parent, name))
            if os.path.realpath(os.path.join(parent, name)) not in seen
        ]
        prefix = f"{Path(parent).relative_to(folder).as_posix()}/".removeprefix("./")
        names += [prefix + name for name in files if kept(name)]
    return sorted(names)


def aside(path: Path, kind: str) -> Path:
    """A hidden name beside an output, for what aamjax keeps about it."""
    return path.with_name(f".{path.name}.{kind}")


def is_device(path: Path) -> bool:
    """Whether it is such a thing as /dev/null, which is written to but never replaced."""
    return path.exists() and not (path.is_file() or path.is_dir())


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of ``path`` only once it is complete."""
    if is_device(path):
        with path.open("wb") as device:
            yield device
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with disk_space_for(path):
            with partial.open("xb") as file:
                yield file
            move_over(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def move_over(new: Path, old: Path, durable: bool = True) -> None:
    """Put a complete file in another's place, with its permissions."""
    if durable:
        with new.open("ab") as written:
            os.fsync(written.fileno())
    if old.exists():
        new.chmod(old.stat().st_mode)
    try:
        new.replace(old)
    except OSError as error:
        if error.errno != errno.EXDEV:  # A folder of outputs may be a disk of its own.
            raise
        with atomic_write(old) as file:
            file.write(new.read_bytes())


@contextlib.contextmanager
def atomic_text(path: Path) -> Iterator[TextIO]:
    """`atomic_write` for UTF-8 text."""
    with (
        atomic_write(path) as file,
        io.TextIOWrapper(file, "utf-8", "backslashreplace", "") as text,
    ):
        yield text


def open_text(path: Path, mode: str = "w") -> TextIO:
    """One of our own text files, which are UTF-8."""
    return cast(TextIO, path.open(mode, encoding="utf-8", errors="backslashreplace", newline=""))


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
