"""Checking labels against each other, before anything is learned from them."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from aamjax.checks import as_shapes
from aamjax.construction.label_looks import Looking
from aamjax.construction.label_order import disorders
from aamjax.io.images import ImageSource, as_images
from aamjax.pipeline.crop_set import picture_viewer
from aamjax.pipeline.fits import whole_image_boxes
from aamjax.shape.learning import learn_shape_model

_FOR_A_READING, _FOR_OUTLIERS = 3, 6
_LARGEST_SUBJECT = 0.5


class LabelCheck(NamedTuple):
    """What `check_labels` found.

    Attributes:
        misreading: What all the labels seem to do, such as count y from the bottom; or nothing.
        suspects: The rows of those that differ from the rest, and how.
        subjects: A number for each. Near copies of a picture share one, as a folder's frames do.
    """

    misreading: str
    suspects: dict[int, str]
    subjects: np.ndarray


def check_labels(
    images: Sequence[ImageSource],
    shapes: ArrayLike,
    point_names: Sequence[str] = (),
    floats: bool = False,
) -> LabelCheck:
    """Find labels with two landmarks swapped, in reverse order, or on the wrong image.

    That takes six labels. With three, it finds a wrong scale or axis that they all share.
    With ``floats``, every channel of an array counts, as for a recipe that keeps them.
    """
    count = len(images := list(as_images(images)))  # Rows of one array need their own identities.
    model, completed, _ = learn_shape_model(as_shapes(shapes, "labelled shapes", count))
    mean, sides = np.asarray(model.mean), whole_image_boxes(images)[:, 2:] + 0.5
    suspects: dict[int, str] = {}
    if count >= _FOR_OUTLIERS:
        suspects = disorders(mean, completed, [*point_names] or [*map(str, range(len(mean)))])
    if len(rows := np.flatnonzero(sides.min(1) > 1)) < _FOR_A_READING:
        return LabelCheck("", suspects, np.arange(count))

    looking = Looking(mean, picture_viewer(images, floats).cut, rows)
    misreading = looking.misreading(completed[rows], sides[rows])
    strays, twins = looking.compared(completed[rows])
    if len(rows) >= _FOR_OUTLIERS and not misreading:
        suspects = dict.fromkeys(rows[strays].tolist(), "it may be of another image") | suspects
    return LabelCheck(
        misreading, dict(sorted(suspects.items())), _subjects(images, [rows[x] for x in twins])
    )


def _subjects(images: Sequence[ImageSource], twins: list[np.ndarray]) -> np.ndarray:
    """Groups by folder, by likeness, or by file: the widest that leave something to learn from."""
    paths = [
        Path(x) if isinstance(x, str | os.PathLike) else Path(str(id(x)), "array") for x in images
    ]
    files, folders = (_sharing(x) for x in (paths, [path.parent for path in paths]))
    for links in ([folders, twins[0]], [folders], *([files, x] for x in twins), [files]):
        pairs = np.concatenate(links)
        graph = coo_array((np.ones(len(pairs)), pairs.T), (len(paths),) * 2)
        subjects = connected_components(graph, directed=False)[1]
        if np.bincount(subjects).max() <= _LARGEST_SUBJECT * len(paths):
            return subjects
    return np.arange(len(paths))


def _sharing(keys: list[Path]) -> np.ndarray:
    """Pairs of each row and the first that has the same key."""
    first: dict[Path, int] = {}
    return np.array([(row, first.setdefault(key, row)) for row, key in enumerate(keys)])
