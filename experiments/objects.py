"""Error on many kinds of object, from a few labelled images each, beside a fine-tuned ResNet-18.

    python -m experiments.objects --data=DIR --peers=PYTHON --out=DIR [--sets=snails,mice]

DIR holds a folder for each set, with the labelled folders prior, train and test. Every tool learns
from prior's labels and gets whole images. `construct` also gets train's images. The network gets
train's labels for one purpose: it is trained at each of --sides, and the best on train is kept.
--labels=1,2,5,10,20 takes so many of prior's in turn, and draws the errors.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from absl import flags
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

import aamjax
from aamjax import Labelled
from experiments import common
from experiments.calling_peers import PEERS, run_peer
from experiments.peers.timing import one_by_one
from experiments.subsets import named_sets, read_splits, some
from experiments.tables import Remark, write_table

_BACKBONE = flags.DEFINE_string("backbone", None, "Construct with this backbone too.")
_SETS = flags.DEFINE_list("sets", "snails,mice,lips,spines,runners", "Folders in --data.")
_SIDES = flags.DEFINE_list("sides", "160,256", "The sizes that the network's images are tried at.")
_STEPS = flags.DEFINE_integer("steps", 600, "The network's training steps.", lower_bound=10)
_LABELS = flags.DEFINE_list("labels", "20", "Numbers of labelled images.")
_TOOLS = flags.DEFINE_list("tools", "train,construct", "aamjax's runs without a backbone.")
flags.register_validator(_TOOLS, {"train", "construct"}.issuperset, "Give train or construct.")
_TURNED = flags.DEFINE_bool(
    "turned", False, "Turn and move each image on a canvas of twice its size."
)


def turned(objects: Labelled, rng: np.random.Generator) -> Labelled:
    """Each picture at any angle and place, on a square of its edge's usual shade."""
    images, shapes = [], []
    for source, shape in zip(objects.images, objects.shapes, strict=True):
        image = aamjax.read_image(source)
        side, half = 2 * max(image.shape), np.array(image.shape[::-1]) / 2
        matrix = cv2.getRotationMatrix2D(half, rng.uniform(0, 360), 1)
        matrix[:, 2] += rng.uniform(reach := np.hypot(*half), side - reach, 2) - half
        shade = float(np.median(np.r_[image[0], image[-1], image[:, 0], image[:, -1]]))
        images.append(cv2.warpAffine(image, matrix, (side, side), borderValue=[shade]))
        shapes.append(shape @ matrix[:, :2].T + matrix[:, 2])
    return Labelled(images, np.array(shapes))


def slopes(shapes: np.ndarray, truth: np.ndarray) -> list[float]:
    """Of fitted against true scores, on the true shapes' first three components."""
    model = aamjax.shape.learn_shape_model(truth, smooth=False).model.truncated(3)
    scores = (
        np.array([aamjax.shape.decompose(model, x).weights for x in each]).T
        for each in (truth, shapes)
    )
    return [float(np.polyfit(x, y, 1)[0]) for x, y in zip(*scores, strict=True)]


def ours(
    prior: Labelled, unlabelled: Labelled | None, test: Labelled, backbone: str | None = None
) -> dict[str, Any]:
    """The test errors after `construct`; or without unlabelled images, after `train`.

    Cross-validation is left out.
    """
    recipe = replace(common.sized(aamjax.recipes.DEFAULT), folds=0)
    options: dict[str, Any] = {"recipe": recipe, "backbone": backbone}
    options["seed"], start = common.SEED.value, time.perf_counter()
    if unlabelled is None:
        model = aamjax.train(*prior, **options)
    else:
        model = aamjax.construct(unlabelled.images, labelled=prior, **options).model
    built, fits = time.perf_counter(), aamjax.fit(model, test.images)
    (again,) = one_by_one(lambda _: aamjax.fit(model, test.images), [0])
    return {
        "test": aamjax.evaluate(fits.shapes, test.shapes).mean,
        "seconds": built - start,
        "fit_seconds": again / len(test.images),
        "slopes": slopes(fits.shapes, test.shapes),
    }


def network(prior: Labelled, train: Labelled, test: Labelled, side: int) -> dict[str, Any]:
    """The ResNet's errors on train and on test."""
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(
            job := Path(scratch, "job.npz"),
            train_paths=list(map(str, prior.images)),
            train_shapes=prior.shapes,
            test_paths=list(map(str, (*train.images, *test.images))),
            side=side,
            steps=10 if common.QUICK.value else _STEPS.value,
            seed=common.SEED.value,
        )
        answer = run_peer("resnet:fits", job)
    on_train, on_test = np.split(np.array(answer["shapes"]), [len(train.images)])
    return {
        "train": aamjax.evaluate(on_train, train.shapes).mean,
        "test": aamjax.evaluate(on_test, test.shapes).mean,
        "seconds": answer["train_seconds"],
        "fit_seconds": answer["seconds"],
        "side": side,
    }


def measured(name: str, folder: Path, count: int, runs: common.Runs) -> dict[str, Any]:
    """A row of the table."""
    prior, train, test = (x._replace(boxes=None) for x in read_splits(folder))
    if _TURNED.value:
        rng = np.random.default_rng(common.SEED.value)
        prior, train, test = (turned(x, rng) for x in (prior, train, test))
    prior, found = some(prior, count, common.SEED.value), {}

    def once(tool: str, work: Any, unlabelled: Labelled | None, setting: Any = None) -> Any:
        key = (_TURNED.value, count, setting, _STEPS.value)
        return runs.once(f"{name}-{tool}", key, work, prior, unlabelled, test, setting)

    for tool in _TOOLS.value:
        if tool == "construct" or count > 1:
            found[tool] = once(tool, ours, train if tool == "construct" else None)
    if _BACKBONE.value:
        found["backbone"] = once("backbone", ours, train, _BACKBONE.value)
    row: dict[str, Any] = {"set": name, "labels": len(prior.images)}
    if PEERS.value and not _TURNED.value:
        tried = [once("resnet", network, train, int(side)) for side in _SIDES.value]
        found["ResNet-18"] = min(tried, key=lambda x: x["train"])
        row["side"] = Remark(found["ResNet-18"]["side"])
    row |= {tool: result["test"] for tool, result in found.items()}
    row |= {f"slope {n}": x for n, x in enumerate(found.get("construct", {}).get("slopes", ()), 1)}
    row |= {f"{tool}, seconds": result["seconds"] for tool, result in found.items()}
    return row | {f"{tool}, ms a fit": 1e3 * x["fit_seconds"] for tool, x in found.items()}


def experiment(out: Path) -> dict[str, Any]:
    runs, counts = common.Runs(out), (10, 20, 8) if common.QUICK.value else (20, 100, 60)
    labels = sorted(map(int, _LABELS.value))
    with named_sets(common.DATA.value, _SETS.value, counts, common.SEED.value) as sets:
        each = {name: [measured(name, x, n, runs) for n in labels] for name, x in sets.items()}
    write_table(out / "objects.md", rows := [row for own in each.values() for row in own])
    if len(labels) > 1:
        aamjax.plots.save(_figure(each), out / "labels.png")
    return {"rows": rows}


def _figure(sets: dict[str, list[dict[str, Any]]]) -> Figure:
    figure = Figure((1.6 + 2.4 * len(sets), 2.8), layout="constrained")
    styles = {"backbone": "o-", "construct": "s-", "train": "v:", "ResNet-18": "^--"}
    for axes, (name, rows) in zip(
        figure.subplots(1, len(sets), squeeze=False)[0], sets.items(), strict=True
    ):
        counts = [row["labels"] for row in rows]
        for tool in (x for x in styles if x in rows[-1]):
            axes.loglog(counts, [row.get(tool, np.nan) for row in rows], styles[tool], label=tool)
        axes.set(title=name.capitalize(), xlabel="Labelled images")
        axes.set_xticks(counts, map(str, counts))
        axes.set_xticks([], minor=True)
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
        axes.yaxis.set(major_formatter="{x:g}", minor_formatter="")
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("Mean error on the test images")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right upper")
    return figure


if __name__ == "__main__":
    common.run(experiment)
