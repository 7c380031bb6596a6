"""JAX's persistent compilation cache, for commands and experiments. Importing never turns it on."""

import contextlib
import os
import re
import warnings
from pathlib import Path
from typing import Any

import jax
import platformdirs

from aamjax.runtime.traces import keep_traces

_MOST_BYTES = 10**9
_DAMAGED = re.compile(r"Error reading persistent compilation cache entry for '(\w+)'")


def use_compilation_cache(traces: bool = False) -> None:
    """Keep compiled programs between runs, in the user's cache folder unless JAX has one.

    With ``traces``, aamjax's own programs are not traced again either. Leave that off if you patch
    its code at run time.
    """
    if not jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        with contextlib.suppress(OSError):  # Without a home folder, every run compiles.
            folder = platformdirs.user_cache_dir("aamjax", ensure_exists=True)
            if os.access(folder, os.W_OK):
                jax.config.update("jax_compilation_cache_dir", folder)
                prune(Path(folder), _MOST_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
    if cache := jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        heal(Path(cache))
        with contextlib.suppress(OSError):
            if traces and jax.config.jax_enable_compilation_cache:  # type: ignore[attr-defined]
                (kept := Path(cache, "traces")).mkdir(exist_ok=True, parents="://" not in cache)
                prune(kept, _MOST_BYTES // 5)
                keep_traces(kept)


def prune(folder: Path, most: int) -> None:
    """Keep so many bytes of the files last used. JAX's own limit reads them all at each write."""
    total = 0
    with contextlib.suppress(OSError):
        files = [(x.stat(), x.path) for x in os.scandir(folder) if x.is_file()]
        for facts, path in sorted(files, key=lambda x: -max(x[0].st_atime, x[0].st_mtime)):
            if (total := total + facts.st_size) > most:
                os.unlink(path)


def heal(folder: Path) -> None:
    """Remove what an interruption left half-written, which JAX warns of but never replaces."""
    show = getattr(warnings.showwarning, "usual", warnings.showwarning)

    def healing(message: Warning | str, *arguments: Any, **options: Any) -> None:
        if match := _DAMAGED.match(str(message)):
            with contextlib.suppress(OSError):
                for path in folder.glob(f"{match[1]}-*"):
                    path.unlink()
        else:
            show(message, *arguments, **options)

    healing.usual = show  # type: ignore[attr-defined]
    warnings.showwarning = healing
