"""The one construction loop, and the final pair of models."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from aamjax.cascade import Regressions
from aamjax.construction.discriminative import apply_cascade, implausibility
from aamjax.construction.generative import fit_objects, spread, without_drift, without_offset
from aamjax.construction.learner import Guesses, Learner, lowest
from aamjax.construction.population import Population
from aamjax.construction.reference import learn_reference
from aamjax.construction.stages import (
    Align,
    Anchor,
    CascadePlan,
    Halves,
    Recipe,
    Regress,
    Repeat,
    Spread,
    Step,
)
from aamjax.construction.work import Work
from aamjax.model import Level, Round


class State(NamedTuple):
    """All that one stage hands to the next, and so all that a checkpoint holds.

    Attributes:
        shapes: Each object's current shape, in its crop.
        regressed: Its shape after the latest cascade.
        unsearched: The same after a single run of it.
        costs: The cost of its latest generative fit.
        trusted: The unlabelled objects that may be learned from.
        guesses: The latest PCA of each view.
        rounds: What has been done.
        stage: The number of finished stages.
        passes: The number of finished passes, if the next stage is a `Repeat`.
    """

    shapes: np.ndarray
    regressed: np.ndarray
    unsearched: np.ndarray
    costs: np.ndarray
    trusted: np.ndarray
    guesses: Guesses
    rounds: tuple[Round, ...] = ()
    stage: int = 0
    passes: int = 0

    @staticmethod
    def first(shapes: np.ndarray, labelled: np.ndarray) -> "State":
        """The state before any stage."""
        return State(shapes, shapes, shapes, np.zeros(len(shapes), np.float32), ~labelled, {})

    @property
    def disagreement(self) -> float:
        """The mean distance between the shapes and those of the latest cascade."""
        return float(np.linalg.norm(self.shapes - self.regressed, axis=-1)[self.trusted].mean())

    @property
    def cost(self) -> float | None:
        """The mean cost of the latest generative round."""
        return next((x.cost for x in reversed(self.rounds) if x.cost is not None), None)


Observer = Callable[[str, np.ndarray], None]
"""Called with a description and all shapes, after each round and each cascade."""


class Builder:
    """Runs a recipe over a population. ``progress`` is told each share of the work that is done."""

    def __init__(
        self,
        population: Population,
        recipe: Recipe,
        seed: int,
        progress: Callable[[float], object] = lambda share: None,
        observe: Observer = lambda kind, shapes: None,
    ) -> None:
        if population.labelled.all():
            recipe = dataclasses.replace(recipe, stages=())
        self._population, self._recipe, self._seed, self._observe = (
            population,
            recipe,
            seed,
            observe,
        )
        self._work = Work(population, recipe, progress)
        self._learner = Learner(population, recipe, self._work)

    def run(self, state: State) -> Iterator[State]:
        """The state after each remaining stage, and after each pass of a `Repeat`."""
        while state.stage < len(self._recipe.stages):
            self._work.reach(state.stage)
            stage = self._recipe.stages[state.stage]
            repeat = stage if isinstance(stage, Repeat) else Repeat((stage,), 1)
            rng = np.random.default_rng([self._seed, state.stage + 1, state.passes])
            before, state = state, state._replace(guesses=dict(state.guesses))
            for step in repeat.stages if repeat.times else ():
                state = self._step(step, state, rng)
            cascades = any(isinstance(step, Regress) for step in repeat.stages)
            scores = (x.disagreement if cascades else x.cost for x in (before, state))
            gain = _gain(*scores) if before.passes else np.inf
            settled = repeat.settle is not None and gain < repeat.settle
            if settled and gain < 0:
                state = self._logged("undone", state, before.shapes)
                state = before._replace(rounds=state.rounds)
            if settled or state.passes + 1 >= repeat.times:
                state = state._replace(stage=state.stage + 1, passes=0)
            else:
                state = state._replace(passes=state.passes + 1)
            yield state
        self._work.reach(state.stage)

    def final_weights(self, state: State) -> np.ndarray:
        """What each object counts for in the final models."""
        population = self._population
        scores = implausibility(population, state.shapes)
        return population.weights(lowest(scores, self._recipe.keep, state.trusted))

    def final_models(
        self, state: State, weights: np.ndarray, cascade: CascadePlan
    ) -> tuple[tuple[Regressions, ...], tuple[Level, ...]]:
        """Both models. Their PCAs replace those in the state's guesses."""
        rng = np.random.default_rng([self._seed, len(self._recipe.stages) + 1])
        regressions, levels = self._learner.cascade(cascade, state.shapes, weights, rng), []
        for plan in self._recipe.levels:
            levels.append(self._learner.level(plan, state.shapes, weights, state.guesses, rng))
            self._work.add(self._work.passes(plan.view, 3))
        return regressions, tuple(levels)

    def _step(self, step: Step, state: State, rng: np.random.Generator) -> State:
        if isinstance(step, Regress):
            return self._regress(step, state, rng)
        if isinstance(step, Spread):
            return self._logged(
                "spread", state, spread(self._population, step, state.shapes, state.trusted)
            )
        if isinstance(step, Anchor):
            return self._anchor(step, state, rng) if self._population.labelled.any() else state
        for number in range(step.rounds):
            before, state = state, self._align(step, state, rng)
            self._work.add(self._work.of(step) / step.rounds)
            if number and step.settle is not None and _gain(before.cost, state.cost) < step.settle:
                break
        return state

    def _align(self, stage: Align, state: State, rng: np.random.Generator) -> State:
        population = self._population
        shapes, costs = state.shapes.copy(), state.costs.copy()
        fitted, alike = np.zeros(len(shapes), bool), np.zeros(len(shapes))
        for learn, update in self._splits(stage.halves, state, rng):
            # Recentring ties shapes to their boxes and labels would tie them to another place,
            # which splits them into two camps. An `Anchor` brings the labels in afterwards.
            alone = stage.recentre and learn.any()
            weights = learn.astype(np.float32) if alone else population.weights(learn)
            level = self._learner.level(
                stage.level, state.shapes, weights, state.guesses, rng, True
            )
            fits = fit_objects(population, level, stage.priors, state.shapes, update)
            shapes[update], costs[update], alike[update] = fits
            fitted |= update
        trusted = state.trusted.copy()
        if self._recipe.trust and (good := np.percentile(alike[fitted], 75)) > 0:
            trusted[fitted] = alike[fitted] >= self._recipe.trust * good
        if stage.recentre:
            free = ~population.labelled
            shapes[free] = without_drift(population, shapes, trusted)[free]
        frame = population.frame(stage.level.view)
        features = frame.channels * frame.cell_count
        cost = 2 * float(costs[fitted].mean()) / features if fitted.any() else None
        return self._logged(
            "generative", state._replace(costs=costs, trusted=trusted), shapes, cost
        )

    def _anchor(self, stage: Anchor, state: State, rng: np.random.Generator) -> State:
        population, labelled = self._population, self._population.labelled
        weights = state.trusted.astype(np.float32)
        level = self._learner.level(
            stage.level, state.shapes, weights, dict(state.guesses), rng, True
        )
        fits, _, _ = fit_objects(population, level, True, state.shapes, labelled)
        shapes, mean = state.shapes.copy(), population.shape_model.mean
        shapes[~labelled] = without_offset(mean, shapes[~labelled], fits, shapes[labelled])
        return self._logged("anchor", state, shapes)

    def _regress(self, stage: Regress, state: State, rng: np.random.Generator) -> State:
        population, shapes = self._population, state.shapes.copy()
        single = state.unsearched.copy()
        scores = state.costs if stage.by_cost else implausibility(population, shapes)
        for learn, update in self._splits(stage.halves, state, rng):
            weights = population.weights(lowest(scores, stage.keep, learn))
            cascade = self._learner.cascade(stage.cascade, state.shapes, weights, rng)
            reference = None
            if stage.search:
                frame = cascade[-1].frame
                reference, _ = learn_reference(population, frame, state.shapes, weights > 0)
            shapes[update], single[update] = apply_cascade(population, cascade, reference, update)
        return self._logged(
            "discriminative", state._replace(regressed=shapes, unsearched=single), shapes
        )

    def _logged(
        self, kind: str, state: State, shapes: np.ndarray, cost: float | None = None
    ) -> State:
        distances = np.linalg.norm(shapes - state.shapes, axis=-1).mean(1)
        movement = distances[distances > 0].mean() if distances.any() else 0
        self._observe(kind, shapes)
        done = Round(kind, cost, float(movement / self._population.crop.resolution))
        return state._replace(shapes=shapes, rounds=(*state.rounds, done))

    def _splits(
        self, halves: Halves | None, state: State, rng: np.random.Generator
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Pairs of masks of unlabelled objects: those to learn from, and those to update."""
        draw = rng if halves is None else np.random.default_rng([self._seed, 0])
        fold = self._population.folds(~self._population.labelled, 2, draw)
        pairs = [(0, 1), (1, 0)] if halves is None else [halves]
        sound = [(fold == a) & state.trusted for a in range(2)]
        learn = [x if x.any() else fold == a for a, x in enumerate(sound)]
        return [(learn[a], fold == b) for a, b in pairs if (fold == b).any()]


def _gain(before: float | None, after: float | None) -> float:
    """The share by which a score fell."""
    return 1 - after / before if before and after else np.inf
