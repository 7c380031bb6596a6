import csv

import cv2
import numpy as np
import pytest

import aamjax
from aamjax.pipeline import fit as fit_module

STEP = np.array([2, 0])


@pytest.fixture(scope="module")
def truth(folder, new_fish):
    """A fish that swims to the right, in swim.avi."""
    picture = np.atleast_3d(new_fish.images[0]) * np.ones(3, np.uint8)
    picture = picture[: len(picture) // 2 * 2, : picture.shape[1] // 2 * 2]
    size = picture.shape[1::-1]
    video = cv2.VideoWriter(str(folder / "swim.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 25, size)
    for frame in range(6):
        video.write(np.roll(picture, frame * STEP[0], 1))
    video.release()
    return new_fish.shapes[0] + np.arange(6)[:, None, None] * STEP


def test_a_video_is_tracked_from_its_first_box_and_reviewed(run, folder, truth, new_fish):
    aamjax.write_boxes(folder / "first.csv", ["swim.avi"] * 2, new_fish.boxes[[0, 0]])
    for out in ("swim.csv", "swim.tps"):
        run(f"fit --model fish.aam --images swim.avi --boxes first.csv --track --out {out}")
        run(f"report --fitted {out} --images swim.avi --out swim.html")
        assert "swim_000005.png" in (folder / "swim.html").read_text()
    rows = list(csv.DictReader((folder / "swim.csv").read_text().splitlines()))
    assert [(x["image"], x["frame"], x["id"]) for x in rows] == [
        ("swim.avi", str(frame), f"object{n}") for frame in range(6) for n in (1, 2)
    ]
    assert (
        aamjax.evaluate(aamjax.read_landmarks(folder / "swim.csv").shapes[::2], truth).mean < 0.02
    )


def test_boxes_choose_a_videos_frames(run, folder, truth, new_fish):
    rows = [[frame, *new_fish.boxes[0] + frame * np.tile(STEP, 2)] for frame in (4, 1, 9)]
    lines = ["frame,x_min,y_min,x_max,y_max", *(",".join(map(str, row)) for row in rows)]
    line = "fit --model fish.aam --images swim.avi --boxes frames.csv --out some.csv"
    (folder / "frames.csv").write_text("\n".join(lines))
    assert "line 4: swim.avi has frames 0 to 5" in run(line, 1).err
    (folder / "frames.csv").write_text("\n".join(lines[:3]))
    run(line)
    names, shapes, _ = aamjax.read_landmarks(folder / "some.csv")
    assert names == ["swim_000001.png", "swim_000004.png"]
    assert aamjax.evaluate(shapes, truth[[1, 4]]).mean < 0.02


def test_only_a_few_frames_are_held_at_once(folder, truth, model, new_fish, monkeypatch):
    video = aamjax.read_video(folder / "swim.avi").chosen(sorted([*range(6)] * 12))
    monkeypatch.setattr(fit_module, "_BYTES_A_PART", 1)
    parts = aamjax.fit_stream(model, video, new_fish.boxes[[0] * 72])
    assert [len(part.shapes) for part in parts] == [32, 32, 8]


def test_a_file_that_is_no_video_is_refused(run, folder):
    (folder / "broken.mp4").write_bytes(b"not a film")
    assert (
        "cannot be read as a video"
        in run("fit --model fish.aam --images broken.mp4 --out b.csv", 1).err
    )


def test_another_videos_frames_are_not_this_ones(run, folder, truth):
    aamjax.write_annotations(
        folder / "v2.csv", [aamjax.Record("labeled-data/v2/img1.png", truth[1])]
    )
    line = "fit --model fish.aam --images swim.avi --initial v2.csv --out v.csv"
    assert "No starting shape is of swim.avi" in run(line, 1).err
