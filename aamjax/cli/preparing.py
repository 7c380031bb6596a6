"""The commands that prepare inputs."""

import logging
import os
from argparse import Namespace
from pathlib import Path

import numpy as np

import aamjax
from aamjax.errors import InputError, Mistakes
from aamjax.io.annotations import FORMATS, format_of
from aamjax.io.boxes import write_boxes
from aamjax.io.outputs import Outputs

_log = logging.getLogger("aamjax")


def convert(flags: Namespace) -> None:
    count = aamjax.convert(
        flags.source,
        flags.destination,
        flags.images,
        format=flags.format,
        y_up=flags.y_up,
        overwrite=flags.overwrite,
    )
    _log.info("Wrote %d records to %s.", count, flags.destination)


def detect(flags: Namespace) -> None:
    from aamjax.api.detect import cascade_file  # Imports OpenCV and JAX, which convert need not.

    out, mistakes = flags.out or flags.images / "boxes.csv", Mistakes()
    with mistakes.noted():
        names, images, _ = aamjax.read_objects(flags.images, "none")
    with mistakes.noted():
        if not FORMATS[format_of(out)].boxes:
            raise InputError(f"{out} cannot hold boxes. Give a .csv, .xml or .json file.")
        Outputs([flags.cascade], flags.overwrite).annotations(out, None)
    with mistakes.noted():
        cascade_file(str(flags.cascade))
    mistakes.check()
    found = aamjax.detect(
        images, flags.cascade, smallest=flags.smallest, neighbours=flags.neighbours, progress=True
    )
    found = [boxes[:1] if flags.one else boxes for boxes in found]
    empty = [name for name, boxes in zip(names, found, strict=True) if not len(boxes)]
    if len(empty) == len(names):
        raise InputError(f"Nothing was found in {flags.images}. Lower --smallest or --neighbours.")
    if format_of(out) == "dlib":  # dlib looks for images from the XML file's own folder.
        names = [Path(os.path.relpath(image, out.parent)).as_posix() for image in images]
    owners = [name for name, boxes in zip(names, found, strict=True) for _ in boxes]
    write_boxes(out, owners, np.concatenate(found))
    if empty:
        _log.warning("Nothing was found in %d images, such as %s.", len(empty), empty[0])
    _log.info("Wrote %s: %d boxes in %d images.", out, len(owners), len(names) - len(empty))
