"""What every experiment shares: its flags, its results file and its tables."""

import importlib.metadata
import json
import platform
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from absl import app, flags, logging

import aamjax
from aamjax.devices import cores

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
        text = json.dumps(results, indent=1, default=lambda array: np.asarray(array).tolist())
        (out / "results.json").write_text(text, "utf-8")

    app.run(main)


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
