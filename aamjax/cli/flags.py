"""The commands' flags. Nothing here imports JAX."""

import argparse
import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from aamjax import __version__
from aamjax.pipeline.names import FEATURES, RULES

_BOXES = "CSV, XML, JSON or YOLO, or 'none' for whole images (default: the folder's boxes.csv)"
_LANDMARKS = "a CSV, TPS, XML or JSON file, or a folder: .pts, labelme, YOLO, DeepLabCut and others"
_BY_SUFFIX = "as .csv, .tps, .xml, .json, .pts or .ljson"
_WRITTEN = ("csv", "pts", "ljson", "tps", "dlib", "coco", "deeplabcut", "yolo")
USUAL_PARTS = {
    "variant": "alternating",
    "composition": "inverse",
    "rule": "gauss_newton",
    "robust": "none",
    "priors": True,
    "iterations": None,
}

Command = argparse._ActionsContainer


def parser() -> argparse.ArgumentParser:
    """The parser of every command. ``module`` says where in this package its function is."""
    top = argparse.ArgumentParser(
        prog="aamjax", description="Learn an object's landmarks from images that nobody annotated."
    )
    top.add_argument("--version", action="version", version=__version__)
    commands = top.add_subparsers(dest="command", required=True)
    for name, module, add_flags, summary in (
        ("demo", "building", _demo, "Construct a model from generated pictures, and plot it."),
        ("detect", "preparing", _detect, "Find faces or other objects, and write boxes.csv."),
        ("suggest", "suggesting", _suggest, "Choose the images that are most worth labelling."),
        ("construct", "building", _construct, "Build a model from boxes and example shapes."),
        ("train", "building", _train, "Build the same models from labelled images."),
        ("fit", "fitting", _fit, "Find the landmarks of new images."),
        ("report", "reviewing", _report, "Draw fits on one HTML page, least confident first."),
        ("evaluate", "reviewing", _evaluate, "Score fitted landmarks against true ones."),
        ("convert", "preparing", _convert, "Write annotations in another format."),
        ("info", "reviewing", _info, "Say what a model is, and how it was built."),
    ):
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(module=module)
        add_flags(command)
    return top


def _demo(demo: Command) -> None:
    demo.add_argument("--out", type=Path, default=Path("demo"), metavar="DIR", help="default: demo")
    demo.add_argument("--count", type=int, default=300, metavar="N", help="pictures (default: 300)")
    demo.add_argument("--seed", type=int, default=0, metavar="N")


def _detect(detect: Command) -> None:
    _path(detect, "--images", "DIR", "the images, or a video file", True)
    _path(detect, "--out", "FILE", "as .csv, .xml or .json (default: boxes.csv in the folder)")
    detect.add_argument(
        "--cascade",
        type=Path,
        default=Path("frontalface_alt2"),
        metavar="FILE",
        help="a cascade file, or the name of one of OpenCV's (default: frontalface_alt2)",
    )
    detect.add_argument(
        "--smallest",
        type=float,
        default=0.06,
        metavar="SHARE",
        help="the smallest object, as a share of the image's shorter side (default: 0.06)",
    )
    detect.add_argument(
        "--neighbours", type=int, default=4, metavar="N", help="more finds fewer (default: 4)"
    )
    detect.add_argument("--one", action="store_true", help="keep only each image's surest box")
    _overwrite(detect)


def _suggest(suggest: Command) -> None:
    _path(suggest, "--images", "DIR", "the images to choose from", True)
    suggest.add_argument("--count", type=int, metavar="N", help="how many", required=True)
    _path(suggest, "--out", "FILE", "write their names here, the most useful first (.csv)", True)
    _path(suggest, "--model", "MODEL", "choose the images that are newest to this")
    _path(suggest, "--labelled", "PATH", "the labels so far, whose images are not chosen")
    _path(suggest, "--boxes", "FILE", _BOXES)
    _backbone(suggest)
    _own_feature(suggest)
    _reading(suggest)
    _overwrite(suggest)


def _construct(construct: Command) -> None:
    _path(construct, "--images", "DIR", "the images; landmark files in it are not read", True)
    _path(construct, "--shapes", "PATH", f"example shapes, 2D or 3D: {_LANDMARKS}")
    _path(construct, "--labelled", "PATH", "landmarks with their images, to anchor the model")
    _path(construct, "--fitted", "FILE", f"write the images' landmarks here, {_BY_SUFFIX}")
    construct.add_argument(
        "--placement",
        type=_numbers(float, 4, "0.1,0.2,0.9,1.1"),
        metavar="L,T,R,B",
        help="the landmarks' left, top, right and bottom, as fractions of the box",
    )
    _building(construct)
    _writing_fits(construct)
    _parts(construct, "the generative fits of the construction")
    views = construct.add_argument_group("views of 3D shapes, in degrees; write --yaw=-30,30")
    for name, limit in (("yaw", 25), ("pitch", 15), ("roll", 10)):
        default = f"-{limit},{limit}"
        views.add_argument(
            f"--{name}", type=_numbers(float, 2, default), metavar="A,B", help=f"default: {default}"
        )


def _train(train: Command) -> None:
    _path(train, "--labelled", "PATH", _LANDMARKS, True)
    _path(train, "--images", "DIR", "the images, if they are not beside the landmarks")
    _building(train)
    _overwrite(train)


def _building(command: Command) -> None:
    _path(command, "--out", "MODEL", "write the model here", True)
    _path(command, "--boxes", "FILE", _BOXES)
    command.add_argument(
        "--preset",
        choices=("default", "accurate"),
        default="default",
        help="accurate takes up to five times as long, here and in fit",
    )
    _backbone(command, "pretrained features, such as facebook/dinov2-small, which is downloaded")
    command.add_argument("--seed", type=int, default=0, metavar="N")
    _reading(command)
    method = command.add_argument_group("the method")
    method.add_argument("--recipe", choices=("default", "paper"), default="default")
    method.add_argument(
        "--outer-iterations", type=int, metavar="N", help="of the paper's recipe (default: 2)"
    )
    method.add_argument(
        "--feature", metavar="NAME", help=f"of the generative model: {_listed(FEATURES)}"
    )
    method.add_argument(
        "--no-mirror", dest="mirror", action="store_false", help="never learn from mirror images"
    )
    method.add_argument(
        "--one-way",
        dest="either_way",
        action="store_false",
        help="never try an object mirrored or half-turned, nor a doubtful fit again",
    )
    method.add_argument(
        "--box-deviations",
        type=_numbers(float, 3, "0.04,0.08,0.08"),
        metavar="SHIFT,SCALE,ANGLE",
        help="of the cascade's training starts: in object sizes, log scale and radians",
    )
    _cluster(command)


def _fit(fit: Command) -> None:
    _path(fit, "--model", "MODEL", "from construct or train", True)
    _path(fit, "--images", "DIR", "the images, or a video file", True)
    _path(fit, "--out", "FILE", f"write the landmarks here, {_BY_SUFFIX}", True)
    start = fit.add_mutually_exclusive_group()
    _path(start, "--boxes", "FILE", _BOXES)
    _path(start, "--initial", "PATH", f"start from these, in place of boxes: {_LANDMARKS}")
    fit.add_argument(
        "--track",
        action="store_true",
        help="the images are frames, in natural order; only the first needs a box",
    )
    fit.add_argument("--use", choices=("both", "cascade", "generative"), default="both")
    _backbone(fit)
    _own_feature(fit)
    _writing_fits(fit)
    _reading(fit)
    parts = _parts(fit, "the generative fit")
    _path(parts, "--history", "FILE", "write each iteration's shapes and costs (.npz)")
    _cluster(fit)


def _parts(command: Command, title: str) -> Command:
    parts = command.add_argument_group(f"{title} (the first choice is the default)")
    variants = ("alternating", "project_out", "simultaneous", "wiberg")
    parts.add_argument("--variant", type=_underscored, choices=variants)
    parts.add_argument(
        "--composition", choices=("inverse", "forward", "asymmetric", "bidirectional")
    )
    parts.add_argument("--rule", help=_listed((*RULES, "optax.NAME:LEARNING_RATE")))
    parts.add_argument("--robust", choices=("none", "huber", "cauchy", "tukey"))
    parts.add_argument("--priors", action=argparse.BooleanOptionalAction)
    parts.add_argument("--iterations", type=int, metavar="N", help="at each level")
    command.set_defaults(**USUAL_PARTS)
    return parts


def _report(report: Command) -> None:
    _path(report, "--fitted", "FILE", "what fit or construct wrote, or any landmarks", True)
    _path(report, "--images", "DIR", "their images, or their video file", True)
    _path(report, "--out", "FILE", "write the HTML page here", True)
    _path(report, "--model", "MODEL", "also show its modes and its convergence")
    _path(report, "--truth", "PATH", f"also show errors: {_LANDMARKS}")
    _own_feature(report)
    _reading(report)
    _overwrite(report)


def _evaluate(evaluate: Command) -> None:
    _path(evaluate, "--fitted", "FILE", "what fit or construct wrote, or any landmarks", True)
    _path(evaluate, "--truth", "PATH", _LANDMARKS, True)
    _path(evaluate, "--images", "DIR", "the images, if their heights are needed, as for TPS")
    evaluate.add_argument("--json", action="store_true", help="print one JSON object")
    evaluate.add_argument(
        "--points", type=_points, metavar="LIST", help="score only these, from 0: such as 0,5,17-67"
    )
    evaluate.add_argument(
        "--normalise",
        type=_numbers(int, 2, "36,45"),
        metavar="A,B",
        help="divide by the distance between these two points, and not by the shape's size",
    )
    _reading(evaluate)


def _convert(convert: Command) -> None:
    convert.add_argument("source", type=Path, metavar="SOURCE", help=_LANDMARKS)
    convert.add_argument("destination", type=Path, metavar="DESTINATION", help=_BY_SUFFIX)
    _path(convert, "--images", "DIR", "the images, if their sizes are needed, as to or from TPS")
    _format(convert)
    _reading(convert)
    _overwrite(convert)


def _info(info: Command) -> None:
    info.add_argument("model", type=Path, metavar="MODEL")
    info.add_argument("--json", action="store_true", help="print one JSON object")
    _own_feature(info)


def _writing_fits(command: Command) -> None:
    _format(command)
    _path(command, "--specimens", "FILE", "keep this TPS file's order, IDs and scales")
    _overwrite(command)


def _format(command: Command) -> None:
    command.add_argument("--format", choices=_WRITTEN, help="by default, the suffix decides")


def _overwrite(command: Command) -> None:
    command.add_argument(
        "--overwrite", action="store_true", help="replace your own work, but never an input"
    )


def _reading(command: Command) -> None:
    command.add_argument(
        "--category", metavar="NAMES", help="the kinds of object to use, between commas, or all"
    )
    either = command.add_mutually_exclusive_group()
    for flag, value, text in (
        ("--y-up", True, "bottom, as ml-morph's"),
        ("--y-down", False, "top"),
    ):
        either.add_argument(
            flag,
            dest="y_up",
            action="store_const",
            const=value,
            help=f"CSV labels count y from the {text}",
        )


def _own_feature(command: Command) -> None:
    command.add_argument(
        "--feature",
        action="append",
        default=[],
        metavar="MODULE:NAME",
        help="your own feature or regressor, if the model was built with one",
    )


def _backbone(
    command: Command, text: str = "the model's backbone, if its weights have moved"
) -> None:
    command.add_argument("--backbone", metavar="NAME|DIR", help=text)


def _cluster(command: Command) -> None:
    cluster = command.add_argument_group("several machines: run the same command on each")
    cluster.add_argument("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
    cluster.add_argument("--processes", type=int, metavar="N", help="how many there are")
    cluster.add_argument("--process-id", type=int, metavar="K", help="this one's number, from 0")


def _path(command: Command, flag: str, kind: str, text: str, required: bool = False) -> None:
    command.add_argument(flag, type=Path, metavar=kind, help=text, required=required)


def _listed(names: tuple[str, ...]) -> str:
    return ", ".join(names) + ", or MODULE:NAME for your own"


def _underscored(name: str) -> str:
    return name.replace("-", "_")


def _numbers(kind: Callable[[str], Any], count: int, example: str) -> Callable[[str], list[Any]]:
    def parsed(text: str) -> list[Any]:
        with contextlib.suppress(ValueError):
            if len(values := [kind(part) for part in text.split(",")]) == count:
                return values
        raise argparse.ArgumentTypeError(f"give {count} numbers, such as {example}")

    return parsed


def _points(text: str) -> list[range]:
    try:
        ends = [[int(end) for end in part.split("-", 1)] for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError("give numbers and ranges, such as 0,5,17-67") from None
    return [range(min(pair), max(pair) + 1) for pair in ends]


def resumes(flags: argparse.Namespace) -> bool:
    """Whether the same command continues after an interruption."""
    if flags.command != "fit":
        return bool(flags.command == "construct")
    # A history is not in the journal, and a rule of the user's may have changed unseen.
    return not flags.history and (":" not in flags.rule or flags.rule.startswith("optax."))
