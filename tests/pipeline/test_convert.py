import csv
import html
import re
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import aamjax
from aamjax import InputError, Record

OUTPUTS = ["o.csv", "o.pts", "o.ljson", "o.tps", "o.xml", "o.json", "CollectedData_o.csv"]
NAMES = ["a b.png", "é & <b>.png", "=1+1.png", "sub/d.png"]
SHAPE = np.array([[7.0, 20], [30, 21], [np.nan, np.nan], [12, 95]])

points = st.one_of(
    st.tuples(*[st.floats(1, 5000).map(lambda x: round(x, 4))] * 2), st.just((np.nan,) * 2)
)


def source_in(folder, records):
    (folder / "sub").mkdir(exist_ok=True)
    for record in records:
        Image.new("L", (40, 100)).save(folder / record.name)
    aamjax.write_annotations(folder / "source.csv", records)
    return folder / "source.csv"


@pytest.mark.parametrize("output", OUTPUTS)
@given(
    st.lists(
        st.tuples(st.sampled_from(NAMES), st.lists(points, min_size=9, max_size=9)),
        min_size=2,
        max_size=5,
    )
)
def test_shapes_survive_every_format(output, objects):
    ordered = sorted(objects, key=lambda each: each[0])
    shapes = np.array([[[1, 2], [9, 3], [5, 8], *rest] for _, rest in ordered])
    with tempfile.TemporaryDirectory() as name:
        folder, names = Path(name), [name for name, _ in ordered]
        source = source_in(folder, list(map(Record, names, shapes, strict=True)))
        aamjax.convert(source, folder / "out" / output, folder)
        aamjax.convert(folder / "out" / output, folder / "back.csv", folder)
        back = aamjax.read_landmarks(folder / "back.csv")
    assert back.names == names
    assert_allclose(back.shapes, shapes, rtol=0, atol=0.5 if output == "o.xml" else 1e-9)


@pytest.mark.parametrize("output", OUTPUTS[:3:2] + OUTPUTS[4:])
def test_landmark_names_survive_in_their_order(tmp_path, output):
    names = ("tail", "=nose", "eye & <ear>", "fin")
    aamjax.write_annotations(tmp_path / "a.json", [Record("a.png", SHAPE, point_names=names)])
    aamjax.convert(tmp_path / "a.json", tmp_path / output)
    (record,) = aamjax.read_annotations(tmp_path / output).records
    assert record.point_names == names
    assert_array_equal(record.points, SHAPE)
    if output.endswith("csv"):
        cells = [x for row in csv.reader((tmp_path / output).read_text().splitlines()) for x in row]
        assert not any(cell.startswith("=") for cell in cells)


def test_tps_to_tps_needs_no_images_and_keeps_everything(tmp_path):
    text = (
        "LM=3\n1.5 2\n-1 -1\n3 -4\nCURVES=1\nPOINTS=1\n5 6\nIMAGE=z.jpg\nID=fish 9\nSCALE=0.0125\n"
        "COMMENT=torn\nLM=0\nIMAGE=a.jpg\nID=1\n"
    )
    (tmp_path / "a.tps").write_text(text)
    aamjax.convert(tmp_path / "a.tps", tmp_path / "b.tps")
    assert (tmp_path / "b.tps").read_text() == text
    with pytest.raises(InputError, match="--images"):
        aamjax.convert(tmp_path / "a.tps", tmp_path / "b.csv")


@pytest.mark.parametrize("between", ["o.csv", "o.json"])
def test_ids_and_scales_survive_where_there_is_room(tmp_path, between):
    source = source_in(tmp_path, [Record("a.png", SHAPE, id="=7", scale="0.02")])
    aamjax.convert(source, tmp_path / between)
    aamjax.convert(tmp_path / between, tmp_path / "b.tps")
    assert (tmp_path / "b.tps").read_text() == (
        "LM=4\n7 79\n30 78\n-1 -1\n12 4\nIMAGE=a.png\nID==7\nSCALE=0.02\n"
    )


@pytest.mark.parametrize("output", OUTPUTS[1:])
def test_statuses_go_beside_the_file_until_someone_edits_it(tmp_path, output):
    records = [
        Record("a.png", SHAPE, (0, 0, 9, 9), status="diverged", confidence=0),
        Record("b.png", SHAPE, (0, 0, 9, 9), status="ok", confidence=0.75, mirrored=True),
    ]
    source, out = source_in(tmp_path, records), tmp_path / output
    for _ in range(2):
        aamjax.convert(source, out)
    lost, found = aamjax.read_annotations(out).records
    assert (lost.status, lost.placed, found.confidence, found.mirrored) == (
        "diverged",
        False,
        0.75,
        True,
    )
    edited = max(out.iterdir()) if out.is_dir() else out
    edited.write_text(re.sub(r"\b3[01]\b", "33", edited.read_text()))
    assert [x.status for x in aamjax.read_annotations(out).records] == ["diverged", "labelled"]
    with pytest.raises(InputError, match="would be lost"):
        aamjax.convert(source, out)


def test_neither_an_input_nor_a_users_annotations_are_replaced(tmp_path):
    source = source_in(tmp_path, [Record("a.png", SHAPE), Record("b.png", SHAPE)])
    (tmp_path / "a.pts").write_text("1 1\n2 2\n3 1\n")
    for arguments, options in [
        ((source, source), {"overwrite": True}),
        ((tmp_path, tmp_path / "a.pts"), {"overwrite": True}),
        ((source, tmp_path), {"format": "pts"}),
    ]:
        with pytest.raises(InputError, match=r"input|would be lost"):
            aamjax.convert(*arguments, **options)
    assert (tmp_path / "a.pts").read_text() == "1 1\n2 2\n3 1\n"


def test_a_name_cannot_lead_a_file_out_of_its_folder(tmp_path):
    aamjax.write_annotations(
        tmp_path / "o.pts", [Record("../a.png", SHAPE), Record("/b.png", SHAPE)]
    )
    assert sorted(p.name for p in tmp_path.rglob("*")) == ["a.pts", "b.pts", "o.pts"]


@pytest.fixture
def twelve(tmp_path):
    shape = np.c_[np.arange(12) * 3, 90 - np.arange(12) ** 2 // 2].astype(float)
    shape_with_gap = np.where(np.arange(12)[:, None] == 4, np.nan, shape)
    records = [
        Record(NAMES[0], shape, (0, 20, 35, 95)),
        Record(NAMES[1], shape_with_gap, (1, 2, 30, 90)),
    ]
    return source_in(tmp_path, records), shape


def test_dlib_reads_what_we_write_and_finds_the_images(twelve, tmp_path):
    dlib, (source, shape) = pytest.importorskip("dlib"), twelve
    out = tmp_path / "elsewhere" / "o.xml"
    aamjax.convert(source, out, tmp_path)
    first, second = dlib.image_dataset_metadata.load_image_dataset_metadata(str(out)).images
    assert (out.parent / first.filename).is_file()
    assert [[p.x, p.y] for _, p in sorted(first.boxes[0].parts.items())] == shape.tolist()
    assert first.boxes[0].rect == dlib.rectangle(0, 20, 35, 95)
    assert html.unescape(second.filename) == f"../{NAMES[1]}"  # dlib decodes no entity.
    assert len(second.boxes[0].parts) == 11


@pytest.mark.parametrize("suffix", ["pts", "ljson"])
def test_menpo_reads_what_we_write(twelve, tmp_path, suffix):
    menpo_io, (source, shape) = pytest.importorskip("menpo.io"), twelve
    aamjax.convert(source, tmp_path / f"o.{suffix}")
    whole, gapped = (
        next(iter(menpo_io.import_landmark_file(path).values())).points
        for path in sorted((tmp_path / f"o.{suffix}").iterdir())
    )
    assert_array_equal(whole, shape[:, ::-1])
    assert np.isnan(gapped[:, 0]).tolist() == [index == 4 for index in range(12)]


def test_pycocotools_reads_what_we_write(twelve, tmp_path):
    coco, (source, shape) = pytest.importorskip("pycocotools.coco"), twelve
    aamjax.convert(source, tmp_path / "o.json")
    data = coco.COCO(tmp_path / "o.json")
    first, second = data.loadAnns(data.getAnnIds(catIds=data.getCatIds(), iscrowd=False))
    assert_array_equal(np.reshape(first["keypoints"], (-1, 3)), np.c_[shape, [2] * 12])
    assert (first["bbox"], second["num_keypoints"]) == ([0, 20, 35, 75], 11)
    assert data.imgs[second["image_id"]] == {
        "id": 2,
        "file_name": NAMES[1],
        "width": 40,
        "height": 100,
    }


def test_a_status_that_a_user_typed_marks_a_label(tmp_path):
    source = source_in(tmp_path, [Record("a.png", SHAPE, status="checked")])
    aamjax.convert(source, tmp_path / "o.tps")
    assert_array_equal(aamjax.read_landmarks(tmp_path / "o.tps").shapes, [SHAPE])
    with pytest.raises(InputError, match="would be lost"):
        aamjax.convert(tmp_path / "o.tps", source)


def test_new_tps_ids_avoid_those_that_are_taken(tmp_path):
    aamjax.write_annotations(
        tmp_path / "a.tps", [Record(n, id=i) for n, i in zip("abc", ["1", "", ""], strict=True)]
    )
    assert [x.id for x in aamjax.read_annotations(tmp_path / "a.tps").records] == ["1", "0", "2"]


def test_a_failed_fit_keeps_its_place_in_xml(tmp_path):
    records = [Record("a.png", SHAPE, status=status, confidence=0.5) for status in ("flat", "ok")]
    aamjax.convert(source_in(tmp_path, records), tmp_path / "o.xml")
    found = aamjax.read_annotations(tmp_path / "o.xml").records
    assert [(x.status, x.placed) for x in found] == [("flat", False), ("ok", True)]


def test_different_images_never_share_a_shape_file(tmp_path):
    names = ["C:/x/left/1.jpg", "C:/x/right/1.jpg", "C:/x/right/1.png"]
    aamjax.write_annotations(tmp_path / "o.pts", [Record(name, SHAPE) for name in names])
    assert aamjax.read_landmarks(tmp_path / "o.pts").names == [
        "left/1",
        "right/1.jpg",
        "right/1.png",
    ]


@pytest.mark.parametrize("text", ["x1,y1,x2,y2\na.jpg,1,2,30,40", "x,y,w,h\na.jpg,1,2,29,38"])
def test_boxes_convert_as_boxes(tmp_path, text):
    (tmp_path / "b.csv").write_text("image," + text)
    aamjax.convert(tmp_path / "b.csv", tmp_path / "b.xml")
    (record,) = aamjax.read_annotations(tmp_path / "b.xml").records
    assert (record.box, record.placed) == ((1, 2, 30, 40), False)
