"""Error on many kinds of object, from a few labelled images each, beside a fine-tuned ResNet-18.

    python -m experiments.objects --data=DIR --peers=PYTHON --out=DIR [--sets=snails,mice]

DIR holds a folder for each set, with the labelled folders prior, train and test. Every tool learns
from prior's labels and gets whole images. `construct` also gets train's images. The network gets
train's labels for one purpose: it is trained at each of --sides, and the best on train is kept.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from absl import flags

import aamjax
from aamjax import Labelled
from experiments import common
from experiments.tables import Remark, write_table
from experiments.workloads import PEERS, run_peer, splits

_SETS = flags.DEFINE_list("sets", "snails,mice,lips,spines,runners", "Folders in --data.")
_SIDES = flags.DEFINE_list("sides", "160,256", "The sizes that the network's images are tried at.")
_STEPS = flags.DEFINE_integer("steps", 600, "The network's training steps.", lower_bound=10)
_TURNED = flags.DEFINE_bool(
    "turned", False, "Turn and move each image on a canvas of twice its size."
)

_PARTS = ("prior", "train", "test")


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


def ours(prior: Labelled, unlabelled: Labelled | None, test: Labelled) -> dict[str, Any]:
    """The test errors after `construct`; or without unlabelled images, after `train`.

    Cross-validation changes no fit, and is left out.
    """
    options: dict[str, Any] = {"recipe": replace(common.sized(aamjax.recipes.DEFAULT), folds=0)}
    options["seed"], start = common.SEED.value, time.perf_counter()
    if unlabelled is None:
        model = aamjax.train(*prior, **options)
    else:
        model = aamjax.construct(unlabelled.images, labelled=prior, **options).model
    seconds, shapes = time.perf_counter() - start, aamjax.fit(model, test.images).shapes
    error = aamjax.evaluate(shapes, test.shapes).mean
    return {"test": error, "seconds": seconds, "slopes": slopes(shapes, test.shapes)}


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
        "side": side,
    }


def measured(name: str, folder: Path, runs: common.Runs) -> dict[str, Any]:
    """A set's row of the table."""
    prior, train, test = (aamjax.read_labelled(folder / x)._replace(boxes=None) for x in _PARTS)
    if _TURNED.value:
        rng = np.random.default_rng(common.SEED.value)
        prior, train, test = (turned(x, rng) for x in (prior, train, test))
    found = {
        "train": runs.once(f"{name}-train", _TURNED.value, ours, prior, None, test),
        "construct": runs.once(f"{name}-construct", _TURNED.value, ours, prior, train, test),
    }
    row: dict[str, Any] = {"set": name}
    if PEERS.value and not _TURNED.value:
        tried = [
            runs.once(f"{name}-resnet", (side, _STEPS.value), network, prior, train, test, side)
            for side in map(int, _SIDES.value)
        ]
        found["ResNet-18"] = min(tried, key=lambda x: x["train"])
        row["side"] = Remark(found["ResNet-18"]["side"])
    row |= {tool: result["test"] for tool, result in found.items()}
    row |= {f"slope {n}": x for n, x in enumerate(found["construct"]["slopes"], 1)}
    return row | {f"{tool}, seconds": result["seconds"] for tool, result in found.items()}


def experiment(out: Path) -> dict[str, Any]:
    runs, counts = common.Runs(out), (10, 20, 8) if common.QUICK.value else (20, 100, 60)
    with tempfile.TemporaryDirectory() as scratch:
        top = splits(common.DATA.value, Path(scratch), counts, 3 * common.SEED.value)
        sets = {x: top / x for x in _SETS.value} if common.DATA.value else {"fish": top}
        rows = [measured(name, folder, runs) for name, folder in sets.items()]
    write_table(out / "objects.md", rows)
    return {"rows": rows}


if __name__ == "__main__":
    common.run(experiment)
