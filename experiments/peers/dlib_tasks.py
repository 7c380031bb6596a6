"""dlib's shape predictor: training time, and throughput on decoded images."""

import math
import time
from collections.abc import Mapping
from typing import Any

import dlib

from experiments.peers.timing import CORES, interval, on_all_cores


def predictor(job: Mapping[str, Any]) -> dict[str, Any]:
    """`fits`, with the times of training and of one prediction."""
    start = time.perf_counter()
    model = _trained(job)
    train_seconds = interval([time.perf_counter() - start])
    tests = _tests(job)

    def predict(index: int) -> None:  # Copying the points out is left untimed, in dlib's favour.
        model(*tests[index % len(tests)])

    seconds, _ = on_all_cores(predict, 4 * len(tests), 10 * int(job["repeats"]))
    return {"train_seconds": train_seconds, "seconds": seconds, "shapes": _shapes(model, tests)}


def fits(job: Mapping[str, Any]) -> dict[str, Any]:
    """Train with dlib's defaults, jitter 0.1 and at least 15,000 samples; then predict."""
    return {"shapes": _shapes(_trained(job), _tests(job))}


def _trained(job: Mapping[str, Any]) -> Any:
    images = [dlib.load_grayscale_image(str(path)) for path in job["train_paths"]]
    objects = [
        [dlib.full_object_detection(_rectangle(box), [dlib.point(*p) for p in _whole(shape)])]
        for box, shape in zip(job["train_boxes"], job["train_shapes"], strict=True)
    ]
    options = dlib.shape_predictor_training_options()
    options.num_threads = CORES
    options.oversampling_translation_jitter = 0.1
    options.oversampling_amount = math.ceil(int(job["dlib_samples"]) / len(images))
    return dlib.train_shape_predictor(images, objects, options)


def _tests(job: Mapping[str, Any]) -> list[tuple[Any, Any]]:
    pairs = zip(job["test_paths"], job["test_boxes"], strict=True)
    return [(dlib.load_grayscale_image(str(path)), _rectangle(box)) for path, box in pairs]


def _shapes(model: Any, tests: list[tuple[Any, Any]]) -> Any:
    return [[(point.x, point.y) for point in model(*test).parts()] for test in tests]


def _whole(values: Any) -> Any:
    return values.round().astype(int).tolist()


def _rectangle(box: Any) -> Any:
    return dlib.rectangle(*_whole(box))
