"""The manual's Python runs, and does what it says."""

import re
from pathlib import Path

import numpy as np
import pytest

import aamjax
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
