import dataclasses

import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from aamjax.shape.model import Parameters, add, basis, compose, decompose, difference, synthesise

seeds = st.integers(0, 10_000)


def parameters(seed):
    rng = np.random.default_rng(seed)
    angle, scale = rng.uniform(-np.pi, np.pi), rng.uniform(20, 200)
    values = scale * np.array([np.cos(angle), np.sin(angle)]), rng.normal(0, 50, 2)
    return Parameters(*map(np.float32, (*values, rng.normal(0, 0.1, 8))))


def assert_same(first, second):
    assert_allclose(np.concatenate(first), np.concatenate(second), rtol=1e-4, atol=1e-4)


@given(seeds)
def test_decompose_inverts_synthesise_at_any_rotation_and_scale(shape_model, seed):
    pose = parameters(seed)
    assert_same(decompose(shape_model, synthesise(shape_model, pose)), pose)


@given(seeds)
def test_the_zero_increment_is_the_identity(shape_model, seed):
    assert_same(compose(shape_model, parameters(seed), np.zeros(12, np.float32)), parameters(seed))


@given(seeds, seeds)
def test_difference_inverts_add(shape_model, first, second):
    start, end = parameters(first), parameters(second)
    assert_same(add(shape_model, start, difference(shape_model, start, end)), end)


@given(seeds)
def test_composing_a_similarity_applies_it_in_the_reference_frame(shape_model, seed):
    pose = parameters(seed)._replace(weights=np.zeros(8, np.float32))
    increment = np.float32([0.1, -0.2, 0.3, 0.4, *np.zeros(8)])
    inner = (shape_model.mean @ [1, 1j]) * (1.3 + 0.4j) + (0.1 - 0.2j)
    expected = inner * complex(*pose.scale_rotation) + complex(*pose.centre)
    found = np.asarray(synthesise(shape_model, compose(shape_model, pose, increment)))
    assert_allclose(found @ [1, 1j], expected, atol=1e-3)


def test_an_increment_and_its_negative_cancel_to_first_order(shape_model):
    pose, increment = parameters(0), np.random.default_rng(0).normal(0, 1e-3, 12).astype("f")
    back = compose(shape_model, compose(shape_model, pose, increment), -increment)
    assert abs(difference(shape_model, pose, back)).max() < 1e-5


def test_the_basis_is_the_jacobian_of_composition(shape_model):
    identity = Parameters(np.float32([1, 0]), np.zeros(2, "f"), np.zeros(8, "f"))
    jacobian = jax.jacfwd(lambda d: synthesise(shape_model, compose(shape_model, identity, d)))(
        np.zeros(12, "f")
    )
    assert_allclose(np.moveaxis(jacobian, -1, 0), basis(shape_model), atol=1e-6)


def test_padded_modes_are_switched_off(shape_model, fish):
    shape = np.float32(fish.shapes[0])
    short, padded = shape_model.truncated(3), shape_model.truncated(3, padded=8)
    assert len(padded.modes) == 8
    assert_allclose(
        synthesise(padded, decompose(padded, shape)),
        synthesise(short, decompose(short, shape)),
        1e-5,
    )


@given(seeds, seeds)
def test_the_linear_model_is_a_mean_plus_a_fixed_basis_and_its_steps_add(
    shape_model, first, second
):
    linear = dataclasses.replace(shape_model, linear_size=100.0)
    pose, step = parameters(first), np.random.default_rng(second).normal(0, 0.1, 12).astype("f")
    moved = synthesise(linear, add(linear, pose, step)) - synthesise(linear, pose)
    assert_allclose(moved, 100 * np.tensordot(step, basis(linear), 1), atol=1e-3)
    assert_same(decompose(linear, synthesise(linear, pose)), pose)


@given(seeds)
def test_the_linear_models_warps_compose_like_the_other_ones_projected(shape_model, seed):
    linear = dataclasses.replace(shape_model, linear_size=100.0)
    pose = parameters(seed)._replace(weights=np.zeros(8, np.float32))
    step = np.random.default_rng(seed).normal(0, 0.05, 12).astype("f") * (np.arange(12) // 2 != 1)
    expected = decompose(linear, synthesise(shape_model, compose(shape_model, pose, step)))
    assert_same(compose(linear, pose, step), expected)
