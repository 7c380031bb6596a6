"""Recipes, as plain data. An ablation is a `dataclasses.replace`."""

from dataclasses import dataclass, replace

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
    """

    blocks: tuple[RegressionPlan, ...]
    samples: int
    shift: float = 0.04
    scale: float = 0.08
    rotation: float = 0.08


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
    """

    level: LevelPlan
    rounds: int
    halves: Halves | None = None
    recentre: bool = False
    priors: bool = True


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


Stage = Align | Anchor | Regress


@dataclass(frozen=True)
class Recipe:
    """How to find the shapes, and which models to build from them.

    Attributes:
        stages: What moves the unlabelled shapes, in order.
        cascade: The final discriminative model.
        levels: The final generative model, coarse to fine.
        resolution: The object's size in its crop, in pixels: the finest detail that a view can see.
        colour: Keep the images' colour. Otherwise features are given grey images.
    """

    stages: tuple[Stage, ...]
    cascade: CascadePlan
    levels: tuple[LevelPlan, ...]
    resolution: float = 112.0
    colour: bool = False

    def with_feature(self, feature: Feature) -> "Recipe":
        """The same recipe, with another feature in the final generative model."""
        channels = 3 if self.colour or feature is colour else 1
        levels = tuple(
            replace(x, view=seen_through(x.view, feature, channels)) for x in self.levels
        )
        return replace(self, levels=levels, colour=channels == 3)
