"""The fit command, which writes its results as they come."""

import logging
from argparse import Namespace
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
lazy from natsort import index_natsorted, ns

import aamjax
from aamjax.cli.flags import resumes
from aamjax.cli.shared import WHOLE_IMAGES, Tally, algorithm_of, model_to_fit, start_computing
from aamjax.errors import InputError, Mistakes
from aamjax.io.coordinates import stacked
from aamjax.io.files import atomic_write
from aamjax.io.fingerprint import fingerprint
from aamjax.io.fit_records import write_fits
from aamjax.io.journal import Journal
from aamjax.io.landmarks import Reading
from aamjax.io.objects import Objects, Pictures
from aamjax.io.outputs import Outputs, not_boxes
from aamjax.io.records import Record
from aamjax.io.replacing import Output
from aamjax.io.schemes import in_order
from aamjax.io.specimens import Specimens, specimens_of
from aamjax.numerics import concatenated
from aamjax.pipeline.fits import Fits
from aamjax.pipeline.starts import checked_starts
from aamjax.pipeline.track import FOUND, track_stream
from aamjax.runtime.devices import from_leader, leads

_log = logging.getLogger("aamjax")
_SETTINGS = ("use", "variant", "composition", "rule", "robust", "priors", "iterations", "track")


class _Job(NamedTuple):
    """What is to be fitted. In tracking, ``boxes`` and ``initial`` are of the first frame alone."""

    model: "aamjax.Model"
    algorithm: "aamjax.Algorithm"
    objects: Objects
    boxes: np.ndarray | None
    initial: np.ndarray | None
    specimens: Specimens
    out: Output
    history: Output | None
    tracks: int = 1


def fit(flags: Namespace) -> None:
    start_computing(flags)
    outputs = Outputs([flags.model, flags.boxes, flags.initial, flags.specimens], flags.overwrite)
    job = _checked_job(flags, outputs)
    with outputs.held(leads()):
        _run(flags, job)


def _run(flags: Namespace, job: _Job) -> None:
    objects, settings = job.objects, [getattr(flags, name) for name in _SETTINGS]
    key = fingerprint(flags.model, settings, objects.names, objects.images, job.boxes, job.initial)
    journal, tally, kept = Journal(flags.out, key, len(job.model.mean_shape)), Tally(), []
    done = int(
        from_leader(b"%d" % (journal.resume(job.tracks) if leads() and resumes(flags) else 0))
    )
    for record in journal if done and leads() else ():
        tally.count(record)
    for part in _remaining(flags, job, journal, done):
        if leads():
            names = objects.names[done : done + len(part.shapes)]
            journal.append(tally.counted(part.records(names)), part.recognition, fresh=not done)
        done += len(part.shapes)
        kept += [part] * bool(flags.history)
    if not leads():
        return
    if set(tally.statuses) == {"unreadable"}:
        journal.remove()
        raise InputError(f"No image in {flags.images} could be read.")
    write_fits(job.out, objects, journal, job.specimens, job.model.about.point_names)
    if job.history and (history := concatenated(kept).history):
        with job.history.writing() as path, atomic_write(path) as file:
            np.savez(file, images=objects.names, **history._asdict())
    journal.remove()
    tally.announce(flags.out)


def _checked_job(flags: Namespace, outputs: Outputs) -> _Job:
    mistakes, reading, model = Mistakes(), Reading(flags.images, flags.y_up, flags.category), None
    with mistakes.noted():
        out = outputs.annotations(not_boxes(flags.out), flags.format, flags.specimens)
    with mistakes.noted():
        history = flags.history and outputs.file(flags.history, ".npz")
    with mistakes.noted():
        model = model_to_fit(flags)
    with mistakes.noted():
        algorithm = algorithm_of(flags)
    with mistakes.noted():
        pictures = Pictures(flags.images)
        if flags.initial:
            starts = reading.shapes(flags.initial).records
            objects, records = pictures.shown(starts, "starting shape", flags.track)
        else:
            objects, records = pictures.boxed(flags.boxes, flags.category, flags.track)
            if model:
                checked_starts(model, 1, objects.chosen([0]).boxes, None)
    with mistakes.noted():
        known = flags.specimens and reading.records(flags.specimens)
    if flags.track and (flags.history or flags.use != "both" or flags.coordinator):
        mistakes.add("--track goes with none of --history, --use and --coordinator.")
    mistakes.check(most=30)
    assert model is not None
    if not records:
        _log.info(WHOLE_IMAGES)
    if model.confidence.calibration is None:
        _log.warning("An older aamjax built this model, so confidence is too high. Build it again.")
    elif model.about.verdict and not model.about.verdict.worked:
        _log.warning("Do not rely on this model. %s", model.about.verdict.text)

    names = model.about.point_names
    initial = stacked(in_order(records, names, flags.model)) if flags.initial else None
    specimens = specimens_of(objects, known) if known else Specimens.one_each(records, objects)
    job = _Job(model, algorithm, objects, objects.boxes, initial, specimens, out, history)
    if flags.track:
        return _tracking(job, pictures, bool(records))
    return _chosen(job, specimens.order()) if out.kind == "tps" and not pictures.video else job


def _chosen(job: _Job, rows: list[int]) -> _Job:
    objects, initial = job.objects.chosen(rows), None if job.initial is None else job.initial[rows]
    specimens = job.specimens.chosen(rows)
    return job._replace(objects=objects, boxes=objects.boxes, initial=initial, specimens=specimens)


def _remaining(flags: Namespace, job: _Job, journal: Journal, done: int) -> Iterator[Fits]:
    model, images, boxes, initial = job.model, job.objects.images, job.boxes, job.initial
    options = {"algorithm": job.algorithm, "iterations": flags.iterations, "progress": leads()}
    if not flags.track:
        options |= {"use": flags.use, "history": bool(flags.history), "skip": done}
        return aamjax.fit_stream(model, images, boxes, initial=initial, **options)
    if done == len(images):
        return iter(())
    options["alone"] = boxes is None and initial is None
    if done:
        initial = aamjax.starting_shapes(model, images[: job.tracks], boxes, initial)
        for row, (record, seen) in enumerate(zip(journal, journal.recognitions(), strict=True)):
            if seen >= FOUND:
                initial[row % job.tracks] = record.points
    return track_stream(model, images[done :: job.tracks], boxes, initial=initial, **options)


def _tracking(job: _Job, pictures: Pictures, placed: bool) -> _Job:
    """Every frame once for each object of the first, which keeps its ID or is given one."""
    frames, started = pictures.every(), job.objects
    if not pictures.video:
        frames = frames.chosen(index_natsorted(frames.names, alg=ns.PATH | ns.IGNORECASE))
    first = frames.record(0).picture
    rows = [x for x in range(len(started.names)) if started.record(x).picture == first]
    if not rows:
        raise InputError(f"The first frame, {first}, needs a box or a starting shape.")
    if placed and len(rows) < len(started.names):
        _log.info("Tracking starts from %s. Later frames' boxes or shapes are not used.", first)
    job, count = _chosen(job, rows), len(frames.names)
    known = [job.specimens.records[x] if x >= 0 else Record("") for x in job.specimens.rows]
    animals = [
        Record("", id=x.id or f"object{n}" * (len(rows) > 1), scale=x.scale, category=x.category)
        for n, x in enumerate(known, 1)
    ]
    return job._replace(
        objects=frames.chosen(np.repeat(np.arange(count), len(rows)).tolist()),
        specimens=Specimens(animals, np.tile(np.arange(len(rows)), count)),
        tracks=len(rows),
    )
