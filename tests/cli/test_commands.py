import csv
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from aamjax.cli.main import main


def score(run, fitted, truth, more=""):
    return json.loads(run(f"evaluate --fitted {fitted} --truth {truth} --json {more}").out)


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_construct_fit_and_evaluate_and_no_truth_is_used(run, folder):
    printed = run("construct --images train --shapes new --out a.aam --fitted a.csv")
    assert not printed.out
    assert "learned" in printed.err
    assert Image.open(folder / "a.aam.start.png").format == "PNG"
    assert score(run, "a.csv", "train")["mean"] < 0.04
    run("fit --model a.aam --images new --out new.csv")
    assert score(run, "new.csv", "new")["count"] == 16
    assert score(run, "new.csv", "new")["mean"] < 0.04

    shutil.copytree(folder / "train", folder / "bare", ignore=shutil.ignore_patterns("*.pts"))
    shutil.copytree(folder / "new", folder / "shapes", ignore=shutil.ignore_patterns("*.jpg"))
    run("construct --images bare --shapes shapes --out b.aam --fitted b.csv")
    for suffix in ("aam", "csv"):
        assert (folder / f"a.{suffix}").read_bytes() == (folder / f"b.{suffix}").read_bytes()


def test_labelled_rows_are_returned_and_not_scored(run, folder):
    (folder / "few").mkdir()
    for path in (folder / "train").glob("0000[0-5].*"):
        shutil.copy(path, folder / "few")
    run("construct --images train --labelled few --out c.aam --fitted c.csv")
    found = rows(folder / "c.csv")
    fitted = ["ok" if float(row["confidence"]) >= 0.5 else "doubtful" for row in found[6:]]
    assert [row["status"] for row in found] == ["labelled"] * 6 + fitted
    assert fitted.count("ok") >= 56
    result = score(run, "c.csv", "train")
    assert (result["count"], result["labelled"]) == (58, 6)
    assert result["mean"] < 0.03


def test_train_on_whole_images_and_the_refusal_of_boxes(run):
    assert "whole image" in run("train --labelled train --boxes none --out w.aam").err
    assert "--boxes none" in run("fit --model w.aam --images new --out w.csv", 1).err
    run("fit --model w.aam --images new --out w.csv --boxes none")
    assert score(run, "w.csv", "new", "--points 0,3-9")["median"] < 0.012


@pytest.mark.parametrize(
    "flags",
    [
        "--use cascade",
        "--composition bidirectional",
        "--initial new --use generative --variant project-out --no-priors",
        "--variant simultaneous --rule regulated --robust huber --composition forward",
        "--rule optax.adam:0.03 --iterations 30",
    ],
)
def test_the_parts_are_chosen_by_flags(run, folder, flags):
    run("fit --model fish.aam --images new --out plain.csv")
    run(f"fit --model fish.aam --images new --out parts.csv {flags}")
    assert rows(folder / "parts.csv") != rows(folder / "plain.csv")
    assert score(run, "parts.csv", "new")["median"] < 0.02


def test_construction_takes_the_parts_too(run, folder):
    line = "construct --images train --shapes new --out r.aam --fitted r.csv --rule regulated"
    run(f"{line} --iterations 0")
    still = score(run, "r.csv", "train")["mean"]
    run(f"{line} --iterations 25 --variant simultaneous --robust huber")
    assert score(run, "r.csv", "train")["mean"] < min(0.035, 0.7 * still)


def test_a_truncated_image_keeps_its_row_and_the_rest_are_done(run, folder):
    shutil.copytree(folder / "new", folder / "hurt")
    (folder / "hurt/00002.jpg").write_bytes((folder / "new/00002.jpg").read_bytes()[:900])
    assert "00002.jpg" in run("fit --model fish.aam --images hurt --out h.csv --history h.npz").err
    found = rows(folder / "h.csv")
    assert [row["status"] for row in found] == ["ok"] * 2 + ["unreadable"] + ["ok"] * 13
    assert found[2]["x0"] == ""
    assert score(run, "h.csv", "new")["unfitted"] == 1
    assert np.load(folder / "h.npz")["shapes"].shape == (16, 11, 22, 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit --model none.aam --images new --out x.csv", "none.aam cannot be read"),
        ("fit --model new/00000.jpg --images new --out x.csv", "not an aamjax model"),
        ("fit --model fish.aam --images nowhere --out x.csv", "nowhere is not a folder"),
        ("fit --model fish.aam --images new --out fish.aam", "names an input"),
        ("fit --model fish.aam --images new --out new/boxes.csv", "its folder's boxes"),
        ("fit --model fish.aam --images new --out new/00000.pts", "holds labels"),
        ("fit --model fish.aam --images new --out x.aam", "written as .csv"),
        ("fit --model fish.aam --images new --out labels.csv", "holds labels"),
        ("fit --model fish.aam --images new --out x.csv --rule best", "'best' is unknown"),
        ("fit --model fish.aam --images new --out x.csv --rule no:rule", "cannot be loaded"),
        ("construct --images train --out x.aam", "--shapes"),
        ("construct --images train --shapes new --out x.out --fitted x.out", "another output"),
        ("construct --images train --shapes new --out x.aam --placement 1,1,0,0", "fractions"),
        ("construct --images train --shapes new --out fish.aam/x.aam", "cannot be written"),
        ("evaluate --fitted new/boxes.csv --truth new", "holds no landmarks"),
        ("demo --count 0 --out x.demo", "at least"),
    ],
)
def test_bad_input_gets_a_short_message_and_no_output(run, folder, line, message):
    assert message in run(line, 1).err.splitlines()[-1]
    assert not list(folder.glob("x.*"))


def test_the_demo_runs_the_default_recipe(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path), "--count", "100"]) == 0
    before, after = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()[:2])
    assert after < 0.45 * before
    assert {path.name for path in tmp_path.iterdir()} == {
        "model.aam",
        "contact_sheet.png",
        "convergence.png",
    }


def python(code):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout


def test_help_does_not_import_jax():
    code = "import sys, atexit; atexit.register(lambda: print('jax' in sys.modules));"
    assert python(code + "from aamjax.cli.main import main; main(['fit', '-h'])").endswith(
        "False\n"
    )


def test_a_progress_bar_starts_no_process():
    code = "from aamjax.runtime.progress import *; import psutil; bar = progress_bar('', 1, True);"
    assert python(code + "print(psutil.Process().children())") == "[]\n"


def test_importing_defines_no_flags_and_turns_on_no_cache(monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    code = (
        "from aamjax import *; import absl.flags, jax;"
        "print([m for m in absl.flags.FLAGS.flags_by_module_dict() if 'aamjax' in m],"
        "jax.config.jax_compilation_cache_dir)"
    )
    assert python(code) == "[] None\n"
