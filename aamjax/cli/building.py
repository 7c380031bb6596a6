"""The commands that build a model."""

import dataclasses
import logging
from argparse import Namespace
from pathlib import Path

import aamjax
from aamjax.api.convert import in_specimens_order, write_records
from aamjax.api.info import info_lines
from aamjax.api.supervision import checked_placement
from aamjax.checks import same_points
from aamjax.cli.names import feature_named
from aamjax.cli.shared import WHOLE_IMAGES, Tally, objects_of, start_computing
from aamjax.devices import leads
from aamjax.errors import InputError, Mistakes
from aamjax.io.annotations import Annotations, format_of
from aamjax.io.datasets import labelled_from, read_examples
from aamjax.io.images import START_PICTURE
from aamjax.io.landmarks import in_order, read_shapes
from aamjax.io.outputs import Outputs, check_folder

_log = logging.getLogger("aamjax")


def demo(flags: Namespace) -> None:
    check_folder(flags.out)
    start_computing(flags)
    _, before, after = aamjax.demo(flags.out, count=flags.count, seed=flags.seed, progress=True)
    print(f"Error from the boxes:     mean {before.mean:.4f}, median {before.median:.4f}")
    print(f"Error after construction: mean {after.mean:.4f}, median {after.median:.4f}")
    print(f"Wrote model.aam, contact_sheet.png and convergence.png in {flags.out}")


def construct(flags: Namespace) -> None:
    mistakes, examples, labels = Mistakes(), None, None
    shapes = shape_boxes = labelled = None
    outputs = Outputs([flags.boxes, flags.shapes, flags.labelled, flags.specimens], flags.overwrite)
    with mistakes.noted():
        outputs.file(flags.out, ".aam")
    with mistakes.noted():
        objects = objects_of(flags)
    with mistakes.noted():
        recipe = _recipe(flags)
    with mistakes.noted():
        checked_placement(flags.placement)
    if flags.labelled:
        with mistakes.noted():
            labels = read_shapes(flags.labelled, flags.images, flags.y_up)
            labelled = labelled_from(labels, None, flags.images)
    with mistakes.noted():
        outputs.fits(flags.fitted, flags.format, labels.records if labels else ())
    if flags.shapes:
        with mistakes.noted():
            examples = read_shapes(flags.shapes, flags.images, flags.y_up)
            examples = examples._replace(records=in_order(examples.records, _names(labels)))
            shapes, shape_boxes = read_examples(examples, boxed=not flags.placement)
            if shapes.shape[2] == 3:
                ranges = {x: vars(flags)[x] for x in ("yaw", "pitch", "roll") if vars(flags)[x]}
                shapes = aamjax.project_shapes(shapes, **ranges)
            if labelled:
                same_points(
                    shapes,
                    f"The shapes in {flags.shapes}",
                    labelled.shapes.shape[1],
                    str(flags.labelled),
                )
    elif not flags.labelled:
        mistakes.add("Give example shapes (--shapes) or labelled images (--labelled).")
    with mistakes.noted():
        source = flags.specimens or (labels and flags.labelled) or (examples and flags.shapes)
        specimens = (
            aamjax.read_annotations(source, flags.images, flags.y_up).records if source else []
        )
    mistakes.check(most=30)

    start_computing(flags)
    device = flags.out.exists() and not flags.out.is_file()
    built = aamjax.construct(
        objects.images,
        shapes,
        objects.boxes,
        shape_boxes=shape_boxes,
        labelled=labelled,
        placement=flags.placement,
        recipe=recipe,
        seed=flags.seed,
        point_names=_names(labels) or _names(examples),
        checkpoint=None if device else f"{flags.out}.checkpoint",
        progress=leads(),
    )
    if not leads():
        return
    _save(built.model, flags.out)
    if flags.fitted:
        tally, by_record = Tally(), format_of(flags.fitted, flags.format) == "tps"
        rows = in_specimens_order(objects, specimens) if by_record else range(len(objects.names))
        records = tally.counted(built.fits.records(objects.names))
        write_records(
            flags.fitted,
            objects.chosen(rows),
            [records[row] for row in rows],
            tally.columns,
            flags.format,
            built.model.about.point_names,
            specimens,
        )
        tally.announce(flags.fitted)
    if not device:
        picture = Path(f"{flags.out}{START_PICTURE}")
        sheet = aamjax.plots.contact_sheet(
            [built.mean_image], {"starting shape": built.start[None]}
        )
        aamjax.plots.save(sheet, picture)
        _log.info("Check in %s that the starting shape lies on the object.", picture)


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
