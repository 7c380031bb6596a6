"""The fewest changes with which the paper's recipe cuts the error as much as the paper reports.

    python -m experiments.smallest_change --data=DIR --out=DIR

Each candidate is tried alone. While none is enough, the best is kept and each other one is added.
The paper's recipe and the result are then run on fewer images.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags
from matplotlib.figure import Figure

import aamjax
from experiments import common, data, subsets
from experiments.changes import CHANGES, changed
from experiments.tables import write_table

_GOAL = flags.DEFINE_float("goal", 0.43, "The share of the boxes' error to remove.")
_CANDIDATES = flags.DEFINE_list(
    "candidates", "shape_prior,fewer_eigenvectors,folds,cascade_on_patches", "Changes to try."
)
flags.register_validator(_CANDIDATES, set(list(CHANGES)[:9]).issuperset, "Unknown change.")
_COUNTS = flags.DEFINE_list("counts", "100,400", "Smaller numbers of images.")


def experiment(out: Path) -> dict[str, Any]:
    sets, runs, quick = data.load(), common.Runs(out), common.QUICK.value

    def errors(recipe: aamjax.Recipe, count: int) -> list[float]:
        """Before and after, on the paper's first half; with folds, on all images."""
        train = subsets.some(sets.train, count)
        seen: list[tuple[str, np.ndarray]] = []

        def observe(kind: str, shapes: np.ndarray) -> None:
            seen.append((kind, shapes))

        built = data.constructed(
            train, sets.prior, recipe=recipe, seed=common.SEED.value, observe=observe
        )
        starts = aamjax.starting_shapes(built.model, train.images, train.boxes)
        moved = data.first_half(seen)
        return [
            aamjax.evaluate(x[moved], train.shapes[moved]).mean for x in (starts, built.fits.shapes)
        ]

    def row(names: list[str], count: int) -> dict[str, Any]:
        recipe = changed(aamjax.recipes.PAPER, names)
        # Only the training shapes are scored, so the final models can be the least there is.
        recipe = common.sized(
            replace(recipe, cascade=aamjax.CascadePlan((), 0), levels=recipe.levels[:1])
        )
        before, after = runs.once("recipe", (recipe, count), errors, recipe, count)
        label = " + ".join(names) or "none"
        return {
            "changes": label,
            "images": count,
            "before": before,
            "after": after,
            "cut": 1 - after / before,
        }

    everything = len(sets.train.images)
    kept: list[str] = []
    rows, candidates = [row([], everything)], _CANDIDATES.value[: 1 if quick else None]
    while max(x["cut"] for x in rows) < _GOAL.value and (
        left := [x for x in candidates if x not in kept]
    ):
        tried = {name: row([*kept, name], everything) for name in left}
        rows += tried.values()
        kept.append(max(tried, key=lambda name: tried[name]["cut"]))
    counts = [int(x) for x in ([10] if quick else _COUNTS.value) if int(x) < everything]
    sweeps = [[row(names, count) for count in [*counts, everything]] for names in ([], kept)]
    write_table(out / "changes.md", rows)
    write_table(out / "images.md", [*sweeps[0], *sweeps[1]])

    figure = Figure((6, 3.8), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="Images", ylabel="Share of the error removed")
    for sweep in sweeps:
        label = f"changes: {sweep[0]['changes']}"
        axes.plot([x["images"] for x in sweep], [x["cut"] for x in sweep], "o-", label=label)
    axes.axhline(_GOAL.value, color="grey", linestyle=":", label="the paper, 2,800 images")
    axes.legend()
    aamjax.plots.save(figure, out / "images.png")
    return {"rows": rows, "smallest": kept, "images": sweeps}


if __name__ == "__main__":
    common.run(experiment)
