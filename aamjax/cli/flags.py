"""The commands' flags. Nothing here imports JAX."""

import argparse
from pathlib import Path

from aamjax import __version__
from aamjax.cli.names import FEATURES, RULES

_BOXES = "boxes as CSV, or 'none' for whole images (default: boxes.csv in the folder, if any)"
_LANDMARKS = "a folder of .pts or .asf files, or a CSV file"


def parser() -> argparse.ArgumentParser:
    """The parser of every command."""
    top = argparse.ArgumentParser(
        prog="aamjax", description="Learn an object's landmarks from images that nobody annotated."
    )
    top.add_argument("--version", action="version", version=__version__)
    commands = top.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    demo = command("demo", "Construct a model from generated pictures, and plot the result.")
    demo.add_argument("--out", type=Path, default=Path("demo"), metavar="DIR", help="default: demo")
    demo.add_argument("--count", type=int, default=300, metavar="N", help="pictures (default: 300)")
    demo.add_argument("--seed", type=int, default=0, metavar="N")

    construct = command("construct", "Build a model from boxes and example shapes.")
    _path(construct, "--images", "DIR", "the images; landmark files in it are not read", True)
    _path(construct, "--shapes", "PATH", f"example shapes: {_LANDMARKS}")
    _path(construct, "--labelled", "PATH", "landmarks beside their images, to anchor the model")
    _path(construct, "--fitted", "FILE", "write the images' landmarks here, as CSV")
    construct.add_argument(
        "--placement",
        type=_placement,
        metavar="L,T,R,B",
        help="the landmarks' left, top, right and bottom, as fractions of the box",
    )
    _building(construct)

    train = command("train", "Build the same models from labelled images.")
    _path(train, "--labelled", "PATH", f"{_LANDMARKS}, beside the images", True)
    _building(train)

    _fitting(command("fit", "Find the landmarks of new images."))

    evaluate = command("evaluate", "Score fitted landmarks against true ones.")
    _path(evaluate, "--fitted", "FILE", "the CSV that fit or construct wrote", True)
    _path(evaluate, "--truth", "PATH", _LANDMARKS, True)
    evaluate.add_argument("--json", action="store_true", help="print one JSON object")
    evaluate.add_argument(
        "--points", type=_points, metavar="LIST", help="score only these, from 0: such as 0,5,17-67"
    )
    return top


def _building(command: argparse.ArgumentParser) -> None:
    _path(command, "--out", "MODEL", "write the model here", True)
    _path(command, "--boxes", "FILE", _BOXES)
    command.add_argument("--recipe", choices=("default", "paper"), default="default")
    command.add_argument(
        "--feature", metavar="NAME", help=f"of the generative model: {_listed(FEATURES)}"
    )
    command.add_argument("--seed", type=int, default=0, metavar="N")


def _fitting(fit: argparse.ArgumentParser) -> None:
    _path(fit, "--model", "MODEL", "from construct or train", True)
    _path(fit, "--images", "DIR", "the images", True)
    _path(fit, "--out", "FILE", "write the landmarks here, as CSV", True)
    start = fit.add_mutually_exclusive_group()
    _path(start, "--boxes", "FILE", _BOXES)
    _path(start, "--initial", "PATH", f"start from these, in place of boxes: {_LANDMARKS}")
    fit.add_argument("--use", choices=("both", "cascade", "generative"), default="both")
    fit.add_argument(
        "--feature",
        action="append",
        default=[],
        metavar="MODULE:NAME",
        help="your own feature, if the model was built with one",
    )
    parts = fit.add_argument_group("the generative fit (the first choice is the default)")
    parts.add_argument(
        "--variant",
        type=_underscored,
        choices=("alternating", "project_out", "simultaneous", "wiberg"),
        default="alternating",
    )
    parts.add_argument("--composition", choices=("inverse", "forward"), default="inverse")
    parts.add_argument(
        "--rule", default="gauss_newton", help=_listed((*RULES, "optax.NAME:LEARNING_RATE"))
    )
    parts.add_argument("--robust", choices=("none", "huber", "cauchy", "tukey"), default="none")
    parts.add_argument("--priors", action=argparse.BooleanOptionalAction, default=True)
    parts.add_argument("--iterations", type=int, metavar="N", help="at each level")
    parts.add_argument(
        "--history",
        type=Path,
        metavar="FILE",
        help="write each iteration's shapes and costs (.npz)",
    )


def _path(
    command: argparse._ActionsContainer, flag: str, kind: str, text: str, required: bool = False
) -> None:
    command.add_argument(flag, type=Path, metavar=kind, help=text, required=required)


def _listed(names: tuple[str, ...]) -> str:
    return ", ".join(names) + ", or MODULE:NAME for your own"


def _underscored(name: str) -> str:
    return name.replace("-", "_")


def _placement(text: str) -> list[float]:
    try:
        return [float(edge) for edge in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError("give four fractions, such as 0.1,0.2,0.9,1.1") from None


def _points(text: str) -> list[range]:
    try:
        ends = [[int(end) for end in part.split("-", 1)] for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError("give numbers and ranges, such as 0,5,17-67") from None
    return [range(min(pair), max(pair) + 1) for pair in ends]
