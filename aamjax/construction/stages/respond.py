"""The discriminative step by response maps."""

from dataclasses import dataclass, replace

import numpy as np

from aamjax.construction import work
from aamjax.construction.maps import responses_of
from aamjax.construction.plans import ResponsePlan
from aamjax.construction.population import Population
from aamjax.construction.selection import lowest
from aamjax.construction.state import Context, State
from aamjax.fitting.local_model import fit_responses


@dataclass(frozen=True)
class Respond:
    """Learn response maps from the labels and one fold's fits, and fit the other fold with them.

    Attributes:
        maps: The maps to learn.
        keep: The share of the fits to learn from: those that the generative model moved least.
    """

    maps: ResponsePlan
    keep: float = 0.8

    def __call__(self, context: Context, state: State) -> State:
        population, shapes = context.population, state.shapes.copy()
        moves = np.linalg.norm(state.shapes - state.regressed, axis=-1).mean(1)
        splits = context.splits(state)
        each = np.array([population.weights(lowest(moves, self.keep, x)) for x, _ in splits])
        plan = replace(self.maps, found_views=self.maps.found_views * len(splits))
        learned = responses_of(population, plan, shapes, each.max(0), list(each > 0), context.rng)
        for maps, (_, update) in zip(learned, splits, strict=True):
            shapes[update], _ = population.crops.map(fit_responses, (maps,), state.shapes, update)
        context.advance(self.work(population))
        shapes = population.framed(shapes)
        state = state._replace(regressed=shapes, unsearched=shapes)
        return context.record("discriminative", state, shapes)

    def work(self, population: Population) -> float:
        views = self.maps.views + 2 * self.maps.found_views
        return work.of_responses(self.maps, views + 6 * len(population))
