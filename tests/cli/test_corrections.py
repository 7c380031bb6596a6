"""The loop of constructing and correcting, and scores that count failures."""

import json
import re
import shutil

import numpy as np
import pytest

import aamjax
from tests.io.samples import deeplabcut


def records_of(path):
    return re.split(r"(?m)^(?=LM=)", path.read_text())[1:]


def moved(record):
    return re.sub(r"\n[\d.]+ ", lambda x: f"\n{float(x[0]) + 2:.5f} ", record, count=1)


def test_the_second_round_needs_no_flag_and_learns_from_no_fit(run, folder):
    shutil.copytree(folder / "train", folder / "photos", ignore=shutil.ignore_patterns("*.pts"))
    run("convert train every.tps")
    few, out = folder / "few.tps", folder / "all.tps"
    few.write_text("".join(records_of(folder / "every.tps")[:8]))
    line = "construct --images photos --labelled {} --out loop.aam --fitted all.tps"
    assert "8 labelled" in run(line.format("few.tps")).err

    records = records_of(out)
    records[20] = moved(records[20])
    out.write_text("".join(records))
    assert "would be lost" in run(line.format("few.tps"), 1).err
    few.write_text(few.read_text() + records[20])
    assert "9 labelled" in run(line.format("few.tps")).err

    records = records_of(out)
    records[30] = moved(records[30])
    records[40] = records[40].replace("\nID=", "\nSCALE=0.25\nID=queen")
    out.write_text("".join(records))
    messages = run(line.format("all.tps")).err
    assert "54 fits that nobody has corrected" in messages
    assert "10 labelled" in messages
    assert records_of(out)[30].split("IMAGE")[0].split()[1] == records[30].split()[1].rstrip("0")
    assert "SCALE=0.25" in records_of(out)[40]
    assert "holds labels" in run("fit --model loop.aam --images photos --out all.tps", 1).err


def test_a_fitted_specimen_keeps_all_its_lines(run, folder):
    lines = "CURVES=1\nPOINTS=2\n1 2\n3 4\nIMAGE=00003.jpg\nID=first\nSCALE=0.02\n"
    (folder / "blank.tps").write_text(f"LM=0\n{lines}VARIABLES=age=4\n")
    messages = run("fit --model fish.aam --images new --specimens blank.tps --out kept.tps").err
    first = records_of(folder / "kept.tps")[0]
    assert lines in first
    assert "VARIABLES=age=4" in first
    assert "only 1 of 16 specimens have a SCALE" in messages


def test_ids_follow_the_boxes_into_the_fits(run, folder):
    run("convert new/boxes.csv numbered.json")
    document = json.loads((folder / "numbered.json").read_text())
    for entry in document["annotations"]:
        entry["id"] += 500
    (folder / "numbered.json").write_text(json.dumps(document))
    run("fit --model fish.aam --images new --boxes numbered.json --out found.json")
    found = json.loads((folder / "found.json").read_text())
    assert [entry["id"] for entry in found["annotations"]] == list(range(501, 517))
    assert (
        len(found["categories"][0]["keypoints"]) == found["annotations"][0]["num_keypoints"] == 22
    )


def test_a_namesake_in_another_folder_gives_no_id(run, folder):
    shutil.copytree(folder / "new", folder / "others", ignore=shutil.ignore_patterns("*.pts"))
    run("convert new others/o.tps")
    (folder / "others/o.tps").write_text(
        (folder / "others/o.tps").read_text().replace("ID=", "ID=o")
    )
    run("construct --images train --labelled others/o.tps --out n.aam --fitted n.csv")
    assert {(x.id, x.status) for x in aamjax.read_annotations(folder / "n.csv").records} == {
        ("", "ok")
    }


@pytest.mark.parametrize(
    "out", ["f.csv", "f.tps", "f.json", "f.pts", "f.xml", "f.txt --format yolo"]
)
def test_failures_count_one_way_everywhere(run, folder, new_fish, out):
    shapes, status = new_fish.shapes + 0.125, ["diverged", "unreadable", "flat"] + ["ok"] * 13
    shapes[1], shapes[3] = np.nan, shapes[3] + 9
    names = [f"{number:05}.jpg" for number in range(16)]
    aamjax.write_landmark_csv(folder / "failing.csv", names, shapes, status, np.zeros(16))
    run(f"convert failing.csv {out} --images new")
    line = f"--fitted {out.split()[0]} --truth new --images new"
    score = json.loads(run(f"evaluate {line} --json").out)
    assert (score["count"], score["unfitted"], score["failure_rate"]) == (13, 3, 0.25)
    run(f"report {line} --out failing.html")
    assert "25.0% over" in (folder / "failing.html").read_text()


def test_scores_say_when_statuses_are_unknown_and_refuse_names_that_partly_agree(run, folder):
    (folder / "nose.csv").write_text(deeplabcut("a.png"))
    (folder / "snout.csv").write_text(deeplabcut("a.png", names=("tail", "hip", "ear", "snout")))
    assert (
        "statuses in nose.csv are unknown" in run("evaluate --fitted nose.csv --truth nose.csv").err
    )
    assert "partly agree" in run("evaluate --fitted nose.csv --truth snout.csv", 1).err


def test_no_other_file_is_replaced_by_a_page_or_a_model(run, folder):
    for name in ("notes.html", "notes"):
        (folder / name).write_text("mine")
    assert "would be lost" in run("report --fitted new --images new --out notes.html", 1).err
    assert "would be lost" in run("train --labelled new --out notes", 1).err


def test_truth_of_other_pictures_with_the_same_names_is_pointed_out(run):
    run("fit --model fish.aam --images new --out namesakes.csv")
    assert "another picture" in run("evaluate --fitted namesakes.csv --truth train").err
    assert "another picture" not in run("evaluate --fitted namesakes.csv --truth new").err
