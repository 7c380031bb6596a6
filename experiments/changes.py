"""The changes that lead from the paper's recipe to the default, each a function of a recipe."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from aamjax import (
    Align,
    CascadePlan,
    LevelPlan,
    Recipe,
    Regress,
    Repeat,
    Spread,
    Whole,
    features,
    recipes,
)

Change = Callable[[Recipe], Recipe]

_COARSE = tuple(stage for stage in recipes.DEFAULT.settled(None).stages if isinstance(stage, Align))
_PASSES = next(stage for stage in recipes.DEFAULT.settled(None).stages if isinstance(stage, Repeat))
_RESCUE = next(step for step in _PASSES.stages if isinstance(step, Regress))
_OUTLINE, _PATCHES, _EDGES = (step for step in _PASSES.stages if isinstance(step, Align))


def _every(kind: Any, **fields: Any) -> Change:
    return lambda recipe: recipe.mapped(
        lambda x: replace(x, **fields) if isinstance(x, kind) else x
    )


def _fewer_eigenvectors(recipe: Recipe) -> Recipe:
    return replace(_every(LevelPlan, components=25)(recipe), levels=recipe.levels)


def _folds(recipe: Recipe) -> Recipe:
    stages = tuple(x for x in recipe.stages if getattr(x, "halves", None) != (0, 1))
    return _every(Regress, halves=None)(_every(Align, halves=None)(replace(recipe, stages=stages)))


def _soft_with_margin(recipe: Recipe) -> Recipe:
    def changed(part: Any) -> Any:
        if not isinstance(part, LevelPlan):
            return part
        return replace(part, view=Whole(part.view.resolution, features.soft_gradients))

    return recipe.mapped(changed)


def _first_cascade(recipe: Recipe) -> int:
    return next(index for index, x in enumerate(recipe.stages) if isinstance(x, Regress))


def _growing_sizes(recipe: Recipe) -> Recipe:
    coarse = (replace(stage, recentre=False) for stage in _COARSE)
    stages = (*coarse, *recipe.stages[_first_cascade(recipe) :])
    return replace(recipe, stages=stages, images_a_component=recipes.DEFAULT.images_a_component)


def _drift_removal(recipe: Recipe) -> Recipe:
    first = _first_cascade(recipe)
    early = (
        replace(x, recentre=True) if isinstance(x, Align) else x for x in recipe.stages[:first]
    )
    return replace(recipe, stages=(*early, *recipe.stages[first:]))


def _patch_cascade(recipe: Recipe) -> Recipe:
    return replace(
        _every(Regress, cascade=_RESCUE.cascade)(recipe), cascade=recipes.DEFAULT.cascade
    )


def _selection(recipe: Recipe) -> Recipe:
    return replace(
        _every(Regress, by_cost=False, keep=_RESCUE.keep)(recipe), keep=recipes.DEFAULT.keep
    )


def _patch_level(recipe: Recipe) -> Recipe:
    stages = (*recipe.stages[: _first_cascade(recipe) + 1], _PATCHES)
    return replace(recipe, stages=stages, levels=recipes.DEFAULT.levels[:-1])


def _passes(*steps: Any) -> Change:
    def changed(recipe: Recipe) -> Recipe:
        last = tuple(step for step in steps if isinstance(step, Spread))
        return replace(recipe, stages=(*_COARSE, replace(_PASSES, stages=steps), *last))

    return changed


def _fine_level(recipe: Recipe) -> Recipe:
    recipe = _passes(_RESCUE, _OUTLINE, _PATCHES, _EDGES)(recipe)
    fields = ("levels", "finest", "enlargement")
    return replace(recipe, **{name: getattr(recipes.DEFAULT, name) for name in fields})


CHANGES: dict[str, Change] = {
    "shape_prior": _every(LevelPlan, prior_weight=30.0),
    "fewer_eigenvectors": _fewer_eigenvectors,
    "folds": _folds,
    "turning_modes": lambda recipe: replace(recipe, linear=False),
    "smooth_modes": lambda recipe: replace(recipe, smooth=True),
    "soft_gradients_and_margin": _soft_with_margin,
    "growing_sizes": _growing_sizes,
    "drift_removal": _drift_removal,
    "cascade_on_patches": _patch_cascade,
    "selection_by_shape": _selection,
    "several_starts": _every(Regress, search=True),
    "patch_level": _patch_level,
    "trust": lambda recipe: replace(recipe, trust=recipes.DEFAULT.trust),
    "mirroring": lambda recipe: replace(recipe, mirror=True),
    "repeated_passes": _passes(_RESCUE, _PATCHES),
    "outline_level": _passes(_RESCUE, _OUTLINE, _PATCHES),
    "fine_level": _fine_level,
    "spread": _passes(Spread(), _RESCUE, _OUTLINE, _PATCHES, _EDGES),
    "the_rest_of_the_default": lambda _: recipes.DEFAULT,
}
"""In order. Those up to ``cascade_on_patches`` can also be applied to the paper's recipe alone."""


def changed(recipe: Recipe, names: list[str]) -> Recipe:
    """The recipe after the named changes, applied in the order of `CHANGES`."""
    for name, change in CHANGES.items():
        recipe = change(recipe) if name in names else recipe
    return recipe


def shortened(recipe: Recipe) -> Recipe:
    """At most five rounds in a stage, and 4,000 starts for a cascade."""

    def short(part: Any) -> Any:
        if isinstance(part, Align):
            return replace(part, rounds=min(part.rounds, 5))
        return (
            replace(part, samples=min(part.samples, 4000))
            if isinstance(part, CascadePlan)
            else part
        )

    return recipe.mapped(short)
