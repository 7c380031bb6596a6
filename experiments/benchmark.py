"""aamjax against menpofit and dlib: the same images, boxes, sizes and cores, in one run.

    python -m experiments.benchmark --data=DIR --peers=PYTHON --out=DIR

DIR holds the labelled folders prior, train and test. PYTHON is the interpreter of the peers' own
environment; without it, only aamjax is timed.
"""

import functools
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags
from matplotlib.figure import Figure

import aamjax
from experiments import common
from experiments.calling_peers import PEERS, run_peer
from experiments.own_tasks import VARIANTS
from experiments.peers.timing import interval
from experiments.subsets import chosen, joined, read_splits, splits, write_folder
from experiments.tables import write_table
from experiments.workloads import AAMJAX, run_process, timing_cells

TASKS = ("iterations", "fit", "cascade", "train", "construct", "startup", "device")

_TASKS = flags.DEFINE_list("tasks", None, f"Some of {', '.join(TASKS)}. By default, all.")
flags.register_validator(_TASKS, lambda x: set(x or ()) <= set(TASKS), "Unknown task.")
_REPEATS = flags.DEFINE_integer("repeats", 3, "Each time is a median of these.", lower_bound=1)

Row = dict[str, Any]


class Benchmark:
    """One method for each task. Each gives rows of our time and the peer's, in seconds."""

    def __init__(self, data: Path, scratch: Path) -> None:
        self._data, self._scratch = data, scratch
        self._repeats = 1 if common.QUICK.value else _REPEATS.value
        prior, train, self._test = read_splits(data)
        self._unlabelled, self._labels = train, joined(train, prior)
        write_folder(scratch / "labels", self._labels)
        self._warm = {"JAX_COMPILATION_CACHE_DIR": str(scratch / "cache")}

    def iterations(self) -> Iterator[Row]:
        ours, theirs = self._ours("iterations"), self._peer("menpofit:iterations")
        for name in VARIANTS:
            row = self._row(
                f"{name} iteration", "menpofit", ours | ours[name], theirs and theirs | theirs[name]
            )
            shapes = ours[name]["shapes_from_maps"]
            row["error_from_maps"] = aamjax.evaluate(shapes, self._test.shapes[: len(shapes)]).mean
            yield row | {"pixels": ours["pixels"], "peer_pixels": theirs.get("pixels")}

    def fit(self) -> Iterator[Row]:
        pair = self._ours("fit"), self._peer("menpofit:holistic")
        yield self._row("default fit", "menpofit", *pair)
        yield self._row("one image at a time", "menpofit", *pair, key="latency_seconds")

    def cascade(self) -> Iterator[Row]:
        yield self._row(
            "cascade alone", "dlib", self._ours("cascade"), self._peer("dlib:predictor")
        )

    def train(self) -> Iterator[Row]:
        theirs = self._peer("dlib:predictor")
        labels, model = self._scratch / "labels", self._scratch / "timed.aam"
        ours = self._cold("train", "--labelled", labels, "--out", model)
        ours["shapes"] = self._ours("fit")["shapes"]
        yield self._row(
            "train", "dlib", ours, theirs and theirs | {"seconds": theirs["train_seconds"]}
        )

    def construct(self) -> Iterator[Row]:
        fitted, model = self._scratch / "fitted.csv", self._scratch / "constructed.aam"
        inputs = ("--images", self._data / "train", "--shapes", self._data / "prior")
        ours = self._cold("construct", *inputs, "--out", model, "--fitted", fitted)
        found = {record.name: record.points for record in aamjax.read_annotations(fitted).records}
        ours["shapes"] = np.stack([found[image.name] for image in self._unlabelled.images])
        theirs = self._peer("menpofit:holistic")
        theirs = theirs and theirs | theirs["train_once"]
        yield self._row(
            "construct", "menpofit, one fit", ours, theirs, truth=self._unlabelled.shapes
        )

    def startup(self) -> Iterator[Row]:
        one, out = self._scratch / "one", self._scratch / "one.csv"
        write_folder(one, chosen(self._test, 1))
        commands = [
            (*AAMJAX, "fit", "--model", self._model, "--images", one, "--out", out),
            (sys.executable, "-c", "import jax.numpy"),
        ]
        runs = [
            [run_process(c, self._warm) for c in commands] for _ in range(1 + 2 * self._repeats)
        ]
        ours, theirs = map(_median, zip(*runs[1:], strict=True))
        ours["shapes"] = aamjax.read_landmarks(out).shapes
        yield self._row("new process, one image", "import jax.numpy", ours, theirs)

    def device(self) -> Iterator[Row]:
        ours = self._ours("device")
        yield self._row("default fit, on the device", None, ours, {})
        built = ours | {"shapes": ours["constructed"]}
        truth = self._unlabelled.shapes
        yield self._row("construct, compiled", None, built, {}, "construct_seconds", truth)

    @functools.cached_property
    def _model(self) -> Path:
        recipe, path = aamjax.recipes.DEFAULT, self._scratch / "all_labels.aam"
        if common.QUICK.value:
            recipe = replace(recipe, levels=recipe.levels[:1], folds=0, search=None)
        aamjax.save_model(aamjax.train(*self._labels, recipe=recipe), path)
        return path

    @functools.cached_property
    def _job(self) -> Path:
        model, labels, test = aamjax.load_model(self._model), self._labels, self._test
        quick = common.QUICK.value
        job: dict[str, Any] = {
            "model": str(self._model),
            "unlabelled": len(self._unlabelled.images),
            "repeats": self._repeats,
            "sample": 4 if quick else 64,
            "pixels": 500 if quick else 5700,
            "modes": 15,
            "components": 150,
            "lengths": [5, 25],
            "dlib_samples": 50 if quick else 15000,
        }
        for name, data in {"train": labels, "test": test}.items():
            job[f"{name}_paths"] = [str(image) for image in data.images]
            job[f"{name}_shapes"], job[f"{name}_boxes"] = data.shapes, data.boxes
            job[f"{name}_starts"] = aamjax.starting_shapes(model, data.images, data.boxes)
        del job["test_shapes"]
        np.savez(self._scratch / "job.npz", **job)
        return self._scratch / "job.npz"

    def _cold(self, *arguments: str | Path) -> Row:
        """A command as a new process, with nothing compiled."""
        uncached = {"JAX_ENABLE_COMPILATION_CACHE": "false"}
        return _median([run_process([*AAMJAX, *arguments], uncached) for _ in range(self._repeats)])

    @functools.cache  # noqa: B019
    def _ours(self, task: str) -> Row:
        return run_process(
            [sys.executable, "-m", "experiments.own_tasks", task, self._job], {}
        ).answer

    @functools.cache  # noqa: B019
    def _peer(self, task: str) -> Row:
        return run_peer(task, self._job) if PEERS.value else {}

    def _row(
        self,
        work: str,
        peer: str | None,
        ours: Row,
        theirs: Row,
        key: str = "seconds",
        truth: np.ndarray | None = None,
    ) -> Row:
        truth = self._test.shapes if truth is None else truth

        def side(result: Row, prefix: str) -> Row:
            shapes = result.get("shapes")
            error = None if shapes is None else aamjax.evaluate(shapes, truth[: len(shapes)]).mean
            values = timing_cells("seconds", result[key])
            values |= {"error": error, "megabytes": result["megabytes"]}
            return {prefix + name: value for name, value in values.items()}

        row = {"work": work, **side(ours, "")}
        if theirs:
            ratio = theirs[key][0] / ours[key][0]
            row |= {"peer": peer, **side(theirs, "peer_"), "times_faster": ratio}
        common.say(f"Timed: {work}")
        return row


def _median(runs: Any) -> Row:
    seconds, megabytes, _ = zip(*runs, strict=True)
    return {"seconds": interval(seconds), "megabytes": max(megabytes)}


def _figure(rows: list[Row]) -> Figure:
    figure = Figure((8, 1.2 + 0.45 * len(rows)), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="Seconds")
    names = [row["work"] + (f"\n({row['peer']})" if "peer" in row else "") for row in rows]
    axes.plot([row["seconds"] for row in rows], names, "o", label="aamjax")
    axes.plot([row.get("peer_seconds", np.nan) for row in rows], names, "s", label="peer")
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def experiment(out: Path) -> dict[str, Any]:
    quick = common.QUICK.value
    with tempfile.TemporaryDirectory() as scratch:
        counts = (6, 10, 6) if quick else (40, 600, 200)
        data = splits(common.DATA.value, Path(scratch), counts, common.SEED.value)
        benchmark = Benchmark(data, Path(scratch))
        tasks = _TASKS.value or (["cascade"] if quick else TASKS)
        rows = [row for task in tasks for row in getattr(benchmark, task)()]
    write_table(out / "benchmark.md", rows)
    aamjax.plots.save(_figure(rows), out / "benchmark.png")
    return {"rows": rows}


if __name__ == "__main__":
    common.run(experiment)
