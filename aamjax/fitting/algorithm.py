"""A fitting algorithm: one choice of each part."""

import dataclasses

from jax.tree_util import Partial

from aamjax.fitting.robust import RobustWeight
from aamjax.fitting.rules import StepRule, gauss_newton
from aamjax.fitting.variants import ALTERNATING, Variant


@dataclasses.dataclass(frozen=True)
class Algorithm:
    """Any combination of these works.

    Attributes:
        variant: Which linear system each iteration poses.
        rule: How an increment is found from that system.
        forward: Forward composition, which differentiates the image, in place of inverse
            composition, which differentiates the model.
        priors: Gaussian priors on the shape and appearance parameters. Without them, the shape's
            modes are kept within three standard deviations.
        robust: A weight for each cell from its residual, or None for least squares.
    """

    variant: Variant = ALTERNATING
    rule: StepRule = dataclasses.field(default_factory=gauss_newton)
    forward: bool = False
    priors: bool = True
    robust: RobustWeight | None = None

    @property
    def traced_rule(self) -> StepRule:
        """The rule as a pytree that `jit` accepts, also where its parts are plain functions."""
        return StepRule(*(f if isinstance(f, Partial) else Partial(f) for f in self.rule))
