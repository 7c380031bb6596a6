"""Running a task of `experiments.peers` in the peers' own environment."""

from pathlib import Path
from typing import Any

from absl import flags

from experiments.workloads import run_process

PEERS = flags.DEFINE_string("peers", None, "The Python that has the peers: see the docs.")
_CORETYPE = flags.DEFINE_string("coretype", "", "The peers' OPENBLAS_CORETYPE, such as SkylakeX.")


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
