import cv2
import numpy as np
import pytest

import aamjax


def film(new_fish, shifts):
    frames = [
        cv2.warpAffine(
            new_fish.images[0], np.float32([[1, 0, x], [0, 1, 0]]), (500, 220), borderMode=1
        )
        for x in shifts
    ]
    return frames, new_fish.shapes[0] + np.array([[[x, 0]] for x in shifts])


@pytest.mark.parametrize(
    "shifts", [range(0, 200, 4), [0, 2, 22, 24, 75, 77]], ids=["glide", "jumps"]
)
def test_an_object_is_followed_far_from_its_first_box(model, new_fish, shifts):
    frames, truth = film(new_fish, shifts)
    fits = aamjax.track(model, frames, new_fish.boxes[0])
    assert aamjax.evaluate(fits.shapes, truth).errors.max() < 0.02


def test_tracking_recovers_after_frames_that_show_nothing(model, new_fish, tmp_path):
    frames, truth = film(new_fish, range(0, 18, 3))
    frames[2], frames[3] = np.random.default_rng(0).random((220, 500)), tmp_path / "gone.png"
    fits = aamjax.track(model, frames, new_fish.boxes[[0, 0]])
    assert (fits.confidence[::2] > 0.5).tolist() == [True, True, False, False, True, True]
    assert aamjax.evaluate(fits.shapes[-2:], truth[[-1, -1]]).mean < 0.02


def test_an_object_is_followed_when_it_faces_the_other_way_or_turns_round(
    searching_model, new_fish
):
    frames, truth = film(new_fish, [0, 3, 6, 9])
    for row in (0, 1):
        frames[row], truth[row, :, 0] = frames[row][:, ::-1], 499 - truth[row, :, 0]
    left, top, right, bottom = new_fish.boxes[0]
    fits = aamjax.track(searching_model, frames, [499 - right, top, 499 - left, bottom])
    assert fits.mirrored.tolist() == [True, True, False, False]
    assert aamjax.evaluate(fits.shapes, truth).errors.max() < 0.03
