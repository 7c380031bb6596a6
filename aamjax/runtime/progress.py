"""Progress bars, on standard error."""

import sys
import threading
from collections.abc import Iterable

from tqdm import tqdm


class _Bar(tqdm):
    """With a lock for threads. tqdm's own is for processes, and starts one to look after it."""


_Bar.set_lock(threading.RLock())


def progress_bar(
    description: str, total: float, shown: bool, items: Iterable | None = None
) -> tqdm:
    """A bar with the time remaining. In a log file it is redrawn only now and then."""
    return _Bar(
        items,
        desc=description,
        total=total,
        disable=not shown,
        delay=0.5,
        smoothing=0,
        mininterval=0.2 if shown and sys.stderr.isatty() else 10,
        bar_format="{desc}: {percentage:3.0f}%|{bar:30}| {elapsed} gone, {remaining} left",
    )
