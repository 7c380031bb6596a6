import chex
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from aamjax import Patches, Whole, features
from aamjax.warp import thin_plate_spline
from aamjax.warp.frame import build_frame
from aamjax.warp.sampling import build_pyramid, resample, sample
from aamjax.warp.triangles import interior
from aamjax.warp.warping import anchors, gradients, positions, warp, warped_features
from tests.helpers import moved

pytestmark = pytest.mark.usefixtures("unoptimised")

IMAGE = np.random.default_rng(0).integers(0, 256, (2, 80, 96), np.uint8)


def test_sampling_matches_scipy_inside_and_beyond_the_edge():
    x, y = np.random.default_rng(1).uniform(-10, 105, (2, 500)).astype("f")
    expected = [ndimage.map_coordinates(c / 255, [y, x], order=1, mode="nearest") for c in IMAGE]
    assert_allclose(sample(build_pyramid(IMAGE).octaves[0], x, y), expected, atol=2e-3)


def test_wild_positions_stay_inside_the_image():
    wild = np.float32([np.nan, np.inf, -np.inf, 1e30])
    assert np.isfinite(sample(build_pyramid(IMAGE).octaves[0], wild, wild[::-1])).all()


def test_an_octave_is_the_filtered_and_halved_image():
    kernel = np.outer([1, 3, 3, 1], [1, 3, 3, 1]) / 64
    expected = ndimage.correlate(IMAGE[0] / 255, kernel, mode="nearest", origin=-1)[::2, ::2]
    y, x = np.float32(np.mgrid[:40, :48])
    assert_allclose(sample(build_pyramid(IMAGE).octaves[1], x, y)[0], expected, atol=3e-3)


@pytest.mark.parametrize("octave", range(3))
def test_every_octave_puts_a_ramp_in_the_same_place(shape_model, octave):
    frame = build_frame(Whole(16, features.intensity), shape_model.mean, 16 * 2**octave)
    ramp = np.broadcast_to(np.arange(200, dtype=np.uint8), (1, 160, 200))
    shape = shape_model.mean * 64 + np.float32([100, 80])
    x, _ = positions(frame.pixels, anchors(frame, shape))
    assert frame.octave == octave
    assert_allclose(warp(frame, build_pyramid(ramp), shape)[0] * 255, x, atol=1.01)


def test_the_mean_shape_warps_to_a_regular_lattice(frame, shape_model):
    x, y = positions(frame.pixels, anchors(frame, shape_model.mean * 30))
    assert_allclose(np.diff(x, axis=1), 1, atol=1e-3)
    assert_allclose(np.diff(y, axis=0), 1, atol=1e-3)
    assert_allclose(np.diff(x, axis=0), 0, atol=1e-3)


def test_positions_follow_a_similarity_of_the_shape(frame, fish):
    shape = np.float32(fish.shapes[0] - fish.shapes[0].mean(0))
    x, y = positions(frame.pixels, anchors(frame, shape))
    u, v = positions(frame.pixels, anchors(frame, moved(shape, 0.6 + 0.9j, 5 - 7j)))
    assert_allclose(u + 1j * v, (0.6 + 0.9j) * (x + 1j * y) + (5 - 7j), atol=5e-3)


def test_each_patch_is_centred_on_its_landmark(shape_model, fish):
    frame = build_frame(Patches(30, features.intensity, 5), shape_model.mean, 30)
    grid = positions(frame.cells, anchors(frame, np.float32(fish.shapes[3])))
    assert_allclose(grid[:, 2, 2].T, fish.shapes[3], atol=1e-3)


def test_appearance_agrees_under_jit_and_vmap(frame, shape_model):
    shapes = np.stack([shape_model.mean * 30 + offset for offset in (35, 40, 45)])
    pyramid = build_pyramid(IMAGE)
    plain = np.stack([warped_features(frame, pyramid, shape) for shape in shapes])
    batched = jax.jit(jax.vmap(warped_features, (None, None, 0)))(frame, pyramid, shapes)
    chex.assert_trees_all_close(batched, plain, atol=1e-3)


def test_the_masks_edge_has_no_gradient(frame):
    flat = np.broadcast_to(frame.mask[..., None], frame.layout).ravel()
    assert not np.any(gradients(frame, flat, interior(frame.mask, frame.layout[-1])))


@pytest.mark.parametrize(
    "points",
    [
        [[0, 0], [1, 0], [0, 1]],
        [[0, 0], [1, 0], [1, 0], [0.5, 0], [0.5, 1e-9], [0, 1]],
        [[0, 0], [1, 0], [2, 0]],
    ],
    ids=["three", "coincident", "collinear"],
)
def test_degenerate_shapes_get_a_valid_mesh(points):
    mean = np.float32(points - np.mean(points, 0))
    frame = build_frame(Whole(20, features.intensity), mean, 20)
    x, _ = positions(frame.pixels, anchors(frame, mean * 20))
    assert frame.pixels.weights.min() > -1e-5
    assert_allclose(np.diff(x, axis=1), 1, atol=1e-3)


@pytest.mark.parametrize("octave", range(4))
def test_floats_and_bytes_of_any_size_sample_alike(octave):
    image, (x, y) = (
        IMAGE[:, :75, :93],
        np.random.default_rng(1).uniform(-3, 99, (2, 500)).astype("f"),
    )
    packed, plain = (
        sample(build_pyramid(each).octaves[octave], x, y) for each in (image, image / 255)
    )
    assert_allclose(packed, plain, atol=1e-5 + octave / 255)


def test_resampling_cuts_the_part_that_the_transform_names():
    found = resample(IMAGE, np.float32([[0, 1, 5], [1, 0, 7]]), 20, 30)
    assert_allclose(found, IMAGE[:, 7:37, 5:25].swapaxes(1, 2) / 255, atol=1e-6)


def test_a_thin_plate_spline_is_exact_for_similarities_and_smoother_than_triangles(
    shape_model, fish
):
    view, shape = Whole(30, features.intensity, warp=thin_plate_spline), np.float32(fish.shapes[0])
    spline, triangles = (
        build_frame(x, shape_model.mean, 30) for x in (view, Whole(30, view.feature))
    )

    def lattice(frame, shape):
        return positions(frame.pixels, anchors(frame, shape))

    similar = moved(shape_model.mean * 30, 0.6 + 0.9j, 5 - 7j)
    assert_allclose(lattice(spline, similar), lattice(triangles, similar), atol=1e-2)
    smooth, kinked = (np.sum(np.diff(lattice(x, shape), 2, 2) ** 2) for x in (spline, triangles))
    assert smooth < 0.7 * kinked


def test_a_wrong_argument_is_named(frame, shape_model):
    with pytest.raises(AssertionError, match="argument shape has the wrong shape"):
        warp(frame, IMAGE, shape_model.mean[:5])
    with pytest.raises(AssertionError, match="argument image has the wrong shape"):
        jax.jit(warp)(frame, IMAGE[0], shape_model.mean)


def test_features_take_their_arguments_by_name(frame, crops):
    image, shape = (x[0] for x in crops)
    named = warped_features(frame, image=image, shape=shape)
    np.testing.assert_array_equal(named, warped_features(frame, image, shape))
