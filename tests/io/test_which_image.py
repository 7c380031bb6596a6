"""Labels go to their own image, and lie on it."""

import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import aamjax
from aamjax import InputError, Record, convert, read_labelled
from aamjax.io import names
from aamjax.io.pairing import pair
from tests.io.samples import SHAPE, coco, deeplabcut, table


def test_the_image_beside_the_file_wins_over_a_namesake(put):
    own, _ = put("labeled-data/v1/img0.png"), put("other_video/img0.png")
    path = put(own.with_name("CollectedData_me.csv"), deeplabcut(own))
    assert read_labelled(path, images="other_video").images == [own]
    with pytest.raises(InputError, match="folder named v1"):
        read_labelled(put("moved/a.csv", deeplabcut(own)), images="other_video")
    assert read_labelled(put("labeled-data/v1/a.csv", table("C:/x/img0.png")), None, "other_video")[
        0
    ] == [own]


def test_a_doubtful_match_is_refused(put):
    put("photos/day1/a.png"), put("photos/day2/a.png"), put("photos/b.png")
    with pytest.raises(InputError, match=r"could mean day1/a\.png or day2/a\.png"):
        read_labelled(put("x/a.csv", table("a.png")), images="photos")
    with pytest.raises(InputError, match=r"could be left/b\.png or right/b\.png"):
        read_labelled(put("x/b.csv", table("left/b.png", "right/b.png")), images="photos")


def test_a_corrected_fit_stays_with_the_images_that_were_fitted(put):
    own, _ = put("batch2/a.png"), put("batch1/a.png")
    aamjax.write_annotations("a.csv", [Record("a.png", SHAPE, status="ok", image=own)])
    Path("a.csv").write_text(Path("a.csv").read_text().replace("93.0000", "90"))
    assert read_labelled("a.csv", images="batch1").images == [own.absolute()]


def test_matching_takes_as_long_for_each_name_however_many_there_are(monkeypatch):
    calls, spelling = [], names._spelling
    monkeypatch.setattr(names, "_spelling", lambda *x: calls.append(x) or spelling(*x))
    for count in (100, 1000):
        own, shapes = [f"spec{n}/dorsal.jpg" for n in range(count)], np.zeros((count, 3, 2))
        rows = pair(own, shapes, [f"photos/{name}" for name in own[::-1]], shapes)
        assert rows.tolist() == list(range(count))[::-1]
        assert count < len(calls) < 12 * count
        calls.clear()


def test_labels_of_another_size_of_picture_are_refused(put):
    put("a.png", (60, 40)), put("b.png", (60, 40))
    with pytest.raises(InputError, match=r"120x80, but a\.png is 60x40"):
        read_labelled(put("a.json", coco({}, {})))
    with pytest.raises(InputError, match="do not lie on"):
        read_labelled(put("a.csv", table("a.png", "b.png", shape=SHAPE * 3)))
    with pytest.raises(InputError, match="in pixels"):
        read_labelled(put("b.csv", table("a.png", "b.png", shape=SHAPE / 100)))


@pytest.mark.parametrize("marker", [(0, 0), (-999, -999), (9999, 9999), (-9, -9), (5555, 12)])
def test_a_marker_is_never_a_position(put, marker):
    put("a.png")
    shapes = read_labelled(put("a.csv", table("a.png", shape=np.vstack([SHAPE[:3], marker]))))[1]
    assert_array_equal(shapes[0], [*SHAPE[:3], [np.nan] * 2])


def test_an_unlikely_point_is_not_a_label(put):
    put("a.png"), put("7.png")
    scored = coco({"keypoints": np.c_[SHAPE, [0.9, 0.8, 0.7, 0.001]].ravel().tolist()})
    head = f"scorer\nbodyparts,{','.join('aaabbbcccddd')}\ncoords{',x,y,likelihood' * 4}\n"
    row = ",".join(map(str, scored["annotations"][0]["keypoints"]))
    for path in (put("a.json", scored), put("a.csv", f"{head}7,{row}\n")):
        assert_array_equal(read_labelled(path).shapes[0], [*SHAPE[:3], [np.nan] * 2])


def test_each_tools_treatment_of_exif_is_followed(put):
    """The picture is stored 120 wide, and shown 80 wide."""
    put("a.png", orientation=6)
    upright = np.c_[79 - SHAPE[:, 1], SHAPE[:, 0]]
    parts = "".join(f"<part name='{n}' x='{x:g}' y='{y:g}'/>" for n, (x, y) in enumerate(SHAPE))
    box = f"<box top='15' left='5' width='91' height='51'>{parts}</box>"
    dlib = put("a.xml", f"<dataset><images><image file='a.png'>{box}</image></images></dataset>")
    rows = "".join(f"a.png,{x},{y}\n" for x, y in SHAPE)
    for path in (dlib, put("a.json", coco({})), put("Results.csv", f"Label,X,Y\n{rows}")):
        assert_array_equal(read_labelled(path).shapes[0], upright)
    assert aamjax.read_objects(".", dlib).boxes.tolist() == [[14, 5, 64, 95]]

    convert(dlib, "ours.csv")
    assert_array_equal(read_labelled("ours.csv").shapes[0], upright)
    convert("ours.csv", "back.xml")
    (back,) = aamjax.read_annotations("back.xml").records
    assert (back.points.tolist(), back.box) == (SHAPE.tolist(), (5, 15, 95, 65))


def test_images_on_another_drive_get_absolute_names(put, monkeypatch):
    def on_windows(path, start):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    image = put("photos/a.png")
    monkeypatch.setattr(os.path, "relpath", on_windows)
    convert(put("a.csv", table("a.png")), "out.xml", "photos")
    assert aamjax.read_annotations("out.xml").records[0].name == image.absolute().as_posix()


def test_kinds_of_image_that_are_not_read_are_named(put, caplog):
    put("photos/day2/c.dcm", b""), put("photos/day2/b.heic", b"")
    with pytest.raises(InputError, match=r"c\.dcm is DICOM, which is not read"):
        aamjax.read_objects("photos")
    put("photos/day1/a.png")
    assert aamjax.read_objects("photos").names == ["day1/a.png"]
    assert "2 files are not read" in caplog.text


def test_a_receipt_is_believed_only_of_its_own_file(put):
    own, other = put("batch1/a.png"), put("batch2/a.png")
    convert(put("batch1/labels.csv", table("a.png")), "a.csv")
    assert read_labelled("a.csv", images="batch2").images == [own.absolute()]
    put("a.csv", table("a.png", shape=SHAPE + 2))
    assert read_labelled("a.csv", images="batch2").images == [other]
