import dataclasses

import chex
import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import aamjax
from aamjax import features
from aamjax.batching import Batched
from aamjax.fitting.fitter import fit_crop
from aamjax.pipeline import batches
from tests.helpers import SMALL, error, moved

pytestmark = pytest.mark.usefixtures("unoptimised")


@pytest.fixture(scope="module")
def fits(model, new_fish):
    return aamjax.fit(model, new_fish.images, new_fish.boxes)


@pytest.mark.parametrize(("use", "share"), [("both", 0.15), ("cascade", 0.3), ("generative", 0.6)])
def test_each_model_cuts_the_error_of_the_boxes(model, new_fish, use, share):
    images, truth, boxes = new_fish
    found = aamjax.fit(model, images, boxes, use=use)
    assert error(found.shapes, truth) < share * error(
        aamjax.starting_shapes(model, images, boxes), truth
    )
    assert (found.status == "ok").all()
    assert np.median(found.confidence) > 0.7


def test_one_image_gets_the_same_fit_as_in_a_batch(model, new_fish, fits):
    alone = aamjax.fit(model, new_fish.images[3:4], new_fish.boxes[3:4])
    assert_allclose(alone.shapes[0], fits.shapes[3], atol=0.05)


def test_images_of_any_size_and_number_share_one_program(model, new_fish, monkeypatch):
    chex.clear_trace_counter()
    monkeypatch.setattr(batches, "_fit_crops", Batched(chex.assert_max_traces(fit_crop, n=1), 1))
    for repeats, scale in [(1, 1), (3, 3)]:
        images = [cv2.resize(image, None, fx=scale, fy=scale) for image in new_fish.images]
        found = aamjax.fit(model, images * repeats, np.tile(new_fish.boxes, (repeats, 1)) * scale)
        assert error((found.shapes[-16:] + 0.5) / scale - 0.5, new_fish.shapes) < 0.012


@pytest.mark.parametrize(("degrees", "mirror"), [(45, 1), (90, 1), (200, 1), (0, -1)])
def test_a_turned_or_mirrored_object_fits_as_well_from_such_a_shape(
    model, new_fish, fits, degrees, mirror
):
    matrix = cv2.getRotationMatrix2D((0, 0), degrees, 1.5) * [mirror, 1, 0]
    matrix[:, 2] = 250 - matrix[:, :2] @ [120, 95]
    images = [
        cv2.warpAffine(x, matrix, (500, 500), borderMode=cv2.BORDER_REPLICATE)
        for x in new_fish.images
    ]
    starts = aamjax.starting_shapes(model, new_fish.images, new_fish.boxes)
    found = aamjax.fit(model, images, initial=starts @ matrix[:, :2].T + matrix[:, 2]).shapes
    back = (found - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T
    assert error(back, new_fish.shapes) < 1.2 * error(fits.shapes, new_fish.shapes)


def test_boxes_from_another_detector_still_fit(model, new_fish):
    low, high = new_fish.boxes[:, :2], new_fish.boxes[:, 2:]
    centre, half = (low + high) / 2 + 0.1 * (high - low) * [1, -1], (high - low) * [0.6, 0.7]
    found = aamjax.fit(model, new_fish.images, np.c_[centre + half, centre - half])
    assert aamjax.evaluate(found.shapes, new_fish.shapes).median < 0.012


def test_an_object_half_outside_fits_its_visible_part_with_less_confidence(model, new_fish, fits):
    edges = new_fish.shapes[..., 0].mean(1).astype(int) + 10
    halves = [image[:, :edge] for image, edge in zip(new_fish.images, edges, strict=True)]
    found = aamjax.fit(model, halves, new_fish.boxes)
    visible = new_fish.shapes[..., 0] < edges[:, None]
    assert np.median(np.linalg.norm(found.shapes - new_fish.shapes, axis=-1)[visible]) < 2.5
    assert (found.confidence < 0.7 * fits.confidence).all()


def test_what_is_not_the_object_gets_a_status_or_low_confidence(model, new_fish, tmp_path, caplog):
    Image.fromarray(new_fish.images[0]).save(tmp_path / "cut.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:2000])
    noise = np.random.default_rng(0).integers(0, 256, (200, 250), np.uint8)
    images = [noise, 0 * noise, new_fish.images[0], tmp_path / "cut.jpg", new_fish.images[0]]
    boxes = new_fish.boxes[[0] * 5] + np.array([0, 0, 900, 0, 0])[:, None]
    found = aamjax.fit(model, images, boxes)
    assert found.status[1:].tolist() == ["flat", "outside", "unreadable", "ok"]
    assert (found.confidence[:4] < 0.3).all()
    assert np.isnan(found.shapes).any((1, 2)).tolist() == [False, False, False, True, False]
    assert "cut.jpg" in caplog.text


def test_history_is_in_the_images_coordinates(model, new_fish, fits):
    found = aamjax.fit(model, new_fish.images, new_fish.boxes, history=True)
    assert fits.history is None
    assert found.history.costs.shape == (16, 11)
    assert_allclose(found.history.shapes[:, -1], fits.shapes, atol=0.05)


@pytest.mark.parametrize(
    "feature",
    [
        features.intensity,
        features.colour,
        features.normalised_gradients,
        features.OrientationChannels(),
    ],
)
def test_every_feature_converges(fish, feature):
    recipe = aamjax.recipes.single_level(56, 8, 40, feature)
    model = aamjax.train(*fish, recipe=recipe)
    starts = moved(fish.shapes[:16], 1.02, 1.5 - 1.5j)
    found = aamjax.fit(model, fish.images[:16], initial=starts)
    assert model.crop.channels == (3 if feature is features.colour else 1)
    assert aamjax.evaluate(found.shapes, fish.shapes[:16]).median < 0.5 * error(
        starts, fish.shapes[:16]
    )


def test_a_model_refuses_the_other_kind_of_box(model, new_fish):
    with pytest.raises(aamjax.InputError, match="built with boxes"):
        aamjax.fit(model, new_fish.images)
    with pytest.raises(aamjax.InputError, match="built on whole images"):
        aamjax.fit(dataclasses.replace(model, uses_boxes=False), new_fish.images, new_fish.boxes)


def test_whole_images_serve_as_boxes(fish, new_fish):
    model = aamjax.train(fish.images, fish.shapes, recipe=SMALL)
    assert (
        aamjax.evaluate(aamjax.fit(model, new_fish.images).shapes, new_fish.shapes).median < 0.012
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"images": "folder"}, "list of images"),
        ({"images": []}, "no images"),
        ({"images": [np.zeros(5)] * 16}, "height, width"),
        ({"boxes": np.zeros((3, 4))}, r"shaped \(16, 4\)"),
        ({"boxes": np.zeros((16, 4))}, "no area"),
        ({"initial": np.random.default_rng(0).random((16, 5, 2))}, "5 points, against 22"),
        ({"use": "all"}, "use must be"),
        ({"iterations": -1}, "iterations must be"),
    ],
)
def test_bad_arguments_are_explained(model, new_fish, change, message):
    with pytest.raises(aamjax.InputError, match=message):
        aamjax.fit(model, **{"images": new_fish.images, "boxes": new_fish.boxes} | change)


def test_no_history_is_kept_unasked(fits):
    assert fits.history is None


def test_the_history_ends_at_the_fit_however_levels_are_blended(model, new_fish):
    level = dataclasses.replace(model.levels[0], blend=0.5)
    blended = dataclasses.replace(model, levels=(level,))
    found = aamjax.fit(blended, new_fish.images, new_fish.boxes, history=True)
    assert_allclose(found.history.shapes[:, -1], found.shapes, atol=1e-3)


def test_a_model_without_a_cascade_uses_its_coarse_levels(model):
    levels = (dataclasses.replace(model.levels[0], after_cascade=False), model.levels[0])
    both = dataclasses.replace(model, levels=levels)
    assert [
        len(aamjax.make_fitter(x).problems) for x in (both, dataclasses.replace(both, cascade=()))
    ] == [1, 2]


def test_no_channel_is_dropped_silently(model, new_fish, caplog):
    grey, box = aamjax.read_image(new_fish.images[0]) / 255, new_fish.boxes[:1]
    with pytest.raises(aamjax.InputError, match="has 7 channels"):
        aamjax.fit(model, [np.dstack([grey] * 7)], box)
    aamjax.fit(model, [np.dstack([grey] * 2)], box)
    assert "2 channels is taken as transparency" in caplog.text


def test_a_cascade_on_its_smaller_crops_ends_where_it_does_on_the_models(model, new_fish):
    images, _, boxes = new_fish
    assert model.cascade[0].frame.octave > 0
    cut = aamjax.crops(model, images, aamjax.starting_shapes(model, images, boxes))
    fitter = aamjax.make_fitter(model, use="cascade")
    whole = cut.to_image(Batched(fit_crop, 1)(fitter, cut.pixels, cut.shapes).shape)
    assert error(aamjax.fit(model, images, boxes, use="cascade").shapes, whole) < 0.005


def test_rules_are_compared_on_their_own_fits_whatever_a_levels_blend(model, new_fish):
    blended = dataclasses.replace(model, levels=(dataclasses.replace(model.levels[-1], blend=0.3),))
    arguments = new_fish.images, new_fish.shapes + 2, new_fish.shapes
    rules = {"own": aamjax.rules.gauss_newton()}
    whole, part = (
        aamjax.compare_rules(x, *arguments, rules, iterations=5, times={"own": None})["own"].shapes
        for x in (model, blended)
    )
    np.testing.assert_allclose(part, whole, atol=0.01)


def test_what_cannot_be_done_is_named(model):
    coarse = tuple(dataclasses.replace(x, after_cascade=False) for x in model.levels)
    with pytest.raises(aamjax.InputError, match="history"):
        aamjax.fit(
            dataclasses.replace(model, levels=coarse), [np.eye(9)], [[0, 0, 8, 8]], history=True
        )
    with pytest.raises(aamjax.InputError, match="not both"):
        aamjax.Algorithm(forward=True, composition=aamjax.compositions.inverse)
    with pytest.raises(aamjax.InputError, match=r"optax\.adam:0\.03"):
        aamjax.rule_named("optax:adam")
