"""The discriminative step (Antonakos and Zafeiriou, Sec. 2.2)."""

from dataclasses import dataclass

from jax import Array

from aamjax.construction import work
from aamjax.construction.calibration import learn_confidence
from aamjax.construction.cascades import learn_cascade
from aamjax.construction.plans import CascadePlan
from aamjax.construction.population import Population
from aamjax.construction.selection import implausibility, lowest
from aamjax.construction.state import Context, Halves, State
from aamjax.fitting.search import search
from aamjax.regression.cascade import Regressions, regress
from aamjax.warp.sampling import Pyramid


@dataclass(frozen=True)
class Regress:
    """Train a cascade on the better fits, and apply it to other images from their boxes.

    Attributes:
        cascade: The cascade to train.
        halves: By default two folds are drawn, and each gets the other's cascade.
        keep: The share of the fits to learn from.
        by_cost: Keep those with the lowest fitting cost, as the paper does, and not those with the
            most plausible shapes.
        search: Apply the cascade from several starts around each box.
    """

    cascade: CascadePlan
    halves: Halves | None = None
    keep: float = 0.85
    by_cost: bool = False
    search: bool = True

    def __call__(self, context: Context, state: State) -> State:
        population, shapes, single = (
            context.population,
            state.shapes.copy(),
            state.unsearched.copy(),
        )
        scores = state.costs if self.by_cost else implausibility(population, shapes)
        for learn, update in context.splits(state, self.halves):
            weights = population.weights(lowest(scores, self.keep, learn))
            cascade = learn_cascade(context, self.cascade, state.shapes, weights)
            if self.search:
                judge, _ = learn_confidence(
                    population, cascade[-1].frame, state.shapes, weights > 0
                )
                found = population.crops.map(search, (cascade, judge), population.starts, update)
            else:
                found = population.crops.map(_once, (cascade,), population.starts, update)
            shapes[update], single[update] = found[0], found[1][:, 0]
        state = state._replace(regressed=shapes, unsearched=single)
        return context.record("discriminative", state, shapes)

    def work(self, population: Population) -> float:
        return work.of_cascade(population, self.cascade) * (2 if self.halves is None else 1)


def _once(cascade: tuple[Regressions, ...], pyramid: Pyramid, start: Array) -> tuple[Array, ...]:
    return (shape := regress(cascade, pyramid, start).shape), shape[None]
