"""A whole fit of one crop, as a pure function: cascade or maps, each level, and confidence."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
from jax import Array

from aamjax.errors import InputError
from aamjax.fitting import lucas_kanade
from aamjax.fitting.algorithm import Algorithm
from aamjax.fitting.confidence import Evidence, evidence_of, likeness, rated
from aamjax.fitting.local_model import averaged, fit_views
from aamjax.fitting.lucas_kanade import History
from aamjax.fitting.problem import Problem, about, prepare
from aamjax.fitting.search import search
from aamjax.model import ConfidenceModel, Model
from aamjax.numerics import Tensor, pytree, real, static
from aamjax.regression.cascade import Regressions, regress
from aamjax.regression.framing import Framing, framed
from aamjax.regression.responses import ResponseMaps
from aamjax.shape.model import ShapeModel
from aamjax.warp.sampling import Image, Tokens, build_pyramid
from aamjax.warp.warping import warped_features

if TYPE_CHECKING:
    from jaxtyping import Float

Use = Literal["both", "cascade", "generative"]

MAX_ITERATIONS = 10_000


@pytree
class Fitter:
    """All that `fit_crop` needs."""

    cascade: tuple[Regressions, ...]
    maps: ResponseMaps | None
    framing: Framing | None
    problems: tuple[Problem, ...]
    confidence: ConfidenceModel
    shape_model: ShapeModel
    iterations: int | None = static()
    history: bool = static()


class Fit(NamedTuple):
    """A fit in its crop's coordinates, with the last generative level's ``state``, if any.

    ``errors`` are the landmarks' expected ones, in object sizes.
    """

    shape: Array
    diverged: Array
    confidence: Array
    history: History | None
    state: lucas_kanade.State | None
    errors: Array
    evidence: Evidence


def make_fitter(
    model: Model,
    algorithm: Algorithm | None = None,
    use: Use = "both",
    iterations: int | None = None,
    history: bool = False,
) -> Fitter:
    """Set a model up for an algorithm. It is pure; the other arguments are those of `fit`."""
    if use not in get_args(Use):
        raise InputError(f"use must be both, cascade or generative, not {use!r}.")
    if iterations is not None and not 0 <= iterations <= MAX_ITERATIONS:
        raise InputError(f"iterations must be from 0 to {MAX_ITERATIONS}, not {iterations}.")
    if use == "cascade" and not (model.cascade or model.search):
        raise InputError("This model has no cascade. Use both, or generative.")
    cascade = () if use == "generative" else model.cascade
    maps = model.search.maps if model.search and use != "generative" and not cascade else None
    coarse = not (cascade or maps)
    levels = [x for x in model.levels if use != "cascade" and (x.after_cascade or coarse)]
    if history and not levels:
        raise InputError(
            "Only the generative fit has a history, and none would run. Use generative."
        )
    problems = tuple(prepare(level, algorithm) for level in levels)
    framing = model.search.framing if model.search else None
    parts = real((cascade, maps, framing))
    return Fitter(
        *parts,
        problems,
        *real((model.confidence, model.levels[-1].shape_model)),
        iterations,
        history,
    )


def fit_crop(
    fitter: Fitter,
    crop: Image,
    start: Float[Tensor, "points 2"],
    window: Float[Tensor, "2 3"] | None = None,
    tokens: Tokens | None = None,
) -> Fit:
    """Fit a crop, (channels, height, width), from a shape in its coordinates.

    ``window`` says which part of the crop lies in the picture: see `warp.Pyramid`. A model that has
    a backbone needs the crop's ``tokens``, unless it is set up for the generative fit alone.
    """
    judge, shape = fitter.confidence, real(jnp.asarray(start))
    pyramid = build_pyramid(crop, window, tokens)
    features = others = state = None
    response: Array | float = jnp.nan
    if fitter.cascade and not fitter.problems:
        shape, features = regress(fitter.cascade, pyramid, shape)
    elif fitter.cascade:
        shape, others = search(fitter.cascade, judge, pyramid, shape)
    elif fitter.maps:
        shape, response = averaged(views := fit_views(fitter.maps, pyramid, shape))
        if fitter.framing and pyramid.window is not None:
            shape = framed(fitter.framing, shape, pyramid.window)
        others = jnp.concatenate([shape[None], views.shape]) if fitter.problems else None
    located, diverged, histories = shape, jnp.array(False), []
    for problem in fitter.problems:
        problem = about(problem, located) if fitter.maps else problem
        state, (shapes, costs) = lucas_kanade.fit(problem, pyramid, shape, fitter.iterations)
        blend, diverged = problem.level.blend, diverged | state.diverged
        histories.append(History(shape + blend * (shapes - shape), costs))
        shape = shape + blend * (state.shape - shape)
    history = jax.tree.map(lambda *x: jnp.concatenate(x), *histories) if fitter.history else None
    if features is None:
        features = warped_features(judge.frame, pyramid, shape)
    alike = likeness(judge, features) / judge.typical
    evidence = evidence_of(fitter.shape_model, shape, alike, others, response)
    confidence, errors = rated(judge.calibration, evidence)
    return Fit(shape, diverged, confidence, history, state, errors, evidence)
