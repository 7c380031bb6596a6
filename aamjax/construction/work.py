"""How much work a recipe is. It is counted in sampled pixels, which is near enough."""

import math

from aamjax.construction.plans import CascadePlan, ResponsePlan
from aamjax.construction.population import Population
from aamjax.construction.recipe import Repeat, Stage
from aamjax.warp.frame import View

_FIXED_WORK = 5000  # What a pass over one image costs besides its pixels, in pixels.


def of_stage(population: Population, stage: Stage) -> float:
    """The most that a stage may take, as its method ``work(population)`` says, if it has one."""
    if isinstance(stage, Repeat):
        return stage.times * sum(of_stage(population, step) for step in stage.stages)
    return stage.work(population) if hasattr(stage, "work") else 0


def of_passes(population: Population, view: View, count: float) -> float:
    """So many passes over every object."""
    frame = population.frame(view)
    pixels = math.prod(frame.pixels.weights.shape[1:]) * frame.layout[-1] + _FIXED_WORK
    return pixels * count * len(population)


def of_regression(population: Population, plan: CascadePlan, view: View) -> float:
    """One stage of a cascade."""
    return of_passes(population, view, 2 * max(plan.samples / len(population), 1))


def of_responses(plan: ResponsePlan, views: float) -> float:
    """Learning from so many views, or fitting half as many."""
    return 8 * plan.resolution**2 * views


def of_cascade(population: Population, plan: CascadePlan) -> float:
    """All its stages."""
    blocks = plan.blocks if plan.samples else ()
    return sum(len(x.noise) * of_regression(population, plan, x.view) for x in blocks)
