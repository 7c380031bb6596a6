"""Whose landmarks they are: a fit carries a checksum, and is a person's label once it is edited."""

import contextlib
import math
import zlib
from typing import Any

import numpy as np

from aamjax.io.records import Record
from aamjax.status import FITTED

DECIMALS = 4
"""Of a fit's coordinates."""

_MARK = "aamjax "


def settled(points: np.ndarray) -> np.ndarray:
    """A fit to `DECIMALS`, never halfway between rounder numbers, which tools round either way."""
    exact = np.asarray(points, float) * 10**DECIMALS
    steps = np.rint(exact)
    return (steps + (steps % 5 == 0) * np.where(exact < steps, -1, 1)) / 10**DECIMALS


def checksum(points: np.ndarray) -> str:
    """Of the points that are present, to a thousandth of a pixel."""
    return _digests(points, False)[0]


def sealed(record: Record, points: np.ndarray) -> Record:
    """A fit with the checksums of ``points``, and of what is left when a tool rounds them."""
    digests = _digests(points, True) if record.status in FITTED else []
    return record._replace(checksum="crc" * bool(digests) + "-".join(dict.fromkeys(digests)))


def checksums_in(seal: str) -> list[str]:
    """Each `checksum` that a record's own stands for."""
    return seal.lower().removeprefix("crc").split("-")


def verified(record: Record) -> Record:
    """The record as a fit if it is still one; or else as a label, whatever its status says."""
    if not record.checksum or record.status not in ("", *FITTED):
        return record
    if not record.placed or checksum(record.points) in checksums_in(record.checksum):
        return record._replace(status=record.status or "ok")
    return record._replace(status="labelled", confidence=1.0, checksum="", errors=())


def stamp(record: Record) -> str:
    """Status, confidence and checksum as one line, for formats with room for a comment."""
    seal = record.checksum or "-"
    return f"{_MARK}{record.status} {record.confidence:.3f} {record.mirrored:d} {seal}"


def from_stamp(text: object) -> dict[str, Any]:
    """The fields that a `stamp` holds. Any other text has none."""
    with contextlib.suppress(ValueError):
        if isinstance(text, str) and text.startswith(_MARK):
            status, confidence, mirrored, seal = text.removeprefix(_MARK).rsplit(maxsplit=3)
            fields = {
                "status": status,
                "mirrored": bool(int(mirrored)),
                "checksum": seal.strip("-"),
            }
            sure = float(confidence)
            return fields | {"confidence": sure if 0 <= sure <= 1 else math.nan}
    return {}


def _digests(points: np.ndarray, rounded: bool) -> list[str]:
    present = points[~np.isnan(points).any(1)]
    versions = [present, *(present.round(digits) for digits in (2, 1, 0) if rounded)]
    thousandths = np.rint(1000 * np.array(versions) + 0.01).astype("<i8")
    return [f"{zlib.crc32(each.tobytes()):08x}" for each in thousandths]
