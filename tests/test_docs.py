"""The manual's Python runs, and does what it says."""

import operator
import re
import runpy
import shlex
import shutil
from pathlib import Path

import jax
import matplotlib
import numpy as np
import pytest
from numpy.testing import assert_allclose

import aamjax
from aamjax.cli.main import main
from experiments.subsets import write_folder
from tests.helpers import SEARCHING, SMALL, error
from tests.pipeline.test_detect import portrait

pytestmark = pytest.mark.usefixtures("unoptimised")

ROOT = Path(__file__).parents[1]


def run(page):
    names, text = {}, (ROOT / page).read_text("utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.S)), names)
    return names


@pytest.fixture
def run_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return run


def test_the_extensions_fit(run_page):
    page = run_page("docs/extending.md")
    truth = page["fish"].shapes
    before = error(page["starts"], truth)
    for name in ("fits", "robust_fits", "composed_fits", "smooth_fits"):
        assert aamjax.evaluate(page[name].shapes, truth).median < 0.5 * before
    assert np.median(page["results"]["lm"].errors[:, -1]) < 0.5 * before
    fish, staged = page["fish"], page["staged"]
    boxes = error(aamjax.starting_shapes(staged.model, fish.images, fish.boxes), truth)
    of_medians = aamjax.fit(page["of_medians"], fish.images, fish.boxes)
    for fits in (page["regulated"].fits, staged.fits, of_medians, page["regressed"]):
        assert error(fits.shapes, truth) < 0.7 * boxes
    assert staged.model.about.rounds[-1].kind == "refit_the_worst"


def test_a_users_network_is_a_backbone(run_page, monkeypatch):
    monkeypatch.setitem(aamjax.recipes.PRESETS, "default", SEARCHING)
    page = run_page("docs/backbones.md")
    assert page["model"].search.maps.tokens == 32
    assert error(page["fits"].shapes, page["fish"].shapes) < 0.03


@pytest.fixture(scope="module")
def core():
    return run("docs/core.md")


def test_the_core_warps_synthesises_and_fits(core):
    truth, covered = core["fish"].shapes[:8], np.array(core["covered"])
    assert 0.1 < covered.mean() < 0.9
    assert abs(core["back"][0] - core["image"][0] / 255)[covered].mean() < 0.02
    level, features = core["level"], core["features"]
    assert np.std(features - core["reconstruction"]) < 0.5 * np.std(
        features - level.appearance.mean
    )
    again = aamjax.parameters(core["model"], [np.array(core["picture"][0])], core["points"][None])
    assert_allclose(again.shape[0], core["weights"].shape[0], atol=1e-3)
    assert np.corrcoef(again.appearance[0], core["weights"].appearance[0])[0, 1] > 0.9
    before = error(core["crops"].to_image(core["starts"]), truth)
    for shapes in (
        core["shapes"],
        core["crops"].to_image(core["whole"].shape),
        core["map_fits"].shapes,
        core["cut"].to_image(core["located"].shape),
    ):
        assert aamjax.evaluate(shapes, truth).median < 0.5 * before
    assert core["on_maps"].levels[0].frame.channels == 6
    assert core["errors"][-1] < 0.5 * core["errors"][0]


@pytest.mark.parametrize("variant", ["PROJECT_OUT", "SIMULTANEOUS"])
def test_the_cores_gradients_match_finite_differences(core, variant):
    with jax.enable_x64():
        loss = jax.jit(lambda learned: core["error"](learned, getattr(aamjax.variants, variant)))
        start = jax.tree.map(np.float64, core["learned"])
        slopes = jax.grad(loss)(start)
        for name, value in start.items():
            step = 1e-7 * np.random.default_rng(0).normal(size=value.shape)
            ahead, behind = (loss(start | {name: value + sign * step}) for sign in (1, -1))
            assert ahead != behind
            assert_allclose(
                np.vdot(slopes[name], step), (ahead - behind) / 2, rtol=1e-3, err_msg=name
            )


def test_the_pure_functions_are_where_earlier_programs_import_them(core):
    from aamjax.fitting.fitter import fit_crop, make_fitter
    from aamjax.io.crops import cut_crops
    from aamjax.placement import to_crop, to_image

    model, starts = core["model"], core["fish"].shapes[:8] + 2
    transforms = model.crop.transforms(model.mean_shape, starts)
    crops, _ = cut_crops(model.crop, core["fish"].images[:8], transforms)
    fitter = make_fitter(model, aamjax.Algorithm(forward=False))
    found = aamjax.batching.Batched(fit_crop, shared=1)(fitter, crops, to_crop(transforms, starts))
    assert np.median(abs(to_image(transforms, found.shape) - core["fits"].shapes)) < 0.05


@pytest.mark.filterwarnings("ignore:.*non-interactive")
def test_the_tour_runs(monkeypatch):
    monkeypatch.setitem(aamjax.recipes.PRESETS, "default", SMALL)
    matplotlib.use("agg")
    tour = runpy.run_path(str(ROOT / "docs/tour.py"))
    assert tour["after"].mean < 0.5 * tour["before"].mean
    assert all(costs[-1] < 0.8 * costs[0] for costs in tour["costs"].values())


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


def test_the_reference_is_up_to_date_and_has_every_public_name():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    assert page == runpy.run_path(ROOT / "docs/reference.py")["page"](), "Run docs/reference.py."
    assert [x for x in aamjax.__all__ if f"`{x}`" not in page and f"aamjax.{x}\n" not in page] == []


def test_the_names_beside_the_equations_exist():
    rows = [x for x in (ROOT / "docs/equations.md").read_text("utf-8").splitlines() if "| `" in x]
    names = [name for row in rows for name in re.findall(r"`([\w.]+)`", row.split("|")[3])]
    assert len(names) > 30
    assert all(operator.attrgetter(name)(aamjax) for name in names)
