"""Showing objects to a backbone. During a construction, each view's tokens are kept on disk."""

import contextlib
import hashlib
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from aamjax.backbones.encoder import Backbone, Encoder, encode, view_for
from aamjax.batching import Batched, in_threads
from aamjax.construction.maps import principal
from aamjax.construction.survey import Supervision, Survey
from aamjax.errors import InputError
from aamjax.io.crops import cut_crops
from aamjax.io.files import disk_space_for
from aamjax.io.images import ImageSource, rescaling
from aamjax.placement import Crop, affine
from aamjax.samples import some_of
from aamjax.warp.sampling import Tokens

_COMPONENTS = 128
_FOR_COMPONENTS, _FEWEST = 20, 10  # Objects whose tokens give them.
_LABELLED_VIEWS, _MOST_COPIES = 60, 24
_SHIFT, _SCALE, _TURN = 0.05, 0.08, 0.12

_encoded = Batched(encode, shared=2)


class Encoding(NamedTuple):
    """An encoder, and the folder, if any, where its tokens are kept."""

    encoder: Encoder
    folder: Path | None = None

    def shown(
        self,
        known: Supervision,
        rows: np.ndarray,
        crop: Crop,
        transforms: np.ndarray,
        symmetric: bool,
    ) -> "Shown":
        """Some objects, whose crops have these maps to their images."""
        images = [known.images[row] for row in rows.tolist()]
        return Shown(self, crop, images, transforms, np.isin(rows, known.rows), symmetric, rows)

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
        tokens = _run(self.encoder.backbone, reduction, view).astype(np.float16)
        if path:
            with disk_space_for(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                np.savez(path, tokens=tokens)
        return tokens.astype(np.float32)


class Shown(NamedTuple):
    """A population's objects, as a backbone is shown them: the labelled ones in several copies.

    An object's copies are drawn from its entry in ``seeds``.
    """

    encoding: Encoding
    crop: Crop
    images: Sequence[ImageSource]
    transforms: np.ndarray
    labelled: np.ndarray
    symmetric: bool
    seeds: np.ndarray

    def tokens(self, rows: np.ndarray, copies: np.ndarray) -> list[Tokens]:
        """For each column of a batch's ``copies``. Rows past the last object are mirror images."""
        each = _LABELLED_VIEWS // max(self.labelled.sum(), 1) // (1 + self.symmetric)
        count = np.where(self.labelled[rows % len(self.images)], np.clip(each, 1, _MOST_COPIES), 1)
        wanted = rows[:, None] * _MOST_COPIES + copies % count[:, None]
        distinct, places = np.unique(wanted, return_inverse=True)
        mirrored, rows, copies = np.unravel_index(distinct, (2, len(self.images), _MOST_COPIES))
        flip = np.array([[-1, 0, self.crop.width - 1], [0, 1, 0], [0, 0, 1]])
        found = self.encoding.tokens(
            self.crop,
            [self.images[row] for row in rows.tolist()],
            self.transforms[rows] @ np.where(mirrored[:, None, None], flip, np.eye(3)),
            (self.seeds[rows] * _MOST_COPIES + copies) * (copies > 0),
        )
        return [Tokens(found.values[x], found.transform[x]) for x in places.T]


def learn_encoder(
    backbone: Backbone, mean: np.ndarray, images: Sequence[ImageSource], shapes: np.ndarray
) -> Encoder:
    """With the principal components of the tokens around these shapes."""
    view = view_for(backbone, mean)
    views, _ = cut_crops(view, images, view.transforms(mean, shapes), quiet=True)
    tokens = np.stack(list(in_threads(lambda x: _run(backbone, None, x), views)))
    wanted = (view.height // backbone.stride, view.width // backbone.stride)
    if tokens.shape[1:-1] != wanted or not np.isfinite(tokens).all():
        raise InputError(
            f"For a picture of {views.shape[1:]}, a backbone of stride {backbone.stride} must give "
            f"finite tokens of ({wanted[0]}, {wanted[1]}, channels). It gave {tokens.shape[1:]}."
        )
    return Encoder(principal(tokens.reshape(-1, tokens.shape[-1]), _COMPONENTS), view, backbone)


@contextlib.contextmanager
def encoding_for(
    backbone: Backbone | None, known: Supervision, surveyed: Survey, checkpoint: Path | None
) -> Iterator[Encoding | None]:
    """For one construction. Beside a checkpoint, its tokens outlast an interruption."""
    if backbone is None:
        yield None
        return
    rows = some_of(known.rows, _FOR_COMPONENTS)
    rows = np.union1d(rows, some_of(np.arange(len(known.images)), max(_FEWEST - len(rows), 0)))
    images, mean = [known.images[row] for row in rows.tolist()], surveyed.shape_model.mean
    encoder = learn_encoder(backbone, np.asarray(mean), images, surveyed.shapes[rows])
    if checkpoint is None:
        with tempfile.TemporaryDirectory() as folder:
            yield Encoding(encoder, Path(folder))
    else:
        yield Encoding(encoder, kept := Path(f"{checkpoint}.tokens{jax.process_index()}"))
        shutil.rmtree(kept, ignore_errors=True)


def _run(backbone: Backbone, reduction: Any, view: np.ndarray) -> np.ndarray:
    return np.asarray(_encoded(backbone.tree, reduction, view[None]))[0]


def _square(transforms: np.ndarray) -> np.ndarray:
    return np.concatenate([transforms, np.tile([0, 0, 1], (len(transforms), 1, 1))], 1)
