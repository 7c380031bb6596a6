"""One HTML page, with no script and no outside resource, for reviewing fits and their model."""

import base64
import collections
import html
import io
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from PIL import Image

from aamjax.batching import in_threads
from aamjax.errors import InputError
from aamjax.io.facts import info, info_lines
from aamjax.io.files import atomic_text
from aamjax.io.images import ImageSource, as_images
from aamjax.io.names import shared_depth
from aamjax.io.video import Video
from aamjax.metrics import evaluate, failure_rate
from aamjax.model import Model
from aamjax.pipeline.fits import Fits
from aamjax.pipeline.labels import check_labels
from aamjax.pipeline.thumbnails import thumbnail
from aamjax.plots import panels
from aamjax.runtime.progress import progress_bar
from aamjax.status import DOUBTFUL, FITTED

MOST_PICTURES = 20_000

_A_SECTION = 200
_LARGE, _SMALL, _LARGE_ONES = 288, 128, 600
_MODES = 5
_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>aamjax report</title>
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.4 system-ui, sans-serif; margin: 1.5em; color: #222; background: #fff }
nav a { margin-right: 1em } summary { cursor: pointer; margin: .5em 0 } img { max-width: 100% }
.fits { display: flex; flex-wrap: wrap; gap: 10px }
figure { margin: 0; font-size: 13px; overflow-wrap: anywhere; display: table }
figcaption { display: table-caption; caption-side: bottom } figure img { max-width: none }
.doubt b, .failed { background: #222; color: #fff; padding: 0 .3em }
th { text-align: left; padding-right: 1em; white-space: nowrap }
th, td { vertical-align: top } td { white-space: pre-line }
</style>
<h1>aamjax report</h1>
"""


def report(
    out: str | Path,
    images: Sequence[ImageSource],
    fits: Fits,
    *,
    model: Model | None = None,
    truth: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    progress: bool = False,
) -> None:
    """Write the fits on their images: odd labels first, and then the least confident.

    Args:
        out: The HTML file.
        images: One for each fit.
        fits: From `fit`, `track` or `construct`.
        model: Adds its facts, its modes and its construction's convergence.
        truth: Like ``fits.shapes``, with NaN where there is none. Adds errors and their curve.
        names: The captions. By default, names within the images' common folder, or row numbers.
        progress: Show a progress bar.
    """
    shapes, count = fits.shapes, len(as_images(images))
    known = np.full_like(shapes, np.nan) if truth is None else np.asarray(truth, float)
    if len(shapes) != count or known.shape != shapes.shape or len(names or images) != count:
        raise InputError("The images, fits, names and truth must all be of the same objects.")
    names = names or _captions(images)
    scored = ~np.isnan(known).all((1, 2)) & np.isin(fits.status, ("", *FITTED))
    errors = np.full(count, np.nan)
    if scored.any():
        errors[scored] = evaluate(shapes[scored], known[scored], status=fits.status[scored]).errors
    faults = _faults(images, fits, model.about.point_names if model else ())
    ranks = np.where(np.isin(np.arange(count), list(faults)), -1, fits.confidence)
    order = np.argsort(np.nan_to_num(ranks, nan=1), kind="stable")[:MOST_PICTURES]
    expected = shapes[..., 0] * np.nan if fits.errors is None else fits.errors

    def figure(rank: int) -> str:
        row, side = int(order[rank]), _LARGE if rank < _LARGE_ONES else _SMALL
        sure, notes = fits.confidence[row], [str(fits.status[row])] * (fits.status[row] != "ok")
        notes += ["mirrored"] * bool(fits.mirrored[row])
        notes += [f"error {errors[row]:.3f}"] * bool(np.isfinite(errors[row]))
        number = "" if np.isnan(sure) else f"{sure:.2f}"
        if row in faults:
            sure, number, notes = 0.0, "Check:", [*notes, faults[row]]
        picture = _jpeg(thumbnail(images[row], shapes[row], expected[row], known[row], side))
        return (
            f'<figure{" class=doubt" * bool(sure < DOUBTFUL)}><img alt="" width={side} '
            f'height={side} loading=lazy src="{picture}"><figcaption><b>{number}</b> '
            f"{html.escape(', '.join(filter(None, [names[row], *notes])))}</figcaption></figure>\n"
        )

    with atomic_text(Path(out)) as page, progress_bar("Drawing", len(order), progress) as bar:
        page.write(_HEAD)
        page.writelines(_summary(fits, errors[scored], model, len(faults)))
        figures = _drawn(figure, order, isinstance(images, Video), bar.update)
        for rank, text in enumerate(figures):
            if rank % _A_SECTION == 0:
                last = min(rank + _A_SECTION, len(order))
                page.write("</div></details>" * bool(rank) + f"<details{' open' * (rank == 0)}>")
                page.write(f"<summary>{rank + 1:,} to {last:,}</summary><div class=fits>\n")
            page.write(text)
        page.write("</div></details>\n")
        if count > len(order):
            page.write(f"<p>The {count - len(order):,} most confident fits are not drawn.</p>\n")
        page.writelines(_about(model) if model else ())


def _faults(images: Sequence[ImageSource], fits: Fits, names: Sequence[str]) -> dict[int, str]:
    """What `check_labels` has against the rows that are labels."""
    whole = (~np.isnan(fits.shapes[..., 0])).sum(1) >= 3
    rows = np.flatnonzero(~np.isin(fits.status, FITTED) & whole).tolist()
    if len(rows) < 3 or isinstance(images, Video):
        return {}
    try:
        check = check_labels([images[row] for row in rows], fits.shapes[rows], names)
    except InputError:  # Shapes that no model could be made of can still be shown.
        return {}
    if check.misreading:
        return dict.fromkeys(rows, f"the labels seem to {check.misreading}")
    return {rows[index]: fault for index, fault in check.suspects.items()}


def _captions(images: Sequence[ImageSource]) -> list[str]:
    """Names from the images' common folder on: a page that is shared shows no more of the disk."""
    if isinstance(images, Video):
        return [f"frame {frame}" for frame in images.frames]
    paths = [Path(x).absolute().parts if isinstance(x, str | os.PathLike) else () for x in images]
    shared = shared_depth(parts for parts in paths if parts)
    return ["/".join(parts[shared:]) or str(row) for row, parts in enumerate(paths)]


def _drawn(
    figure: Callable[[int], str], order: np.ndarray, forwards: bool, progress: Callable[[], object]
) -> list[str]:
    """Each rank's figure. A video can only be read ``forwards``."""
    ranks, figures = np.argsort(order).tolist(), [""] * len(order)
    for rank, text in zip(ranks, (map if forwards else in_threads)(figure, ranks), strict=True):  # type: ignore[operator]
        figures[rank] = text
        progress()
    return figures


def _summary(fits: Fits, errors: np.ndarray, model: Model | None, faults: int) -> Iterator[str]:
    counts = collections.Counter(fits.status.tolist()).most_common()
    states = ", ".join(f"{count:,} {state or 'without a status'}" for state, count in counts)
    yield "<nav><a href=#fits>Fits</a>" + "<a href=#model>Model</a>" * bool(model) + "</nav>\n"
    if model and (verdict := model.about.verdict):
        yield f"<p{' class=failed' * (not verdict.worked)}>{html.escape(verdict.text)}</p>\n"
    yield f"<p>{len(fits.shapes):,} objects: {html.escape(states)}. "
    if np.isfinite(fits.confidence).any():
        doubtful = np.count_nonzero(fits.confidence < DOUBTFUL)
        yield f"<b>{doubtful:,} have a confidence under {DOUBTFUL}.</b>"
    yield (f" <b>Odd labels, which come first: {faults:,}.</b>" * bool(faults) + "</p>\n")
    if np.isfinite(errors).any():
        yield (
            f"<h2>Errors</h2><p>{len(errors):,} shapes have truth: mean error "
            f"{np.nanmean(errors):.4f}, median {np.nanmedian(errors):.4f}, and "
            f"{failure_rate(errors):.1%} over 0.05 of the object's size.</p>\n"
        )
        yield _plot(
            "Error curve", [lambda x: panels.draw_error_curves(x, {"fits": errors})], 6, 3.5
        )
    yield (
        "<h2 id=fits>Fits, least confident first</h2><p>The number is the estimated chance that "
        "the error is under 0.05 of the object's size. Landmarks are yellow dots, numbered from 0. "
        "Nine in ten true points should lie within their rings."
        f"{' The truth is blue crosses.' * bool(len(errors))}</p>\n"
    )


def _about(model: Model) -> Iterator[str]:
    yield "<h2 id=model>Model</h2><table>\n"
    for label, text in info_lines(info(model)):
        yield f"<tr><th>{label}<td>{html.escape(text)}\n"
    yield "</table>\n"
    if model.about.point_errors:
        yield "<h3>Cross-validated error</h3>"
        yield _plot("Error of each landmark", [lambda x: panels.draw_point_errors(x, model)], 6, 4)
    if modes := range(min(_MODES, len(model.levels[-1].shape_model.modes))):
        yield "<h3>Shape modes, at three standard deviations</h3>"
        yield _plot(
            "Shape modes", [lambda x, k=k: panels.draw_shape_mode(x, model, k) for k in modes]
        )  # type: ignore[misc]
    components = [None, *range(min(_MODES - 1, len(panels.pictured_level(model).appearance.basis)))]
    yield "<h3>Appearance modes</h3>"
    yield _plot(
        "Appearance", [lambda x, k=k: panels.draw_appearance(x, model, k) for k in components]
    )  # type: ignore[misc]
    if model.about.rounds:
        yield "<h3>Convergence of the construction</h3>"
        yield _plot("Convergence", [lambda x: panels.draw_construction(x, model)], 7, 3.5)


def _plot(
    name: str, draws: Sequence[Callable[[Axes], Axes]], width: float = 2.4, height: float = 2.6
) -> str:
    figure, buffer = Figure((width * len(draws), height), layout="constrained"), io.BytesIO()
    for index, draw in enumerate(draws, 1):
        draw(figure.add_subplot(1, len(draws), index))
    figure.savefig(buffer, format="png", dpi=100)
    return f'<img alt="{name}" src="{_embedded(buffer, "png")}">\n'


def _jpeg(pixels: np.ndarray) -> str:
    buffer, coarse = io.BytesIO(), len(pixels) <= _SMALL
    Image.fromarray(pixels).save(buffer, "jpeg", quality=70, subsampling=2 * coarse)
    return _embedded(buffer, "jpeg")


def _embedded(buffer: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
