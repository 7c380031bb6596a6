"""menpofit's AAMs: whole fits, and single iterations of each algorithm."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import menpo.io
import numpy as np
from menpo.feature import igo
from menpo.shape import PointCloud
from menpofit import aam

from experiments.peers.timing import interval, on_all_cores, one_by_one

ALGORITHMS = {
    "project_out": [aam.ProjectOutInverseCompositional],
    "alternating": [
        aam.ModifiedAlternatingInverseCompositional,
        aam.AlternatingInverseCompositional,
    ],
    "wiberg": [aam.WibergInverseCompositional],
    "simultaneous": [aam.SimultaneousInverseCompositional],
}


def holistic(job: Mapping[str, Any]) -> dict[str, Any]:
    """The default Wiberg fitter on IGO, diagonal 120, two scales, 20 + 20 iterations."""
    model = aam.HolisticAAM(
        _training_images(job),
        holistic_features=igo,
        diagonal=120,
        scales=(0.5, 1),
        max_shape_components=20,
        max_appearance_components=150,
    )
    fitter = aam.LucasKanadeAAMFitter(model, n_shape=[5, 20], n_appearance=[30, 150])

    def fit(split: str, index: int) -> Any:
        image = _read(job[f"{split}_paths"][index])
        start = _points(job[f"{split}_starts"][index])
        return _xy(fitter.fit_from_shape(image, start, max_iters=[20, 20]).final_shape)

    count = len(job["test_paths"])
    seconds, shapes = on_all_cores(partial(fit, "test"), count, int(job["repeats"]))
    sample = range(min(count, int(job["sample"])))
    images = [_read(job["test_paths"][index]) for index in sample]
    starts = [_points(job["test_starts"][index]) for index in sample]
    latency = one_by_one(
        lambda index: fitter.fit_from_shape(images[index], starts[index], max_iters=[20, 20]),
        sample,
    )
    unlabelled = int(job["unlabelled"])
    each, found = on_all_cores(partial(fit, "train"), unlabelled, 1)
    return {
        "train_once": {"seconds": [x * unlabelled for x in each], "shapes": found},
        "seconds": seconds,
        "shapes": shapes,
        "latency_seconds": interval(latency),
    }


def patches(job: Mapping[str, Any]) -> dict[str, Any]:
    """The patch AAM that its guide recommends: dense SIFT, every second pixel, 15 + 5 steps."""
    from menpo.feature import fast_dsift  # Only there with cyvlfeat.

    sides = (15, 23)
    model = aam.PatchAAM(
        _training_images(job),
        holistic_features=fast_dsift,
        diagonal=150,
        scales=(0.5, 1),
        patch_shape=[(side, side) for side in sides],
        max_shape_components=20,
        max_appearance_components=150,
    )
    fitter = aam.LucasKanadeAAMFitter(
        model,
        n_shape=[
            min(n, x.model.n_components) for n, x in zip((5, 20), model.shape_models, strict=True)
        ],
        n_appearance=[
            min(n, x.n_components) for n, x in zip((30, 150), model.appearance_models, strict=True)
        ],
        sampling=[(np.indices((side, side)) % 2 == 0).all(0) for side in sides],
    )

    def fit(index: int) -> Any:
        image, start = _read(job["test_paths"][index]), _points(job["test_starts"][index])
        return _xy(fitter.fit_from_shape(image, start, max_iters=[15, 5]).final_shape)

    return {"shapes": on_all_cores(fit, len(job["test_paths"]), 1)[1]}


def iterations(job: Mapping[str, Any]) -> dict[str, Any]:
    """Seconds an iteration, as the difference between a long and a short fit."""
    images = _training_images(job)
    build = partial(aam.HolisticAAM, holistic_features=igo, scales=1)
    trial = build(images[:50], diagonal=120).appearance_models[0].mean().n_true_pixels()
    model = build(
        images,
        diagonal=120 * (int(job["pixels"]) / trial) ** 0.5,
        max_shape_components=int(job["modes"]),
        max_appearance_components=int(job["components"]),
    )
    count = min(len(job["test_paths"]), int(job["sample"]))
    images = [_read(path) for path in job["test_paths"][:count]]

    def fit(fitter: Any, steps: int, index: int) -> Any:
        start = _points(job["test_starts"][index])
        return _xy(fitter.fit_from_shape(images[index], start, max_iters=steps).final_shape)

    def measure(algorithm: Any) -> dict[str, Any]:
        fitter = aam.LucasKanadeAAMFitter(model, lk_algorithm_cls=algorithm)
        fitter.algorithms[0].eps = -1.0  # Never stop early: the counts must be exact.
        short, long = (int(steps) for steps in job["lengths"])
        (first, _), (second, shapes) = (
            on_all_cores(partial(fit, fitter, steps), count, int(job["repeats"]))
            for steps in (short, long)
        )
        differences = second[0] - first[0], second[1] - first[2], second[2] - first[1]
        seconds = [max(each, 0) / (long - short) for each in differences]
        return {"seconds": seconds, "shapes": shapes, "algorithm": algorithm.__name__}

    fastest = {
        name: min(map(measure, algorithms), key=lambda result: result["seconds"])
        for name, algorithms in ALGORITHMS.items()
    }
    return {"pixels": int(model.appearance_models[0].mean().n_true_pixels()), **fastest}


def _read(path: str) -> Any:
    image = menpo.io.import_image(str(path), landmark_resolver=None)
    return image.as_greyscale() if image.n_channels == 3 else image


def _training_images(job: Mapping[str, Any]) -> list[Any]:
    images = []
    for path, shape in zip(job["train_paths"], job["train_shapes"], strict=True):
        image = _read(path)
        image.landmarks["labels"] = _points(shape)
        images.append(image.crop_to_landmarks_proportion(0.2))
    return images


def _points(shape: Any) -> Any:
    return PointCloud(np.array(shape[:, ::-1], float))


def _xy(points: Any) -> Any:
    return points.points[:, ::-1].tolist()
