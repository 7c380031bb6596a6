"""Devices, clusters, limits, the compilation cache and progress bars."""

from aamjax.runtime.cache import use_compilation_cache
from aamjax.runtime.devices import batch_size
from aamjax.runtime.limits import cores

__all__ = ["batch_size", "cores", "use_compilation_cache"]
