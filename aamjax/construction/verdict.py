"""Whether a run worked, from evidence that a wrong model cannot make for itself."""

import math
from typing import NamedTuple

from aamjax.model import Verdict

_WORST_HELD_OUT = 0.15
_NO_SUPPORT = 0.25
# In standard errors of the support. Shapes that were laid on edges lie on some, of any object.
_CHANCE, _SOUGHT = 1.9, 5.0
_UNSETTLED = 0.1
_LABEL = "label 10 to 20 of the images, and give them as --labelled"


class Findings(NamedTuple):
    """What is known of a run. None is what could not be measured.

    Attributes:
        misreading: What is amiss with all the labels.
        held_out: The median error of held-out labels.
        support: How much the found shapes lie on edges that the images share: `edges.support`.
        label_support: The same for the labels.
        estimated: The placement came from the images' edges.
        guess: And another place would have done as well.
        disagreement: Of the last cascade with the shapes that it had not seen, in object sizes.
        points: The number of landmarks that the support is a mean of.
    """

    misreading: str = ""
    held_out: float | None = None
    support: float | None = None
    label_support: float | None = None
    estimated: bool = False
    guess: bool = False
    disagreement: float | None = None
    points: int = 64


def verdict_on(found: Findings, expected: float) -> Verdict:
    """``expected`` is the error that a fit would typically have, if the run is sound."""
    if fault := _fault(found):
        return Verdict(False, f"The run failed: {fault}")
    basis = (
        "by held-out labels"
        if found.held_out is not None
        else "by the fits' agreement alone; cross-validating three or more labels would measure it"
    )
    return Verdict(True, f"The run worked. A typical error is {expected:.3f} of the size, {basis}.")


def _fault(found: Findings) -> str:
    if found.misreading:
        return (
            f"the labels do not lie on their objects, and seem to {found.misreading}. Correct "
            "them, or give the images that they were made on."
        )
    if found.held_out is not None and found.held_out > _WORST_HELD_OUT:
        return (
            f"held-out labels are missed by {found.held_out:.2f} of their size. Check with aamjax "
            "report that they lie on their images; if they do, label more."
        )
    if fault := _unsupported(found):
        return fault
    if found.held_out is None and (found.disagreement or 0) > _UNSETTLED:
        return (
            f"it never settled: its two models still differ by {found.disagreement:.2f} of the "
            f"size. Give more images or better boxes, or {_LABEL}."
        )
    return ""


def _unsupported(found: Findings) -> str:
    if found.support is not None and found.label_support is not None:
        if found.support < _NO_SUPPORT < found.label_support / 2:
            return (
                "the landmarks that were found lie on nothing, unlike the labels. The images may "
                "show another object than the labelled ones; if not, label some of them."
            )
        return ""
    support, error = math.inf if found.support is None else found.support, found.points**-0.5
    if found.guess or (found.estimated and support < _SOUGHT * error):
        return (
            "the shapes match the images' edges in no one place, so their placement is a guess. "
            f"Check that they are of this object. Then {_LABEL}; or give boxes and --placement."
        )
    if support < max(_NO_SUPPORT, _CHANCE * error):
        return (
            "the landmarks lie on nothing that the images share. The shapes may be of another "
            f"object, or sit elsewhere in their boxes. Check them, or {_LABEL}."
        )
    return ""
