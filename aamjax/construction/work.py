"""How much of a recipe has been done. Work is counted in sampled pixels, which is near enough."""

import math
from collections.abc import Callable

from aamjax.construction.population import Population
from aamjax.construction.stages import Align, CascadePlan, Recipe, Regress, Repeat, Stage
from aamjax.frame import View

_FIXED_WORK = 5000  # What a pass over one image costs besides its pixels, in pixels.


class Work:
    """Tells ``progress`` each share of the work that is done."""

    def __init__(
        self, population: Population, recipe: Recipe, progress: Callable[[float], object]
    ) -> None:
        self._population, self._progress, self._done = population, progress, 0.0
        self._stages = [self.of(stage) for stage in recipe.stages]
        final = self._cascade(recipe.cascade) + sum(self.passes(x.view, 3) for x in recipe.levels)
        self._total = sum(self._stages) + final + 1

    def add(self, work: float) -> None:
        """Count some work as done."""
        work = max(min(work, self._total - self._done), 0)
        self._done += work
        self._progress(work / self._total)

    def reach(self, stages: int) -> None:
        """Count so many stages as done, though they stopped early or an earlier run did them."""
        self.add(sum(self._stages[:stages]) - self._done)

    def of(self, stage: Stage) -> float:
        """The most that a stage may take."""
        if isinstance(stage, Repeat):
            return stage.times * sum(map(self.of, stage.stages))
        if isinstance(stage, Regress):
            return self._cascade(stage.cascade) * (2 if stage.halves is None else 1)
        if isinstance(stage, Align):
            share = 1 if stage.halves is None else 0.5
            return stage.rounds * share * self.passes(stage.level.view, stage.level.iterations + 2)
        return 0

    def passes(self, view: View, count: int) -> float:
        """So many passes over every object."""
        return self._pixels(view) * count * len(self._population)

    def regression(self, plan: CascadePlan, view: View) -> float:
        """One stage of a cascade."""
        return self._pixels(view) * 2 * max(plan.samples, len(self._population))

    def _cascade(self, plan: CascadePlan) -> float:
        return sum(len(block.noise) * self.regression(plan, block.view) for block in plan.blocks)

    def _pixels(self, view: View) -> int:
        frame = self._population.frame(view)
        return math.prod(frame.pixels.weights.shape[1:]) * frame.layout[-1] + _FIXED_WORK
