"""The discriminative model: regressors, and cascades of them."""

from aamjax.regression.cascade import Regressions, regress
from aamjax.regression.regressors import Linear, RandomFeatures, random_features, ridge

__all__ = ["Linear", "RandomFeatures", "Regressions", "random_features", "regress", "ridge"]
