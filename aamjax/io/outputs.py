"""A command's outputs: checked before any work, and locked while it goes on."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import filelock

from aamjax.errors import InputError, Mistakes
from aamjax.io import suffixes
from aamjax.io.files import aside, is_device
from aamjax.io.formats.catalogue import FORMATS, format_of
from aamjax.io.receipts import Receipt
from aamjax.io.records import Record
from aamjax.io.replacing import Output


class Outputs:
    """They may replace neither the command's ``inputs`` nor each other."""

    def __init__(self, inputs: Iterable[Path | None], overwrite: bool = False) -> None:
        self._taken = [path.resolve() for path in inputs if path]
        self._overwrite = overwrite
        self._outputs: list[Output] = []

    def file(self, path: Path, suffix: str) -> Output:
        """A file that will hold what this suffix means, and must not look like something else."""
        self._claim(path, suffix, self._taken)
        if path.suffix.lower() in suffixes.KNOWN - {suffix}:
            raise InputError(f"{path} would be written as {suffix}. Give it that suffix.")
        return self._added(Output(path, suffix, self._overwrite))

    def annotations(
        self,
        path: Path,
        format: str | None,
        source: Path | None = None,
        labels: Sequence[Record] = (),
        learns: bool = False,
    ) -> Output:
        """Landmarks or boxes: see `Output`. If it ``learns``, it may be its own source."""
        again = bool(learns and source and _same(path, source) and Receipt.of(path).files)
        taken = [other for other in self._taken if not _same(path, other)]
        again &= len(self._taken) - len(taken) == 1
        if any(_same(path, other) for other in self._taken) and not again:
            self._claim(path, "", self._taken)
        name = format_of(path, format)
        self._claim(path, FORMATS[name].suffix, taken, bool(FORMATS[name].files))
        return self._added(
            Output(path, name, self._overwrite and not again, source, labels, learns)
        )

    @contextlib.contextmanager
    def held(self, writer: bool = True) -> Iterator[None]:
        """Keep other runs off the outputs, if this process is their ``writer``."""
        with contextlib.ExitStack() as stack:
            for output in self._outputs if writer else ():
                stack.enter_context(_locked(output.path))
            yield
        mistakes = Mistakes()
        for output in self._outputs:
            mistakes.add(output.diverted)
        mistakes.check()

    def _claim(self, path: Path, suffix: str, taken: list[Path], folder: bool = False) -> None:
        if path.is_dir() and suffix and not folder:
            raise InputError(f"{path} is a folder. Give a file's name.")
        if any(_same(path, x) or (folder and _nested(path.resolve(), x, suffix)) for x in taken):
            raise InputError(f"{path} names an input or another output. Choose a new name.")
        if path.is_file() and not os.access(path, os.W_OK):
            raise InputError(f"{path} is read-only. Choose a new name.")
        for place in [path.resolve().parent, *[path] * path.is_dir()] * (not is_device(path)):
            check_folder(place)

    def _added(self, output: Output) -> Output:
        self._taken.append(output.path.resolve())
        output.check()
        self._outputs.append(output)
        return output


def write_annotations(
    path: str | Path, records: Iterable[Record], format: str | None = None
) -> None:
    """Write records, whose coordinates must already count as the format's do. See `convert`.

    Except in our own CSV, a failed fit is written as missing points, and statuses also go in
    NAME.status.csv. Several files' worth in .pts, LJSON or YOLO make ``path`` a folder.

    Args:
        path: The file, which is replaced if it exists.
        records: The objects.
        format: csv, pts, ljson, tps, dlib, coco, deeplabcut or yolo, in place of the suffix.
    """
    path, outputs = Path(path), Outputs([], overwrite=True)
    output = outputs.annotations(path, format)
    with outputs.held():
        output.write(list(records), receipt=False)


def not_boxes(path: Path) -> Path:
    """A name for fits, which must not later be taken for their folder's boxes."""
    if path.name.lower() == "boxes.csv":
        raise InputError(f"{path} would be read as its folder's boxes. Choose a new name.")
    return path


def check_folder(folder: Path) -> None:
    """Refuse a folder that files cannot be made in."""
    existing = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise InputError(f"Files cannot be written in {existing}. Choose another place.")


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    if is_device(path):
        yield
        return
    lock = filelock.FileLock(file := aside(path.resolve(), "lock"))
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(
            f"Another run is writing {path}. Wait for it to end, or choose a new name."
        ) from None
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # Windows removes it only once it is released.
            file.unlink()
        lock.release()


def _same(path: Path, other: Path) -> bool:
    both = path.exists() and other.exists()
    return not is_device(path) and (
        path.samefile(other) if both else path.resolve() == other.resolve()
    )


def _nested(path: Path, other: Path, suffix: str) -> bool:
    """Whether a folder of shapes holds the other, or lies within it."""
    holds = other.is_relative_to(path) and other.suffix.lower() == suffix
    return path.exists() and other.exists() and (holds or path.is_relative_to(other))
