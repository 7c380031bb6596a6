"""The commands that look at fits and models."""

import json
import logging
import textwrap
from argparse import Namespace
from collections.abc import Sequence

import numpy as np

import aamjax
from aamjax.checks import same_points
from aamjax.errors import InputError, Mistakes
from aamjax.io.annotations import Annotations
from aamjax.io.coordinates import stacked, upright, with_images
from aamjax.io.facts import info_lines, saved_info
from aamjax.io.landmarks import Reading
from aamjax.io.objects import Pictures, is_video
from aamjax.io.outputs import Outputs
from aamjax.io.pairing import pair
from aamjax.io.records import Record
from aamjax.io.schemes import in_order, of_one_scheme
from aamjax.io.specimens import differ
from aamjax.pipeline.names import feature_named
from aamjax.status import FAILED, FITTED
lazy from aamjax.cli.shared import start_computing

_log = logging.getLogger("aamjax")
_COMPARED = 20


def evaluate(flags: Namespace) -> None:
    mistakes = Mistakes()
    with mistakes.noted():
        found = _fitted(flags)
    with mistakes.noted():
        truth = _truth(flags)
    mistakes.check(most=30)
    fitted, records = found.records, truth.records
    # Two files that both count y from the bottom can be compared without the images.
    if not (fitted[0].upward and records[0].upward):
        records = upright(truth, flags.images or found.folder)
        fitted = upright(found, flags.images or truth.folder)
    if not any(record.status for record in fitted):
        _log.warning("The statuses in %s are unknown, so all is scored as fits.", flags.fitted)
    known, status = _truth_of(flags, fitted, records), np.array([x.status for x in fitted])
    labelled = ~np.isin(status, ("", *FITTED))
    matched = ~np.isnan(known).all((1, 2))
    if not (scored := matched & ~labelled).any():
        raise InputError(f"{flags.fitted} has no fitted row for any image of {flags.truth}.")
    if any(span.stop > known.shape[1] for span in flags.points or ()):
        raise InputError(f"--points must be from 0 to {known.shape[1] - 1}.")
    points, shapes = flags.points and sorted(set().union(*flags.points)), stacked(fitted)[scored]
    result = aamjax.evaluate(shapes, known[scored], points, flags.normalise, status[scored])
    left_out = {
        "labelled": int(labelled.sum()),
        "without_truth": int((~matched & ~labelled).sum()),
        "truth_without_fit": len(records) - int(matched.sum()),
    }
    if any(left_out.values()):
        counts = (f"{n} {why.replace('_', ' ')}" for why, n in left_out.items() if n)
        _log.warning("Not scored: %s.", ", ".join(counts))
    if flags.json:
        summary = {name: value for name, value in result._asdict().items() if name != "errors"}
        summary |= {} if result.count else {"mean": None, "median": None}
        print(json.dumps(summary | left_out))
        return
    print(f"{result.count} shapes: mean error {result.mean:.4f}, median {result.median:.4f}")
    if result.unfitted:
        print(f"{result.unfitted} failed fits have no error, and count as failures below")
    print("Within " + ", ".join(f"{limit}: {share:.0%}" for limit, share in result.within.items()))
    print(f"Up to 0.05: area under the curve {result.auc:.3f}, failures {result.failure_rate:.1%}")


def report(flags: Namespace) -> None:
    start_computing(flags)
    mistakes, model, truth = Mistakes(), None, None
    outputs = Outputs([flags.fitted, flags.model, flags.truth], flags.overwrite)
    with mistakes.noted():
        output = outputs.file(flags.out, ".html")
    with mistakes.noted():
        model = flags.model and _model(flags)
    with mistakes.noted():
        pictures = Pictures(flags.images)
        objects, fitted = pictures.shown(_fitted(flags).records, f"row of {flags.fitted}", True)
        if not pictures.video and (missing := [x for x in objects.images if not x.is_file()]):
            _log.warning("%d images are missing, such as %s.", len(missing), missing[0])
        if model:
            same_points(
                stacked(fitted), f"The shapes in {flags.fitted}", len(model.mean_shape), "the model"
            )
        if flags.truth:
            folder = None if is_video(flags.images) else flags.images
            truth = _truth_of(flags, fitted, upright(_truth(flags), folder))
    mistakes.check(most=30)
    status, confidence, mirrored = (
        np.array([getattr(record, field) for record in fitted])
        for field in ("status", "confidence", "mirrored")
    )
    errors = np.array([x.errors or [np.nan] * len(x.points) for x in fitted])
    fits = aamjax.Fits(stacked(fitted), status, confidence, None, mirrored, errors)
    names = [objects.record(row).picture for row in range(len(fitted))]
    with outputs.held(), output.writing() as path:
        aamjax.report(
            path, objects.images, fits, model=model, truth=truth, names=names, progress=True
        )
    _log.info("Wrote %s.", flags.out)


def info(flags: Namespace) -> None:
    facts = saved_info(flags.model) or aamjax.info(_model(flags))
    if flags.json:
        print(json.dumps(facts))
        return
    for label, text in info_lines(facts):
        lines = (part for line in text.splitlines() for part in textwrap.wrap(line, 96))
        print(f"{label:24}" + f"\n{'':24}".join(lines))


def _model(flags: Namespace) -> "aamjax.Model":
    return aamjax.load_model(flags.model, *map(feature_named, flags.feature), backbone=False)


def _fitted(flags: Namespace) -> Annotations:
    records, folder = Reading(flags.images, flags.y_up, flags.category).records(flags.fitted)
    if not any(len(record.points) for record in records):
        raise InputError(f"{flags.fitted} holds no landmarks. Give what fit or construct wrote.")
    return Annotations(of_one_scheme(records), folder)


def _truth(flags: Namespace) -> Annotations:
    truth = Reading(flags.images, flags.y_up, flags.category).shapes(flags.truth)
    if fits := sum(record.status in FITTED for record in truth.records):
        _log.warning("%d shapes of %s are fits that nobody has corrected.", fits, flags.truth)
    return truth


def _truth_of(flags: Namespace, fitted: Sequence[Record], truth: Sequence[Record]) -> np.ndarray:
    """Each fit's true shape, or NaN."""
    shapes, known = stacked(fitted), stacked(in_order(truth, fitted[0].point_names, flags.fitted))
    same_points(shapes, f"The shapes in {flags.fitted}", known.shape[1], str(flags.truth))
    # A failed fit's coordinates, which only our CSV has, must not decide which truth is its own.
    shapes = np.where(np.isin([x.status for x in fitted], FAILED)[:, None, None], np.nan, shapes)
    rows = pair([x.picture for x in fitted], shapes, [x.picture for x in truth], known)
    folder = flags.truth if flags.truth.is_dir() else flags.truth.parent
    pairs = [(x, truth[row]) for x, row in zip(fitted, rows, strict=True) if row >= 0][:_COMPARED]
    located, _ = with_images(Annotations([x for _, x in pairs], folder), None, far=False)
    for (fit, _), true in zip(pairs, located, strict=True):
        if differ(fit.image, true.image):
            _log.warning(
                "The fits are of %s, but the truth is of another picture, %s.",
                fit.image,
                true.image,
            )
            break
    return np.where(rows[:, None, None] >= 0, known[rows], np.nan)
