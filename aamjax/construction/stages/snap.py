"""Tying found shapes to the images' edges, where nothing else says where they belong."""

from dataclasses import dataclass

import numpy as np

from aamjax.construction.edges import edge_field, snapped
from aamjax.construction.population import Population
from aamjax.construction.state import Context, State
from aamjax.regression.regressors import moments
from aamjax.shape.procrustes import poses, to_points, well_spread
from aamjax.warp.frame import Patches


@dataclass(frozen=True)
class Snap:
    """Move all shapes together onto the edges around them, as far as the population's ``guessed``.

    Aligned shapes show those edges far more sharply than the boxes did.
    """

    resolution: float = 112.0
    cells: int = 19

    def __call__(self, context: Context, state: State) -> State:
        population, view = context.population, Patches(self.resolution, edge_field, self.cells)
        if not population.guessed:
            return state
        mean = np.asarray(population.shape_model.mean)
        offsets = snapped(mean, *edges_around(population, view, state.shapes, state.trusted))
        offsets = offsets if population.guessed == "pose" else offsets.mean(keepdims=True)
        moves = to_points(offsets / self.resolution * poses(mean, state.shapes)[0])
        return context.record("snap", state, state.shapes + moves)


def edges_around(
    population: Population, view: Patches, shapes: np.ndarray, among: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The landmarks that a view has patches for, and its mean over some objects."""
    frame = population.frame(view)
    samples = population.samples(frame, shapes[None], among.astype(np.float32))
    fields = samples.total(sum(np.asarray(moments(*batch)[0]) for batch in samples))
    return well_spread(np.asarray(population.shape_model.mean), view.count), fields.reshape(
        frame.layout
    )
