"""The discriminative model: regressors, cascades of them, templates and response maps."""

from aamjax.regression.cascade import Regressions, regress
from aamjax.regression.locator import Locator, candidates, spectra_of
from aamjax.regression.regressors import Linear, RandomFeatures, random_features, ridge
from aamjax.regression.responses import ResponseMaps, respond

__all__ = [
    "Linear",
    "Locator",
    "RandomFeatures",
    "Regressions",
    "ResponseMaps",
    "candidates",
    "random_features",
    "regress",
    "respond",
    "ridge",
    "spectra_of",
]
