import dataclasses
import logging

import chex
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import aamjax
from aamjax.construction.sizing import sized_for
from aamjax.construction.survey import survey
from aamjax.pipeline.crop_set import viewer_of
from aamjax.pipeline.supervision import supervise
from tests.helpers import SMALL, error


def build(fish, new_fish, **changes):
    arguments = {"shape_boxes": new_fish.boxes, "recipe": SMALL} | changes
    return aamjax.construct(fish.images, new_fish.shapes, fish.boxes, **arguments)


@pytest.fixture(scope="module")
def built(fish, new_fish):
    return build(fish, new_fish)


def test_boxes_alone_give_landmarks_and_a_model(built, fish, new_fish):
    before = error(aamjax.starting_shapes(built.model, fish.images, fish.boxes), fish.shapes)
    assert error(built.fits.shapes, fish.shapes) < 0.5 * before
    unseen = aamjax.fit(built.model, new_fish.images, new_fish.boxes)
    assert error(unseen.shapes, new_fish.shapes) < 0.5 * before


def test_the_seed_decides_the_result(built, fish, new_fish):
    chex.assert_trees_all_equal(build(fish, new_fish).model, built.model)
    assert not np.array_equal(build(fish, new_fish, seed=1).fits.shapes, built.fits.shapes)


def test_labels_never_move_count_once_and_pull_the_rest_onto_their_convention(
    built, fish, new_fish
):
    # A convention that the boxes know nothing of, which the found shapes must take on.
    truth = fish.shapes + np.array([3.0, 0.0])
    labels = truth[:8].copy()
    labels[0, 4] = np.nan
    labelled = aamjax.Labelled([image.copy() for image in fish.images[:8]], labels)
    fits = build(fish, new_fish, labelled=labelled, placement=built.model.placement).fits
    assert fits.status.tolist() == ["labelled"] * 8 + ["ok"] * 56
    assert_array_equal(fits.shapes[:8], labels)
    assert error(fits.shapes[8:], truth[8:]) < 0.6 * error(built.fits.shapes[8:], truth[8:])
    assert len(supervise(fish.images, fish.boxes, None, None, labelled, None, True).images) == 64


def test_the_placement_is_learned_given_or_estimated_and_the_user_is_told(fish, new_fish, caplog):
    def placement(shape_boxes, given):
        caplog.clear()
        known = supervise(fish.images, fish.boxes, new_fish.shapes, shape_boxes, None, given, True)
        return survey(known, viewer_of(known.images, None), SMALL, 0).placement

    caplog.set_level(logging.INFO, "aamjax")
    assert_allclose(placement(new_fish.boxes, None), [0.05, 0.05, 0.95, 0.95], atol=0.05)
    assert "learned" in caplog.text
    assert placement(new_fish.boxes, (0.2, 0, 1, 1)) == (0.2, 0, 1, 1)
    assert "was given" in caplog.text
    assert_allclose(placement(None, None), placement(new_fish.boxes, None), atol=0.03)


def test_shapes_without_boxes_are_placed_in_loose_lopsided_ones_by_the_edges(
    fish, new_fish, caplog
):
    caplog.set_level(logging.INFO, "aamjax")
    boxes = fish.boxes + np.array([-5, -30, 40, 5])
    fits = aamjax.construct(fish.images, 3 * new_fish.shapes, boxes, recipe=SMALL).fits
    assert "estimated" in caplog.text
    assert error(fits.shapes, fish.shapes) < 0.04


def test_3d_landmarks_make_a_working_model(fish, new_fish):
    flat = (new_fish.shapes - new_fish.shapes.mean(1, keepdims=True)) * [1, -1]
    solid = np.dstack([flat, 0.002 * flat[..., 0] ** 2])
    model = aamjax.construct(fish.images, solid, fish.boxes, recipe=SMALL).model
    assert model.about.examples == 64
    assert error(aamjax.fit(model, new_fish.images, new_fish.boxes).shapes, new_fish.shapes) < 0.035


def test_cross_validation_foretells_the_error_on_new_images(fish, new_fish):
    model = aamjax.train(*fish, recipe=dataclasses.replace(SMALL, folds=3))
    found = aamjax.fit(model, new_fish.images, new_fish.boxes).shapes
    pixels = np.linalg.norm(found - new_fish.shapes, axis=-1).mean()
    assert len(model.about.point_errors) == 22
    assert 0.9 * pixels < np.mean(model.about.point_errors) < 3 * pixels


def test_rounds_stop_when_they_stop_helping_so_more_change_nothing(fish, new_fish):
    def with_at_most(count):
        last = dataclasses.replace(SMALL.stages[-1], rounds=count, settle=0.01)
        stages = (*SMALL.stages[:3], aamjax.Repeat((SMALL.stages[3], last), count, settle=0.01))
        return build(fish, new_fish, recipe=dataclasses.replace(SMALL, stages=stages))

    chex.assert_trees_all_equal(with_at_most(10).model.levels, with_at_most(1000).model.levels)


def test_sizes_follow_the_images():
    small, large = (sized_for(aamjax.recipes.ACCURATE, pixels, 100) for pixels in (60, 900))
    assert small.resolution < large.resolution
    assert small.levels[-1].blend < large.levels[-1].blend
    assert sized_for(aamjax.recipes.ACCURATE, 900, 10**6).resolution == small.resolution


@pytest.mark.parametrize("points", [3, 200])
def test_five_images_of_any_number_of_points_work_with_capped_components(fish, points, caplog):
    caplog.set_level(logging.INFO, "aamjax")
    along = np.linspace(0, 14, points)
    shapes = np.apply_along_axis(lambda x: np.interp(along, np.arange(22), x), 1, fish.shapes)
    model, fits, _, _ = aamjax.construct(
        fish.images[:5], shapes[5:], fish.boxes[:5], shape_boxes=fish.boxes[5:], recipe=SMALL
    )
    assert len(model.levels[0].appearance.basis) == 1
    assert "capped" in caplog.text
    assert error(fits.shapes, shapes[:5]) < 0.12


def test_images_that_cannot_be_used_keep_their_places(fish, new_fish, tmp_path):
    images = [tmp_path / "missing.png", np.zeros((200, 250), np.uint8), *fish.images[2:]]
    fits = build(fish._replace(images=images), new_fish).fits
    assert fits.status[:3].tolist() == ["unreadable", "flat", "ok"]
    assert error(fits.shapes[2:], fish.shapes[2:]) < 0.04


def test_labelled_objects_that_face_the_other_way_are_mirrored_for_learning(fish, new_fish, caplog):
    images, shapes, boxes = list(fish.images), fish.shapes.copy(), fish.boxes.copy()
    for index in range(0, 64, 3):
        last = images[index].shape[1] - 1
        images[index] = images[index][:, ::-1]
        shapes[index, :, 0], boxes[index, ::2] = (
            last - shapes[index, :, 0],
            last - boxes[index, ::2],
        )
    model = aamjax.train(images, shapes, boxes, recipe=SMALL)
    assert "22 of the shapes face the other way" in caplog.text
    assert error(aamjax.fit(model, new_fish.images, new_fish.boxes).shapes, new_fish.shapes) < 0.012


def test_the_papers_recipe_alternates_between_fixed_halves(fish, new_fish):
    paper = aamjax.recipes.PAPER
    stages = [dataclasses.replace(s, rounds=1) if hasattr(s, "rounds") else s for s in paper.stages]
    seen = []
    recipe = dataclasses.replace(paper, stages=tuple(stages))
    model = build(fish, new_fish, recipe=recipe, observe=lambda *round: seen.append(round)).model
    kinds, shapes = zip(*seen, strict=True)
    moved = abs(np.diff(shapes, axis=0)).max((2, 3)) > 0
    assert [kind[0] for kind in kinds] == list("ggggdgggg")
    assert moved[1].sum() == moved[3].sum() == 32  # The second half's fit, and then the cascade.
    assert not (moved[1] & moved[3]).any()
    assert np.linalg.matrix_rank(model.cascade[0].regressors.weights[0]) > 4


def test_too_little_input_is_explained(fish):
    with pytest.raises(aamjax.InputError, match="at least 2 different images"):
        aamjax.construct(fish.images[:1] * 3, fish.shapes, fish.boxes[[0, 0, 0]])
    with pytest.raises(aamjax.InputError, match="example shapes"):
        aamjax.construct(fish.images, boxes=fish.boxes)


def test_the_default_recipe_cuts_the_error_on_real_radiographs_by_60_percent(shared_data):
    lungs, prior = (aamjax.read_labelled(shared_data / "lungs" / x) for x in ("train", "prior"))
    model, fits, _, _ = aamjax.construct(
        lungs.images, prior.shapes, lungs.boxes, shape_boxes=prior.boxes
    )
    before = error(aamjax.starting_shapes(model, lungs.images, lungs.boxes), lungs.shapes)
    assert error(fits.shapes, lungs.shapes) < 0.4 * before


def test_the_accurate_preset_cuts_the_error_of_a_few_boxes(fish):
    images, truth, boxes = (part[:24] for part in fish)
    examples = {"shapes": fish.shapes[24:], "shape_boxes": fish.boxes[24:]}
    model, fits, _, _ = aamjax.construct(images, boxes=boxes, **examples, preset="accurate")
    before = error(aamjax.starting_shapes(model, images, boxes), truth)
    assert error(fits.shapes, truth) < 0.6 * before


def test_a_detectors_placement_is_not_applied_to_whole_images(fish, caplog):
    known = supervise(fish.images, None, fish.shapes, fish.boxes, None, None, False)
    assert np.isnan(known.shape_boxes).all()
    assert "boxes are not used" in caplog.text


def test_a_block_that_is_repeated_learns_what_the_last_copy_left(fish):
    block = dataclasses.replace(SMALL.cascade.blocks[0], noise=(0.02,))
    same, equal = (
        aamjax.train(*fish, recipe=dataclasses.replace(SMALL, cascade=aamjax.CascadePlan(x, 600)))
        for x in ((block, block), (dataclasses.replace(block), block))
    )
    np.testing.assert_allclose(*(x.cascade[1].regressors.weights for x in (same, equal)), atol=1e-5)


def test_labels_are_validated_in_their_own_order_and_from_any_boxes(fish, monkeypatch):
    boxes, boxed = np.where(np.arange(24)[:, None] % 3, fish.boxes[:24], np.nan), []

    def watched(model, images, boxes=None, **options):
        boxed.extend([] if boxes is None else boxes)
        return aamjax.fit(model, images, boxes, **options)

    monkeypatch.setattr("aamjax.pipeline.judging.fit", watched)
    recipe = dataclasses.replace(SMALL, folds=2)
    assert aamjax.train(fish.images[:24], fish.shapes[:24], boxes, recipe=recipe).about.error < 0.05
    assert len(boxed) == 16
