"""Figs. 4, 5 and 6: cost and error by round, and error curves and appearance after each stage.

    python -m experiments.convergence --data=DIR --out=DIR [--recipe=default]

As in the paper, they are of the images that the generative model is built on: the first half, or
all for a recipe with folds.
"""

import itertools
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags
from matplotlib.figure import Figure

import aamjax
from aamjax import Labelled, metrics, plots
from experiments import common, data, subsets
from experiments.tables import write_table

_RECIPE = flags.DEFINE_enum("recipe", "paper", ["default", "accurate", "paper"], "To follow.")
_ITERATIONS = flags.DEFINE_integer("iterations", 2, "The paper's outer ones.", lower_bound=1)


def followed(sets: data.Data, recipe: aamjax.Recipe) -> dict[str, Any]:
    """The rounds that move the first images, and those images' shapes at the end of each stage."""
    train, seen = sets.train, []
    model = data.constructed(
        train, sets.prior, recipe=recipe, seed=common.SEED.value,
        observe=lambda _, shapes: seen.append(shapes.astype(np.float32)),
    ).model  # fmt: skip
    steps = [
        aamjax.starting_shapes(model, train.images, train.boxes),
        *seen[-len(model.about.rounds) :],
    ]
    rows = data.first_half(
        [(x.kind, y) for x, y in zip(model.about.rounds, steps[1:], strict=True)]
    )
    rounds = [
        (done, after[rows])
        for done, before, after in zip(model.about.rounds, steps, steps[1:], strict=False)
        if abs(after - before)[rows].max() > 1e-3
    ]
    stages = {"From the boxes": steps[0][rows]}
    groups = itertools.groupby(rounds, lambda each: each[0].kind == "discriminative")
    for number, (cascade, group) in enumerate(groups):
        name = "Discriminative" if cascade else "Generative"
        stages[f"{name} {number // 2 + 1}"] = list(group)[-1][1]
    return {
        "rows": rows,
        "stages": stages,
        "kinds": [done.kind for done, _ in rounds],
        "costs": [done.cost for done, _ in rounds],
        "errors": [aamjax.evaluate(shapes, train.shapes[rows]).mean for _, shapes in rounds],
    }


def experiment(out: Path) -> dict[str, Any]:
    sets, paper = data.load(), aamjax.recipes.paper(_ITERATIONS.value)
    recipe = common.sized(replace(aamjax.recipes.PRESETS.get(_RECIPE.value, paper), folds=0))
    run = common.Runs(out).once("construction", recipe, followed, sets, recipe)
    half = subsets.rows_of(sets.train, np.array(run.pop("rows")))
    stages = {name: np.array(shapes) for name, shapes in run.pop("stages").items()}
    errors = {name: metrics.point_errors(shapes, half.shapes) for name, shapes in stages.items()}
    rows = [common.summary(name, values) for name, values in errors.items()]
    write_table(out / "stages.md", rows)

    plots.save(_by_round(run), out / "figure4.png")
    figure = Figure((6, 4), layout="constrained")
    plots.draw_error_curves(figure.add_subplot(), errors, 0.1)
    plots.save(figure, out / "figure5.png")
    plots.save(_appearances(half, stages | {"True labels": half.shapes}), out / "figure6.png")
    return {**run, "stages": rows, "cut": 1 - rows[-1]["mean"] / rows[0]["mean"]}


def _by_round(run: dict[str, Any]) -> Figure:
    figure = Figure((7, 5.5), layout="constrained")
    numbers = np.arange(1, len(run["kinds"]) + 1)
    cascades = np.array(run["kinds"]) == "discriminative"
    cost, error = figure.subplots(2, sharex=True)
    cost.plot(numbers, np.array(run["costs"], float), ".-")
    error.plot(numbers, run["errors"], ".-")
    error.plot(
        numbers[cascades],
        np.array(run["errors"])[cascades],
        "rx",
        markersize=10,
        label="discriminative step",
    )
    for number in numbers[cascades]:
        cost.axvline(number, color="r", linestyle=":")
    cost.set(ylabel="Mean squared residual", title="The cost steps where the level changes")
    error.set(xlabel="Round", ylabel="Mean error")
    error.legend()
    return figure


def _appearances(half: Labelled, stages: dict[str, np.ndarray]) -> Figure:
    feature = aamjax.features.normalised_gradients
    recipe = aamjax.recipes.single_level(12 if common.QUICK.value else 70, 1, 30, feature)
    figure = Figure((7.5, 1.9 * len(stages)), layout="constrained")
    grid = figure.add_gridspec(len(stages))
    for row, (name, shapes) in enumerate(stages.items()):
        model, part = (
            aamjax.train(half.images, shapes, recipe=recipe),
            figure.add_subfigure(grid[row]),
        )
        part.supylabel(name, fontsize=10)
        for axes, component in zip(part.subplots(1, 4), (None, 0, 1, 2), strict=True):
            plots.draw_appearance(axes, model, component)
    return figure


if __name__ == "__main__":
    common.run(experiment)
