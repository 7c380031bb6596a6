"""The manual's Python runs, and does what it says."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import aamjax
from aamjax.cli.main import main
from experiments.workloads import write_folder
from tests.api.test_detect import portrait
from tests.helpers import SMALL, error

ROOT = Path(__file__).parents[1]


@pytest.fixture
def run_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(name):
        names = {}
        exec(
            "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / name).read_text("utf-8"), re.S)),
            names,
        )
        return names

    return run


def test_the_extensions_fit(run_page):
    page = run_page("docs/extending.md")
    truth = page["fish"].shapes
    before = error(page["starts"], truth)
    for fits in (page["fits"], page["robust_fits"]):
        assert aamjax.evaluate(fits.shapes, truth).median < 0.5 * before
    assert np.median(page["results"]["lm"].errors[:, -1]) < 0.5 * before
    assert np.median(abs(page["shapes"] - page["fits"].shapes)) < 0.05


def test_the_python_guide_runs(run_page, monkeypatch):
    monkeypatch.setitem(aamjax.recipes.PRESETS, "default", SMALL)
    page = run_page("docs/python.md")
    assert page["score"].median < 0.04
    assert Path("fish.csv").exists()


def test_the_tutorials_commands_run(tmp_path, monkeypatch, fish, new_fish, model):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(aamjax.recipes.PRESETS, "default", SMALL)
    write_folder(Path("photos"), fish._replace(boxes=None))
    write_folder(Path("new_photos"), new_fish._replace(boxes=None))
    aamjax.convert("photos", "every.tps")
    aamjax.write_annotations("few.tps", aamjax.read_annotations("every.tps").records[:20])
    aamjax.save_model(model, "faces.aam")
    Path("portraits").mkdir()
    portrait().save("portraits/a.png")
    shutil.copytree("portraits", "frames")
    portrait().save("frames/b.png")
    aamjax.write_boxes("frames/boxes.csv", ["a.png"], [[70, 60, 190, 180]])

    page = (ROOT / "docs/tutorial.md").read_text("utf-8")
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.S)).splitlines():
        assert main(shlex.split(line)[1:]) == 0, line
    for name, truth, most in [("new.csv", new_fish, 0.02), ("drawn.csv", fish, 0.06)]:
        assert aamjax.evaluate(aamjax.read_landmarks(name).shapes, truth.shapes).median < most
    assert [len(aamjax.read_annotations(x).records) for x in ("all.tps", "frames.csv")] == [64, 2]
    assert "Convergence" in Path("review.html").read_text("utf-8")


def test_the_reference_lists_every_public_name():
    page = (ROOT / "docs/python.md").read_text("utf-8")
    assert [name for name in aamjax.__all__ if not re.search(rf"`{name}\b", page)] == []
