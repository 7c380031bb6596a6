"""The forward pass of DINOv2 (Oquab et al. 2024), on the weights that its makers publish."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from aamjax.numerics import Tensor, pytree, static

if TYPE_CHECKING:
    from jaxtyping import Float

_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
_EPSILON = 1e-6
_CUBIC = -0.75  # The parameter of PyTorch's bicubic kernel, which is not that of jax.image.

Weights = Mapping[str, Tensor]


@pytree
class Dinov2:
    """A vision transformer. Calling it gives the patch tokens after some of its layers.

    Attributes:
        embeddings: The weights before the first layer, by their published names.
        layers: Those of the layers, stacked.
        heads: The number of attention heads.
        taps: The layers whose tokens are given, from 1.
    """

    embeddings: Weights
    layers: Weights
    heads: int = static()
    taps: tuple[int, ...] = static()

    def __call__(
        self, picture: Float[Array, "3 height width"]
    ) -> Float[Array, "rows columns size"]:
        kernel = jnp.asarray(self.embeddings["patch_embeddings.projection.weight"])
        size, _, patch, _ = kernel.shape
        rows, columns = (side // patch for side in picture.shape[1:])
        pixels = (picture - _MEAN[:, None, None]) / _DEVIATION[:, None, None]
        patches = pixels.reshape(3, rows, patch, columns, patch).transpose(1, 3, 0, 2, 4)
        tokens = patches.reshape(rows * columns, -1) @ kernel.reshape(size, -1).T
        tokens += self.embeddings["patch_embeddings.projection.bias"]
        tokens = jnp.concatenate([self.embeddings["cls_token"][0], tokens])
        tokens += _positions(self.embeddings["position_embeddings"][0], rows, columns)
        after = lax.scan(functools.partial(_layer, self.heads), tokens, self.layers)[1]
        taken = [_normalised(after[tap - 1, 1:]) for tap in self.taps]
        return jnp.concatenate(taken, 1).reshape(rows, columns, -1)


def dinov2(weights: Weights, heads: int, taps: tuple[int, ...]) -> Dinov2:
    """From the tensors of a published file. Layers past the last tap are left out."""

    def under(prefix: str) -> dict[str, Tensor]:
        return {x.removeprefix(prefix): weights[x] for x in weights if x.startswith(prefix)}

    layers = [under(f"encoder.layer.{number}.") for number in range(max(taps))]
    stacked = jax.tree.map(lambda *each: np.stack([x.T for x in each]), *layers)
    return Dinov2(under("embeddings."), stacked, heads, taps)


def _layer(heads: int, tokens: Array, weights: Weights) -> tuple[Array, Array]:
    def dense(name: str, inputs: Array) -> Array:
        return inputs @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def norm(name: str, inputs: Array) -> Array:
        return _normalised(inputs) * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    inputs = norm("norm1", tokens)
    query, key, value = (
        dense(f"attention.attention.{x}", inputs).reshape(len(tokens), heads, -1).swapaxes(0, 1)
        for x in ("query", "key", "value")
    )
    shares = jax.nn.softmax(query @ key.swapaxes(1, 2) * query.shape[-1] ** -0.5)
    mixed = (shares @ value).swapaxes(0, 1).reshape(tokens.shape)
    tokens += weights["layer_scale1.lambda1"] * dense("attention.output.dense", mixed)
    hidden = dense("mlp.fc1", norm("norm2", tokens))
    hidden *= (1 + lax.erf(hidden * 0.5**0.5)) / 2
    tokens += weights["layer_scale2.lambda1"] * dense("mlp.fc2", hidden)
    return tokens, tokens


def _normalised(tokens: Array) -> Array:
    return jax.nn.standardize(tokens, epsilon=_EPSILON)


def _positions(learned: Tensor, rows: int, columns: int) -> Array:
    """The class token's embedding, and the square of the others resized."""
    side = round((len(learned) - 1) ** 0.5)
    square = jnp.reshape(learned[1:], (side, side, -1))
    grid = jnp.einsum("ry,cx,yxs->rcs", _bicubic(side, rows), _bicubic(side, columns), square)
    return jnp.concatenate([learned[:1], grid.reshape(rows * columns, -1)])


def _bicubic(old: int, new: int) -> np.ndarray:
    """The (new, old) matrix that resizes one axis."""
    places = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(places).astype(int) + np.arange(-1, 3)
    gap = abs(places - taps)
    near = ((_CUBIC + 2) * gap - _CUBIC - 3) * gap**2 + 1
    shares = np.where(gap <= 1, near, _CUBIC * (gap - 1) * (gap - 2) ** 2)
    return np.einsum("nt,nto->no", shares, np.eye(old)[taps.clip(0, old - 1)]).astype(np.float32)
