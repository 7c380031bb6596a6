import csv
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import aamjax
from aamjax import InputError, read_labelled, read_landmarks, read_objects, write_landmark_csv
from aamjax.io.folders import ImageFolder
from aamjax.io.names import NameIndex
from aamjax.io.pairing import pair, pair_with_boxes

SHAPE = np.array([[0, 1.5], [9, 19], [29, 79]])
PTS = "version: 1\nn_points: 3\n{\n1 2.5\n10 20\n30 80\n}\n"


@pytest.mark.parametrize(
    "text",
    [
        PTS,
        PTS.replace("\n", "\r\n").upper(),
        "1 2.5\n\n10\t20\n30 80",
        "1 2,5\n10 20\n30 80\n",
        "1,2.5\n10, 20\n30;80",
    ],
)
def test_pts_files_count_from_one(tmp_path, text):
    (tmp_path / "a.PTS").write_bytes(text.encode())
    (tmp_path / "._a.pts").write_bytes(b"\x00\xff")
    assert_array_equal(read_landmarks(tmp_path).shapes, [SHAPE])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PTS.replace(": 3", ": 4"), "declares 4 points but has 3"),
        ("1 1\n2 5\n3 1\n4 4\n", "has 4 points"),
        ("0 0\n0 0\n0 0\n", "all its points are missing"),
        ("5 6\n5 6\n5 6\n", "all its points are in one place"),
        ("1 1\n2 5 7\n3 1\n", "line 2"),
        ("", "has 0 points"),
    ],
)
def test_the_bad_file_among_good_ones_is_left_out_and_named(tmp_path, caplog, text, message):
    for name, content in {"a": PTS, "odd": text, "z": PTS}.items():
        (tmp_path / f"{name}.pts").write_text(content)
    assert read_landmarks(tmp_path).names == ["a", "z"]
    assert re.search(rf"Left out: .*odd\.pts.*{message}", caplog.text)


def test_a_missing_point_never_becomes_a_place(tmp_path):
    (tmp_path / "a.pts").write_text("1 2.5\n10 20\n30 80\n-1 -1\nnan nan\n-4 -1\n")
    expected = [*SHAPE, [np.nan] * 2, [np.nan] * 2, [-5, -2]]
    assert_array_equal(read_landmarks(tmp_path).shapes[0], expected)


@pytest.mark.parametrize(("name", "extra"), [("a", ""), ("other", "\t0\t0\t0")])
def test_asf_fractions_land_on_the_same_pixel(tmp_path, name, extra):
    Image.new("L", (40, 100)).save(tmp_path / "a.png")
    rows = [f"0 0 {x} {y} 0 0 0{extra}" for x, y in (SHAPE + 0.5) / [40, 100]]
    host = "wrong.bmp" if name == "a" else "C:\\data\\a.bmp"
    (tmp_path / f"{name}.asf").write_text("\n".join(["# IMM", "3", "", *rows, "#", host]))
    names, shapes, _ = read_landmarks(tmp_path)
    assert names == ["a.png"]
    assert_allclose(shapes[0], SHAPE, atol=1e-9)


def test_csv_keeps_names_as_text_and_gaps_as_gaps(tmp_path):
    names = ["=SUM(A1).jpg", "'=x.jpg", 'é & <b>, "c".jpg', "-1.jpg", "lost.jpg"]
    shapes = np.stack([SHAPE] * 4 + [SHAPE * np.nan])
    write_landmark_csv(tmp_path / "a.csv", names, shapes, ["ok"] * 5, np.ones(5))
    rows = list(csv.reader((tmp_path / "a.csv").read_text("utf-8").splitlines()))
    assert rows[0][:5] == ["image", "status", "confidence", "x0", "y0"]
    assert not any(row[0][0] in "=-" for row in rows)
    assert rows[-1][3:9] == [""] * 6
    back = read_landmarks(tmp_path / "a.csv")
    assert back.names == names[:4]
    assert_array_equal(back.shapes, shapes[:4])


def test_csv_columns_are_found_by_name_and_ordered_by_number(tmp_path):
    (tmp_path / "a.csv").write_text("Y10;X10;x2;y2;Image;x_1;y_1\n79;29;9;19;a.jpg;0;1,5\n")
    assert_array_equal(read_landmarks(tmp_path / "a.csv").shapes, [SHAPE])


def test_each_shape_gets_the_nearest_box_of_its_image(tmp_path):
    Image.new("L", (400, 300)).save(tmp_path / "A.JPG")
    write_landmark_csv(
        tmp_path / "l.csv", ["a.jpg"] * 2, np.stack([SHAPE + 200, SHAPE]), "ab", [1, 1]
    )
    boxes = [[0, 0, 30, 80], [100, 100, 130, 180], [200, 200, 230, 280]]
    rows = "".join("A.JPG,{},{},{},{}\n".format(*box) for box in boxes)
    (tmp_path / "Boxes.CSV").write_text("image,x_min,y_min,x_max,y_max\n" + rows)
    labelled = read_labelled(tmp_path / "l.csv")
    assert labelled.images == [tmp_path / "A.JPG"] * 2
    assert labelled.boxes.tolist() == [boxes[2], boxes[0]]


def test_a_folder_from_a_mac_gives_every_image_and_nothing_hidden(tmp_path):
    for name in ("A.JPG", "b.jpeg", "._A.JPG", ".DS_Store", "notes.txt"):
        (tmp_path / name).touch()
    assert read_objects(tmp_path).names == ["A.JPG", "b.jpeg"]


def test_names_are_matched_loosely_only_where_that_is_safe():
    index = NameIndex(["a.jpg", "a.png", "cafe\u0301.jpg", "day1/x.jpg"])
    assert [index.find(n) for n in ("a.png", "CAFÉ", "x.jpg", "day2/x.jpg")] == [[1], [2], [3], []]
    with pytest.raises(InputError, match=r"could mean a\.jpg or a\.png"):
        index.find("a")


def test_published_files_are_read(shared_data):
    imm = read_labelled(shared_data / "imm")
    assert imm.shapes.shape == (120, 73, 2)
    assert_allclose(imm.shapes[0, 0], [0.31251052 * 800 - 0.5, 0.37090045 * 600 - 0.5])
    assert read_landmarks(shared_data / "originals").shapes.shape == (4, 68, 2)


def test_failed_fits_and_markers_are_not_taken_for_labels(tmp_path):
    shapes = np.stack([np.vstack([SHAPE, [-1, -1]])] * 2)
    write_landmark_csv(tmp_path / "a.csv", ["a", "b"], shapes, ["diverged", "ok"], [0, 1])
    names, found, _ = read_landmarks(tmp_path / "a.csv")
    assert names == ["b"]
    assert_array_equal(found[0], [*SHAPE, [np.nan, np.nan]])


def test_another_objects_box_is_not_given_to_a_shape():
    boxes = np.array([[300.0, 0, 330, 80], [0, 0, 30, 80]])
    assert pair_with_boxes("ab", np.stack([SHAPE] * 2), "ab", boxes).tolist() == [-1, 1]


def test_two_folders_cannot_claim_one_truth():
    with pytest.raises(InputError, match="could mean s1/a or s2/a"):
        pair(["s1/a", "s2/a"], np.stack([SHAPE] * 2), ["a"], SHAPE[None])


def test_files_in_subfolders_are_found_in_any_letter_case(tmp_path):
    (tmp_path / "day").mkdir()
    (tmp_path / "day/a.jpg").touch()
    assert ImageFolder(tmp_path).locate(["day/A.JPG", "day/a"]) == {
        "day/A.JPG": "day/a.jpg",
        "day/a": "day/a.jpg",
    }


def test_subfolders_are_read_and_a_missing_image_is_not_taken_from_another(tmp_path):
    for name in ("a.jpg", "day1/a.jpg", "day2/b.webp", ".git/c.jpg", "m.aam.start.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert read_objects(tmp_path).names == ["a.jpg", "day1/a.jpg", "day2/b.webp"]
    found = [ImageFolder(tmp_path).find(x) for x in ("day2/a.jpg", "b.webp", "C:/x/day2/b.webp")]
    assert found == [None, "day2/b.webp", "day2/b.webp"]


def test_every_bad_file_is_named_at_once(tmp_path, caplog):
    for name, text in {"a": PTS, "b": "1 x\n", "c": PTS, "d": PTS.replace(": 3", ": 9")}.items():
        (tmp_path / f"{name}.pts").write_text(text)
    assert read_landmarks(tmp_path).names == ["a", "c"]
    assert re.search(r"(?s)b\.pts.*d\.pts", caplog.text)
    for name in "ac":
        (tmp_path / f"{name}.pts").unlink()
    with pytest.raises(InputError, match=r"(?s)b\.pts.*d\.pts"):
        read_landmarks(tmp_path)


def test_y_up_turns_a_tables_boxes_too_whatever_other_columns_it_has(put):
    put("a.png", (120, 80))
    header = "image,status,x0,y0,x1,y1,x2,y2,x_min,y_min,x_max,y_max"
    path = put("up.csv", f"{header}\na.png,adult,10,9,50,9,30,29,5,4,55,39\n")
    _, shapes, boxes = aamjax.read_labelled(path, y_up=True)
    assert (shapes[0, :, 1].tolist(), boxes.tolist()) == ([70, 70, 50], [[5, 40, 55, 75]])


def test_boxes_find_their_images_where_the_labels_do(put):
    put("photos/a.png", (120, 80))
    path = put("marks/labels.csv", "image,x0,y0,x1,y1,x2,y2\na.png,40,30,80,30,60,50\n")
    put("yolo/a.txt", "0 0.5 0.5 0.5 0.5\n")
    boxes = aamjax.read_labelled(path, "yolo", "photos").boxes
    assert np.ptp(boxes.reshape(2, 2), axis=0).tolist() == [60, 40]
