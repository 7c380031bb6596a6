"""Error against the number of labelled images, for aamjax, dlib and menpofit's patch AAM.

    python -m experiments.label_efficiency --data=DIR --peers=PYTHON --out=DIR

Every tool gets the same labels; aamjax also gets the other training images, unlabelled. With no
label, it gets the example shapes. The peers' fits are also written as CSV, for experiments.curves.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags
from matplotlib.figure import Figure
from PIL import Image

import aamjax
from aamjax import Labelled
from experiments import common, data, subsets
from experiments.calling_peers import PEERS, run_peer
from experiments.tables import write_table

_BACKBONE = flags.DEFINE_string("backbone", None, "Construct with this backbone too.")
_COUNTS = flags.DEFINE_list("counts", "0,10,25,50,200,all", "Numbers of labelled images.")
_SCORED = flags.DEFINE_integer("scored", 150, "Test images, since menpofit is slow.", lower_bound=1)
_PRESETS = flags.DEFINE_list("presets", "default", "aamjax's presets.")
_UNLABELLED = flags.DEFINE_integer("unlabelled", None, "The most images without labels to use.")
_NORMALISE = flags.DEFINE_list("normalise", None, "Two points, as for aamjax evaluate: 36,45.")

_TASKS = {"dlib": "dlib:fits", "menpofit": "menpofit:patches"}


def ours(
    sets: data.Data, labelled: Labelled, rest: Labelled, preset: str, backbone: str | None
) -> np.ndarray:
    """The test shapes that aamjax finds."""
    options: dict[str, Any] = {"recipe": common.sized(aamjax.recipes.PRESETS[preset])}
    options |= {"seed": common.SEED.value, "backbone": backbone}
    if not len(labelled.images):
        model = data.constructed(rest, sets.prior, **options).model
    elif not len(rest.images):
        model = aamjax.train(*labelled, **options)
    else:
        model = aamjax.construct(rest.images, boxes=rest.boxes, labelled=labelled, **options).model
    return aamjax.fit(model, sets.test.images, sets.test.boxes).shapes


def theirs(task: str, labelled: Labelled, test: Labelled) -> np.ndarray:
    """The test shapes that a peer finds, from the labels' mean placement in the same boxes."""
    placer = aamjax.train(*labelled, recipe=aamjax.recipes.single_level(10, 1, 1))
    with tempfile.TemporaryDirectory() as scratch:
        job: dict[str, Any] = {"dlib_samples": 50 if common.QUICK.value else 15000}
        for name, each in {"train": labelled, "test": test}.items():
            job[f"{name}_paths"] = [
                _as_file(image, Path(scratch, f"{name}{row}.png"))
                for row, image in enumerate(each.images)
            ]
            job[f"{name}_boxes"] = data.whole_boxes(each)
        starts = aamjax.starting_shapes(placer, test.images, test.boxes)
        np.savez(Path(scratch, "job.npz"), train_shapes=labelled.shapes, test_starts=starts, **job)
        return np.array(run_peer(task, Path(scratch, "job.npz"))["shapes"])


def experiment(out: Path) -> dict[str, Any]:
    sets, runs = data.load(), common.Runs(out)
    test, pool = sets.test, subsets.joined(sets.prior, sets.train)
    shuffle = np.random.default_rng(0).permutation
    first = len(sets.prior.images)
    order = np.r_[shuffle(first), first + shuffle(len(sets.train.images))]
    scored = np.sort(shuffle(len(test.images))[: _SCORED.value])
    asked = ["0", "5"] if common.QUICK.value else _COUNTS.value
    counts = sorted({len(order) if x == "all" else min(int(x), len(order)) for x in asked})

    choices: dict[str, tuple[str, str | None]] = {x: (x, None) for x in _PRESETS.value}
    choices |= {"backbone": ("default", _BACKBONE.value)} if _BACKBONE.value else {}

    def error(shapes: np.ndarray) -> float:
        pair = [int(x) for x in _NORMALISE.value or ()] or None
        return aamjax.evaluate(shapes, test.shapes[scored], normalise=pair).mean

    rows = []
    for count in counts:
        labelled = subsets.rows_of(sets.labels if count > first else pool, order[:count])
        rest = subsets.rows_of(pool, np.sort(order[max(count, first) :][: _UNLABELLED.value]))
        row: dict[str, Any] = {"labelled": count}
        for name, choice in choices.items():
            key = (count, choice, _UNLABELLED.value)
            shapes = np.array(runs.once("aamjax", key, ours, sets, labelled, rest, *choice))
            row[f"aamjax, {name}"] = error(shapes[scored])
        for peer, task in _TASKS.items() if count and PEERS.value else ():
            fitted = np.arange(len(test.images)) if count == len(order) else scored
            some = subsets.rows_of(test, fitted)
            shapes = np.array(runs.once(peer, (count, fitted), theirs, task, labelled, some))
            row[peer] = error(shapes[np.isin(fitted, scored)])
            names = [str(n if isinstance(x, np.ndarray) else x) for n, x in enumerate(some.images)]
            aamjax.write_annotations(
                out / f"{peer}_{count}.csv", list(map(aamjax.Record, names, shapes, strict=True))
            )
        rows.append(row)
    write_table(out / "label_efficiency.md", rows)
    aamjax.plots.save(_figure(rows, len(scored)), out / "label_efficiency.png")
    return {"rows": rows, "scored": len(scored)}


def _as_file(image: Any, path: Path) -> str:
    if isinstance(image, np.ndarray):
        Image.fromarray(image).save(path)
    return str(path if isinstance(image, np.ndarray) else image)


def _figure(rows: list[dict[str, Any]], scored: int) -> Figure:
    figure = Figure((6.4, 3.8), layout="constrained")
    axes = figure.add_subplot(
        xlabel="Labelled images", ylabel=f"Mean error on {scored} test images"
    )
    counts = [row["labelled"] for row in rows]
    for name in list(dict.fromkeys(key for row in rows for key in row))[1:]:
        style = "o-" if name.startswith("aamjax") else "s--"
        axes.plot(counts, [row.get(name, np.nan) for row in rows], style, label=name)
    axes.set_xscale("symlog", linthresh=10, linscale=0.4)
    axes.set_xticks(counts, [f"{count:,}" for count in counts])
    axes.set_ylim(bottom=0)
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


if __name__ == "__main__":
    common.run(experiment)
