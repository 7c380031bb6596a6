"""Small generated data, and one small model, shared by the whole suite."""

import gc
import os
from pathlib import Path

import hypothesis
import jax
import numpy as np
import pytest

import aamjax
from aamjax.io.crops import cut_crops
from aamjax.placement import to_crop
from aamjax.shape.learning import learn_shape_model
from aamjax.warp.frame import build_frame
from tests.helpers import SEARCHING, SMALL

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """All workers and their commands share compiled programs, apart from the user's own.

    Commands keep traces, so the tests do too: a program would otherwise be compiled in both forms.
    """
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        aamjax.runtime.use_compilation_cache(traces=True)
        patch.setenv("JAX_COMPILATION_CACHE_DIR", jax.config.jax_compilation_cache_dir)
        patch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        yield


@pytest.fixture(scope="module")
def unoptimised():
    """For many programs that each run briefly: they compile three times as fast, and run slower."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "true")
        _compile_anew(unoptimised=True)
        yield
        _compile_anew(unoptimised=False)


def _compile_anew(unoptimised):
    """The two kinds round differently, so results would depend on which tests had run before."""
    jax.config.update("jax_disable_most_optimizations", unoptimised)
    jax.clear_caches()
    for each in gc.get_objects():
        if type(each) is aamjax.batching.Batched:
            each._programs.clear()


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the research data is not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def fish():
    return aamjax.synthetic.generate(64, seed=1, wrong_boxes=0)


@pytest.fixture(scope="session")
def new_fish():
    return aamjax.synthetic.generate(16, seed=2, wrong_boxes=0)


@pytest.fixture(scope="session")
def shape_model(fish):
    return learn_shape_model(fish.shapes).model.truncated(8)


@pytest.fixture(scope="session")
def model(fish):
    return aamjax.train(*fish, recipe=SMALL)


@pytest.fixture(scope="session")
def searching_model(fish):
    return aamjax.train(*fish, recipe=SEARCHING)


@pytest.fixture(scope="session", params=["whole", "patches"])
def frame(request, shape_model):
    feature = aamjax.features.soft_gradients
    view = aamjax.Whole(30, feature) if request.param == "whole" else aamjax.Patches(30, feature, 6)
    return build_frame(view, shape_model.mean, 30)


@pytest.fixture(scope="session")
def crops(model, new_fish):
    """Crops of the new fish, with their true shapes in the crops."""
    transforms = model.crop.transforms(np.asarray(model.mean_shape), new_fish.shapes)
    pixels, _ = cut_crops(model.crop, new_fish.images, transforms)
    return pixels, to_crop(transforms, new_fish.shapes)
