"""Between a format's own coordinates and the pixels of the upright picture."""

import functools
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from aamjax.errors import InputError, Mistakes
from aamjax.io.annotations import Annotations
from aamjax.io.files import relative_name
from aamjax.io.folders import Finder
from aamjax.io.formats.deeplabcut import FRAME
from aamjax.io.images import Geometry, UnreadableImage, image_geometry
from aamjax.io.records import Record

_log = logging.getLogger("aamjax")
_ON_IMAGE = 1 / 3
_SPECK = 3


def with_images(
    annotations: Annotations, images: str | Path | None, far: bool = True
) -> tuple[list[Record], dict[str, InputError]]:
    """The records with their ``image``, or None; and for each name without one, the reason."""
    records, folder = annotations
    known = {x.picture: x.image for x in records if x.image and x.image.is_file()}
    names = [record.picture for record in records if record.picture not in known]
    found = known | Finder(folder, images).find_all(names, far and not known)
    reasons = {name: x for name, x in found.items() if isinstance(x, InputError)}
    files = {name: x for name, x in found.items() if isinstance(x, Path)}
    return [record._replace(image=files.get(record.picture)) for record in records], reasons


def upright(
    annotations: Annotations, images: str | Path | None, labels: bool = False
) -> list[Record]:
    """The records in the pixels of their upright images. Those that are not of them are left out.

    Images are needed where y counts up, and for ``labels``, which must also lie on them. Other
    records are checked against their images if those are at hand.
    """
    records = annotations.records
    needed = labels or any(record.upward and record.placed for record in records)
    if not (needed or any(record.stored or record.size for record in records)):
        return [record._replace(upward=False) for record in records]
    records, reasons = with_images(annotations, images, needed)
    geometry_of, mistakes, kept = functools.cache(image_geometry), Mistakes(), []
    astray, turned = Mistakes(), []
    for record in records:
        geometry, reason = None, reasons.get(record.picture)
        try:
            geometry = record.image and geometry_of(record.image)
        except UnreadableImage as error:
            reason = InputError(f"{error}.")
        if not geometry and record.upward and record.size:
            geometry = Geometry(record.size)
        if not geometry and (labels or (record.upward and record.placed)):
            mistakes.add(_without_image(record, reason))
            continue
        with astray.noted():
            moved = to_upright(record, geometry) if geometry else record._replace(upward=False)
            kept.append(_lying_on_image(moved) if labels else moved)
            if geometry and geometry.orientation > 1:
                turned += [record.where] * (not (record.stored or record.size or record.status))
    # If most labels miss their images, the few that hit them do so by accident.
    if labels and len(astray) > len(kept):
        astray.check(most=3)
    mistakes.add("\n".join(astray))
    mistakes.left_out(sum(bool(record.extent) for record in kept))
    if turned:
        _log.warning(
            "%d labels are of images that EXIF turns, such as %s. They are taken to count in the "
            "upright picture: check them with aamjax report.", len(turned), turned[0],
        )  # fmt: skip
    return kept


def to_upright(record: Record, geometry: Geometry) -> Record:
    """One record in the pixels of this image, whose size it must not contradict."""
    if record.size not in (None, geometry.size, geometry.stored):
        stated, real = ("{}x{}".format(*size) for size in (record.size, geometry.size))  # type: ignore[misc]
        raise InputError(
            f"{record.where} is of an image of {stated}, but {record.image} is {real}, so it does "
            "not lie on it. Give the images that were labelled."
        )
    if record.points.shape[1] == 3:
        return record
    if record.upward:
        record = record.turned_over(geometry.size[1])
    stored = record.stored or record.size == geometry.stored != geometry.size
    if stored and geometry.orientation > 1:
        record = _mapped(record, np.linalg.inv(geometry.to_stored))
    return record._replace(size=geometry.size, stored=False)


def in_format(record: Record, geometry: Geometry | None, format: str, out: Path) -> Record:
    """An upright record as this format counts it and names its image."""
    record = record._replace(size=geometry.size if geometry else record.size)
    if format != "csv":
        record = record._replace(name=record.picture, frame=None)
    if format == "tps" and not record.upward and record.points.shape[1] == 2:
        return record.turned_over(record.size[1] if record.size else 0)
    if format == "dlib" and record.image:  # dlib looks for images from the XML file's own folder.
        record = record._replace(name=relative_name(record.image, out.parent))
        return _mapped(record, geometry.to_stored) if geometry else record
    if format == "deeplabcut":
        whole = record.image.absolute().as_posix() if record.image else ""
        if frame := FRAME.fullmatch(whole) or FRAME.fullmatch(record.name):
            return record._replace(name=f"labeled-data/{frame[1]}")
    return record


def geometry_if_readable(record: Record) -> Geometry | None:
    """Of its image."""
    try:
        return image_geometry(record.image) if record.image else None
    except UnreadableImage:
        return None


def stacked(records: Sequence[Record]) -> np.ndarray:
    """(objects, points, 2), from records of one scheme."""
    if records[0].points.shape[1] != 2:
        raise InputError(f"{records[0].where} is 3D. Only example shapes (--shapes) can be.")
    return np.stack([record.points for record in records])


def _without_image(record: Record, reason: InputError | None) -> str:
    if not record.name:
        return f"{record.where}: the specimen needs an IMAGE= line, to name its image."
    why = f"counting y from the bottom edge takes the height of {record.name}, but "
    return f"{record.where}: {why * record.upward}{reason}"


def _mapped(record: Record, matrix: np.ndarray) -> Record:
    def moved(points: np.ndarray) -> np.ndarray:
        return points @ matrix[:2, :2].T + matrix[:2, 2]

    box = record.box and tuple(np.sort(moved(np.reshape(record.box, (2, 2))), 0).ravel().tolist())
    return record._replace(points=moved(record.points), box=box)


def _lying_on_image(record: Record) -> Record:
    """A point that is a whole image's length away is some tool's marker for a missing one."""
    size = np.array(record.size)
    points = stacked([record])[0]
    outside = (abs(points - size / 2) / size - 0.5).max(1)
    near = points[outside < 1]
    present = np.count_nonzero(~np.isnan(outside))
    if len(near) < 3 or np.count_nonzero(outside < 0.02) < _ON_IMAGE * present:
        raise InputError(
            f"{record.where}: its points do not lie on {record.image}, which is "
            f"{size[0]}x{size[1]}. Give the images that were labelled."
        )
    if np.ptp(near, axis=0).max() <= _SPECK:
        raise InputError(
            f"{record.where}: its points span under {_SPECK} pixels. Give them in pixels."
        )
    if len(near) < present:
        _log.warning("%s: a point far outside its image is taken as missing.", record.where)
    return record._replace(points=np.where(outside[:, None] < 1, points, np.nan))
