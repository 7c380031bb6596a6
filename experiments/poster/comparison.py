"""The poster's main result: error against processing time, on known and unknown objects."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import aamjax
from aamjax import plots
from experiments.poster.trials import Trial
from experiments.tables import Remark, write_table

Results = Mapping[str, aamjax.Comparison]


def summary(result: aamjax.Comparison) -> dict[str, Any]:
    """A rule's row of the table."""
    steps = result.iterations_to_minimum
    return {
        "iterations_to_minimum": steps,
        "microseconds_to_minimum": float(result.microseconds[steps]),
        "lowest_error": float(np.median(result.errors, 0).min()),
        "final_error": float(np.median(result.errors[:, -1])),
        "failures": result.failures,
    }


def report(
    out: Path, trials: Mapping[str, Trial], results: Mapping[str, Results]
) -> dict[str, Any]:
    """Write the table and the figures, and return their numbers."""
    times = {name: result.times for name, result in results["unknown"].items()}
    timing = {
        name: {
            "iteration_microseconds": each.batched.iteration,
            "low": each.batched.low,
            "high": each.batched.high,
            "noise": Remark("too noisy to tell" * each.batched.noisy),
            "overhead_microseconds": each.batched.overhead,
            "single_iteration_microseconds": each.single and each.single.iteration,
            "compile_seconds": each.compile_seconds,
            "setup_seconds": each.setup_seconds,
        }
        for name, each in times.items()
    }
    tables = {group: {n: summary(r) for n, r in rules.items()} for group, rules in results.items()}
    write_table(out / "timing.md", [{"rule": name, **row} for name, row in timing.items()])
    rows = [
        {"group": g, "rule": n, **row} for g, table in tables.items() for n, row in table.items()
    ]
    write_table(out / "errors.md", rows)

    measure = "Mahalanobis" if trials["unknown"].error else "point-to-point"
    plots.save(_error_against_time(results, measure), out / "error_against_time.png")
    for group, trial in trials.items():
        plots.save(_examples(trial, results[group]), out / f"fits_{group}.png")
    return {
        "error_measure": measure,
        "iteration_microseconds": {name: each.batched.iteration for name, each in times.items()},
        "microseconds_to_minimum": {
            group: {name: row["microseconds_to_minimum"] for name, row in table.items()}
            for group, table in tables.items()
        },
        "timing": timing,
        **tables,
        "error_quartiles": {
            group: {name: _quartiles(result) for name, result in rules.items()}
            for group, rules in results.items()
        },
    }


def _quartiles(result: aamjax.Comparison) -> np.ndarray:
    return np.percentile(result.errors, [25, 50, 75], axis=0)


def _error_against_time(results: Mapping[str, Results], measure: str) -> Figure:
    figure = Figure((11, 4.6), layout="constrained")
    for axes, (group, rules) in zip(
        figure.subplots(1, 2, sharey=True), results.items(), strict=True
    ):
        for name, result in rules.items():
            low, median, high = _quartiles(result)
            (line,) = axes.plot(result.microseconds, median, label=name)
            axes.fill_between(result.microseconds, low, high, color=line.get_color(), alpha=0.1)
        fastest = min(result.times.batched.iteration for result in rules.values())
        axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(max(fastest, 1))), linscale=0.3)
        axes.set(title=f"{group.capitalize()} objects", xlabel="Microseconds an image, batched")
        axes.set_xlim(left=0)
    first = figure.axes[0]
    first.set(ylabel=f"{measure.capitalize()} error: median and quartiles", ylim=(0, None))
    figure.legend(*first.get_legend_handles_labels(), loc="outside right upper")
    return figure


def _examples(trial: Trial, results: Results) -> Figure:
    """Fits from the best to the worst, by the first rule, and by regulation or else the last."""
    names = dict.fromkeys(
        [next(iter(results)), "regulated" if "regulated" in results else [*results][-1]]
    )
    final = results[[*names][-1]].errors[:, -1]
    shown = np.argsort(final)[np.linspace(0, len(final) - 1, 4).astype(int)]
    layers = {"start": trial.starts[shown]} | {x: results[x].shapes[shown] for x in names}
    captions = [
        "errors " + ", ".join(f"{results[x].errors[i, -1]:.3f}" for x in names) for i in shown
    ]
    return plots.contact_sheet([trial.images[index] for index in shown], layers, captions)
