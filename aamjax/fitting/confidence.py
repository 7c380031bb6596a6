"""How wrong a fit may be: the evidence that it leaves, and what a `Calibration` makes of that."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aamjax.model import Calibration, ConfidenceModel
from aamjax.numerics import Tensor, inner, stack
from aamjax.shape.model import ShapeModel, decompose
from aamjax.status import FAILURE

RADIUS = 2.0
"""Nine in ten true points lie within so many expected errors of their landmarks."""

CUES = ("disagreement", "likeness", "deformation", "response")
SLOPES = np.array([0.40, -0.36, 0.14, -0.26], np.float32)
"""Of the log error on the `CUES`. These and `POINT_SLOPE` are from ``experiments.confidence``."""
POINT_SLOPE = 0.21
"""Of a landmark's log error on its own log disagreement, within a fit."""

_MODES = 20
_AGREED = 0.003  # Estimates that lie closer than this, in object sizes, say nothing more.
_LOST = 0.3  # The error of a fit that is not of the object at all.
_TAILS = 3.0


class Evidence(NamedTuple):
    """What a fit says of itself.

    Attributes:
        recognition: From 0 to 1: how much it is like the model's other fits, right or wrong. Fits
            are tried again, and tracks are lost, by this.
        cues: The `CUES`. One that this kind of fit cannot give is NaN.
        strays: Each landmark's log disagreement, less their mean.
    """

    recognition: Array
    cues: Array
    strays: Array


class Rating(NamedTuple):
    """The chance that a fit is no failure, and each landmark's expected error in object sizes."""

    confidence: Array
    errors: Array


def likeness(judge: ConfidenceModel, features: Tensor) -> Array:
    """The features' correlation with the mean appearance: near 0 for clutter, and 0 if flat."""
    frame = judge.frame
    mask = jnp.broadcast_to(frame.mask[..., None], frame.layout).ravel()
    count = jnp.sum(mask)
    template = judge.template - mask * (jnp.sum(judge.template) / count)
    overlap, total = inner(stack([template, mask]), features)
    spread = jnp.sum(template**2) * jnp.maximum(jnp.sum(features**2) - total**2 / count, 0)
    return overlap / (jnp.sqrt(spread) + 1e-6 * count)


def evidence_of(
    model: ShapeModel,
    shape: Tensor,
    alike: Tensor,
    others: Tensor | None = None,
    response: Tensor | float = np.nan,
) -> Evidence:
    """For a shape whose `likeness` is ``alike`` times a good fit's.

    ``others`` are estimates of it that were made in other ways, the plainest first.
    """
    alike, unit = jnp.minimum(alike, 1.1), jnp.mean(jnp.ptp(shape, axis=0))
    squares = (decompose(model, shape).weights ** 2 / model.variances)[:_MODES]
    deformation = jnp.log(jnp.sum(squares) / max(len(squares), 1) + 0.1)
    odds, disagreement, strays = 4.9 + 12 * (alike - 1), jnp.array(jnp.nan), jnp.zeros(len(shape))
    if others is not None:
        gaps = jnp.sqrt(jnp.sum((others - shape) ** 2, -1) + 1e-12) / unit
        doubt = 1.4 * jnp.log((gaps[0].mean() + 0.005) / 0.025) + 1.2 * deformation
        odds, strays = 4.1 + 9.1 * (alike - 1) - doubt, jnp.log(gaps.mean(0) + _AGREED)
        disagreement = jnp.log(gaps.mean() + _AGREED)
    cues = jnp.array([disagreement, alike, deformation, jnp.log(response + 1e-3)])
    return Evidence(jax.nn.sigmoid(odds), cues, strays - strays.mean())


def rated(calibration: Calibration | None, evidence: Evidence) -> Rating:
    """A model without a calibration has only its recognition to give."""
    if calibration is None:
        return Rating(evidence.recognition, jnp.nan * evidence.strays)
    own = calibration.typical * jnp.exp(oddness(calibration.usual, evidence.cues))
    unseen = jnp.hypot(calibration.offset, _LOST * (1 - evidence.recognition) ** 3)
    deviations = jnp.log(FAILURE / jnp.hypot(own, unseen)) / calibration.scatter
    each = own * calibration.profile * jnp.exp(POINT_SLOPE * evidence.strays)
    return Rating(
        jax.nn.sigmoid(_TAILS * jnp.arcsinh(deviations / _TAILS)), jnp.hypot(each, unseen)
    )


def oddness(usual: Tensor, cues: Tensor) -> Array:
    """By how much a fit's cues raise its log error."""
    return jnp.nansum((cues - usual) * SLOPES, -1)
