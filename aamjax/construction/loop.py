"""The one construction loop."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from aamjax.checks import assert_shape
from aamjax.construction import work
from aamjax.construction.population import Population
from aamjax.construction.recipe import Recipe, Repeat, Step
from aamjax.construction.state import Context, Observer, State, gain
from aamjax.errors import InputError

_log = logging.getLogger("aamjax")


class Progress:
    """Tells ``report`` each share of a recipe's work that is done, final models included."""

    def __init__(self, context: Context, report: Callable[[float], object]) -> None:
        population, recipe = context.population, context.recipe
        self._report, self._done = report, 0.0
        self._stages = [work.of_stage(population, stage) for stage in recipe.stages]
        levels = sum(work.of_passes(population, x.view, 3) for x in recipe.levels)
        self._total = sum(self._stages) + work.of_cascade(population, recipe.cascade) + levels + 1
        if recipe.search:
            self._total += work.of_responses(recipe.search.maps, 2 * recipe.search.maps.views)

    def __call__(self, amount: float) -> None:
        amount = max(min(amount, self._total - self._done), 0)
        self._done += amount
        self._report(amount / self._total)

    def reach(self, stages: int) -> None:
        """Count so many stages as done, though they stopped early or an earlier run did them."""
        self(sum(self._stages[:stages]) - self._done)


def context_of(
    population: Population, recipe: Recipe, seed: int, observe: Observer = lambda *_: None
) -> Context:
    """The context of a job, with its final models' random numbers. Labels leave no stage to run."""
    recipe = replace(recipe, stages=()) if population.labelled.all() else recipe
    rng = np.random.default_rng([seed, len(recipe.stages) + 1])
    return Context(population, recipe, seed, rng, observe=observe)


def run(context: Context, state: State) -> Iterator[State]:
    """The state after each remaining stage, and after each pass of a `Repeat`."""
    while state.stage < len(context.recipe.stages):
        stage: Any = context.recipe.stages[state.stage]
        repeat = stage if isinstance(stage, Repeat) else Repeat((stage,), 1)
        rng = np.random.default_rng([context.seed, state.stage + 1, state.passes])
        before = state
        for step in repeat.stages if repeat.times else ():
            state = _after(step, replace(context, rng=rng), state)
        regressed = state.regressed is not before.regressed
        judged = regressed or any(x.cost is not None for x in state.rounds[len(before.rounds) :])
        if repeat.settle is not None and repeat.times and not judged and not before.passes:
            _log.warning("A Repeat cannot settle, since its stages give no cost to context.record.")
        scores = (x.disagreement if regressed else x.cost for x in (before, state))
        better = gain(*scores) if before.passes and judged else np.inf
        settled = repeat.settle is not None and better < repeat.settle
        if settled and better < 0:
            state = before._replace(rounds=context.record("undone", state, before.shapes).rounds)
        if settled or state.passes + 1 >= repeat.times:
            state = state._replace(stage=state.stage + 1, passes=0)
        else:
            state = state._replace(passes=state.passes + 1)
        kept = {view: x for view, x in state.guesses.items() if view in context.recipe.views}
        state = state._replace(guesses=kept)  # As a checkpoint would bring it back.
        yield state


def _after(step: Step, context: Context, state: State) -> State:
    """A step that moves the shapes without recording a round is given one, under its name."""
    name = getattr(step, "__name__", type(step).__name__)
    given = state._replace(shapes=state.shapes.copy())
    if not isinstance(new := step(context, given), State):
        raise InputError(
            f"The stage {name} must return a state, such as state._replace(shapes=...)."
        )
    new = State(*(np.array(x) if isinstance(x, jax.Array) else x for x in new))  # type: ignore[arg-type]
    assert_shape(f"shapes, as the stage {name} returned it,", new.shapes, *state.shapes.shape)
    if not np.isfinite(new.shapes).all():
        raise InputError(f"The stage {name} returned shapes that are not finite.")
    if len(new.rounds) > len(state.rounds) or np.array_equal(new.shapes, state.shapes):
        return new
    return context.record(name, new._replace(shapes=state.shapes), np.asarray(new.shapes))
