"""The example shapes, training images and test sets that the accuracy experiments run on."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from absl import flags

import aamjax
from aamjax import Labelled
from experiments import common
from experiments.subsets import joined, rows_of

_BOXES = flags.DEFINE_bool("boxes", True, "Use the data's boxes. Otherwise, whole images.")
_EXAMPLES = flags.DEFINE_integer("examples", 50, "Example shapes, if the data has no prior folder.")

_TEST = ("test", "testset", "afw")


class Data(NamedTuple):
    """Labelled objects. Construction sees the prior's shapes and the training images' boxes."""

    prior: Labelled
    train: Labelled
    tests: dict[str, Labelled]

    @property
    def test(self) -> Labelled:
        """All test sets together."""
        return joined(*self.tests.values())

    @property
    def labels(self) -> Labelled:
        """The prior and the training images, for a model that learns from their labels too."""
        if self.train is self.tests.get("unlabelled"):
            raise aamjax.InputError(
                "There is no test folder, so the training images are scored, and their labels "
                "cannot be learned from. Add one, or use no more labels than --examples."
            )
        return joined(self.prior, self.train)


def load(generated: Sequence[int] = (40, 400, 150)) -> Data:
    """What --data holds, or else so many generated examples, training and test images.

    Folders named test, testset or afw, at any depth, are test sets; one named prior holds the
    examples; the rest is for training. Without a prior, some training objects are set aside as
    one. Without a test set, the training images are scored. Objects without a box are left out.
    """
    seed = common.SEED.value
    if common.DATA.value is None:
        counts = (10, 20, 8) if common.QUICK.value else generated
        prior, train, test = (
            _boxed(aamjax.synthetic.generate(count, seed=3 * seed + offset))
            for offset, count in enumerate(counts)
        )
        return Data(prior, train, {"generated": test})

    top = Path(common.DATA.value).resolve()
    folders = sorted(path.parent for path in top.rglob("boxes.csv")) or [top]
    folders = [x for x in folders if not any(other in x.parents for other in folders)]
    every = _boxed(joined(*map(aamjax.read_labelled, folders)))
    places = [Path(image).relative_to(top).parent for image in every.images]

    def within(*names: str) -> np.ndarray:
        return np.array([any(part.lower() in names for part in x.parts) for x in places])

    in_prior, in_test = within("prior"), within(*_TEST)
    prior_rows, train_rows = np.flatnonzero(in_prior), np.flatnonzero(~in_prior & ~in_test)
    if not len(prior_rows):
        drawn = np.random.default_rng(0).permutation(train_rows)
        prior_rows, train_rows = drawn[: _EXAMPLES.value], np.sort(drawn[_EXAMPLES.value :])
    if len(train_rows) < 2:
        raise aamjax.InputError(f"{top} leaves no images to train on. Lower --examples.")
    tests = {
        place.as_posix(): rows_of(every, np.flatnonzero([x == place for x in places]))
        for place in sorted({places[row] for row in np.flatnonzero(in_test)})
    }
    train = rows_of(every, train_rows)
    return Data(rows_of(every, prior_rows), train, tests or {"unlabelled": train})


def constructed(train: Labelled, prior: Labelled, **options: object) -> aamjax.Construction:
    """Construction from boxes and example shapes. The training shapes are not passed."""
    return aamjax.construct(
        train.images,
        prior.shapes,
        train.boxes,
        shape_boxes=prior.boxes,
        progress=True,
        **options,  # type: ignore
    )


def first_half(rounds: Sequence[tuple[str, np.ndarray]]) -> np.ndarray:
    """The rows that the first cascade moves, among observed rounds; all, if there is none."""
    for (_, before), (kind, after) in itertools.pairwise(rounds):
        if kind == "discriminative":
            return np.flatnonzero((after != before).any((1, 2)))
    return np.arange(len(rounds[0][1]))


def errors_on(model: aamjax.Model, test: Labelled, **options: object) -> np.ndarray:
    """Each test object's error."""
    fits = aamjax.fit(model, test.images, test.boxes, **options)  # type: ignore[arg-type]
    return aamjax.metrics.point_errors(fits.shapes, test.shapes)


def whole_boxes(data: Labelled) -> np.ndarray:
    """The objects' boxes, or else their whole images."""
    sizes = (aamjax.read_image(image).shape[::-1] for image in data.images)
    return np.array([[0, 0, x - 1, y - 1] for x, y in sizes]) if data.boxes is None else data.boxes


def background(data: Labelled, rng: np.random.Generator) -> np.ndarray:
    """For each image, a box in the widest margin beside its object, as large as fits there."""
    boxes = []
    for image, shape in zip(data.images, data.shapes, strict=True):
        extent = np.array(aamjax.read_image(image).shape[::-1])
        low, high = np.nanmin(shape, 0), np.nanmax(shape, 0)
        margins = np.stack([low, extent - high])
        after, axis = np.unravel_index(margins.argmax(), (2, 2))
        side = np.clip(margins.max(), 8, (high - low).mean())
        corner = rng.uniform(0, 1, 2) * np.maximum(extent - side, 0)
        corner[axis] = after * (extent[axis] - side)
        boxes.append([*corner, *(corner + side)])
    return np.array(boxes)


def _boxed(data: Labelled) -> Labelled:
    if data.boxes is None or not _BOXES.value:
        return data._replace(boxes=None)
    return rows_of(data, np.flatnonzero(~np.isnan(data.boxes[:, 0])))
