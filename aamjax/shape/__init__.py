"""The point distribution model, and learning it from example shapes."""

from aamjax.shape.model import Parameters, ShapeModel, compose, decompose, synthesise
from aamjax.shape.procrustes import learn_shape_model, overlaid, size, to_complex, to_points

__all__ = [
    "Parameters",
    "ShapeModel",
    "compose",
    "decompose",
    "learn_shape_model",
    "overlaid",
    "size",
    "synthesise",
    "to_complex",
    "to_points",
]
