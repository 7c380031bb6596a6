"""The data that the speed experiments run on, and timing of whole processes."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from absl import flags
from PIL import Image

import aamjax
from experiments.peers.timing import Interval, interval, one_by_one
from experiments.tables import Remark

AAMJAX = (sys.executable, "-m", "aamjax")
ROOT = Path(__file__).parent.parent

PEERS = flags.DEFINE_string("peers", None, "The Python that has the peers: see the docs.")
BACKBONE = flags.DEFINE_string("backbone", None, "Also construct with this, as for --backbone.")
_CORETYPE = flags.DEFINE_string("coretype", "", "The peers' OPENBLAS_CORETYPE, such as SkylakeX.")


class Finished(NamedTuple):
    """A process's wall time, peak resident memory and standard output."""

    seconds: float
    megabytes: float
    output: str

    @property
    def answer(self) -> dict[str, Any]:
        """The JSON object on the last line, with the memory."""
        return json.loads(self.output.splitlines()[-1]) | {"megabytes": self.megabytes}


def run_process(command: Sequence[str | Path], environment: Mapping[str, str]) -> Finished:
    """Run a command to its end, with these variables changed. An empty value removes one."""
    variables = {name: value for name, value in {**os.environ, **environment}.items() if value}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        # A child's peak memory starts at its parent's, so a small process launches and times it.
        launcher = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
        status = subprocess.call(launcher, stdout=output, stderr=errors, env=variables, cwd=ROOT)
        output.seek(0), errors.seek(0)
        if status:
            raise SystemExit(f"{' '.join(map(str, command))} failed:\n{errors.read()[-3000:]}")
        *lines, last = output.read().splitlines()
    seconds, peak = map(float, last.split())
    return Finished(
        seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6, "\n".join(lines)
    )


def run_peer(task: str, job: Path) -> dict[str, Any]:
    """What a task of ``experiments.peers`` answers, under the settings that suit it best."""
    best = {
        "OPENBLAS_NUM_THREADS": "1",
        "OPENCV_FOR_THREADS_NUM": "1",
        "OPENBLAS_CORETYPE": _CORETYPE.value,
        "OPENBLAS_L2_SIZE": "",
    }
    python = Path(PEERS.value or "").absolute()
    return run_process([python, "-m", "experiments.peers", task, job], best).answer


_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.spawnvp(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(time.perf_counter() - start, usage.ru_maxrss)
sys.exit(bool(status))
"""


def timed(work: Callable[[], object], repeats: int, items: int = 1) -> Interval:
    """The seconds for each item in some calls, after one that warms everything up."""
    work()
    return interval([seconds / items for seconds in one_by_one(lambda _: work(), range(repeats))])


def timing_cells(name: str, seconds: Interval) -> dict[str, Any]:
    """A time, and its interval as a table's text."""
    median, low, high = seconds
    text = f"{low:.3g} to {high:.3g}" + ", too noisy to tell" * (high - low > 0.5 * median)
    return {name: median, f"{name}, interval": Remark(text if high > low else "one run")}


def splits(data: str | None, scratch: Path, counts: Sequence[int], seed: int) -> Path:
    """A folder with prior, train and test: ``data``, or else generated ones of these sizes."""
    if data is not None:
        return Path(data).resolve()
    for offset, (name, count) in enumerate(zip(("prior", "train", "test"), counts, strict=True)):
        write_folder(scratch / name, aamjax.synthetic.generate(count, seed=seed + offset))
    return scratch


def write_folder(folder: Path, data: aamjax.Labelled) -> None:
    """Images with their .pts files and boxes.csv. Images that are files already are linked."""
    folder.mkdir(parents=True, exist_ok=True)
    names = []
    for index, (image, shape) in enumerate(zip(data.images, data.shapes, strict=True)):
        if isinstance(image, np.ndarray):
            names.append(f"{index:05}.jpg")
            Image.fromarray(image).save(folder / names[-1], quality=92)
        else:
            names.append(f"{index:05}{Path(image).suffix}")
            (folder / names[-1]).symlink_to(Path(image).resolve())
        np.savetxt(folder / f"{index:05}.pts", shape + 1, "%.4f")
    if data.boxes is not None:
        aamjax.write_boxes(folder / "boxes.csv", names, data.boxes)


def chosen(data: aamjax.Labelled, count: int) -> aamjax.Labelled:
    """The first ``count`` objects, starting over when they run out."""
    rows = np.resize(np.arange(len(data.shapes)), count)
    boxes = None if data.boxes is None else data.boxes[rows]
    return aamjax.Labelled([data.images[row] for row in rows.tolist()], data.shapes[rows], boxes)
