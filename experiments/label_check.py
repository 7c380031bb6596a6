"""How often the check of labels names a spoilt label, and how often a sound one.

    python -m experiments.label_check --data=DIR --out=DIR [--sets=faces,lungs]

Each draw is of 20 labels from a set's prior and train. They are checked as they are, and again with
three of them spoilt: two landmarks swapped, the order reversed, and the labels of another image.
"""

from pathlib import Path
from typing import Any

import numpy as np
from absl import flags

import aamjax
from aamjax import Labelled
from experiments import common
from experiments.subsets import EVERY_SET, joined, named_sets, parts_of, rows_of
from experiments.tables import write_table

_SETS = flags.DEFINE_list("sets", EVERY_SET, "Folders in --data.")
_DRAWS = flags.DEFINE_integer("draws", 10, "For each set.", lower_bound=1)

_LABELS = 20
_FAULTS = ("swapped", "reversed", "wrong image")


def named(labels: Labelled, rng: np.random.Generator) -> list[float]:
    """For one draw: whether each fault was named, and the share of unaltered labels that were."""
    order = rng.permutation(len(labels.images))
    images, shapes, _ = rows_of(labels, order[: min(_LABELS, len(order) - 1)])
    unaltered = len(aamjax.check_labels(images, shapes).suspects) / len(images)
    pair = rng.choice(shapes.shape[1], 2, replace=False)
    shapes[0, pair], shapes[1] = shapes[0, pair[::-1]], shapes[1, ::-1]
    shapes[2] = labels.shapes[order[-1]]
    suspects = aamjax.check_labels(images, shapes).suspects
    return [*(row in suspects for row in range(len(_FAULTS))), unaltered]


def experiment(out: Path) -> dict[str, Any]:
    rng, shares = np.random.default_rng(common.SEED.value), {}
    with named_sets(common.DATA.value, _SETS.value, (20, 20, 1), common.SEED.value) as sets:
        for name, folder in sets.items():
            labels = joined(*parts_of(folder)[:2])
            draws = range(2 if common.QUICK.value else _DRAWS.value)
            shares[name] = np.mean([named(labels, rng) for _ in draws], 0)
    shares["mean"] = np.mean(list(shares.values()), 0)
    rows = [
        {"set": name} | dict(zip((*_FAULTS, "unaltered"), x, strict=True))
        for name, x in shares.items()
    ]
    write_table(out / "label_check.md", rows)
    return {"rows": rows}


if __name__ == "__main__":
    common.run(experiment)
