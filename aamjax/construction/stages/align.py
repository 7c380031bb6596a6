"""Generative rounds (Antonakos and Zafeiriou, Sec. 2.1.1)."""

from dataclasses import dataclass

import numpy as np

from aamjax.construction import work
from aamjax.construction.levels import fit_level, learn_level
from aamjax.construction.plans import LevelPlan
from aamjax.construction.population import Population, parameters_of, shapes_of
from aamjax.construction.state import Context, Halves, State, gain
from aamjax.shape.procrustes import robust_mean, to_complex, to_points


@dataclass(frozen=True)
class Align:
    """Generative rounds: learn an appearance model from the current shapes, and fit with it.

    Attributes:
        level: The model to learn.
        rounds: How often.
        halves: By default each round draws two folds, and fits each with the other's model.
        recentre: After each round, remove the drift that all shapes share.
        priors: Fit with the priors.
        settle: Stop early, once a round lowers the cost by less than this share. With folds, the
            cost is that of images which the model has not seen.
        loose: Centre the shape prior on each current shape, so that parts which have moved far are
            not dragged back.
        labels_alone: Learn from no found shape. Rough ones would blur the model.
    """

    level: LevelPlan
    rounds: int
    halves: Halves | None = None
    recentre: bool = False
    priors: bool = True
    settle: float | None = None
    loose: bool = False
    labels_alone: bool = False

    def __call__(self, context: Context, state: State) -> State:
        for number in range(self.rounds):
            before, state = state, self._round(context, state)
            context.advance(self.work(context.population) / self.rounds)
            if number and self.settle is not None and gain(before.cost, state.cost) < self.settle:
                break
        return state

    def work(self, population: Population) -> float:
        passes = self.rounds * (self.level.iterations + 2) * (1 if self.halves is None else 0.5)
        return work.of_passes(population, self.level.view, passes)

    def _round(self, context: Context, state: State) -> State:
        population, guesses = context.population, state.guesses
        shapes, costs, trusted = state.shapes.copy(), state.costs.copy(), state.trusted.copy()
        fitted, alike = np.zeros(len(shapes), bool), np.zeros(len(shapes))
        once = [(np.zeros(len(shapes), bool), ~population.labelled)]
        for learn, update in once if self.labels_alone else context.splits(state, self.halves):
            # Recentring ties shapes to their boxes and labels would tie them to another place,
            # which splits them into two camps. An `Anchor` brings the labels in afterwards.
            alone = self.recentre and learn.any()
            weights = learn.astype(np.float32) if alone else population.weights(learn)
            level, guesses = learn_level(context, self.level, state.shapes, weights, guesses)
            fits = fit_level(context, level, state.shapes, update, self.priors, self.loose)
            shapes[update], costs[update], alike[update] = fits
            fitted |= update
        if context.recipe.trust and (good := np.percentile(alike[fitted], 75)) > 0:
            trusted[fitted] = alike[fitted] >= context.recipe.trust * good
        if self.recentre:
            shapes = without_drift(population, shapes, trusted)
        frame = population.frame(self.level.view)
        features = frame.channels * frame.cell_count
        cost = 2 * float(costs[fitted].mean()) / features if fitted.any() else None
        state = state._replace(costs=costs, trusted=trusted, guesses=guesses)
        return context.record("generative", state, shapes, cost)


def without_drift(population: Population, shapes: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Remove from all shapes what those ``among`` them have in common relative to their starts.

    The cost cannot see such a drift, since the appearance model simply follows it.
    """
    model = population.shape_model
    turn, centre, weights = parameters_of(model, shapes)
    start_turn, start_centre, _ = parameters_of(model, population.starts)
    a, a_start = to_complex(turn), to_complex(start_turn)
    scale = np.exp(to_complex(robust_mean(to_points(np.log(a / a_start)[among]))))
    shift = to_complex(robust_mean(to_points(to_complex(centre - start_centre) / a)[among]))
    recentred = (
        to_points(a / scale),
        centre - to_points(a * shift),
        weights - weights[among].mean(0),
    )
    return shapes_of(model, *recentred)
