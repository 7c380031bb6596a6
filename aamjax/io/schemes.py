"""One kind of object, with one number, order and naming of its landmarks."""

import collections
import logging
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from aamjax.checks import MAX_POINTS
from aamjax.errors import InputError, Mistakes
from aamjax.io.records import Record

_log = logging.getLogger("aamjax")


def of_one_kind(records: Sequence[Record], category: str | None, path: object) -> list[Record]:
    """The records of the categories named, or of ``all``. By default, those that have landmarks.

    Categories with the same landmarks are one kind of object. Classes of bare boxes are not.
    """
    counts = collections.Counter(record.category for record in records)
    listed = ", ".join(name or "none" for name in list(counts)[:20])
    if category is not None:
        wanted = {name.strip().casefold() for name in (category, *category.split(","))}
        chosen = [x for x in records if x.category.casefold() in wanted or category == "all"]
        if not chosen and set(counts) - {""}:
            raise InputError(f"{path} has no category {category}. Choose among {listed}.")
        return chosen or list(records)
    if len(counts) < 2:
        return list(records)
    layouts: dict[str, object] = {}
    for record in (record for record in records if len(record.points)):
        layouts.setdefault(record.category, (record.points.shape, frozenset(record.point_names)))
    if len(set(layouts.values())) != 1:
        raise InputError(
            f"{path} has several categories: {listed}. Choose with --category NAME, or give "
            "--category all."
        )
    for name in sorted(counts.keys() - layouts.keys()):
        _log.warning("Left out: %s: %d boxes of %s, without landmarks.", path, counts[name], name)
    return [record for record in records if record.category in layouts]


def with_common_names(records: list[Record], mistakes: Mistakes) -> list[Record]:
    """Each category's named points in one order, for tools that save only the points one placed."""
    kinds: dict[str, list[Record]] = collections.defaultdict(list)
    for record in records:
        kinds[record.category] += [record] * bool(record.point_names)
    schemes = {kind: _names_among(named) for kind, named in kinds.items() if named}
    result = []
    for record in records:
        own, names = record.point_names, schemes.get(record.category, ())
        if not own or (own == names and not own[0].isdecimal()):
            result.append(record)
        elif strays := set(_keys(own)) - set(_keys(names)):
            mistakes.add(f"{record.where} alone has a point named {min(strays)}. Correct its name.")
        else:
            numbered = all(name.isdecimal() for name in names)
            result.append(_arranged(record, names)._replace(point_names=() if numbered else names))
    return result


def of_one_scheme(records: Sequence[Record]) -> list[Record]:
    """The records with the usual number of points. Those that have none get missing ones."""
    layouts = collections.Counter(x.points.shape for x in records if len(x.points))
    (usual, most), *others = layouts.most_common() or [((0, 2), 0)]
    names = next((x.point_names for x in records if len(x.point_names) == usual[0]), ())
    mistakes, blank, kept = Mistakes(), np.full(usual, np.nan), []
    for record in records:
        (count, dimensions), where = record.points.shape, record.where
        if count not in (0, usual[0]):
            mistakes.add(
                f"{where} has {count} points, and the rest {usual[0]}. Correct or remove it."
            )
        elif count and dimensions != usual[1]:
            mistakes.add(f"{where} is {dimensions}D, and the rest {usual[1]}D. Remove it.")
        else:
            kept.append(record if count else record._replace(points=blank, point_names=names))
    # Without a majority, nothing says which scheme is meant.
    mistakes.left_out(most > sum(count for _, count in others))
    return in_order(kept, names, "the other records")


def in_order(records: Iterable[Record], names: tuple[str, ...], other: object) -> list[Record]:
    """Records whose points have these names, put into this order. Names may not partly agree."""
    matched: dict[tuple[str, ...], bool] = {(): False, names: False}

    def ordered(record: Record) -> Record:
        if names and (own := record.point_names) not in matched:
            ours, theirs = set(_keys(own)), set(_keys(names))
            matched[own] = ours == theirs and len(own) == len(names) == len(ours)
            if ours & theirs and ours != theirs:
                raise InputError(
                    f"The landmarks' names only partly agree: {record.where} has "
                    f"{_some(ours - theirs)} where {other} has {_some(theirs - ours)}. Rename them."
                )
            if not ours & theirs:
                _log.warning(
                    "%s and %s have no landmark's name in common, so they are matched by their "
                    "order.", record.where, other,
                )  # fmt: skip
        return _arranged(record, names) if matched.get(record.point_names) else record

    return list(map(ordered, records))


def _names_among(records: list[Record]) -> tuple[str, ...]:
    """Every name, less slips: those that one record has in place of another name."""
    schemes = collections.Counter(record.point_names for record in records)
    uses: collections.Counter[str] = collections.Counter()
    spelling: dict[str, str] = {}
    holders = collections.defaultdict(set)
    for number, own in enumerate(sorted(schemes, key=lambda own: (-len(own), -schemes[own]))):
        for key, name in zip(_keys(own), own, strict=True):
            uses[key] += schemes[own]
            spelling.setdefault(key, name)
            holders[key].add(number)
    if len(uses) > MAX_POINTS:
        raise InputError(f"{records[0].where}: there are over {MAX_POINTS} landmarks' names.")
    kept: list[str] = []
    for key, count in uses.most_common():
        rival = next((x for x in kept if holders[x].isdisjoint(holders[key])), None)
        if rival is None:
            kept.append(key)
        elif count > 1 or uses[rival] == 1:
            first, second = (
                next(x for x in records if y in _keys(x.point_names)) for y in (rival, key)
            )
            raise InputError(
                f"The landmarks' names only partly agree: {first.where} has {spelling[rival]}, "
                f"{second.where} has {spelling[key]}, and no shape has both. Rename them."
            )
    names = [name for key, name in spelling.items() if key in kept]
    if all(name.isdecimal() for name in names):
        return tuple(sorted(names, key=lambda name: (len(name.lstrip("0")), name.lstrip("0"))))
    if len(schemes) == 1:
        return records[0].point_names
    return tuple(sorted(names) if all(list(own) == sorted(own) for own in schemes) else names)


def _arranged(record: Record, names: tuple[str, ...]) -> Record:
    if record.point_names == names:
        return record
    own = {key: index for index, key in enumerate(_keys(record.point_names))}
    padded = np.vstack([record.points, np.full(record.points.shape[1], np.nan)])
    points = padded[[own.get(key, -1) for key in _keys(names)]]
    return record._replace(points=points, point_names=names)


def _keys(names: Iterable[str]) -> list[str]:
    return [unicodedata.normalize("NFKC", name).strip().casefold() for name in names]


def _some(names: set[str]) -> str:
    return ", ".join(sorted(names)[:5]) or "no other"
