"""The command that says what to label next."""

import logging
from argparse import Namespace

import aamjax
from aamjax.cli.shared import model_to_fit, photographs, start_computing
from aamjax.errors import Mistakes
from aamjax.io.datasets import read_labelled
from aamjax.io.files import atomic_text
from aamjax.io.formats.box_table import CORNERS
from aamjax.io.outputs import Outputs, not_boxes
from aamjax.io.records import written
from aamjax.io.tables import as_text, write_rows

_log = logging.getLogger("aamjax")


def suggest(flags: Namespace) -> None:
    start_computing(flags)
    mistakes = Mistakes()
    outputs = Outputs([flags.boxes, flags.model, flags.labelled], flags.overwrite)
    with mistakes.noted():
        output = outputs.file(not_boxes(flags.out), ".csv")
    with mistakes.noted():
        (names, images, boxes), _ = photographs(flags).boxed(flags.boxes, flags.category)
    with mistakes.noted():
        model = flags.model and model_to_fit(flags)
    with mistakes.noted():
        labelled = flags.labelled and read_labelled(
            flags.labelled, "none", flags.images, flags.y_up, flags.category
        )
    mistakes.check(most=30)
    with outputs.held():
        rows = aamjax.suggest(
            images, flags.count, boxes, model=model, labelled=labelled, progress=True
        )
        with output.writing() as path, atomic_text(path) as file:
            write_rows(file, [["image", *CORNERS * (boxes is not None)]])
            for row in rows.tolist():
                write_rows(
                    file,
                    [[as_text(names[row]), *map(written, () if boxes is None else boxes[row])]],
                )
    _log.info("Wrote %s: %d to label, the most useful first.", flags.out, len(rows))
