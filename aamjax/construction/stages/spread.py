"""Undoing the shrinkage of found shapes."""

from dataclasses import dataclass

import numpy as np

from aamjax.construction.population import parameters_of, shapes_of
from aamjax.construction.state import Context, State


@dataclass(frozen=True)
class Spread:
    """Give the found shapes back some of the variation that they have lost.

    Every fit is shrunk towards the mean, and the next model learns from shrunk fits. Along each of
    the first ``modes``, if they clearly vary less than the examples do, they are stretched by that
    ratio to the power ``strength``.
    """

    modes: int = 8
    strength: float = 0.6

    def __call__(self, context: Context, state: State) -> State:
        population, among = context.population, state.trusted
        examples = population.starts if population.examples is None else population.examples
        model = population.shape_model.truncated(self.modes)
        found = parameters_of(model, state.shapes)
        deviations = found.weights - found.weights[among].mean(0)
        wanted = parameters_of(model, examples).weights.std(0) / (1 + (2 * len(examples)) ** -0.5)
        ratio = np.clip(wanted / (deviations[among].std(0) + 1e-9), 1, 2)
        weights = found.weights + deviations * (ratio**self.strength - 1)
        change = shapes_of(model, *found._replace(weights=weights)) - shapes_of(model, *found)
        return context.record("spread", state, state.shapes + change)
