"""Before a construction: the labelled images teach a search, which finds the other objects."""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from aamjax.construction.agreement import distinct_ways
from aamjax.construction.locating import learn_locators
from aamjax.construction.loop import context_of
from aamjax.construction.maps import learn_responses
from aamjax.construction.population import Population, Viewer, frames_of
from aamjax.construction.survey import Survey
from aamjax.construction.trial import better_maps
from aamjax.model import Search
from aamjax.numerics import by_rows
from aamjax.pipeline.building import Job
from aamjax.pipeline.crop_set import held
from aamjax.pipeline.locating import Found, find, further_ways
from aamjax.pipeline.showing import shown_to
from aamjax.placement import Crop, is_flat, to_crop, to_image, windows_of
from aamjax.regression.framing import framed, learn_framing
from aamjax.regression.locator import sizes_for
from aamjax.runtime.devices import shared_out
from aamjax.runtime.progress import progress_bar
from aamjax.samples import some_of
from aamjax.shape.procrustes import misses, overlaid

_log = logging.getLogger("aamjax")
_FEWEST_FOR_A_TRIAL = 6
_ENOUGH_EXAMPLES = 20  # Fewer show too little of how the parts move.
_SAMPLE = 24
_GOOD = 0.75  # The quantile of all objects' scores that is a good one.
_DOUBTFUL = 0.35  # So far below a good score, an object is looked for the other ways round.
_FEW_LOST = 0.1  # More may be images of another kind, which the final models must learn.

_Finder = Callable[[np.ndarray, int], Found]


def searched(job: Job, surveyed: Survey, viewer: Viewer) -> Survey:
    """With the choice of maps or a cascade, and with the starts that their boxes have missed."""
    known, recipe, plan = job.known, job.recipe, job.recipe.search
    assert plan is not None
    mean, shapes = np.asarray(surveyed.shape_model.mean), surveyed.shapes.copy()

    def far(rows: np.ndarray, found: np.ndarray) -> np.ndarray:
        return misses(surveyed.starts[rows], overlaid(mean, found)) > plan.reach

    def with_starts() -> Survey:
        missed = far(np.arange(len(shapes)), shapes)[:, None, None]
        return surveyed._replace(starts=np.where(missed, overlaid(mean, shapes), surveyed.starts))

    population, examples, labels, transforms = _labelled(job, with_starts(), viewer)
    if not len(examples):
        return surveyed
    rows, context = known.rows[examples], context_of(population, recipe, job.seed)
    slack = plan.maps.slack * max(_ENOUGH_EXAMPLES / len(surveyed.examples), 1)
    wanted = replace(plan.maps, slack=slack)
    maps, framing = None if known.uses_boxes and not job.encoding else wanted, None
    sides = (known.boxes[:, 2:] - known.boxes[:, :2])[:, None]
    if len(np.unique(population.crops.identities)) >= _FEWEST_FOR_A_TRIAL:
        maps, fits = better_maps(context, wanted, labels, surveyed, examples, known.uses_boxes)
        if not known.uses_boxes:
            framing = learn_framing(
                *(to_image(transforms, x) / sides[rows] for x in (labels, fits))
            )
    _log.info("%s this object best.", "Response maps follow" if maps else "A cascade follows")

    undecided = surveyed.undecided.copy()
    if len(free := np.setdiff1d(np.arange(len(shapes)), known.rows)):
        rng, regions = context.rng, known.boxes[rows]
        everyone = [population.labelled]
        search = Search(
            learn_locators(plan.locator, mean, rows, shapes[rows], regions, everyone, viewer, rng)[
                0
            ],
            learn_responses(population, maps or wanted, labels, np.ones(len(rows)), rng),
        )
        finder, sample = _finder(job, search), some_of(free, _SAMPLE)
        first, scores = finder(sample, 0), np.full((len(sample), 4), -np.inf)
        scores[:, 0] = first.scores
        for way in further_ways(search.locator, surveyed.symmetric) * recipe.either_way:
            scores[:, way] = finder(sample, way).scores
        leads = {x: margin / 3 for x, margin in distinct_ways(scores).items()}
        top = scores[:, [0, *leads]].max(1)
        faced = [x for x in leads if (top > first.scores + leads[x])[scores[:, x] == top].any()]
        strays = far(sample, first.shapes).any() or far(rows, shapes[rows]).any()
        if maps or strays or faced:
            shapes[free], undecided[free] = _every_way(finder, free, leads, faced)
        if framing:
            windows = windows_of(np.eye(2, 3), sides[free, 0])
            shapes[free] = by_rows(framed, framing, shapes[free], windows)
    surveyed = with_starts()
    if not maps:  # A cascade's stages begin with rigid shapes.
        shapes[free] = surveyed.starts[free]
    return surveyed._replace(shapes=shapes, maps=maps, framing=framing, undecided=undecided)


def _labelled(
    job: Job, surveyed: Survey, viewer: Viewer
) -> tuple[Population, np.ndarray, np.ndarray, np.ndarray]:
    """Some readable labelled objects, and their examples' rows, labels and crops' maps."""
    assert job.recipe.search is not None
    model, examples = surveyed.shape_model, some_of(np.arange(len(job.known.rows)))
    mean, rows = np.asarray(model.mean), job.known.rows[examples]
    crop = Crop.around(mean, job.recipe.search.maps.resolution, 1)
    transforms = crop.transforms(mean, surveyed.shapes[rows])
    usable = ~is_flat(crops := viewer.cut(crop, rows, transforms))
    starts, labels = (
        to_crop(transforms, x[rows])[usable] for x in (surveyed.starts, surveyed.shapes)
    )
    partners, frames = (
        surveyed.symmetry.partners if surveyed.symmetry else None,
        frames_of(model, crop),
    )
    shown = job.encoding and shown_to(
        job.encoding, job.known, rows[usable], crop, transforms[usable], partners is not None
    )
    everyone = np.ones(len(labels), bool)
    return (
        Population(held(crops[usable], shown), starts, everyone, model, crop, frames, partners),
        examples[usable],
        labels,
        transforms[usable],
    )


def _finder(job: Job, search: Search) -> _Finder:
    """Each process searches its own share of the rows."""
    known = job.known
    sizes = sizes_for(search.locator, known.uses_boxes, known.uses_boxes)

    def among(rows: np.ndarray, way: int) -> Found:
        def own(ours: np.ndarray) -> Found:
            with progress_bar("Searching", len(ours), job.progress and len(rows) > _SAMPLE) as bar:
                images = [known.images[row] for row in ours.tolist()]
                return find(
                    search,
                    images,
                    known.boxes[ours],
                    sizes,
                    {way: 1},
                    None,
                    bar.update,
                    job.encoding,
                )

        return shared_out(own, rows)

    return among


def _every_way(
    finder: _Finder, rows: np.ndarray, leads: dict[int, float], faced: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """The objects' shapes, and which are undecided.

    A way that some are known to have ``faced`` is tried for all, and needs its lead over the usual
    way. Any other is tried for the doubtful, and needs it over the best so far.

    An object is undecided if another way came within half of its lead; if it is doubtful even so,
    in a way that few face; or if it is twice as far below a good score, as clutter is.
    """
    shapes, best, _ = finder(rows, 0)
    scores, ways = np.full((len(rows), 4), -np.inf), np.zeros(len(rows), int)
    scores[:, 0] = best
    for way in sorted(leads, key=lambda x: x not in faced):
        doubtful = best < np.quantile(best, _GOOD) - _DOUBTFUL
        if len(chosen := np.flatnonzero(doubtful | (way in faced))):
            again, rival = finder(rows[chosen], way), scores[:, 0] if way in faced else best
            scores[chosen, way] = again.scores
            better = again.scores > np.maximum(rival + leads[way], best)[chosen]
            won = chosen[better]
            shapes[won], best[won], ways[won] = again.shapes[better], again.scores[better], way
    if ways.any():
        _log.info("%d objects are mirrored or half-turned.", np.count_nonzero(ways))
    used, needed = np.unique(ways), np.array([leads.get(x, 0) / 2 for x in range(4)])
    close = (scores[:, used] > best[:, None] - needed[ways[:, None] ^ used]).any(1)
    low, good = np.quantile(best, [_FEW_LOST, _GOOD])
    bars = good - _DOUBTFUL * (1 + np.isin(ways, [0, *faced]))
    return shapes, close | (best < np.minimum(bars, low))
