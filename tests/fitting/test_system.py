import dataclasses

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from aamjax import Algorithm, compositions, lucas_kanade, robust, rules, variants
from aamjax.fitting.problem import prepare
from aamjax.fitting.system import AppearanceSystem, Estimate
from aamjax.shape.model import Parameters, compose, decompose, synthesise
from aamjax.warp.sampling import build_pyramid
from aamjax.warp.warping import anchors, positions
from tests.fitting.reference import Reference
from tests.helpers import moved

pytestmark = pytest.mark.usefixtures("unoptimised")

VARIANTS = ["PROJECT_OUT", "ALTERNATING", "WIBERG", "SIMULTANEOUS"]


def ask(level, algorithm, crops, question):
    def answer(problem, crop, shape):
        estimate = Estimate(decompose(level.shape_model, shape), np.full(12, 0.1, np.float32))
        return question(AppearanceSystem(problem, build_pyramid(crop), estimate))

    return jax.jit(answer)(prepare(level, algorithm), crops[0][0], moved(crops[1][0], 1.02, 1j))


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize(("forward", "priors"), [(False, True), (False, False), (True, True)])
def test_fitting_matches_the_float64_reference(level, crops, name, forward, priors):
    algorithm = Algorithm(getattr(variants, name), forward=forward, priors=priors)
    crop, start = crops[0][0], moved(crops[1][0], 1.02 + 0.02j, 1 - 1j)
    found = jax.jit(lambda p: lucas_kanade.fit(p, crop, start, 3)[0].shape)
    expected = Reference(level, crop).fit(start, algorithm, 3)
    assert abs(expected - start).max() > 0.5
    assert_allclose(found(prepare(level, algorithm)), expected, atol=2e-3)


def test_the_warps_jacobian_matches_autodiff(level):
    model, frame = level.shape_model, level.frame
    identity = Parameters(np.float32([1, 0]), np.zeros(2, "f"), np.zeros(8, "f"))

    def cells(increment):
        return positions(
            frame.cells, anchors(frame, synthesise(model, compose(model, identity, increment)))
        )

    expected = np.moveaxis(jax.jacfwd(cells)(np.zeros(12, "f")), -1, 0)
    assert_allclose(
        prepare(level, Algorithm()).tables.warp_jacobian, expected.reshape(12, 2, -1), atol=1e-4
    )


def test_the_gradient_points_where_autodiff_of_the_cost_does(level, crops):
    algorithm = Algorithm(variants.SIMULTANEOUS, forward=True)
    ours, exact = ask(
        level, algorithm, crops, lambda s: (s.gradient(), jax.grad(s.cost)(np.zeros(24, "f")))
    )
    # The shape's part uses central differences of the features, and skips the mask's edge.
    assert ours[:12] @ exact[:12] > 0.8 * np.linalg.norm(ours[:12]) * np.linalg.norm(exact[:12])
    assert_allclose(ours[12:], exact[12:], atol=1e-3)


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize("weight", [None, robust.cauchy])
def test_the_cheap_views_agree_with_the_dense_hessian(level, crops, name, weight):
    def views(system):
        direction = system.gradient() / system.reference_diagonal()
        damping = 0.1 * system.reference_diagonal()
        cheap = system.hessian_diagonal(), system.curvature(direction), system.solve(damping)
        return system.hessian(), system.gradient(), direction, damping, cheap

    algorithm = Algorithm(getattr(variants, name), robust=weight)
    hessian, gradient, direction, damping, (diagonal, curvature, step) = ask(
        level, algorithm, crops, views
    )
    assert_allclose(curvature, direction @ hessian @ direction, rtol=1e-3)
    exact = slice(12 if weight else None)  # Under weights, A'WA is taken as the identity.
    assert_allclose(diagonal[exact], np.diagonal(hessian)[exact], rtol=1e-3)
    hessian = np.array(hessian)
    hessian[12:, 12:] = np.diag(diagonal[12:])
    assert_allclose(step, -np.linalg.solve(hessian + np.diag(damping), gradient), 1e-2, 2e-5)


def test_dense_and_fast_gauss_newton_agree_to_rounding(level, crops):
    steps = (rules.dense_hessian().step, rules.gauss_newton().step)
    algorithm = Algorithm(variants.SIMULTANEOUS, priors=False)
    dense, fast = ask(level, algorithm, crops, lambda system: [f(system, None)[0] for f in steps])
    assert_allclose(fast, dense, rtol=1e-3, atol=1e-5 * abs(dense).max())


def compiled_text(level, algorithm, crops):
    def fit(problem, crop, shape):
        return lucas_kanade.fit(problem, crop, shape)[0].shape

    return jax.jit(fit).lower(prepare(level, algorithm), crops[0][0], crops[1][0]).as_text()


def test_the_regulated_step_forms_no_hessian_and_no_steepest_descent_matrix(level, crops):
    dense = Algorithm(variants.SIMULTANEOUS, rules.dense_hessian())
    regulated = dataclasses.replace(dense, rule=rules.regulated())
    matrices = ["<24x24xf32>", f"<24x{len(level.appearance.mean)}xf32>", "potrf"]
    assert all(matrix in compiled_text(level, dense, crops) for matrix in matrices)
    text = compiled_text(level, regulated, crops)
    assert not any(matrix in text for matrix in matrices)


def test_the_preconditioned_rule_whitens_the_mean_hessian_and_forms_no_other(level, crops):
    algorithm = Algorithm(variants.SIMULTANEOUS, rules.preconditioned(), priors=False)
    text = compiled_text(level, algorithm, crops)
    assert not any(x in text for x in ("lapack", f"<24x{len(level.appearance.mean)}xf32>"))

    # With one component, the Hessians at plus and minus its deviation average to the mean one.
    level = dataclasses.replace(level, appearance=level.appearance.truncated(1))
    problem = prepare(level, algorithm)
    shape, pyramid = decompose(level.shape_model, crops[1][0]), build_pyramid(crops[0][0])
    hessian = jax.jit(lambda x: AppearanceSystem(problem, pyramid, Estimate(shape, x)).hessian())
    mean = sum(hessian(sign * level.appearance.variances**0.5) for sign in (1, -1)) / 2
    whitening = problem.tables.whitening
    assert_allclose(whitening.T @ mean @ whitening, np.eye(13), atol=1e-2)


@pytest.mark.parametrize("name", VARIANTS)
def test_no_matrix_product_may_use_reduced_precision(level, crops, name):
    text = compiled_text(level, Algorithm(getattr(variants, name)), crops)
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)


@pytest.mark.parametrize("name", VARIANTS)
def test_the_dense_hessian_is_a_product_of_steepest_descent_images_in_every_variant(
    level, crops, name
):
    variant = getattr(variants, name)
    size, features = 24 if variant.joint else 12, len(level.appearance.mean)
    product = f"(tensor<{size}x{features}xf32>, tensor<{size}x{features}xf32>)"
    dense, fast = (
        compiled_text(level, Algorithm(variant, x()), crops)
        for x in (rules.dense_hessian, rules.gauss_newton)
    )
    assert product in dense
    assert product not in fast


def test_the_bidirectional_step_solves_for_an_increment_of_the_image_and_one_of_the_model(
    level, crops
):
    def parts(composition):
        algorithm = Algorithm(priors=False, composition=composition)
        return ask(
            level, algorithm, crops, lambda x: (x.jacobian.images(), x.gradient(), x.solve())
        )

    (of_image, first, _), (of_model, second, _) = map(
        parts, (compositions.forward, compositions.inverse)
    )
    columns = np.float64(np.concatenate([of_image, -of_model]))
    for_image, for_model = np.split(-np.linalg.solve(columns @ columns.T, np.r_[first, -second]), 2)
    assert_allclose(parts(compositions.bidirectional)[2][:12], for_image - for_model, 2e-2, 2e-4)
