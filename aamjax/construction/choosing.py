"""A few objects that stand for all the others. NumPy."""

import numpy as np
from scipy.spatial.distance import cdist


def representatives(features: np.ndarray, known: np.ndarray, count: int) -> np.ndarray:
    """Rows that each most lower the distance from every row to its nearest chosen one.

    That is greedy facility location. Features have length 1, and the ``known`` count as chosen.
    """
    distances = np.sqrt(np.maximum(1 - features @ features.T, 0))
    nearest = np.sqrt(np.maximum(1 - features @ known.T, 0)).min(1, initial=distances.max())
    chosen: list[int] = []
    for _ in range(min(count, len(features))):
        gains = np.maximum(nearest - distances, 0).sum(1)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        nearest = np.minimum(nearest, distances[chosen[-1]])
    return np.array(chosen)


def farthest(
    features: np.ndarray, weights: np.ndarray, known: np.ndarray, count: int
) -> np.ndarray:
    """Rows that are each farthest, times their weight, from the ``known`` and the chosen.

    That is the greedy solution for k-centres.
    """
    nearest = cdist(features, known if len(known) else features.mean(0)[None]).min(1)
    chosen: list[int] = []
    for _ in range(min(count, len(features))):
        chosen.append(int(np.argmax(nearest * weights)))
        nearest = np.minimum(nearest, cdist(features, features[chosen[-1:]])[:, 0])
        nearest[chosen[-1]] = -1
    return np.array(chosen)
