import numpy as np
import pytest
from numpy.testing import assert_allclose

from aamjax import InputError, evaluate, metrics
from tests.helpers import moved

TRUTH = np.array([[[0, 0], [30, 0], [30, 10], [0, 10]]], float)


def test_the_error_is_mean_distance_over_mean_side():
    assert evaluate(TRUTH + np.array([3, 4]), TRUTH).mean == pytest.approx(5 / 20)


def test_missing_and_unchosen_points_do_not_count():
    fitted, truth = TRUTH.copy(), TRUTH.copy()
    fitted[0, 0] += 99
    assert evaluate(fitted, truth, points=[1, 2]).mean == 0
    truth[0, 0] = np.nan
    assert evaluate(fitted, truth).mean == 0


def test_fits_without_coordinates_are_counted_apart():
    result = evaluate(np.concatenate([TRUTH, TRUTH * np.nan]), np.concatenate([TRUTH, TRUTH]))
    assert (result.count, result.unfitted) == (1, 1)
    assert (result.failure_rate, result.auc, result.within[0.02]) == (0.5, 0.5, 0.5)
    assert evaluate(TRUTH, TRUTH, status=["diverged"]).failure_rate == 1


def test_shapes_of_different_sizes_are_refused():
    with pytest.raises(InputError, match="shaped"):
        evaluate(TRUTH[:, :3], TRUTH)


def test_covariances_are_pooled_over_images_about_each_images_mean():
    spread = np.array([[2, 0], [-2, 0], [0, 1], [0, -1]], float)[:, None]
    truth = metrics.consensus(np.stack([spread + 100, spread - 7]))
    assert_allclose(truth.means[:, 0], [[100, 100], [-7, -7]])
    assert_allclose(truth.covariances[0], np.diag([16, 4]) / 6)
    errors = metrics.mahalanobis_errors(truth.means + np.array([[[4, 0]], [[0, 4]]]), truth)
    assert_allclose(errors, [6**0.5, 24**0.5])


def test_curves_areas_and_failures_count_a_missing_fit_as_a_failure():
    errors = [0.0, 0.01, 0.04, 0.2, np.nan]
    assert metrics.cumulative(errors, [0, 0.02, 0.05, 1]).tolist() == [0.2, 0.4, 0.6, 0.8]
    assert metrics.area_under_curve(errors) == pytest.approx((1 + 0.8 + 0.2) / 5)
    assert metrics.failure_rate(errors) == pytest.approx(0.4)


def test_the_error_can_be_relative_to_a_pair_of_landmarks():
    truth = np.array([[[0.0, 0], [6, 8], [100, 100]]])
    assert metrics.evaluate(truth + np.array([3, 4]), truth, normalise=(0, 1)).mean == 0.5


def test_procrustes_variance_ignores_pose_and_grows_with_the_square_of_deformation(shape_model):
    weights = np.random.default_rng(0).normal(0, 0.05, (30, 1, 1))
    once, twice = (shape_model.mean + k * weights * shape_model.modes[0] for k in (1, 2))
    posed = moved(twice, np.exp(np.arange(30)[:, None] * (0.02 + 0.01j)), 5) * np.where(
        weights > 0.03, [-1, 1], 1
    )
    ratio = metrics.procrustes_variance(posed) / metrics.procrustes_variance(once)
    assert ratio == pytest.approx(4, rel=0.02)


def test_an_offset_is_shared_if_it_turns_with_the_object(shape_model):
    turns = 50 * np.exp(2j * np.pi * np.arange(12)[:, None] / 12)
    mean = np.tile(shape_model.mean, (12, 1, 1))
    truth, fitted = (moved(mean, turns, offset * turns) for offset in (0, 0.03 + 0.04j))
    assert metrics.shared_offset(fitted, truth) == pytest.approx(0.05, rel=0.1)
    assert metrics.shared_offset(truth + 2, truth) < 1e-4


@pytest.mark.parametrize("points", [[0, 4], [-1], [True, False, True, True]])
def test_points_that_the_shapes_do_not_have_are_refused(points):
    with pytest.raises(InputError, match="from 0 to 3"):
        evaluate(TRUTH, TRUTH, points=points)


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
def test_an_image_that_lacks_a_point_leaves_its_covariance_alone():
    labellings = np.random.default_rng(0).normal(size=(6, 3, 1, 2))
    with_gaps = metrics.consensus(np.r_[labellings, labellings * np.nan])
    assert_allclose(with_gaps.covariances, metrics.consensus(labellings).covariances)


def test_a_missing_point_hardly_changes_the_procrustes_variance(fish):
    shapes = fish.shapes.copy()
    shapes[0, 3] = np.nan
    assert_allclose(*map(metrics.procrustes_variance, (shapes, fish.shapes)), rtol=0.01)
