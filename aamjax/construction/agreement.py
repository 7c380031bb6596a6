"""Bringing boxes into agreement without labels: each gets the pose that looks most like the rest.

A pose is a shift, a size, an angle and perhaps a mirror image. All are tried against one template,
which is then made again from the best poses. NumPy, with points as complex numbers.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from aamjax.construction.discriminants import Discriminants
from aamjax.features import orientations_and_shade
from aamjax.numerics import by_rows
from aamjax.placement import Crop, affine
from aamjax.regression.locator import cells_of
from aamjax.samples import some_of
from aamjax.shape.procrustes import robust_mean, to_complex, to_points

Cut = Callable[[Crop, np.ndarray, np.ndarray], np.ndarray]

BORDER = 6
"""The pixels of a view's side that the feature drops."""

_CELL = 4
_SAMPLE, _MOST_VIEWS = 160, 16_000
_SEEDS, _SWEEPS = 4, 5
_ROUGH = 0.02  # Boxes are left where they are if half need to move less, in diagonals.
_DISTINCT, _LOPSIDED = 2.0, 3.0
_STAYING = 0.01  # What a move of one cell, or of one size, costs a score of about 1.
_SIZE_STEP = 0.16
_FEW = 0.02


class _Grid(NamedTuple):
    """The poses that are tried.

    Attributes:
        turns: Each view's scale and rotation.
        ways: Which of `placement.FLIPS` it is; for any angle, only whether it is mirrored.
        diagonal: A box's, in pixels.
        shifts: In cells, either way.
    """

    turns: np.ndarray
    ways: np.ndarray
    diagonal: int
    shifts: int

    @property
    def mirrored(self) -> np.ndarray:
        return np.isin(self.ways, (1, 2))

    @property
    def places(self) -> np.ndarray:
        steps = np.arange(-self.shifts, self.shifts + 1)
        return steps + 1j * steps[:, None]

    def prior(self, ways: list[int]) -> np.ndarray:
        """What is added to each pose's score, if only these ways are allowed."""
        moves = (np.log(abs(self.turns))[:, None, None] / _SIZE_STEP) ** 2 + abs(self.places) ** 2
        return np.where(np.isin(self.ways, ways)[:, None, None], -_STAYING * moves, -np.inf)


def agreed(
    boxes: np.ndarray, rows: np.ndarray, cut: Cut, either_way: bool, turning: bool
) -> np.ndarray:
    """For the boxes of these rows, the (2, 3) maps that take a usual pose in each to its object's.

    ``turning`` objects may have any angle. Then the pose that they agree on has any angle too.
    """
    grid, sides = _grid(either_way, turning), boxes[:, 2:] - boxes[:, :2]
    diagonals, centres = np.hypot(*sides.T), to_complex(boxes[:, :2] + sides / 2)
    window = np.ones(2) if turning else np.median(sides / diagonals[:, None], 0) + 0.15
    width, height = (np.ceil(window * grid.diagonal / _CELL).astype(int) + 2 * grid.shifts).tolist()
    view = Crop(height * _CELL + BORDER, width * _CELL + BORDER, grid.diagonal, 1)

    def cells(some: np.ndarray) -> np.ndarray:
        along = diagonals[some, None] / grid.diagonal * grid.turns
        maps = affine(along, grid.mirrored, view.middle, centres[some, None])
        views = cut(view, np.repeat(rows[some], len(grid.turns)), maps.reshape(-1, 2, 3))
        return by_rows(_cells, None, views).reshape(*along.shape, -1, height, width)  # type: ignore[return-value]

    count = min(len(rows), _SAMPLE, _MOST_VIEWS // len(grid.turns))
    sample = some_of(np.arange(len(rows)), count)
    discriminants = Discriminants(cells(sample), 2 * grid.shifts)
    ways = _ways(discriminants, grid)
    scores = _settled(discriminants, grid, ways, turning)
    shifts, logs, best = _best(scores, grid)
    rough = turning or np.median(abs(shifts - _typical(shifts))) > _ROUGH
    if not rough and len(ways) == 1:
        return np.tile(np.eye(2, 3), (len(rows), 1, 1))

    if count < len(rows):
        template, kept = (
            discriminants.template(discriminants.chosen(scores)),
            np.isin(grid.ways, ways),
        )
        grid = grid._replace(turns=grid.turns[kept], ways=grid.ways[kept])
        parts = np.array_split(np.arange(len(rows)), -(-len(rows) // count))
        found = (_best(template.scores(cells(x)) + grid.prior(ways), grid) for x in parts)
        shifts, logs, best = map(np.concatenate, zip(*found, strict=True))
    turns, mirrored = np.exp(1j * np.angle(grid.turns[best])), grid.mirrored[best]
    if rough:  # The boxes are right on average, wherever the template has drifted.
        turns, shifts = turns * np.exp(logs - robust_mean(logs.real)), shifts - _typical(shifts)
        shifts = diagonals * turns * np.where(mirrored, shifts.conj(), shifts)
    return affine(turns, mirrored, centres, centres + rough * shifts)


def lopsided(views: np.ndarray, way: int) -> bool:
    """Whether aligned views nearly all differ in one way from their mirror images in x (1) or y."""
    plain, flipped = (by_rows(_cells, None, x) for x in (views, np.flip(views, -way)))
    differences = np.reshape(plain - flipped, (len(views), -1))
    return _clear(differences @ differences.sum(0) - np.sum(differences**2, 1), _LOPSIDED)


def distinct_ways(scores: np.ndarray) -> dict[int, float]:
    """The `placement.FLIPS` that can be told apart, with what each typically takes off a score.

    ``scores`` is (objects, 4), with -inf for a way that was not tried. Ways combine by the
    exclusive or of their numbers.
    """
    faced, rows = scores.argmax(1), np.arange(len(scores))
    tried = (x for x in (1, 2, 3) if np.isfinite(scores[:, x]).all())
    margins = {x: scores.max(1) - scores[rows, faced ^ x] for x in tried}
    found = {x: float(np.median(each)) for x, each in margins.items() if _clear(each)}
    if len(found) == 2:  # They differ by a flip that makes no difference, so one will do.
        del found[min(reversed(found), key=lambda x: np.count_nonzero(faced == x))]
    return found


def _clear(margins: np.ndarray, deviations: float = _DISTINCT) -> bool:
    """Light and pose make any object lean one way. Only if nearly all lean far is that its kind."""
    typical = np.median(margins)
    scatter = 1.48 * np.median(abs(margins - typical))
    return bool(typical > deviations * (1 + 5 / len(margins)) * scatter)


def _grid(either_way: bool, turning: bool) -> _Grid:
    if turning:
        angles, ways = np.tile(np.arange(20) * np.pi / 10, 2), np.repeat([0, 2], 20)
        sizes, diagonal, shifts = np.arange(-1, 2) * 0.12, 44, 3
    else:  # Telling a nearly symmetric object from its mirror image takes more pixels.
        angles, ways = np.array([0, np.pi, 0, np.pi]), np.arange(4)
        sizes, diagonal, shifts = np.arange(-2, 3) * _SIZE_STEP, 66, 4
    kept = either_way | (ways == 0)
    turns = np.exp(sizes + 1j * angles[kept, None]).ravel()
    return _Grid(turns, np.repeat(ways[kept], len(sizes)), diagonal, shifts)


def _cells(_: None, view: Array) -> Array:
    return cells_of(orientations_and_shade, view)


def _typical(values: np.ndarray) -> np.ndarray:
    return to_complex(robust_mean(to_points(values)))


def _converged(
    discriminants: Discriminants, grid: _Grid, ways: list[int], seeds: int
) -> np.ndarray:
    """The scores, from the boxes as they are or from whichever lone object leads furthest."""
    prior, cells = grid.prior(ways), discriminants.cells
    unturned = grid.prior([0]) - abs(np.angle(grid.turns))[:, None, None]
    given = np.broadcast_to(unturned, (len(cells), *prior.shape))
    lone: Any = discriminants.chosen(given)[:: len(cells) // seeds + 1, None] if seeds else []
    starts = [given, *(discriminants.template(x).scores(cells) + prior for x in lone)]
    tried = (discriminants.swept(x, prior, 2) for x in starts)
    best = max(tried, key=lambda x: discriminants.strength(discriminants.chosen(x)))
    return discriminants.swept(best, prior, _SWEEPS)


def _ways(discriminants: Discriminants, grid: _Grid) -> list[int]:
    """The usual way, and the distinct ones that more than a few objects face."""
    if len(every := np.unique(grid.ways).tolist()) == 1:
        return every
    scores = _converged(discriminants, grid, every, _SEEDS)
    tops = np.full((len(scores), 4), -np.inf)
    tops[:, every] = np.stack([scores[:, grid.ways == x].max((1, 2, 3)) for x in every], 1)
    tops = tops[:, np.arange(4) ^ np.bincount(tops.argmax(1)).argmax()]
    sound = tops[tops.max(1) > 0.6 * np.median(tops.max(1))]
    leads = {x: sound[:, x] - sound[:, 0] - margin / 2 for x, margin in distinct_ways(tops).items()}
    return [0, *(x for x in leads if np.count_nonzero(leads[x] > 0) > max(_FEW * len(tops), 1))]


def _settled(
    discriminants: Discriminants, grid: _Grid, ways: list[int], turning: bool
) -> np.ndarray:
    """The scores, with most objects facing the usual way."""
    scores = _converged(discriminants, grid, ways, 2 * _SEEDS * (turning or len(ways) > 1))
    usual = np.bincount(grid.ways[scores.max((2, 3)).argmax(1)]).argmax()
    if turning or not usual:
        return scores
    flipped = scores[:, np.argsort(grid.ways ^ usual, kind="stable")]
    return discriminants.swept(flipped, grid.prior(ways), _SWEEPS)


def _best(scores: np.ndarray, grid: _Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each object's shift in diagonals, its log size and further angle, and its best view.

    Good neighbours move the first two between the grid's steps.
    """
    places, flat = grid.places.ravel(), scores.reshape(*scores.shape[:2], -1)
    view, place = np.unravel_index(flat.reshape(len(flat), -1).argmax(1), flat.shape[1:])
    relative = grid.turns / grid.turns[view, None]
    ratios = np.log(relative)
    alike = (grid.mirrored == grid.mirrored[view, None]) & (abs(ratios) < 0.36)
    near = alike[..., None] & (abs(places - places[place, None]) < 1.5)[:, None]
    weights = near * np.exp(8 * (flat - flat.max((1, 2), keepdims=True)))
    weights /= weights.sum((1, 2), keepdims=True)
    logs = np.sum(weights.sum(2) * ratios, 1) + np.log(abs(grid.turns[view]))
    return weights.sum(1) @ places * _CELL / grid.diagonal, logs, view
