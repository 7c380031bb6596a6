import numpy as np
import pytest
from numpy.testing import assert_allclose

import aamjax
from aamjax import features
from aamjax.warp.frame import build_frame

pytestmark = pytest.mark.usefixtures("unoptimised")

IMAGE = np.random.default_rng(0).random((1, 26, 26, 2), np.float32)
GRADIENT_FEATURES = [
    features.normalised_gradients,
    features.soft_gradients,
    *map(features.OrientationChannels, (1, 2, 3, 4)),
]


def ramp(angle):
    y, x = np.mgrid[:26, :26]
    return np.float32(0.01 * (x * np.cos(angle) + y * np.sin(angle)))[None, ..., None]


def test_normalised_gradients_are_the_cosine_and_sine():
    found = features.normalised_gradients(ramp(2.0))
    assert_allclose(found[:, 5, 5, 0], [np.cos(2.0), np.sin(2.0)], atol=1e-3)


def test_soft_gradients_halve_a_gradient_of_mean_length():
    assert_allclose(features.soft_gradients(ramp(0.0))[:, 5, 5, 0], [0.5, 0], atol=0.015)


@pytest.mark.parametrize("direction", range(8))
def test_each_orientation_channel_answers_to_its_direction(direction):
    found = features.OrientationChannels()(ramp(direction * np.pi / 4))
    assert found[:, 4, 4, 0].argmax() == direction


@pytest.mark.parametrize("feature", GRADIENT_FEATURES)
def test_gradient_features_ignore_brightness_and_contrast(feature):
    assert_allclose(feature(0.4 * IMAGE + 0.3), feature(IMAGE), atol=0.01)


@pytest.mark.parametrize("feature", GRADIENT_FEATURES)
def test_a_flat_image_gives_almost_zero(feature):
    assert abs(feature(np.full_like(IMAGE, 0.5))).max() <= 0.011


@pytest.mark.parametrize("feature", GRADIENT_FEATURES)
def test_tiles_are_independent_and_outputs_centred(feature):
    assert_allclose(feature(IMAGE)[..., :1], feature(IMAGE[..., :1]), atol=1e-5)
    energy, turned = (np.sum(feature(x) ** 2, 0) for x in (IMAGE, IMAGE[:, ::-1, ::-1]))
    assert_allclose(energy, turned[::-1, ::-1], atol=1e-4)


def test_intensity_averages_colour():
    image = np.concatenate([IMAGE, 0 * IMAGE, 2 * IMAGE])
    assert_allclose(features.intensity(image), IMAGE, atol=1e-6)


def test_a_feature_of_the_wrong_layout_is_refused(shape_model):
    with pytest.raises(aamjax.InputError, match="channels, height, width, tiles"):
        build_frame(aamjax.Whole(20, lambda image: image[0]), shape_model.mean, 20)


def test_patches_keep_their_size_in_pixels_under_another_feature():
    default = aamjax.recipes.DEFAULT
    changed = default.with_feature(features.colour)
    assert (default.levels[-2].view.cells, changed.levels[-2].view.cells) == (8, 16)
    assert changed.colour
