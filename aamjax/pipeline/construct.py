"""Building a model: from boxes and example shapes, or from labelled images."""

import logging
import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
from numpy.typing import ArrayLike

from aamjax.backbones.encoder import Backbone
from aamjax.construction import recipes
from aamjax.construction.recipe import Recipe
from aamjax.construction.state import Observer
from aamjax.construction.survey import Supervision, survey
from aamjax.errors import FailedRun, InputError
from aamjax.io.datasets import Labelled
from aamjax.io.images import ImageSource, as_images, float_channels
from aamjax.io.weights import load_backbone
from aamjax.model import EVERY_FIT, Model
from aamjax.numerics import with_rows
from aamjax.pipeline.batches import Batches, fitter_for
from aamjax.pipeline.building import Construction, Job, build
from aamjax.pipeline.crop_set import viewer_of
from aamjax.pipeline.fits import Fits
from aamjax.pipeline.labels import LabelCheck, check_labels
from aamjax.pipeline.retrying import retried
from aamjax.pipeline.searching import searched
from aamjax.pipeline.showing import encoding_for
from aamjax.pipeline.starts import Regions, searched_for
from aamjax.pipeline.supervision import supervise
from aamjax.runtime.devices import shared_out

_log = logging.getLogger("aamjax")
_SURE = 0.9
_NAMED = 30


def construct(
    images: Sequence[ImageSource],
    shapes: ArrayLike | None = None,
    boxes: ArrayLike | None = None,
    *,
    shape_boxes: ArrayLike | None = None,
    labelled: Labelled | None = None,
    placement: Sequence[float] | None = None,
    recipe: Recipe | None = None,
    preset: str = "default",
    backbone: Backbone | str | Path | None = None,
    seed: int = 0,
    point_names: Sequence[str] = (),
    checkpoint: str | Path | None = None,
    observe: Observer | None = None,
    progress: bool = False,
) -> Construction:
    """Learn a model, and every image's landmarks, from images that nobody annotated.

    Args:
        images: Arrays or file names, of any sizes. Repeat an image for each object in it.
        shapes: (examples, points, 2): example shapes, from any images. NaN marks a missing point.
            3D ones, (sets, points, 3), are first given to `project_shapes`.
        boxes: (objects, 4): x_min, y_min, x_max, y_max. Without them, each image has one object.
        shape_boxes: The examples' own boxes, which teach where a shape sits in its box.
        labelled: Images with landmarks, which anchor the model and can stand in for ``shapes``.
        placement: Left, top, right and bottom of a shape, as fractions of its box.
        recipe: The stages, and the models to build, in place of a preset's.
        preset: ``default``, or the slower ``accurate``.
        backbone: Pretrained features for the response maps, or what `load_backbone` takes.
        seed: The same seed gives the same result.
        point_names: The landmarks' names, which the model keeps.
        checkpoint: A file for the state after each stage. The same call continues from it.
            Delete it once the results are saved.
        observe: Called after each round with its kind and the images' current shapes.
        progress: Show progress bars.
    """
    count, recipe = len(as_images(images)), recipes.chosen(recipe, preset)
    known = supervise(images, boxes, shapes, shape_boxes, labelled, placement, boxes is not None)
    path = None if checkpoint is None else Path(checkpoint)
    return _constructed(
        Job(known, count, recipe, seed, tuple(point_names), path, observe, progress), backbone
    )


def train(
    images: Sequence[ImageSource],
    shapes: ArrayLike,
    boxes: ArrayLike | None = None,
    *,
    recipe: Recipe | None = None,
    preset: str = "default",
    backbone: Backbone | str | Path | None = None,
    seed: int = 0,
    point_names: Sequence[str] = (),
    progress: bool = False,
) -> Model:
    """The models that `construct` builds, from images whose landmarks are known."""
    labelled, recipe = Labelled(images, shapes, boxes), recipes.chosen(recipe, preset)  # type: ignore[arg-type]
    known = supervise([], None, None, None, labelled, None, boxes is not None)
    job = Job(known, 0, recipe, seed, tuple(point_names), None, None, progress)
    return _constructed(job, backbone).model


def _constructed(job: Job, backbone: Backbone | str | Path | None) -> Construction:
    if job.seed < 0:
        raise InputError(f"The seed must not be negative, but is {job.seed}.")
    if len(job.point_names) not in (0, points := job.known.shapes.shape[1]):
        raise InputError(f"There are {len(job.point_names)} point names for {points} points.")
    if channels := float_channels(job.known.images[0], job.recipe.keeps_floats):
        # Flipping a map of features does not give the features of the flipped picture.
        plain = replace(job.recipe, mirror=False, either_way=False, search=None)
        job = job._replace(channels=channels, recipe=plain)
    if backbone is not None and not job.recipe.search:
        raise InputError(
            "A backbone serves the search, which the paper's recipe and float arrays lack."
        )
    backbone = load_backbone(backbone) if isinstance(backbone, str | os.PathLike) else backbone
    known, viewer = job.known, viewer_of(job.known.images, job.channels)
    if len(known.rows):
        job = job._replace(check=_checked(job))
    surveyed = survey(known, viewer, job.recipe, job.seed)
    with encoding_for(backbone, known, surveyed, job.checkpoint) as encoding:
        job = job._replace(encoding=encoding)
        if job.recipe.search and len(known.rows):
            surveyed = searched(job, surveyed, viewer)
        built = _with_second_tries(build(job, surveyed, viewer), known, surveyed.undecided)
    if not built.verdict.worked:
        warnings.warn(built.verdict.text, FailedRun, stacklevel=3)
    return built


def _checked(job: Job) -> LabelCheck:
    images = [job.known.images[row] for row in job.known.rows.tolist()]
    check = check_labels(
        images, job.known.shapes[: len(images)], job.point_names, bool(job.channels)
    )
    for row, fault in list(check.suspects.items())[:_NAMED]:
        name = images[row] if isinstance(images[row], str | os.PathLike) else f"image {row}"
        _log.warning("Check the label of %s: %s.", name, fault)
    if len(check.suspects) > _NAMED:
        _log.warning(
            "%d more labels are odd. aamjax report shows them.", len(check.suspects) - _NAMED
        )
    return check


def _with_second_tries(
    built: Construction, known: Supervision, undecided: np.ndarray
) -> Construction:
    """The finished model looks again for the undecided objects, and for the doubtful.

    It has not learned from the first kind, so its search can judge their shapes beside its own.
    """
    model, fits = built.model, built.fits
    found, undecided = np.isin(fits.status, ("ok", "doubtful")), undecided[: len(fits.shapes)]
    below = _SURE if model.search and model.search.always else min(model.turn_below, _SURE)
    doubtful = ~undecided & (fits.recognition < below) & bool(model.turn_below)
    if not (found & (undecided | doubtful)).any():
        return built
    batches = Batches(model, fitter_for(model, None), len(known.images))

    def objects(rows: np.ndarray) -> tuple[list[ImageSource], Regions]:
        images = [known.images[row] for row in rows.tolist()]
        return images, Regions(known.boxes[rows], known.uses_boxes)

    def afresh(rows: np.ndarray) -> Fits:
        images, regions = objects(rows)
        starts = searched_for(model, images, regions, guesses=built.fits.shapes[rows]).shapes
        return retried(batches, batches.once(images, starts), images, regions, model.turn_below)

    def again(rows: np.ndarray) -> Fits:
        own = jax.tree.map(lambda x: x[rows], built.fits)
        return retried(batches, own, *objects(rows), EVERY_FIT)

    for chosen, second_try in (undecided, afresh), (doubtful, again):
        if len(rows := np.flatnonzero(found & chosen)):
            fits = with_rows(fits, rows, shared_out(second_try, rows))
    return built._replace(fits=fits)
