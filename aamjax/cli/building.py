"""The commands that build a model."""

import dataclasses
import logging
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

import aamjax
from aamjax.api.construct import checkpoints
from aamjax.api.info import info_lines
from aamjax.api.supervision import checked_placement
from aamjax.api.writing import in_specimens_order, write_records
from aamjax.checks import same_points
from aamjax.cli.names import feature_named
from aamjax.cli.shared import WHOLE_IMAGES, Tally, objects_of, start_computing
from aamjax.devices import leads
from aamjax.errors import InputError, Mistakes
from aamjax.io.annotations import Annotations, format_of
from aamjax.io.datasets import Objects, labelled_from, read_examples, specimens_of
from aamjax.io.images import START_PICTURE
from aamjax.io.landmarks import in_order, read_shapes
from aamjax.io.outputs import Outputs, check_folder
from aamjax.io.records import Record

_log = logging.getLogger("aamjax")


def demo(flags: Namespace) -> None:
    check_folder(flags.out)
    start_computing(flags)
    _, before, after = aamjax.demo(flags.out, count=flags.count, seed=flags.seed, progress=True)
    print(f"Error from the boxes:     mean {before.mean:.4f}, median {before.median:.4f}")
    print(f"Error after construction: mean {after.mean:.4f}, median {after.median:.4f}")
    print(f"Wrote model.aam, contact_sheet.png and convergence.png in {flags.out}")


def construct(flags: Namespace) -> None:
    objects, arguments, specimens = _checked_inputs(flags)
    start_computing(flags)
    device = flags.out.exists() and not flags.out.is_file()
    checkpoint = None if device else Path(f"{flags.out}.checkpoint")
    built = aamjax.construct(
        objects.images, boxes=objects.boxes, checkpoint=checkpoint, progress=leads(), **arguments
    )
    if not leads():
        return
    _save(built.model, flags.out)
    if flags.fitted:
        _write_fits(flags, objects, built, specimens)
    if checkpoint:
        picture = Path(f"{flags.out}{START_PICTURE}")
        sheet = aamjax.plots.contact_sheet(
            [built.mean_image], {"starting shape": built.start[None]}
        )
        aamjax.plots.save(sheet, picture)
        _log.info("Check in %s that the starting shape lies on the object.", picture)
        for path in checkpoints(checkpoint):
            path.unlink(missing_ok=True)


def train(flags: Namespace) -> None:
    mistakes = Mistakes()
    with mistakes.noted():
        Outputs([flags.boxes, flags.labelled]).file(flags.out, ".aam")
    with mistakes.noted():
        recipe = _recipe(flags)
    with mistakes.noted():
        labels = read_shapes(flags.labelled, flags.images, flags.y_up)
        labelled = labelled_from(labels, flags.boxes, flags.images)
    mistakes.check(most=30)
    if labelled.boxes is None:
        _log.info(WHOLE_IMAGES)
    start_computing(flags)
    model = aamjax.train(
        *labelled, recipe=recipe, seed=flags.seed, point_names=_names(labels), progress=leads()
    )
    if leads():
        _save(model, flags.out)


def _checked_inputs(flags: Namespace) -> tuple[Objects, dict[str, Any], list[Record]]:
    """The objects, the other arguments of `aamjax.construct`, and the specimens' records."""
    mistakes, examples, labels = Mistakes(), None, None
    arguments = {"placement": flags.placement, "seed": flags.seed}
    outputs = Outputs([flags.boxes, flags.shapes, flags.labelled, flags.specimens], flags.overwrite)
    with mistakes.noted():
        outputs.file(flags.out, ".aam")
    with mistakes.noted():
        objects = objects_of(flags)
    with mistakes.noted():
        arguments["recipe"] = _recipe(flags)
    with mistakes.noted():
        checked_placement(flags.placement)
    with mistakes.noted():
        if flags.labelled:
            labels = read_shapes(flags.labelled, flags.images, flags.y_up)
            arguments["labelled"] = labelled_from(labels, None, flags.images)
    with mistakes.noted():
        outputs.fits(flags.fitted, flags.format, labels.records if labels else ())
    with mistakes.noted():
        if flags.shapes:
            examples = read_shapes(flags.shapes, flags.images, flags.y_up)
            arguments["shapes"], arguments["shape_boxes"] = _examples(flags, examples, labels)
        elif not flags.labelled:
            raise InputError("Give example shapes (--shapes) or labelled images (--labelled).")
    with mistakes.noted():
        source = flags.specimens or (labels and flags.labelled) or (examples and flags.shapes)
        specimens = (
            aamjax.read_annotations(source, flags.images, flags.y_up).records if source else []
        )
    mistakes.check(most=30)
    if not (flags.specimens or labels):  # Examples of other pictures are no part of the result.
        specimens = [
            specimens[row] for row in sorted(specimens_of(objects.names, specimens)) if row >= 0
        ]
    return objects, arguments | {"point_names": _names(labels) or _names(examples)}, specimens


def _examples(
    flags: Namespace, examples: Annotations, labels: Annotations | None
) -> tuple[np.ndarray, np.ndarray | None]:
    examples = examples._replace(records=in_order(examples.records, _names(labels)))
    shapes, boxes = read_examples(examples, boxed=not flags.placement)
    if labels:
        count = len(labels.records[0].points)
        same_points(shapes, f"The shapes in {flags.shapes}", count, str(flags.labelled))
    if shapes.shape[2] == 2:
        return shapes, boxes
    ranges = {name: vars(flags)[name] for name in ("yaw", "pitch", "roll") if vars(flags)[name]}
    return aamjax.project_shapes(shapes, **ranges), None


def _write_fits(
    flags: Namespace, objects: Objects, built: "aamjax.Construction", specimens: list[Record]
) -> None:
    tally, by_record = Tally(), format_of(flags.fitted, flags.format) == "tps"
    rows = in_specimens_order(objects, specimens) if by_record else range(len(objects.names))
    records = tally.counted(built.fits.records(objects.names))
    objects, records = objects.chosen(rows), [records[row] for row in rows]
    names = built.model.about.point_names
    write_records(flags.fitted, objects, records, tally.columns, flags.format, names, specimens)
    tally.announce(flags.fitted)


def _names(annotations: Annotations | None) -> tuple[str, ...]:
    return annotations.records[0].point_names if annotations else ()


def _recipe(flags: Namespace) -> "aamjax.Recipe":
    paper = aamjax.recipes.paper(flags.outer_iterations or 2) if flags.recipe == "paper" else None
    if flags.outer_iterations is not None and not (paper and flags.outer_iterations > 0):
        raise InputError("--outer-iterations takes a number from 1, and --recipe paper.")
    recipe = aamjax.recipes.chosen(paper, flags.preset)
    recipe = dataclasses.replace(
        recipe,
        mirror=recipe.mirror and flags.mirror,
        either_way=recipe.either_way and flags.either_way,
    )
    if flags.box_deviations:
        recipe = recipe.with_box_deviations(*flags.box_deviations)
    return recipe.with_feature(feature_named(flags.feature)) if flags.feature else recipe


def _save(model: "aamjax.Model", path: Path) -> None:
    aamjax.save_model(model, path)
    for label, text in info_lines(model):
        if label.startswith("Cross"):
            _log.info("%s: %s.", label, text)
    _log.info("Wrote %s.", path)
