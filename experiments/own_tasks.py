"""Our side of ``experiments.benchmark``. Like a peer's, each task gets a new process:

python -m experiments.own_tasks TASK JOB.npz
"""

import json
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import numpy as np

import aamjax
from aamjax.batching import Batched, in_threads, padded_batches
from aamjax.runtime import batch_size
from aamjax.warp import resolution_for
from experiments.peers.timing import interval
from experiments.workloads import timed

Job = Mapping[str, Any]
VARIANTS = ("project_out", "alternating", "wiberg", "simultaneous")


def iterations(job: Job) -> dict[str, Any]:
    """Gauss-Newton iterations of each variant, with two channels and without priors."""
    shapes, count = job["train_shapes"], int(job["sample"])
    recipe = aamjax.recipes.single_level(
        resolution_for(shapes, int(job["pixels"])),
        int(job["modes"]),
        int(job["components"]),
        aamjax.features.normalised_gradients,
    )
    model = aamjax.train(job["train_paths"].tolist(), shapes, recipe=recipe)
    images, starts = job["test_paths"][:count].tolist(), job["test_starts"][:count]
    results: dict[str, Any] = {"pixels": model.levels[0].frame.cell_count}
    for name in VARIANTS:
        algorithm = aamjax.Algorithm(getattr(aamjax.variants, name.upper()), priors=False)
        times = aamjax.time_rules(
            model,
            images,
            starts,
            {name: algorithm.rule},
            algorithm=algorithm,
            lengths=job["lengths"].tolist(),
            repeats=3 * int(job["repeats"]),
            single=False,
        )
        steps = int(job["lengths"][-1])
        fits = aamjax.fit(model, images, initial=starts, algorithm=algorithm, iterations=steps)
        results[name] = {
            "seconds": [
                getattr(times[name].batched, x) / 1e6 for x in ("iteration", "low", "high")
            ],
            "shapes": fits.shapes.tolist(),
        }
    return results


def fit(job: Job) -> dict[str, Any]:
    """The default fit: of all files, decoding included, and of one decoded image at a time."""
    model, paths, boxes = _inputs(job)
    everything = partial(aamjax.fit, model, paths, boxes)
    latency = [
        timed(partial(aamjax.fit, model, [aamjax.read_image(path)], [box]), 1)[0]
        for path, box in zip(paths[: int(job["sample"])], boxes, strict=False)
    ]
    return {
        "seconds": timed(everything, int(job["repeats"]), len(paths)),
        "latency_seconds": interval(latency),
        "shapes": everything().shapes.tolist(),
    }


def cascade(job: Job) -> dict[str, Any]:
    """The cascade alone, on decoded images, with cropping and confidence included."""
    model, paths, boxes = _inputs(job)
    images = [aamjax.read_image(path) for path in paths] * 4
    work = partial(aamjax.fit, model, images, np.tile(boxes, (4, 1)), use="cascade")
    return {
        "seconds": timed(work, 10 * int(job["repeats"]), len(images)),
        "shapes": work().shapes[: len(paths)].tolist(),
    }


def device(job: Job) -> dict[str, Any]:
    """Default fits of crops that are already on the device, and `construct` once it is compiled."""
    model, paths, boxes = _inputs(job)
    crops, starts, *_ = aamjax.crops(model, paths, aamjax.starting_shapes(model, paths, boxes))
    rows = padded_batches(np.resize(np.arange(len(paths)), 16 * batch_size()), batch_size())
    batches = [jax.device_put((crops[batch], starts[batch])) for batch, _ in rows]
    fitter = aamjax.make_fitter(model)
    fit_crops = Batched(lambda *arguments: aamjax.fit_crop(*arguments)[:3], shared=1)
    seconds = timed(
        lambda: list(in_threads(lambda batch: fit_crops(fitter, *batch), batches)),
        int(job["repeats"]),
        len(batches) * batch_size(),
    )
    count = int(job["unlabelled"])
    build = partial(
        aamjax.construct,
        job["train_paths"][:count].tolist(),
        job["train_shapes"][count:],
        job["train_boxes"][:count],
        shape_boxes=job["train_boxes"][count:],
    )
    return {
        "seconds": seconds,
        "shapes": aamjax.fit(model, paths, boxes).shapes.tolist(),
        "construct_seconds": timed(build, int(job["repeats"])),
        "constructed": build().fits.shapes.tolist(),
    }


def _inputs(job: Job) -> tuple[aamjax.Model, list[str], np.ndarray]:
    return aamjax.load_model(str(job["model"])), job["test_paths"].tolist(), job["test_boxes"]


if __name__ == "__main__":
    task: Callable[[Job], Any] = globals()[sys.argv[1]]
    print(json.dumps(task(dict(np.load(sys.argv[2])))))
