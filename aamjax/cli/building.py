"""The commands that build a model."""

import dataclasses
import logging
from argparse import Namespace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import aamjax
from aamjax.checks import same_points
from aamjax.cli.flags import USUAL_PARTS
from aamjax.cli.shared import WHOLE_IMAGES, Tally, algorithm_of, photographs, start_computing
from aamjax.errors import FailedRun, InputError, Mistakes
from aamjax.io.annotations import Annotations
from aamjax.io.datasets import labelled_from, read_examples
from aamjax.io.facts import info, info_lines
from aamjax.io.files import is_device
from aamjax.io.fit_records import write_fits
from aamjax.io.landmarks import Reading, labels_among, usable
from aamjax.io.objects import Objects
from aamjax.io.outputs import Outputs, check_folder, not_boxes
from aamjax.io.replacing import Output
from aamjax.io.schemes import in_order
from aamjax.io.specimens import Specimens, specimens_of
from aamjax.io.suffixes import START_PICTURE
from aamjax.pipeline.names import feature_named
from aamjax.pipeline.supervision import checked_placement
from aamjax.runtime.devices import leads

_log = logging.getLogger("aamjax")


class _Job(NamedTuple):
    """The objects, the other arguments of `aamjax.construct`, and where the results go."""

    objects: Objects
    arguments: dict[str, Any]
    specimens: Specimens
    model: Output
    fitted: Output | None


def demo(flags: Namespace) -> None:
    check_folder(flags.out)
    start_computing(flags)
    model, before, after = aamjax.demo(flags.out, count=flags.count, seed=flags.seed, progress=True)
    print(f"Error from the boxes:     mean {before.mean:.4f}, median {before.median:.4f}")
    print(f"Error after construction: mean {after.mean:.4f}, median {after.median:.4f}")
    print(f"Wrote model.aam, contact_sheet.png and convergence.png in {flags.out}")
    _conclude(model)


def construct(flags: Namespace) -> None:
    outputs = Outputs([flags.boxes, flags.shapes, flags.labelled, flags.specimens], flags.overwrite)
    job = _checked_job(flags, outputs)
    start_computing(flags)
    (_, images, boxes), arguments = job.objects, job.arguments
    checkpoint = None if is_device(flags.out) else Path(f"{flags.out}.checkpoint")
    with outputs.held(leads()):
        built = aamjax.construct(
            images, boxes=boxes, checkpoint=checkpoint, progress=leads(), **arguments
        )
        if not leads():
            return
        _save(built.model, job.model)
        if job.fitted:
            _write_fits(job.fitted, job, built)
        if checkpoint:
            picture = Path(f"{flags.out}{START_PICTURE}")
            layers = {"starting shape": built.start[None]}
            aamjax.plots.save(aamjax.plots.contact_sheet([built.mean_image], layers), picture)
            _log.info("Check in %s that the starting shape lies on the object.", picture)
            checkpoint.unlink(missing_ok=True)
    _conclude(built.model)


def train(flags: Namespace) -> None:
    mistakes, outputs = Mistakes(), Outputs([flags.boxes, flags.labelled], flags.overwrite)
    reading = Reading(flags.images, flags.y_up, flags.category)
    with mistakes.noted():
        output = outputs.file(flags.out, ".aam")
    with mistakes.noted():
        recipe = _recipe(flags)
    with mistakes.noted():
        labels = labels_among(reading.records(flags.labelled), flags.labelled)
        labelled = labelled_from(labels, flags.boxes, reading)
    mistakes.check(most=30)
    if labelled.boxes is None:
        _log.info(WHOLE_IMAGES)
    start_computing(flags)
    with outputs.held(leads()):
        model = aamjax.train(
            *labelled,
            recipe=recipe,
            backbone=flags.backbone,
            seed=flags.seed,
            point_names=_names(labels),
            progress=leads(),
        )
        if leads():
            _save(model, output)
            _conclude(model)


def _checked_job(flags: Namespace, outputs: Outputs) -> _Job:
    mistakes, reading = Mistakes(), Reading(flags.images, flags.y_up, flags.category)
    examples = labels = given = shapes = known = None
    arguments = {"placement": flags.placement, "seed": flags.seed, "backbone": flags.backbone}
    with mistakes.noted():
        model = outputs.file(flags.out, ".aam")
    with mistakes.noted():
        objects, boxes = photographs(flags).boxed(flags.boxes, flags.category)
    with mistakes.noted():
        arguments["recipe"] = _recipe(flags)
    with mistakes.noted():
        checked_placement(flags.placement)
    with mistakes.noted():
        if flags.labelled:
            labels = labels_among(given := reading.records(flags.labelled), flags.labelled)
            arguments["labelled"] = labelled_from(labels, None, reading)
    with mistakes.noted():
        if flags.shapes:
            examples = usable(shapes := reading.records(flags.shapes), flags.shapes)
            arguments["shapes"], arguments["shape_boxes"] = _examples(flags, examples, labels)
        elif not flags.labelled:
            raise InputError("Give example shapes (--shapes) or labelled images (--labelled).")
    with mistakes.noted():
        known = flags.specimens and reading.records(flags.specimens)
    with mistakes.noted():
        kept = [record for each in (given, known) if each for record in each.records]
        fitted = flags.fitted and outputs.annotations(
            not_boxes(flags.fitted), flags.format, flags.labelled, kept, learns=True
        )
    mistakes.check(most=30)
    if objects.boxes is None:
        _log.info(WHOLE_IMAGES)

    specimens = Specimens.one_each(boxes, objects)
    if fitted and (source := known or given or shapes):
        found = specimens_of(objects, source, None if known else flags.images)
        if known or (found.rows.max() >= 0 and not any(x.native or x.id for x in boxes)):
            # Examples of other pictures are no part of the result.
            specimens = found.present() if source is shapes else found
    arguments["point_names"] = _names(labels) or _names(examples)
    return _Job(objects, arguments, specimens, model, fitted)


def _examples(
    flags: Namespace, examples: Annotations, labels: Annotations | None
) -> tuple[np.ndarray, np.ndarray | None]:
    examples = examples._replace(records=in_order(examples.records, _names(labels), flags.labelled))
    shapes, boxes = read_examples(examples, not flags.placement, flags.category)
    if labels:
        count = len(labels.records[0].points)
        same_points(shapes, f"The shapes in {flags.shapes}", count, str(flags.labelled))
    if shapes.shape[2] == 2:
        return shapes, boxes
    ranges = {name: vars(flags)[name] for name in ("yaw", "pitch", "roll") if vars(flags)[name]}
    return aamjax.project_shapes(shapes, **ranges), None


def _write_fits(output: Output, job: _Job, built: "aamjax.Construction") -> None:
    objects, specimens, tally = job.objects, job.specimens, Tally()
    rows = specimens.order() if output.kind == "tps" else range(len(objects.names))
    records, names = tally.counted(built.fits.records(objects.names)), built.model.about.point_names
    write_fits(
        output, objects.chosen(rows), [records[x] for x in rows], specimens.chosen(rows), names
    )
    tally.announce(output.path)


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
    if flags.command == "construct" and any(vars(flags)[x] != y for x, y in USUAL_PARTS.items()):
        recipe = recipe.with_algorithm(algorithm_of(flags), flags.iterations)
    if flags.box_deviations:
        recipe = recipe.with_box_deviations(*flags.box_deviations)
    return recipe.with_feature(feature_named(flags.feature)) if flags.feature else recipe


def _conclude(model: "aamjax.Model") -> None:
    assert model.about.verdict is not None
    if not model.about.verdict.worked:
        raise FailedRun(f"{model.about.verdict.text}\nIts files are kept, for inspection only.")
    _log.info("%s", model.about.verdict.text)


def _save(model: "aamjax.Model", output: Output) -> None:
    with output.writing() as path:
        aamjax.save_model(model, path)
    for label, text in info_lines(info(model)):
        if label.startswith("Cross"):
            _log.info("%s: %s.", label, text)
    _log.info("Wrote %s.", output.path)
