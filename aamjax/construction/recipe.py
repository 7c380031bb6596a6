"""A recipe: the stages that find the shapes, and the models to build from them."""

from collections.abc import Callable
from dataclasses import dataclass, is_dataclass, replace
from typing import Any

from aamjax.construction.plans import CascadePlan, LevelPlan, ResponsePlan, SearchPlan
from aamjax.errors import InputError
from aamjax.features import Feature, colour, identity
from aamjax.fitting.algorithm import Algorithm
from aamjax.fitting.fitter import MAX_ITERATIONS
from aamjax.warp.frame import View, seen_through

Step = Callable[[Any, Any], Any]
"""``step(context, state) -> state``: see `Context` and `State`."""

_NESTED = ("stages", "levels", "level", "cascade", "blocks", "otherwise", "maps", "locator")


@dataclass(frozen=True)
class Repeat:
    """Run stages up to ``times`` times, while each pass improves on the last by ``settle``.

    A pass is judged by how closely its cascade, on images that it has not seen, foretells the
    shapes that the pass ends with; without a cascade, by the cost. A pass that does worse is
    undone. A stage of one's own gives its cost to `Context.record`. With ``settle`` None, every
    pass is run and kept.
    """

    stages: tuple[Step, ...]
    times: int
    settle: float | None = None

    def __post_init__(self) -> None:
        if any(isinstance(stage, Repeat) for stage in self.stages):
            raise InputError("A Repeat cannot hold another. Write the inner one out: stages * 2.")


@dataclass(frozen=True)
class IfMaps:
    """These ``stages`` if labels teach maps that beat a cascade, ``otherwise`` those."""

    stages: tuple[Step | Repeat, ...]
    otherwise: tuple[Step | Repeat, ...]


Stage = Step | Repeat | IfMaps


@dataclass(frozen=True)
class Recipe:
    """How to find the shapes, and which models to build from them.

    Attributes:
        stages: What moves the unlabelled shapes, in order: functions of a `Context` and a `State`.
        cascade: The final discriminative model.
        levels: The final generative model, coarse to fine.
        resolution: The object's size in its crop, in pixels: the finest detail that a view can see.
        colour: Keep the images' colour. Otherwise features are given grey images.
        finest: If given, the resolution is doubled, up to this, while the images have the detail;
            and levels that are finer than the images count for less.
        enlargement: With ``finest``, levels over so many times finer than the images are left out.
        mirror: Learn from mirror images too, if the object is symmetric.
        either_way: Look for objects that are mirrored or half-turned.
        linear: Use the paper's linear shape model: see `ShapeModel`.
        smooth: Add smooth deformations to those that the example shapes show.
        keep: The share of the found shapes that the final models learn from.
        trust: Learn only from fits whose likeness to the mean is this share of a good fit's, which
            leaves out boxes that hold no object.
        images_a_component: The fewest unlabelled images that may support an appearance component.
            A label, or its mirror image, supports one by itself.
        folds: Cross-validate the labelled images in so many folds.
        name: What a model will say that it was built with.
        algorithm: How the stages fit. By default, alternating Gauss-Newton.
        floats: Keep arrays as floats, with all their channels. That also follows from the feature
            `identity`, and from images with more than four channels.
        search: How to find the object in a rough box, or in a whole image.
    """

    stages: tuple[Stage, ...]
    cascade: CascadePlan
    levels: tuple[LevelPlan, ...]
    resolution: float = 112.0
    colour: bool = False
    finest: float | None = None
    enlargement: float = 2.0
    mirror: bool = False
    either_way: bool = False
    linear: bool = False
    smooth: bool = True
    keep: float = 0.95
    trust: float = 0.0
    images_a_component: int = 4
    folds: int = 0
    name: str = "custom"
    algorithm: Algorithm | None = None
    floats: bool = False
    search: SearchPlan | None = None

    @property
    def steps(self) -> list[Step]:
        """The stages that run without labels, with each `Repeat` written out in full."""
        stages: Any = self.settled(None).stages
        nested = (x.stages * x.times if isinstance(x, Repeat) else (x,) for x in stages)
        return [step for steps in nested for step in steps]

    def settled(self, maps: ResponsePlan | None) -> "Recipe":
        """With each `IfMaps` decided. Given ``maps``, those take the place of the final cascade."""
        first = "stages" if maps else "otherwise"
        nested = (getattr(x, first) if isinstance(x, IfMaps) else (x,) for x in self.stages)
        recipe = replace(self, stages=tuple(stage for stages in nested for stage in stages))
        if maps is None:
            return recipe
        recipe = replace(recipe, cascade=replace(self.cascade, samples=0))
        measured: dict[str, Any] = {x: getattr(maps, x) for x in ("sharpness", "gains", "slack")}
        return recipe.mapped(lambda x: replace(x, **measured) if isinstance(x, ResponsePlan) else x)

    @property
    def round_levels(self) -> list[LevelPlan]:
        """The levels that the stages learn."""
        return [
            x for step in self.steps if isinstance(x := getattr(step, "level", None), LevelPlan)
        ]

    @property
    def views(self) -> list[View]:
        """Those of the stages' levels, and then of the final ones."""
        return list(dict.fromkeys(level.view for level in (*self.round_levels, *self.levels)))

    def mapped(self, change: Callable[[Any], Any]) -> "Recipe":
        """The recipe with every stage and every plan passed through a function."""

        def changed(part: Any) -> Any:
            if isinstance(part, tuple):
                return tuple(map(changed, part))
            names = (*_NESTED, *["search"] * isinstance(getattr(part, "search", 0), SearchPlan))
            inner = {x: changed(getattr(part, x)) for x in names if hasattr(part, x)}
            return change(replace(part, **inner) if is_dataclass(part) else part)  # type: ignore[type-var]

        return changed(self)

    def with_box_deviations(self, shift: float, scale: float, rotation: float) -> "Recipe":
        """The same recipe, with these deviations for the starts of every cascade."""
        if not all(0 <= deviation <= 1 for deviation in (shift, scale, rotation)):
            raise InputError("The boxes' deviations are each from 0 to 1, such as 0.04,0.08,0.08.")

        given: dict[str, Any] = {"shift": shift, "scale": scale, "rotation": rotation}
        return self.mapped(lambda x: replace(x, **given) if isinstance(x, CascadePlan) else x)

    def with_feature(self, feature: Feature, channels: int | None = None) -> "Recipe":
        """The same recipe, with another feature in the final generative model.

        With ``channels``, the feature is given float arrays that have so many.
        """
        coloured, floats = self.colour or feature is colour, self.floats or channels is not None
        given = channels or (3 if coloured else 1)
        levels = tuple(replace(x, view=seen_through(x.view, feature, given)) for x in self.levels)
        return replace(self, levels=levels, colour=coloured, floats=floats)

    def with_algorithm(self, algorithm: Algorithm, iterations: int | None = None) -> "Recipe":
        """The same recipe, whose stages fit by this algorithm; and if given, for so many steps."""
        if iterations is None:
            return replace(self, algorithm=algorithm)
        if not 0 <= iterations <= MAX_ITERATIONS:
            raise InputError(f"iterations must be from 0 to {MAX_ITERATIONS}, not {iterations}.")
        changed = self.mapped(
            lambda x: replace(x, iterations=iterations) if isinstance(x, LevelPlan) else x
        )
        return replace(self, stages=changed.stages, algorithm=algorithm)

    @property
    def keeps_floats(self) -> bool:
        """Whether it asks for every channel, as it is."""
        plans = (*self.round_levels, *self.levels, *self.cascade.blocks)
        return self.floats or any(plan.view.feature is identity for plan in plans)  # type: ignore[attr-defined]
