"""Writing records in any format, and saying what that format has no room for."""

import collections
import contextlib
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from aamjax.io import sidecar
from aamjax.io.contents import Contents
from aamjax.io.files import is_device, open_text
from aamjax.io.formats import yolo
from aamjax.io.formats.catalogue import FORMATS
from aamjax.io.names import shared_depth, without_suffix
from aamjax.io.provenance import DECIMALS, checksum, sealed
from aamjax.io.records import Record, as_points
from aamjax.io.tables import write_rows
from aamjax.status import FAILED, FITTED

_log = logging.getLogger("aamjax")
_WITNESSES = 1000
_FIELDS = {
    "box": "boxes",
    "id": "IDs",
    "scale": "scales",
    "category": "categories",
    "point_names": "the landmarks' names",
    "extra": "TPS's curves, outlines, variables and comments",
}


def write_files(target: Path, records: Iterable[Record], name: str, contents: Contents) -> None:
    """Write what will become ``contents.path``, a file or a folder, and its sidecar."""
    format = FORMATS[name]
    with contextlib.ExitStack() as stack:
        rows = None
        if name != "csv" and contents.fields["status"] and not is_device(target):
            rows = stack.enter_context(open_text(sidecar.path_of(target)))
            write_rows(rows, [sidecar.COLUMNS])

        def prepared() -> Iterator[Record]:
            for record in records:
                if name != "csv":  # Only there does a failed fit have its status beside it.
                    blank = (
                        record.points * float("nan") if record.status in FAILED else record.points
                    )
                    record = record._replace(points=blank, name=record.picture, frame=None)
                if record.status in FITTED:
                    record = record._replace(points=record.points.round(DECIMALS))
                record = sealed(record, points := as_points(format.as_read(record), record.name))
                telling = record.placed and (record.checksum or not contents.fits)
                if telling and len(contents.witnesses) < _WITNESSES:
                    contents.witnesses.append(checksum(points))
                if rows:
                    write_rows(rows, [sidecar.cells(record._replace(points=points))])
                yield record

        stems = _file_stems(contents.pictures, format.files == "shape") if format.files else []
        path = contents.path
        if not format.files or (len(set(stems)) == 1 and path.suffix and not path.is_dir()):
            with open_text(target) as file:
                format.write(file, prepared(), contents)
            return
        target.mkdir()
        for record, stem in zip(prepared(), stems, strict=True):
            if record.extent or format.files == "shape":
                (each := target / f"{stem}{format.suffix}").parent.mkdir(
                    parents=True, exist_ok=True
                )
                with open_text(each, "a") as file:
                    format.write(file, [record], contents)
        if name == "yolo":
            (target / yolo.DESCRIPTION).write_text(yolo.description(contents), "utf-8")


def say_what_is_lost(name: str, contents: Contents) -> None:
    """Warn of whatever the format does not hold, or its own tools would misread."""
    format, path = FORMATS[name], contents.path
    lost = [field for field in contents.fields if field not in format.holds.split()]
    words = [_FIELDS[field] for field in lost if field in _FIELDS]
    words += list(contents.notes)[:5] * ("notes" in lost)
    if contents.native and not isinstance(contents.native, format.native):
        words += filter(None, [contents.native.description])
    if words:
        _log.warning("%s has no room for these, which are left out: %s.", path, "; ".join(words))
    if contents.failed and name != "csv":
        _log.warning("%s: %d failed fits are written as missing points.", path, contents.failed)
    for remark in format.remarks(contents):
        _log.warning("%s: %s", path, remark)


def _file_stems(images: list[str], one_each: bool) -> list[str]:
    """Where each object's file lies in a folder: as its image does, but never outside."""
    paths = {name: PurePosixPath(name).parts for name in images}
    if any(".." in x or x[:1] == ("/",) or ":" in "".join(x[:1]) for x in paths.values()):
        shared = shared_depth(paths.values())
        paths = {name: parts[shared:] for name, parts in paths.items()}
    whole = {
        name: "/".join(filter(None, (x.strip("./:") for x in parts)))
        for name, parts in paths.items()
    }
    owners = collections.Counter(without_suffix(name).casefold() for name in whole.values())
    seen: collections.Counter[str] = collections.Counter()
    stems = []
    for name in map(whole.__getitem__, images):
        stem = without_suffix(name) if owners[without_suffix(name).casefold()] == 1 else name
        seen[stem.casefold()] += one_each
        stems.append(
            (stem or "shape") + f".object{seen[stem.casefold()]}" * (seen[stem.casefold()] > 1)
        )
    return stems
