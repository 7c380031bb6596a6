"""The time and memory of every command and public function, on small and large inputs.

    python -m experiments.scaling --data=DIR --out=DIR

DIR holds the labelled folders prior, train and test, and fixes the number of points.
"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from absl import flags
from matplotlib.figure import Figure
from PIL import Image

import aamjax
from experiments import common
from experiments.subsets import chosen, read_splits, splits, write_folder
from experiments.tables import write_table
from experiments.workloads import AAMJAX, run_process, timed, timing_cells

_COUNTS = flags.DEFINE_list("counts", ["1", "100", "10000"], "The numbers of images to fit.")
_POINTS = flags.DEFINE_integer("points", None, "Keep only this many landmarks.", lower_bound=3)

_MOST_DETECTED = 1000

Case = tuple[str, list[str | Path] | None, Callable[[], object] | None]
"""A description, a command's arguments, and the same work as a Python call."""


def cases(data: Path, scratch: Path, quick: bool) -> Iterator[Case]:
    """Each case may use the files that earlier ones wrote."""
    prior, train, test = map(_thinned, read_splits(data))
    path, fitted = scratch / "model.aam", scratch / "fitted.csv"

    def folder(name: str, labelled: aamjax.Labelled) -> Path:
        write_folder(scratch / name, labelled)
        return scratch / name

    examples = folder("examples", prior)
    for count in [50] * (len(train.images) > 500) + [len(train.images)]:
        some = chosen(train, count)
        images = folder(f"train{count}", some)
        if not quick:
            yield (
                f"construct, {count} images",
                ["construct", "--images", images, "--shapes", examples, "--out", path],
                partial(
                    aamjax.construct, some.images, prior.shapes, some.boxes, shape_boxes=prior.boxes
                ),
            )
        command: list[str | Path] = ["train", "--labelled", images, "--out", path]
        command += ["--recipe", "paper"] * quick
        yield f"train, {count} images", command, None if quick else partial(aamjax.train, *some)

    model = aamjax.load_model(path)
    yield "info", ["info", path], partial(aamjax.info, model)
    yield "load_model", None, partial(aamjax.load_model, path)
    yield "save_model", None, partial(aamjax.save_model, model, scratch / "copy.aam")
    sets = {f"{n} images": chosen(test, int(n)) for n in ([2] if quick else _COUNTS.value)}
    if not quick:
        sets["100 photographs of 10 megapixels"] = chosen(_enlarged(chosen(test, 10), scratch), 100)
    for name, some in sets.items():
        images = folder(name, some)
        objects = aamjax.read_objects(images)
        yield (
            f"fit, {name}",
            ["fit", "--model", path, "--images", images, "--out", fitted],
            partial(aamjax.fit, model, objects.images, objects.boxes),
        )
        if "photographs" not in name:
            scoring = partial(aamjax.evaluate, some.shapes, some.shapes)
            yield f"evaluate, {name}", ["evaluate", "--fitted", fitted, "--truth", images], scoring
            yield f"read_labelled, {name}", None, partial(aamjax.read_labelled, images)
            yield from (
                () if quick else _other_commands(name, images, fitted, path, len(some.images))
            )


def _other_commands(
    name: str, images: Path, fitted: Path, model: Path, count: int
) -> Iterator[Case]:
    def case(command: str, *arguments: str | Path) -> Case:
        return f"{command}, {name}", [command, *arguments, "--overwrite"], None

    out, given = fitted.with_name("other").with_suffix, ("--images", images)
    yield case("convert", fitted, out(".tps"), *given)
    yield case("report", "--fitted", fitted, "--model", model, "--out", out(".html"), *given)
    if count > 1:
        yield case("suggest", "--count", "10", "--out", out(".csv"), *given)
    if count <= _MOST_DETECTED:
        yield case("detect", "--out", out(".xml"), *given)


def _thinned(data: aamjax.Labelled) -> aamjax.Labelled:
    total = data.shapes.shape[1]
    kept = np.linspace(0, total - 1, min(_POINTS.value or total, total)).astype(int)
    return data._replace(shapes=data.shapes[:, kept])


def _enlarged(data: aamjax.Labelled, scratch: Path) -> aamjax.Labelled:
    paths, scales = [], []
    for index, source in enumerate(data.images):
        image = Image.fromarray(aamjax.read_image(source, colour=True))
        scale = round((1e7 / (image.width * image.height)) ** 0.5)
        pixels = np.asarray(image.resize((image.width * scale, image.height * scale)))
        # Grain gives the file a photograph's size, on which decoding time depends.
        grain = np.random.default_rng(index).integers(0, 8, (*pixels.shape[:2], 1), np.uint8)
        paths.append(scratch / f"large{index}.jpg")
        Image.fromarray(np.minimum(pixels, 247) + grain).save(paths[-1], quality=92)
        scales.append(scale)
    factor = np.array(scales)[:, None]
    return aamjax.Labelled(paths, data.shapes * factor[:, None], data.boxes * factor)  # type: ignore


def experiment(out: Path) -> dict[str, Any]:
    quick, rows = common.QUICK.value, []
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        counts = (6, 10, 4) if quick else (40, 600, 200)
        data = splits(common.DATA.value, scratch / "data", counts, common.SEED.value)
        for index, (work, command, call) in enumerate(cases(data, scratch, quick)):
            common.say(work)
            row: dict[str, Any] = {"work": work}
            if command:
                cache = (
                    {} if quick else {"JAX_COMPILATION_CACHE_DIR": str(scratch / f"cache{index}")}
                )
                cold, warm = (run_process([*AAMJAX, *command], cache) for _ in range(2))
                row |= {"command, first run": cold.seconds, "command, cached": warm.seconds}
                row["megabytes"] = max(cold.megabytes, warm.megabytes)
            if call:
                slow = command is not None and warm.seconds > 3
                row |= timing_cells("Python, warm", timed(call, 1 if slow else 5))
            rows.append(row)
    write_table(out / "scaling.md", rows)

    figure = Figure((9, 1.2 + 0.3 * len(rows)), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="Seconds")
    for key in ("command, first run", "command, cached", "Python, warm"):
        axes.plot(
            [row.get(key, np.nan) for row in rows], [row["work"] for row in rows], "o", label=key
        )
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    axes.legend()
    aamjax.plots.save(figure, out / "scaling.png")
    return {"rows": rows}


if __name__ == "__main__":
    common.run(experiment)
