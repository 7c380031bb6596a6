"""A construction's backbone: learning its encoder, and showing it the population."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from aamjax.backbones.encoder import Backbone, Encoder, view_for
from aamjax.batching import in_threads
from aamjax.construction.maps import principal
from aamjax.construction.survey import Supervision, Survey
from aamjax.errors import InputError
from aamjax.io.crops import cut_crops
from aamjax.io.images import ImageSource
from aamjax.pipeline.encoding import Encoding, tokens_of
from aamjax.placement import Crop
from aamjax.samples import some_of
from aamjax.warp.sampling import Tokens

_COMPONENTS = 128
_FOR_COMPONENTS, _FEWEST = 20, 10  # Objects whose tokens give them.
_LABELLED_VIEWS, _MOST_COPIES = 60, 24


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


def shown_to(
    encoding: Encoding,
    known: Supervision,
    rows: np.ndarray,
    crop: Crop,
    transforms: np.ndarray,
    symmetric: bool,
) -> Shown:
    """Some objects, whose crops have these maps to their images."""
    images = [known.images[row] for row in rows.tolist()]
    return Shown(encoding, crop, images, transforms, np.isin(rows, known.rows), symmetric, rows)


def learn_encoder(
    backbone: Backbone, mean: np.ndarray, images: Sequence[ImageSource], shapes: np.ndarray
) -> Encoder:
    """With the principal components of the tokens around these shapes."""
    view = view_for(backbone, mean)
    views, _ = cut_crops(view, images, view.transforms(mean, shapes), quiet=True)
    tokens = np.stack(list(in_threads(lambda x: tokens_of(backbone, None, x), views)))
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
