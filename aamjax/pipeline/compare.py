"""Comparing step rules by error against processing time (Mercier, Peyras and Dalle)."""

import dataclasses
import functools
import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike
lazy import optax

from aamjax.batching import Batched, in_threads
from aamjax.checks import as_shapes
from aamjax.fitting import lucas_kanade
from aamjax.fitting import rules as built_in
from aamjax.fitting.algorithm import Algorithm
from aamjax.fitting.problem import Problem, prepare
from aamjax.fitting.rules import StepRule
from aamjax.fitting.variants import SIMULTANEOUS
from aamjax.io.images import ImageSource
from aamjax.metrics import failure_rate, point_errors
from aamjax.model import Model
from aamjax.pipeline.fit import fit
from aamjax.pipeline.inspection import crops
from aamjax.runtime.devices import batch_size
from aamjax.runtime.limits import cores
from aamjax.warp.sampling import Pyramid, build_pyramid

POSTER = Algorithm(SIMULTANEOUS, priors=False)
"""Mercier's setting: simultaneous, inverse compositional, without priors."""

_log = logging.getLogger("aamjax")
_NOISY = 0.5
_MOST_TRIES = 3


class Timing(NamedTuple):
    """A line through the times of scans of several lengths, for one image, in microseconds.

    Attributes:
        iteration: Its slope: the median over the repeats. Where noise leaves none above zero, it
            is the longest scan's time over its length, which is too high.
        overhead: Its intercept, or zero.
        low: With ``high``, a 95% interval for that median.
        high: See ``low``.
    """

    iteration: float
    overhead: float
    low: float
    high: float

    @property
    def noisy(self) -> bool:
        """Whether the interval is too wide to tell: over half as wide as the time itself."""
        return self.high - self.low > _NOISY * self.iteration


def timing_of(lengths: Sequence[int], microseconds: ArrayLike) -> Timing:
    """The line through (repeats, lengths) times. The interval is by the bootstrap."""
    times = np.asarray(microseconds)
    slopes, intercepts = np.polyfit(lengths, times.T, 1)
    medians = np.median(np.random.default_rng(0).choice(slopes, (1000, len(slopes))), 1)
    slope, (low, high) = float(np.median(slopes)), np.percentile(medians, [2.5, 97.5]).tolist()
    if slope <= 0 or len(slopes) < 3:
        bound = float(np.median(times[:, np.argmax(lengths)])) / max(lengths)
        slope, low, high = slope if slope > 0 else bound, 0.0, max(bound, slope)
    return Timing(slope, max(float(np.median(intercepts)), 0.0), max(low, 0.0), high)


class RuleTimes(NamedTuple):
    """A rule's times. Compilation is of one batched scan; set-up is that of its tables."""

    batched: Timing
    single: Timing | None
    compile_seconds: float
    setup_seconds: float


class Comparison(NamedTuple):
    """How one rule did.

    Attributes:
        times: From `time_rules`.
        errors: (fits, 1 + iterations).
        shapes: The final shapes.
        failures: The share of the fits that failed.
    """

    times: RuleTimes
    errors: np.ndarray
    shapes: np.ndarray
    failures: float

    @property
    def microseconds(self) -> np.ndarray:
        """The processing time behind each column of ``errors``, for one image of a batch."""
        return self.times.batched.iteration * np.arange(self.errors.shape[1])

    @property
    def iterations_to_minimum(self) -> int:
        """When the median error first comes within 5% of its lowest value."""
        median = np.median(self.errors, 0)
        return int(np.argmax(median <= 1.05 * median.min()))


def standard_rules() -> dict[str, StepRule]:
    """Every built-in rule at its defaults, the uncapped regulated rule, and Adam."""
    return {
        "dense_hessian": built_in.dense_hessian(),
        "gauss_newton": built_in.gauss_newton(),
        "regulated": built_in.regulated(),
        "regulated_uncapped": built_in.regulated(cap=math.inf),
        "preconditioned": built_in.preconditioned(),
        "diagonal_hessian": built_in.diagonal_hessian(),
        "steepest_descent": built_in.steepest_descent(),
        "adam": built_in.from_optax(optax.adam(0.03)),
    }


def compare_rules(
    model: Model,
    images: Sequence[ImageSource],
    starts: ArrayLike,
    truth: ArrayLike,
    rules: Mapping[str, StepRule] | None = None,
    *,
    algorithm: Algorithm = POSTER,
    iterations: int = 100,
    error: Callable[[np.ndarray], np.ndarray] | None = None,
    times: Mapping[str, RuleTimes] | None = None,
) -> dict[str, Comparison]:
    """Fit a model's finest level with each named rule, from the same starts, and time them.

    Args:
        model: Often from ``train(..., recipe=recipes.single_level(...))``.
        images: One for each fit.
        starts: (fits, points, 2).
        truth: (fits, points, 2).
        rules: By name. By default, `standard_rules`.
        algorithm: Everything but the rule.
        iterations: How long each fit runs.
        error: From shapes (steps, fits, points, 2) to errors; by default, point-to-point.
        times: From `time_rules`, to time them otherwise or only once.
    """
    rules, truth = rules or standard_rules(), as_shapes(truth, "truth", len(images))
    times = times or time_rules(model, images, starts, rules, algorithm=algorithm)
    finest = dataclasses.replace(model, levels=(dataclasses.replace(model.levels[-1], blend=1.0),))
    results = {}
    for name, rule in rules.items():
        fits = fit(
            finest,
            images,
            initial=starts,
            use="generative",
            algorithm=dataclasses.replace(algorithm, rule=rule),
            iterations=iterations,
            history=True,
        )
        assert fits.history is not None
        steps = np.swapaxes(fits.history.shapes, 0, 1)
        errors = error(steps) if error else point_errors(steps, truth)
        failures = failure_rate(point_errors(fits.shapes, truth))
        results[name] = Comparison(times[name], errors.T, fits.shapes, failures)
    return results


def time_rules(
    model: Model,
    images: Sequence[ImageSource],
    starts: ArrayLike,
    rules: Mapping[str, StepRule],
    *,
    algorithm: Algorithm = POSTER,
    lengths: Sequence[int] = (5, 20, 40),
    repeats: int = 7,
    single: bool = True,
) -> dict[str, RuleTimes]:
    """Time scans on the finest level: warm, blocked, without history, and with rules interleaved.

    Batches run on all cores, as in `fit`. Noisy times get up to three times the repeats, and then
    a warning.
    """
    chosen = np.resize(np.arange(len(images)), batch_size())
    shapes = as_shapes(starts, "starts", len(images))[chosen]
    cut = crops(model, [images[index] for index in chosen.tolist()], shapes)
    batch = jax.device_put((Batched(build_pyramid, shared=0)(cut.pixels), cut.shapes))
    inputs = {"batched": [batch] * 2 * cores()}
    if single:
        inputs["single"] = [jax.tree.map(lambda leaf: leaf[:1], batch)]

    def prepared(name: str) -> Problem:
        own = dataclasses.replace(algorithm, rule=rules[name])
        return jax.block_until_ready(prepare(model.levels[-1], own))

    problems = {name: prepared(name) for name in rules}
    scans = {length: Batched(functools.partial(_scan, length), shared=1) for length in lengths}

    def run(name: str, mode: str, length: int) -> float:
        own = problems[name]
        return _seconds(lambda: list(in_threads(lambda x: scans[length](own, *x), inputs[mode])))

    cases = [(name, mode, length) for mode in inputs for length in lengths for name in rules]
    cold = {case: run(*case) for case in cases}
    warm: dict[tuple[str, str, int], list[float]] = {case: [] for case in cases}

    def line(name: str, mode: str) -> Timing:
        count = sum(len(shapes) for _, shapes in inputs[mode])
        return timing_of(
            lengths, 1e6 / count * np.transpose([warm[name, mode, x] for x in lengths])
        )

    for _ in range(_MOST_TRIES):
        for case in cases * repeats:
            warm[case].append(run(*case))
        if not (noisy := [name for name in rules if line(name, "batched").noisy]):
            break
    if noisy:
        _log.warning(
            "The times of %s are too noisy to tell. Is the machine busy?", ", ".join(noisy)
        )

    def compilation(name: str) -> float:
        case = (name, "batched", lengths[0])
        return max(float(cold[case] - np.median(warm[case])), 0.0)

    return {
        name: RuleTimes(
            line(name, "batched"),
            line(name, "single") if single else None,
            compilation(name),
            _seconds(functools.partial(prepared, name)),
        )
        for name in rules
    }


def _scan(length: int, problem: Problem, pyramid: Pyramid, start: Array) -> Array:
    return lucas_kanade.fit(problem, pyramid, start, length)[0].shape


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
