"""People's own formats through the commands, and work that is interrupted."""

import errno
import json
import shutil
import subprocess
import sys
import tempfile

import numpy as np
import pytest

import aamjax
from aamjax.cli import fitting
from aamjax.io.checkpoint import Checkpoint
from aamjax.io.journal import Journal
from aamjax.pipeline import fit as fit_module


def mean_error(run, fitted, truth):
    return json.loads(run(f"evaluate --fitted {fitted} --truth {truth} --json").out)["mean"]


@pytest.mark.parametrize("suffix", ["pts", "ljson", "tps", "xml", "json"])
def test_fits_are_the_same_in_every_format_and_each_can_be_truth(run, suffix):
    run("fit --model fish.aam --images new --out same.csv")
    for _ in range(2):
        run(f"fit --model fish.aam --images new --out same.{suffix}")
    assert mean_error(run, "same.csv", f"same.{suffix} --images new") < (
        0.005 if suffix == "xml" else 1e-6
    )


def test_tps_in_gives_tps_out_in_its_order_with_its_ids_and_scales(run, folder):
    shutil.copytree(folder / "train", folder / "tps", ignore=shutil.ignore_patterns("*.pts"))
    run("convert train all.tps")
    records = aamjax.read_annotations(folder / "all.tps").records[::-1]
    records = [
        x._replace(id=f"s{n}", scale=f"0.{n + 1}", points=x.points[: 22 * (n % 4 == 0)])
        for n, x in enumerate(records)
    ]
    aamjax.write_annotations(folder / "tps/few.tps", records)
    (folder / "tps" / records[1].name).write_bytes(b"")
    (folder / "tps" / records[5].name).unlink()
    run("construct --images tps --labelled tps/few.tps --out tps.aam --fitted tps/out.tps")
    found = aamjax.read_annotations(folder / "tps/out.tps").records
    assert [(x.name, x.id, x.scale) for x in found] == [(x.name, x.id, x.scale) for x in records]
    assert [(x.status, x.placed) for x in found[:3]] == [
        ("labelled", True),
        ("unreadable", False),
        ("ok", True),
    ]
    np.testing.assert_array_equal(found[0].points, records[0].points)
    assert mean_error(run, "tps/out.tps", "all.tps") < 0.02
    assert (
        "input"
        in run(
            "construct --images tps --labelled tps/few.tps --out t.aam --fitted tps/few.tps", 1
        ).err
    )
    assert "lost" in run("fit --model tps.aam --images tps --out tps/few.tps", 1).err


def test_names_pass_through_the_model_and_another_order_of_them_is_matched(run, folder):
    names = tuple(f"p{number}" for number in range(22))
    run("convert train train.json --images train")
    records = [
        x._replace(point_names=names)
        for x in aamjax.read_annotations(folder / "train.json").records
    ]
    aamjax.write_annotations(folder / "named.json", records)
    backwards = [x._replace(point_names=names[::-1], points=x.points[::-1]) for x in records]
    aamjax.write_annotations(folder / "backwards.json", backwards)
    run("train --labelled named.json --images train --out named.aam")
    assert "p0, p1" in run("info named.aam").out
    run("fit --model named.aam --images train --boxes named.json --out named.xml")
    assert mean_error(run, "named.xml", "backwards.json") < 0.012


def test_all_mistakes_are_told_at_once(run):
    lines = run("construct --images nowhere --shapes none --out a.csv --placement 1,1,0,0", 1).err
    assert all(word in lines for word in ("nowhere", "none does not", "suffix", "fractions"))


def test_frames_are_tracked_in_natural_order_from_the_first_box(run, folder, new_fish):
    (folder / "film").mkdir()
    for number in (10, 9, 100):
        shutil.copy(folder / "new/00000.jpg", folder / f"film/frame{number}.jpg")
    aamjax.write_boxes(folder / "film/boxes.csv", ["frame9.jpg"], new_fish.boxes[:1])
    run("fit --model fish.aam --images film --out film.csv --track")
    names, shapes, _ = aamjax.read_landmarks(folder / "film.csv")
    assert names == ["frame9.jpg", "frame10.jpg", "frame100.jpg"]
    assert aamjax.evaluate(shapes, new_fish.shapes[[0] * 3]).mean < 0.02


def interrupt_after(patch, owner, name, calls):
    original, count = getattr(owner, name), iter(range(calls - 1))

    def interrupted(*arguments, **options):
        original(*arguments, **options)
        if next(count, None) is None:
            raise KeyboardInterrupt

    patch.setattr(owner, name, interrupted)


def test_construct_continues_to_the_same_result_and_only_from_its_own_inputs(
    run, folder, monkeypatch
):
    line = "construct --images train --shapes new --out {}.aam"
    run(line.format("whole"))
    for name in ("resumed", "other"):
        with monkeypatch.context() as patch:
            interrupt_after(patch, Checkpoint, "save", 4)
            run(line.format(name) + " --seed 1" * (name == "other"), 130)

    with monkeypatch.context() as patch:
        patch.setattr(
            tempfile, "TemporaryFile", lambda: (_ for _ in ()).throw(OSError(errno.ENOSPC, ""))
        )
        assert "disk is too full for the crops" in run(line.format("resumed"), 1).err
    with monkeypatch.context() as patch:
        interrupt_after(patch, aamjax, "save_model", 1)
        assert "after 7 rounds" in run(line.format("resumed"), 130).err
    assert "after 9 rounds" in run(line.format("resumed")).err
    assert "not of these inputs" in run(line.format("other")).err
    for name in ("resumed", "other"):
        assert (folder / f"{name}.aam").read_bytes() == (folder / "whole.aam").read_bytes()
    assert not list(folder.glob("*.checkpoint*"))


def test_fit_writes_as_it_goes_and_continues_after_a_torn_row(run, folder, monkeypatch):
    monkeypatch.setattr(fit_module, "_BATCHES_A_PART", 1)
    line = "fit --model fish.aam --images train --out {}.csv"
    run(line.format("whole"))
    with monkeypatch.context() as patch:
        interrupt_after(patch, Journal, "append", 1)
        run(line.format("part"), 130)
    (partial,) = folder.glob("part.csv*")
    assert len(aamjax.read_landmarks(partial).names) == 32
    with partial.open("a") as file:
        file.write("00032.jpg,ok,0.9,12")
    assert "after 32 objects" in run(line.format("part")).err
    assert (folder / "part.csv").read_bytes() == (folder / "whole.csv").read_bytes()
    assert not partial.exists()


@pytest.mark.parametrize(
    ("rule", "continues"), [("optax.adam:0.01", True), ("aamjax.fitting.rules:regulated", False)]
)
def test_fit_continues_unless_its_rule_is_the_users_own(run, monkeypatch, rule, continues):
    line = f"fit --model fish.aam --images new --rule {rule} --out {continues}.csv"
    with monkeypatch.context() as patch:
        interrupt_after(patch, Journal, "append", 1)
        assert ("same command continues" in run(line, 130).err) == continues
    assert ("after 16 objects" in run(line).err) == continues


def test_a_track_that_continues_still_knows_that_its_object_is_alone(
    run, folder, searching_model, monkeypatch
):
    aamjax.save_model(searching_model, folder / "searching.aam")
    shutil.copytree(
        folder / "new", folder / "alone", ignore=shutil.ignore_patterns("*.csv", "*.pts")
    )
    line, track, told = (
        "fit --model searching.aam --images alone --out a.csv --track",
        fitting.track_stream,
        [],
    )
    monkeypatch.setattr(fitting, "track_stream", lambda *x, **y: told.append(y) or track(*x, **y))
    with monkeypatch.context() as patch:
        interrupt_after(patch, Journal, "append", 14)
        run(line, 130)
    assert "after 14 objects" in run(line).err
    assert [(x["alone"], x["initial"] is None) for x in told] == [(True, True), (True, False)]


def test_a_reader_that_has_had_enough_gets_no_traceback(folder):
    command = [sys.executable, "-m", "aamjax", "info", folder / "fish.aam"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_fit_does_not_continue_from_other_images(run, folder, monkeypatch):
    shutil.copytree(folder / "new", folder / "changed")
    with monkeypatch.context() as patch:
        interrupt_after(patch, Journal, "append", 1)
        run("fit --model fish.aam --images changed --out changed.csv", 130)
    shutil.copy(folder / "new/00001.jpg", folder / "changed/00000.jpg")
    assert "Continuing" not in run("fit --model fish.aam --images changed --out changed.csv").err
