import numpy as np
from numpy.testing import assert_allclose

from aamjax.construction.population import Population
from aamjax.construction.selection import implausibility
from aamjax.construction.stages.align import without_drift
from aamjax.construction.stages.anchor import without_offset
from aamjax.pipeline import crop_set
from aamjax.pipeline.crop_set import CropSet
from tests.helpers import moved


def population_of(shape_model, crops):
    starts = np.tile(shape_model.mean * 50 + 60, (len(crops), 1, 1))
    return Population(CropSet(crops), starts, np.zeros(len(crops), bool), shape_model, None, None)


def test_a_drift_that_all_shapes_share_is_removed(shape_model, crops):
    population = population_of(shape_model, crops[0])
    drifted = moved(population.starts + 5 * shape_model.modes[0], 1.2 + 0.1j, 4 - 3j)
    assert_allclose(
        without_drift(population, drifted, ~population.labelled), population.starts, atol=1e-2
    )


def test_an_offset_is_followed_as_far_as_the_labels_agree_on_it(shape_model):
    fits = np.tile(shape_model.mean * 50, (8, 1, 1))
    steady = without_offset(shape_model.mean, 2 * fits, fits, moved(fits, 1, 2))
    assert_allclose(steady, moved(2 * fits, 1, 4), atol=0.1)
    scattered = moved(fits, 1, 0.2 + 3 * np.array([1, -1] * 4)[:, None])
    assert_allclose(without_offset(shape_model.mean, fits, fits, scattered), fits)


def test_lost_fits_are_the_least_plausible(shape_model, crops):
    population = population_of(shape_model, crops[0])
    shapes = moved(population.starts, 1.05)
    shapes[3], shapes[7] = moved(shapes[3], 0.5), shapes[7] + 40 * shape_model.modes[2]
    assert set(np.argsort(implausibility(population, shapes))[-2:]) == {3, 7}


def test_altered_copies_in_a_large_set_share_a_fold(shape_model, crops, monkeypatch):
    monkeypatch.setattr(crop_set, "_MOST_GROUPS", 16)
    population = population_of(
        shape_model, np.concatenate([crops[0], np.roll(crops[0] // 2, 1, -1)])
    )
    folds = population.folds(np.ones(32, bool), 2, np.random.default_rng(0))
    assert folds[:16].tolist() == folds[16:].tolist()
    assert folds.sum() == 16


def test_copies_of_a_picture_share_an_identity(shape_model, crops):
    identities = population_of(shape_model, crops[0][[0, 1, 0, 2]]).crops.identities
    assert identities[0] == identities[2]
    assert len(set(identities)) == 3
