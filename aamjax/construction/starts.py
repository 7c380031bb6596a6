"""The perturbed shapes that a cascade learns to correct."""

import numpy as np

from aamjax.construction.plans import CascadePlan
from aamjax.shape.model import ShapeModel
from aamjax.shape.procrustes import robust_mean, similarity, size, to_complex, to_points

_SPREAD = 0.3


def box_deviations(starts: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """How boxes lie about their objects: the deviations of shift, log scale and angle."""
    turn, centre = _pose(starts, targets)
    shift = (to_complex(starts).mean(1, keepdims=True) - centre) / size(targets)[:, None]
    values = np.concatenate([to_points(shift[:, 0]), to_points(np.log(turn[:, 0]))], 1)
    x, y, scale, angle = np.sqrt(np.pi / 2) * robust_mean(abs(values))
    return np.array([np.hypot(x, y) / np.sqrt(2), scale, angle])


def draw_starts(
    plan: CascadePlan,
    starts: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """(count, objects, points, 2): mean shapes in perturbed boxes."""
    given = (plan.shift, plan.scale, plan.rotation)
    measured = box_deviations(starts[weights > 0], targets[weights > 0])
    shift, scale, rotation = (m if g is None else g for g, m in zip(given, measured, strict=True))
    points = to_complex(starts)
    turn, centre = np.ones(1), points.mean(1, keepdims=True)
    points = points - centre
    if plan.normal:
        turn, centre = _pose(starts, targets)
    shape = (count, len(starts), 4)
    draws = rng.standard_normal(shape) if plan.normal else _heavy_tailed(rng, shape)
    x, y, log_scale, angle = np.moveaxis(draws, -1, 0)[..., None]
    change = np.exp(scale * log_scale + 1j * rotation * angle)
    offset = shift * size(starts)[:, None] * abs(turn) * (x + 1j * y)
    turn, centre = (turn * change).astype(np.complex64), (centre + offset).astype(np.complex64)
    return to_points(centre + turn * points).astype(np.float32)


def draw_shake(
    model: ShapeModel, noise: float, count: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """Increments that move the points by about ``noise``, half by pose and half by deformation."""
    modes = np.sqrt(model.variances)
    modes = np.sqrt(modes / max(modes.sum(), 1e-12) * len(model.mean) / 2)
    deviations = noise * np.concatenate([[0.35, 0.35, 0.85, 0.85], modes])
    return (_heavy_tailed(rng, (*count, len(deviations))) * deviations).astype(np.float32)


def _pose(starts: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The turn that lays each start over its target, and the target's centre."""
    points = to_complex(targets)
    return similarity(to_complex(starts), points)[0], points.mean(1, keepdims=True)


def _heavy_tailed(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Gaussian rows, each at its own scale: most are small, and some are far out."""
    return rng.standard_normal(shape) * np.exp(_SPREAD * rng.standard_normal((*shape[:-1], 1)))
