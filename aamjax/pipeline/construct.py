"""Building a model: from boxes and example shapes, or from labelled images."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
from numpy.typing import ArrayLike

from aamjax.construction import recipes
from aamjax.construction.recipe import Recipe
from aamjax.construction.state import Observer
from aamjax.construction.survey import Supervision, Survey, survey
from aamjax.errors import InputError
from aamjax.fitting.fitter import make_fitter
from aamjax.io.datasets import Labelled
from aamjax.io.images import PICTURE_CHANNELS, ImageSource, as_images, channels_of
from aamjax.model import Model
from aamjax.numerics import with_rows
from aamjax.pipeline.building import Construction, Job, build
from aamjax.pipeline.crop_set import viewer_of
from aamjax.pipeline.fit import Batches, Starts
from aamjax.pipeline.locating import located
from aamjax.pipeline.supervision import supervise
from aamjax.runtime.devices import batch_size

_log = logging.getLogger("aamjax")
_SURE = 0.9
_FEW = 0.02
_MANY = 0.05  # So many merely likely flips are no accident.
_ATTEMPTS = 3
_ALWAYS = 2.0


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
        boxes: (objects, 4): x_min, y_min, x_max, y_max. Without them, each image has one object,
            which is searched for if the labelled ones lie in many places.
        shape_boxes: The examples' own boxes, which teach where a shape sits in its box.
        labelled: Images with landmarks, which anchor the model and can stand in for ``shapes``.
        placement: Left, top, right and bottom of a shape, as fractions of its box.
        recipe: The stages, and the models to build, in place of a preset's.
        preset: ``default``, or the slower ``accurate``.
        seed: The same seed gives the same result.
        point_names: The landmarks' names, which the model keeps.
        checkpoint: A file for the state after each stage. The same call continues from it.
            Delete it, and any with a number after its name, once the results are saved.
        observe: Called after each round with its kind and the images' current shapes.
        progress: Show progress bars.
    """
    count, recipe = len(as_images(images)), recipes.chosen(recipe, preset)
    known = supervise(images, boxes, shapes, shape_boxes, labelled, placement, boxes is not None)
    path = None if checkpoint is None else Path(checkpoint)
    return _constructed(
        Job(known, count, recipe, seed, tuple(point_names), path, observe, progress)
    )


def train(
    images: Sequence[ImageSource],
    shapes: ArrayLike,
    boxes: ArrayLike | None = None,
    *,
    recipe: Recipe | None = None,
    preset: str = "default",
    seed: int = 0,
    point_names: Sequence[str] = (),
    progress: bool = False,
) -> Model:
    """The models that `construct` builds, from images whose landmarks are known."""
    labelled, recipe = Labelled(images, shapes, boxes), recipes.chosen(recipe, preset)  # type: ignore[arg-type]
    known = supervise([], None, None, None, labelled, None, boxes is not None)
    return _constructed(Job(known, 0, recipe, seed, tuple(point_names), None, None, progress)).model


def checkpoints(path: Path) -> list[Path]:
    """The files of one job: a model that is built again has one for each attempt."""
    return [Path(f"{path}{attempt or ''}") for attempt in range(_ATTEMPTS)]


def _constructed(job: Job) -> Construction:
    """Build; and again, if the model then finds that more than a few objects face another way."""
    if job.seed < 0:
        raise InputError(f"The seed must not be negative, but is {job.seed}.")
    if len(job.point_names) not in (0, points := job.known.shapes.shape[1]):
        raise InputError(f"There are {len(job.point_names)} point names for {points} points.")
    if (channels := channels_of(job.known.images[0])) > PICTURE_CHANNELS or job.recipe.keeps_floats:
        # Flipping a map of features does not give the features of the flipped picture.
        job = job._replace(
            channels=channels, recipe=replace(job.recipe, mirror=False, either_way=False)
        )
    known, viewer = job.known, viewer_of(job.known.images, job.channels)
    surveyed = survey(known, viewer, job.recipe, job.seed)
    if job.recipe.locator and not (known.uses_boxes or known.placement or job.channels):
        surveyed = located(job.recipe.locator, known, surveyed, viewer, job.seed, job.progress)
    paths: Sequence[Path | None] = (
        checkpoints(job.checkpoint) if job.checkpoint else [None] * _ATTEMPTS
    )
    for attempt, path in enumerate(paths, 1):
        built = build(job._replace(checkpoint=path), surveyed)
        built, ways = _ways_found(built, job.known, surveyed)
        changed = np.count_nonzero(ways != surveyed.ways)
        surveyed = surveyed._replace(ways=ways, mixed=True)
        if changed <= max(_FEW * job.given, 1) or attempt == _ATTEMPTS:
            break
        _log.info("%d more objects face another way, so the model is built again.", changed)

    sure = np.ones(len(ways), bool)
    sure[: job.given] = built.fits.confidence > _SURE
    turned = np.count_nonzero(sure & (ways > 0))
    if turned:
        _log.info("%d objects are mirrored or half-turned.", turned)
    if job.recipe.either_way and turned > _FEW * len(ways):
        built = built._replace(model=replace(built.model, turn_below=_ALWAYS))
    return built


def _ways_found(
    built: Construction, known: Supervision, surveyed: Survey
) -> tuple[Construction, np.ndarray]:
    """Fit doubtful objects from their other starts. Those that do better so get that fit."""
    model, fits, ways = built.model, built.fits, surveyed.ways.copy()
    below = model.turn_below if model.locator else _ALWAYS if surveyed.mixed else _SURE
    rows = np.flatnonzero((fits.confidence < below) & (fits.status == "ok"))
    # A symmetric object could only be upside down, which a poor model suspects far too often.
    if model.turn_below and len(rows) and (surveyed.mixed or model.locator or not model.symmetric):
        starts = Starts(surveyed.starts(known), known.boxes, surveyed.found)
        fitting = Batches(model, make_fitter(model), batch_size(), _ALWAYS)

        def prepared(some: np.ndarray) -> tuple[list[ImageSource], Starts]:
            images = [known.images[row] for row in some.tolist()]
            return images, jax.tree.map(lambda leaf: leaf[some], starts)

        again, flips = fitting.shared(rows, prepared)
        if not model.locator:
            if not surveyed.mixed and np.count_nonzero(flips) <= max(_MANY * len(fits.shapes), 2):
                flips *= (again.confidence > _SURE) * (fits.confidence[rows] < model.turn_below)
            ways[rows] ^= flips
        fits = with_rows(fits, rows[flips > 0], again, flips > 0)
    return built._replace(fits=fits), ways
