"""The built-in recipes. BUILD_NOTES.md gives the reasons for the default's numbers."""

from dataclasses import replace

from aamjax.construction.stages import (
    Align,
    Anchor,
    CascadePlan,
    LevelPlan,
    Recipe,
    Regress,
    RegressionPlan,
)
from aamjax.errors import InputError
from aamjax.features import (
    Feature,
    OrientationChannels,
    intensity,
    normalised_gradients,
    soft_gradients,
)
from aamjax.frame import Patches, Whole


def _default() -> Recipe:
    coarse, medium = Whole(20, soft_gradients), Whole(40, soft_gradients)
    fine = Patches(112, OrientationChannels(2), cells=8, count=64)
    pooled = OrientationChannels(3)
    blocks = (
        RegressionPlan(Patches(22, pooled, cells=3, count=16), 15, (0.0, 0.02), ridge=0.4),
        RegressionPlan(Patches(36, pooled, cells=3, count=32), 40, (0.012,), ridge=0.7),
        RegressionPlan(Patches(62, pooled, cells=3, count=48), 60, (0.008,), ridge=1.0),
    )
    growth = [(coarse, 0, 0), (coarse, 3, 2), (coarse, 8, 3), (medium, 10, 6), (medium, 25, 15)]
    rescue = Regress(CascadePlan(blocks, samples=6000))
    refine = Align(LevelPlan(fine, 40, 60, prior_weight=40, iterations=5), rounds=3)
    return Recipe(
        stages=(
            *(Align(LevelPlan(*sizes), rounds=3, recentre=True) for sizes in growth),
            Anchor(LevelPlan(medium, 10, 6)),
            *(rescue, refine) * 2,
        ),
        cascade=CascadePlan(blocks, samples=24000),
        levels=(
            LevelPlan(coarse, 20, 3, after_cascade=False),
            LevelPlan(medium, 60, 20, iterations=15, after_cascade=False),
            LevelPlan(fine, 100, 60, prior_weight=40, iterations=4),
        ),
        finest=224,
        mirror=True,
        either_way=True,
        folds=3,
        name="default",
    )


def paper(iterations: int = 2) -> Recipe:
    view = Whole(80, normalised_gradients, margin=0.0)
    level = LevelPlan(view, components=150, modes=15, prior_weight=1.0)
    block = RegressionPlan(view, modes=15, noise=(0.0,) * 5, ridge=1e-3, components=150)
    cascade = CascadePlan((block,), samples=8000)
    learn = Align(level, rounds=50, halves=(0, 0), priors=False)
    spread = Align(level, rounds=1, halves=(0, 1), priors=False)
    regress = Regress(cascade, halves=(1, 0), by_cost=True, search=False)
    return Recipe((learn, spread, regress, learn, spread), cascade, (level,))


DEFAULT = _default()
"""Coarse to fine over folds; then twice a cascade, each followed by rounds on patches."""

PAPER = paper()
"""The protocol of Antonakos and Zafeiriou, Sec. 3.2, with the sign of its step corrected."""


ACCURATE = replace(DEFAULT, name="accurate")
"""The default with more of everything, for up to five times the time."""

PRESETS = {"default": DEFAULT, "accurate": ACCURATE}

CONGEAL = Recipe(
    tuple(
        Align(LevelPlan(Whole(resolution, soft_gradients, 0.0), components, 0), 2, recentre=True)
        for resolution, components in ((20, 0), (20, 3), (20, 8), (40, 10))
    ),
    CascadePlan((), samples=0),
    (),
)
"""Rigid alignment of the boxes' contents, from which a placement is estimated."""


def chosen(recipe: Recipe | None, preset: str) -> Recipe:
    """The recipe that is given, or else the preset's."""
    if preset not in PRESETS:
        raise InputError(f"The preset is default or accurate, not {preset!r}.")
    if recipe is not None and preset != "default":
        raise InputError("A preset belongs to the default recipe. Give a preset or a recipe.")
    return recipe or PRESETS[preset]


def name_of(recipe: Recipe) -> str:
    """Its name, and whether it differs from the built-in recipe of that name."""
    original = {**PRESETS, "paper": PAPER}.get(recipe.name, recipe)
    return recipe.name + ("" if recipe == original else ", changed")


def single_level(
    resolution: float = 70, modes: int = 10, components: int = 25, feature: Feature = intensity
) -> Recipe:
    """For `train`: one whole-object level and no cascade. By default, the poster's model."""
    level = LevelPlan(Whole(resolution, feature, margin=0.0), components, modes, iterations=50)
    recipe = Recipe((), CascadePlan((), samples=0), (level,), resolution=resolution)
    return recipe.with_feature(feature)
