"""The built-in recipes. BUILD_NOTES.md gives the reasons for the default's numbers."""

from dataclasses import replace

from aamjax.construction.plans import (
    CascadePlan,
    Count,
    LevelPlan,
    LocatorPlan,
    RegressionPlan,
    ResponsePlan,
    SearchPlan,
)
from aamjax.construction.recipe import IfMaps, Recipe, Repeat, Step
from aamjax.construction.stages.align import Align
from aamjax.construction.stages.anchor import Anchor
from aamjax.construction.stages.regress import Regress
from aamjax.construction.stages.respond import Respond
from aamjax.construction.stages.snap import Snap
from aamjax.construction.stages.spread import Spread
from aamjax.errors import InputError
from aamjax.features import (
    Feature,
    OrientationChannels,
    intensity,
    normalised_gradients,
    normalised_intensity,
    orientations_and_shade,
    soft_gradients,
)
from aamjax.warp.frame import Patches, Whole

__all__ = ["ACCURATE", "DEFAULT", "PAPER", "PRESETS", "paper", "single_level"]

_COARSE, _MEDIUM = Whole(20, soft_gradients), Whole(40, soft_gradients)
_ORIENTED, _POOLED = OrientationChannels(2), OrientationChannels(3)
_BLOCKS = (
    RegressionPlan(Patches(22, _POOLED, cells=3, count=16), modes=15, noise=(0.0, 0.02), ridge=0.4),
    RegressionPlan(Patches(36, _POOLED, cells=3, count=32), modes=40, noise=(0.012,), ridge=0.7),
    RegressionPlan(Patches(62, _POOLED, cells=3, count=48), modes=60, noise=(0.008,), ridge=1.0),
)
_FINE_BLOCK = replace(
    _BLOCKS[-1], view=Patches(100, OrientationChannels(4), cells=3, count=48), ridge=1.5
)

_OUTLINE = LevelPlan(
    Whole(64, _ORIENTED, margin=0.1),
    components=100,
    modes=40,
    prior_weight=40,
    iterations=5,
    blend=0.7,
)
_PATCHES = replace(
    _OUTLINE, view=Patches(112, _ORIENTED, cells=8), modes=60, iterations=4, blend=0.75
)
_EDGES = LevelPlan(
    Patches(224, soft_gradients, cells=12, count=170),
    components=60,
    modes=100,
    prior_weight=40,
    iterations=5,
    blend=0.7,
)
_CLOSE = replace(
    _EDGES,
    view=Patches(200, _ORIENTED, cells=8, count=170),
    prior_weight=60,
    iterations=4,
    blend=0.65,
)
_SHADES = replace(
    _EDGES, view=replace(_EDGES.view, feature=normalised_intensity), prior_weight=60, blend=0.4
)
_FINEST = replace(
    _EDGES,
    view=replace(_EDGES.view, resolution=240),
    modes=130,
    prior_weight=30,
    iterations=6,
    blend=0.9,
)
_MAPS = ResponsePlan(orientations_and_shade)


def _preset(
    name: str,
    rounds: int,
    passes: int,
    polish: tuple[LevelPlan, ...],
    enlargement: float,
    rescue: CascadePlan,
    refinements: tuple[LevelPlan, ...],
    cascade: CascadePlan,
    levels: tuple[LevelPlan, ...],
) -> Recipe:
    growth = [
        LevelPlan(_COARSE, components=0, modes=0),
        LevelPlan(_COARSE, components=3, modes=2),
        LevelPlan(_COARSE, components=8, modes=3),
        LevelPlan(_MEDIUM, components=10, modes=6),
        LevelPlan(_MEDIUM, components=25, modes=15),
    ]
    one_pass: tuple[Step, ...] = (
        Spread(),
        Regress(rescue),
        *(Align(replace(level, prior_weight=60), rounds=1) for level in refinements),
        Anchor(replace(refinements[-1], blend=1.0)),
    )
    from_boxes: tuple[Step | Repeat, ...] = (
        *(Align(level, rounds, recentre=True, settle=0.003) for level in growth),
        Anchor(growth[3]),
        Repeat(one_pass, passes, settle=0.01),
        Snap(),
        *[Repeat(tuple(Align(level, rounds=1) for level in polish), 3, settle=0)] * bool(polish),
        Spread(),
    )
    refining = tuple(Align(level, rounds=1, loose=True) for level in refinements[1:])
    from_labels: tuple[Step, ...] = (
        *(replace(x, labels_alone=True) for x in refining),
        Respond(replace(_MAPS, views=480)),
        *refining,
    )
    return Recipe(
        stages=(IfMaps(from_labels, otherwise=from_boxes),),
        cascade=cascade,
        levels=(
            LevelPlan(_COARSE, components=20, modes=3, after_cascade=False),
            LevelPlan(_MEDIUM, components=60, modes=20, iterations=15, after_cascade=False),
            *levels,
        ),
        finest=224,
        enlargement=enlargement,
        mirror=True,
        either_way=True,
        trust=0.7,
        folds=3,
        name=name,
        search=SearchPlan(LocatorPlan(orientations_and_shade), _MAPS),
    )


DEFAULT = _preset(
    "default",
    rounds=3,
    passes=3,
    polish=(),
    enlargement=1.5,
    rescue=CascadePlan(_BLOCKS, samples=5000),
    refinements=(_OUTLINE, _PATCHES, _EDGES),
    cascade=CascadePlan(_BLOCKS, samples=24000),
    levels=(_PATCHES, _EDGES),
)
"""Coarse to fine over folds; then passes of a cascade and of finer levels, while they help."""

ACCURATE = _preset(
    "accurate",
    rounds=5,
    passes=6,
    polish=(_FINEST, replace(_SHADES, view=replace(_SHADES.view, resolution=240), blend=0.5)),
    enlargement=2.0,
    rescue=CascadePlan((*_BLOCKS, _FINE_BLOCK), samples=12000),
    refinements=(_OUTLINE, _PATCHES, _CLOSE, _EDGES),
    cascade=CascadePlan((*_BLOCKS, _FINE_BLOCK), samples=48000),
    levels=(
        replace(_OUTLINE, components=160),
        replace(_PATCHES, components=160),
        _CLOSE,
        _EDGES,
        _SHADES,
    ),
)
"""The default with more of everything, for up to five times the time."""

PRESETS = {"default": DEFAULT, "accurate": ACCURATE}
"""The recipes that ``preset`` names."""


def paper(
    iterations: int = 2,
    pyramid: tuple[tuple[float, int], ...] = ((40, 2), (80, 15)),
    rounds: int = 15,
    keep: float = 0.7,
) -> Recipe:
    """The protocol of Antonakos and Zafeiriou, Sec. 3.2, with the sign of its step corrected.

    Args:
        iterations: Generative stages, with a discriminative one between each two.
        pyramid: Each level's resolution and number of shape modes.
        rounds: Generative rounds at each level.
        keep: The share of the second half's fits that the cascade learns from.
    """
    levels = tuple(
        LevelPlan(Whole(resolution, normalised_gradients, margin=0.0), 150, modes, prior_weight=0)
        for resolution, modes in pyramid
    )
    blocks = tuple(
        RegressionPlan(x.view, x.modes, (0.0,) * 3, 1e-3, components=150) for x in levels
    )
    cascade = CascadePlan(blocks, 8000, shift=None, scale=None, rotation=None, normal=True)
    generative = (
        *(Align(level, rounds, halves=(0, 0)) for level in levels),
        *(Align(level, 1, halves=(0, 1)) for level in levels),
    )
    discriminative = Regress(cascade, halves=(1, 0), keep=keep, by_cost=True, search=False)
    again: tuple[Step, ...] = (discriminative, *generative)
    return Recipe(
        (*generative, *again * (iterations - 1)),
        cascade,
        levels,
        linear=True,
        smooth=False,
        keep=1.0,
        images_a_component=1,
        name="paper",
    )


PAPER = paper()
"""Two outer iterations, as in the paper."""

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
    resolution: float = 70, modes: Count = 10, components: Count = 25, feature: Feature = intensity
) -> Recipe:
    """For `train`: one whole-object level and no cascade. By default, Mercier's model."""
    level = LevelPlan(Whole(resolution, feature, margin=0.0), components, modes, iterations=50)
    recipe = Recipe((), CascadePlan((), samples=0), (level,), resolution=resolution)
    return recipe.with_feature(feature)
