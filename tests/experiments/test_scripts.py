import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from aamjax.features import intensity
from experiments.poster.trials import Sizes, Study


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
