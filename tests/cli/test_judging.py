"""Verdicts, expected errors and suggestions, as commands give them."""

import csv
import json

import numpy as np
import pytest

import aamjax
from experiments.subsets import write_folder


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_a_failed_run_says_why_keeps_its_files_and_exits_with_3(run, folder, fish):
    write_folder(folder / "halved", aamjax.Labelled(fish.images[:10], fish.shapes[:10] / 2))
    said = run(
        "construct --images new --boxes none --labelled halved --out h.aam --fitted h.csv", 3
    )
    assert "0.5 times the images' scale" in said.err.splitlines()[-2]
    assert {row["status"] for row in rows(folder / "h.csv")} == {"doubtful"}
    assert json.loads(run("info h.aam --json").out)["worked"] is False
    assert "Do not rely" in run("fit --model h.aam --images new --boxes none --out h2.csv").err


def test_an_odd_label_is_named_and_the_run_goes_on(run, folder, fish):
    shapes = fish.shapes.copy()
    shapes[5] = shapes[5, ::-1]
    write_folder(folder / "odd", fish._replace(shapes=shapes))
    said = run("train --labelled odd --out odd.aam").err
    assert "00005.jpg: the order seems reversed" in said
    assert said.splitlines()[-1].startswith("The run worked.")


def test_expected_errors_reach_each_format_that_has_room(run, folder, model):
    _, images, boxes = aamjax.read_objects(folder / "new")
    expected = aamjax.fit(model, images, boxes).errors
    run("fit --model fish.aam --images new --out e.csv")
    run("convert e.csv e.json --images new")
    for name in ("e.csv", "e.json"):
        errors = [record.errors for record in aamjax.read_annotations(folder / name).records]
        assert errors == pytest.approx(expected, rel=0.01)
    scores = [
        x["keypoint_scores"] for x in json.loads((folder / "e.json").read_text())["annotations"]
    ]
    assert np.corrcoef(np.ravel(scores), expected.ravel())[0, 1] < -0.7

    for name in ("predicted.csv", "CollectedData_me.csv"):
        run(f"convert e.csv {name} --format deeplabcut")
        assert {x.status for x in aamjax.read_annotations(folder / name).records} == {"ok"}
    assert "likelihood" not in (folder / "CollectedData_me.csv").read_text()
    cells = (folder / "predicted.csv").read_text().splitlines()[3].split(",")
    assert list(map(float, cells[3::3])) == scores[0]


def test_suggestions_leave_out_what_is_labelled_and_replace_no_ones_work(run, folder, fish):
    write_folder(folder / "begun", aamjax.Labelled(*(part[:60] for part in fish)))
    run("suggest --images train --count 5 --out next.csv")
    assert len({row["image"] for row in rows(folder / "next.csv")}) == 5
    run("suggest --images train --count 5 --out next.csv --model fish.aam --labelled begun")
    assert sorted(x["image"] for x in rows(folder / "next.csv")) == [
        f"000{n}.jpg" for n in range(60, 64)
    ]
    assert "would be lost" in run("suggest --images train --count 5 --out labels.csv", 1).err
