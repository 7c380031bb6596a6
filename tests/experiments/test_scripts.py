import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import aamjax
from aamjax.features import intensity
from experiments.changes import CHANGES, changed
from experiments.poster.trials import Sizes, Study
from experiments.workloads import chosen, write_folder


def run(name, out, *flags):
    command = [sys.executable, "-m", f"experiments.{name}", "--quick", f"--out={out}", *flags]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[2])
    results = json.loads((out / "results.json").read_text())
    assert results["flags"]["quick"]
    assert {"seed", "versions", "hardware"} <= results.keys()
    return results, {path.stem for path in out.glob("*.png")}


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


def test_the_benchmark_reports_error_beside_time(tmp_path):
    results, figures = run("benchmark", tmp_path)
    assert 0 < results["rows"][0]["error"] < 0.07
    assert figures == {"benchmark"}


def test_scaling_covers_the_commands(tmp_path):
    results, _ = run("scaling", tmp_path)
    assert {"train", "fit", "evaluate"} <= {row["work"].split(",")[0] for row in results["rows"]}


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
    assert all(0 < row["corruption"] < 1 for row in results["rows"])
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


def test_an_interrupted_ablation_repeats_only_what_is_missing(tmp_path):
    first, _ = run("ablation", tmp_path)
    kept, lost = sorted((tmp_path / "runs").iterdir())
    lost.unlink()
    written = kept.stat().st_mtime_ns
    assert run("ablation", tmp_path)[0]["rows"] == first["rows"]
    assert kept.stat().st_mtime_ns == written


def test_the_changes_lead_from_the_papers_recipe_to_the_default():
    def unlabelled(recipe):
        steps = [step for step in recipe.steps if not isinstance(step, aamjax.Anchor)]
        return replace(recipe, stages=tuple(steps), either_way=False, folds=0, name="")

    final = changed(aamjax.recipes.PAPER, list(CHANGES))
    assert unlabelled(final) == unlabelled(aamjax.recipes.DEFAULT)
    assert (
        len({changed(aamjax.recipes.PAPER, list(CHANGES)[:n]) for n in range(99)})
        == len(CHANGES) + 1
    )


@pytest.mark.parametrize(
    ("name", "key", "rows"),
    [
        ("smallest_change", "rows", 2),
        ("robustness", "empty_share", 1),
        ("label_efficiency", "rows", 2),
        ("accuracy", "rows", 3),
        ("growth", "rows", 1),
    ],
)
def test_the_sweeps_run_on_generated_data(tmp_path, name, key, rows):
    results, figures = run(name, tmp_path)
    assert (len(results[key]), len(figures)) == (rows, 1)
