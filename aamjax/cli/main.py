"""The ``aamjax`` command."""

import logging
import sys
from collections.abc import Sequence

from aamjax.cli.flags import parser
from aamjax.errors import InputError


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    flags = parser().parse_args(argv)
    from aamjax.cli import commands  # Imports NumPy, which --help need not wait for.

    log, handler = logging.getLogger("aamjax"), logging.StreamHandler(sys.stderr)
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    log.propagate = False
    try:
        getattr(commands, flags.command)(flags)
    except (InputError, OSError) as error:
        print(f"aamjax: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("aamjax: interrupted.", file=sys.stderr)
        return 130
    finally:
        log.removeHandler(handler)
        log.propagate = True
    return 0
