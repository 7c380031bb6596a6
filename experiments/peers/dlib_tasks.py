"""dlib's shape predictor: training time, and throughput on decoded images."""

import math
import time
from collections.abc import Mapping
from typing import Any

import dlib

from experiments.peers.timing import CORES, on_all_cores


def predictor(job: Mapping[str, Any]) -> dict[str, Any]:
    """Train with dlib's defaults, jitter 0.1 and at least 15,000 samples; then predict."""
    start = time.perf_counter()
    images = [dlib.load_grayscale_image(str(path)) for path in job["train_paths"]]
    objects = [
        [dlib.full_object_detection(_rectangle(box), [dlib.point(*p) for p in _whole(shape)])]
        for box, shape in zip(job["train_boxes"], job["train_shapes"], strict=True)
    ]
    options = dlib.shape_predictor_training_options()
    options.num_threads = CORES
    options.oversampling_translation_jitter = 0.1
    options.oversampling_amount = math.ceil(int(job["dlib_samples"]) / len(images))
    model = dlib.train_shape_predictor(images, objects, options)
    train_seconds = time.perf_counter() - start

    images = [dlib.load_grayscale_image(str(path)) for path in job["test_paths"]]
    boxes = [_rectangle(box) for box in job["test_boxes"]]

    def predict(index: int) -> None:  # Copying the points out is left untimed, in dlib's favour.
        model(images[index % len(images)], boxes[index % len(images)])

    seconds, _ = on_all_cores(predict, 4 * len(images), 10 * int(job["repeats"]))
    shapes = [
        [(p.x, p.y) for p in model(*pair).parts()] for pair in zip(images, boxes, strict=True)
    ]
    return {"train_seconds": train_seconds, "seconds": seconds, "shapes": shapes}


def _whole(values: Any) -> Any:
    return values.round().astype(int).tolist()


def _rectangle(box: Any) -> Any:
    return dlib.rectangle(*_whole(box))
