"""A few objects that stand for all the others: greedy facility location. NumPy."""

import numpy as np


def representatives(
    features: np.ndarray, weights: np.ndarray, known: np.ndarray, count: int
) -> np.ndarray:
    """Rows that each most lower the weighted distance from every row to its nearest chosen one.

    Features have length 1. The ``known`` ones count as chosen already.
    """
    distances = np.sqrt(np.maximum(1 - features @ features.T, 0))
    nearest = np.sqrt(np.maximum(1 - features @ known.T, 0)).min(1, initial=distances.max())
    chosen: list[int] = []
    for _ in range(min(count, len(features))):
        gains = np.maximum(nearest - distances, 0) @ weights.astype(np.float32)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        nearest = np.minimum(nearest, distances[chosen[-1]])
    return np.array(chosen)
