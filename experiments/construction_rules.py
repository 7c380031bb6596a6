"""What neither paper ran: construction with Hessian and with regulated steps, by error and time.

    python -m experiments.construction_rules --data=DIR --out=DIR [--rules=gauss_newton,regulated]

A rule's name may be followed by *K, which gives its fits K times the recipe's iterations. Each
construction runs twice, and the second is timed, so that compilation is left out.
"""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags
from matplotlib.figure import Figure

import aamjax
from experiments import common, data, subsets
from experiments.tables import write_table

_RULES = flags.DEFINE_list(
    "rules", "gauss_newton,dense_hessian,regulated,regulated*3", "Names, as for aamjax fit --rule."
)
_VARIANT = flags.DEFINE_enum(
    "variant", "alternating", ["alternating", "project_out", "simultaneous", "wiberg"], "For all."
)
_RECIPE = flags.DEFINE_enum("recipe", "default", ["default", "accurate", "paper"], "Its stages.")
_IMAGES = flags.DEFINE_integer("images", 300, "Training images.", lower_bound=4)


def recipe_with(name: str) -> aamjax.Recipe:
    """The stages with this rule. Only the shapes that they find are scored, and no final model."""
    rule, _, times = name.partition("*")
    recipe = common.sized(getattr(aamjax.recipes, _RECIPE.value.upper()))
    recipe = recipe.mapped(
        lambda x: (
            replace(x, iterations=x.iterations * int(times or 1))
            if isinstance(x, aamjax.LevelPlan)
            else x
        )
    )
    variant, nothing = getattr(aamjax.variants, _VARIANT.value.upper()), aamjax.CascadePlan((), 0)
    recipe = replace(recipe, cascade=nothing, levels=recipe.levels[:1], either_way=False, folds=0)
    return recipe.with_algorithm(aamjax.Algorithm(variant, aamjax.rule_named(rule)))


def followed(train: aamjax.Labelled, prior: aamjax.Labelled, name: str) -> dict[str, Any]:
    """The seconds and the error at the start of the stages, and after each round."""
    recipe = recipe_with(name)
    seen: list[tuple[float, np.ndarray]] = []

    def begin(context: aamjax.Context, state: aamjax.State) -> aamjax.State:
        seen.clear()
        return context.record("start", state, state.shapes)

    for _ in range(2):
        data.constructed(
            train,
            prior,
            recipe=replace(recipe, stages=(begin, *recipe.stages)),
            seed=common.SEED.value,
            observe=lambda _, shapes: seen.append((time.perf_counter(), shapes)),
        )
    return {
        "seconds": [when - seen[0][0] for when, _ in seen],
        "errors": [aamjax.evaluate(shapes, train.shapes).mean for _, shapes in seen],
    }


def experiment(out: Path) -> dict[str, Any]:
    sets, runs = data.load(), common.Runs(out)
    train = subsets.some(sets.train, _IMAGES.value)
    curves = {
        name: runs.once(
            "rule", (recipe_with(name), _IMAGES.value), followed, train, sets.prior, name
        )
        for name in _RULES.value
    }
    goal = 1.1 * min(curve["errors"][-1] for curve in curves.values())
    figure = Figure((6.4, 4), layout="constrained")
    axes, rows = figure.add_subplot(xlabel="Seconds, compiled", ylabel="Mean error"), []
    for name, curve in curves.items():
        seconds, errors = curve["seconds"], curve["errors"]
        near = np.array(errors) <= goal
        row = {"rule": name, "error at the start": errors[0], "error": errors[-1]}
        row |= {"rounds": len(errors) - 1, "seconds": seconds[-1]}
        rows.append(
            row
            | {"seconds to within 10% of the best": seconds[near.argmax()] if near.any() else None}
        )
        axes.plot(seconds, errors, ".-", label=name)
    axes.set_xscale("symlog", linthresh=1)
    axes.set(xlim=(0, None), ylim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend()
    write_table(out / "rules.md", rows)
    aamjax.plots.save(figure, out / "error_against_time.png")
    return {"rows": rows, "curves": curves}


if __name__ == "__main__":
    common.run(experiment)
