"""Each format's conventions, as other tools write them."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import aamjax
from aamjax import InputError
from aamjax.io import files

NAN = [np.nan, np.nan]
SHAPE = np.array([[7, 20], [30, 21], NAN, [12, 95]])
"""In a picture 40 wide and 100 high."""

BOX = '<box top="10" left="2" width="35" height="88">{}</box>'
XML = "<dataset><images><image file='a.png'>{}</image></images></dataset>"
PARTS = '<part name="3" x="12" y="95"/><part name="0" x="7" y="20"/><part name="1" x="30" y="21"/>'
YX = [[20, 7], [21, 30], [None, None], [95, 12]]
GROUP = {"labels": [], "landmarks": {"points": YX}}
COCO = {
    "images": [{"id": 5, "file_name": "a.png"}],
    "categories": [{"id": 1, "keypoints": list("wxyz")}, {"id": 2}],
    "annotations": [
        {"image_id": 5, "category_id": 1, "iscrowd": 1, "keypoints": [1] * 12},
        {"image_id": 5, "category_id": 2, "bbox": [0, 0, 9, 9]},
        {
            "image_id": 5,
            "category_id": 1,
            "bbox": [2, 10, 34, 87],
            "keypoints": [7, 20, 2, 30, 21, 1, 0, 0, 0, 12, 95, 2],
        },
    ],
}
SAMPLES = {
    "a.pts": "version: 1\nn_points: 4\n{\n8 21\n31 22\n-1 -1\n13 96\n}",
    "v1/a.ljson": json.dumps(
        {"version": 1, "groups": [{"label": "l", "landmarks": [{"point": p} for p in YX]}]}
    ),
    "v2/a.ljson": json.dumps({"version": 2, **GROUP}),
    "v3/a.ljson": json.dumps(
        {"version": 3, "groups": {"eye": {"landmarks": {"points": [[1, 1]]}}, "all": GROUP}}
    ),
    "a.asf": "4\n0 0 .1875 .205 0 0 0\n0 0 .7625 .215 0 0 0\n0 0 nan nan 0 0 0\n"
    "0 0 .3125 .955 0 0 0\nb.bmp\n",
    "plain.tps": "LM=4\n7 79\n30 78\n-1 -1\n12 4\nIMAGE=a.png\nID=0\n",
    "windows.TPS": "My fish\r\nLM=0\r\nIMAGE=b.png\r\n\r\nlm = 4\r\n7, 79,0\r\n30. 78.\r\n"
    "-1,00000 -1,00000\r\n12\t4\r\nCURVES=1\r\nPOINTS=2\r\n1 1\r\n2 2\r\n"
    "Image=C:\\fish\\A.PNG\r\nID=7 \r\nSCALE=\r\n",
    "dlib.xml": XML.format(BOX.format(PARTS) + '<box top="1" left="1" ignore="1"/>'),
    "coco.json": json.dumps(COCO),
    "ours.csv": "image,status,confidence,x0,y0,x1,y1,x2,y2,x3,y3\n"
    "a.png,labelled,1,7,20,30,21,,,12,95\n",
    "dlc.csv": "scorer,me,me,me,me,me,me,me,me\nbodyparts,w,w,x,x,y,y,z,z\ncoords,x,y,x,y,x,y,x,y\n"
    "labeled-data/film/a.png,7,20,30,21,,,12,95\n",
    "named.csv": "File;Nose X;Nose Y;ear_x;ear_y;ear_score;hip.x;hip.y;tailX;tailY;body\n"
    "a.png;7;20;30;21;0,5;-999;-999;12;95;thin\n",
    "sleap.csv": "image,w.x,w.y,w.score,x.x,x.y,x.score,y.x,y.y,y.score,z.x,z.y,z.score\n"
    "a.png,7,20,.9,30,21,.8,3,3,.001,12,95,.7\n",
    "long.csv": "image,landmark,x,y\na.png,10,12,95\na.png,1,7,20\na.png,2,30,21\na.png,3,NA,NA\n",
    "Results.txt": " \tLabel\tArea\tX\tY\n1\ta.png:0020-0007\t0\t7\t20\n2\ta.png\t0\t30\t21\n"
    "3\ta.png\t0\t0\t0\n4\ta.png\t0\t12\t95\n",
    "geomorph.txt": "LM=4\n7 79\n30 78\nNA NA\n12 4\nID=a\n\n",
    "a.txt": "0 .5 .5 .9 .9 .175 .2 2 .75 .21 1 0 0 0 .3 .95 2\n",
    "labelme.json": json.dumps(
        {
            "imagePath": "..\\old\\a.png",
            "imageWidth": 40,
            "imageHeight": 100,
            "shapes": [
                {"label": str(n), "points": [point], "shape_type": "point", "group_id": None}
                for n, point in [(4, [12, 95]), (1, [7, 20]), (2, [30, 21]), (3, [9999, 9999])]
            ],
        }
    ),
    "cvat.xml": '<annotations><image name="a.png" width="40" height="100"><skeleton label="f">'
    '<points label="w" points="7,20"/><points label="x" occluded="1" points="30.00,21.00"/>'
    '<points label="y" outside="1" points="5,5"/><points label="z" points="12,95"/>'
    "</skeleton></image></annotations>",
    "dlc_new.csv": "\ufeffTitle\nScorer;;;me\nindividuals;;;m;m;m;m;m;m;m;m;single;single\n"
    "Bodyparts;;;w;w;x;x;y;y;z;z;corner;corner\n\ncoords;;;x;y;x;y;x;y;x;y;x;y\n"
    "labeled-data;film;a.png;7,0;20;30;21;;;12;95;1;1\n",
}


def saved(folder, name, text):
    path = folder / name
    path.parent.mkdir(exist_ok=True)
    Image.new("L", (40, 100)).save(path.with_name("a.png"))
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize("name", SAMPLES)
def test_every_reader_gives_the_same_pixels_of_the_same_image(tmp_path, name):
    path = saved(tmp_path, name, SAMPLES[name])
    images, shapes, _ = aamjax.read_labelled(path)
    assert images == [path.with_name("a.png")]
    assert_allclose(shapes, [SHAPE], atol=1e-9)


@pytest.mark.parametrize("name", ["dlib.xml", "coco.json"])
def test_boxes_inside_a_file_serve_labels_and_objects(tmp_path, name):
    path = saved(tmp_path, name, SAMPLES[name])
    assert aamjax.read_labelled(path).boxes.tolist() == [[2, 10, 36, 97]]
    assert aamjax.read_objects(tmp_path, path).boxes.tolist() == [[2, 10, 36, 97]]


def test_a_box_that_is_the_whole_image_is_no_box(tmp_path):
    text = XML.format(f'<box top="1" left="1" width="38" height="98">{PARTS}</box>')
    assert aamjax.read_labelled(saved(tmp_path, "a.xml", text)).boxes is None


def test_dlibs_parts_are_read_in_numeric_order_and_written_to_sort_as_strings(tmp_path):
    parts = "".join(
        f'<part name="{n}" x="{n}" y="{n * n + 1}"/>' for n in sorted(range(12), key=str)
    )
    source = saved(tmp_path, "a.xml", XML.format(BOX.format(parts) * 2))
    assert aamjax.read_landmarks(source).shapes[1, :, 0].tolist() == list(range(12))
    aamjax.convert(source, tmp_path / "b.xml")
    assert 'name="02" x="2"' in (tmp_path / "b.xml").read_text()


def test_in_tps_other_negatives_are_real_and_scale_is_never_applied(tmp_path):
    path = saved(tmp_path, "a.tps", "LM=3\n-1 5\n-2 -2\n9 9\nIMAGE=a.png\nSCALE=0,01\n")
    assert aamjax.read_landmarks(path).shapes.tolist() == [[[-1, 94], [-2, 101], [9, 90]]]


def test_ml_morphs_csv_needs_its_flag(tmp_path):
    path = saved(tmp_path, "m.csv", "id,X1,Y1,X2,Y2,X3,Y3,X4,Y4\na.png,7,79,30,78,,,12,4\n")
    with pytest.raises(InputError, match="--y-up"):
        aamjax.read_landmarks(path)
    assert_array_equal(aamjax.read_landmarks(path, y_up=True).shapes, [SHAPE])


def test_3d_shapes_are_read_as_x_y_z_and_only_as_examples(tmp_path):
    points = [[1, 2, 3], [4, 5, 6], [7, 8, 0]]
    path = saved(tmp_path, "a.ljson", json.dumps({"version": 2, "landmarks": {"points": points}}))
    for name in ("b.tps", "b.csv", "b.pts"):
        aamjax.convert(path, tmp_path / name)
        assert aamjax.read_annotations(tmp_path / name).records[0].points.tolist() == points
    with pytest.raises(InputError, match="3D"):
        aamjax.read_landmarks(path)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.tps", "LM=4\n1 2\n3 4\nIMAGE=a.png\n", "line 1 declares 4 points but has 2"),
        ("a.tps", "LM=99999999999\n", "from 0 to 2000 points"),
        ("a.tps", SAMPLES["plain.tps"].replace("a.png", "b.png"), "height of b.png.*--images"),
        ("a.xml", XML.format(BOX.format('<part name="999999999" x="1" y="1"/>')), "2000 points"),
        ("a.xml", XML.format(BOX.format(PARTS * 2)), "two parts named 3"),
        ("a.xml", '<!DOCTYPE d [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><d>&b;</d>', "entities"),
        ("a.xml", '<!DOCTYPE d [<!ENTITY a SYSTEM "a.png">]><d>&a;</d>', "entities"),
        ("a.json", "[" * 10**5, "cannot be read as JSON"),
        ("a.json", '{"images": []}', "'annotations' is missing"),
        ("a.pts", "1 2\n" * 2001, "2000 points"),
    ],
    ids=range(10),
)
def test_what_cannot_be_read_is_explained(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        aamjax.read_landmarks(saved(tmp_path, name, text))


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "a.json").open("wb") as file:
        file.truncate(files.TREE_BYTES + 1)
    with pytest.raises(InputError, match="over the limit of 500 MB"):
        aamjax.read_landmarks(tmp_path / "a.json")


@pytest.mark.parametrize("name", SAMPLES)
def test_a_mutated_file_is_read_or_refused_with_our_own_error(tmp_path, name):
    path, rng = saved(tmp_path, name, ""), np.random.default_rng(0)
    pieces = [
        b"",
        b"\0",
        b"\xff",
        b"\n",
        b",",
        b'"',
        b"-",
        b"1e999",
        b"9" * 30,
        b"null",
        b"[]",
        b"{}",
    ]
    pieces += [b"<", b"&", b"=", b" ", b"nan", b"true", b"0"]
    refused = 0
    for _ in range(300):
        content = bytearray(SAMPLES[name].encode())
        for _ in range(rng.integers(1, 3)):
            at = rng.integers(len(content))
            content[at : at + rng.choice([0, 1, 2, 9])] = pieces[rng.integers(len(pieces))]
        path.write_bytes(content[: rng.choice([len(content)] * 9 + [at])])
        try:
            assert not np.isinf(aamjax.read_labelled(path).shapes).any()
        except InputError:
            refused += 1
    assert 0 < refused < 300


@pytest.mark.parametrize(
    ("name", "count", "first"),
    [
        ("pts/menpo_tongue.pts", 1, (19, 2)),
        ("ljson/v1_bunny_3d.ljson", 1, (5, 3)),
        ("ljson/v3_lenna.ljson", 1, (68, 2)),
        ("tps/stickleback_scale.TPS", 202, (2, 2)),
        ("dlib_xml/training_with_face_landmarks.xml", 18, (68, 2)),
        ("dlib_xml/stickleback_mlmorph_train.xml", 1, (8, 2)),
        ("coco/fly/test_fly.json", 2, (32, 2)),
        ("coco/cofw/test_cofw.json", 2, (29, 2)),
        ("csv/deeplabcut_openfield.csv", 116, (4, 2)),
    ],
)
def test_other_tools_files_are_read(shared_data, name, count, first):
    records = aamjax.read_annotations(shared_data / "formats" / name).records
    assert (len(records), records[0].points.shape) == (count, first)


def test_the_published_wings_agree_in_two_formats(shared_data):
    wings = aamjax.read_landmarks(shared_data / "wings")
    table = aamjax.read_landmarks(
        shared_data / "formats/csv/mlmorph_wings.csv", shared_data / "wings", y_up=True
    )
    assert_array_equal(table.shapes[0], wings.shapes[0])
