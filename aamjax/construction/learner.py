"""Levels and cascades from the current shapes, at the sizes that the data can support."""

import math

import numpy as np

from aamjax.cascade import Regressions
from aamjax.construction.discriminative import train_cascade
from aamjax.construction.generative import cold_subspace, learn_appearance
from aamjax.construction.population import Population
from aamjax.construction.stages import CascadePlan, LevelPlan, Recipe, RegressionPlan
from aamjax.construction.work import Work
from aamjax.frame import View
from aamjax.model import Level
from aamjax.subspace import Subspace

Guesses = dict[View, Subspace]
"""The latest PCA of each view, from which the next one starts."""


class Learner:
    """Builds what a recipe's plans describe."""

    def __init__(self, population: Population, recipe: Recipe, work: Work) -> None:
        self._population, self._recipe, self._work = population, recipe, work
        self._rounds = recipe.round_levels

    def cascade(
        self, plan: CascadePlan, shapes: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> tuple[Regressions, ...]:
        """A cascade of the weighted objects."""

        def done(block: RegressionPlan) -> None:
            self._work.add(self._work.regression(plan, block.view))

        return train_cascade(self._population, plan, shapes, weights, rng, done)

    def level(
        self,
        plan: LevelPlan,
        shapes: np.ndarray,
        weights: np.ndarray,
        guesses: Guesses,
        rng: np.random.Generator,
        padded: bool = False,
    ) -> Level:
        """A level of the weighted objects. Its PCA replaces the view's entry in ``guesses``.

        Rounds on one view are ``padded`` to one size, so that they share a compiled program.
        """
        population, view = self._population, plan.view
        frame, cold = population.frame(view), view not in guesses
        if cold:
            users = [x for x in (*self._rounds, *self._recipe.levels) if x.view == view]
            guesses[view] = cold_subspace(rng, frame, max(map(self._components, users)))
        guesses[view] = learn_appearance(population, frame, shapes, weights, guesses[view], cold)
        same = [other for other in self._rounds if padded and other.view == view] or [plan]
        return Level(
            frame,
            population.shape_model.truncated(plan.modes, max(other.modes for other in same)),
            guesses[view].truncated(self._components(plan), max(map(self._components, same))),
            np.array(plan.prior_weight, np.float32),
            plan.iterations,
            plan.after_cascade,
            plan.blend,
        )

    def _components(self, plan: LevelPlan) -> int:
        """Too many components would explain a misalignment in place of correcting it."""
        population = self._population
        labels = int(population.labelled.sum()) * (1 if population.partners is None else 2)
        supported = max(len(population) // self._recipe.images_a_component, labels - 1, 1)
        return min(plan.components, supported)


def lowest(scores: np.ndarray, share: float, among: np.ndarray) -> np.ndarray:
    """A mask of this share of some objects: those with the lowest scores."""
    ranked = np.flatnonzero(among)[np.argsort(scores[among], kind="stable")]
    chosen = np.zeros(len(scores), bool)
    chosen[ranked[: math.ceil(share * len(ranked))]] = True
    return chosen
