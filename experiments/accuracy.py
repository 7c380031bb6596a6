"""The accuracy of each preset under each kind of supervision, and how well confidence foretells it.

python -m experiments.accuracy --data=DIR --out=DIR [--regimes=labelled,flipped]
"""

import time
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags
from matplotlib.figure import Figure
from scipy.stats import mannwhitneyu

import aamjax
from aamjax import Labelled, metrics
from experiments import common, data
from experiments.tables import write_table

REGIMES = {
    "shapes": "boxes, and the prior as shapes only",
    "labelled": "boxes, and the prior as labelled images",
    "all": "every label",
    "prior": "the prior's labels alone",
    "unplaced": "shapes only, without their boxes",
    "flipped": "as labelled, with 30% of the other images mirrored",
}

_REGIMES = flags.DEFINE_list("regimes", "shapes,labelled,all", f"Some of: {REGIMES}.")
flags.register_validator(_REGIMES, set(REGIMES).issuperset, "Unknown regime.")
_PRESETS = flags.DEFINE_list("presets", "default,accurate", "aamjax's presets.")
flags.register_validator(_PRESETS, set(aamjax.recipes.PRESETS).issuperset, "Unknown preset.")

_BINS = (0.5, 0.8, 0.95)


def partly_mirrored(objects: Labelled) -> Labelled:
    """Three in every ten objects flipped left to right."""
    images, shapes = list(objects.images), objects.shapes.copy()
    boxes = None if objects.boxes is None else objects.boxes.copy()
    for row in np.flatnonzero(np.arange(len(images)) % 10 % 3 == 1).tolist():
        images[row] = aamjax.read_image(images[row])[:, ::-1]
        shapes[row, :, 0] = images[row].shape[1] - 1 - shapes[row, :, 0]
        if boxes is not None:
            boxes[row, ::2] = images[row].shape[1] - 1 - boxes[row, 2::-2]
    return Labelled(images, shapes, boxes)


def measured(sets: data.Data, regime: str, recipe: aamjax.Recipe, seed: int) -> dict[str, Any]:
    """One model's errors and confidences."""
    prior, train, test = sets.prior, sets.train, sets.test
    options: dict[str, Any] = {"recipe": recipe, "seed": seed}
    if regime == "flipped":
        train, test = partly_mirrored(train), partly_mirrored(test)
    start, result = time.perf_counter(), {}
    if regime in ("all", "prior"):
        model = aamjax.train(*(sets.labels if regime == "all" else prior), **options)
    else:
        if regime in ("labelled", "flipped"):
            built = aamjax.construct(train.images, boxes=train.boxes, labelled=prior, **options)
        else:
            examples = prior._replace(boxes=None) if regime == "unplaced" else prior
            built = data.constructed(train, examples, **options)
        model, result["train"] = built.model, aamjax.evaluate(built.fits.shapes, train.shapes).mean
    result["seconds"] = time.perf_counter() - start

    fits = aamjax.fit(model, test.images, test.boxes)
    empty = None
    if test.boxes is not None:
        boxes = data.background(test, np.random.default_rng(0))
        empty = aamjax.fit(model, test.images, boxes).confidence
    return result | {
        "errors": metrics.point_errors(fits.shapes, test.shapes),
        "confidence": fits.confidence,
        "empty": empty,
        "cross-validated": model.about.error,
        "offset": metrics.shared_offset(fits.shapes, test.shapes),
        "variance ratio": metrics.procrustes_variance(fits.shapes)
        / metrics.procrustes_variance(test.shapes),
    }


def auroc(high: np.ndarray, low: np.ndarray) -> float | None:
    """The chance that one of ``high`` is above one of ``low``."""
    return (
        mannwhitneyu(high, low).statistic / len(high) / len(low) if len(high) and len(low) else None
    )


def experiment(out: Path) -> dict[str, Any]:
    sets, runs, quick = data.load(), common.Runs(out), common.QUICK.value
    seeds = common.seeds()
    rows, sureness, rightness = [], [], []
    for preset in _PRESETS.value[: 1 if quick else None]:
        recipe = common.sized(aamjax.recipes.PRESETS[preset])
        for regime in _REGIMES.value:
            found = [
                runs.once(regime, (recipe, x), measured, sets, regime, recipe, x) for x in seeds
            ]
            errors, sure = (np.array([x[key] for x in found]) for key in ("errors", "confidence"))
            means, right = errors.mean(1), errors <= metrics.FAILURE
            row = {"preset": preset, "regime": regime, "test": means.mean(), "range": np.ptp(means)}
            for key in ("train", "cross-validated", "offset", "variance ratio", "seconds"):
                row[key] = np.mean([x[key] for x in found]) if found[0].get(key) else None
            empty = np.ravel([x["empty"] or [] for x in found])
            row |= {
                "failures": 1 - right.mean(),
                "AUROC, failures": auroc(sure[right], sure[~right]),
            }
            rows.append(row | {"AUROC, background": auroc(sure.ravel(), empty)})
            sureness += sure.ravel().tolist()
            rightness += right.ravel().tolist()
    write_table(out / "accuracy.md", rows)

    bins = np.digitize(sureness, _BINS)
    calibration: list[dict[str, Any]] = [
        {
            "fits": int((bins == k).sum()),
            "confidence": np.mean(sureness, where=bins == k),
            "right": np.mean(rightness, where=bins == k),
        }
        for k in np.unique(bins)
    ]
    write_table(out / "calibration.md", calibration)
    figure = Figure((4.2, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="Mean confidence", ylabel="Share within 0.05", aspect="equal")
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.plot([x["confidence"] for x in calibration], [x["right"] for x in calibration], "o-")
    aamjax.plots.save(figure, out / "calibration.png")
    return {"rows": rows, "calibration": calibration}


if __name__ == "__main__":
    common.run(experiment, pools=3)
