"""The commands that look at fits and models."""

import json
import logging
import textwrap
from argparse import Namespace
from collections.abc import Sequence

import numpy as np

import aamjax
from aamjax.checks import same_points
from aamjax.cli.names import feature_named
from aamjax.errors import InputError, Mistakes
from aamjax.io.annotations import Annotations
from aamjax.io.landmarks import counted, in_order, of_one_scheme, read_shapes, stacked
from aamjax.io.names import ImageFolder, pair
from aamjax.io.outputs import Outputs
from aamjax.io.records import Record

_log = logging.getLogger("aamjax")


def evaluate(flags: Namespace) -> None:
    mistakes = Mistakes()
    with mistakes.noted():
        fitted, folder = _fitted(flags)
    with mistakes.noted():
        truth = read_shapes(flags.truth, flags.images, flags.y_up)
    mistakes.check(most=30)
    # Two files that both count y from the bottom can be compared without the images.
    upward = fitted[0].upward and truth.records[0].upward
    fitted = counted(fitted, upward, folder, truth.folder, flags.images)
    known = _truth_of(flags, fitted, truth, upward)
    labelled = np.array([record.status == "labelled" for record in fitted])
    matched = ~np.isnan(known).all((1, 2))
    if not (scored := matched & ~labelled).any():
        raise InputError(f"{flags.fitted} has no fitted row for any image of {flags.truth}.")
    if any(span.stop > known.shape[1] for span in flags.points or ()):
        raise InputError(f"--points must be from 0 to {known.shape[1] - 1}.")
    points = flags.points and sorted(set().union(*flags.points))
    result = aamjax.evaluate(stacked(fitted)[scored], known[scored], points, flags.normalise)
    left_out = {
        "labelled": int(labelled.sum()),
        "unfitted": result.unfitted,
        "without_truth": int((~matched & ~labelled).sum()),
        "truth_without_fit": len(truth.records) - int(matched.sum()),
    }
    if any(left_out.values()):
        counts = (f"{n} {why.replace('_', ' ')}" for why, n in left_out.items() if n)
        _log.warning("Not scored: %s.", ", ".join(counts))
    errors = result.errors[~np.isnan(result.errors)]
    area, failures = aamjax.metrics.area_under_curve(errors), aamjax.metrics.failure_rate(errors)
    if flags.json:
        summary = {name: getattr(result, name) for name in ("count", "mean", "median", "within")}
        print(json.dumps(summary | {"auc": area, "failure_rate": failures} | left_out))
        return
    print(f"{result.count} shapes: mean error {result.mean:.4f}, median {result.median:.4f}")
    print("Within " + ", ".join(f"{limit}: {share:.0%}" for limit, share in result.within.items()))
    print(f"Up to 0.05: area under the curve {area:.3f}, failures {failures:.1%}")


def report(flags: Namespace) -> None:
    mistakes, model, truth = Mistakes(), None, None
    with mistakes.noted():
        Outputs([flags.fitted, flags.model, flags.truth]).file(flags.out, ".html")
    with mistakes.noted():
        model = flags.model and aamjax.load_model(flags.model, *map(feature_named, flags.feature))
    with mistakes.noted():
        fitted, folder = _fitted(flags)
        fitted, names = counted(fitted, False, flags.images, folder), [x.name for x in fitted]
        images = ImageFolder(flags.images).locate(names)
        if len(missing := [x for x in images if not x.is_file()]) == len(images):
            raise InputError(
                f"No image of {flags.fitted} is in {flags.images}, such as {names[0]}."
            )
        if missing:
            _log.warning("%d images are missing, such as %s.", len(missing), missing[0])
        if model:
            same_points(
                stacked(fitted), f"The shapes in {flags.fitted}", len(model.mean_shape), "the model"
            )
        if flags.truth:
            truth = _truth_of(flags, fitted, read_shapes(flags.truth, flags.images, flags.y_up))
    mistakes.check(most=30)
    status, confidence, mirrored = (
        np.array([getattr(record, field) for record in fitted])
        for field in ("status", "confidence", "mirrored")
    )
    fits = aamjax.Fits(stacked(fitted), status, confidence, None, mirrored)
    aamjax.report(flags.out, images, fits, model=model, truth=truth, names=names, progress=True)
    _log.info("Wrote %s.", flags.out)


def info(flags: Namespace) -> None:
    from aamjax.api.info import info_lines

    model = aamjax.load_model(flags.model, *map(feature_named, flags.feature))
    if flags.json:
        print(json.dumps(aamjax.info(model)))
        return
    for label, text in info_lines(model):
        lines = (part for line in text.splitlines() for part in textwrap.wrap(line, 96))
        print(f"{label:24}" + f"\n{'':24}".join(lines))


def _fitted(flags: Namespace) -> Annotations:
    records, folder = aamjax.read_annotations(flags.fitted, flags.images, flags.y_up)
    if not any(len(record.points) for record in records):
        raise InputError(f"{flags.fitted} holds no landmarks. Give what fit or construct wrote.")
    return Annotations(of_one_scheme(records), folder)


def _truth_of(
    flags: Namespace, fitted: Sequence[Record], truth: Annotations, upward: bool = False
) -> np.ndarray:
    """Each fit's true shape, or NaN."""
    records = counted(truth.records, upward, truth.folder, flags.images)
    shapes, known = stacked(fitted), stacked(in_order(records, fitted[0].point_names))
    same_points(shapes, f"The shapes in {flags.fitted}", known.shape[1], str(flags.truth))
    rows = pair([x.name for x in fitted], shapes, [x.name for x in records], known)
    return np.where(rows[:, None, None] >= 0, known[rows], np.nan)
