"""A fitting algorithm: one choice of each part."""

from aamjax.errors import InputError
from aamjax.fitting import compositions
from aamjax.fitting.compositions import Composition
from aamjax.fitting.robust import RobustWeight
from aamjax.fitting.rules import StepRule, gauss_newton
from aamjax.fitting.variants import ALTERNATING, Variant
from aamjax.numerics import function, pytree, static


@pytree
class Algorithm:
    """Any combination of these works. It is a pytree, whose leaves are the parts' hyperparameters.

    Attributes:
        variant: Which linear system each iteration poses.
        rule: How an increment is found from that system.
        forward: Forward composition, which differentiates the image, in place of inverse
            composition, which differentiates the model.
        priors: Gaussian priors on the shape and appearance parameters. Without them, the shape's
            modes are kept within three standard deviations.
        robust: A weight for each cell from its residual, or None for least squares.
        composition: A composition that is neither, such as `compositions.bidirectional`.
    """

    variant: Variant = static(default=ALTERNATING)
    rule: StepRule = gauss_newton()
    forward: bool = static(default=False)
    priors: bool = static(default=True)
    robust: RobustWeight | None = function(default=None)
    composition: Composition | None = function(default=None)

    def __post_init__(self) -> None:
        if self.forward and self.composition is not None:
            raise InputError("Give an algorithm forward or a composition, not both.")

    @property
    def templates(self) -> Composition:
        """The composition that it uses."""
        return self.composition or (compositions.forward if self.forward else compositions.inverse)
