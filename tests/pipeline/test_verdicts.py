"""A model must know when it is wrong."""

from dataclasses import replace

import numpy as np
import pytest

import aamjax
from aamjax.construction.calibration import calibrated
from aamjax.construction.verdict import Findings, verdict_on
from aamjax.fitting.confidence import SLOPES, Evidence, rated
from aamjax.numerics import by_rows
from tests.helpers import SMALL

VALIDATING = replace(SMALL, folds=3)


def test_a_calibration_is_honest_on_new_draws_whether_most_fits_are_right_or_few():
    rng = np.random.default_rng(0)

    def draws(count, typical):
        cues = rng.normal(0, 0.6, (count, len(SLOPES)))
        levels = typical * np.exp(cues @ SLOPES + rng.normal(0, 0.3, count))
        misses = levels[:, None] * rng.rayleigh(0.8, (count, 10)) * np.linspace(0.4, 1.6, 10)
        return Evidence(np.ones(count), cues, np.zeros((count, 10))), misses

    for typical in (0.02, 0.045, 0.08):
        calibration, (evidence, misses) = calibrated(*draws(100, typical)), draws(1000, typical)
        confidence, errors = by_rows(rated, calibration, evidence)
        assert confidence.mean() == pytest.approx(np.mean(misses.mean(1) < 0.05), abs=0.06)
        assert np.mean(misses < 2 * errors, 0) == pytest.approx(0.9, abs=0.08)
        assert np.corrcoef(confidence, misses.mean(1))[0, 1] < -0.5


def test_labels_that_the_pictures_cannot_explain_give_low_confidence_and_wide_radii(fish, new_fish):
    rng = np.random.default_rng(0)
    found = []
    for noise in (0, 6):
        labels, truth = (x.shapes + rng.normal(0, noise, x.shapes.shape) for x in (fish, new_fish))
        model = aamjax.train(fish.images, labels, fish.boxes, recipe=VALIDATING)
        found.append(fits := aamjax.fit(model, new_fish.images, new_fish.boxes))
        right = aamjax.evaluate(fits.shapes, truth).within[0.05]
        assert fits.confidence.mean() == pytest.approx(right, abs=0.2)
        assert 0.8 < np.mean(np.linalg.norm(fits.shapes - truth, axis=-1) < 2 * fits.errors) < 0.99
        assert (fits.status == np.where(fits.confidence < 0.5, "doubtful", "ok")).all()
        assert model.about.verdict.worked
    assert found[1].confidence.mean() < 0.3 < 0.9 < found[0].confidence.mean()


def test_one_label_gives_no_fit_a_confidence_that_nothing_has_checked(fish):
    one = aamjax.Labelled(*(part[:1] for part in fish))
    fits = aamjax.construct(fish.images[1:], boxes=fish.boxes[1:], labelled=one, recipe=SMALL).fits
    assert fits.confidence.max() < 0.5
    assert np.mean(np.linalg.norm(fits.shapes - fish.shapes[1:], axis=-1) < 2 * fits.errors) > 0.85


@pytest.mark.parametrize("boxed", [True, False])
def test_shapes_of_another_object_fail_with_low_confidence(fish, new_fish, boxed):
    rng = np.random.default_rng(0)
    shapes = rng.uniform(0, 100, (30, 2)) * [1.5, 1] + rng.normal(0, 2, (20, 30, 2))
    boxes = np.tile([0, 0, 150, 100], (20, 1)) if boxed else None
    with pytest.warns(aamjax.FailedRun, match="--labelled"):
        built = aamjax.construct(fish.images, shapes, fish.boxes, shape_boxes=boxes, recipe=SMALL)
    assert not built.verdict.worked
    assert ("another object" if boxed else "a guess") in built.verdict.text
    for fits in (built.fits, aamjax.fit(built.model, new_fish.images, new_fish.boxes)):
        assert np.median(fits.confidence) < 0.3
        assert "ok" not in fits.status


@pytest.mark.parametrize(
    ("findings", "cause"),
    [
        (Findings(held_out=0.3), "held-out labels are missed"),
        (Findings(held_out=0.02, support=0.05, label_support=1.5), "another object than"),
        (Findings(support=1.5, disagreement=0.3), "never settled"),
        (Findings(support=1, label_support=1, disagreement=0.3), "never settled"),
        (Findings(support=1.2, estimated=True, points=7), "a guess"),
        (Findings(support=0.95, estimated=True), "worked"),
        (Findings(support=0.7, disagreement=0.04), "worked"),
        (Findings(held_out=0.02, support=0.1, label_support=0.1), "worked"),
    ],
)
def test_each_kind_of_failure_is_named(findings, cause):
    verdict = verdict_on(findings, 0.02)
    assert cause in verdict.text
    assert verdict.worked == (cause == "worked")
