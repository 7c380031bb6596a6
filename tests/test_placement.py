import numpy as np
from numpy.testing import assert_allclose

from aamjax.placement import Crop, Placement, learn_placement, place, to_crop, to_image
from tests.helpers import moved


def test_a_tight_box_is_filled(shape_model):
    shape = shape_model.mean * 50 + 70
    box = np.concatenate([shape.min(0), shape.max(0)])
    assert_allclose(place(shape_model.mean, Placement(), box[None])[0], shape, atol=1e-4)


def test_a_learned_placement_starts_where_the_examples_lie(shape_model):
    corner = np.random.default_rng(0).uniform(0, 99, (20, 2))
    boxes = np.concatenate([corner, corner + 80], 1)
    shapes = place(shape_model.mean, Placement(0.1, 0.3, 0.9, 1.2), boxes)
    given = np.concatenate([boxes[:1] + 500, boxes[1:]])
    learned = learn_placement(shape_model.mean, shapes, given)
    assert_allclose(place(shape_model.mean, learned, boxes), shapes, atol=1e-3)


def test_any_pose_or_mirror_image_lies_upright_in_the_middle_of_its_crop(shape_model):
    mean = shape_model.mean
    crop = Crop.around(mean, 100, 1)
    shapes = np.stack([moved(mean, 30j, 200), moved(mean * [-1, 1], -300 + 9j, 50j)])
    transforms = crop.transforms(mean, shapes)
    expected = mean * 100 + [(crop.width - 1) / 2, (crop.height - 1) / 2]
    assert_allclose(to_crop(transforms, shapes), [expected, expected], atol=1e-2)
    assert_allclose(to_image(transforms, to_crop(transforms, shapes)), shapes, atol=1e-3)
