"""A model's search, and whether every fit will need it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aamjax.backbones.encoder import Encoder
from aamjax.construction import work
from aamjax.construction.locating import learn_locators
from aamjax.construction.maps import responses_of
from aamjax.construction.population import Viewer
from aamjax.construction.state import Context, State
from aamjax.model import EVERY_FIT, Model, Search
from aamjax.placement import place, ways_faced
from aamjax.regression.framing import Framing
from aamjax.shape.procrustes import misses, overlaid

_FEW_TURNED = 0.02
_FEW_FAR = 0.05


class Seen(NamedTuple):
    """The population in its images: the viewer's rows, and their shapes, boxes and framing."""

    viewer: Viewer
    rows: np.ndarray
    shapes: np.ndarray
    boxes: np.ndarray
    framing: Framing | None
    encoder: Encoder | None


def with_search(
    model: Model,
    context: Context,
    state: State,
    weights: np.ndarray,
    seen: Seen,
    folds: list[np.ndarray],
) -> list[Model]:
    """The model; and for each fold, the model with a search that has not learned from it.

    Beside a cascade they all have one search. If the recipe has none and objects face either way,
    every fit will try the flips.
    """
    recipe, mean = context.recipe, np.asarray(model.mean_shape)
    good = (weights > 0) | (state.trusted & ~np.isnan(seen.boxes[:, 0]))
    posed = overlaid(mean, seen.shapes[good])
    turned = np.count_nonzero(ways_faced(mean, posed)) > max(_FEW_TURNED * len(posed), 1)
    if (plan := recipe.search) is None:
        model = replace(model, turn_below=EVERY_FIT) if turned and recipe.either_way else model
        return [model] * (1 + len(folds))

    far = misses(place(mean, model.placement, seen.boxes[good]), posed) > plan.reach
    rows = np.repeat(np.arange(len(weights)), np.ceil(weights).astype(int))
    subsets = [weights > 0, *((weights > 0) & ~held for held in folds if not model.cascade)]
    locators = learn_locators(
        plan.locator,
        mean,
        seen.rows[rows],
        seen.shapes[rows],
        seen.boxes[rows],
        [x[rows] for x in subsets],
        seen.viewer,
        context.rng,
    )
    maps = responses_of(context.population, plan.maps, state.shapes, weights, subsets, context.rng)
    context.advance(work.of_responses(plan.maps, 2 * plan.maps.views))
    always = bool(turned or far.mean() > _FEW_FAR)
    models = [
        replace(model, search=Search(*parts, always, seen.framing, seen.encoder))
        for parts in zip(locators, maps, strict=True)
    ]
    return models * (1 + len(folds)) if model.cascade else models
