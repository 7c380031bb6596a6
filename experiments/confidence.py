"""How honest the confidence, the radii, the cross-validated error and the verdict are, on each set.

    python -m experiments.confidence --data=DIR --out=DIR [--sets=faces,lungs] [--tune]

DIR holds a folder for each set: one with prior, train and test, or one of labelled images, which is
split. With --tune, no test image is used: a third of train is held out, and the fixed coefficients
of `aamjax.fitting.confidence` and `aamjax.construction.calibration` are estimated on it.
"""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags
from scipy.stats import spearmanr

import aamjax
from aamjax import Labelled
from experiments import common
from experiments.subsets import EVERY_SET, named_sets, parts_of, rows_of
from experiments.tables import Remark, write_table

_BACKBONE = flags.DEFINE_string("backbone", None, "Construct with this backbone.")
_SETS = flags.DEFINE_list("sets", EVERY_SET, "Folders in --data.")
_REGIMES = flags.DEFINE_list("regimes", "labelled,shapes", "Of prior: its labels, or its shapes.")
_TUNE = flags.DEFINE_bool("tune", False, "Estimate the coefficients, on training images.")

_MOST_FOR_TUNING = 300


def fitted(regime: str, prior: Labelled, train: Labelled, test: Labelled) -> dict[str, Any]:
    """A construction's verdict, and its fits of the test images with their true errors."""
    given: dict[str, Any] = {"labelled": prior}
    if regime == "shapes":
        given = {"shapes": prior.shapes, "shape_boxes": prior.boxes}
    given |= {"recipe": common.sized(aamjax.recipes.DEFAULT), "seed": common.SEED.value}
    given["backbone"] = _BACKBONE.value
    with warnings.catch_warnings(action="ignore", category=aamjax.FailedRun):
        built = aamjax.construct(train.images, boxes=train.boxes, **given)
    fits, sizes = aamjax.fit(built.model, test.images, test.boxes), aamjax.shape.size(test.shapes)
    assert fits.evidence is not None
    assert fits.errors is not None
    return {
        "worked": built.verdict.worked,
        "validated": built.model.about.error,
        "misses": np.linalg.norm(fits.shapes - test.shapes, axis=-1) / sizes[:, None],
        "expected": fits.errors / sizes[:, None],
        "confidence": fits.confidence,
        **fits.evidence._asdict(),
    }


def honesty(found: dict[str, Any]) -> dict[str, Any]:
    """A row of the table."""
    misses, sure = np.array(found["misses"], float), np.round(found["confidence"], 4)
    errors, inside = np.nanmean(misses, 1), misses < 2 * np.array(found["expected"], float)
    return {
        "verdict": Remark("worked" if found["worked"] else "failed"),
        "error": errors.mean(),
        "cross-validated": found["validated"] or np.nan,
        "confidence": sure.mean(),
        "within 0.05": 1 - aamjax.metrics.failure_rate(errors),
        "rank correlation": -spearmanr(sure, errors)[0] if np.ptp(sure) else 0.0,
        "within the radius": np.mean(inside[~np.isnan(misses)]),
    }


def coefficients(found: dict[tuple[str, str], dict[str, Any]]) -> dict[str, Any]:
    """Slopes within the runs that worked, which count alike; and what holds without labels."""
    runs = {
        key: {name: np.array(value, float) for name, value in run.items()}
        for key, run in found.items()
        if run["worked"]
    }
    logs = {key: np.log(np.nanmean(run["misses"], 1)) for key, run in runs.items()}
    cues = np.concatenate([_centred(np.nan_to_num(run["cues"])) for run in runs.values()])
    slopes = np.linalg.lstsq(cues, np.concatenate([*map(_centred, logs.values())]))[0]
    points = []
    for run in runs.values():  # Neither a fit's level nor a landmark's counts.
        own, missed = (
            _centred(_centred(x).T).ravel() for x in (run["strays"], np.log(run["misses"] + 0.002))
        )
        points.append(np.polyfit(own, missed, 1)[0])
    result = {"SLOPES": slopes, "POINT_SLOPE": np.mean(points)}
    bare = [run for (_, regime), run in runs.items() if regime == "shapes"]
    return result | (_without_labels(bare, slopes) if bare else {})


def _without_labels(runs: list[dict[str, np.ndarray]], slopes: np.ndarray) -> dict[str, float]:
    errors = [np.nanmean(run["misses"], 1) for run in runs]
    agreed = [np.exp(np.median(run["cues"][:, 0])) for run in runs]
    offset = np.sqrt(np.maximum(np.square([*map(np.median, errors)]) - np.square(agreed), 0)).mean()
    variances, needed = [], []
    for run, error, level in zip(runs, errors, agreed, strict=True):
        own = level * np.exp(np.nan_to_num(run["cues"] - np.median(run["cues"], 0)) @ slopes)
        variances.append(np.mean(np.log(error / np.hypot(own, offset)) ** 2))
        each = np.sqrt(np.maximum((run["misses"] / 2) ** 2 - offset**2, 0)) / own[:, None]
        needed.append(np.nanquantile(each, np.linspace(0, 1, 200)))
    scatter = np.sqrt(3 * np.mean(variances)) / np.pi
    return {"OFFSET": offset, "SCATTER": scatter, "PROFILE": np.quantile(needed, 0.9)}


def _centred(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(0)) / np.sqrt(len(values))


def experiment(out: Path) -> dict[str, Any]:
    runs, found = common.Runs(out), {}
    counts = (10, 30, 12) if common.QUICK.value else (20, 150, 60)
    with named_sets(common.DATA.value, _SETS.value, counts, common.SEED.value) as sets:
        for name, folder in sets.items():
            prior, train, test = parts_of(folder)
            if _TUNE.value:
                order = np.random.default_rng(0).permutation(len(train.images))[:_MOST_FOR_TUNING]
                test, train = (rows_of(train, x) for x in np.split(order, [len(order) // 3]))
            for regime in _REGIMES.value:
                arguments = (regime, prior, train, test)
                key = _TUNE.value, _BACKBONE.value
                found[name, regime] = runs.once(f"{name}-{regime}", key, fitted, *arguments)
    rows = [{"set": name, "from": regime} | honesty(x) for (name, regime), x in found.items()]
    write_table(out / "confidence.md", rows)
    return {"rows": rows} | ({"coefficients": coefficients(found)} if _TUNE.value else {})


if __name__ == "__main__":
    common.run(experiment)
