"""Mirror images: symmetric objects, and objects that face either way."""

import dataclasses

import cv2
import numpy as np
import pytest

import aamjax
from aamjax.placement import FLIPS
from aamjax.shape.learning import learn_shape_model
from aamjax.shape.symmetry import find_symmetry
from tests.helpers import SEARCHING, SMALL, error

TURNING = dataclasses.replace(SMALL, either_way=True, mirror=True, trust=0.7)


def flipped(data, ways):
    signs = FLIPS[np.resize(ways, len(data.images))]
    images = [image[::y, ::x] for image, (x, y) in zip(data.images, signs, strict=True)]
    origins = ((signs < 0) * [np.array(image.shape[1::-1]) - 1 for image in images])[:, None]
    boxes = origins + data.boxes.reshape(-1, 2, 2) * signs[:, None]
    return aamjax.Labelled(images, origins + data.shapes * signs[:, None], boxes.reshape(-1, 4))


def masks(count, seed, marked=False):
    """Symmetric but for chance: a head with two eyes and a mouth. If marked, with one dark side."""
    rng = np.random.default_rng(seed)
    outline = 30 * np.exp(2j * np.pi * (np.arange(8) + 0.5) / 8)
    mean = np.r_[outline, -12 - 8j, 12 - 8j, -9 + 13j, 9 + 13j]
    points = (
        mean
        + rng.normal(0, 1.2, (count, 12, 2)) @ [1, 1j]
        + rng.normal(50, 2, (count, 1, 2)) @ [1, 1j]
    )
    shapes = np.stack([points.real, points.imag], -1)
    images = [rng.integers(40, 70, (100, 100), np.uint8) for _ in shapes]
    for image, shape in zip(images, np.rint(shapes).astype(np.int32), strict=True):
        cv2.fillPoly(image, [shape[:8]], 200)
        cv2.fillPoly(image, [shape[2:6]], 10 if marked else 200)
        cv2.polylines(
            image, [shape[8:9].repeat(2, 0), shape[9:10].repeat(2, 0), shape[10:]], False, 90, 5
        )
    return aamjax.Labelled(images, shapes, np.tile([15.0, 15, 85, 85], (count, 1)))


def test_symmetry_is_found_from_the_shapes_with_each_landmarks_partner(fish):
    symmetry = find_symmetry(learn_shape_model(masks(10, 0).shapes).model.mean)
    assert symmetry.partners.tolist() == [3, 2, 1, 0, 7, 6, 5, 4, 9, 8, 11, 10]
    assert find_symmetry(learn_shape_model(fish.shapes).model.mean) is None


def test_faces_are_symmetric_and_lungs_with_a_heart_are_not(shared_data):
    faces, lungs = (
        find_symmetry(
            learn_shape_model(aamjax.read_landmarks(shared_data / x / "prior").shapes).model.mean
        )
        for x in ("faces", "lungs")
    )
    assert faces.partners[[0, 8, 36, 48]].tolist() == [16, 8, 45, 54]
    assert lungs is None


def test_mirror_images_make_the_model_even_unless_they_are_turned_off_or_the_picture_is_not():
    data, new = masks(20, 0), masks(16, 1)
    model = aamjax.train(*data, recipe=TURNING)
    assert model.symmetric
    assert error(aamjax.fit(model, new.images, new.boxes).shapes, new.shapes) < 0.02
    both = flipped(new, [1])
    found = aamjax.fit(model, both.images, both.boxes)
    partners = find_symmetry(model.mean_shape).partners
    assert not found.mirrored.any()
    assert error(found.shapes[:, partners], both.shapes) < 0.02
    plain = aamjax.train(*data, recipe=dataclasses.replace(TURNING, mirror=False))
    assert plain.symmetric  # Or a doubtful fit could come back with left and right swapped.
    assert not np.allclose(plain.mean_shape, model.mean_shape, atol=1e-4)
    assert not aamjax.train(*masks(20, 0, marked=True), recipe=TURNING).symmetric


def test_a_doubtful_fit_is_tried_the_other_ways_and_comes_back_in_the_images_coordinates(
    searching_model, new_fish
):
    mixed, model = flipped(new_fish, [0, 1, 2, 3]), searching_model
    found = aamjax.fit(dataclasses.replace(model, turn_below=2.0), mixed.images, mixed.boxes)
    assert found.mirrored.tolist() == [False, True, True, False] * 4
    assert aamjax.evaluate(found.shapes, mixed.shapes).errors.max() < 0.03
    one_way = dataclasses.replace(model, turn_below=0.0)
    assert not aamjax.fit(one_way, mixed.images, mixed.boxes).mirrored.any()


@pytest.mark.parametrize(
    ("labels", "ways"),
    [
        pytest.param(True, [0, 0, 0, 1], id="labels"),  # One fish has its head hidden.
        pytest.param(False, [0, 1], id="shapes"),
    ],
)
def test_construction_finds_which_fish_are_mirrored(fish, new_fish, labels, ways):
    mixed = flipped(fish, ways)
    given = {"shapes": new_fish.shapes, "shape_boxes": new_fish.boxes}
    given = {"labelled": new_fish} if labels else given
    model, fits, _, _ = aamjax.construct(mixed.images, boxes=mixed.boxes, **given, recipe=SEARCHING)
    assert fits.mirrored.tolist() == np.resize(ways, 64).astype(bool).tolist()
    assert error(fits.shapes, mixed.shapes) < 0.03
    new = flipped(new_fish, [1, 0])
    assert error(aamjax.fit(model, new.images, new.boxes).shapes, new.shapes) < 0.03


def test_a_model_without_a_search_tries_every_fit_each_way_if_its_objects_face_so():
    mixed, labelled = flipped(masks(32, 0, marked=True), [0, 0, 0, 1]), masks(8, 1, marked=True)
    model, fits, _, _ = aamjax.construct(
        mixed.images, None, mixed.boxes, labelled=labelled, recipe=TURNING
    )
    assert aamjax.info(model)["tries_flips"] == "always"
    for found in (fits, aamjax.fit(model, mixed.images, mixed.boxes)):
        assert found.mirrored.tolist() == [False, False, False, True] * 8
        assert error(found.shapes, mixed.shapes) < 0.03


def test_objects_that_look_like_their_mirror_images_are_never_mirrored():
    """Their outline is lopsided only in the labels, as a few bent animals' may be."""
    data, labelled = masks(40, 0), masks(10, 1)
    labelled = labelled._replace(shapes=labelled.shapes[:, :-1])
    built = aamjax.construct(data.images, labelled=labelled._replace(boxes=None), recipe=SEARCHING)
    assert not built.fits.mirrored.any()
    assert error(built.fits.shapes, data.shapes[:, :-1]) < 0.03
