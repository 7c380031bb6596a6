from dataclasses import replace

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import aamjax
from aamjax import Algorithm, StepRule, compositions, lucas_kanade, robust, rules, variants
from aamjax.batching import Batched
from aamjax.fitting.problem import prepare
from aamjax.metrics import point_errors
from tests.helpers import moved

pytestmark = pytest.mark.usefixtures("unoptimised")

RULES = {
    "gauss_newton": rules.gauss_newton(),
    "dense_hessian": rules.dense_hessian(),
    "regulated": rules.regulated(),
    "preconditioned": rules.preconditioned(),
    "steepest_descent": rules.steepest_descent(),
    "diagonal_hessian": rules.diagonal_hessian(),
    "adam": rules.from_optax(optax.adam(0.03)),
}


def fit_one(problem, crop, start):
    return lucas_kanade.fit(problem, crop, start, 60)[0]


def run(level, algorithm, pixels, starts):
    return Batched(fit_one, 1)(prepare(level, algorithm), pixels, starts)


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
        {"composition": compositions.asymmetric},
        {"composition": compositions.bidirectional},
        {"composition": compositions.bidirectional, "variant": variants.SIMULTANEOUS},
        {"composition": compositions.bidirectional, "rule": rules.preconditioned()},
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
    problem = prepare(level, Algorithm())
    starts = moved(crops[1], 1.0, 1j)
    plain = fit_one(problem, crops[0][5], starts[5])
    assert_allclose(run(level, Algorithm(), crops[0], starts).shape[5], plain.shape, atol=1e-2)


def test_new_images_and_hyperparameters_do_not_trace_again(model, crops):
    chex.clear_trace_counter()
    fit = jax.jit(chex.assert_max_traces(fit_one, n=1))
    shapes = []
    for index, eta in enumerate([1.1, 1.3]):
        algorithm = Algorithm(rule=rules.regulated(eta))
        problem = prepare(model.levels[0], algorithm)
        shapes.append(fit(problem, crops[0][index], crops[1][index]).shape)
    assert not np.allclose(*shapes)


def test_history_runs_from_the_start_to_the_result(model, crops):
    problem, start = prepare(model.levels[0], Algorithm()), moved(crops[1][0], 1.0, 1.5j)
    state, history = lucas_kanade.fit(problem, crops[0][0], start, 6)
    assert history.shapes.shape == (7, 22, 2)
    assert_allclose(history.shapes[0], start, atol=0.5)
    assert_allclose(history.shapes[-1], state.shape, atol=1e-3)
    assert_allclose(history.costs[-1], lucas_kanade.cost(problem, crops[0][0], state), rtol=1e-5)
    assert history.costs[-1] < history.costs[0]


def test_setting_a_model_up_under_jit_leaves_it_sound(model, crops, new_fish):
    own = replace(model)

    def whole(crop, start):
        return aamjax.fit_crop(aamjax.make_fitter(own), crop, start).shape

    inside = jax.jit(whole)(crops[0][0], crops[1][0])
    assert_allclose(whole(crops[0][0], crops[1][0]), inside, atol=0.05)
    assert (aamjax.fit(own, new_fish.images, new_fish.boxes).status == "ok").all()


def test_a_basis_that_is_not_orthonormal_is_refused_until_it_is_mended(model, tmp_path):
    level = model.levels[0]
    mixed = replace(level.appearance, basis=np.cumsum(level.appearance.basis, 0))
    bad = replace(model, levels=(replace(level, appearance=mixed),))
    for use in (aamjax.make_fitter, lambda x: aamjax.save_model(x, tmp_path / "bad.aam")):
        with pytest.raises(aamjax.InputError, match="not orthonormal"):
            use(bad)
    assert_allclose(
        aamjax.appearance.orthonormalised(mixed).basis, level.appearance.basis, atol=1e-4
    )


@pytest.mark.parametrize("wild", [jnp.nan, 50.0])
def test_a_wild_step_is_reported_and_the_last_good_shape_kept(model, crops, wild):
    def step(system, count):
        return jnp.where(count == 2, wild, 0 * system.gradient()).at[0].add(0.01), count + 1

    fit = run(model.levels[0], Algorithm(rule=StepRule(lambda _: 0, step)), *crops)
    assert fit.diverged.all()
    assert_allclose((fit.shape - crops[1]).mean(1), [[0.02 * 56, 0]] * 16, atol=0.01)
