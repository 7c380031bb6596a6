"""Single plots, each drawn on the axes that it is given."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from aamjax.errors import InputError
from aamjax.io.images import ImageSource, read_image
from aamjax.metrics import cumulative
from aamjax.model import Level, Model
from aamjax.shape.procrustes import well_spread
from aamjax.warp.frame import ReferenceFrame

_LAYER_COLOURS = ("#e69f00", "#00f0ff", "#ffffff", "#b06fff")


def draw_fit(
    axes: Axes, image: ImageSource, shapes: Mapping[str, np.ndarray], aspect: float = 1.0
) -> Axes:
    """The part of an image around some named shapes, (points, 2), with those drawn over it."""
    axes.imshow(read_image(image, colour=True))
    for number, (name, shape) in enumerate(shapes.items()):
        colour = _LAYER_COLOURS[number % len(_LAYER_COLOURS)]
        axes.scatter(
            shape[:, 0], shape[:, 1], s=11, color=colour, edgecolors="k", linewidths=0.3, label=name
        )
    points = np.concatenate(list(shapes.values()))
    low, high = np.nanmin(points, 0), np.nanmax(points, 0)
    (x, y), half = (low + high) / 2, 0.62 * np.max((high - low) / [1, aspect])
    axes.set(xlim=(x - half, x + half), ylim=(y + half * aspect, y - half * aspect))
    axes.set_axis_off()
    return axes


def draw_shape_mode(axes: Axes, model: Model, mode: int, deviations: float = 3.0) -> Axes:
    """The mean shape, and where one mode, counted from 0, takes its points either way."""
    shape_model = model.levels[-1].shape_model
    if not 0 <= mode < len(shape_model.modes):
        raise InputError(f"The model has {len(shape_model.modes)} shape modes, counted from 0.")
    mean, variances = np.asarray(model.mean_shape), np.asarray(shape_model.variances)
    step = deviations * np.sqrt(variances[mode]) * np.asarray(shape_model.modes[mode])
    axes.plot(*np.stack([mean - step, mean + step]).transpose(2, 0, 1), color="0.75", linewidth=0.7)
    for sign, colour in ((-1, "C0"), (1, "C1")):
        axes.plot(*(mean + sign * step).T, ".", color=colour, markersize=4)
    axes.set(aspect="equal", title=f"Mode {mode}: {variances[mode] / variances.sum():.0%}")
    axes.yaxis.set_inverted(True)
    axes.set_axis_off()
    return axes


def draw_appearance(axes: Axes, model: Model, component: int | None = None) -> Axes:
    """The mean appearance, or one component, of the finest level that sees the whole object."""
    level = pictured_level(model)
    mean, basis = level.appearance.mean, level.appearance.basis
    if component is not None and not 0 <= component < len(basis):
        raise InputError(f"The level has {len(basis)} components, counted from 0.")
    draw_features(axes, level.frame, mean if component is None else basis[component])
    axes.set_title("Mean" if component is None else f"Component {component}")
    return axes


def draw_features(axes: Axes, frame: ReferenceFrame, vector: ArrayLike) -> Axes:
    """Any vector of a frame's features, such as a steepest-descent image.

    Gradient features are integrated to a picture, and other channels are summed.
    """
    tiles = np.moveaxis(np.reshape(vector, frame.layout), -1, 0)
    pictures = [np.where(frame.mask, _picture(tile), np.nan) for tile in tiles]
    columns = math.ceil(len(pictures) ** 0.5)
    pictures += [pictures[0] * np.nan] * (-len(pictures) % columns)
    sheet = np.block([pictures[row : row + columns] for row in range(0, len(pictures), columns)])
    axes.imshow(sheet, cmap="gray", interpolation="bilinear")
    axes.set_axis_off()
    return axes


def pictured_level(model: Model) -> Level:
    """The level that `draw_appearance` shows."""
    return min(
        model.levels,
        key=lambda x: (x.frame.layout[-1] > 1, x.frame.channels > 3, -x.frame.cells_per_size),
    )


def draw_construction(axes: Axes, model: Model) -> Axes:
    """How far the shapes moved in each round of a construction. It needs no ground truth."""
    rounds = model.about.rounds
    numbers = np.arange(1, len(rounds) + 1)
    axes.semilogy(numbers, [done.movement or np.nan for done in rounds], color="0.7", zorder=0)
    for kind, marker in (
        ("generative", "o"),
        ("discriminative", "X"),
        ("anchor", "s"),
        ("spread", "^"),
        ("snap", "D"),
    ):
        if found := [
            (n, x.movement) for n, x in zip(numbers, rounds, strict=True) if x.kind == kind
        ]:
            axes.plot(*zip(*found, strict=True), marker, markersize=5, label=kind)
    axes.set(xlabel="Round", ylabel="Mean movement, in object sizes")
    if rounds:
        axes.legend()
    return axes


def draw_error_curves(axes: Axes, errors: Mapping[str, ArrayLike], limit: float = 0.08) -> Axes:
    """For each named set of errors, the share of the shapes within each error up to ``limit``."""
    thresholds = np.linspace(0, limit, 161)
    for name, values in errors.items():
        axes.plot(thresholds, cumulative(values, thresholds), label=name.replace("$", r"\$"))
    axes.set(xlim=(0, limit), ylim=(0, 1), xlabel="Error", ylabel="Share of the shapes")
    axes.grid(alpha=0.3)
    axes.legend(fontsize=8, loc="lower right")
    return axes


def draw_point_errors(axes: Axes, model: Model) -> Axes:
    """The mean shape's landmarks, numbered, and coloured by their cross-validated errors."""
    if not model.about.point_errors:
        raise InputError("This model was built without labelled images to validate it on.")
    errors = np.array(model.about.point_errors, float)
    x, y = np.asarray(model.mean_shape).T
    dots = axes.scatter(x, y, c=errors, s=30, vmin=0, cmap="viridis")
    for number in well_spread(np.asarray(model.mean_shape), 80):
        axes.annotate(
            str(number), (x[number], y[number]), (3, 3), textcoords="offset points", size=7
        )
    axes.figure.colorbar(dots, ax=axes, label="Cross-validated error, pixels")
    axes.set_aspect("equal")
    axes.yaxis.set_inverted(True)
    axes.set_axis_off()
    return axes


def _picture(tile: np.ndarray) -> np.ndarray:
    if len(tile) != 2:
        return tile.sum(0)
    # The picture whose gradient is nearest, by Poisson's equation. Damping stops long ramps.
    height, width = tile.shape[1:]
    along_x, along_y = np.fft.fft2(tile, (2 * height, 2 * width))
    u, v = np.fft.fftfreq(2 * width), np.fft.fftfreq(2 * height)[:, None]
    spectrum = -1j * (u * along_x + v * along_y) / (u * u + v * v + (0.7 / width) ** 2)
    return np.fft.ifft2(spectrum).real[:height, :width]
