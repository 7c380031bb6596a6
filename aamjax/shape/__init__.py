"""The point distribution model, and learning it from example shapes."""

import lazy_loader

# So that `procrustes`, and the commands that only score or convert, do not import JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
