"""What every experiment shares: its flags, its seeds, its saved runs and its results file."""

import hashlib
import importlib.metadata
import json
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from absl import app, flags, logging

import aamjax
from experiments import tables

DATA = flags.DEFINE_string("data", None, "A folder of real data. Without it, data is generated.")
OUT = flags.DEFINE_string("out", "out", "The folder for the figures and results.json.")
SEED = flags.DEFINE_integer("seed", 0, "The first seed.")
SEEDS = flags.DEFINE_integer("seeds", 1, "Repeat with so many seeds, for a spread.", lower_bound=1)
QUICK = flags.DEFINE_bool("quick", False, "Run in seconds, at sizes too small to mean anything.")

_LIBRARIES = ("jax", "jaxlib", "numpy", "optax")
_PACKAGES = (Path(aamjax.__file__).parent, Path(__file__).parent)
_BEGAN = time.time()

Experiment = Callable[[Path], Mapping[str, Any]]


def run(experiment: Experiment, pools: int = 0) -> None:
    """Parse the flags, call ``experiment(out)``, and write what it returns to results.json.

    It is called for each seed, and its tables then give means and ranges. One that ``pools`` goes
    through `seeds` itself, by default so many.
    """
    flags.FLAGS.set_default("seeds", pools or 1)
    for flag in _own_flags():  # Otherwise --help lists only the script's own.
        flags.FLAGS.register_key_flag_for_module(sys.argv[0], flag)

    def main(arguments: Sequence[str]) -> None:
        if len(arguments) > 1:
            raise app.UsageError(f"Unexpected argument: {arguments[1]}")
        logging.set_verbosity(logging.WARNING)
        if QUICK.value:  # Nearly all of its time would be tracing and compiling.
            aamjax.runtime.use_compilation_cache(traces=True)
        out, provenance = Path(OUT.value), _provenance()
        try:
            results = _over_seeds(experiment, out, seeds()[: 1 if pools else None])
        except aamjax.InputError as error:
            raise SystemExit(str(error)) from error
        _save(out / "results.json", results | provenance)
        written = (
            x.name for x in sorted(out.iterdir()) if x.is_file() and x.stat().st_mtime >= _BEGAN
        )
        say(f"Wrote {', '.join(written)} in {out}")

    app.run(main)


def seeds() -> range:
    """Those that the flags ask for. --quick has one, unless it is told otherwise."""
    return range(SEED.value, SEED.value + (SEEDS.value if SEEDS.present or not QUICK.value else 1))


def say(message: str) -> None:
    """Show progress, with the time since the start."""
    minutes, seconds = divmod(round(time.time() - _BEGAN), 60)
    print(f"[{minutes}:{seconds:02}] {message}", file=sys.stderr, flush=True)


class Runs:
    """Finished runs, each in a file, so that an interrupted experiment continues."""

    def __init__(self, out: Path) -> None:
        aamjax.runtime.use_compilation_cache()
        self._folder = out / "runs"
        names = ("data", "seed", "quick", "boxes", "examples")
        files = sorted(Path(DATA.value).rglob("*")) if DATA.value else []
        values = [getattr(flags.FLAGS, name, None) for name in names]
        self._inputs = aamjax.fingerprint(values, files, _code())

    def once(self, name: str, key: object, work: Callable[..., Any], *arguments: Any) -> Any:
        """``work(*arguments)`` as JSON, which is kept for this code, data, seed and key."""
        path = self._folder / f"{name}-{aamjax.fingerprint(self._inputs, key)}.json"
        if path.exists():
            say(f"Reusing {path}, which the same code made from the same inputs")
        else:
            say(f"Running {path.stem}")
            _save(path, work(*arguments))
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
    return replace(recipe, resolution=32, finest=None, either_way=False, folds=0, search=None)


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


def _over_seeds(experiment: Experiment, out: Path, chosen: range) -> dict[str, Any]:
    """The first seed's results, with the spread of every table if there are more seeds."""
    found: list[dict[str, Any]] = []
    written = []
    for seed in chosen:
        folder = out / f"seed{seed}" if found else out
        flags.FLAGS["seed"].value = seed
        folder.mkdir(parents=True, exist_ok=True)
        say(f"Seed {seed}")
        with tables.collected() as own:
            found.append(dict(experiment(folder)))
        written.append(own)
        _save(folder / "results.json", found[-1] | _provenance())
    if len(chosen) == 1:
        return found[0]
    say(f"Means over {len(chosen)} seeds, with the range from the lowest to the highest")
    return found[0] | {"spread": tables.write_spreads(out, written)}


def _save(path: Path, value: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_text(
        json.dumps(value, indent=1, default=lambda x: np.asarray(x).tolist()), "utf-8"
    )
    partial.replace(path)


def _own_flags() -> list[flags.Flag]:
    modules = flags.FLAGS.flags_by_module_dict().items()
    return [
        x for name, each in modules if "experiments" in name or name == sys.argv[0] for x in each
    ]


def _code() -> str:
    """A digest of the library's and the experiments' source, and of their libraries' versions."""
    digest = hashlib.sha256(" ".join(map(importlib.metadata.version, _LIBRARIES)).encode())
    for path in (path for package in _PACKAGES for path in sorted(package.rglob("*.py"))):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _commit() -> str | None:
    """With "-dirty" after it if files have changed since. None outside a clone."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.check_output(
            command, cwd=_PACKAGES[1], text=True, stderr=subprocess.DEVNULL
        ).strip()
    except OSError, subprocess.CalledProcessError:
        return None


def _provenance() -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return {
        "flags": {flag.name: flag.value for flag in _own_flags()},
        "seed": SEED.value,
        "commit": _commit(),
        "code": _code(),
        "versions": {
            "python": platform.python_version(),
            "aamjax": aamjax.__version__,
            **{name: importlib.metadata.version(name) for name in _LIBRARIES},
        },
        "hardware": {
            "processor": next(names, platform.processor()),
            "cores": aamjax.runtime.cores(),
            "device": jax.devices()[0].device_kind,
        },
    }
