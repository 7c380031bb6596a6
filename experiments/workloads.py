"""Timing calls and whole processes."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from experiments.peers.timing import Interval, interval, one_by_one
from experiments.tables import Remark

AAMJAX = (sys.executable, "-m", "aamjax")
ROOT = Path(__file__).parent.parent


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
