"""Objects that lie anywhere in their pictures, turned any way."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import aamjax
from aamjax.pipeline import locating
from aamjax.pipeline.construct import _with_second_tries
from aamjax.pipeline.fits import whole_image_boxes
from aamjax.pipeline.locating import Found, further_ways
from aamjax.pipeline.searching import _every_way
from aamjax.regression.framing import framed, learn_framing
from aamjax.regression.locator import cells_of
from aamjax.regression.responses import cell_places
from aamjax.shape.symmetry import mirror_twin
from tests.helpers import SEARCHING, error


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
    assert errors.mean() < 0.025
    assert error(aamjax.fit(built.model, new.images).shapes, new.shapes) < 0.025
    assert error(aamjax.fit(replace(built.model, search=None), new.images).shapes, new.shapes) > 0.5


def test_an_undecided_object_keeps_the_better_of_its_shape_and_a_fresh_fit(built, arena):
    images, truth, undecided = arena.images[24:32], arena.shapes[24:32], np.ones(8, bool)
    known = SimpleNamespace(images=images, boxes=whole_image_boxes(images), uses_boxes=False)
    fits, search = aamjax.fit(built.model, images), built.model.search
    blind = replace(search, locator=replace(search.locator, filters=0 * search.locator.filters))
    for model, shapes in (replace(built.model, search=blind), truth), (built.model, truth + 60):
        before = built._replace(model=model, fits=fits._replace(shapes=shapes))
        assert error(_with_second_tries(before, known, undecided).fits.shapes, truth) < 0.025


def test_a_few_objects_that_score_like_clutter_or_poorly_in_a_rare_way_are_undecided():
    def undecided(scores):
        def finder(rows, way):
            return Found(np.zeros((len(rows), 3, 2)), scores[rows, way], np.full(len(rows), way))

        return np.flatnonzero(_every_way(finder, np.arange(40), {3: 0.2}, [])[1]).tolist()

    scores = np.tile([0.0, -3, -3, -3], (40, 1))
    scores[:4, 0], scores[2:4, 3] = [-0.5, -1, -1, -1], [0, -0.5]
    assert undecided(scores) == [1, 3]
    scores[4:20, 0] = -0.9  # So many are images of another kind.
    assert undecided(scores) == [1]


def test_a_model_of_whole_images_takes_rough_boxes_and_keeps_two_objects_apart(built, new_fish):
    left, right = scattered(new_fish, 1), scattered(new_fish, 2)
    pairs = [np.hstack(pair) for pair in zip(left.images, right.images, strict=True)]
    shapes = np.concatenate([left.shapes, right.shapes + np.array([240, 0])])
    boxes = np.hstack([shapes.min(1), shapes.max(1)]) + np.array([-16, -4, 4, 10])
    assert error(aamjax.fit(built.model, pairs * 2, boxes).shapes, shapes) < 0.025


def test_a_model_of_boxes_takes_none_or_another_detectors(searching_model, new_fish):
    new = scattered(new_fish, 5, turn=0)
    loose = np.hstack([new.shapes.min(1), new.shapes.max(1)]) + np.array([-30, -25, 2, 5])
    assert not searching_model.search.always
    for boxes in (None, loose):
        assert error(aamjax.fit(searching_model, new.images, boxes).shapes, new.shapes) < 0.025


def test_the_pictures_resolution_does_not_matter(built, new_fish):
    new = scattered(new_fish, 1)
    larger = [cv2.resize(image, None, fx=3, fy=3) for image in new.images]
    assert error(aamjax.fit(built.model, larger).shapes, 3 * new.shapes + 1) < 0.04


def test_mirror_images_are_found_if_the_labels_have_them(fish, new_fish):
    labels, new = scattered(fish, 2, 0.2, mirror=True), scattered(new_fish, 3, 0.2, mirror=True)
    fits = aamjax.fit(aamjax.train(*labels, recipe=SEARCHING), new.images)
    assert error(fits.shapes, new.shapes) < 0.04
    assert_array_equal(fits.mirrored ^ fits.mirrored[0], np.arange(len(new.images)) % 2)


def both_handed(locator):
    """With a mirrored twin of each template, which always outscores it."""
    return replace(
        locator,
        shapes=np.concatenate([locator.shapes, [mirror_twin(x) for x in locator.shapes]]),
        filters=np.concatenate([0 * locator.filters, locator.filters]),
        biases=np.concatenate([locator.biases - 1, locator.biases]),
    )


def test_the_maps_tell_an_object_from_its_mirror_image_where_the_locator_cannot(built, new_fish):
    new, search = scattered(new_fish, 1), built.model.search
    model = replace(built.model, search=replace(search, locator=both_handed(search.locator)))
    errors = aamjax.metrics.point_errors(aamjax.starting_shapes(model, new.images), new.shapes)
    assert np.mean(errors < 0.1) > 0.8  # Maps this small mistake up to a tenth of such fish.


def test_a_hypothesis_that_cannot_win_is_not_judged(built, new_fish, monkeypatch):
    images, model, calls = scattered(new_fish, 1).images, built.model, []
    judged = locating._judged
    monkeypatch.setattr(locating, "_judged", lambda *x: calls.append(x) or judged(*x))
    found, count = aamjax.starting_shapes(model, images), len(calls)
    unknown = replace(model, confidence=replace(model.confidence, calibration=None))
    assert_array_equal(aamjax.starting_shapes(unknown, images), found)
    assert count < len(calls) - count


def test_no_flip_is_tried_that_the_templates_cover(built, searching_model):
    """The better of two tries that differ only by chance would look like a way of its own."""
    upright, turning = searching_model.search.locator, built.model.search.locator
    assert [further_ways(upright, symmetric) for symmetric in (False, True)] == [[1, 2, 3], [3]]
    assert [further_ways(turning, symmetric) for symmetric in (False, True)] == [[1], []]
    assert further_ways(both_handed(upright), False) == [1]
    assert further_ways(both_handed(turning), False) == []


def test_rough_boxes_are_brought_into_agreement_without_labels(fish, new_fish):
    rng, corners = np.random.default_rng(0), fish.boxes.reshape(-1, 2, 2)
    shifts = rng.normal(0, 0.15, (64, 1, 2)) * np.ptp(corners, axis=1).mean()
    given = (fish.images, new_fish.shapes, (corners + shifts - shifts.mean(0)).reshape(-1, 4))
    rough, plain = (
        aamjax.construct(*given, shape_boxes=new_fish.boxes, recipe=recipe)
        for recipe in (SEARCHING, replace(SEARCHING, search=None, either_way=False))
    )
    assert (
        error(rough.fits.shapes, fish.shapes) < 0.04 < 0.5 * error(plain.fits.shapes, fish.shapes)
    )


def test_objects_at_any_angle_need_only_tight_boxes_and_shapes(arena, new_fish):
    new = scattered(new_fish, 1)
    boxes, new_boxes = (np.hstack([x.shapes.min(1), x.shapes.max(1)]) for x in (arena, new))
    model, fits, _, _ = aamjax.construct(arena.images, new.shapes, boxes, recipe=SEARCHING)
    assert error(fits.shapes, arena.shapes) < 0.04
    assert error(aamjax.fit(model, new.images, new_boxes).shapes, new.shapes) < 0.04


def with_paws(count, seed):
    """A body, and two paws that are anywhere along its sides."""
    rng = np.random.default_rng(seed)
    shapes = np.tile([[20.0, 50], [140, 50], [80, 25], [80, 75]], (count, 1, 1))
    shapes[:, 2:] += rng.uniform(-1, 1, (count, 2, 2)) * [45, 8]
    images = [rng.integers(40, 70, (100, 160), np.uint8) for _ in shapes]
    for image, shape in zip(images, np.rint(shapes).astype(int).tolist(), strict=True):
        cv2.ellipse(image, (80, 50), (60, 9), 0, 0, 360, 150, -1)
        for point in (shape[0], *shape[2:]):
            cv2.circle(image, point, 5, 250, -1)
    return aamjax.Labelled(images, shapes, np.tile([15.0, 15, 145, 85], (count, 1)))


def test_parts_that_move_apart_are_followed_by_maps_even_from_good_boxes():
    new = with_paws(16, 1)
    mapped, local = (
        aamjax.train(*with_paws(18, 0), recipe=x)
        for x in (SEARCHING, replace(SEARCHING, search=None))
    )
    errors = [
        error(aamjax.fit(x, new.images, new.boxes).shapes, new.shapes) for x in (mapped, local)
    ]
    assert not mapped.cascade
    assert errors[0] < min(0.015, 0.5 * errors[1])


def test_a_track_recovers_an_object_that_jumps(built, new_fish):
    one = aamjax.Labelled([new_fish.images[0]] * 12, new_fish.shapes[[0] * 12])
    film = scattered(one, 4)
    assert error(aamjax.track(built.model, film.images).shapes, film.shapes) < 0.04


def test_blank_and_missing_pictures_get_their_statuses(built, tmp_path):
    images = [np.zeros((90, 70), np.uint8), tmp_path / "none.png"]
    assert aamjax.fit(built.model, images).status.tolist() == ["flat", "unreadable"]


def test_the_search_is_saved_and_a_damaged_one_is_refused(built, arena, tmp_path):
    model, path, images = built.model, tmp_path / "m.aam", arena.images[:2]
    aamjax.save_model(model, path)
    again = aamjax.load_model(path)
    assert_array_equal(*(aamjax.starting_shapes(x, images) for x in (model, again)))
    assert_array_equal(*(aamjax.fit(x, images).shapes for x in (model, again)))
    assert (aamjax.info(again)["searches"], aamjax.info(again)["orientations"]) == ("always", 20)
    locator, maps = model.search.locator, model.search.maps
    for change in (
        {"locator": replace(locator, filters=locator.filters[:, :5])},
        {"maps": replace(maps, chosen=maps.chosen + 1)},
        {"maps": replace(maps, centres=maps.centres[1:])},
    ):
        aamjax.save_model(replace(model, search=replace(model.search, **change)), path)
        with pytest.raises(aamjax.InputError, match="damaged"):
            aamjax.load_model(path)


def ladders(count, seed):
    """Five of many like rungs, which only the picture's frame tells from the others."""
    rng, images, shapes = np.random.default_rng(seed), [], []
    for _ in range(count):
        x, top, step = rng.uniform(40, 80), rng.uniform(57, 63), rng.uniform(19, 21)
        images.append(rng.integers(40, 70, (200, 120), np.uint8))
        for y in top + step * np.arange(-15, 15):
            cv2.line(images[-1], (round(x) - 20, round(y)), (round(x) + 20, round(y)), 200, 3)
        shapes.append([[x + side, top + step * k] for k in range(5) for side in (-20, 20)])
    return aamjax.Labelled(images, np.array(shapes))


def test_the_frame_tells_like_parts_apart_only_where_pictures_are_framed_alike(built):
    def moved(framing, picture):
        window = np.eye(2, 3, dtype=np.float32) / [[120], [200]]
        return abs(framed(framing, picture, window) - picture).max()

    labels = ladders(20, 0).shapes
    slipped = labels + np.resize([0, 20, -20], (20, 1, 1)) * [0, 1]
    framing = learn_framing(labels / [120, 200], slipped / [120, 200])
    assert framing.pull.tolist() == pytest.approx([0, 0.7])
    assert 10 < moved(framing, slipped[1]) < 20
    assert moved(framing, labels[0] + [0, 100]) == 0
    assert learn_framing(labels / [120, 200], labels / [120, 200]) is None
    assert built.model.search.framing is None


def test_a_fit_one_part_astray_is_brought_back_by_the_frame(tmp_path):
    model, new = aamjax.train(*ladders(18, 0), recipe=SEARCHING), ladders(8, 1)
    labels = ladders(18, 0).shapes / [120, 200]
    framing = learn_framing(labels, labels + np.resize([0, 0.1, -0.1], (18, 1, 1)) * [0, 1])
    errors = []
    for each in (framing, None):
        aamjax.save_model(
            replace(model, search=replace(model.search, framing=each)), tmp_path / "m"
        )
        fits = aamjax.fit(
            aamjax.load_model(tmp_path / "m"), new.images, initial=new.shapes + np.array([0, 20])
        )
        errors.append(error(fits.shapes, new.shapes))
    assert errors[0] < 0.4 * errors[1]


def test_one_picture_that_is_framed_otherwise_does_not_cancel_the_frames_pull():
    rng = np.random.default_rng(0)
    labels = rng.uniform(0.2, 0.8, (6, 2)) + rng.normal(0, [0.1, 0.005], (20, 1, 2))
    labels[0] += [0, 0.3]
    fits = labels + rng.normal(0, [0.002, 0.03], (20, 1, 2))
    assert learn_framing(labels, fits).pull.tolist() == pytest.approx([0, 0.7])


def test_held_out_maps_have_not_learned_their_labels(fish):
    images, truth = fish.images[:9], fish.shapes[:9]
    shifts = np.random.default_rng(0).normal(0, 0.05, (9, 1, 2))
    labels = truth + shifts * aamjax.shape.size(truth)[:, None, None]
    recipe = replace(SEARCHING, folds=3, levels=(replace(SEARCHING.levels[0], blend=0.0),))
    model = aamjax.train(images, labels, recipe=recipe)
    assert model.about.error > 1.5 * error(aamjax.fit(model, images).shapes, labels)


def test_a_locators_best_score_is_its_filters_best_window(searching_model, fish):
    locator = searching_model.search.locator
    view = cv2.resize(aamjax.read_image(fish.images[0]), (96, 96))[None]
    scores, _ = aamjax.regression.candidates(locator, view, np.full(2, 96.0))
    cells = np.asarray(cells_of(locator.feature, view))
    windows = np.lib.stride_tricks.sliding_window_view(cells, locator.filters.shape[2:], (1, 2))
    direct = np.einsum("cyxij,tcij->yxt", windows, locator.filters) + locator.biases
    assert scores[0] == pytest.approx(direct.max(), abs=1e-3)


def test_a_block_of_a_small_view_lies_amid_its_cells(searching_model):
    maps = searching_model.search.maps
    side = maps.view.width % 8 + 48
    maps = replace(maps, view=replace(maps.view, width=side, height=side))
    cells, blocks = cell_places(maps), cell_places(maps, 2)
    middles = cells.reshape(len(blocks), 2, -1, 2, 2).mean((1, 3))
    np.testing.assert_allclose(blocks, middles, atol=1e-6)
