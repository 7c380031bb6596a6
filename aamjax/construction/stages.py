"""Recipes, as plain data. An ablation is a `dataclasses.replace`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from aamjax.errors import InputError
from aamjax.features import Feature, colour
from aamjax.frame import View, seen_through


@dataclass(frozen=True)
class LevelPlan:
    """A `model.Level` to be built. Its counts are capped at what the data can support."""

    view: View
    components: int
    modes: int
    prior_weight: float = 30.0
    iterations: int = 10
    after_cascade: bool = True
    blend: float = 1.0


@dataclass(frozen=True)
class RegressionPlan:
    """Consecutive cascade stages on one view.

    Attributes:
        view: What the stages look at.
        modes: The shape modes that they may move.
        noise: For each stage, how far its training shapes are shaken, in object sizes. Earlier
            stages fit their own training images too well, and would leave it nothing to learn.
        ridge: The penalty, relative to the mean of X'X's diagonal.
        components: If given, regress on this many appearance parameters, as the paper does, and
            not on the features themselves.
    """

    view: View
    modes: int
    noise: tuple[float, ...]
    ridge: float = 1.0
    components: int | None = None


@dataclass(frozen=True)
class CascadePlan:
    """A cascade, and the perturbed starts that it learns from.

    Attributes:
        blocks: Its stages.
        samples: The number of starts to aim for, over all images.
        shift: The deviation of a start's position, in object sizes.
        scale: The deviation of its log scale.
        rotation: The deviation of its angle, in radians.
        normal: Draw starts from a normal distribution about each target, as the paper does. Then
            a deviation that is None is estimated from how the boxes lie about the targets.
            Otherwise each object's own box is perturbed, with heavy tails.
    """

    blocks: tuple[RegressionPlan, ...]
    samples: int
    shift: float | None = 0.04
    scale: float | None = 0.08
    rotation: float | None = 0.08
    normal: bool = False


Halves = tuple[int, int]
"""Of two fixed halves of the images, 0 and 1: the one to learn from, and the one to update."""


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
    """

    level: LevelPlan
    rounds: int
    halves: Halves | None = None
    recentre: bool = False
    priors: bool = True
    settle: float | None = None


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


@dataclass(frozen=True)
class Anchor:
    """Move the found shapes onto the labels' convention. Without labels it does nothing.

    A model of the found shapes alone is fitted to the labelled images. The offset that it shows on
    them is taken off every found shape.
    """

    level: LevelPlan


@dataclass(frozen=True)
class Spread:
    """Give the found shapes back some of the variation that they have lost.

    Every fit is shrunk towards the mean, and the next model learns from shrunk fits. Along each of
    the first ``modes``, if they clearly vary less than the examples do, they are stretched by that
    ratio to the power ``strength``.
    """

    modes: int = 8
    strength: float = 0.6


Step = Align | Anchor | Regress | Spread


@dataclass(frozen=True)
class Repeat:
    """Run stages up to ``times`` times, while each pass improves on the last by ``settle``.

    A pass is judged by how closely its cascade, on images that it has not seen, foretells the
    shapes that the pass ends with; without a cascade, by the cost. A pass that does worse is
    undone. With ``settle`` None, every pass is run and kept.
    """

    stages: tuple[Step, ...]
    times: int
    settle: float | None = None


Stage = Step | Repeat


@dataclass(frozen=True)
class Recipe:
    """How to find the shapes, and which models to build from them.

    Attributes:
        stages: What moves the unlabelled shapes, in order.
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
        images_a_component: The fewest images that may support an appearance component.
        folds: Cross-validate the labelled images in so many folds.
        name: What a model will say that it was built with.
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

    @property
    def steps(self) -> list[Step]:
        """The stages, with each `Repeat` written out in full."""
        nested = (x.stages * x.times if isinstance(x, Repeat) else (x,) for x in self.stages)
        return [step for steps in nested for step in steps]

    @property
    def round_levels(self) -> list[LevelPlan]:
        """The levels that the stages learn."""
        return [step.level for step in self.steps if isinstance(step, Align | Anchor)]

    def mapped(self, change: Callable[[Any], Any]) -> "Recipe":
        """The recipe with every stage, `LevelPlan` and `CascadePlan` passed through a function."""

        def changed(part: Any) -> Any:
            if isinstance(part, tuple):
                return tuple(map(changed, part))
            inner = (x for x in ("stages", "levels", "level", "cascade") if hasattr(part, x))
            return change(replace(part, **{x: changed(getattr(part, x)) for x in inner}))

        return changed(self)

    def with_box_deviations(self, shift: float, scale: float, rotation: float) -> "Recipe":
        """The same recipe, with these deviations for the starts of every cascade."""
        if not all(0 <= deviation <= 1 for deviation in (shift, scale, rotation)):
            raise InputError("The boxes' deviations are each from 0 to 1, such as 0.04,0.08,0.08.")

        given: dict[str, Any] = {"shift": shift, "scale": scale, "rotation": rotation}
        return self.mapped(lambda x: replace(x, **given) if isinstance(x, CascadePlan) else x)

    def with_feature(self, feature: Feature) -> "Recipe":
        """The same recipe, with another feature in the final generative model."""
        channels = 3 if self.colour or feature is colour else 1
        levels = tuple(
            replace(x, view=seen_through(x.view, feature, channels)) for x in self.levels
        )
        return replace(self, levels=levels, colour=channels == 3)
