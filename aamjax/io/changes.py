"""What a person has put into an output, and whether other records have all of that too."""

import collections
import re
import zlib
from collections.abc import Iterator, Sequence

import numpy as np

from aamjax.io.names import NameIndex, without_suffix
from aamjax.io.provenance import checksum
from aamjax.io.records import Record
from aamjax.status import FITTED

_NUMBER = re.compile(r"-?[0-9]+([.,][0-9]*)?")
_POINTS = "points "


def facts_of(records: Sequence[Record]) -> dict[str, list[int]]:
    """For each image, a checksum of each thing that the records say of it."""
    facts: dict[str, list[int]] = collections.defaultdict(list)
    for record in records:
        facts[without_suffix(record.picture)] += map(_digest, _facts(record))
    return facts


def first_loss(
    records: Sequence[Record],
    written: dict[str, list[int]] | None,
    kept: Sequence[Record],
    labels_are_copies: bool,
    same_source: bool,
    rounding: float,
) -> str | None:
    """Where something is that would be lost, if ``kept`` took the place of ``records``.

    Args:
        records: The output as it is now.
        written: Its `facts_of` as aamjax wrote it. None if it has not changed since.
        kept: What will be written.
        labels_are_copies: Labels that aamjax wrote are safe in the file that they came from.
        same_source: ``kept`` is from that file, and so its labels may take the place of those.
        rounding: How far the output's format moves a point.
    """
    index = NameIndex([record.picture for record in kept])
    for record in records:
        before = None if written is None else written.get(without_suffix(record.picture), [])
        for fact in _facts(record):
            ours = before is None or _digest(fact) in before
            if fact == "fit" or (ours and (labels_are_copies or not fact.startswith(_POINTS))):
                continue
            others = [kept[row] for row in index.find(record.picture)]
            if fact.startswith(_POINTS):
                labels = [x for x in others if x.placed and x.status not in FITTED]
                if not any((ours and same_source) or _same(record, x, rounding) for x in labels):
                    return record.where
            elif not any(fact in _facts(other) for other in others):
                return record.where
    return None


def first_removal(
    now: dict[str, list[int]], written: dict[str, list[int]], kept: Sequence[Record]
) -> str | None:
    """An image from which a person removed something, and which the labels do not speak of."""
    index = NameIndex([x.picture for x in kept if x.placed and x.status not in FITTED])
    fewer = (name for name in written if len(now.get(name, ())) < len(written[name]))
    return next((name for name in fewer if not index.find(name)), None)


def _facts(record: Record) -> Iterator[str]:
    """In a form that survives another tool's way of writing numbers."""
    own = record.placed and record.status not in FITTED
    yield f"{_POINTS}{checksum(record.points)}" if own else "fit"
    values = [("id", record.id), ("scale", record.scale), ("category", record.category)]
    values += [("box", record.box and " ".join(f"{x:.1f}" for x in record.box))]  # type: ignore[list-item]
    values += [("extra", " ".join(record.extra)), *record.notes]
    values += record.native.others.items() if record.native else ()
    for name, value in values:
        if value or value == 0:
            yield f"{name}={_NUMBER.sub(_plain, ' '.join(str(value).split()))}"


def _plain(number: re.Match[str]) -> str:
    return repr(float(number[0].replace(",", ".")))


def _digest(fact: str) -> int:
    return zlib.crc32(fact.encode(errors="replace"))


def _same(first: Record, second: Record, rounding: float) -> bool:
    """Where one counts y up and the other down, it is only the outlines that can be compared."""
    if first.points.shape != second.points.shape or not second.placed:
        return False
    offsets = first.points - second.points
    if first.upward != second.upward:
        offsets[:, 1] += 2 * second.points[:, 1]
        offsets[:, 1] -= np.ma.median(np.ma.masked_invalid(offsets[:, 1]))
    gaps = (np.isnan(first.points) == np.isnan(second.points)).all()
    return bool(gaps and not (abs(offsets) > rounding).any())
