"""Fitting a recipe to the images' resolution and number."""

from dataclasses import replace
from typing import Any

from aamjax.construction.plans import LevelPlan
from aamjax.construction.recipe import Recipe, Repeat

_OVERSIZE = 1.4  # A crop may be this much larger than the picture that it is cut from.
_CACHE_BYTES = 16 * 10**9


def sized_for(recipe: Recipe, pixels: float, objects: int, pixel_bytes: int = 1) -> Recipe:
    """The recipe for so many objects, which are typically this large in their images."""
    if recipe.finest is None:
        return recipe
    resolution = recipe.resolution
    while (
        2 * resolution <= min(recipe.finest, _OVERSIZE * pixels)
        and objects * pixel_bytes * (4 * resolution) ** 2 <= _CACHE_BYTES
    ):
        resolution *= 2
    detail = max(min(pixels, resolution), recipe.resolution)

    def useful(part: Any) -> bool:
        if isinstance(part, Repeat):
            return bool(part.stages)
        plan = getattr(part, "level", part)
        return (
            not isinstance(plan, LevelPlan) or plan.view.resolution <= recipe.enlargement * detail
        )

    def changed(part: Any) -> Any:
        if isinstance(part, LevelPlan):
            return replace(part, blend=part.blend * min(round(detail / part.view.resolution, 1), 1))
        if isinstance(part, Repeat | Recipe):
            kept: Any = tuple(filter(useful, part.stages))
            return replace(part, stages=kept)
        return part

    recipe = recipe.mapped(changed)
    levels = tuple(filter(useful, recipe.levels)) or recipe.levels
    return replace(recipe, resolution=resolution, levels=levels)
