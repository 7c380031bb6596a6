import dataclasses

import pytest

import aamjax
from aamjax.features import soft_gradients


@pytest.fixture(scope="session", params=["whole", "patches"])
def level(request, fish, model):
    """A level that samples the finest octave of the shared crops."""
    if request.param == "patches":
        return model.levels[0]
    plan = aamjax.LevelPlan(aamjax.Whole(40, soft_gradients), 12, 8)
    recipe = dataclasses.replace(aamjax.recipes.single_level(), levels=(plan,), resolution=56)
    return aamjax.train(*fish, recipe=recipe).levels[0]
