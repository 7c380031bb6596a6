"""From the paper's recipe to the default, one change at a time, on a short schedule.

python -m experiments.ablation --data=DIR --out=DIR
"""

from pathlib import Path
from typing import Any

import numpy as np
from absl import flags
from matplotlib.figure import Figure

import aamjax
from experiments import common, data, subsets
from experiments.changes import CHANGES, changed, shortened
from experiments.tables import write_table

_IMAGES = flags.DEFINE_integer("images", 500, "Training images, and test images.", lower_bound=4)


def experiment(out: Path) -> dict[str, Any]:
    sets, runs, quick = data.load(), common.Runs(out), common.QUICK.value
    train, test = (subsets.some(each, _IMAGES.value) for each in (sets.train, sets.test))

    def errors(recipe: aamjax.Recipe, seed: int) -> list[float]:
        model, fits, _, _ = data.constructed(train, sets.prior, recipe=recipe, seed=seed)
        return [aamjax.evaluate(fits.shapes, train.shapes).mean, data.errors_on(model, test).mean()]

    rows = []
    for count in range(2 if quick else len(CHANGES) + 1):
        names = list(CHANGES)[:count]
        recipe = common.sized(shortened(changed(aamjax.recipes.PAPER, names)))
        seeds = common.seeds()
        found = [runs.once("step", (recipe, x, _IMAGES.value), errors, recipe, x) for x in seeds]
        row: dict[str, Any] = {
            "change": names[-1].replace("_", " ") if names else "the paper's recipe"
        }
        for name, values in zip(("train", "test"), np.transpose(found), strict=True):
            row |= {name: values.mean(), f"{name} range": np.ptp(values)}
        rows.append(row)
    write_table(out / "ablation.md", rows)

    figure = Figure((7, 1.2 + 0.28 * len(rows)), layout="constrained")
    axes = figure.add_subplot(xlabel="Mean error; a bar is as long as the seeds' range")
    for name in ("train", "test"):
        means, ranges = ([row[key] for row in rows] for key in (name, f"{name} range"))
        axes.errorbar(
            means, [x["change"] for x in rows], xerr=np.divide(ranges, 2), fmt="o-", label=name
        )
    axes.invert_yaxis()
    axes.set_xlim(left=0)
    axes.grid(alpha=0.3)
    axes.legend()
    aamjax.plots.save(figure, out / "ablation.png")
    return {"rows": rows}


if __name__ == "__main__":
    common.run(experiment, pools=3)
