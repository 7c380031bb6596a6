"""What every experiment shares: its flags, its results file and its tables."""

import importlib.metadata
import json
import platform
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from absl import app, flags, logging

import aamjax
from aamjax.cli.cache import use_compilation_cache
from aamjax.io.files import atomic_text
from aamjax.io.fingerprint import fingerprint
from aamjax.limits import cores

DATA = flags.DEFINE_string("data", None, "A folder of real data. Without it, data is generated.")
OUT = flags.DEFINE_string("out", "out", "The folder for the figures and results.json.")
SEED = flags.DEFINE_integer("seed", 0, "The seed of every random choice.")
QUICK = flags.DEFINE_bool("quick", False, "Run in seconds, at sizes too small to mean anything.")


def run(experiment: Callable[[Path], Mapping[str, Any]]) -> None:
    """Parse the flags, call ``experiment(out)``, and write what it returns to results.json."""

    def main(arguments: Sequence[str]) -> None:
        if len(arguments) > 1:
            raise app.UsageError(f"Unexpected argument: {arguments[1]}")
        logging.set_verbosity(logging.WARNING)
        out = Path(OUT.value)
        out.mkdir(parents=True, exist_ok=True)
        try:
            results = {**experiment(out), **_provenance()}
        except aamjax.InputError as error:
            raise SystemExit(str(error)) from error
        with atomic_text(out / "results.json") as file:
            file.write(_json(results))

    app.run(main)


class Runs:
    """Finished runs, each in a file, so that an interrupted experiment continues."""

    def __init__(self, out: Path) -> None:
        use_compilation_cache()
        self._folder = out / "runs"
        names = ("data", "seed", "quick", "boxes", "examples")
        files = sorted(Path(DATA.value).rglob("*")) if DATA.value else []
        self._inputs = fingerprint([flags.FLAGS[name].value for name in names], files)

    def once(self, name: str, key: object, work: Callable[..., Any], *arguments: Any) -> Any:
        """``work(*arguments)`` as JSON, which is kept for this data, seed and key."""
        path = self._folder / f"{name}-{fingerprint(self._inputs, key)}.json"
        if not path.exists():
            text = _json(work(*arguments))
            with atomic_text(path) as file:
                file.write(text)
            print(f"Finished {path.stem}", file=sys.stderr, flush=True)
        return json.loads(path.read_text("utf-8"))


def sized(recipe: aamjax.Recipe) -> aamjax.Recipe:
    """The recipe; or with --quick, one of the same outline on a single tiny view."""
    if not QUICK.value:
        return recipe
    view = aamjax.Whole(12, aamjax.features.soft_gradients)

    def tiny(part: Any) -> Any:
        if isinstance(part, aamjax.LevelPlan):
            return replace(part, view=view, components=4, modes=3, iterations=3, blend=1.0)
        if isinstance(part, aamjax.CascadePlan):
            return replace(part, blocks=(aamjax.RegressionPlan(view, 3, (0.0,)),), samples=40)
        return replace(part, **{x: 1 for x in ("rounds", "times") if hasattr(part, x)})

    recipe = replace(recipe, levels=recipe.levels[-1:]).mapped(tiny)
    return replace(recipe, resolution=32, finest=None, either_way=False, folds=0)


def summary(name: str, errors: np.ndarray) -> dict[str, Any]:
    """A table's row about some errors."""
    metrics = aamjax.metrics
    within = zip(metrics.THRESHOLDS, metrics.cumulative(errors, metrics.THRESHOLDS), strict=True)
    return {
        "shapes": name,
        "mean": np.nanmean(errors),
        **{f"within {limit}": share for limit, share in within},
        "area": metrics.area_under_curve(errors),
    }


def write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Print rows as a Markdown table, and save it."""

    def text(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
        return "" if value is None else str(value)

    columns = list(dict.fromkeys(name for row in rows for name in row))
    lines = [columns, ["---"] * len(columns), *([text(r.get(c)) for c in columns] for r in rows)]
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    path.write_text(table, "utf-8")
    print(table, flush=True)


def _json(value: Any) -> str:
    return json.dumps(value, indent=1, default=lambda array: np.asarray(array).tolist())


def _provenance() -> dict[str, Any]:
    ours = flags.FLAGS.flags_by_module_dict().items()
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    libraries = ("jax", "jaxlib", "numpy", "optax")
    return {
        "flags": {f.name: f.value for module, each in ours if "absl" not in module for f in each},
        "seed": SEED.value,
        "versions": {
            "python": platform.python_version(),
            "aamjax": aamjax.__version__,
            **{name: importlib.metadata.version(name) for name in libraries},
        },
        "hardware": {
            "processor": next(names, platform.processor()),
            "cores": cores(),
            "device": jax.devices()[0].device_kind,
        },
    }
