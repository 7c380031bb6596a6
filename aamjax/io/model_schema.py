"""The model file's own names, apart from those in the code, and the migrations between versions."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from aamjax import features
from aamjax.appearance import AppearanceModel
from aamjax.backbones.encoder import Encoder
from aamjax.model import About, Calibration, ConfidenceModel, Level, Model, Round, Search, Verdict
from aamjax.placement import Crop, Placement
from aamjax.regression.cascade import Regressions
from aamjax.regression.framing import Framing
from aamjax.regression.locator import Locator
from aamjax.regression.regressors import Linear, RandomFeatures
from aamjax.regression.responses import ResponseMaps
from aamjax.shape.model import ShapeModel
from aamjax.warp.frame import ReferenceFrame
from aamjax.warp.interpolation import Grid
from aamjax.warp.triangles import group_cells

FORMAT_VERSION = 3


class Kind(NamedTuple):
    """A class, and its fields in the file. ``name=attribute`` is one that the code names otherwise.

    A field that an older file lacks takes its default, which must be what that format meant.
    """

    type: type
    fields: str

    @property
    def attributes(self) -> dict[str, str]:
        """For each name in the file, the attribute."""
        return {x.partition("=")[0]: x.rpartition("=")[2] for x in self.fields.split()}


KINDS = {
    "model": Kind(
        Model,
        "mean_shape cascade levels reference=confidence crop placement uses_boxes turn_below "
        "symmetric about search",
    ),
    "about": Kind(
        About,
        "recipe seed version objects labelled examples placement point_names rounds point_errors "
        "error verdict suspects",
    ),
    "verdict": Kind(Verdict, "worked text"),
    "round": Kind(Round, "kind cost movement"),
    "level": Kind(
        Level, "frame shape_model appearance prior_weight iterations after_cascade blend"
    ),
    "reference": Kind(ConfidenceModel, "frame template typical calibration"),
    "calibration": Kind(Calibration, "usual typical offset scatter profile"),
    "regressions": Kind(Regressions, "frame shape_model regressors means"),
    "locator": Kind(Locator, "shapes filters biases sizes resolution feature"),
    "search": Kind(Search, "locator maps always framing encoder"),
    "encoder": Kind(Encoder, "reduction view backbone"),
    "framing": Kind(Framing, "places pull reach"),
    "response_maps": Kind(
        ResponseMaps,
        "mean chosen reduction centres output precision completion sharpness view octave feature "
        "tokens",
    ),
    "linear": Kind(Linear, "weights bias"),
    "random_features": Kind(RandomFeatures, "hidden output"),
    "frame": Kind(
        ReferenceFrame, "anchor_map pixels cells mask feature channels octave cells_per_size"
    ),
    "grid": Kind(Grid, "corners weights"),
    "shape_model": Kind(ShapeModel, "mean modes variances linear_size"),
    "subspace": Kind(AppearanceModel, "mean basis variances residual"),
    "crop": Kind(Crop, "height width resolution channels floats"),
    "placement": Kind(Placement, "left top right bottom"),
    "orientation_channels": Kind(features.OrientationChannels, "cell"),
}
FEATURES: dict[str, Callable[..., Any]] = {
    "intensity": features.intensity,
    "identity": features.identity,
    "normalised_intensity": features.normalised_intensity,
    "colour": features.colour,
    "normalised_gradients": features.normalised_gradients,
    "orientations_and_shade": features.orientations_and_shade,
    "soft_gradients": features.soft_gradients,
}


def migrated(model: dict[str, Any], version: int) -> dict[str, Any]:
    """A model's description, changed in place to today's format. Version 2 only added fields."""
    for block in model["fields"]["cascade"] if version < 3 else ():
        fields = block["fields"]
        linear = {"weights": fields.pop("weights"), "bias": fields.pop("biases")}
        fields["regressors"] = {"type": "linear", "fields": linear}
    return model


def completed(model: Model) -> Model:
    """A checked model with what a file leaves out, since it follows from the rest."""

    def level_of(level: Level) -> Level:
        frame = level.frame
        triangles = group_cells(frame.cells, np.asarray(frame.mask), frame.layout[-1])
        return replace(level, frame=replace(frame, triangles=triangles))

    return replace(model, levels=tuple(map(level_of, model.levels)))
