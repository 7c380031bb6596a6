"""JAX's persistent compilation cache, for commands and experiments. Importing never turns it on."""

import contextlib
import os

import jax
import platformdirs

_MOST_BYTES = 10**9


def use_compilation_cache() -> None:
    """Keep compiled programs between runs, in the user's cache folder unless JAX has one."""
    if not jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        with contextlib.suppress(OSError):  # Without a home folder, every run compiles.
            folder = platformdirs.user_cache_dir("aamjax", ensure_exists=True)
            if os.access(folder, os.W_OK):
                jax.config.update("jax_compilation_cache_dir", folder)
                jax.config.update("jax_compilation_cache_max_size", _MOST_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
