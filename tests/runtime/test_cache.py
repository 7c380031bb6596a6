import os
import subprocess
import sys

import pytest

PROGRAM = """
import jax
from aamjax.runtime.cache import use_compilation_cache
use_compilation_cache()
jax.jit(lambda x: 2 * x + 1)(1.0)
"""


@pytest.mark.parametrize("timed", [False, True])
def test_the_cache_heals_after_an_interrupted_write(tmp_path, timed):
    def run():
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "HOME": str(tmp_path)}
        environment.pop("JAX_COMPILATION_CACHE_DIR", None)
        command = [sys.executable, "-c", PROGRAM]
        return subprocess.run(command, env=environment, capture_output=True, check=True).stderr

    run()
    (entry,) = tmp_path.rglob("*lambda*-cache")
    entry.write_bytes(entry.read_bytes()[:20])
    if not timed:
        next(tmp_path.rglob("*lambda*-atime")).unlink()
    assert b"cache" not in run()
    assert entry.stat().st_size > 20
