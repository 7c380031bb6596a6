"""Building a model: from boxes and example shapes, or from labelled images."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from aamjax.api.objects import Fits, as_images, judged
from aamjax.api.progress import progress_bar
from aamjax.api.supervision import Supervision, supervise
from aamjax.construction.loop import Builder, Observer
from aamjax.construction.population import Population
from aamjax.construction.recipes import DEFAULT
from aamjax.construction.reference import learn_reference
from aamjax.construction.stages import Recipe
from aamjax.errors import InputError
from aamjax.io.crops import store_crops
from aamjax.io.datasets import Labelled
from aamjax.io.images import ImageSource
from aamjax.model import Model
from aamjax.placement import Crop, Placement, to_crop, to_image

_log = logging.getLogger("aamjax")
_FEWEST_IMAGES = 2


class Construction(NamedTuple):
    """What `construct` found.

    Attributes:
        model: The final pair of models.
        fits: The landmarks of the images that were given.
        mean_image: The mean of their crops.
        start: The starting shape on that picture, by which the placement can be checked.
    """

    model: Model
    fits: Fits
    mean_image: np.ndarray
    start: np.ndarray


def construct(
    images: Sequence[ImageSource],
    shapes: ArrayLike | None = None,
    boxes: ArrayLike | None = None,
    *,
    shape_boxes: ArrayLike | None = None,
    labelled: Labelled | None = None,
    placement: Sequence[float] | None = None,
    recipe: Recipe = DEFAULT,
    seed: int = 0,
    observe: Observer | None = None,
    progress: bool = False,
) -> Construction:
    """Learn a model, and every image's landmarks, from images that nobody annotated.

    Args:
        images: Arrays or file names, of any sizes. Repeat an image for each object in it.
        shapes: (examples, points, 2): example shapes, from any images. NaN marks a missing point.
        boxes: (objects, 4): x_min, y_min, x_max, y_max. Without them, each image is its own box.
        shape_boxes: The examples' own boxes, which teach where a shape sits in its box.
        labelled: Images with landmarks, which anchor the model and can stand in for ``shapes``.
        placement: Left, top, right and bottom of a shape, as fractions of its box.
        recipe: The stages, and the models to build.
        seed: The same seed gives the same result.
        observe: Called after each round with its kind and the images' current shapes.
        progress: Show progress bars.
    """
    count = len(as_images(images))
    known = supervise(
        images, boxes, shapes, shape_boxes, labelled, _checked(placement), boxes is not None
    )
    return _build(known, count, boxes is not None, recipe, seed, observe, progress)


def train(
    images: Sequence[ImageSource],
    shapes: ArrayLike,
    boxes: ArrayLike | None = None,
    *,
    recipe: Recipe = DEFAULT,
    seed: int = 0,
    progress: bool = False,
) -> Model:
    """The models that `construct` builds, from images whose landmarks are known."""
    labelled = Labelled(images, shapes, boxes)  # type: ignore[arg-type]
    known = supervise([], None, None, None, labelled, None, boxes is not None)
    return _build(known, 0, boxes is not None, recipe, seed, None, progress).model


def _build(
    known: Supervision,
    count: int,
    uses_boxes: bool,
    recipe: Recipe,
    seed: int,
    observe: Observer | None,
    progress: bool,
) -> Construction:
    """Run a recipe, and report on the first ``count`` objects."""
    if seed < 0:
        raise InputError(f"The seed must not be negative, but is {seed}.")
    mean = np.asarray(known.shape_model.mean)
    crop = Crop.around(mean, recipe.resolution, 3 if recipe.colour else 1)
    transforms = crop.transforms(mean, known.shapes)
    with progress_bar("Reading", len(transforms), progress) as bar:
        crops, usable, sizes = store_crops(crop, known.images, transforms, bar.update)
    labelled = ~np.isnan(known.labels).all((1, 2))
    starts = to_crop(transforms, known.starts)
    population = Population(crops, starts[usable], labelled[usable], known.shape_model, crop)
    if len(set(population.identities)) < _FEWEST_IMAGES:
        raise InputError(
            f"A model needs at least {_FEWEST_IMAGES} different images that can be read and show "
            "something in their boxes. Add images, or check the boxes."
        )

    def in_images(shapes: np.ndarray) -> np.ndarray:
        placed = known.starts.copy()
        placed[usable] = to_image(transforms[usable], shapes)
        return np.where(labelled[:, None, None], known.labels, placed)[:count]

    with progress_bar("Building", 1.000001, progress) as bar:
        builder = Builder(population, recipe, seed, bar.update)
        state = builder.find_shapes(
            to_crop(transforms, known.shapes)[usable],
            lambda kind, shapes: observe(kind, in_images(shapes)) if observe else None,
        )
        cascade, levels = builder.final_models(state)
        confidence = np.zeros(len(usable))
        frame = (cascade or levels)[-1].frame
        everyone = np.ones(len(population), bool)
        reference, confidence[usable] = learn_reference(population, frame, state.shapes, everyone)

    for what, kept, planned in (
        ("appearance components", len(levels[-1].appearance.basis), recipe.levels[-1].components),
        ("shape modes", len(levels[-1].shape_model.modes), recipe.levels[-1].modes),
    ):
        if kept < planned:
            _log.info(
                "The data supports %d %s, so the %d asked for were capped.", kept, what, planned
            )

    model = Model(mean, cascade, levels, reference, crop, known.placement, uses_boxes)
    shapes, labelled = in_images(state.shapes), labelled[:count]
    fits = judged(shapes.copy(), confidence[:count], sizes[:count], ~usable[:count])
    fits.shapes[labelled], fits.status[labelled] = shapes[labelled], "labelled"
    fits.confidence[labelled] = 1.0
    sample = crops[:: 1 + len(crops) // 500]
    return Construction(model, fits, sample.mean((0, 1)).astype(np.uint8), starts[0])


def _checked(placement: Sequence[float] | None) -> Placement | None:
    if placement is None:
        return None
    edges = np.asarray(placement, float)
    if edges.shape != (4,) or not (abs(edges) < 10).all() or (edges[2:] <= edges[:2]).any():
        raise InputError(
            "A placement is left, top, right and bottom as fractions of the box, such as "
            "0.1,0.2,0.9,1.1."
        )
    return Placement(*edges.tolist())
