"""The one construction loop, and the final pair of models."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from aamjax.cascade import Regressions
from aamjax.construction.discriminative import apply_cascade, implausibility, train_cascade
from aamjax.construction.generative import (
    cold_subspace,
    fit_objects,
    learn_appearance,
    without_drift,
    without_offset,
)
from aamjax.construction.population import Population
from aamjax.construction.reference import learn_reference
from aamjax.construction.stages import (
    Align,
    Anchor,
    CascadePlan,
    Halves,
    LevelPlan,
    Recipe,
    Regress,
    RegressionPlan,
)
from aamjax.frame import View
from aamjax.model import Level
from aamjax.subspace import Subspace

_IMAGES_A_COMPONENT = 4
_FIXED_WORK = 5000  # What a pass over one image costs besides its pixels, in pixels.


class State(NamedTuple):
    """All that one stage hands to the next.

    Attributes:
        shapes: Each object's current shape, in its crop.
        costs: The cost of each object's latest generative fit.
        guesses: The latest PCA of each view, from which the next one starts.
    """

    shapes: np.ndarray
    costs: np.ndarray
    guesses: dict[View, Subspace]


Observer = Callable[[str, np.ndarray], None]
"""Called with a description and all shapes, after each round and each cascade."""


class Builder:
    """Runs a recipe over a population. ``progress`` is told each share of the work that is done."""

    def __init__(
        self, population: Population, recipe: Recipe, seed: int, progress: Callable[[float], None]
    ) -> None:
        self._population, self._seed, self._progress = population, seed, progress
        if population.labelled.all():
            recipe = dataclasses.replace(recipe, stages=())
        self._recipe = recipe
        self._rounds = [stage.level for stage in recipe.stages if not isinstance(stage, Regress)]
        self._total = self._planned_work()

    def find_shapes(self, shapes: np.ndarray, observe: Observer) -> State:
        """Run every stage, from the starting shapes and the labels."""
        state = State(shapes, np.zeros(len(shapes)), {})
        for number, stage in enumerate(self._recipe.stages, 1):
            rng = np.random.default_rng([self._seed, number])
            if isinstance(stage, Align):
                for _ in range(stage.rounds):
                    state = self._align(stage, state, rng)
                    observe("generative", state.shapes)
            elif isinstance(stage, Regress):
                state = self._regress(stage, state, rng)
                observe("discriminative", state.shapes)
            elif self._population.labelled.any():
                state = self._anchor(stage, state, rng)
                observe("anchor", state.shapes)
        return state

    def final_models(self, state: State) -> tuple[tuple[Regressions, ...], tuple[Level, ...]]:
        """Both models, from the union of the folds."""
        population, recipe = self._population, self._recipe
        rng = np.random.default_rng([self._seed, len(recipe.stages) + 1])
        weights = population.weights(self._best(implausibility(population, state.shapes), 0.95))
        cascade = self._train(recipe.cascade, state, weights, rng)
        levels = []
        for plan in recipe.levels:
            subspace, state = self._appearance(plan, state, weights, rng)
            levels.append(self._level(plan, subspace))
            self._progress(self._level_work(plan, 3) / self._total)
        return cascade, tuple(levels)

    def _align(self, stage: Align, state: State, rng: np.random.Generator) -> State:
        population, plan = self._population, stage.level
        shapes, costs = state.shapes.copy(), state.costs.copy()
        for learn, update in self._splits(stage.halves, rng):
            # Recentring ties shapes to their boxes and labels would tie them to another place,
            # which splits them into two camps. An `Anchor` brings the labels in afterwards.
            alone = stage.recentre and learn.any()
            weights = learn.astype(np.float32) if alone else population.weights(learn)
            subspace, state = self._appearance(plan, state, weights, rng)
            level = self._level(plan, subspace, padded=True)
            fits = fit_objects(population, level, stage.priors, state.shapes, update)
            shapes[update], costs[update] = fits
        if stage.recentre:
            free = ~population.labelled
            shapes[free] = without_drift(population, shapes)[free]
        self._progress(self._level_work(plan, plan.iterations + 2, stage.halves) / self._total)
        return State(shapes, costs, state.guesses)

    def _anchor(self, stage: Anchor, state: State, rng: np.random.Generator) -> State:
        population, labelled = self._population, self._population.labelled
        subspace, _ = self._appearance(stage.level, state, (~labelled).astype(np.float32), rng)
        level = self._level(stage.level, subspace, padded=True)
        fits, _ = fit_objects(population, level, True, state.shapes, labelled)
        shapes, mean = state.shapes.copy(), population.shape_model.mean
        shapes[~labelled] = without_offset(mean, shapes[~labelled], fits, shapes[labelled])
        return state._replace(shapes=shapes)

    def _regress(self, stage: Regress, state: State, rng: np.random.Generator) -> State:
        population, shapes = self._population, state.shapes.copy()
        scores = state.costs if stage.by_cost else implausibility(population, shapes)
        for learn, update in self._splits(stage.halves, rng):
            weights = population.weights(self._best(scores, stage.keep, learn))
            cascade = self._train(stage.cascade, state, weights, rng)
            reference = None
            if stage.search:
                reference, _ = learn_reference(
                    population, cascade[-1].frame, state.shapes, weights > 0
                )
            shapes[update] = apply_cascade(population, cascade, reference, update)
        return state._replace(shapes=shapes)

    def _train(
        self, plan: CascadePlan, state: State, weights: np.ndarray, rng: np.random.Generator
    ) -> tuple[Regressions, ...]:
        def done(block: RegressionPlan) -> None:
            self._progress(self._stage_work(plan, block) / self._total)

        return train_cascade(self._population, plan, state.shapes, weights, rng, done)

    def _appearance(
        self, plan: LevelPlan, state: State, weights: np.ndarray, rng: np.random.Generator
    ) -> tuple[Subspace, State]:
        frame, guess = self._population.frame(plan.view), state.guesses.get(plan.view)
        cold = guess is None
        if guess is None:
            users = [x for x in (*self._rounds, *self._recipe.levels) if x.view == plan.view]
            guess = cold_subspace(rng, frame, max(map(self._components, users)))
        subspace = learn_appearance(self._population, frame, state.shapes, weights, guess, cold)
        return subspace, state._replace(guesses={**state.guesses, plan.view: subspace})

    def _level(self, plan: LevelPlan, subspace: Subspace, padded: bool = False) -> Level:
        # Rounds on one view are padded to one size, so that they share a compiled program.
        same = [other for other in self._rounds if padded and other.view == plan.view] or [plan]
        components, modes = max(map(self._components, same)), max(other.modes for other in same)
        return Level(
            self._population.frame(plan.view),
            self._population.shape_model.truncated(plan.modes, modes),
            subspace.truncated(self._components(plan), components),
            np.array(plan.prior_weight, np.float32),
            plan.iterations,
            plan.after_cascade,
        )

    def _components(self, plan: LevelPlan) -> int:
        """Too many components would explain a misalignment in place of correcting it."""
        labels = int(self._population.labelled.sum())
        supported = max(len(self._population) // _IMAGES_A_COMPONENT, labels - 1, 1)
        return min(plan.components, supported)

    def _splits(
        self, halves: Halves | None, rng: np.random.Generator
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Pairs of masks over the unlabelled objects: those to learn from, and those to update."""
        free = ~self._population.labelled
        identities = np.unique(self._population.identities[free], return_inverse=True)[1]
        draw = rng if halves is None else np.random.default_rng([self._seed, 0])
        fold = np.full(len(free), -1)
        fold[free] = draw.permutation(identities.max() + 1)[identities] % 2
        pairs = [(0, 1), (1, 0)] if halves is None else [halves]
        return [(fold == a, fold == b) for a, b in pairs if (fold == b).any()]

    def _best(
        self, scores: np.ndarray, share: float, among: np.ndarray | None = None
    ) -> np.ndarray:
        """A mask of the unlabelled objects with the lowest scores."""
        among = ~self._population.labelled if among is None else among
        ranked = np.flatnonzero(among)[np.argsort(scores[among], kind="stable")]
        return np.isin(np.arange(len(scores)), ranked[: math.ceil(share * len(ranked))])

    # Work is counted in sampled pixels, which is near enough for a progress bar.

    def _planned_work(self) -> float:
        def cascade(plan: CascadePlan) -> float:
            return sum(len(block.noise) * self._stage_work(plan, block) for block in plan.blocks)

        work = cascade(self._recipe.cascade) + sum(
            self._level_work(x, 3) for x in self._recipe.levels
        )
        for stage in self._recipe.stages:
            if isinstance(stage, Align):
                passes = stage.level.iterations + 2
                work += stage.rounds * self._level_work(stage.level, passes, stage.halves)
            elif isinstance(stage, Regress):
                work += cascade(stage.cascade) * (2 if stage.halves is None else 1)
        return work

    def _level_work(self, plan: LevelPlan, passes: int, halves: Halves | None = None) -> float:
        share = 1 if halves is None else 0.5
        return self._pixels(plan.view) * passes * len(self._population) * share

    def _stage_work(self, plan: CascadePlan, block: RegressionPlan) -> float:
        return self._pixels(block.view) * 2 * plan.samples

    def _pixels(self, view: View) -> int:
        frame = self._population.frame(view)
        return math.prod(frame.pixels.weights.shape[1:]) * frame.layout[-1] + _FIXED_WORK
