"""The pytrees that users hold."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from aamjax.appearance import AppearanceModel, reconstruct
from aamjax.backbones.encoder import Encoder
from aamjax.numerics import Tensor, pytree, static
from aamjax.placement import Crop, Placement
from aamjax.regression.cascade import Regressions
from aamjax.regression.framing import Framing
from aamjax.regression.locator import Locator
from aamjax.regression.responses import ResponseMaps
from aamjax.shape.model import Parameters, ShapeModel, synthesise
from aamjax.warp.frame import ReferenceFrame
from aamjax.warp.warping import unwarp

if TYPE_CHECKING:
    from jaxtyping import Float

EVERY_FIT = 2.0
"""A `Model.turn_below` that no recognition reaches."""


@pytree
class Level:
    """One level of the generative model: an AAM at one resolution.

    Attributes:
        frame: Where it looks, and through which feature.
        shape_model: The modes that it may move.
        appearance: The PCA of the features.
        prior_weight: How much the shape prior counts. It is far above 1, since neighbouring
            features are not independent evidence. At 0 there is no prior, on appearance either.
        iterations: The number of steps that a fit takes here by default.
        after_cascade: False for a coarse level, which only a fit without the cascade needs.
        blend: Its result's share in a mixture with the shape that it started from. Levels that
            err in different ways are better averaged.
    """

    frame: ReferenceFrame
    shape_model: ShapeModel
    appearance: AppearanceModel
    prior_weight: Tensor
    iterations: int = static()
    after_cascade: bool = static()
    blend: float = static(default=1.0)


@pytree
class Calibration:
    """What turns a fit's evidence into its confidence. Errors are in object sizes.

    Attributes:
        usual: A typical fit's cues.
        typical: Its error.
        offset: A further error that every fit may have, and that no cue can show.
        scatter: The scale of a logistic distribution of log errors about the expected one.
        profile: Each landmark's expected error, as a multiple of the fit's.
    """

    usual: Tensor
    typical: Tensor
    offset: Tensor
    scatter: Tensor
    profile: Tensor


@pytree
class ConfidenceModel:
    """What a correct fit looks like.

    ``template`` is a mean appearance in ``frame``; ``typical`` is a good fit's correlation with it.
    If there is a cascade, the frame is that of its last stage. Models of release 0.2.0 have no
    ``calibration``.
    """

    frame: ReferenceFrame
    template: Tensor
    typical: Tensor
    calibration: Calibration | None = None


@pytree
class Search:
    """What finds the object in a rough box or a whole image.

    Attributes:
        locator: Proposes poses.
        maps: Judge them. In a model without a cascade, they also take its place.
        always: Search for every object. Otherwise a box's placement is tried first.
        framing: Corrects the maps' fits, if the labelled pictures were framed alike.
        encoder: Gives the maps their tokens, if they were learned with a backbone.
    """

    locator: Locator
    maps: ResponseMaps
    always: bool = static(default=False)
    framing: Framing | None = None
    encoder: Encoder | None = None


class Round(NamedTuple):
    """One step of a construction: its kind, the mean squared residual, and the shapes' movement."""

    kind: str
    cost: float | None
    movement: float


class Verdict(NamedTuple):
    """Whether a run worked; a sentence with its error, or with the likely cause and the remedy."""

    worked: bool
    text: str


class About(NamedTuple):
    """A model's provenance. Files of format 1 have none.

    Attributes:
        recipe: The recipe's or preset's name.
        seed: The seed.
        version: The version of aamjax.
        objects: How many objects it learned from.
        labelled: How many of them had labels.
        examples: How many shapes made the shape model.
        placement: Whether that was given, learned or estimated.
        point_names: The landmarks' names, if the annotations had any.
        rounds: The construction's steps.
        point_errors: Each landmark's cross-validated error in pixels, if there were labels.
        error: The same for whole shapes, relative to their size.
        verdict: On the run that built it.
        suspects: The labels, by their rows, that differ from the rest, and how.
    """

    recipe: str = "unknown"
    seed: int | None = None
    version: str = "0.1.0"
    objects: int | None = None
    labelled: int | None = None
    examples: int | None = None
    placement: str = "unknown"
    point_names: tuple[str, ...] = ()
    rounds: tuple[Round, ...] = ()
    point_errors: tuple[float | None, ...] = ()
    error: float | None = None
    verdict: Verdict | None = None
    suspects: tuple[tuple[int, str], ...] = ()


@pytree
class Model:
    """A discriminative and a generative model of one kind of object.

    Attributes:
        mean_shape: (points, 2), centred, with width and height averaging 1.
        cascade: The regression stages, in order.
        levels: The generative levels, coarse to fine.
        confidence: The basis of a fit's confidence.
        crop: The picture that is cut out for each object.
        placement: Where the starting shape sits in a box.
        uses_boxes: False if the model was built with each whole image as its box.
        turn_below: A fit with less recognition than this is tried again, mirrored and half-turned.
            At 0 nothing is tried again, even upright. Over 1, a flip also needs less evidence.
        symmetric: The object is its own mirror image, so that no fit is mirrored.
        about: How it was built. Fitting does not read it.
        search: Without one, ``placement`` alone gives a start, and only in what it has seen: boxes,
            or else whole images.
    """

    mean_shape: Tensor
    cascade: tuple[Regressions, ...]
    levels: tuple[Level, ...]
    confidence: ConfidenceModel
    crop: Crop = static()
    placement: Placement = static()
    uses_boxes: bool = static()
    turn_below: float = static(default=0.0)
    symmetric: bool = static(default=False)
    about: About = static(default=About())
    search: Search | None = None

    @property
    def always_flips(self) -> bool:
        """Whether every fit is tried each way round. A model with a search is never built so."""
        return self.turn_below > 1


def instance(
    level: Level,
    shape: Float[Tensor, " modes"],
    appearance: Float[Tensor, " components"],
    side: int = 128,
) -> tuple[Float[Array, "channels side side"], Float[Array, "points 2"]]:
    """Synthesise an object from the weights of its shape modes and appearance components.

    The result is its features, mean + A c, warped onto its shape in a square; and that shape.
    """
    model, frame = level.shape_model, level.frame
    unit = model.linear_size or 1.0
    points = synthesise(model, Parameters(jnp.array([unit, 0.0]), jnp.zeros(2), jnp.asarray(shape)))
    points = points / unit * 0.4 * side / jnp.max(jnp.abs(model.mean)) + (side - 1) / 2
    values = reconstruct(level.appearance, appearance).reshape(frame.layout)
    density = int(np.ceil(2 * side / frame.cells_per_size))
    return unwarp(frame, values, points, side, side, density)[0], points
