"""Tying found shapes to the labels."""

from dataclasses import dataclass

import numpy as np

from aamjax.construction.levels import fit_level, learn_level
from aamjax.construction.plans import LevelPlan
from aamjax.construction.state import Context, State
from aamjax.numerics import Tensor
from aamjax.shape.procrustes import poses, to_complex, to_points

_FIT_ERROR = 0.03  # Counts as one more observation of the scatter, which one label cannot show.


@dataclass(frozen=True)
class Anchor:
    """Move the found shapes onto the labels' convention. Without labels it does nothing.

    A model of the found shapes alone is fitted to the labelled images. The offset that it shows on
    them is taken off every found shape.
    """

    level: LevelPlan

    def __call__(self, context: Context, state: State) -> State:
        if not (labelled := context.population.labelled).any():
            return state
        weights, mean = state.trusted.astype(np.float32), context.population.shape_model.mean
        level, _ = learn_level(context, self.level, state.shapes, weights, state.guesses)
        fits, _, _ = fit_level(context, level, state.shapes, labelled)
        shapes = without_offset(mean, state.shapes, fits, state.shapes[labelled])
        return context.record("anchor", state, shapes)


def without_offset(
    mean: Tensor, shapes: np.ndarray, fits: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Move ``shapes`` by the mean offset from ``fits`` to their ``labels``.

    The offset is shrunk by the share of it that so few fits would show by chance.
    """
    offsets = to_complex(labels - fits) / poses(np.asarray(mean), fits)[0]
    offset = offsets.mean(0)
    scatter = np.mean(abs(offsets - offset) ** 2, 1).sum()
    chance = (scatter + _FIT_ERROR**2) / len(offsets) ** 2
    trust = max(0.0, 1 - chance / (np.mean(abs(offset) ** 2) + 1e-12))
    return shapes + to_points(trust * offset * poses(np.asarray(mean), shapes)[0])
