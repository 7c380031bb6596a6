"""Devices, clusters, limits, threads, the compilation cache and progress bars."""

from aamjax.runtime.limits import cores
lazy from aamjax.runtime.cache import use_compilation_cache
lazy from aamjax.runtime.devices import batch_size

__all__ = ["batch_size", "cores", "use_compilation_cache"]
