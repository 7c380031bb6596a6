"""Objects that lie anywhere in their pictures, turned any way."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import aamjax
from tests.helpers import SMALL, error

SEARCHING = replace(SMALL, locator=aamjax.recipes.DEFAULT.locator, either_way=True)


def scattered(fish, seed, turn=np.pi, mirror=False):
    """The fish at half their size on a larger canvas; with ``mirror``, every other one flipped."""
    rng, images, shapes = np.random.default_rng(seed), [], []
    for number, (image, shape) in enumerate(zip(fish.images, fish.shapes, strict=True)):
        matrix = cv2.getRotationMatrix2D((0, 0), np.degrees(rng.uniform(-turn, turn)), 0.5)
        matrix[0] *= -1 if mirror and number % 2 else 1
        matrix[:, 2] = rng.uniform(50, (190, 150)) - matrix[:, :2] @ shape.mean(0)
        images.append(cv2.warpAffine(image, matrix, (240, 200), borderValue=image.mean((0, 1))))
        shapes.append(shape @ matrix[:, :2].T + matrix[:, 2])
    return aamjax.Labelled(images, np.array(shapes))


@pytest.fixture(scope="module")
def arena(fish):
    return scattered(fish, 0)


@pytest.fixture(scope="module")
def built(arena):
    labels = aamjax.Labelled(arena.images[:24], arena.shapes[:24])
    return aamjax.construct(arena.images[24:], labelled=labels, recipe=SEARCHING)


def test_unlabelled_and_new_objects_are_found_at_any_place_and_angle(built, arena, new_fish):
    new = scattered(new_fish, 1)
    errors = aamjax.metrics.point_errors(built.fits.shapes, arena.shapes[24:])
    assert np.median(errors) < 0.02
    assert np.mean(errors < 0.1) >= 0.9
    assert error(aamjax.fit(built.model, new.images).shapes, new.shapes) < 0.04
    assert (
        error(aamjax.fit(replace(built.model, locator=None), new.images).shapes, new.shapes) > 0.5
    )


def test_the_pictures_resolution_does_not_matter(built, new_fish):
    new = scattered(new_fish, 1)
    larger = [cv2.resize(image, None, fx=3, fy=3) for image in new.images]
    assert error(aamjax.fit(built.model, larger).shapes, 3 * new.shapes + 1) < 0.04


def test_mirror_images_are_found_if_the_labels_have_them(fish, new_fish):
    labels, new = scattered(fish, 2, 0.2, mirror=True), scattered(new_fish, 3, 0.2, mirror=True)
    fits = aamjax.fit(aamjax.train(*labels, recipe=SEARCHING), new.images)
    assert error(fits.shapes, new.shapes) < 0.04
    assert_array_equal(fits.mirrored ^ fits.mirrored[0], np.arange(len(new.images)) % 2)


def test_objects_that_keep_their_place_are_not_searched_for(fish):
    assert (
        aamjax.train(
            [fish.images[0], fish.images[0] // 2] * 2, fish.shapes[[0] * 4], recipe=SEARCHING
        ).locator
        is None
    )


def test_a_track_recovers_an_object_that_jumps(built, new_fish):
    one = aamjax.Labelled([new_fish.images[0]] * 4, new_fish.shapes[[0] * 4])
    film = scattered(one, 4)
    assert error(aamjax.track(built.model, film.images).shapes, film.shapes) < 0.04


def test_blank_and_missing_pictures_get_their_statuses(built, tmp_path):
    images = [np.zeros((90, 70), np.uint8), tmp_path / "none.png"]
    assert aamjax.fit(built.model, images).status.tolist() == ["flat", "unreadable"]


def test_the_locator_is_saved_and_a_damaged_one_is_refused(built, arena, tmp_path):
    model, path, images = built.model, tmp_path / "m.aam", arena.images[:2]
    aamjax.save_model(model, path)
    again = aamjax.load_model(path)
    assert_array_equal(*(aamjax.starting_shapes(x, images) for x in (model, again)))
    assert aamjax.info(again)["searches"].startswith("20 orientations")
    damaged = replace(model.locator, filters=model.locator.filters[:, :5])
    aamjax.save_model(replace(model, locator=damaged), path)
    with pytest.raises(aamjax.InputError, match="damaged"):
        aamjax.load_model(path)
