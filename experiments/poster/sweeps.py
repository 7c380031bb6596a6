"""The poster's future work: model sizes, the two etas, and robust error functions."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import aamjax
from aamjax import POSTER, metrics, plots, robust, rules
from experiments.common import say
from experiments.poster.comparison import Results, summary
from experiments.poster.trials import Sizes, Trial
from experiments.tables import write_table


def over_sizes(
    out: Path,
    base: Sizes,
    factors: Sequence[float],
    measure: Callable[[Sizes], tuple[Sizes, Results]],
) -> dict[str, Any]:
    """Vary n, m and N in turn. A growth rate is the slope of log time against log size."""
    figure = Figure((12, 7), layout="constrained")
    numbers, rates = {}, []
    for (top, bottom), varied in zip(figure.subplots(2, 3).T, Sizes._fields, strict=True):
        say(f"Varying {varied}")
        wanted = [max(5, round(getattr(base, varied) * factor)) for factor in factors]
        sizes, results = zip(*(measure(base._replace(**{varied: x})) for x in wanted), strict=True)
        x = [getattr(each, varied) for each in sizes]
        curves = {name: [r[name].times.batched.iteration for r in results] for name in results[0]}
        totals = {name: [summary(r[name]) for r in results] for name in results[0]}
        stated = {"(n+m)^2 N": [(n + m) ** 2 * N for n, m, N in sizes]}
        stated["(n+m) N"] = [(n + m) * N for n, m, N in sizes]
        growth = {name: _slope(x, y) for name, y in (curves | stated).items()}
        rates.append({"size": varied, **growth})
        numbers[varied] = {
            "sizes": x,
            "iteration_microseconds": curves,
            "fits": totals,
            "growth": growth,
        }
        for name, curve in curves.items():
            top.loglog(x, curve, "o-", label=f"{name}: slope {growth[name]:.2f}")
            bottom.loglog(x, [max(t["microseconds_to_minimum"], 1) for t in totals[name]], "o-")
        anchor = curves["dense_hessian"][-1] / stated["(n+m)^2 N"][-1]
        label = f"(n+m)²N: slope {growth['(n+m)^2 N']:.2f}"
        top.loglog(x, anchor * np.array(stated["(n+m)^2 N"]), "k:", label=label)
        top.legend(fontsize=8)
        for axes, name in ((top, "an iteration"), (bottom, "to the minimum")):
            axes.set(xlabel=varied, ylabel=f"Microseconds {name}")
            axes.set_xticks(x, map(str, x))
            axes.set_xticks([], minor=True)
    plots.save(figure, out / "sizes.png")
    write_table(out / "growth.md", rates)
    return numbers


def over_etas(
    out: Path, model: aamjax.Model, trial: Trial, iterations: int, count: int
) -> dict[str, Any]:
    """The regulated rule's error over a grid of eta_inc and eta_dec, with and without its cap."""
    increases, decreases = (1.1, 1.02, 1.05, 1.2, 1.5)[:count], (1.5, 1.1, 1.25, 2.0, 4.0)[:count]
    numbers: dict[str, Any] = {"eta_inc": sorted(increases), "eta_dec": sorted(decreases)}
    figure = Figure((11, 4.6), layout="constrained")
    for axes, (name, cap) in zip(
        figure.subplots(1, 2), {"capped": 2.0, "uncapped": np.inf}.items(), strict=True
    ):
        say(f"Sweeping the etas, {name}")
        grid = [
            [
                _outcome(model, trial, iterations, rule=rules.regulated(up, down, cap=cap))
                for up in numbers["eta_inc"]
            ]
            for down in numbers["eta_dec"]
        ]
        numbers[name] = grid
        failures = [[cell["failures"] for cell in row] for row in grid]
        axes.imshow(failures, cmap="Oranges", vmin=0, vmax=1.6, aspect="auto", origin="lower")
        for y, x in np.ndindex(count, count):
            text = "{error:.4f}\n{failures:.1%} fail".format(**grid[y][x])
            axes.text(x, y, text, ha="center", va="center")
        axes.set(title=f"Median error, {name}", xlabel="eta_inc", ylabel="eta_dec")
        axes.set_xticks(range(count), numbers["eta_inc"])
        axes.set_yticks(range(count), numbers["eta_dec"])
    plots.save(figure, out / "etas.png")
    rows = [
        {"rule": name, "eta_inc": f"{up}", "eta_dec": f"{down}", **numbers[name][y][x]}
        for name in ("capped", "uncapped")
        for y, down in enumerate(numbers["eta_dec"])
        for x, up in enumerate(numbers["eta_inc"])
    ]
    write_table(out / "etas.md", rows)
    return numbers


def under_occlusion(
    out: Path,
    model: aamjax.Model,
    trial: Trial,
    iterations: int,
    steps: Mapping[str, aamjax.StepRule],
    weights: Sequence[str],
    rng: np.random.Generator,
) -> list[dict[str, Any]]:
    """Each robust weight, with a flat square over a growing share of each object's box."""
    rows: list[dict[str, Any]] = []
    for share in (0.0, 0.05, 0.1, 0.2):
        say(f"Hiding {share:.0%} of each object")
        pairs = zip(trial.images, trial.truth, strict=True)
        hidden = trial._replace(images=[_occluded(*pair, share, rng) for pair in pairs])
        for name, rule in steps.items():
            for weight in weights:
                function = getattr(robust, weight, None)
                outcome = _outcome(model, hidden, iterations, rule=rule, robust=function)
                rows.append({"occluded": share, "rule": name, "weight": weight, **outcome})
    figure = Figure((11, 4.2), layout="constrained")
    labels = {"error": "Median error", "failures": "Share of fits that fail"}
    for axes, (key, label) in zip(figure.subplots(1, 2), labels.items(), strict=True):
        for name, style in zip(steps, ("o-", "s--"), strict=False):
            for colour, weight in enumerate(weights):
                line = [
                    (r["occluded"], r[key])
                    for r in rows
                    if (r["rule"], r["weight"]) == (name, weight)
                ]
                axes.plot(*np.transpose(line), style, color=f"C{colour}", label=f"{name}, {weight}")
        axes.set(xlabel="Share of the box that is hidden", ylabel=label, ylim=(0, None))
        axes.locator_params("x", nbins=5)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right upper")
    plots.save(figure, out / "occlusion.png")
    write_table(out / "occlusion.md", rows)
    return rows


def _outcome(model: aamjax.Model, trial: Trial, iterations: int, **parts: Any) -> dict[str, float]:
    algorithm = dataclasses.replace(POSTER, **parts)
    fits = aamjax.fit(
        model, trial.images, initial=trial.starts, algorithm=algorithm, iterations=iterations
    )
    errors = metrics.point_errors(fits.shapes, trial.truth)
    return {"error": float(np.median(errors)), "failures": aamjax.metrics.failure_rate(errors)}


def _occluded(image: Any, shape: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    pixels = aamjax.read_image(image).copy()
    low, high = np.nanmin(shape, 0), np.nanmax(shape, 0)
    side = (high - low) * share**0.5
    corner = rng.uniform(low, high - side)
    (left, top), (right, bottom) = np.maximum([corner, corner + side], 0).astype(int)
    pixels[top:bottom, left:right] = rng.integers(256)
    return pixels


def _slope(x: Sequence[float], y: Sequence[float]) -> float:
    return float(np.polyfit(np.log(x), np.log(np.maximum(y, 1e-3)), 1)[0]) if np.ptp(x) else 0.0
