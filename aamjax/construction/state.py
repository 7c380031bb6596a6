"""What a stage is given, and what it hands on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aamjax.appearance import AppearanceModel
from aamjax.construction.population import Population
from aamjax.construction.recipe import Recipe
from aamjax.model import Round
from aamjax.warp.frame import View

Guesses = dict[View, AppearanceModel]
"""The latest PCA of each view, from which the next one starts."""
Halves = tuple[int, int]
"""Of two fixed halves of the images, 0 and 1: the one to learn from, and the one to update."""
Observer = Callable[[str, np.ndarray], None]
"""Called with a description and all shapes, after each round and each cascade."""


class State(NamedTuple):
    """All that one stage hands to the next, and so all that a checkpoint holds.

    Attributes:
        shapes: Each object's current shape, in its crop.
        regressed: Its shape after the latest cascade.
        unsearched: The same after a single run of it.
        costs: The cost of its latest generative fit.
        trusted: The unlabelled objects that may be learned from.
        guesses: The latest PCA of each view. Only the recipe's ``views`` outlast a pass.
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
    def was_regressed(self) -> bool:
        """Whether any cascade or maps have been run."""
        return any(done.kind == "discriminative" for done in self.rounds)

    @property
    def disagreement(self) -> float:
        """The mean distance between the shapes and those of the latest cascade."""
        return float(np.linalg.norm(self.shapes - self.regressed, axis=-1)[self.trusted].mean())

    @property
    def cost(self) -> float | None:
        """The mean cost of the latest generative round."""
        return next((x.cost for x in reversed(self.rounds) if x.cost is not None), None)


@dataclass(frozen=True)
class Context:
    """All else that a stage may use.

    Attributes:
        population: The objects.
        recipe: The whole recipe.
        seed: The job's.
        rng: This stage's own random numbers, which are the same when a job is resumed.
        advance: Is told of work that has been done: see `work`.
        observe: Is shown each round.
    """

    population: Population
    recipe: Recipe
    seed: int
    rng: np.random.Generator
    advance: Callable[[float], object] = lambda work: None
    observe: Observer = lambda kind, shapes: None

    def record(
        self, kind: str, state: State, shapes: np.ndarray, cost: float | None = None
    ) -> State:
        """The state with new shapes, as one more round. Labelled objects keep theirs."""
        shapes = np.where(self.population.labelled[:, None, None], state.shapes, shapes)
        distances = np.linalg.norm(shapes - state.shapes, axis=-1).mean(1)
        movement = distances[distances > 0].mean() if distances.any() else 0
        self.observe(kind, shapes)
        done = Round(kind, cost, float(movement / self.population.crop.resolution))
        return state._replace(shapes=shapes.astype(np.float32), rounds=(*state.rounds, done))

    def splits(
        self, state: State, halves: Halves | None = None
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Pairs of masks of unlabelled objects: those to learn from, and those to update."""
        draw = self.rng if halves is None else np.random.default_rng([self.seed, 0])
        fold = self.population.folds(~self.population.labelled, 2, draw)
        pairs = [(0, 1), (1, 0)] if halves is None else [halves]
        sound = [(fold == a) & state.trusted for a in range(2)]
        learn = [x if x.any() else fold == a for a, x in enumerate(sound)]
        return [(learn[a], fold == b) for a, b in pairs if (fold == b).any()]


def gain(before: float | None, after: float | None) -> float:
    """The share by which a score fell."""
    return 1 - after / before if before and after else np.inf
