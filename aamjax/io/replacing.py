"""One output: it is replaced only if nobody's work would be lost, and never left half-written."""

import contextlib
import itertools
import shutil
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from aamjax.errors import InputError, Mistakes
from aamjax.io import sidecar
from aamjax.io.annotations import read_noting
from aamjax.io.changes import facts_of, first_loss, first_removal
from aamjax.io.contents import Contents, contents_of
from aamjax.io.files import aside, disk_space_for, is_device, list_files, move_over, open_text
from aamjax.io.formats import yolo
from aamjax.io.formats.catalogue import FORMATS
from aamjax.io.layouts import image_stem
from aamjax.io.names import without_suffix
from aamjax.io.receipts import Receipt, digest, state_of
from aamjax.io.records import Record
from aamjax.io.tables import write_rows
from aamjax.io.writing import say_what_is_lost, write_files

_SIDECAR = "/sidecar"
_READ_BACK = 1000


class Output:
    """A file, or a folder of files.

    Args:
        path: Where it goes.
        kind: A key of `FORMATS`, or another file's suffix.
        overwrite: Replace whatever is there now, though not what someone puts there later.
        source: The file that its labels are copied from. While that stays as it is, they are safe.
        labels: That file's records, in which a person's changes to the output may be safe.
        learns: Its fits may come back as labels, so a receipt has all their facts, however many.
    """

    def __init__(
        self,
        path: Path,
        kind: str,
        overwrite: bool = False,
        source: Path | None = None,
        labels: Sequence[Record] = (),
        learns: bool = False,
    ) -> None:
        self.path, self.kind, self.diverted = path, kind, ""
        self._place, self._source = path.resolve(), source and source.resolve()
        self._labels, self._learns, self._state = (
            labels,
            learns,
            state_of(self._source, self._place),
        )
        self._forfeit = self._digests(self._place) if overwrite else None

    def check(self) -> None:
        """Refuse now what could not be replaced at the end."""
        if objection := self._objection(self._labels):
            advice = " Give the corrections as --labelled, choose" if self._learns else " Choose"
            raise InputError(f"{objection}{advice} a new name, or give --overwrite.")

    def write(self, records: Iterable[Record], receipt: bool = True) -> None:
        """Write records, which are gone through twice. Without ``receipt``, only fits get one."""
        contents = contents_of(records, self.path)
        with self.writing(contents, receipt or bool(contents.fits)) as target:
            write_files(target, records, self.kind, contents)
        say_what_is_lost(self.kind, contents)

    @contextlib.contextmanager
    def writing(self, contents: Contents | None = None, receipt: bool = True) -> Iterator[Path]:
        """Where to write. If the output has changed meanwhile, the result gets another name."""
        if is_device(self.path):
            yield self.path
            return
        stage, place, moving = aside(self._place, "partial"), self._place, False
        try:
            with disk_space_for(self.path):
                shutil.rmtree(stage, ignore_errors=True)
                stage.mkdir(parents=True)
                yield (staged := stage / place.name)
                records = self._read_back(staged, contents)
                kept, stale = Receipt(), []
                if objection := self._objection(records or self._labels):
                    names = (f"{place.stem}.new{n or ''}{place.suffix}" for n in itertools.count())
                    place = next(x for x in map(place.with_name, names) if not x.exists())
                    self.diverted = f"{objection} It is kept, and the new one is {place}."
                elif place.is_dir() and contents:
                    stems = set(map(without_suffix, contents.pictures))
                    others = self._files(place).keys() - self._files(staged).keys() - {_SIDECAR}
                    stale = [place / name for name in others if image_stem(name) in stems]
                    kept = self._kept_beside(staged) if len(others) > len(stale) else kept
                orphaned = _SIDECAR in self._files(place).keys() - self._files(staged).keys()
                written = self._receipt(kept, self._digests(staged), records, contents)
                if receipt and self.kind != ".aam":
                    _during_replacement(written, Receipt.of(place)).save(place)
                moving = True
                for file in stale:
                    file.unlink()
                self._move(staged, place)
                if orphaned:
                    sidecar.path_of(place).unlink()
                moving = False
                if receipt and self.kind != ".aam":
                    written.save(place)
                else:
                    aside(place, "aamjax").unlink(missing_ok=True)
        finally:
            if not moving:  # Otherwise its sidecar is all that marks the moved files as fits.
                shutil.rmtree(stage, ignore_errors=True)

    def _objection(self, kept: Sequence[Record]) -> str | None:
        path, now, receipt = self.path, self._digests(self._place), Receipt.of(self._place)
        if not now.keys() - {_SIDECAR} or now == self._forfeit or _is_empty(path):
            return None
        if self.kind == ".aam" and _is_model(path):
            return None
        if not receipt.files:
            return f"{path} holds labels, boxes or other work, which would be lost."
        changed = [name for name in now if now[name] not in receipt.files.get(name, ())]
        copies = receipt.source not in (None, self._place)
        copies = copies and state_of(receipt.source, self._place) == receipt.source_state
        if not changed and (copies or not receipt.labels):
            return None
        where = (
            self._loss(receipt, bool(changed), kept, copies) if _SIDECAR not in changed else None
        )
        if where == "":
            return None
        what = "has changed since aamjax wrote it" if changed else "holds labels"
        return f"{path} {what}, and that would be lost{f': see {where}' if where else ''}."

    def _loss(
        self, receipt: Receipt, changed: bool, kept: Sequence[Record], copies: bool
    ) -> str | None:
        """Where the loss is; None if that cannot be told, and empty if there is none."""
        with contextlib.suppress(InputError):
            if not kept or (changed and not receipt.facts):
                return None
            records = read_noting(self.path, mistakes := Mistakes(), y_up=False).records
            now = facts_of(records)
            # Bytes that differ where no record does are something that we cannot read.
            if mistakes or (changed and now == receipt.facts):
                return None
            rounding = 0.51 if self.kind == "dlib" else 0.011
            written = receipt.facts if changed else None
            same = receipt.source == self._source != self._place
            loss = first_loss(records, written, kept, copies, same, rounding)
            removed = changed and self.path.is_file() and first_removal(now, receipt.facts, kept)
            return loss or removed or ""
        return None

    def _read_back(self, staged: Path, contents: Contents | None) -> list[Record]:
        """The new records as their format has left them, if labels may come of them."""
        with contextlib.suppress(InputError):
            if contents and (self._learns or len(contents.pictures) <= _READ_BACK):
                return read_noting(staged, Mistakes(), contents.images, False).records
        return []

    def _receipt(
        self, kept: Receipt, new: dict[str, str], records: list[Record], contents: Contents | None
    ) -> Receipt:
        labels = kept.labels or bool(contents and contents.fits < len(contents.pictures))
        files = kept.files | {name: [each] for name, each in new.items()}
        receipt = Receipt(files, kept.facts | facts_of(records), labels, source_state=self._state)
        one_source = labels and (not kept.labels or kept.source == self._source)
        return receipt._replace(
            source=self._source if one_source else None,
            images=contents.images if contents else None,
            witnesses=tuple(contents.witnesses) if contents else (),
        )

    def _kept_beside(self, staged: Path) -> Receipt:
        """A folder's other files stay, and so must what its sidecar and receipt say of them."""
        old, rows = Receipt.of(self._place), sidecar.path_of(staged)
        names = {without_suffix(row.name) for row in sidecar.read([rows])}
        earlier = sidecar.read([sidecar.path_of(self._place)])
        if others := [sidecar.cells(x) for x in earlier if without_suffix(x.name) not in names]:
            header = [sidecar.COLUMNS] * (not rows.exists())
            with open_text(rows, "a") as file:
                write_rows(file, [*header, *others])
        return old if self._forfeit is None or not old.labels else Receipt()

    def _move(self, staged: Path, place: Path) -> None:
        if staged.is_dir() and place.is_file():
            place.unlink()
        if staged.is_dir() and not place.exists():
            staged.rename(place)
        for name, file in self._files(staged).items():
            target = sidecar.path_of(place) if name == _SIDECAR else place / name
            target.parent.mkdir(parents=True, exist_ok=True)
            move_over(file, target, durable=name in ("", _SIDECAR))

    def _files(self, place: Path) -> dict[str, Path]:
        """Those of this kind that exist, by their names within it. The sidecar comes last."""
        names = [""] * place.is_file()
        if place.is_dir():
            suffix, description = (
                FORMATS[self.kind].suffix,
                yolo.DESCRIPTION * (self.kind == "yolo"),
            )
            names = [x for x in list_files(place) if x.lower().endswith(suffix) or x == description]
        files = {name: place / name for name in names}
        if self.kind != "csv" and (rows := sidecar.path_of(place)).is_file():
            files[_SIDECAR] = rows
        return files

    def _digests(self, place: Path) -> dict[str, str]:
        return {name: digest(file) for name, file in self._files(place).items()}


def _during_replacement(new: Receipt, old: Receipt) -> Receipt:
    files = {name: each + old.files.get(name, []) for name, each in new.files.items()}
    source = new.source if old.source == new.source or not old.labels else None
    return new._replace(
        files=old.files | files, facts={}, labels=new.labels or old.labels, source=source
    )


def _is_empty(path: Path) -> bool:
    return path.is_file() and not path.stat().st_size


def _is_model(path: Path) -> bool:
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return "model.json" in archive.namelist()
    return False
