from dataclasses import replace

import numpy as np

import aamjax
from aamjax import Align, Anchor, CascadePlan, LevelPlan, Patches, Regress, RegressionPlan, Whole
from aamjax.features import OrientationChannels, soft_gradients
from aamjax.shape.procrustes import to_complex, to_points

_COARSE = Whole(28, soft_gradients)
_CASCADE = CascadePlan((RegressionPlan(Whole(20, OrientationChannels(2)), 8, (0.02,) * 4),), 600)

SMALL = aamjax.Recipe(
    stages=(
        Align(LevelPlan(_COARSE, 0, 0), 2, recentre=True),
        Align(LevelPlan(_COARSE, 6, 6), 4, recentre=True),
        Anchor(LevelPlan(_COARSE, 6, 6)),
        Regress(_CASCADE),
        Align(LevelPlan(_COARSE, 10, 8), 2),
    ),
    cascade=_CASCADE,
    levels=(LevelPlan(Patches(56, soft_gradients, 10), 12, 8),),
    resolution=56,
)
"""A recipe with every kind of stage, which runs in seconds."""

_FEATURE = aamjax.features.orientations_and_shade
_MAPS = aamjax.ResponsePlan(
    _FEATURE, resolution=64, views=192, found_views=384, components=64, centres=384
)
_REFINING = Align(SMALL.levels[0], 1, loose=True)
SEARCHING = replace(
    SMALL,
    stages=(
        aamjax.IfMaps(
            (_REFINING, aamjax.Respond(_MAPS), _REFINING), (*SMALL.stages, aamjax.Snap(56, 13))
        ),
    ),
    search=aamjax.SearchPlan(aamjax.LocatorPlan(_FEATURE), _MAPS),
    either_way=True,
)
"""The same, with a search."""


def error(shapes, truth):
    return aamjax.evaluate(shapes, truth).mean


def moved(shapes, turn=1.0, shift=0j):
    """Shapes scaled and turned about their own centres, and shifted."""
    points = to_complex(np.asarray(shapes, float))
    centre = points.mean(-1, keepdims=True)
    return to_points(centre + turn * (points - centre) + shift).astype(np.float32)
