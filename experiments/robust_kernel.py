"""Fig. 2: PCA of aligned objects of which a fifth are replaced by one unrelated picture.

    python -m experiments.robust_kernel --data=DIR --out=DIR [--outlier=IMAGE]

The corruption is the mean squared sine of the angles between two subspaces: the first four
eigenvectors of the clean objects, and the first five of all, less the one most like the outlier. It
is 0 if the outlier is isolated, and 1 if nothing of the objects is left. The leak is how much of
the outlier's direction lies in the other eigenvectors.
"""

from pathlib import Path
from typing import Any

import numpy as np
from absl import flags
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

import aamjax
from experiments import common, data, subsets
from experiments.tables import write_table

_OUTLIER = flags.DEFINE_string("outlier", None, "The unrelated picture. By default, a texture.")
_COUNT, _SHOWN = 50, 4


def experiment(out: Path) -> dict[str, Any]:
    sets, rng = data.load((50, 2, 2)), np.random.default_rng(common.SEED.value)
    objects = subsets.joined(sets.prior, sets.train)
    copies = min(_COUNT, len(objects.images)) // 5
    clean = 4 * copies
    fur = np.sum([s * gaussian_filter(rng.standard_normal((200, 200)), s) for s in (1.5, 4, 12)], 0)
    picture = aamjax.read_image(_OUTLIER.value or (fur - fur.min()) / np.ptp(fur))
    shape = objects.shapes[0] - np.nanmean(objects.shapes[0], 0)
    shape = shape * 0.45 * min(picture.shape) / np.nanmax(abs(shape)) + np.divide(
        picture.shape[::-1], 2
    )
    shapes = np.concatenate([objects.shapes[:clean], [shape] * copies])
    images = [*objects.images[:clean], *[picture] * copies]

    figure, rows = Figure((2 * _SHOWN + 2, 4.8), layout="constrained"), []
    for index, feature in enumerate(
        (aamjax.features.intensity, aamjax.features.normalised_gradients)
    ):
        common.say(f"PCA of {feature.__name__}")
        recipe = aamjax.recipes.single_level(16 if common.QUICK.value else 80, 1, _COUNT, feature)
        mixed = aamjax.train(images, shapes, recipe=recipe)
        rows.append(
            {"feature": feature.__name__, **_corruption(mixed, images[:clean], shapes, picture)}
        )
        for column, component in enumerate([None, *range(_SHOWN)], 1):
            axes = figure.add_subplot(2, _SHOWN + 1, index * (_SHOWN + 1) + column)
            aamjax.plots.draw_appearance(axes, mixed, component)
    figure.suptitle("Intensities (top), and normalised gradients, integrated (bottom)")
    aamjax.plots.save(figure, out / "figure2.png")
    write_table(out / "corruption.md", rows)
    return {"rows": rows}


def _corruption(
    model: aamjax.Model, images: list, shapes: np.ndarray, outlier: np.ndarray
) -> dict[str, float]:
    vectors = aamjax.appearances(model, [*images, outlier], shapes[: len(images) + 1])
    centred = vectors - vectors[:-1].mean(0)
    clean = np.linalg.svd(centred[:-1], full_matrices=False)[2][:_SHOWN]
    basis = np.asarray(model.levels[0].appearance.basis)[: _SHOWN + 1]
    shares = (basis @ centred[-1]) ** 2 / np.sum(centred[-1] ** 2)
    rest = np.delete(basis, shares.argmax(), 0)
    return {
        "corruption": float(1 - np.sum((rest @ clean.T) ** 2) / _SHOWN),
        "leak": float(shares.sum() - shares.max()),
        "outlier's eigenvector": int(shares.argmax()),
    }


if __name__ == "__main__":
    common.run(experiment)
