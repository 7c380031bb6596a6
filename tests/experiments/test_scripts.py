import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import aamjax
from aamjax.features import intensity
from aamjax.pipeline.compare import timing_of
from experiments.changes import CHANGES, changed
from experiments.poster.trials import Sizes, Study
from experiments.subsets import chosen, write_folder
from tests.helpers import error

pytestmark = pytest.mark.usefixtures("unoptimised")

ROOT = Path(__file__).parents[2]


def run(name, out, *flags, code=ROOT):
    command = [sys.executable, "-m", f"experiments.{name}", "--quick", f"--out={out}", *flags]
    done = subprocess.run(command, cwd=code, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 0, done.stderr
    assert "results.json" in done.stderr.splitlines()[-1]
    results = json.loads((out / "results.json").read_text())
    assert results["flags"]["quick"]
    assert {"seed", "commit", "versions", "hardware"} <= results.keys()
    return results | {"messages": done.stderr}, {path.stem for path in out.glob("*.png")}


def test_the_comparison_takes_a_users_rule(tmp_path):
    own = "aamjax.fitting.rules:steepest_descent"
    results, figures = run("hessian_vs_regulated", tmp_path, f"--rule={own}")
    assert set(results["iteration_microseconds"]) == {
        "dense_hessian",
        "gauss_newton",
        "regulated",
        own,
    }
    assert {"error_against_time", "fits_unknown", "sizes", "etas", "occlusion"} <= figures
    dense, fast = (
        results["error_quartiles"]["known"][x][1] for x in ("dense_hessian", "gauss_newton")
    )
    np.testing.assert_allclose(dense, fast, atol=1e-3)


def test_two_rules_are_compared_alone_over_seeds_with_intervals(tmp_path):
    results, figures = run(
        "hessian_vs_regulated", tmp_path, "--rules=regulated,dense_hessian", "--seeds=2"
    )
    assert set(results["microseconds_to_minimum"]["known"]) == {"regulated", "dense_hessian"}
    assert "etas" not in figures
    assert all(0 <= x["low"] <= x["high"] for x in results["timing"].values())
    other = json.loads((tmp_path / "seed1/results.json").read_text())
    both = [x["known"]["regulated"]["final_error"] for x in (results, other)]
    spread = results["spread"]["errors"][0]["final_error"]
    assert spread == pytest.approx({"mean": np.mean(both), "range": np.ptp(both)})
    assert spread["range"] > 0


def test_help_lists_the_shared_flags():
    command = [sys.executable, "-m", "experiments.curves", "--help"]
    text = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert all(f"--{name}:" in text for name in ("data", "out", "seeds", "examples", "recipes"))


def test_a_timing_is_never_negative_and_says_when_it_is_noise():
    lengths, rng = np.array([5, 20, 40]), np.random.default_rng(0)
    clean, noise = (
        timing_of(lengths, x + rng.normal(0, 3, (9, 3)))
        for x in (7 + 10 * lengths, 90 - lengths / 9)
    )
    assert clean.low < 10 < clean.high
    assert (clean.noisy, noise.noisy) == (False, True)
    assert noise.iteration > 0


def test_construction_lowers_the_error_under_either_rule(tmp_path):
    results, _ = run("construction_rules", tmp_path, "--rules=gauss_newton,regulated*3")
    hessian, regulated = results["curves"].values()
    assert hessian["errors"][0] == regulated["errors"][0]
    assert hessian["errors"][1] != regulated["errors"][1]
    assert all(x["errors"][-1] < 0.95 * x["errors"][0] for x in (hessian, regulated))


def test_the_benchmark_reports_error_beside_time(tmp_path):
    results, figures = run("benchmark", tmp_path)
    (row,) = results["rows"]
    test = aamjax.synthetic.generate(6, seed=2)
    placer = aamjax.train(*test, recipe=aamjax.recipes.single_level(10, 1, 1))
    assert row["error"] < 0.7 * error(
        aamjax.starting_shapes(placer, test.images, test.boxes), test.shapes
    )
    low, high = map(float, row["seconds, interval"].partition(",")[0].split(" to "))
    assert 0.99 * low <= row["seconds"] <= 1.01 * high
    assert figures == {"benchmark"}


def test_scaling_covers_the_commands_and_measures_each_ones_own_memory(tmp_path):
    rows = {row["work"].split(",")[0]: row for row in run("scaling", tmp_path)[0]["rows"]}
    assert rows["train"]["megabytes"] > rows["fit"]["megabytes"] > rows["evaluate"]["megabytes"]


def test_unknown_people_are_not_in_the_model_and_known_pictures_are_new(shared_data):
    study = Study(shared_data / "imm", seed=0, generated=0)
    people = np.array([image.name[:2] for image in study.data.images])
    known, unknown = study.groups["known"], study.groups["unknown"]
    assert set(people[known]) == set(people[study.training]) == set(people) - set(people[unknown])
    assert not set(known) & set(study.training)


def test_the_skulls_truth_is_near_the_raters_consensus(shared_data):
    study = Study(shared_data / "skulls", seed=0, generated=0)
    trial = study.trial(study.model(Sizes(6, 3, 300), intensity), "unknown", 30, 1, 0.03)
    assert np.median(trial.error(trial.truth)) < 2 < np.median(trial.error(trial.starts))


def test_figure_2_measures_both_features(tmp_path):
    results, figures = run("robust_kernel", tmp_path)
    assert [row["feature"] for row in results["rows"]] == ["intensity", "normalised_gradients"]
    plain, robust = results["rows"]
    assert robust["corruption"] < plain["corruption"]
    assert robust["leak"] < 0.5 * plain["leak"]
    assert figures == {"figure2"}


def test_figures_4_to_6_follow_the_first_half_through_each_stage(tmp_path):
    results, figures = run("convergence", tmp_path, "--iterations=3")
    assert [row["shapes"][0] for row in results["stages"]] == list("FGDGDG")
    assert results["errors"][-1] == pytest.approx(results["stages"][-1]["mean"], rel=1e-4)
    assert figures == {"figure4", "figure5", "figure6"}


def test_figure_7_takes_folders_as_downloaded_and_another_tools_fits(tmp_path, fish, new_fish):
    sets = {"lfpw/trainset": fish, "lfpw/testset": new_fish, "afw": chosen(new_fish, 5)}
    for name, objects in sets.items():
        write_folder(tmp_path / "data" / name, objects)
    aamjax.convert(tmp_path / "data", tmp_path / "truth.csv")
    flags = (f"--data={tmp_path / 'data'}", "--examples=20", f"--other=true={tmp_path}/truth.csv")
    results, figures = run("curves", tmp_path, *flags, "--inner=18")
    assert {(row["test set"], row["points"]) for row in results["rows"]} == {
        (place, points) for place in ("afw", "lfpw/testset") for points in (22, 4)
    }
    assert all((row["mean"] < 1e-9) == (row["shapes"] == "true") for row in results["rows"])
    assert figures == {"figure7"}


def test_an_interrupted_ablation_repeats_only_what_is_missing_unless_the_code_has_changed(tmp_path):
    first, _ = run("ablation", tmp_path)
    kept, lost = sorted((tmp_path / "runs").iterdir())
    lost.unlink()
    written = kept.stat().st_mtime_ns
    again, _ = run("ablation", tmp_path)
    assert again["rows"] == first["rows"]
    assert kept.stat().st_mtime_ns == written
    assert f"Reusing {kept}" in again["messages"]

    for package in ("aamjax", "experiments"):
        shutil.copytree(ROOT / package, tmp_path / "changed" / package)
    rules = tmp_path / "changed/aamjax/fitting/rules.py"
    rules.write_text(
        rules.read_text().replace("return system.solve(),", "return system.solve() / 9,")
    )
    other, _ = run("ablation", tmp_path, code=tmp_path / "changed")
    assert "Reusing" not in other["messages"]
    assert other["rows"] != first["rows"]


def test_the_changes_lead_from_the_papers_recipe_to_the_default():
    def unlabelled(recipe):
        steps = [step for step in recipe.steps if not isinstance(step, aamjax.Anchor | aamjax.Snap)]
        return replace(recipe, stages=tuple(steps), either_way=False, folds=0, name="", search=None)

    final = changed(aamjax.recipes.PAPER, list(CHANGES)[:-1])
    assert unlabelled(final) == unlabelled(aamjax.recipes.DEFAULT)
    assert (
        len({changed(aamjax.recipes.PAPER, list(CHANGES)[:n]) for n in range(99)})
        == len(CHANGES) + 1
    )


def test_a_change_is_scored_from_the_same_boxes_as_the_papers_recipe(tmp_path):
    results, figures = run("smallest_change", tmp_path)
    plain, with_prior = results["rows"]
    assert plain["before"] == with_prior["before"] > max(plain["after"], with_prior["after"])
    assert plain["after"] != with_prior["after"]
    assert (results["smallest"], figures) == (["shape_prior"], {"images"})


def test_each_sweep_changes_its_own_input_alone(tmp_path):
    results, figures = run("robustness", tmp_path)
    errors = {
        name: results[name][0]["train"]
        for name in ("images", "examples", "box_noise", "empty_share")
    }
    assert errors["images"] == errors["examples"]  # Both ask for all that there is.
    assert len(set(errors.values())) == 3
    assert figures == {"robustness"}


def test_labels_lower_the_error(tmp_path):
    results, figures = run("label_efficiency", tmp_path)
    none, few = results["rows"]
    assert few["aamjax, default"] < 0.7 * none["aamjax, default"]
    assert figures == {"label_efficiency"}


def test_more_supervision_is_more_accurate_and_every_fit_is_in_the_calibration(tmp_path):
    results, figures = run("accuracy", tmp_path)
    shapes, labelled, everything = (row["test"] for row in results["rows"])
    assert shapes > labelled > everything
    assert (sum(row["fits"] for row in results["calibration"]), figures) == (3 * 8, {"calibration"})


def test_each_object_gets_a_row_of_errors_and_times(tmp_path):
    results, figures = run("objects", tmp_path, "--labels=1,10")
    one, row = results["rows"]
    assert (one["labels"], "train" in one, figures) == (1, False, {"labels"})
    assert set(row) >= {
        "set",
        "train",
        "construct",
        "train, seconds",
        "construct, seconds",
        "slope 3",
    }
    assert row["construct"] != row["train"]


def test_confidence_is_measured_with_labels_and_without_and_gives_its_coefficients(tmp_path):
    results, _ = run("confidence", tmp_path, "--tune")
    assert [row["from"] for row in results["rows"]] == ["labelled", "shapes"]
    assert len(results["coefficients"]["SLOPES"]) == 4


def test_suggested_labels_are_compared_with_random_ones(tmp_path):
    fish, mean = run("suggestions", tmp_path, "--count=4")[0]["rows"]
    assert mean["ratio"] == fish["suggested"] / fish["random"] != 1


def test_spoilt_labels_are_named_more_often_than_sound_ones(tmp_path):
    fish, _ = run("label_check", tmp_path)[0]["rows"]
    assert fish["reversed"] > 0.5 > fish["unaltered"]


def test_growth_watches_the_commands_own_process(tmp_path):
    results, figures = run("growth", tmp_path)
    (row,) = results["rows"]
    assert row["MB"] > row["MB, unmapped"] > 100  # JAX alone takes more.
    assert (row["command"], row["images"], figures) == ("fit", 40, {"growth"})
