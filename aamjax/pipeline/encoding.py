"""Showing objects to a backbone. During a construction, each view's tokens are kept on disk."""

import contextlib
import hashlib
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from aamjax.backbones.encoder import Backbone, Encoder, encode
from aamjax.batching import Batched, in_threads
from aamjax.io.crops import cut_crops
from aamjax.io.files import disk_space_for
from aamjax.io.images import ImageSource, rescaling
from aamjax.placement import Crop, affine
from aamjax.warp.sampling import Tokens

_SHIFT, _SCALE, _TURN = 0.05, 0.08, 0.12

_encoded = Batched(encode, shared=2)


class Encoding(NamedTuple):
    """An encoder, and the folder, if any, where its tokens are kept."""

    encoder: Encoder
    folder: Path | None = None

    def tokens(
        self,
        crop: Crop,
        images: Sequence[ImageSource],
        transforms: np.ndarray,
        copies: np.ndarray | None = None,
    ) -> Tokens:
        """For the crops that have these maps to their images.

        ``copies`` has a number for each. Other than 0, it shifts, turns and scales the view.
        """
        view, stride = self.encoder.view, self.encoder.backbone.stride
        along = np.full(len(images), crop.resolution / view.resolution, complex)
        middle = np.full(len(images), crop.middle)
        if copies is not None:
            noise = np.array([np.random.default_rng(x).normal(size=4) * bool(x) for x in copies]).T
            along *= np.exp(_SCALE * noise[0] + 1j * _TURN * noise[1])
            middle = middle + _SHIFT * crop.resolution * (noise[2] + 1j * noise[3])
        to_crops = _square(affine(along, np.zeros(len(images), bool), view.middle, middle))
        views, _ = cut_crops(view, images, transforms @ to_crops, quiet=True)
        to_cells = (rescaling(1 / stride) @ np.linalg.inv(to_crops))[:, :2]
        return Tokens(np.stack(list(in_threads(self._of, views))), to_cells.astype(np.float32))

    def _of(self, view: np.ndarray) -> np.ndarray:
        reduction = self.encoder.reduction
        key = hashlib.sha1(view.tobytes() + np.asarray(reduction.bias).tobytes()).hexdigest()
        path = self.folder and self.folder / f"{key}.npz"
        if path:  # An archive's checksum shows one that was left incomplete.
            with (
                contextlib.suppress(OSError, EOFError, ValueError, zipfile.BadZipFile),
                np.load(path) as kept,
            ):
                return kept["tokens"].astype(np.float32)
        tokens = tokens_of(self.encoder.backbone, reduction, view).astype(np.float16)
        if path:
            with disk_space_for(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                np.savez(path, tokens=tokens)
        return tokens.astype(np.float32)


def tokens_of(backbone: Backbone, reduction: Any, view: np.ndarray) -> np.ndarray:
    """One view's tokens, through the reduction if there is one."""
    return np.asarray(_encoded(backbone.tree, reduction, view[None]))[0]


def _square(transforms: np.ndarray) -> np.ndarray:
    return np.concatenate([transforms, np.tile([0, 0, 1], (len(transforms), 1, 1))], 1)
