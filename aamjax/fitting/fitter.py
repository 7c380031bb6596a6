"""A whole fit of one crop, as a pure function: the cascade, each level, and the confidence."""

import weakref
from typing import Any, Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
from jax import Array

from aamjax.cascade import Regressions, regress
from aamjax.confidence import confidence, doubt, likeness
from aamjax.devices import replicated
from aamjax.errors import InputError
from aamjax.fitting.algorithm import Algorithm
from aamjax.fitting.loop import History, fit_level
from aamjax.fitting.problem import Problem, prepare
from aamjax.fitting.rules import StepRule
from aamjax.model import Model, Reference
from aamjax.numerics import Tensor, pytree, static
from aamjax.pyramid import Pyramid, build_pyramid
from aamjax.search import search
from aamjax.warp import appearance

Use = Literal["both", "cascade", "generative"]

MAX_ITERATIONS = 10_000

# For each model that is alive, its arrays on the device and its latest problems.
_SET_UP: weakref.WeakKeyDictionary[Model, dict[Any, Any]] = weakref.WeakKeyDictionary()


@pytree
class Fitter:
    """All that `fit_crop` needs, on the device."""

    cascade: tuple[Regressions, ...]
    problems: tuple[Problem, ...]
    rule: StepRule
    reference: Reference
    iterations: int | None = static()
    history: bool = static()


class CropFit(NamedTuple):
    """A fit, in the crop's coordinates."""

    shape: Array
    diverged: Array
    confidence: Array
    history: History | None


def make_fitter(
    model: Model,
    algorithm: Algorithm,
    use: Use = "both",
    iterations: int | None = None,
    history: bool = False,
) -> Fitter:
    """Set a model up for an algorithm. Doing so again for the same pair costs nothing."""
    if use not in get_args(Use):
        raise InputError(f"use must be both, cascade or generative, not {use!r}.")
    if iterations is not None and not 0 <= iterations <= MAX_ITERATIONS:
        raise InputError(f"iterations must be from 0 to {MAX_ITERATIONS}, not {iterations}.")
    if history and use == "cascade":
        raise InputError("Only the generative fit has a history. Use both, or generative.")

    if use == "cascade" and not model.cascade:
        raise InputError("This model has no cascade. Use both, or generative.")

    known = _SET_UP.setdefault(model, {})
    if not known:
        known["arrays"] = replicated((model.cascade, model.reference))
    cascade, reference = known["arrays"]
    problems: tuple[Problem, ...] = ()
    if use != "cascade":
        key = (use, algorithm.variant, algorithm.forward, algorithm.priors, algorithm.robust)
        latest, problems = known.get("problems", (None, ()))
        if latest != key:
            levels = [x for x in model.levels if x.after_cascade or use == "generative"]
            problems = tuple(prepare(level, algorithm) for level in levels)
            known["problems"] = key, problems
    cascade = () if use == "generative" else cascade
    return Fitter(cascade, problems, algorithm.traced_rule, reference, iterations, history)


def fit_crop(fitter: Fitter, crop: Tensor, start: Tensor, window: Tensor | None = None) -> CropFit:
    """Fit a uint8 crop, (channels, height, width), from a shape in its coordinates.

    ``window`` says which part of the crop lies in the picture: see `Pyramid`.
    """
    return fit_pyramid(fitter, build_pyramid(crop, window), start)


def fit_pyramid(fitter: Fitter, pyramid: Pyramid, start: Tensor) -> CropFit:
    """`fit_crop`, once the pyramid is built."""
    reference, shape = fitter.reference, jnp.asarray(start)
    if not fitter.problems:
        shape, features = regress(fitter.cascade, pyramid, shape)
        return CropFit(
            shape, jnp.array(False), confidence(reference, likeness(reference, features)), None
        )
    if fitter.cascade:
        shape, regressed = search(fitter.cascade, reference, pyramid, shape)
    diverged, histories = jnp.array(False), []
    for problem in fitter.problems:
        fit = fit_level(problem, fitter.rule, pyramid, shape, fitter.iterations, fitter.history)
        shape, diverged = shape + problem.level.blend * (fit.shape - shape), diverged | fit.diverged
        histories.append(fit.history)
    history = jax.tree.map(lambda *x: jnp.concatenate(x), *histories) if fitter.history else None
    alike = likeness(reference, appearance(reference.frame, pyramid, shape))
    against = doubt(problem.level.shape_model, regressed, shape) if fitter.cascade else None
    score = confidence(reference, alike, against)
    return CropFit(shape, diverged, score, history)
