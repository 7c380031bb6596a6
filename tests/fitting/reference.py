"""The fitting step in float64 NumPy, written straight from the equations with dense matrices."""

import numpy as np
from scipy import ndimage


class Reference:
    """For a level with soft gradients on the finest octave."""

    def __init__(self, level, image):
        frame, self.level, self.image = level.frame, level, image[0] / 255
        self.mean = np.float64(level.shape_model.mean) @ [1, 1j]
        self.modes = np.float64(level.shape_model.modes) @ [1, 1j]
        self.basis = np.float64(level.appearance.basis).T
        self.mask = np.float64(frame.mask)[..., None]
        ones = np.ones_like(self.mean)
        directions = [ones, 1j * ones, self.mean, 1j * self.mean, *self.modes]
        self.motion = [self.positions(frame.cells, direction) for direction in directions]

    def positions(self, grid, shape):
        flat = np.stack([shape.real, shape.imag], -1).ravel()
        anchors = np.float64(self.level.frame.anchor_map) @ flat
        return (anchors[:, grid.corners] * np.float64(grid.weights)[..., None]).sum(1)

    def features(self, shape):
        x, y = self.positions(self.level.frame.pixels, shape)
        warped = ndimage.map_coordinates(self.image, [y, x], order=1, mode="nearest")
        slopes = np.stack(np.gradient(warped, axis=(1, 0)))[:, 1:-1, 1:-1]
        length = np.hypot(*slopes)
        return (slopes / (length + length.mean((0, 1)) + 0.1 / 255) * self.mask).ravel()

    def jacobian(self, template):
        frame = self.level.frame
        inside = ndimage.binary_erosion(frame.mask)[..., None] * frame.cells_per_size
        gx, gy = np.gradient(template.reshape(frame.layout), axis=(2, 1))
        return np.stack([((gx * dx + gy * dy) * inside).ravel() for dx, dy in self.motion], 1)

    def fit(self, shape, algorithm, iterations):
        """Gauss-Newton. Every coupled variant solves for shape and appearance together."""
        level, variant, basis = self.level, algorithm.variant, self.basis
        subspace, points = level.appearance, np.float64(shape) @ [1, 1j]
        t = points.mean()
        a = np.vdot(self.mean, points) / np.vdot(self.mean, self.mean)
        q = (self.modes.conj() @ ((points - t) / a)).real
        count, n = level.frame.channels * level.frame.cell_count, 4 + len(q)
        noise = float(subspace.residual) / count
        shrink = algorithm.priors * noise / np.float64(subspace.variances)
        weights = None
        for _ in range(iterations):
            features = self.features(a * (self.mean + q @ self.modes) + t)
            if weights is None or not variant.joint:
                weights = basis.T @ (features - subspace.mean) / (1 + shrink)
            model = subspace.mean + basis @ weights
            error = features - model
            template = np.float64(subspace.mean) if variant.fixed_template else model
            jacobian = self.jacobian(features if algorithm.forward else template)
            constant = variant.fixed_template and not algorithm.forward
            v = noise if constant else error @ error / count
            prior = algorithm.priors * level.prior_weight * v / level.shape_model.variances
            prior = np.concatenate([np.zeros(4), prior, shrink])
            columns = np.hstack([jacobian, -basis])
            hessian = columns.T @ columns + np.diag(prior + 1e-3 * (np.arange(len(prior)) < n))
            gradient = columns.T @ error + prior * np.concatenate([np.zeros(4), q, weights])
            size = len(prior) if variant.coupled else n
            step = -np.linalg.solve(hessian[:size, :size], gradient[:size])
            t, a, q = t + a * complex(*step[:2]), a * (1 + complex(*step[2:4])), q + step[4:n]
            if not algorithm.priors:
                q = np.clip(q, *np.outer([-3, 3], np.sqrt(level.shape_model.variances)))
            if variant.joint:
                weights = weights + step[n:]
        points = a * (self.mean + q @ self.modes) + t
        return np.stack([points.real, points.imag], -1)
