"""Where example shapes belong in the boxes, when only the images' edges can say."""

from collections.abc import Sequence

import jax
import numpy as np

from aamjax.construction import loop
from aamjax.construction.edges import edge_field, match_edges
from aamjax.construction.population import Population, Viewer, frames_of
from aamjax.construction.recipes import CONGEAL
from aamjax.construction.state import State
from aamjax.placement import FLIPS, Crop, Placement, is_flat, place, to_crop, to_image
from aamjax.shape.learning import modes_about
from aamjax.shape.procrustes import size, to_points

_FLIPPED_CREDIT = 0.85**2
_UNSURE = 0.9


@jax.jit
def _mean_field(crops: jax.Array) -> jax.Array:
    return edge_field(crops.transpose(1, 2, 3, 0) / 255).mean(-1)


def on_edges(
    usual: Sequence[np.ndarray],
    flipped: Sequence[np.ndarray],
    boxes: np.ndarray,
    moves: np.ndarray,
    rows: np.ndarray,
    viewer: Viewer,
    seed: int,
) -> tuple[np.ndarray, int, bool]:
    """Congeal the contents of these rows' boxes, and lay the best of some shapes on their edges.

    The result is that shape, moved; its index; and whether another place would do as well. All
    shapes are about a box's middle, in its sizes. A ``flipped`` one must fit clearly better.
    ``moves`` are from `agreement.agreed`.
    """
    sides = boxes[rows, 2:] - boxes[rows, :2]
    sides = np.median(sides, 0).clip(1e-6)
    corners = FLIPS / 2 * np.clip(sides / sides.mean(), 0.3, 1.7)
    crop = Crop.around(corners, CONGEAL.resolution, 1)
    starts = to_image(moves[rows], place(corners, Placement(), boxes[rows]))
    transforms = crop.transforms(corners, starts)
    crops = viewer.cut(crop, rows, transforms)
    usable = ~is_flat(crops)
    if len({crop.tobytes() for crop in crops[usable]}) < 2:  # Each fold needs a picture of its own.
        return usual[0] - (usual[0].min(0) + usual[0].max(0)) / 2, 0, True
    rows, transforms = rows[usable], transforms[usable]
    starts, model = to_crop(transforms, starts[usable]), modes_about(corners, corners[None])
    labelled, held = np.zeros(len(rows), bool), viewer.hold(crops[usable])
    population = Population(held, starts, labelled, model, crop, frames_of(model, crop))
    *_, state = loop.run(loop.context_of(population, CONGEAL, seed), State.first(starts, labelled))

    congealed = viewer.cut(crop, rows, crop.transforms(corners, to_image(transforms, state.shapes)))
    field = np.moveaxis(np.asarray(_mean_field(congealed)), 0, -1)
    middle = to_points(np.array(crop.middle)) - 1
    matches = [
        match_edges(x / size(x), field, x * crop.resolution + middle) for x in (*usual, *flipped)
    ]
    credits = [1.0] * len(usual) + [_FLIPPED_CREDIT] * len(flipped)
    best = matches[index := int(np.argmax(np.multiply([x.score for x in matches], credits)))]
    return (best.shape - middle) / crop.resolution, index, bool(best.rival > _UNSURE * best.score)
