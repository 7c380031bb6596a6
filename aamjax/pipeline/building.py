"""One run of a recipe: from surveyed objects to crops, shapes, a model and its provenance."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from aamjax import __version__
from aamjax.construction import loop, recipes
from aamjax.construction.finishing import Seen, with_search
from aamjax.construction.models import final_confidence, final_models, final_weights
from aamjax.construction.population import Population, Viewer, frames_of
from aamjax.construction.recipe import Recipe
from aamjax.construction.sizing import sized_for
from aamjax.construction.state import Context, Observer, State
from aamjax.construction.survey import Supervision, Survey
from aamjax.construction.validation import held_out
from aamjax.errors import InputError
from aamjax.io.checkpoint import Checkpoint
from aamjax.io.crops import store_crops
from aamjax.io.fingerprint import fingerprint
from aamjax.model import About, Model, Verdict
from aamjax.numerics import by_rows
from aamjax.pipeline.crop_set import CropSet, as_grey
from aamjax.pipeline.encoding import Encoding
from aamjax.pipeline.fits import Fits, judged
from aamjax.pipeline.judging import Run, judged_model, rated_as_found
from aamjax.pipeline.labels import LabelCheck
from aamjax.pipeline.showing import shown_to
from aamjax.placement import Crop, to_crop, to_image, windows_of
from aamjax.regression.framing import framed
from aamjax.runtime.devices import from_leader, joined, own_share
from aamjax.runtime.progress import progress_bar
from aamjax.shape.procrustes import size

_log = logging.getLogger("aamjax")
_FEWEST_IMAGES = 2
_TURN_BELOW = 0.5


class Construction(NamedTuple):
    """What `construct` found.

    Attributes:
        model: The final pair of models. Its ``about`` has the cross-validated errors.
        fits: The landmarks of the images that were given.
        mean_image: The mean of their crops.
        start: The starting shape on that picture, by which the placement can be checked.
    """

    model: Model
    fits: Fits
    mean_image: np.ndarray
    start: np.ndarray

    @property
    def verdict(self) -> Verdict:
        """Whether the run ``worked``, and a ``text`` that says how well, or why not."""
        assert self.model.about.verdict is not None
        return self.model.about.verdict


class Job(NamedTuple):
    """The arguments of `construct`, checked. Its fits are those of the first ``given`` objects."""

    known: Supervision
    given: int
    recipe: Recipe
    seed: int
    point_names: tuple[str, ...]
    checkpoint: Path | None
    observe: Observer | None
    progress: bool
    channels: int | None = None
    """If the images are kept as floats, how many they have."""
    check: LabelCheck = LabelCheck("", {}, np.zeros(0, int))
    encoding: Encoding | None = None


class _Cut(NamedTuple):
    """The population; and each object's crop's map, whether it is used, and its image's size."""

    population: Population
    transforms: np.ndarray
    usable: np.ndarray
    sizes: np.ndarray
    mean_image: np.ndarray


def build(job: Job, surveyed: Survey, viewer: Viewer) -> Construction:
    """Run the job's recipe, from its checkpoint if there is one."""
    known, count, shapes = job.known, job.given, surveyed.shapes
    pixels, pixel_bytes = float(np.median(size(shapes))), 4 * (job.channels or 0) or 1
    recipe = sized_for(job.recipe.settled(surveyed.maps), pixels, len(shapes), pixel_bytes)
    population, transforms, usable, sizes, mean_image = _cut(job, surveyed, recipe, shapes)

    def in_images(found: np.ndarray) -> np.ndarray:
        placed = shapes.copy()
        placed[usable] = to_image(transforms[usable], found)
        placed[known.rows] = known.shapes[: len(known.rows)]
        return placed

    def observe(kind: str, found: np.ndarray) -> None:
        if job.observe:
            job.observe(kind, in_images(found)[:count])

    first = State.first(to_crop(transforms, shapes)[usable], population.labelled)
    context = loop.context_of(population, recipe, job.seed, observe)
    with progress_bar("Building", 1.000001, job.progress) as bar:
        context = replace(context, advance=(progress := loop.Progress(context, bar.update)))
        state = _found(job, context, first, progress)
        weights = final_weights(context, state) * ~surveyed.undecided[usable]
        cascade, levels, guesses = final_models(context, state, weights, recipe.cascade)
        judge, evidence = final_confidence(context, state, weights)
        model = Model(
            np.asarray(population.shape_model.mean),
            cascade,
            levels,
            judge,
            population.crop,
            surveyed.placement,
            known.uses_boxes,
            _TURN_BELOW * recipe.either_way,
            surveyed.symmetric,
        )
        placed = to_image(transforms[usable], state.shapes)
        rows, encoder = np.flatnonzero(usable), job.encoding and job.encoding.encoder
        seen = Seen(viewer, rows, placed, known.boxes[usable], surveyed.framing, encoder)
        example_of = np.zeros(len(known.images), int)
        example_of[known.rows] = np.arange(len(known.rows))
        example_of = example_of[rows]
        folds = held_out(context, job.check.subjects[example_of[population.labelled]])
        model, *unseen = with_search(model, context, state, weights, seen, folds)
    _report_caps(model, recipe)
    model = replace(model, about=_about(job, surveyed, population, state))
    with progress_bar("Validating", 1.000001, job.progress) as bar:
        latest, pairs = state._replace(guesses=guesses), list(zip(folds, unseen, strict=True))
        run = Run(context, latest, weights, surveyed, seen, evidence, example_of, pairs)
        model = judged_model(model, run, known, job.check, bar.update)

    # Objects that were left out get any other's evidence, and their statuses overrule it.
    shapes, labelled = in_images(state.shapes), np.isin(np.arange(len(shapes)), known.rows)
    rating = rated_as_found(model, evidence, ~population.labelled)
    rating, evidence = jax.tree.map(lambda x: x[np.cumsum(usable) - 1], (rating, evidence))
    fits = judged(np.nan_to_num(shapes), rating, evidence, sizes, ~usable, transforms)
    assert fits.errors is not None
    fits.shapes[labelled], fits.status[labelled] = shapes[labelled], "labelled"
    fits.confidence[labelled], fits.errors[labelled] = 1.0, np.nan
    fits, start = jax.tree.map(lambda x: x[:count], fits), np.median(population.starts[:500], 0)
    return Construction(model, fits, mean_image, start)


def _found(job: Job, context: Context, state: State, progress: loop.Progress) -> State:
    """The state after every stage, each of which is kept in the checkpoint."""
    population, recipe = context.population, context.recipe
    inputs = (population.crops.identities, population.starts, population.labelled, state.shapes)
    models = (
        population.shape_model,
        population.partners,
        job.encoding and job.encoding.encoder.reduction,
    )
    key = fingerprint(inputs, models, recipe, job.seed)
    checkpoint = Checkpoint(job.checkpoint, key, recipe)
    _same_everywhere(fingerprint(population.labelled, recipe, job.seed))
    state = checkpoint.load() or state
    progress.reach(state.stage)
    for state in loop.run(context, state):  # noqa: B020
        checkpoint.save(state)
        progress.reach(state.stage)
    return state


def _cut(job: Job, surveyed: Survey, recipe: Recipe, shapes: np.ndarray) -> _Cut:
    known, mean = job.known, np.asarray(surveyed.shape_model.mean)
    crop = Crop.around(
        mean, recipe.resolution, job.channels or (3 if recipe.colour else 1), bool(job.channels)
    )
    transforms, own = crop.transforms(mean, shapes), own_share(len(shapes))
    images = [known.images[row] for row in np.flatnonzero(own).tolist()]
    with progress_bar("Reading", len(images), job.progress) as bar:
        crops, usable, sizes = store_crops(crop, images, transforms[own], bar.update)
    usable, sizes = joined((usable, sizes), own, len(shapes))
    shown = job.encoding and shown_to(
        job.encoding,
        known,
        np.flatnonzero(usable),
        crop,
        transforms[usable],
        bool(surveyed.symmetry),
    )
    population = Population(
        CropSet(crops, own[usable], shown),
        to_crop(transforms, surveyed.starts)[usable],
        np.isin(np.arange(len(shapes)), known.rows)[usable],
        surveyed.shape_model,
        crop,
        frames_of(surveyed.shape_model, crop),
        surveyed.symmetry.partners if surveyed.symmetry else None,
        to_crop(crop.transforms(mean, surveyed.examples), surveyed.examples),
        surveyed.guessed,
    )
    if framing := surveyed.framing:
        windows = windows_of(transforms, sizes)[usable]
        population = replace(
            population, framed=lambda x: np.asarray(by_rows(framed, framing, x, windows))
        )
    if len(np.unique(population.crops.identities)) < _FEWEST_IMAGES:
        raise InputError(
            f"A model needs at least {_FEWEST_IMAGES} different images that can be read and show "
            "something in their boxes. Add images, or check the boxes."
        )
    sample = crops[:: 1 + len(crops) // 500]
    mean_image = (sample.sum(0, np.float32)[None] / max(len(sample), 1)).astype(crops.dtype)
    return _Cut(population, transforms, usable, sizes, as_grey(mean_image)[0, 0])


def _same_everywhere(key: str) -> None:
    if from_leader(key.encode()) != key.encode():
        raise InputError("The processes have different inputs or flags. Give all of them the same.")


def _report_caps(model: Model, recipe: Recipe) -> None:
    level, plan = model.levels[-1], recipe.levels[-1]
    for what, kept, planned in (
        ("appearance components", len(level.appearance.basis), plan.components),
        ("shape modes", len(level.shape_model.modes), plan.modes),
    ):
        if kept < planned:
            _log.info(
                "The data supports %d %s, so the %d asked for were capped.", kept, what, planned
            )


def _about(job: Job, surveyed: Survey, population: Population, state: State) -> About:
    return About(
        recipes.name_of(job.recipe),
        job.seed,
        __version__,
        len(population),
        int(population.labelled.sum()),
        len(surveyed.examples),
        surveyed.origin,
        job.point_names,
        state.rounds,
    )
