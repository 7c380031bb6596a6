import functools
import os
import subprocess
import sys

import numpy as np

import aamjax
from aamjax import Whole
from aamjax.features import intensity, soft_gradients
from aamjax.runtime import traces
from aamjax.runtime.cache import prune
from aamjax.shape.model import perpendicular
from experiments.subsets import chosen, write_folder
from tests.pipeline.test_detect import portrait

PROGRAM = """
import jax
from aamjax.runtime.cache import use_compilation_cache
use_compilation_cache()
jax.jit(lambda x: 2 * x + 1)(1.0)
"""


def test_the_cache_heals_after_an_interrupted_write(tmp_path):
    def run():
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "HOME": str(tmp_path)}
        environment.pop("JAX_COMPILATION_CACHE_DIR", None)
        command = [sys.executable, "-c", PROGRAM]
        return subprocess.run(command, env=environment, capture_output=True, check=True).stderr

    run()
    (entry,) = tmp_path.rglob("*lambda*-cache")
    entry.write_bytes(entry.read_bytes()[:20])
    assert b"cache" not in run()
    assert entry.stat().st_size > 20


def test_the_files_that_were_used_longest_ago_are_dropped(tmp_path):
    for name, used in (("old", 1), ("read", 4), ("older", 0), ("new", 3)):
        (tmp_path / name).write_bytes(b"12345")
        os.utime(tmp_path / name, (used, min(used, 2)))
    prune(tmp_path, 12)
    assert {x.name for x in tmp_path.iterdir()} == {"read", "new"}


def test_a_kept_trace_is_used_unless_it_is_damaged_or_of_other_code(tmp_path, monkeypatch):
    monkeypatch.setattr(traces, "_folder", tmp_path)
    points, calls = np.ones((3, 2), np.float32), []

    def result(*identity):
        def program(x):
            calls.append(identity)
            return {"turned": perpendicular(x)}

        return traces.traced(program, identity, (points,))(points)["turned"].tolist()

    assert result(perpendicular) == result(perpendicular) == [[-1, 1]] * 3
    assert len(calls) == 1
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    for change in ((), (1,), (Whole(20, soft_gradients),), (Whole(20, intensity),)):
        calls.clear()
        assert result(perpendicular, *change) == result(perpendicular, *change)
        assert len(calls) == 1
    monkeypatch.setattr(traces, "_source", lambda: "edited")
    calls.clear()
    for identity in (perpendicular, Whole(20, lambda x: x), Whole(20, lambda x: x)):
        result(identity)
    assert len(calls) == 3
    result(functools.wraps(perpendicular)(lambda x: x))
    assert len(calls) == 4


def test_commands_that_fit_nothing_do_not_import_jax(tmp_path, fish, model):
    write_folder(tmp_path / "fish", chosen(fish, 2))
    aamjax.save_model(model, tmp_path / "m.aam")
    portrait().save(tmp_path / "face.png")
    for line in (
        "convert fish a.csv",
        "evaluate --fitted a.csv --truth fish",
        "info m.aam",
        "detect --images .",
    ):
        command = [sys.executable, "-X", "importtime", "-m", "aamjax", *line.split()]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True, text=True)
        assert " numpy\n" in done.stderr
        assert " jax\n" not in done.stderr


def test_a_kept_traces_results_do_not_compile_their_readers_again(tmp_path, monkeypatch):
    monkeypatch.setattr(traces, "_folder", tmp_path)
    turned = aamjax.batching.Batched(perpendicular, shared=0)(np.ones((3, 2), np.float32))
    assert len(list(tmp_path.iterdir())) == 1
    assert (turned.tolist(), turned.committed) == ([[-1, 1]] * 3, False)
