"""Learn where an object's landmarks are from images that nobody annotated.

Names are imported on first use, from the list in ``__init__.pyi``, so that ``aamjax --help`` does
not wait for JAX and ``aamjax fit`` does not wait for what only construction needs.
"""

import lazy_loader

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
