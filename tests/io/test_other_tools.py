"""What other tools really write is read, and what we write is what they read."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose, assert_array_equal

import aamjax
from aamjax import InputError, Record, convert, read_annotations, read_labelled, read_landmarks
from tests.io.samples import NAMES, SHAPE, cells, clicks, coco, deeplabcut, labelme, table, tps


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xlsx", b"PK\3\4", "workbook.*Save the sheet as CSV"),
        ("CollectedData_me.h5", b"\x89HDF", "HDF5.*CSV"),
        ("a.slp", b"\x89HDF", "SLEAP"),
        (
            "a.json",
            [{"image_id": 1, "keypoints": [1, 2, 2]}],
            "results list, which names no images",
        ),
        ("a.json", {"markups": []}, "3D Slicer"),
        ("a.xml", "<annotation><object/></annotation>", "Pascal VOC"),
        ("a.csv", " ,X,Y\n1,3,4\n", "Display label"),
        ("a.csv", "image,nose_x,nose_y,ear_x,ear_y,hip_x\n", "no column hip_y"),
        ("a.csv", "image,x_min,y_min,x_max,y_max\na,,1,9,9\nb,1,1,9,9\n", "line 2.*incomplete"),
        ("a.txt", "0 .5 .5 .9 .9 .1 .2 .3 .4 .5 .6\n", "points or an outline"),
    ],
)
def test_what_is_not_read_is_named_with_the_way_out(put, name, content, message):
    with pytest.raises(InputError, match=message):
        convert(put(name, content), "out.csv")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", coco({}, {"image_id": 7}), "annotation 10 has image_id 7, which is not among"),
        (
            "a.json",
            coco({}, {"keypoints": [1, 2, 2, 9, 9, 2] + [0] * 6}),
            "10: it has fewer than 3",
        ),
        ("a.json", coco({}, {"keypoints": "lost"}), "annotation 10"),
        ("a.json", coco({}, {"iscrowd": 1}), "annotation 10 is a crowd"),
        ("a.csv", table("a.png") + "b.png,1,2,3,4\n", "line 3 has too few cells"),
        ("a.csv", deeplabcut("a.png") + "b.png,1,2,3,4\n", "line 5 has too few cells"),
        ("a.csv", table("a.png", "gone.png"), "line 3: the image gone.png is not in"),
        ("a.tps", tps("IMAGE=a.png") + "LM=4\n1 2\nIMAGE=b.png\n", "declares 4 points but has 1"),
    ],
)
def test_one_unusable_record_is_left_out_and_named(put, caplog, name, content, message):
    put("a.png"), put("b.png")
    images, shapes, _ = read_labelled(put(name, content))
    assert (images, shapes.tolist()) == ([Path("a.png")], [SHAPE.tolist()])
    assert message in caplog.text


def test_a_row_without_a_box_is_left_out_and_named(put, caplog):
    assert convert(put("a.csv", "image,x,y,width,height\na,5,6,70,40\nb,,,,\n"), "out.csv") == 1
    assert "line 3: the box is empty" in caplog.text


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
def test_an_accented_name_is_found_in_each_usual_encoding(put, encoding):
    image = put("piñón.png")
    assert read_labelled(put("a.tps", tps("IMAGE=piñón.png").encode(encoding))).images == [image]


def test_dlib_declares_one_encoding_and_writes_another(put):
    parts = "".join(f"<part name='{n}' x='{x}' y='{y}'/>" for n, (x, y) in enumerate(SHAPE))
    box = f"<box top='5' left='5' width='99' height='70'>{parts}</box>"
    text = f"<dataset><images><image file='é.png'>{box}</image></images></dataset>"
    image, path = put("é.png"), put("a.xml", f"<?xml version='1.0' encoding='ISO-8859-1'?>{text}")
    assert read_labelled(path).images == [image]


def test_classes_of_boxes_are_never_mixed_unasked(put):
    bare = {"keypoints": []}
    path = put("a.json", coco(bare, bare | {"category_id": 2}, categories=("fish", "ruler")))
    for read in (aamjax.read_boxes, lambda path: convert(path, "out.csv")):
        with pytest.raises(InputError, match=r"fish, ruler.*--category"):
            read(path)
    assert aamjax.read_boxes(path, category="Ruler").names == ["b.png"]
    assert convert(path, "out.csv", category="all") == 2
    assert aamjax.read_boxes("out.csv", category="fish").names == ["a.png"]


def test_categories_with_the_same_landmarks_are_one_kind(put):
    convert(put("a.json", coco({}, {"category_id": 2}, categories=("male", "female"))), "out.csv")
    assert [x.category for x in read_annotations("out.csv").records] == ["male", "female"]


def test_coco_comes_back_as_it_was_and_says_what_csv_loses(put, caplog):
    document = coco({"keypoints": np.c_[SHAPE, [1, 2, 1, 2]].ravel().tolist(), "area": 7}, {})
    document["annotations"].pop()
    convert(put("a.json", document), "b.json")
    back = json.loads(Path("b.json").read_text())
    assert back["annotations"][0].items() >= document["annotations"][0].items()
    assert (back["images"], back["categories"]) == (document["images"], document["categories"])
    assert not caplog.text
    convert("a.json", "b.csv")
    assert "COCO's own IDs" in caplog.text


@pytest.mark.parametrize("lines", ["CURVES=1", "OUTLINES=1"])
def test_curves_are_no_landmarks_and_never_vanish_unsaid(put, caplog, lines):
    put("a.png")
    curve = f"{lines}\nPOINTS=2\n1 2\n3 4\nIMAGE=a.png"
    with pytest.raises(InputError, match="only curves"):
        read_labelled(put("a.tps", f"LM=0\n{curve}"))
    convert(put("b.tps", tps(curve)), "out.csv")
    assert "curves, outlines" in caplog.text


def test_an_id_names_the_image_unless_it_only_counts(put):
    put("a.png"), put("0.png")
    assert read_labelled(put("a.tps", tps("SCALE=0.1\nID=a.png"))).images == [Path("a.png")]
    with pytest.raises(InputError, match="IMAGE="):
        read_labelled(put("b.tps", tps("ID=0", "ID=1")))


def as_geomorph_reads(path):
    """Each specimen's first lines that mention these words, and its count of coordinates."""
    lines = [x for x in Path(path).read_text().splitlines() if "COMMENT=" not in x]
    starts = [n for n, line in enumerate(lines) if "LM=" in line]
    return [
        (*(next((x for x in own if word in x), None) for word in ("ID", "IMAGE", "SCALE")),
         sum("=" not in x for x in own))
        for own in (lines[a:b] for a, b in zip(starts, [*starts[1:], None], strict=True))
    ]  # fmt: skip


def test_geomorph_finds_each_value_and_is_warned_of(put, caplog):
    curved = "CURVES=1\nPOINTS=2\n1 2\n3 4\nIMAGE=CICHLID.png\nID=7\nSCALE=0.5"
    convert(put("a.tps", tps(curved, "IMAGE=b.png")), "b.tps")
    assert as_geomorph_reads("b.tps") == [
        ("ID=7", "IMAGE=CICHLID.png", "SCALE=0.5", 6),
        ("ID=0", "IMAGE=b.png", None, 6),
    ]
    assert "only 1 of 2 specimens have a SCALE" in caplog.text
    assert "1 of 2 specimens have no CURVES" in caplog.text


def as_deeplabcut_reads(path):
    pandas, head = pytest.importorskip("pandas"), Path(path).read_text().splitlines()[:5]
    index = [0, 1, 2] if head[-1].startswith("labeled-data,") else 0
    return pandas.read_csv(path, index_col=index, header=[*range(3 + ("individuals" in head[1]))])


def test_deeplabcut_finds_its_scorer_and_its_frames(put):
    frames = [put(f"labeled-data/v1/img{n}.png") for n in range(2)]
    out = frames[0].with_name("CollectedData_jo.csv")
    convert(put("a.csv", deeplabcut("img0.png", "img1.png")), out, out.parent)
    found = as_deeplabcut_reads(out)
    assert found.index.tolist() == [frame.parts for frame in frames]
    assert found["jo", "ear", "x"].tolist() == [93, 93]


def test_several_animals_are_written_as_several(put):
    owners = ["m1"] * 8 + ["m2"] * 8 + ["single"] * 2
    parts = [name for name in (*NAMES, *NAMES, "feeder") for _ in "xy"]
    text = f"scorer\nindividuals,{','.join(owners)}\nbodyparts,{','.join(parts)}\n"
    text += f"coords{',x,y' * 9}\na.png,{cells()},{cells(SHAPE + 3)},5,6\n"
    convert(put("a.csv", text), "ours.csv")
    convert("ours.csv", "CollectedData_jo.csv")
    (row,) = as_deeplabcut_reads("CollectedData_jo.csv")["jo"].to_dict("records")
    assert [row["m1", "ear", "x"], row["m2", "ear", "x"], row["single", "feeder", "y"]] == [
        93,
        96,
        6,
    ]
    convert(put("b.csv", table("a.png", "a.png", "b.png")), "CollectedData_b.csv")
    assert as_deeplabcut_reads("CollectedData_b.csv").shape == (2, 16)


@pytest.mark.parametrize("given", [".", "labeled-data", "config.yaml"])
def test_a_deeplabcut_project_is_read_whole(put, given):
    put("config.yaml", "scorer: me\n")
    frames = [put(f"labeled-data/{video}/img0.png") for video in ("v1", "v2")]
    for frame, step in zip(frames, (1, -1), strict=True):
        text = deeplabcut(frame, names=NAMES[::step], shape=SHAPE[::step])
        put(frame.with_name("CollectedData_me.csv"), text)
    put("training-datasets/0/CollectedData_me.csv", deeplabcut(*frames))
    put("labeled-data/v1_labeled/img0_bodypart.png")
    images, shapes, _ = read_labelled(given)
    assert (images, shapes.tolist()) == (frames, [SHAPE.tolist()] * 2)
    assert aamjax.read_objects("labeled-data").images == frames


def test_labelme_points_are_matched_by_name_and_grouped(put, caplog):
    put("a.json", labelme("a.png", *clicks(), ("fin", [[1, 1], [5, 5], [9, 1]], None)))
    put("b.json", labelme("b.png", *clicks(NAMES[:0:-1], SHAPE[:0:-1])))
    put("c.json", labelme("c.png", *clicks(group=1), *clicks(shape=SHAPE + 2, group=2)))
    put("d.json", labelme("d.png", *clicks(("noes", *NAMES[1:]))))
    left, right = ([[x, 0], [x + 59, 79]] for x in (0, 60))
    boxed = [("fish", left, None), ("fish", right, None), *clicks(shape=SHAPE / 2)]
    put("e.json", labelme("e.png", *boxed, *clicks(shape=SHAPE / 2 + [60, 0])))
    names, shapes, _ = read_landmarks(".")
    assert names == ["a.png", "b.png", "c.png", "c.png", "e.png", "e.png"]
    gapped = np.vstack([[np.nan] * 2, SHAPE[1:]])
    assert_array_equal(shapes, [SHAPE, gapped, SHAPE, SHAPE + 2, SHAPE / 2, SHAPE / 2 + [60, 0]])
    assert "the polygon fin" in caplog.text
    assert "d.json alone has a point named noes" in caplog.text


def test_names_that_partly_agree_are_an_error(put):
    for video, first in (("v1", "nose"), ("v2", "snout")):
        text = deeplabcut("a.png", "b.png", names=(first, *NAMES[1:]))
        put(f"labeled-data/{video}/CollectedData_me.csv", text)
    with pytest.raises(InputError, match=r"partly agree.*nose.*snout"):
        read_landmarks("labeled-data")


def test_cvats_tracks_are_animals_in_frames(put):
    points = ";".join(f"{x},{y}" for x, y in SHAPE)
    shapes = "".join(
        f'<points frame="{n}" outside="{n // 2}" points="{points}"/>' for n in range(3)
    )
    text = (
        f'<meta><task><source>v.mp4</source></task></meta><track id="4" label="f">{shapes}</track>'
    )
    records = read_annotations(put("a.xml", f"<annotations>{text}</annotations>")).records
    assert [(x.name, x.frame, x.id) for x in records] == [("v.mp4", n, "4") for n in range(2)]
    assert_array_equal(records[1].points, SHAPE)


def test_yolo_is_written_where_ultralytics_looks_and_is_read_back(put):
    image, outside = put("set/images/train/a.png"), SHAPE + np.array([30, 0])
    records = [Record("train/a.png", x, point_names=NAMES) for x in (SHAPE, outside)]
    aamjax.write_annotations("a.csv", records)
    convert("a.csv", "set/labels", "set/images", format="yolo")
    rows = np.loadtxt("set/labels/train/a.txt")
    assert_allclose(rows[0, 5:].reshape(4, 3), np.c_[SHAPE / [120, 80], [2] * 4], atol=1e-6)
    assert rows[1, 8:11].tolist() == [0, 0, 0]
    assert yaml.safe_load(Path("set/labels/data.yaml").read_text())["kpt_shape"] == [4, 3]
    for given in ("set", "set/labels", "set/labels/train/a.txt"):
        images, shapes, _ = read_labelled(given)
        assert images == [image] * 2
        assert_allclose(shapes[0], SHAPE, atol=1e-3)
    assert read_annotations("set").records[0].point_names == NAMES


def test_yolo_without_visibilities_follows_its_description(put):
    put("images/a.png"), put("data.yaml", "kpt_shape: [3, 2]\nnames: [fish]\n")
    put("labels/a.txt", "0 .5 .5 .5 .5 .1 .25 .5 .5 .75 .1\n"), put("labels/classes.txt", "fish\n")
    (record,) = read_annotations("data.yaml").records
    assert (record.category, record.box) == ("fish", (30, 20, 90, 60))
    assert record.points.tolist() == [[12, 20], [60, 40], [90, 8]]


def test_other_columns_are_kept_or_named(put, caplog):
    put("a.png")
    convert(put("a.csv", f"sex,mass,{table()}=f,-1.5,a.png,{cells()}\n"), "b.csv")
    assert Path("b.csv").read_text().endswith(",'=f,-1.5\n")
    convert("b.csv", "b.tps")
    assert "left out: sex; mass" in caplog.text


@pytest.mark.parametrize("name", ["out.nts", "out.xlsx", "out.txt", "out.dat"])
def test_a_suffix_that_we_cannot_write_is_refused(put, name):
    with pytest.raises(InputError, match="--format"):
        convert(put("a.csv", table("a.png")), name)
    assert not Path(name).exists()


def test_yolos_classes_keep_their_numbers(put):
    put("images/test.png"), put("images/b.png")
    put("data.yaml", "kpt_shape: [3, 2]\nnames: [cat, dog]\nflip_idx: [1, 0, 2]\n")
    put("labels/test.txt", "1 .5 .5 .5 .5 .1 .25 .5 .5 .75 .1\n")
    Path("data.yaml").rename("labels/data.yaml")
    convert("labels", "other/labels", "images", format="yolo")
    convert(
        put("b.csv", f"category,{table()}fox,b.png,{cells()}"),
        "other/labels",
        "images",
        format="yolo",
    )
    assert [Path(f"other/labels/{x}.txt").read_text()[0] for x in ("test", "b")] == ["1", "2"]
    document = yaml.safe_load(Path("other/labels/data.yaml").read_text())
    assert (document["names"], document["flip_idx"]) == ({0: "cat", 1: "dog", 2: "fox"}, [1, 0, 2])


@pytest.mark.parametrize(
    "text",
    [
        "image,x0,y0,v0,x1,y1,x2,y2\na.png,1,2,0,3,4,5,7",
        "image,x_a,y_a,score_a,x_b,y_b,x_c,y_c\na.png,1,2,0.001,3,4,5,7",
        "image,x1,y1,x2,y2,a_x,a_y,a_visible,b_x,b_y,c_x,c_y\na.png,0,0,9,9,1,2,False,3,4,5,7",
        "image,animal,x,y,visibility\na.png,m,1,2,no\na.png,m,3,4,yes\na.png,m,5,7,\na.png,f,8,9,1",
        "Label,X,Y,Slice\na.tif:1,0,0,1\na.tif:1,3,4,1\na.tif:1,5,7,1\na.tif:2,8,9,2",
    ],
)
def test_tables_keep_hidden_points_boxes_and_other_objects_out_of_a_shape(put, text):
    first = read_annotations(put("a.csv", text)).records[0]
    assert_array_equal(first.points, [[np.nan] * 2, [3, 4], [5, 7]])


def test_each_label_of_a_mixed_folder_is_read_once_or_named(put, caplog):
    (
        put("drawn/a.json", labelme("a.png", *clicks())),
        put("drawn/b.json", labelme("b.png", *clicks())),
    )
    convert("drawn", "drawn/all.json")
    assert read_landmarks("drawn").names == ["a.png", "b.png"]
    put("drawn/c.pts", "3 4\n9 5\n6 8\n")
    (
        put("project/v1/CollectedData_me.csv", deeplabcut("a.png")),
        put("project/v2/CollectedData_me.h5", b""),
    )
    assert (read_landmarks("drawn").names, read_landmarks("project").names) == (["c"], ["v1/a.png"])
    assert "the labelme files" in caplog.text
    assert "CollectedData_me.h5 is HDF5" in caplog.text
