"""A frozen network, and how its output becomes a crop's `Tokens`."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import jax
import numpy as np
from jax import Array
from jax.tree_util import Partial

from aamjax.errors import InputError
from aamjax.numerics import Tensor, inner, pytree, static
from aamjax.placement import Crop
from aamjax.regression.regressors import Linear

if TYPE_CHECKING:
    from jaxtyping import Float, UInt8

Network = Callable[[Array], Array]

MOST_TOKENS = 128**2

_MARGIN = 0.3  # Of the object's size, around the mean shape.


@dataclass(frozen=True)
class Backbone:
    """A pretrained network. A model keeps its name and a hash of its weights, and not the weights.

    Attributes:
        network: From a picture, (3, height, width) and from 0 to 1, to its tokens,
            (height / stride, width / stride, channels). As a `jax.tree_util.Partial`, it has its
            weights hashed.
        stride: The pixels from one token to the next.
        resolution: The object's size in the picture.
        source: The name or folder that `load_backbone` read it from.
        digest: That hash. It is filled in.
    """

    network: Network | None = field(compare=False, repr=False)
    stride: int
    resolution: float = 168.0
    source: str = ""
    digest: str = ""

    def __post_init__(self) -> None:
        if not 1 <= self.stride <= self.resolution <= 1024:
            raise InputError("A backbone needs 1 <= stride <= resolution <= 1024.")
        if not self.digest:
            digest = hashlib.sha256()
            for leaf in jax.tree.leaves(self.network):
                digest.update(b"" if callable(leaf) else np.ascontiguousarray(leaf).tobytes())
            object.__setattr__(self, "digest", digest.hexdigest())

    @property
    def tree(self) -> Network:
        """The network as a pytree, which a compiled function can take as an argument."""
        if (network := self.network) is None:
            raise InputError("This model was loaded without its backbone, so it cannot be fitted.")
        return Partial(network) if jax.tree_util.all_leaves([network]) else network


@pytree
class Encoder:
    """A backbone, what it is shown of an object, and the components that are kept of a token."""

    reduction: Linear
    view: Crop = static()
    backbone: Backbone = static()


def view_for(backbone: Backbone, mean: np.ndarray) -> Crop:
    """In colour, and a whole number of tokens wide and high."""
    cells = 2 * (abs(mean).max(0) + _MARGIN) * backbone.resolution / backbone.stride
    width, height = (backbone.stride * max(round(x), 2) for x in cells.tolist())
    if width * height > MOST_TOKENS * backbone.stride**2:
        raise InputError(
            f"A view has at most {MOST_TOKENS:,} tokens. Lower the backbone's resolution."
        )
    return Crop(height, width, backbone.resolution, 3)


def encode(
    network: Network, reduction: Linear | None, view: UInt8[Tensor, "3 height width"]
) -> Float[Array, "rows columns components"]:
    """The tokens of one view."""
    with jax.default_matmul_precision("highest"):  # So that a GPU gives the same tokens.
        tokens = network(jax.numpy.asarray(view, np.float32) / 255)
    return tokens if reduction is None else inner(tokens, reduction.weights) + reduction.bias
