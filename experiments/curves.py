"""Fig. 7: test errors of automatic and label-trained, generative and discriminative models.

python -m experiments.curves --data=DIR --out=DIR [--other=dlib=FILE.csv]
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags
from matplotlib import colormaps
from matplotlib.figure import Figure

import aamjax
from aamjax import Labelled
from experiments import common, data
from experiments.tables import write_table

_RECIPES = flags.DEFINE_list("recipes", "paper,default", "Some of paper, default and accurate.")
flags.register_validator(_RECIPES, {"paper", "default", "accurate"}.issuperset, "Unknown recipe.")
_OTHER = flags.DEFINE_multi_string("other", [], "NAME=FILE: another tool's fits, in any format.")
_INNER = flags.DEFINE_integer(
    "inner", None, "Also score the points from this one on. For 68 points, 17: the inner 51."
)

_USES = {"generative": "generative", "discriminative": "cascade", "both": "both"}


def fitted(sets: data.Data, recipe: aamjax.Recipe, automatic: bool) -> dict[str, np.ndarray]:
    """All test shapes, from each way of using one model."""
    options: dict[str, Any] = {"recipe": recipe, "seed": common.SEED.value}
    if automatic:
        model = data.constructed(sets.train, sets.prior, **options).model
    else:
        model = aamjax.train(*sets.labels, **options)
    images, _, boxes = sets.test
    return {name: aamjax.fit(model, images, boxes, use=use).shapes for name, use in _USES.items()}  # type: ignore[arg-type]


def matched(path: str, test: Labelled) -> np.ndarray:
    """A file's shape for each test object, or NaN, which counts as a failure."""
    names, shapes, _ = aamjax.read_landmarks(path)
    own = [str(n if isinstance(x, np.ndarray) else x) for n, x in enumerate(test.images)]
    rows = aamjax.pair(own, test.shapes, names, shapes)
    if shapes.shape[1:] != test.shapes.shape[1:] or (rows < 0).all():
        raise aamjax.InputError(f"{path} is not of these test images and their landmarks.")
    return np.where(rows[:, None, None] >= 0, shapes[rows], np.nan)


def experiment(out: Path) -> dict[str, Any]:
    sets, runs = data.load(), common.Runs(out)
    test = sets.test
    shapes: dict[str, np.ndarray] = {}
    others = {x.partition("=")[0]: matched(x.rpartition("=")[2], test) for x in _OTHER.value}
    for name in _RECIPES.value[: 1 if common.QUICK.value else None]:
        recipe = common.sized(replace(getattr(aamjax.recipes, name.upper()), folds=0))
        for origin in ("automatic", "labels"):
            found = runs.once(origin, recipe, fitted, sets, recipe, origin == "automatic")
            uses = ("generative", "discriminative") if name == "paper" else _USES
            shapes |= {f"{name}, {origin}, {use}": np.array(found[use]) for use in uses}

    count = test.shapes.shape[1]
    firsts = dict.fromkeys([0, _INNER.value or 17 * (count == 68)])
    rows, end = [], 0
    figure = Figure((6 * len(firsts), 4.6 * len(sets.tests)), layout="constrained")
    grid = figure.subplots(len(sets.tests), len(firsts), squeeze=False)
    for line, (place, each) in zip(grid, sets.tests.items(), strict=True):
        part = slice(end, end := end + len(each.images))
        for axes, first in zip(line, firsts, strict=True):
            errors = {
                name: aamjax.metrics.point_errors(found[part], each.shapes, range(first, count))
                for name, found in (shapes | others).items()
            }
            axes.set_prop_cycle(color=colormaps["tab20"].colors)  # type: ignore[attr-defined]
            aamjax.plots.draw_error_curves(axes, errors, 0.06)
            axes.set_title(f"{place}, {count - first} points", parse_math=False)
            where = {"test set": place, "points": count - first}
            rows += [where | common.summary(name, values) for name, values in errors.items()]
    write_table(out / "curves.md", rows)
    aamjax.plots.save(figure, out / "figure7.png")
    return {"rows": rows}


if __name__ == "__main__":
    common.run(experiment)
