import json
import zipfile
from pathlib import Path

import chex
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import aamjax
from aamjax.io.files import atomic_write

DATA = Path(__file__).parents[1] / "data"


@pytest.fixture
def saved(model, tmp_path):
    aamjax.save_model(model, tmp_path / "fish.aam")
    return tmp_path / "fish.aam"


def test_a_model_comes_back_whole(model, saved):
    loaded = aamjax.load_model(saved)
    assert jax.tree.structure(loaded) == jax.tree.structure(model)
    chex.assert_trees_all_equal(loaded, model)
    assert {Path(name).suffix for name in zipfile.ZipFile(saved).namelist()} == {".json", ".npy"}


def test_a_file_of_format_1_still_gives_its_landmarks():
    """The model was trained on generated fish. Never make it again: migrate it."""
    expected = aamjax.read_labelled(DATA / "format1.csv")
    fits = aamjax.fit(aamjax.load_model(DATA / "format1.aam"), expected.images, expected.boxes)
    assert_allclose(fits.shapes, expected.shapes, atol=0.2)


@pytest.mark.parametrize("damage", ["truncated", "flipped", "empty", "other zip"])
def test_a_damaged_file_is_refused(saved, damage):
    content = bytearray(saved.read_bytes())
    content[len(content) // 2] ^= 1
    saved.write_bytes({"truncated": content[:-999], "flipped": content}.get(damage, b""))
    if damage == "other zip":
        with saved.open("wb") as file:
            np.savez(file, x=[1])
    with pytest.raises(aamjax.InputError, match=r"fish\.aam is damaged"):
        aamjax.load_model(saved)


def test_a_newer_file_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "new.aam", "w") as archive:
        archive.writestr("model.json", json.dumps({"format": "aamjax", "version": 99}))
    with pytest.raises(aamjax.InputError, match=r"version 99.*Upgrade"):
        aamjax.load_model(tmp_path / "new.aam")


def test_a_model_with_a_users_feature_needs_that_function_again(fish, tmp_path):
    def squared(image):
        return image**2

    model = aamjax.train(*fish, recipe=aamjax.recipes.single_level(20, 2, 3, squared))
    aamjax.save_model(model, tmp_path / "own.aam")
    assert aamjax.load_model(tmp_path / "own.aam", squared).levels[0].frame.feature is squared
    with pytest.raises(aamjax.InputError, match="squared, and none was given"):
        aamjax.load_model(tmp_path / "own.aam")
    with pytest.raises(aamjax.InputError, match="computes something else"):
        aamjax.load_model(tmp_path / "own.aam", lambda image: image**3)


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def interrupted():
        with atomic_write(tmp_path / "a") as file:
            file.write(b"new")
            raise KeyboardInterrupt

    (tmp_path / "a").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
