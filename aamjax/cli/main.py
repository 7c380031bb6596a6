"""The ``aamjax`` command."""

import importlib
import logging
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence

from aamjax.cli.flags import parser, resumes
from aamjax.errors import ClusterError, FailedRun, InputError


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    flags = parser().parse_args(argv)
    # Each module imports only what its commands need, and --help needs none.
    commands = importlib.import_module(f"aamjax.cli.{flags.module}")

    log, handler = logging.getLogger("aamjax"), logging.StreamHandler(sys.stderr)
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    log.propagate = False
    try:
        # A command gives its verdict last, once its files are written.
        with warnings.catch_warnings(action="ignore", category=FailedRun):
            getattr(commands, flags.command)(flags)
    except FailedRun as verdict:
        return _failed(flags, str(verdict), 3)
    except BrokenPipeError:  # What reads the output, such as head, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (InputError, ClusterError, OSError) as error:
        return _failed(flags, str(error), 1)
    except KeyboardInterrupt:
        return _failed(flags, "interrupted." + " The same command continues." * resumes(flags), 130)
    finally:
        log.removeHandler(handler)
        log.propagate = True
    return 0


def _failed(flags: Namespace, message: str, status: int) -> int:
    for line in message.splitlines():
        print(f"aamjax: {line}", file=sys.stderr, flush=True)
    if getattr(flags, "coordinator", None):
        os._exit(status)  # At an ordinary exit, JAX would wait for the other processes.
    return status
