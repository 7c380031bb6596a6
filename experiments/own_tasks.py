"""Our side of ``experiments.benchmark``. Like a peer's, each task gets a new process:

python -m experiments.own_tasks TASK JOB.npz
"""

import json
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import cv2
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
    """Gauss-Newton iterations of each variant, with two channels and without priors.

    Each also fits features that were computed before the warp, as menpofit's are.
    """
    shapes, count, paths = job["train_shapes"], int(job["sample"]), job["train_paths"].tolist()
    resolution = resolution_for(shapes, int(job["pixels"]))
    level = partial(
        aamjax.recipes.single_level, resolution, int(job["modes"]), int(job["components"])
    )
    model = aamjax.train(paths, shapes, recipe=level(aamjax.features.normalised_gradients))
    images, starts = job["test_paths"][:count].tolist(), job["test_starts"][:count]
    maps, scales, origins = _feature_maps(paths, shapes, resolution)
    of_maps = aamjax.train(maps, shapes * scales - origins, recipe=level(aamjax.features.identity))
    maps, scales, origins = _feature_maps(images, starts, resolution)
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
        run = partial(aamjax.fit, algorithm=algorithm, iterations=steps)
        fits = run(model, images, initial=starts)
        in_maps = run(of_maps, maps, initial=starts * scales - origins).shapes
        results[name] = {
            "seconds": [
                getattr(times[name].batched, x) / 1e6 for x in ("iteration", "low", "high")
            ],
            "shapes": fits.shapes.tolist(),
            "shapes_from_maps": ((in_maps + origins) / scales).tolist(),
        }
    return results


def _feature_maps(
    paths: list[str], shapes: np.ndarray, resolution: float
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """The gradients' directions around each shape, from 0 to 1; their scales and origins."""
    scales, reach = resolution / aamjax.shape.size(shapes)[:, None, None], round(resolution)
    origins, maps = shapes.mean(1, keepdims=True) * scales - reach, []
    for path, scale, origin in zip(paths, scales, origins, strict=True):
        matrix, image = np.c_[np.eye(2) * scale, -origin.T], aamjax.read_image(path).astype("f")
        around = cv2.warpAffine(image, matrix, (2 * reach,) * 2, borderMode=cv2.BORDER_REPLICATE)
        angles = np.arctan2(*np.gradient(around))
        maps.append((1 + np.dstack([np.cos(angles), np.sin(angles)])) / 2)
    return maps, scales, origins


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
