"""After a construction: its cross-validation, its verdict, and its confidence's calibration."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, cast

import jax
import numpy as np

from aamjax.construction.calibration import calibrated, condemned, uncalibrated
from aamjax.construction.edges import edge_field, support
from aamjax.construction.finishing import Seen
from aamjax.construction.stages.snap import edges_around
from aamjax.construction.state import Context, State
from aamjax.construction.survey import Supervision, Survey
from aamjax.construction.validation import model_without
from aamjax.construction.verdict import Findings, verdict_on
from aamjax.fitting.confidence import CUES, Evidence, Rating, rated
from aamjax.metrics import point_errors
from aamjax.model import Calibration, Model
from aamjax.numerics import by_rows, concatenated
from aamjax.pipeline.fit import fit
from aamjax.pipeline.fits import Fits
from aamjax.pipeline.labels import LabelCheck
from aamjax.runtime.devices import owners
from aamjax.samples import some_of
from aamjax.shape.procrustes import size
from aamjax.warp.frame import Patches

_SAMPLE, _FOR_EDGES = 48, 200
_EDGES = Patches(112, edge_field, 31)


class Run(NamedTuple):
    """All that a model was made from."""

    context: Context
    state: State
    weights: np.ndarray
    surveyed: Survey
    seen: Seen
    evidence: Evidence
    example_of: np.ndarray
    """Each labelled object's row of the survey's examples."""
    folds: list[tuple[np.ndarray, Model]]
    """The labels to hold out in turn, and the model with a search that has not seen them."""


def judged_model(
    model: Model,
    run: Run,
    known: Supervision,
    check: LabelCheck,
    progress: Callable[[float], object],
) -> Model:
    """The model with its calibration, its verdict, and any cross-validated errors."""
    context, state, weights, surveyed, seen, _, example_of, folds = run
    findings = _findings(run, check)
    about = model.about._replace(suspects=tuple(check.suspects.items()))
    if folds:
        parts = []
        for held, unseen in folds:
            smaller = model_without(held, context, state, weights, unseen, surveyed, example_of)
            labels = known.shapes[example_of[held]]
            parts.append((_fitted(smaller, known, surveyed, seen.rows[held]), labels))
            progress(1 / len(folds))
        fits, labels = concatenated(parts)
        pixels = np.linalg.norm(fits.shapes - labels, axis=-1)
        each, errors = np.ma.masked_invalid(pixels).mean(0), point_errors(fits.shapes, labels)
        about = about._replace(point_errors=tuple(each.tolist()), error=float(errors.mean()))
        findings = findings._replace(held_out=float(np.median(errors)))
        calibration = calibrated(cast(Evidence, fits.evidence), pixels / size(labels)[:, None])
    elif not (model.cascade or model.search):  # Its fits leave no other evidence than these.
        known_cues = np.where(np.equal(CUES, "disagreement"), np.nan, 1)
        evidence = run.evidence._replace(cues=run.evidence.cues * known_cues)
        calibration = uncalibrated(evidence, len(surveyed.examples))
    else:
        fits = _fitted(model, known, surveyed, _sample(seen.rows[weights > 0], len(known.images)))
        calibration = uncalibrated(cast(Evidence, fits.evidence), len(surveyed.examples))
    verdict = verdict_on(findings, float(np.hypot(calibration.typical, calibration.offset)))
    model = replace(model, about=about._replace(verdict=verdict))
    return _with_calibration(model, calibration if verdict.worked else condemned(calibration))


def rated_as_found(model: Model, evidence: Evidence, unlabelled: np.ndarray) -> Rating:
    """The stages leave other evidence than a fit does, so theirs is set against its own median."""
    calibration = model.confidence.calibration
    assert calibration is not None
    usual = np.nan_to_num(np.median(evidence.cues[unlabelled | ~unlabelled.any()], 0))
    return by_rows(rated, replace(calibration, usual=usual), evidence)


def _findings(run: Run, check: LabelCheck) -> Findings:
    population, state = run.context.population, run.state

    def support_of(among: np.ndarray) -> float | None:
        if not among.any() or population.crop.floats:
            return None
        some = np.isin(np.arange(len(among)), some_of(np.flatnonzero(among), _FOR_EDGES))
        mean = np.asarray(population.shape_model.mean)
        return support(mean, *edges_around(population, _EDGES, state.shapes, some))

    found = support_of(state.trusted)
    return Findings(
        check.misreading,
        None,
        found,
        None if found is None else support_of(population.labelled),
        run.surveyed.guessed == "pose",
        run.surveyed.unsure,
        state.disagreement / population.crop.resolution if state.was_regressed else None,
        min(state.shapes.shape[1], _EDGES.count),
    )


def _sample(rows: np.ndarray, count: int) -> np.ndarray:
    """Equally many from each process's share, so that each reads only its own images again."""
    owner = owners(count)[rows]
    shares = [rows[owner == process] for process in np.unique(owner)]
    each = min(-(-_SAMPLE // len(shares)), *map(len, shares))
    return np.concatenate([some_of(share, each) for share in shares])


def _with_calibration(model: Model, calibration: Calibration) -> Model:
    return replace(model, confidence=replace(model.confidence, calibration=calibration))


def _fitted(model: Model, known: Supervision, surveyed: Survey, rows: np.ndarray) -> Fits:
    """As a user would fit them. Labels that have no boxes get the mean shape in their pose."""
    # Any calibration makes this the program that later fits will run.
    shapes = (len(CUES), (), (), (), len(model.mean_shape))
    model = _with_calibration(model, Calibration(*(np.ones(x, np.float32) for x in shapes)))
    unboxed, parts = np.isnan(known.boxes[rows, 0]), []
    if len(some := rows[~unboxed]):
        boxes = known.boxes[some] if known.uses_boxes else None
        parts.append(fit(model, [known.images[row] for row in some], boxes))
    if len(some := rows[unboxed]):
        parts.append(fit(model, [known.images[row] for row in some], initial=surveyed.starts[some]))
    order = np.argsort(np.argsort(unboxed, kind="stable"))
    return jax.tree.map(lambda x: x[order], concatenated(parts))
