"""One run of a recipe: from surveyed objects to crops, shapes, a model and its provenance."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aamjax import __version__
from aamjax.api.objects import Fits, judged
from aamjax.api.progress import progress_bar
from aamjax.api.supervision import Supervision
from aamjax.api.survey import Survey
from aamjax.api.validation import cross_validated
from aamjax.batching import Batched
from aamjax.confidence import confidence, doubt
from aamjax.construction import recipes
from aamjax.construction.loop import Builder, Observer, State
from aamjax.construction.population import Population, for_each
from aamjax.construction.reference import learn_reference
from aamjax.construction.sizing import sized_for
from aamjax.construction.stages import Recipe
from aamjax.devices import from_leader, joined, own_share
from aamjax.errors import InputError
from aamjax.io.checkpoint import Checkpoint
from aamjax.io.crops import store_crops
from aamjax.io.fingerprint import fingerprint
from aamjax.metrics import point_errors
from aamjax.model import About, Model
from aamjax.placement import Crop, to_crop, to_image
from aamjax.procrustes import size

_log = logging.getLogger("aamjax")
_FEWEST_IMAGES = 2
_TURN_BELOW = 0.5

_doubt = Batched(doubt, shared=1)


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


class _Cut(NamedTuple):
    """The population; and each object's crop's map, whether it is used, and its image's size."""

    population: Population
    transforms: np.ndarray
    usable: np.ndarray
    sizes: np.ndarray


def build(job: Job, surveyed: Survey) -> Construction:
    """Run the job's recipe, from its checkpoint if there is one."""
    known, count = job.known, job.given
    shapes = surveyed.starts(known)
    shapes[known.rows] = surveyed.examples[: len(known.rows)]
    recipe = sized_for(job.recipe, float(np.median(size(shapes))), len(shapes))
    population, transforms, usable, sizes = _cut(job, surveyed, recipe, shapes)

    def in_images(found: np.ndarray) -> np.ndarray:
        placed = shapes.copy()
        placed[usable] = to_image(transforms[usable], found)
        placed[known.rows] = known.shapes[: len(known.rows)]
        return placed

    def observe(kind: str, found: np.ndarray) -> None:
        if job.observe:
            job.observe(kind, in_images(found)[:count])

    state = State.first(to_crop(transforms, shapes)[usable], population.labelled)
    inputs = (population.identities, population.starts, population.labelled, state.shapes)
    key = fingerprint(inputs, population.shape_model, population.partners, recipe, job.seed)
    checkpoint = Checkpoint(job.checkpoint, key, recipe)
    _same_everywhere(fingerprint(population.labelled, recipe, job.seed))
    with progress_bar("Building", 1.000001, job.progress) as bar:
        builder = Builder(population, recipe, job.seed, bar.update, observe)
        state = checkpoint.load() or state
        for state in builder.run(state):  # noqa: B020
            checkpoint.save(state)
        weights = builder.final_weights(state)
        cascade, levels = builder.final_models(state, weights, recipe.cascade)
        frame = (cascade or levels)[-1].frame
        reference, likeness = learn_reference(population, frame, state.shapes, weights > 0)
    model = Model(
        np.asarray(population.shape_model.mean),
        cascade,
        levels,
        reference,
        population.crop,
        surveyed.placement,
        known.uses_boxes,
        _TURN_BELOW * recipe.either_way,
        surveyed.symmetric,
    )
    example_of = np.zeros(len(shapes), int)
    example_of[known.rows] = np.arange(len(known.rows))
    unseen = np.full_like(shapes, np.nan)
    found = cross_validated(
        model,
        population,
        state,
        weights,
        surveyed,
        example_of[usable],
        recipe,
        job.seed,
        job.progress,
    )
    unseen[usable] = to_image(transforms[usable], found)
    _report_caps(model, recipe)

    shapes, labelled = in_images(state.shapes), np.isin(np.arange(count), known.rows)
    sure = np.zeros(len(shapes))
    regressed = any(done.kind == "discriminative" for done in state.rounds)
    pair = (state.unsearched, state.shapes)
    against = for_each(_doubt, population.shape_model, *pair) if regressed else None
    sure[usable] = confidence(reference, likeness, against)
    fits = judged(
        shapes[:count].copy(), sure[:count], sizes[:count], ~usable[:count], transforms[:count]
    )
    fits.shapes[labelled], fits.status[labelled] = shapes[:count][labelled], "labelled"
    fits.confidence[labelled] = 1.0
    about = _about(job, surveyed, population, state, unseen[known.rows])
    sample = population.crops[:: 1 + len(population.crops) // 500]
    mean_image = sample.mean((0, 1)) if len(sample) else np.zeros(sample.shape[2:])
    start = np.median(population.starts[:500], 0)
    return Construction(replace(model, about=about), fits, mean_image.astype(np.uint8), start)


def _cut(job: Job, surveyed: Survey, recipe: Recipe, shapes: np.ndarray) -> _Cut:
    known, mean = job.known, np.asarray(surveyed.shape_model.mean)
    crop = Crop.around(mean, recipe.resolution, 3 if recipe.colour else 1)
    transforms, own = crop.transforms(mean, shapes), own_share(len(shapes))
    images = [known.images[row] for row in np.flatnonzero(own).tolist()]
    with progress_bar("Reading", len(images), job.progress) as bar:
        crops, usable, sizes = store_crops(crop, images, transforms[own], bar.update)
    usable, sizes = joined((usable, sizes), own, len(shapes))
    population = Population(
        crops,
        to_crop(transforms, surveyed.starts(known))[usable],
        np.isin(np.arange(len(shapes)), known.rows)[usable],
        surveyed.shape_model,
        crop,
        surveyed.symmetry.partners if surveyed.symmetry else None,
        own[usable],
        to_crop(crop.transforms(mean, surveyed.examples), surveyed.examples),
    )
    if len(np.unique(population.identities)) < _FEWEST_IMAGES:
        raise InputError(
            f"A model needs at least {_FEWEST_IMAGES} different images that can be read and show "
            "something in their boxes. Add images, or check the boxes."
        )
    return _Cut(population, transforms, usable, sizes)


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


def _about(
    job: Job, surveyed: Survey, population: Population, state: State, unseen: np.ndarray
) -> About:
    about = About(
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
    scored = ~np.isnan(unseen).any((1, 2))
    if not scored.any():
        return about
    fits, labels = unseen[scored], job.known.shapes[: len(unseen)][scored]
    pixels = np.ma.masked_invalid(np.linalg.norm(fits - labels, axis=-1)).mean(0)
    error = float(point_errors(fits, labels).mean())
    return about._replace(point_errors=tuple(pixels.tolist()), error=error)
