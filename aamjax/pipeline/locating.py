"""Finding the object in a box or a whole image: a locator's hypotheses, judged by response maps."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from aamjax.batching import Batched, in_threads
from aamjax.fitting.local_model import fit_responses
from aamjax.io.crops import cut_crops
from aamjax.io.images import ImageSource
from aamjax.model import Search
from aamjax.numerics import concatenated
from aamjax.pipeline.encoding import Encoding
from aamjax.placement import FLIPS, Crop, other_ways, to_crop, to_image
from aamjax.regression.locator import Locator, candidates, covers, extent_of, hypotheses, spectra_of
from aamjax.runtime.devices import replicated
from aamjax.samples import padded_batches
from aamjax.shape.procrustes import misses, poses
from aamjax.shape.symmetry import mirror_twin
from aamjax.warp.sampling import build_pyramid

_spectra = jax.jit(spectra_of, static_argnums=1)
_candidates = Batched(
    lambda locator, spectra, view, reach: candidates(locator, view, reach, spectra), shared=2
)
_judged = Batched(
    lambda maps, crop, tokens, start: fit_responses(
        maps, build_pyramid(crop, None, tokens), start, 1
    ),
    shared=1,
)
_HYPOTHESES = 4
_HOPELESS = 0.6  # A hypothesis with less than this share of the best score is not judged.
_CONFIRMING, _SAME = 0.9, 0.15  # All hypotheses with that share lie so near to a confirmed fit.
_TILES = 4
_LARGEST_TILE = 192


class Found(NamedTuple):
    """For each object, its shape, the logarithmic score that chose it, and the flip it needed."""

    shapes: np.ndarray
    scores: np.ndarray
    ways: np.ndarray


def find(
    search: Search,
    images: Sequence[ImageSource],
    regions: np.ndarray,
    sizes: np.ndarray,
    ways: Mapping[int, float],
    fitted: np.ndarray | None = None,
    advance: Callable[[int], object] = int,
    encoding: Encoding | None = None,
    guesses: np.ndarray | None = None,
    usual_response: float = 1.0,
) -> Found:
    """The object whose middle lies in each of (objects, 4) regions.

    Args:
        search: What finds it.
        images: Each region's image.
        regions: Boxes, or the images' own edges.
        sizes: The object's, as shares of a region's diagonal.
        ways: The region is searched under each of these `placement.FLIPS`, at that weight.
        fitted: Earlier fits. One that the locator clearly confirms gets NaN, and no more work.
        advance: Is told of each object that is done.
        encoding: In place of the search's own encoder.
        guesses: Shapes to judge beside the locator's, at the least score that is judged.
        usual_response: A hypothesis that would need more than this to win is not judged.
    """
    mean, maps = np.asarray(search.maps.mean), replicated(replace(search.maps, octave=0))
    crop, tiles = Crop.around(mean, maps.view.resolution, 1), _Tiles(search.locator, sizes)
    if search.encoder and not encoding:
        encoding = Encoding(search.encoder)
    both_hands = len(set(poses(mean, np.asarray(search.locator.shapes))[2])) > 1

    def judged(image: ImageSource, starts: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each one's fit and response, when it is asked for."""
        transforms = crop.transforms(mean, starts)
        crops, _ = cut_crops(crop, [image] * len(starts), transforms, quiet=True)
        each = zip(crops[:, None], transforms[:, None], starts[:, None], strict=True)
        for pixels, own, start in each:
            tokens = encoding and encoding.tokens(crop, [image], own)
            fit, response = map(np.asarray, _judged(maps, pixels, tokens, to_crop(own, start)))
            yield to_image(own, fit), response.clip(1e-3)

    def best_of(image: ImageSource, rivals: Found) -> Found:
        """The rivals come in the order of their scores."""
        fits, found = judged(image, rivals.shapes), list[Found]()
        for weight, way in zip(rivals.scores.clip(1e-3) ** 0.5, rivals.ways, strict=True):
            if any(x.scores >= np.log(usual_response * weight) for x in found):
                break
            shape, response = next(fits)
            found.append(Found(shape, np.log(response * weight), way[None]))
        best = max(found, key=lambda x: x.scores[0])
        if both_hands and covers(search.locator, twin := mirror_twin(best.shapes[0])[None]):
            pair = judged(image, np.concatenate([best.shapes, twin]))
            return best._replace(shapes=max(pair, key=lambda x: x[1][0])[0])
        return best

    def one(row: int) -> Found:
        image, rivals = images[row], []
        for way, weight in ways.items():
            scores, shapes = tiles.candidates(image, regions[row], FLIPS[way])
            rivals.append(hypotheses(scores * weight, shapes, _HYPOTHESES))
        scores, starts = concatenated(rivals)
        scores = scores * _inside(starts, regions[row])
        kept = np.argsort(-scores, kind="stable")[:_HYPOTHESES]
        kept = kept[: max(np.count_nonzero(scores[kept] > _HOPELESS * scores.max()), 1)]
        if fitted is not None:
            leaders = starts[scores >= _CONFIRMING * scores.max()]
            if len(leaders) and (misses(leaders, fitted[row, None]) < _SAME).all():
                return Found(fitted[row, None] * np.nan, np.zeros(1, np.float32), np.zeros(1, int))
        hopeful = Found(starts[kept], scores[kept], np.array(list(ways))[kept // _HYPOTHESES])
        if guesses is not None:
            guess = Found(guesses[row, None], _HOPELESS * hopeful.scores[:1], np.zeros(1, int))
            hopeful = concatenated([hopeful, guess])
        return best_of(image, hopeful)

    parts = []
    for part in in_threads(one, range(len(images))):
        parts.append(part)
        advance(1)
    return concatenated(parts)


def further_ways(locator: Locator, symmetric: bool) -> list[int]:
    """The `other_ways` that show its templates something new. Ways combine by exclusive or."""
    same = [x for x in (1, 2, 3) if covers(locator, np.asarray(locator.shapes) * FLIPS[x]).all()]
    ways = [0, *other_ways(symmetric)]
    return [x for x in ways[1:] if not any(x ^ y in same for y in ways if y < x)]


def _inside(shapes: np.ndarray, region: np.ndarray) -> np.ndarray:
    """The share of each shape's own box that lies in a region. Clutter at its edge has little."""
    low, high = shapes.min(1) - 0.5, shapes.max(1) + 0.5
    overlap = np.minimum(high, region[2:]) - np.maximum(low, region[:2])
    return np.prod(overlap.clip(0) / (high - low), 1)


class _Tiles:
    """At each size a region is cut into tiles of one side, so that one program serves all."""

    def __init__(self, locator: Locator, sizes: np.ndarray) -> None:
        self._locator, self._sizes, extent = replicated(locator), sizes, extent_of(locator)
        needed = extent + locator.resolution / sizes.min() * 0.75
        side = int(32 * np.ceil(max(min(needed, _LARGEST_TILE), extent + 48) / 32))
        self._tile, self._stride = Crop(side, side, locator.resolution, 1), side - extent
        self._spectra = _spectra(self._locator, side)

    def candidates(
        self, image: ImageSource, region: np.ndarray, flip: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Every tile's scores, and their shapes in the image."""
        (low, high), tile = region.reshape(2, 2), self._tile
        steps, middles, reaches = [], [], []
        for step in self._sizes * np.hypot(*high - low) / tile.resolution:
            counts = np.maximum(np.ceil((high - low) / step / self._stride), 1).astype(int)
            for place in itertools.product(*map(range, counts)):
                steps.append(step * flip)
                middles.append(low + (high - low) * np.add(place, 0.5) / counts)
                reaches.append((high - low) / counts / step / 2 + 2)
        origins = np.array(middles) - np.array(steps) * (tile.width - 1) / 2
        transforms = np.concatenate([np.array(steps)[..., None] * np.eye(2), origins[..., None]], 2)
        views, _ = cut_crops(tile, [image] * len(steps), transforms, quiet=True)
        found = [
            _candidates(self._locator, self._spectra, views[rows], np.array(reaches, "f")[rows])
            for rows, _ in padded_batches(np.arange(len(views)), _TILES)
        ]
        scores, shapes = map(np.asarray, concatenated(found, len(views)))
        placed = to_image(transforms, shapes.reshape(len(views), -1, 2))
        return scores.ravel(), placed.reshape(-1, *shapes.shape[2:])
