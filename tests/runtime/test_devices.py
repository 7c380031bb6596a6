"""Two simulated devices, and two real processes on 127.0.0.1, against one."""

import os
import socket
import subprocess
import sys
import types
from pathlib import Path

import jax
import numpy as np
import psutil
import pytest

import aamjax
from aamjax.pipeline.crop_set import CropSet
from aamjax.runtime import devices
from aamjax.warp.sampling import sample
from experiments.subsets import chosen, write_folder
from tests.helpers import SMALL, error

pytestmark = pytest.mark.usefixtures("unoptimised")

PROGRAM = """
import os, sys, aamjax
from aamjax.cli.main import main
from aamjax.io import checkpoint, images
from tests.helpers import SMALL
aamjax.recipes.PRESETS["default"] = SMALL
if os.environ.get("DIES"):
    checkpoint.Checkpoint.save = lambda *_: os.kill(os.getpid(), 9)
if size := int(os.environ.get("BATCH", 0)):
    from aamjax.pipeline import fit
    fit.batch_size, fit._BATCHES_A_PART = lambda: size, 1
opened, decode = set(), images._opened
images._opened = lambda path: opened.add(path) or decode(path)
status = main(sys.argv[1:])
import jax
print("seen", len(opened), jax.local_device_count())
sys.exit(status)
"""


@pytest.fixture(scope="module")
def job(tmp_path_factory, fish, new_fish):
    """61 images, which divide evenly into neither processes nor batches; and their error in one."""
    folder, data = tmp_path_factory.mktemp("devices"), chosen(fish, 61)
    write_folder(folder / "images", data)
    write_folder(folder / "shapes", new_fish)
    images, truth, boxes = aamjax.read_labelled(folder / "images")
    _, shapes, shape_boxes = aamjax.read_labelled(folder / "shapes")
    built = aamjax.construct(images, shapes, boxes, shape_boxes=shape_boxes, recipe=SMALL)
    aamjax.save_model(built.model, folder / "one.aam")
    fitted = aamjax.fit(built.model, images, boxes)
    return (
        folder,
        truth,
        {"construct": error(built.fits.shapes, truth), "fit": error(fitted.shapes, truth)},
    )


def start(folder, command, out, *flags, **environment):
    inputs = {
        "construct": ["--shapes", folder / "shapes", "--out", out / "m.aam", "--fitted"],
        "fit": ["--model", folder / "one.aam", "--out"],
    }
    arguments = [command, "--images", folder / "images", *inputs[command], out / "f.csv", *flags]
    return subprocess.Popen(
        [sys.executable, "-c", PROGRAM, *map(str, arguments)],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"JAX_PLATFORMS": "cpu"} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(*processes):
    try:
        return [(*process.communicate(timeout=300), process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


def cluster():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    return [("--coordinator", address, "--processes", 2, "--process-id", n) for n in range(2)]


@pytest.mark.parametrize("command", ["construct", "fit"])
def test_two_devices_reach_the_error_of_one(job, tmp_path, command):
    folder, truth, expected = job
    ((out, err, status),) = finish(start(folder, command, tmp_path, JAX_NUM_CPU_DEVICES="2"))
    assert (status, out) == (0, "seen 61 2\n"), err
    found = aamjax.read_landmarks(tmp_path / "f.csv").shapes
    assert error(found, truth) == pytest.approx(expected[command], rel=0.02)


@pytest.mark.parametrize("command", ["construct", "fit"])
def test_two_processes_each_read_their_share_and_reach_the_error_of_one(job, tmp_path, command):
    folder, truth, expected = job
    first, second = finish(*(start(folder, command, tmp_path, *flags) for flags in cluster()))
    assert (first[2], second[2]) == (0, 0), first[1] + second[1]
    assert "seen 31 1" in first[0]
    assert "seen 30 1" in second[0]
    found = aamjax.read_landmarks(tmp_path / "f.csv").shapes
    assert error(found, truth) == pytest.approx(expected[command], rel=0.02)


def test_machines_with_different_batches_exchange_the_same_rows(job, tmp_path):
    folder, truth, expected = job
    machines = zip(cluster(), ("8", "16"), strict=True)
    ends = finish(*(start(folder, "fit", tmp_path, *flags, BATCH=size) for flags, size in machines))
    assert [status for *_, status in ends] == [0, 0], ends
    found = aamjax.read_landmarks(tmp_path / "f.csv").shapes
    assert error(found, truth) == pytest.approx(expected["fit"], rel=0.02)


@pytest.mark.parametrize("victim", [0, 1])
def test_when_one_process_is_killed_the_other_ends_with_a_clear_error(job, tmp_path, victim):
    processes = [
        start(job[0], "construct", tmp_path, *flags, DIES="1" * (number == victim))
        for number, flags in enumerate(cluster())
    ]
    _, err, status = finish(*processes)[1 - victim]
    assert status != 0
    assert "Another process of this job has ended" in err
    assert not (tmp_path / "m.aam").exists()


def test_batches_shrink_with_the_free_memory(monkeypatch):
    sizes = []
    for free in (10**11, 10**8):
        monkeypatch.setattr(
            psutil, "virtual_memory", lambda free=free: types.SimpleNamespace(available=free)
        )
        sizes.append(devices.batch_size.__wrapped__())
    assert sizes[0] > sizes[1] >= 2


@pytest.mark.parametrize(("memory", "on_the_device"), [(10**9, True), (10**3, False)])
def test_crops_stay_on_a_device_that_has_room_and_are_mirrored_there(
    monkeypatch, memory, on_the_device
):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 1, 32, 32), np.uint8)
    with monkeypatch.context() as patch:
        gpu = types.SimpleNamespace(memory_stats=lambda: {"bytes_limit": memory})
        patch.setattr(jax, "local_devices", lambda: [gpu])
        assert isinstance(devices.resident(pixels), jax.Array) == on_the_device
        crops = CropSet(pixels)
    places = np.tile(np.float32([5, 7]), (1, 6, 1, 1))
    ((seen, _, _),) = crops.batches(
        lambda x, at: sample(x.octaves[0], *at.T), (), places, np.ones(6)
    )
    expected = np.r_[pixels[:, 0, 7, 5], pixels[:, 0, 7, -6]] / 255
    np.testing.assert_allclose(seen.ravel()[:6], expected, atol=1e-5)
