import numpy as np
import pytest
from numpy.testing import assert_allclose

import aamjax
from aamjax.shape.learning import learn_shape_model
from aamjax.shape.model import basis, decompose, synthesise
from aamjax.shape.procrustes import robust_mean, size
from tests.helpers import error, moved


def test_modes_are_orthonormal_and_free_of_similarity(shape_model):
    flat = np.reshape(basis(shape_model), (12, -1))
    assert_allclose((flat @ flat.T)[4:], np.eye(12)[4:], atol=1e-5)
    assert size(shape_model.mean) == pytest.approx(1)
    assert (np.diff(shape_model.variances) <= 0).all()


def test_a_few_modes_explain_unseen_shapes(shape_model, new_fish):
    fitted = [
        synthesise(shape_model, decompose(shape_model, np.float32(s))) for s in new_fish.shapes
    ]
    assert error(fitted, new_fish.shapes) < 0.003


def test_the_model_ignores_each_examples_pose(fish):
    rng = np.random.default_rng(0)
    turns = rng.uniform(0.1, 10, (64, 1)) * np.exp(1j * rng.uniform(-3, 3, (64, 1)))
    posed, plain = (
        learn_shape_model(s).model for s in (moved(fish.shapes, turns, 99j), fish.shapes)
    )
    assert_allclose(*(m.variances[:5] / np.sum(m.mean**2) for m in (posed, plain)), rtol=0.02)


@pytest.mark.parametrize("first", [0, 1])
def test_examples_that_face_the_other_way_are_reflected(fish, first):
    shapes, flipped = fish.shapes.copy(), np.arange(64) % 4 == first
    shapes[flipped] *= [-1, 1]
    learned, plain = learn_shape_model(shapes), learn_shape_model(fish.shapes)
    assert (learned.reflected == flipped).all()
    assert_allclose(learned.model.mean, plain.model.mean, atol=0.02)


def test_missing_points_are_filled_from_the_rest(fish):
    missing = np.random.default_rng(0).random(fish.shapes.shape[:2]) < 0.15
    completed = learn_shape_model(np.where(missing[..., None], np.nan, fish.shapes)).completed
    assert (completed[~missing] == fish.shapes[~missing]).all()
    assert np.linalg.norm(completed - fish.shapes, axis=-1)[missing].mean() < 1.5


def test_one_example_still_gives_a_deformable_model(fish):
    model = learn_shape_model(fish.shapes[:1]).model
    assert len(model.modes) == 2 * 22 - 4
    assert (model.variances > 0).all()


def test_the_robust_mean_resists_outliers():
    values = np.concatenate([np.linspace(-1, 1, 40), [500, 900]])
    assert abs(robust_mean(values)) < 0.15


@pytest.mark.parametrize("name", ["lips", "runners", "spines"])
def test_a_mirrored_first_example_does_not_turn_others_with_it(shared_data, name):
    shapes = aamjax.read_landmarks(shared_data / name / "prior").shapes
    shapes[0] *= [-1, 1]
    assert np.flatnonzero(learn_shape_model(shapes).reflected).tolist() == [0]
