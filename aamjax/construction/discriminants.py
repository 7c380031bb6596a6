"""Whitened templates (Hariharan et al. 2012) over views of objects at many poses. NumPy."""

from typing import NamedTuple

import numpy as np

_FOLDS = 4
_OTHERS = 4000


class Template(NamedTuple):
    """Weights on (channels, rows, columns), and a bias."""

    weights: np.ndarray
    bias: float

    def scores(self, cells: np.ndarray) -> np.ndarray:
        """(objects, views, shifts, shifts), by one product with the template at every shift."""
        spare = cells.shape[-1] - self.weights.shape[-1]
        steps = range(spare + 1)
        margins = ([(0, 0), (y, spare - y), (x, spare - x)] for y in steps for x in steps)
        shifted = np.stack([np.pad(self.weights, x).ravel() for x in margins], 1)
        found = cells.reshape(-1, len(shifted)) @ shifted + np.float32(self.bias)
        return found.reshape(*cells.shape[:2], len(steps), len(steps))


class Discriminants:
    """Between one window of each object and all the other windows.

    ``cells`` is (objects, views, channels, rows, columns), and a window is ``spare`` cells smaller.
    """

    def __init__(self, cells: np.ndarray, spare: int) -> None:
        self.cells, self._shape = cells, tuple(np.subtract(cells.shape[3:], spare))
        windows = np.lib.stride_tricks.sliding_window_view(cells, self._shape, (3, 4))  # type: ignore[call-overload]
        self._windows = np.moveaxis(windows, 2, 4)
        picks = np.random.default_rng(0).integers(0, self._windows.shape[:4], (_OTHERS, 4))
        others = self._windows[tuple(picks.T)].reshape(_OTHERS, -1)
        self._mean, centred = others.mean(0), others - others.mean(0)
        covariance = centred.T @ centred / _OTHERS
        covariance += (np.diag(covariance).mean() + 1e-9) * np.eye(len(covariance), dtype="f")
        self._whitening = np.linalg.inv(covariance)

    def chosen(self, scores: np.ndarray) -> np.ndarray:
        """Each object's best window."""
        best = np.unravel_index(scores.reshape(len(scores), -1).argmax(1), scores.shape[1:])
        return self._windows[np.arange(len(scores)), *best].reshape(len(scores), -1)

    def template(self, windows: np.ndarray) -> Template:
        """With which these score 1 on average, and the others 0."""
        weights = self._whitening @ (difference := windows.mean(0) - self._mean)
        weights = weights / (weights @ difference + 1e-9)
        return Template(weights.reshape(-1, *self._shape), -float(weights @ self._mean))

    def strength(self, windows: np.ndarray) -> float:
        """How far these lie from the others."""
        difference = windows.mean(0) - self._mean
        return float(difference @ self._whitening @ difference)

    def swept(self, scores: np.ndarray, prior: np.ndarray, sweeps: int) -> np.ndarray:
        """New scores, with ``prior`` added. An object's own window would hold it in place."""
        ends = np.linspace(0, len(scores), min(_FOLDS, len(scores)) + 1).astype(int).tolist()
        windows, scores = self.chosen(scores), np.array(scores, np.float32)
        for fold in [*map(slice, ends[:-1], ends[1:], strict=True)] * sweeps:
            template = self.template(np.delete(windows, fold, 0))
            scores[fold] = template.scores(self.cells[fold]) + prior
            windows = self.chosen(scores)
        return scores
