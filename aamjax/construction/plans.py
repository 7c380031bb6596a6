"""Plans of the models that a recipe builds, as plain data."""

from dataclasses import KW_ONLY, dataclass

from aamjax import appearance
from aamjax.errors import InputError
from aamjax.features import Feature
from aamjax.placement import REACH
from aamjax.regression import regressors
from aamjax.warp.frame import View

Count = int | float
"""A number of components or modes; or, as a float below 1, the share of the variance to keep."""


@dataclass(frozen=True)
class LevelPlan:
    """A `Level` to be built. Its counts are capped at what the data can support.

    ``learner`` makes its appearance model: see `appearance.pca`.
    """

    view: View
    components: Count
    modes: Count
    prior_weight: float = 30.0
    iterations: int = 10
    after_cascade: bool = True
    blend: float = 1.0
    _: KW_ONLY
    learner: appearance.Learner = appearance.pca

    def __post_init__(self) -> None:
        _check_counts(components=self.components, modes=self.modes)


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
        learner: Makes each stage's regressor: see `regression.ridge`.
    """

    view: View
    modes: Count
    noise: tuple[float, ...]
    ridge: float = 1.0
    components: Count | None = None
    _: KW_ONLY
    learner: regressors.Learner = regressors.ridge

    def __post_init__(self) -> None:
        _check_counts(components=self.components, modes=self.modes)


@dataclass(frozen=True)
class CascadePlan:
    """A cascade, and the perturbed starts that it learns from.

    Attributes:
        blocks: Its stages.
        samples: The number of starts to aim for, over all images. With 0, it is not built.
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


@dataclass(frozen=True)
class LocatorPlan:
    """A `Locator`. The shapes that it learns from say which poses it searches.

    Attributes:
        feature: What its templates look at, in grey.
        resolution: The object's size, in pixels, when they do.
        views: The number of turned and scaled copies of the images to learn from.
        ridge: The penalty, relative to the mean of X'X's diagonal.
    """

    feature: Feature
    resolution: float = 28.0
    views: int = 640
    ridge: float = 0.5


@dataclass(frozen=True)
class ResponsePlan:
    """`ResponseMaps` to be built.

    Attributes:
        feature: What they look at, in grey. They have a value for each of its cells.
        resolution: The object's size, in pixels, when they do.
        landmarks: The most that get a map.
        views: The number of shifted, turned and sheared copies of labelled images to learn from.
        found_views: The same for the other images.
        components: The size of a reduced descriptor.
        centres: The number of examples that each is compared with.
        ridge: The penalty, relative to the mean of X'X's diagonal.
        sharpness: See `ResponseMaps`. Held-out labels halve it if that is clearly better.
        gains: Stretch a fit along the first shape modes. Held-out labels set them, to undo most of
            the shrinkage that their fits show.
        slack: Multiplies the examples' covariance in the prior. It is raised where they are few,
            but not for the search of a model that keeps a cascade.
    """

    feature: Feature
    resolution: float = 112.0
    landmarks: int = 48
    views: int = 960
    found_views: int = 960
    components: int = 128
    centres: int = 768
    ridge: float = 0.002
    sharpness: float = 8.0
    gains: tuple[float, ...] = ()
    slack: float = 1.0


@dataclass(frozen=True)
class SearchPlan:
    """A `Search`, which finds the object in a rough box or in a whole image.

    Attributes:
        locator: Proposes poses.
        maps: Judge them.
        reach: How far a local fit can go, in object sizes. If over one object in twenty is further
            from where its box puts it, the model searches for every object.
    """

    locator: LocatorPlan
    maps: ResponsePlan
    reach: float = REACH


def _check_counts(**counts: Count | None) -> None:
    for name, count in counts.items():
        if count is not None and not (0 < count < 1 or (count >= 0 and count % 1 == 0)):
            raise InputError(f"{name} is a whole number, or a share below 1, not {count!r}.")
