"""Each command: read the inputs, call the function of the same name, write the outputs."""

import collections
import json
import logging
from argparse import Namespace
from pathlib import Path

import numpy as np

import aamjax
from aamjax.checks import same_points
from aamjax.cli.cache import use_compilation_cache
from aamjax.cli.names import feature_named, rule_named
from aamjax.cli.outputs import check_folder, check_no_labels, check_outputs
from aamjax.errors import InputError
from aamjax.io.datasets import Objects, boxes_of, folder_boxes, named_objects, pair, spelled_out
from aamjax.io.files import atomic_write
from aamjax.io.landmark_csv import read_landmark_csv

_log = logging.getLogger("aamjax")
_WHOLE_IMAGES = "There are no boxes, so each whole image is its box."


def demo(flags: Namespace) -> None:
    check_folder(flags.out)
    use_compilation_cache()
    _, before, after = aamjax.demo(flags.out, count=flags.count, seed=flags.seed, progress=True)
    print(f"Error from the boxes:     mean {before.mean:.4f}, median {before.median:.4f}")
    print(f"Error after construction: mean {after.mean:.4f}, median {after.median:.4f}")
    print(f"Wrote model.aam, contact_sheet.png and convergence.png in {flags.out}")


def construct(flags: Namespace) -> None:
    check_outputs(
        {".aam": flags.out, ".csv": flags.fitted}, [flags.boxes, flags.shapes, flags.labelled]
    )
    check_no_labels(flags.fitted, rewritten=bool(flags.labelled))
    use_compilation_cache()
    objects = _objects(flags)
    shapes = shape_boxes = None
    if flags.shapes:
        examples = aamjax.read_landmarks(flags.shapes)
        shapes, beside = examples.shapes, None if flags.placement else folder_boxes(examples.folder)
        shape_boxes = None if beside is None else boxes_of(examples, beside)
    built = aamjax.construct(
        objects.images,
        shapes,
        objects.boxes,
        shape_boxes=shape_boxes,
        labelled=flags.labelled and aamjax.read_labelled(flags.labelled, among=objects),
        placement=flags.placement,
        recipe=_recipe(flags),
        seed=flags.seed,
        progress=True,
    )
    aamjax.save_model(built.model, flags.out)
    if flags.fitted:
        _write_fits(flags.fitted, objects, built.fits)
    picture = Path(f"{flags.out}.start.png")
    sheet = aamjax.plots.contact_sheet([built.mean_image], {"starting shape": built.start[None]})
    aamjax.plots.save(sheet, picture)
    _log.info(
        "Wrote %s. Check in %s that the starting shape lies on the object.", flags.out, picture
    )


def train(flags: Namespace) -> None:
    check_outputs({".aam": flags.out}, [flags.boxes, flags.labelled])
    use_compilation_cache()
    labelled = aamjax.read_labelled(flags.labelled, flags.boxes)
    if labelled.boxes is None:
        _log.info(_WHOLE_IMAGES)
    model = aamjax.train(*labelled, recipe=_recipe(flags), seed=flags.seed, progress=True)
    aamjax.save_model(model, flags.out)
    _log.info("Wrote %s.", flags.out)


def fit(flags: Namespace) -> None:
    check_outputs(
        {".csv": flags.out, ".npz": flags.history}, [flags.model, flags.boxes, flags.initial]
    )
    check_no_labels(flags.out)
    use_compilation_cache()
    model = aamjax.load_model(flags.model, *map(feature_named, flags.feature))
    initial = None
    if flags.initial:
        names, initial, _ = aamjax.read_landmarks(flags.initial)
        objects = named_objects(flags.images, names, "starting shape")
        objects = objects._replace(names=spelled_out(objects.images, names))
    else:
        objects = _objects(flags)
    algorithm = aamjax.Algorithm(
        getattr(aamjax.variants, flags.variant.upper()),
        rule_named(flags.rule),
        forward=flags.composition == "forward",
        priors=flags.priors,
        robust=None if flags.robust == "none" else getattr(aamjax.robust, flags.robust),
    )
    fits = aamjax.fit(
        model,
        objects.images,
        objects.boxes,
        initial=initial,
        use=flags.use,
        algorithm=algorithm,
        iterations=flags.iterations,
        history=bool(flags.history),
        progress=True,
    )
    if (fits.status == "unreadable").all():
        raise InputError(f"No image in {flags.images} could be read.")
    _write_fits(flags.out, objects, fits)
    if fits.history:
        with atomic_write(flags.history) as file:
            np.savez(file, images=objects.names, **fits.history._asdict())


def evaluate(flags: Namespace) -> None:
    fitted, truth = read_landmark_csv(flags.fitted), aamjax.read_landmarks(flags.truth)
    count = truth.shapes.shape[1]
    same_points(fitted.shapes, f"The shapes in {flags.fitted}", count, str(flags.truth))
    rows = pair(fitted.names, fitted.shapes, truth.names, truth.shapes)
    labelled = np.array(fitted.status, str) == "labelled"
    scored = (rows >= 0) & ~labelled
    if not scored.any():
        raise InputError(f"{flags.fitted} has no fitted row for any image of {flags.truth}.")
    if any(span.stop > count for span in flags.points or ()):
        raise InputError(f"--points must be from 0 to {count - 1}.")
    points = flags.points and sorted(set().union(*flags.points))
    result = aamjax.evaluate(fitted.shapes[scored], truth.shapes[rows[scored]], points)
    left_out = {
        "labelled": int(labelled.sum()),
        "unfitted": result.unfitted,
        "without_truth": int(((rows < 0) & ~labelled).sum()),
        "truth_without_fit": len(truth.names) - int((rows >= 0).sum()),
    }
    if any(left_out.values()):
        counts = (f"{n} {why.replace('_', ' ')}" for why, n in left_out.items() if n)
        _log.warning("Not scored: %s.", ", ".join(counts))
    if flags.json:
        summary = {name: getattr(result, name) for name in ("count", "mean", "median", "within")}
        print(json.dumps(summary | left_out))
        return
    print(f"{result.count} shapes: mean error {result.mean:.4f}, median {result.median:.4f}")
    print("Within " + ", ".join(f"{limit}: {share:.0%}" for limit, share in result.within.items()))


def _objects(flags: Namespace) -> Objects:
    objects = aamjax.read_objects(flags.images, flags.boxes)
    if objects.boxes is None:
        _log.info(_WHOLE_IMAGES)
    return objects


def _recipe(flags: Namespace) -> "aamjax.Recipe":
    recipe = getattr(aamjax.recipes, flags.recipe.upper())
    return recipe.with_feature(feature_named(flags.feature)) if flags.feature else recipe


def _write_fits(path: Path, objects: Objects, fits: "aamjax.Fits") -> None:
    aamjax.write_landmark_csv(path, objects.names, fits.shapes, fits.status, fits.confidence)
    counts = collections.Counter(fits.status.tolist()).most_common()
    _log.info("Wrote %s: %s.", path, ", ".join(f"{count} {state}" for state, count in counts))
