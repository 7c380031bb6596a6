import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from aamjax.shape import Parameters, basis, compose, decompose, difference, synthesise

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
def test_the_zero_increment_is_the_identity(seed):
    assert_same(compose(parameters(seed), np.zeros(12, np.float32)), parameters(seed))


@given(seeds, seeds)
def test_difference_inverts_compose(first, second):
    start, end = parameters(first), parameters(second)
    assert_same(compose(start, difference(start, end)), end)


@given(seeds)
def test_composing_a_similarity_applies_it_in_the_reference_frame(shape_model, seed):
    pose = parameters(seed)._replace(weights=np.zeros(8, np.float32))
    increment = np.float32([0.1, -0.2, 0.3, 0.4, *np.zeros(8)])
    inner = (shape_model.mean @ [1, 1j]) * (1.3 + 0.4j) + (0.1 - 0.2j)
    expected = inner * complex(*pose.turn) + complex(*pose.centre)
    found = np.asarray(synthesise(shape_model, compose(pose, increment)))
    assert_allclose(found @ [1, 1j], expected, atol=1e-3)


def test_an_increment_and_its_negative_cancel_to_first_order():
    pose, increment = parameters(0), np.random.default_rng(0).normal(0, 1e-3, 12).astype("f")
    back = compose(compose(pose, increment), -increment)
    assert abs(difference(pose, back)).max() < 1e-5


def test_the_basis_is_the_jacobian_of_composition(shape_model):
    identity = Parameters(np.float32([1, 0]), np.zeros(2, "f"), np.zeros(8, "f"))
    jacobian = jax.jacfwd(lambda d: synthesise(shape_model, compose(identity, d)))(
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
