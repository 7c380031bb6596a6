"""Variants: which linear system an iteration poses."""

from dataclasses import dataclass

__all__ = ["ALTERNATING", "PROJECT_OUT", "SIMULTANEOUS", "WIBERG", "Variant"]


@dataclass(frozen=True)
class Variant:
    """Three choices that tell the classical algorithms apart.

    Attributes:
        fixed_template: Inverse composition differentiates the mean appearance, not the current
            reconstruction, so that the whole system can be precomputed.
        coupled: The shape step allows for the appearance moving with it.
        joint: The appearance parameters are unknowns of the step rule, after the shape's.
            Otherwise they are found by projection before each step.
    """

    fixed_template: bool
    coupled: bool
    joint: bool


PROJECT_OUT = Variant(fixed_template=True, coupled=True, joint=False)
"""Appearance variation is projected out of a system that is precomputed."""
ALTERNATING = Variant(fixed_template=False, coupled=False, joint=False)
"""Shape and appearance are updated in turn."""
WIBERG = Variant(fixed_template=False, coupled=True, joint=False)
"""The shape step allows for the best appearance at each shape."""
SIMULTANEOUS = Variant(fixed_template=False, coupled=True, joint=True)
"""Shape and appearance take one step together."""
