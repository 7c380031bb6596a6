"""The discriminative model: regressors, cascades of them, and the search of whole images."""

from aamjax.regression.cascade import Regressions, regress
from aamjax.regression.locator import Locator, candidates
from aamjax.regression.regressors import Linear, RandomFeatures, random_features, ridge

__all__ = [
    "Linear",
    "Locator",
    "RandomFeatures",
    "Regressions",
    "candidates",
    "random_features",
    "regress",
    "ridge",
]
