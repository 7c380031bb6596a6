"""Which way each object faces, from thumbnails of the boxes. NumPy and OpenCV, on the host.

A way is an index into `placement.FLIPS`.
"""

import cv2
import numpy as np

from aamjax.placement import FLIPS

THUMBNAIL = 64

_CELLS = 8
_SEEDS = 8
_DISTINCT = 4.5


def describe(thumbnails: np.ndarray) -> np.ndarray:
    """Unit vectors of coarse edge directions, for each thumbnail under each flip: (n, 4, size)."""
    described = np.zeros((len(thumbnails), len(FLIPS), _CELLS, _CELLS, 4), np.float32)
    for out, thumbnail in zip(described, thumbnails, strict=True):
        field = cv2.GaussianBlur(edge_field(thumbnail)[..., :4], (0, 0), 0.5 * THUMBNAIL / _CELLS)
        cells = cv2.resize(field, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA)
        out[:] = [cells[::y, ::x] * [x, y, 1, x * y] for x, y in FLIPS]
    vectors = described.reshape(len(thumbnails), len(FLIPS), 4 * _CELLS**2)
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-6)


def edge_field(image: np.ndarray) -> np.ndarray:
    """Soft-normalised gradients g as five channels: x, y, the two parts of g squared, and |g|^2.

    The square has the direction of an edge, whichever side of it is the brighter.
    """
    down, across = np.gradient(image.astype(np.float32))
    length = np.hypot(across, down)
    x, y = (slope / (length + length.mean() + 0.1) for slope in (across, down))
    return np.stack([x, y, x * x - y * y, 2 * x * y, x * x + y * y], -1)


def mean_field(images: np.ndarray) -> np.ndarray:
    """The mean of some images' `edge_field`."""
    return sum(map(edge_field, images), np.zeros(1, np.float32)) / len(images)


def common_template(described: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The mean object, with all turned as those of a ``known`` way (not -1) are, or most."""
    everyone = np.arange(len(described))

    def settled(template: np.ndarray) -> np.ndarray:
        for _ in range(6):
            template = described[everyone, (described @ template).argmax(1)].mean(0)
        return template

    plain = described[:, 0].mean(0)
    seeds = [plain, *described[:: len(described) // _SEEDS + 1, 0]]
    ways = (described @ max(map(settled, seeds), key=np.linalg.norm)).argmax(1)
    # Flips combine as the exclusive or of their indices.
    votes = (ways ^ known)[known >= 0] if (known >= 0).any() else ways
    return described[everyone, ways ^ np.bincount(votes).argmax()].mean(0)


def separations(described: np.ndarray, template: np.ndarray) -> np.ndarray:
    """For each flip, how much it lowers the match with the template; 0 if not reliably.

    Lighting and pose make any object lean one way or the other. Only if nearly all lean about
    equally far do they form two kinds.
    """
    scores = described @ template
    best = scores.argmax(1)[:, None]
    own = np.take_along_axis(described, best[..., None], 1)[:, 0]
    unbiased = scores - np.einsum("nfd,nd->nf", described, own) / len(described)
    relative = np.take_along_axis(unbiased, best ^ np.arange(len(FLIPS)), 1)
    drops = relative[:, :1] - relative
    typical = np.median(drops, 0)
    scatter = 1.48 * np.median(abs(drops - typical), 0)
    return np.where(typical > (_DISTINCT + 20 / len(described)) * scatter, typical, 0)


def ways_of(described: np.ndarray, template: np.ndarray, separations: np.ndarray) -> np.ndarray:
    """Each object's way. It is 0 unless another is clearly better, and looks like the object."""
    scores = described @ template
    clear = (scores - scores[:, :1] > 0.5 * separations) & (separations > 0)
    return np.where(clear & (scores > 0.75 * template @ template), scores, 0).argmax(1)
