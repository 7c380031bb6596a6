"""Error against the number of images, of example shapes, box noise, and boxes that hold nothing.

python -m experiments.robustness --data=DIR --out=DIR
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags
from matplotlib.figure import Figure

import aamjax
from aamjax import Labelled
from experiments import common, data, subsets
from experiments.changes import shortened
from experiments.tables import write_table

SWEEPS: dict[str, list[Any]] = {
    "images": [20, 60, 200, 500],
    "examples": [5, 10, 25, 50],
    "box_noise": [0, 0.05, 0.1, 0.15],
    "empty_share": [0, 0.1, 0.2, 0.4],
}

_IMAGES = flags.DEFINE_integer("images", 500, "Training images, and test images.", lower_bound=4)
_SWEEPS = flags.DEFINE_list("sweeps", list(SWEEPS), "What to vary.")
flags.register_validator(_SWEEPS, set(SWEEPS).issuperset, f"Choose among {', '.join(SWEEPS)}.")
_RECIPE = flags.DEFINE_enum("recipe", "default", ["default", "accurate", "paper"], "To test.")
_SHORT = flags.DEFINE_bool("short", True, "Use the ablation's short schedule.")

Inputs = tuple[Labelled, Labelled, int]
"""Training objects and examples, and how many of those objects are real."""


def experiment(out: Path) -> dict[str, Any]:
    sets, runs, seed = data.load(), common.Runs(out), common.SEED.value
    train, test = (subsets.some(each, _IMAGES.value) for each in (sets.train, sets.test))
    recipe = replace(getattr(aamjax.recipes, _RECIPE.value.upper()), folds=0)
    recipe = common.sized(shortened(recipe) if _SHORT.value else recipe)
    count = len(train.images)
    if train.boxes is None:
        raise aamjax.InputError("These sweeps need boxes.")

    def noisy(deviation: float) -> Inputs:
        """Every box shifted by this share of its size, and scaled by as much in the logarithm."""
        corners = np.reshape(data.whole_boxes(train), (-1, 2, 2))
        noise = np.random.default_rng(seed).normal(0, deviation, (count, 1, 3))
        centres, sides = corners.mean(1, keepdims=True), np.ptp(corners, axis=1, keepdims=True)
        moved = centres + noise[..., :2] * sides + (corners - centres) * np.exp(noise[..., 2:])
        return train._replace(boxes=moved.reshape(-1, 4)), sets.prior, count

    def padded(share: float) -> Inputs:
        """More boxes, on the background, until they make up this share."""
        rows = np.resize(np.arange(count), round(count * share / (1 - share)))
        extra = subsets.rows_of(train, rows)
        empty = extra._replace(
            boxes=data.background(extra, np.random.default_rng(seed)).reshape(-1, 4)
        )
        return subsets.joined(train, empty), sets.prior, count

    inputs: dict[str, Callable[[Any], Inputs]] = {
        "images": lambda n: (subsets.some(train, n), sets.prior, min(n, count)),
        "examples": lambda n: (train, subsets.some(sets.prior, n), count),
        "box_noise": noisy,
        "empty_share": padded,
    }

    def errors(objects: Labelled, prior: Labelled, real: int) -> dict[str, float]:
        model, fits, _, _ = data.constructed(objects, prior, recipe=recipe, seed=seed)
        found = aamjax.evaluate(fits.shapes[:real], objects.shapes[:real])
        return {"train": found.mean, "test": data.errors_on(model, test).mean()}

    results: dict[str, Any] = {}
    figure = Figure((3.2 * len(_SWEEPS.value), 3.2), layout="constrained")
    for index, name in enumerate(_SWEEPS.value, 1):
        rows = results[name] = []
        for value in SWEEPS[name][1:2] if common.QUICK.value else SWEEPS[name]:
            objects, prior, real = inputs[name](value)
            key = (recipe, objects.boxes, prior.shapes, _IMAGES.value)
            rows.append({name: value, **runs.once("run", key, errors, objects, prior, real)})
        write_table(out / f"{name}.md", rows)
        axes = figure.add_subplot(1, len(_SWEEPS.value), index, xlabel=name.replace("_", " "))
        for key_name in ("train", "test"):
            axes.plot([x[name] for x in rows], [x[key_name] for x in rows], "o-", label=key_name)
        axes.set(ylim=(0, None), ylabel="Mean error")
        axes.legend()
    aamjax.plots.save(figure, out / "robustness.png")
    return results


if __name__ == "__main__":
    common.run(experiment)
