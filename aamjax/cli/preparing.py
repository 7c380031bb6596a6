"""The commands that prepare inputs."""

import logging
from argparse import Namespace

import aamjax
from aamjax.errors import InputError, Mistakes
from aamjax.io.coordinates import geometry_if_readable, in_format
from aamjax.io.formats.catalogue import FORMATS
from aamjax.io.objects import Pictures, is_video
from aamjax.io.outputs import Outputs
lazy from aamjax.pipeline.detect import cascade_file

_log = logging.getLogger("aamjax")


def convert(flags: Namespace) -> None:
    count = aamjax.convert(
        flags.source,
        flags.destination,
        flags.images,
        format=flags.format,
        y_up=flags.y_up,
        category=flags.category,
        overwrite=flags.overwrite,
    )
    _log.info("Wrote %d records to %s.", count, flags.destination)


def detect(flags: Namespace) -> None:
    folder = flags.images.parent if is_video(flags.images) else flags.images
    out, mistakes = flags.out or folder / "boxes.csv", Mistakes()
    outputs = Outputs([flags.cascade], flags.overwrite)
    with mistakes.noted():
        objects = Pictures(flags.images).every()
    with mistakes.noted():
        output = outputs.annotations(out, None)
        if "box" not in FORMATS[output.kind].holds.split():
            raise InputError(f"{out} cannot hold boxes. Give a .csv, .xml or .json file.")
    with mistakes.noted():
        cascade_file(str(flags.cascade))
    mistakes.check()
    with outputs.held():
        options = {"smallest": flags.smallest, "neighbours": flags.neighbours, "progress": True}
        found = aamjax.detect(objects.images, flags.cascade, **options)
        empty = [objects.record(row).picture for row, boxes in enumerate(found) if not len(boxes)]
        if len(empty) == len(found):
            raise InputError(
                f"Nothing was found in {flags.images}. Lower --smallest or --neighbours."
            )
        records = [
            objects.record(row)._replace(box=tuple(box))
            for row, boxes in enumerate(found)
            for box in (boxes[:1] if flags.one else boxes).tolist()
        ]
        records = [in_format(x, geometry_if_readable(x), output.kind, out) for x in records]
        output.write(records, receipt=False)  # Models are built on these boxes, so they stay.
    if empty:
        _log.warning("Nothing was found in %d images, such as %s.", len(empty), empty[0])
    _log.info("Wrote %s: %d boxes in %d images.", out, len(records), len(found) - len(empty))
