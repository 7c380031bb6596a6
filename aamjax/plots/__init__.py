"""Plots. A ``draw_`` function takes and returns Matplotlib axes; the others return a figure."""

from aamjax.plots.figures import contact_sheet, convergence, ellipses, save
from aamjax.plots.panels import (
    draw_appearance,
    draw_construction,
    draw_error_curves,
    draw_features,
    draw_fit,
    draw_point_errors,
    draw_shape_mode,
)

__all__ = [
    "contact_sheet",
    "convergence",
    "draw_appearance",
    "draw_construction",
    "draw_error_curves",
    "draw_features",
    "draw_fit",
    "draw_point_errors",
    "draw_shape_mode",
    "ellipses",
    "save",
]
