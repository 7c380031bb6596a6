import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from aamjax import Algorithm, StepRule, robust, rules, variants
from aamjax.batching import Batched
from aamjax.fitting.loop import fit_level
from aamjax.fitting.problem import prepare
from aamjax.metrics import point_errors
from aamjax.pyramid import build_pyramid
from tests.helpers import moved

RULES = {
    "gauss_newton": rules.gauss_newton(),
    "dense_hessian": rules.dense_hessian(),
    "regulated": rules.regulated(),
    "steepest_descent": rules.steepest_descent(),
    "diagonal_hessian": rules.diagonal_hessian(),
    "adam": rules.from_optax(optax.adam(0.03)),
}


def fit_one(problem, rule, crop, start):
    return fit_level(problem, rule, build_pyramid(crop), start, 60)


def run(level, algorithm, pixels, starts):
    return Batched(fit_one, 2)(prepare(level, algorithm), algorithm.traced_rule, pixels, starts)


def assert_converges(model, algorithm, crops):
    pixels, truth = crops
    starts = moved(truth, 1.03 + 0.02j, 1.2 - 1j)
    errors = point_errors(run(model.levels[0], algorithm, pixels, starts).shape, truth)
    assert np.median(point_errors(starts, truth)) > 0.03
    assert np.median(errors) < 0.01


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("variant", ["PROJECT_OUT", "ALTERNATING", "WIBERG", "SIMULTANEOUS"])
def test_every_variant_converges_with_every_rule(model, crops, variant, rule):
    assert_converges(model, Algorithm(getattr(variants, variant), RULES[rule]), crops)


@pytest.mark.parametrize(
    "choice",
    [
        {"forward": True},
        {"priors": False},
        {"robust": robust.huber},
        {"robust": robust.cauchy},
        {"robust": robust.tukey},
        {"robust": robust.huber, "variant": variants.PROJECT_OUT},
        {"robust": robust.cauchy, "variant": variants.SIMULTANEOUS, "forward": True},
    ],
)
def test_the_other_choices_converge(model, crops, choice):
    assert_converges(model, Algorithm(**choice), crops)


def test_a_batch_agrees_with_one_image_without_jit(level, crops):
    problem, rule = prepare(level, Algorithm()), rules.gauss_newton()
    starts = moved(crops[1], 1.0, 1j)
    plain = fit_one(problem, rule, crops[0][5], starts[5])
    assert_allclose(run(level, Algorithm(), crops[0], starts).shape[5], plain.shape, atol=1e-2)


def test_new_images_and_hyperparameters_do_not_trace_again(model, crops):
    chex.clear_trace_counter()
    fit = jax.jit(chex.assert_max_traces(fit_one, n=1))
    shapes = []
    for index, eta in enumerate([1.1, 1.3]):
        algorithm = Algorithm(rule=rules.regulated(eta))
        problem = prepare(model.levels[0], algorithm)
        shapes.append(fit(problem, algorithm.traced_rule, crops[0][index], crops[1][index]).shape)
    assert not np.allclose(*shapes)


def test_history_runs_from_the_start_to_the_result(model, crops):
    problem, start = prepare(model.levels[0], Algorithm()), moved(crops[1][0], 1.0, 1.5j)
    arguments = (problem, rules.gauss_newton(), build_pyramid(crops[0][0]), start, 6)
    plain, (shape, cost, _, history) = fit_level(*arguments), fit_level(*arguments, history=True)
    assert plain.history is None
    assert history.shapes.shape == (7, 22, 2)
    assert_allclose(history.shapes[0], start, atol=0.5)
    assert_allclose([history.shapes[-1], shape], [plain.shape] * 2, atol=1e-3)
    assert history.costs[-1] == cost < history.costs[0]


@pytest.mark.parametrize("wild", [jnp.nan, 50.0])
def test_a_wild_step_is_reported_and_the_last_good_shape_kept(model, crops, wild):
    def step(system, count):
        return jnp.where(count == 2, wild, 0 * system.gradient()).at[0].add(0.01), count + 1

    fit = run(model.levels[0], Algorithm(rule=StepRule(lambda _: 0, step)), *crops)
    assert fit.diverged.all()
    assert_allclose((fit.shape - crops[1]).mean(1), [[0.02 * 56, 0]] * 16, atol=0.01)
