"""How the time and memory of construct and fit grow with the number of images.

    python -m experiments.growth --data=DIR --out=DIR

construct gets the training images, and then copies that are turned, scaled and relit. fit gets
links to a thousand generated pictures.
"""

import contextlib
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import psutil
from absl import flags
from matplotlib.figure import Figure

import aamjax
from aamjax import Labelled
from experiments import common, data, subsets
from experiments.subsets import chosen, write_folder
from experiments.tables import Remark, write_table
from experiments.workloads import AAMJAX, ROOT

_CONSTRUCT = flags.DEFINE_list("construct", "1500,15000", "Numbers of images to construct from.")
_FIT = flags.DEFINE_list("fit", "10000,100000", "Numbers of images to fit.")


def watched(arguments: list[Any], out: Path) -> dict[str, Any]:
    """A command's seconds and peak memory, and how the file of its results grows."""
    start, peak, private = time.perf_counter(), 0, 0
    sizes: list[tuple[float, int]] = []
    with tempfile.TemporaryFile("w+") as errors:
        process = psutil.Popen([*AAMJAX, *map(str, arguments)], cwd=ROOT, stderr=errors)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error, OSError):
                memory = process.memory_info()
                peak = max(peak, memory.rss)
                private = max(private, memory.rss - getattr(memory, "shared", 0))
                for size in (
                    x.stat().st_size for x in out.parent.glob(f"{out.name}.*.partial.csv")
                ):
                    if not sizes or size > sizes[-1][1]:
                        sizes.append((time.perf_counter() - start, size))
            time.sleep(0.1)
        if process.returncode:
            errors.seek(0)
            raise SystemExit(errors.read()[-3000:])
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "MB": peak / 1e6, "MB, unmapped": private / 1e6, "written": sizes}


def augmented(train: Labelled, count: int, folder: Path) -> None:
    """Write the first ``count`` objects; past the last, altered copies."""
    folder.mkdir()
    rng, names, boxes = np.random.default_rng(common.SEED.value), [], []
    some = chosen(train._replace(boxes=data.whole_boxes(train)), count)
    for row, (source, box) in enumerate(zip(some.images, np.asarray(some.boxes), strict=True)):
        image, corners = aamjax.read_image(source), box.reshape(2, 2)
        if row >= len(train.images):
            centre, scale = corners.mean(0), np.exp(rng.normal(0, 0.05))
            matrix = cv2.getRotationMatrix2D(centre, rng.normal(0, 3), scale)
            image = cv2.warpAffine(
                image, matrix, image.shape[::-1], borderMode=cv2.BORDER_REPLICATE
            )
            gamma = np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.2))
            image = cv2.LUT(image, (255 * gamma).astype(np.uint8))
            corners = (
                centre
                + (corners - centre) * scale
                + rng.normal(0, 0.01, 2) * np.ptp(corners, axis=0)
            )
        names.append(f"{row:06}.jpg")
        cv2.imwrite(str(folder / names[-1]), image, [cv2.IMWRITE_JPEG_QUALITY, 95])
        boxes.append(corners.ravel())
    aamjax.write_boxes(folder / "boxes.csv", names, boxes)


def constructing(sets: data.Data, count: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        images, shapes, model = (Path(name, x) for x in ("images", "shapes", "model.aam"))
        augmented(sets.train, count, images)
        write_folder(shapes, sets.prior._replace(boxes=data.whole_boxes(sets.prior)))
        row = watched(["construct", "--images", images, "--shapes", shapes, "--out", model], model)
        built, test = aamjax.load_model(model), sets.test
        errors = data.errors_on(built, test._replace(boxes=data.whole_boxes(test)))
    return row | {"rounds": len(built.about.rounds), "test error": errors.mean()}


def fitting(count: int) -> dict[str, Any]:
    fish = aamjax.synthetic.generate(min(count, 1000), seed=common.SEED.value)
    with tempfile.TemporaryDirectory() as name:
        first, images, model, out = (Path(name, x) for x in ("first", "images", "m.aam", "f.csv"))
        write_folder(first, fish)
        recipe = common.sized(replace(aamjax.recipes.DEFAULT, folds=0))
        aamjax.save_model(aamjax.train(*subsets.some(fish, 200), recipe=recipe), model)
        some, names = chosen(aamjax.read_labelled(first), count), []
        for row, source in enumerate(some.images):
            names.append(f"{row // 1000}/{row}.jpg")
            (images / names[-1]).parent.mkdir(parents=True, exist_ok=True)
            (images / names[-1]).hardlink_to(source)
        aamjax.write_boxes(images / "boxes.csv", names, np.asarray(some.boxes))
        return watched(["fit", "--model", model, "--images", images, "--out", out], out)


def experiment(out: Path) -> dict[str, Any]:
    runs, quick, recipe = common.Runs(out), common.QUICK.value, aamjax.recipes.DEFAULT
    rows = []
    for count in map(int, [] if quick else _CONSTRUCT.value):
        row = runs.once(
            "construct", (recipe, count), constructing, data.load((40, 1500, 200)), count
        )
        rows.append({"command": "construct", "images": count} | row)
    for count in map(int, [40] if quick else _FIT.value):
        rows.append(
            {"command": "fit", "images": count} | runs.once("fit", (recipe, count), fitting, count)
        )

    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel="Seconds", ylabel="Images that fit has written")
    for row in rows:
        if len(written := np.array(row.pop("written"))) > 1:
            seconds, done = written[:, 0], written[:, 1] / written[-1, 1] * row["images"]
            fifths = np.interp(np.linspace(done[0], done[-1], 6), done, seconds)
            rates = (done[-1] - done[0]) / 5 / np.diff(fifths)
            row["images a second, by fifths"] = Remark(", ".join(f"{rate:.0f}" for rate in rates))
            axes.plot(seconds, done, ".-")
    write_table(out / "growth.md", rows)
    aamjax.plots.save(figure, out / "growth.png")
    return {"rows": rows}


if __name__ == "__main__":
    common.run(experiment)
