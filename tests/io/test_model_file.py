import io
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

pytestmark = pytest.mark.usefixtures("unoptimised")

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


@pytest.mark.parametrize("name", ["format1", "format2"])
def test_a_file_of_each_format_still_gives_its_landmarks(name):
    """The model was trained on generated fish. Never make it again: migrate it."""
    expected, (names, images, boxes) = (
        aamjax.read_landmarks(DATA / f"{name}.csv"),
        aamjax.read_objects(DATA),
    )
    fits = aamjax.fit(aamjax.load_model(DATA / f"{name}.aam"), images, boxes)
    assert names == expected.names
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


def rewritten(saved, change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(saved) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    description = json.loads(members["model.json"])
    change(description["model"]["fields"], members)
    members["model.json"] = json.dumps(description)
    with zipfile.ZipFile(saved, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return saved


def replace_mean(content):
    return lambda model, members: members.update({model["mean_shape"]["array"] + ".npy": content})


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def wild_corners(model, members):
    corners = model["reference"]["fields"]["frame"]["fields"]["pixels"]["fields"]["corners"]
    name = corners["array"] + ".npy"
    members[name] = npy(np.load(io.BytesIO(members[name])) + 10**6)


@pytest.mark.parametrize(
    "change",
    [
        replace_mean(npy(np.array([{"a": 1}]))),
        replace_mean(
            npy(np.zeros((22, 2), "f")).replace(
                b"(22, 2), }" + b" " * 12, b"(22000000000000, 2), }"
            )
        ),
        replace_mean(npy(np.zeros((21, 2), "f"))),
        wild_corners,
        lambda model, _: model["crop"]["fields"].update(height=10**7),
        lambda model, _: model["levels"][0]["fields"].update(iterations=10**12),
        lambda model, _: model.update(levels=model["levels"] * 1000),
        lambda model, _: model["crop"].update(type="os.system"),
        lambda _, members: members.update({"zeros.npy": bytes(10**8)}),
    ],
    ids=["pickle", "vast", "points", "indices", "crop", "iterations", "levels", "type", "bomb"],
)
def test_a_model_file_cannot_run_code_or_fill_the_memory(saved, change):
    assert aamjax.load_model(rewritten(saved, lambda *_: None, zipfile.ZIP_DEFLATED)).levels
    with pytest.raises(aamjax.InputError, match=r"damaged|unpacks"):
        aamjax.load_model(rewritten(saved, change, zipfile.ZIP_DEFLATED))


def test_a_file_of_format_1_keeps_its_ways_and_can_be_saved_again(tmp_path):
    old = aamjax.load_model(DATA / "format1.aam")
    assert (old.turn_below, old.levels[-1].blend, aamjax.info(old)["recipe"]) == (0, 1, "unknown")
    aamjax.save_model(old, tmp_path / "again.aam")
    chex.assert_trees_all_equal(aamjax.load_model(tmp_path / "again.aam"), old)
