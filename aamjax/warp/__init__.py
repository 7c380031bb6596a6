"""Reference frames, the warps that carry an image into them, and sampling."""

from aamjax.warp.frame import ReferenceFrame, build_frame, resolution_for
from aamjax.warp.interpolation import Grid, piecewise_affine, thin_plate_spline
from aamjax.warp.sampling import Pyramid, Tokens, build_pyramid, resample
from aamjax.warp.warping import unwarp, warp, warped_features

__all__ = [
    "Grid",
    "Pyramid",
    "ReferenceFrame",
    "Tokens",
    "build_frame",
    "build_pyramid",
    "piecewise_affine",
    "resample",
    "resolution_for",
    "thin_plate_spline",
    "unwarp",
    "warp",
    "warped_features",
]
