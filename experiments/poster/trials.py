"""The poster's protocol on any labelled folder: a model, known and unknown objects, and starts."""

import collections
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import aamjax
from aamjax import metrics
from aamjax.shape import overlaid, size, to_complex, to_points
from aamjax.warp import resolution_for


class Sizes(NamedTuple):
    """The poster's n (with the four similarity parameters), m and N."""

    n: int
    m: int
    N: int


class Trial(NamedTuple):
    """The arguments of `aamjax.compare_rules` for one group of images, each with several starts."""

    images: list
    starts: np.ndarray
    truth: np.ndarray
    error: Callable[[np.ndarray], np.ndarray] | None


class Study:
    """A data set, split into the model's images, known objects and unknown ones.

    If the files are named PERSON_PICTURE, known objects are other pictures of the model's people.
    Otherwise they are pictures that the model was built from.
    """

    def __init__(self, folder: str | None, seed: int, generated: int) -> None:
        self._seed = seed
        self.repeated: tuple[metrics.Consensus, list[int]] | None = None
        if folder is None:
            self.data = aamjax.synthetic.generate(generated, seed=seed)
            people = [str(index) for index in range(generated)]
        else:
            self.data = aamjax.read_labelled(folder, "none")
            people = [Path(image).stem.rpartition("_")[0] for image in self.data.images]
            self.repeated = _repeated(Path(folder) / "repeated_labels.csv", self.data.images)
        self.training, self.groups = _split(people, np.random.default_rng(seed))

    def model(self, sizes: Sizes, feature: aamjax.features.Feature) -> aamjax.Model:
        """One whole-object level of about these sizes."""
        shapes = self.data.shapes[self.training]
        recipe = aamjax.recipes.single_level(
            resolution_for(shapes, sizes.N), sizes.n - 4, sizes.m, feature
        )
        images = [self.data.images[index] for index in self.training]
        return aamjax.train(images, shapes, recipe=recipe, seed=self._seed)

    def trial(self, model: aamjax.Model, group: str, most: int, starts: int, noise: float) -> Trial:
        """Starts are the mean shape laid over the truth, then shifted, scaled and turned."""
        chosen = np.tile(self.groups[group][:most], starts)
        truth = self.data.shapes[chosen]
        points = to_complex(overlaid(np.asarray(model.mean_shape), truth))
        rng = np.random.default_rng([self._seed, 1])
        shift, turn = to_complex(rng.normal(0, noise, (2, len(chosen), 1, 2)))
        centre = points.mean(1, keepdims=True)
        points = centre + np.exp(turn) * (points - centre) + shift * size(truth)[:, None]

        def mahalanobis(shapes: np.ndarray) -> np.ndarray:
            assert self.repeated is not None
            (means, covariances), numbers = self.repeated
            consensus = metrics.Consensus(means[chosen], covariances)
            return metrics.mahalanobis_errors(shapes[..., numbers, :], consensus)

        images = [self.data.images[index] for index in chosen]
        return Trial(images, to_points(points), truth, mahalanobis if self.repeated else None)


def sizes_of(model: aamjax.Model) -> Sizes:
    """The sizes that the data allowed."""
    level = model.levels[-1]
    return Sizes(
        level.shape_model.parameter_count, len(level.appearance.basis), level.frame.cell_count
    )


def _split(people: list[str], rng: np.random.Generator) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    pictures = collections.Counter(people)
    repeated = len(pictures) >= 3 and min(pictures.values()) >= 3
    person = np.unique(people, return_inverse=True)[1] if repeated else np.arange(len(people))
    outside = (rng.permutation(person.max() + 1) % 3 == 0)[person]
    spare = np.zeros(len(people), bool)
    if repeated:
        for each in np.unique(person):
            spare[rng.permutation(np.flatnonzero(person == each))[2::3]] = True
    known = ~outside & spare if repeated else ~outside
    groups = {"known": np.flatnonzero(known), "unknown": np.flatnonzero(outside)}
    return np.flatnonzero(~outside & ~spare), {k: rng.permutation(v) for k, v in groups.items()}


def _repeated(path: Path, images: Sequence[Path]) -> tuple[metrics.Consensus, list[int]] | None:
    if not path.exists():
        return None
    records = aamjax.read_annotations(path).records
    shapes, named = np.stack([x.points for x in records]), collections.defaultdict(list)
    for row, record in enumerate(records):
        named[Path(record.name).stem].append(row)
    rows = [named[image.stem] for image in images]
    labellings = np.full((len(images), max(map(len, rows)), *shapes.shape[1:]), np.nan)
    for image, each, found in zip(images, labellings, rows, strict=True):
        if not found:
            raise aamjax.InputError(f"{path} has no row for {image.name}. Add its labellings.")
        each[: len(found)] = shapes[found]
    numbers = re.findall(r"\bx_?([0-9]+)\b", path.read_text("latin-1"), re.IGNORECASE)
    return metrics.consensus(labellings), sorted(map(int, numbers))
