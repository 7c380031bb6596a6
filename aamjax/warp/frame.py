"""Reference frames: stacks of masked rectangular tiles that move linearly with the landmarks.

Every tile has the same mesh over its own *anchors*, which are linear in the landmarks. A
whole-object frame is one tile whose anchors are the landmarks and a ring around them. A patch frame
has a tile for each chosen landmark, with one triangle that turns and scales with the shape.

The image is sampled at *pixels*; the feature turns them into *cells*. Tiles lie along the last
axis, where the arithmetic vectorises however small a tile is.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import numpy as np
lazy from scipy.spatial import ConvexHull

from aamjax.checks import assert_shape
from aamjax.errors import InputError
from aamjax.features import Feature
from aamjax.numerics import Tensor, function, pytree, static
from aamjax.shape.learning import learn_shape_model
from aamjax.shape.procrustes import to_complex, to_points, well_spread
from aamjax.warp.interpolation import Grid, Warp, piecewise_affine
from aamjax.warp.sampling import octave_for
from aamjax.warp.triangles import Triangles, group_cells


@dataclass(frozen=True)
class Whole:
    """The holistic view: the object, ``resolution`` pixels in size, and ``margin`` sizes around it.

    ``warp`` says how pixels follow the landmarks: see `warp.thin_plate_spline`.
    """

    resolution: float
    feature: Feature
    margin: float = 0.075
    warp: Warp = piecewise_affine


@dataclass(frozen=True)
class Patches:
    """Squares of ``cells`` feature cells a side, at up to ``count`` well-spread landmarks."""

    resolution: float
    feature: Feature
    cells: int
    count: int = 64


View = Whole | Patches
"""How a model looks at an image: the plain data from which a `ReferenceFrame` is built."""


@pytree
class ReferenceFrame:
    """A view made concrete for one mean shape.

    Attributes:
        anchor_map: (2, anchors, tiles, 2 * points), from a flattened shape to anchors' x and y.
        pixels: Where the image is sampled.
        cells: Where the feature's values lie.
        mask: (height, width): 1 at the cells that are modelled.
        feature: The function from sampled pixels to cells. If it is a pytree, such as a
            `jax.tree_util.Partial`, its arrays are leaves of the model.
        channels: The number of channels that it returns.
        octave: The pyramid level that is sampled.
        cells_per_size: The object's size, in cells.
        triangles: The cells by triangle. Without them the Hessian is a dense product.
    """

    anchor_map: Tensor
    pixels: Grid
    cells: Grid
    mask: Tensor
    feature: Feature = function()
    channels: int = static()
    octave: int = static()
    cells_per_size: float = static()
    triangles: Triangles | None = None

    @property
    def layout(self) -> tuple[int, ...]:
        """(channels, height, width, tiles): the shape of an appearance before it is flattened."""
        return (self.channels, *self.mask.shape, self.anchor_map.shape[2])

    @property
    def cell_count(self) -> int:
        """The number of modelled cells (Mercier's N). Not for use under `jit`."""
        return int(np.sum(self.mask)) * self.layout[-1]


class _Tiles(NamedTuple):
    """Each anchor is ``follows @ shape + offset * a``, with a the shape's scale and rotation."""

    follows: np.ndarray
    offsets: np.ndarray
    mesh: np.ndarray
    centre: complex
    mask: np.ndarray


def build_frame(
    view: View, mean: Tensor, crop_resolution: float, image_channels: int = 1
) -> ReferenceFrame:
    """The frame of a view, for images in which the object is about ``crop_resolution`` pixels."""
    channels, stride, border = _measure(view.feature, image_channels)
    points = to_complex(np.asarray(mean, float))
    cell = stride / view.resolution
    tiles = _whole(view, points, cell) if isinstance(view, Whole) else _patches(view, points)

    turn = points.conj() / (abs(points) ** 2).sum()
    linear = tiles.follows + tiles.offsets[..., None] * turn
    anchor_map = np.stack([to_points(linear.conj()), to_points(1j * linear.conj())])
    pixel_shape = tuple(stride * side + border for side in tiles.mask.shape)
    warp = view.warp if isinstance(view, Whole) else piecewise_affine
    cells = _grid(warp, tiles.mesh, tiles.centre + _lattice(tiles.mask.shape) * cell)
    return ReferenceFrame(
        anchor_map.reshape(*anchor_map.shape[:3], -1).astype(np.float32),
        _grid(warp, tiles.mesh, tiles.centre + _lattice(pixel_shape) / view.resolution),
        cells,
        tiles.mask.astype(np.float32),
        view.feature,
        channels,
        octave_for(crop_resolution, view.resolution),
        1 / cell,
        group_cells(cells, tiles.mask, anchor_map.shape[2]),
    )


def resolution_for(shapes: np.ndarray, pixels: int) -> float:
    """The resolution at which the hull of these shapes' mean covers about this many pixels."""
    return float(pixels / ConvexHull(learn_shape_model(shapes).model.mean).volume) ** 0.5


def seen_through(view: View, feature: Feature, image_channels: int) -> View:
    """The view with another feature. Patches keep their size in pixels, however it pools them."""
    if isinstance(view, Whole):
        return replace(view, feature=feature)
    old, new = (_measure(each, image_channels)[1] for each in (view.feature, feature))
    return replace(view, feature=feature, cells=max(3, round(view.cells * old / new)))


def _whole(view: Whole, points: np.ndarray, cell: float) -> _Tiles:
    low, high = to_points(points).min(0), to_points(points).max(0)
    centre = complex(*(low + high) / 2)
    width, height = np.ceil((high - low + 2 * view.margin) / cell).astype(int)
    cells = centre + _lattice((max(height, 3), max(width, 3))) * cell

    directions = np.exp(2j * np.pi * np.arange(96) / 96)
    reach = (points[:, None] * directions.conj()).real
    beyond_hull = ((cells[..., None] * directions.conj()).real - reach.max(0)).max(-1)

    # A ring that follows the outermost landmarks carries the outline's surroundings with it. Four
    # far corners, which follow only the similarity, put every pixel inside some triangle.
    ring = slice(None, None, 4)
    identity = np.eye(len(points))
    centroid = np.full((4, len(points)), 1 / len(points))
    follows = np.concatenate([identity, identity[reach.argmax(0)[ring]], centroid])
    offsets = np.concatenate(
        [0 * points, (view.margin + 0.3) * directions[ring], 20 * 1j ** np.arange(4)]
    )
    mesh = follows @ points + offsets
    return _Tiles(follows[:, None], offsets[:, None], mesh, centre, beyond_hull <= view.margin)


def _patches(view: Patches, points: np.ndarray) -> _Tiles:
    mesh = 2 * np.exp(2j * np.pi * np.arange(3) / 3)
    follows = np.eye(len(points))[None, well_spread(to_points(points), view.count)]
    return _Tiles(follows, mesh[:, None], mesh, 0j, np.ones((view.cells, view.cells), bool))


def _lattice(shape: tuple[int, ...]) -> np.ndarray:
    y, x = (np.arange(side) - (side - 1) / 2 for side in shape)
    return x + 1j * y[:, None]


def _grid(warp: Warp, mesh: np.ndarray, positions: np.ndarray) -> Grid:
    found = warp(to_points(mesh), to_points(positions))
    if isinstance(found, Grid):
        return found
    assert_shape("that a warp returns", found, *positions.shape, len(mesh))
    return Grid(None, np.moveaxis(np.asarray(found, np.float32), -1, 0))


def _measure(feature: Feature, image_channels: int) -> tuple[int, int, int]:
    """A feature's channels, stride and border, for which pixels = stride * cells + border."""

    def output(side: int) -> tuple[int, ...]:
        image = jax.ShapeDtypeStruct((image_channels, side, side, 1), np.float32)
        return jax.eval_shape(feature, image).shape

    small, large = output(240), output(480)
    if len(small) != 4 or small[1] != small[2] or large[1] <= small[1] or large[0] != small[0]:
        raise InputError(
            "A feature must map (channels, height, width, tiles) to an array of that layout, "
            f"but this one maps {(image_channels, 240, 240, 1)} to {small}."
        )
    stride = max(1, round(240 / (large[1] - small[1])))
    border = min(side - stride * output(side)[1] for side in range(240, 240 + stride))
    return small[0], stride, max(border, 0)
