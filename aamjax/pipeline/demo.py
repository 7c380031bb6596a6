"""The demonstration: construction from boxes alone, on generated pictures with exact truth."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from aamjax import plots, synthetic
from aamjax.errors import InputError
from aamjax.io.model_file import save_model
from aamjax.metrics import Evaluation, evaluate
from aamjax.model import Model
from aamjax.pipeline.construct import construct
from aamjax.pipeline.starts import starting_shapes

_EXAMPLES = 40


class Demo(NamedTuple):
    """The model, and the errors of the boxes and of the landmarks that were found."""

    model: Model
    before: Evaluation
    after: Evaluation


def demo(out: str | Path, *, count: int = 300, seed: int = 0, progress: bool = False) -> Demo:
    """Write model.aam, contact_sheet.png and convergence.png into the folder ``out``.

    Construction sees the pictures, their boxes, and other fishes' shapes. It never sees the truth.
    """
    if not 10 <= count <= 100_000 or seed < 0:
        raise InputError(
            "The demo takes at least 10 and at most 100,000 pictures, and a seed from 0."
        )
    data = synthetic.generate(count, seed=seed)
    examples = synthetic.generate(_EXAMPLES, seed=seed + 1)
    rounds: list[tuple[str, np.ndarray]] = []
    model, fits, _, _ = construct(
        data.images,
        examples.shapes,
        data.boxes,
        shape_boxes=examples.boxes,
        seed=seed,
        observe=lambda kind, shapes: rounds.append((kind, evaluate(shapes, data.shapes).errors)),
        progress=progress,
    )
    starts = starting_shapes(model, data.images, data.boxes)
    before, after = evaluate(starts, data.shapes), evaluate(fits.shapes, data.shapes)

    out, shown = Path(out), slice(15)
    save_model(model, out / "model.aam")
    captions = [
        f"error {e:.3f}, confidence {c:.2f}"
        for e, c in zip(after.errors, fits.confidence, strict=True)
    ]
    layers = {"from the box": starts[shown], "found": fits.shapes[shown]}
    plots.save(plots.contact_sheet(data.images[shown], layers, captions), out / "contact_sheet.png")
    plots.save(plots.convergence([("boxes", before.errors), *rounds]), out / "convergence.png")
    return Demo(model, before, after)
