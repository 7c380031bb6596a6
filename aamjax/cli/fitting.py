"""The fit command, which writes its results as they come."""

import logging
from argparse import Namespace
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import aamjax
from aamjax.api.fit import concatenated
from aamjax.api.objects import Fits
from aamjax.api.track import FOUND, track_stream
from aamjax.api.writing import in_specimens_order, write_records
from aamjax.cli.names import feature_named, rule_named
from aamjax.cli.shared import Tally, objects_of, start_computing
from aamjax.devices import from_leader, leads
from aamjax.errors import InputError, Mistakes
from aamjax.io.annotations import format_of
from aamjax.io.datasets import Objects, named_objects
from aamjax.io.files import atomic_write
from aamjax.io.fingerprint import fingerprint
from aamjax.io.journal import Journal
from aamjax.io.landmarks import counted, in_order, read_shapes, stacked
from aamjax.io.names import ImageFolder
from aamjax.io.outputs import Outputs
from aamjax.io.records import Record

_log = logging.getLogger("aamjax")
_SETTINGS = ("use", "variant", "composition", "rule", "robust", "priors", "iterations", "track")


class _Job(NamedTuple):
    """What is to be fitted. In tracking, ``boxes`` and ``initial`` are of the first frame alone."""

    model: "aamjax.Model"
    algorithm: "aamjax.Algorithm"
    objects: Objects
    boxes: np.ndarray | None
    initial: np.ndarray | None
    specimens: list[Record]
    tracks: int = 1


def fit(flags: Namespace) -> None:
    start_computing(flags)
    job = _checked_job(flags)
    objects, settings = job.objects, [getattr(flags, name) for name in _SETTINGS]
    key = fingerprint(flags.model, settings, objects.names, objects.images, job.boxes, job.initial)
    journal, tally, kept = Journal(flags.out, key, len(job.model.mean_shape)), Tally(), []
    # A history is not in the journal, and a rule of the user's may have changed unseen.
    resumes = leads() and not flags.history and ":" not in flags.rule
    done = int(from_leader(b"%d" % (journal.resume(job.tracks) if resumes else 0)))
    for record in journal if done and leads() else ():
        tally.count(record)
    for part in _remaining(flags, job, journal, done):
        if leads():
            names = objects.names[done : done + len(part.shapes)]
            journal.append(tally.counted(part.records(names)), fresh=not done)
        done += len(part.shapes)
        kept += [part] * bool(flags.history)
    if not leads():
        return
    if set(tally.statuses) == {"unreadable"}:
        journal.remove()
        raise InputError(f"No image in {flags.images} could be read.")
    points = job.model.about.point_names
    write_records(flags.out, objects, journal, tally.columns, flags.format, points, job.specimens)
    if kept and (history := concatenated(kept).history):
        with atomic_write(flags.history) as file:
            np.savez(file, images=objects.names, **history._asdict())
    journal.remove()
    tally.announce(flags.out)


def _checked_job(flags: Namespace) -> _Job:
    mistakes, starts, specimens, model = Mistakes(), None, [], None
    outputs = Outputs([flags.model, flags.boxes, flags.initial, flags.specimens], flags.overwrite)
    with mistakes.noted():
        outputs.fits(flags.out, flags.format)
    with mistakes.noted():
        outputs.file(flags.history, ".npz")
    with mistakes.noted():
        model = aamjax.load_model(flags.model, *map(feature_named, flags.feature))
    with mistakes.noted():
        algorithm = _algorithm(flags)
    with mistakes.noted():
        if flags.initial:
            starts, folder = read_shapes(flags.initial, flags.images, flags.y_up)
            specimens = starts = counted(starts, False, flags.images, folder)
            names = [record.name for record in starts]
            objects = named_objects(ImageFolder(flags.images), names, "starting shape", flags.track)
        else:
            objects = objects_of(flags, announce=bool(model and not model.uses_boxes))
            if model:
                aamjax.starting_shapes(model, objects.images[:1], objects.chosen([0]).boxes)
    with mistakes.noted():
        if flags.specimens:
            specimens = aamjax.read_annotations(flags.specimens, flags.images, flags.y_up).records
    if flags.track and (flags.history or flags.use != "both" or flags.coordinator):
        mistakes.add("--track goes with none of --history, --use and --coordinator.")
    mistakes.check(most=30)
    assert model is not None

    initial = stacked(in_order(starts, model.about.point_names)) if starts else None
    if flags.track:
        frames, rows = _frames(flags, objects)
    elif format_of(flags.out, flags.format) == "tps":
        rows = in_specimens_order(objects, specimens)
    else:
        return _Job(model, algorithm, objects, objects.boxes, initial, specimens)
    objects, initial = objects.chosen(rows), None if initial is None else initial[rows]
    job = _Job(model, algorithm, objects, objects.boxes, initial, specimens)
    return job._replace(objects=frames, tracks=len(rows)) if flags.track else job


def _remaining(flags: Namespace, job: _Job, journal: Journal, done: int) -> Iterator[Fits]:
    model, images, boxes, initial = job.model, job.objects.images, job.boxes, job.initial
    options = {"algorithm": job.algorithm, "iterations": flags.iterations, "progress": leads()}
    if not flags.track:
        options |= {"use": flags.use, "history": bool(flags.history), "skip": done}
        return aamjax.fit_stream(model, images, boxes, initial=initial, **options)
    if done == len(images):
        return iter(())
    if done:
        initial = aamjax.starting_shapes(model, images[: job.tracks], boxes, initial)
        for row, record in enumerate(journal):
            if record.confidence >= FOUND:
                initial[row % job.tracks] = record.points
    return track_stream(model, images[done :: job.tracks], boxes, initial=initial, **options)


def _algorithm(flags: Namespace) -> "aamjax.Algorithm":
    return aamjax.Algorithm(
        getattr(aamjax.variants, flags.variant.upper()),
        rule_named(flags.rule),
        forward=flags.composition == "forward",
        priors=flags.priors,
        robust=None if flags.robust == "none" else getattr(aamjax.robust, flags.robust),
    )


def _frames(flags: Namespace, started: Objects) -> tuple[Objects, list[int]]:
    """Every frame once for each object of the first, and those objects' rows."""
    from natsort import natsorted, ns  # Only tracking needs it.

    frames = natsorted(ImageFolder(flags.images).index.names, alg=ns.PATH | ns.IGNORECASE)
    rows = [row for row, name in enumerate(started.names) if name == frames[0]]
    if not rows:
        raise InputError(f"The first frame, {frames[0]}, needs a box or a starting shape.")
    if len(rows) < len(started.names) and (flags.initial or started.boxes is not None):
        _log.info("Tracking starts from %s. Later frames' boxes or shapes are not used.", frames[0])
    names = [name for name in frames for _ in rows]
    return Objects(names, [flags.images / name for name in names], None), rows
