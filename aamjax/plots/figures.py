"""Whole figures. None needs a display."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

from aamjax.io.files import atomic_write
from aamjax.io.images import ImageSource
from aamjax.metrics import Consensus
from aamjax.plots.panels import draw_fit


def save(figure: Figure, path: str | Path) -> None:
    """Write a figure as PNG."""
    with atomic_write(Path(path)) as file:
        figure.savefig(file, format="png", dpi=100)


def contact_sheet(
    images: Sequence[ImageSource],
    layers: Mapping[str, np.ndarray],
    captions: Sequence[str] = (),
    columns: int = 5,
) -> Figure:
    """Images around their objects, each with named shapes, (images, points, 2), drawn over it."""
    columns = min(columns, len(images))
    rows, side = math.ceil(len(images) / columns), max(2.3, 5 / columns)
    first = np.ma.masked_invalid(next(iter(layers.values())))
    extent = np.ma.median(first.max(1) - first.min(1), 0).filled(1)
    aspect = float(
        np.clip((extent[1] + extent.mean() / 2) / (extent[0] + extent.mean() / 2), 0.5, 2)
    )
    figure = Figure((side * columns, (side * aspect + 0.2) * rows + 0.4), layout="constrained")
    for index, image in enumerate(images):
        axes = figure.add_subplot(rows, columns, index + 1)
        draw_fit(axes, image, {name: shapes[index] for name, shapes in layers.items()}, aspect)
        axes.set_title(captions[index] if captions else "", fontsize=9, parse_math=False)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(
        handles, labels, loc="outside lower center", ncols=4, markerscale=2, frameon=False
    )
    return figure


def convergence(rounds: Sequence[tuple[str, np.ndarray]]) -> Figure:
    """Errors through a construction, from each round's kind and its shapes' errors."""
    errors = np.stack([errors for _, errors in rounds])
    low, median, high = np.nanpercentile(errors, [25, 50, 75], axis=1)
    figure = Figure((7, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="Round (0: from the boxes)", ylabel="Error, in object sizes")
    axes.plot(np.nanmean(errors, 1), "o-", color="C1", markersize=3, label="mean")
    axes.plot(median, "o-", color="C0", markersize=3, label="median")
    axes.fill_between(range(len(rounds)), low, high, color="C0", alpha=0.2, label="middle half")
    cascades = [index for index, (kind, _) in enumerate(rounds) if kind == "discriminative"]
    axes.vlines(
        cascades, 0, 1, colors="grey", ls=":", label="cascade", transform=axes.get_xaxis_transform()
    )
    axes.set_ylim(bottom=0)
    axes.legend()
    return figure


def ellipses(truth: Consensus, outline: np.ndarray | None = None) -> Figure:
    """Each point's covariance, at 1 and 3 deviations, on the mean shape, as Mercier draws it.

    ``outline`` is (images, points, 2): other landmarks of the same images, drawn for orientation.
    """
    figure = Figure((6, 6), layout="constrained")
    axes = figure.add_subplot(aspect="equal", xlabel="x, pixels", ylabel="y, pixels")
    if outline is not None:
        axes.plot(*outline.mean(0).T, ".", color="grey", label="mean shape")
    for centre, covariance in zip(truth.means.mean(0), truth.covariances, strict=True):
        variances, directions = np.linalg.eigh(covariance)
        angle = math.degrees(math.atan2(directions[1, 0], directions[0, 0]))
        for deviations, alpha in ((3, 0.25), (1, 0.9)):
            width, height = 2 * deviations * np.sqrt(variances)
            axes.add_patch(Ellipse(centre, width, height, angle=angle, color="C0", alpha=alpha))
    axes.autoscale()
    axes.invert_yaxis()
    axes.set_title("Spread of repeated labellings: 1 and 3 standard deviations")
    return figure
