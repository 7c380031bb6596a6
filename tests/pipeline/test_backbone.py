"""Pretrained features. Only the comparison with the reference needs the published weights."""

import json
import shutil
import sys
from dataclasses import replace

import huggingface_hub
import jax
import numpy as np
import pytest
from jax.tree_util import Partial
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import save_file

import aamjax
from aamjax.cli.main import main
from aamjax.pipeline import encoding
from experiments.subsets import chosen, write_folder
from tests.helpers import SEARCHING, error

RECIPE = replace(SEARCHING, either_way=False)


def reds(weights, picture):
    """A random convolution of the red channel's orientations."""
    padded = jax.numpy.pad(picture[:1, ..., None], ((0, 0), (3, 3), (3, 3), (0, 0)), "edge")
    cells = aamjax.features.orientations_and_shade(padded)[None, ..., 0]
    return jax.lax.conv(cells, weights, (1, 1), "SAME")[0].transpose(1, 2, 0)


def own(seed=0, function=reds):
    weights = np.random.default_rng(seed).normal(size=(96, 9, 5, 5)).astype(np.float32)
    return aamjax.Backbone(Partial(function, weights), 4, 64)


def in_hue_alone(fish):
    """Every pixel is equally bright, so that grey features see nothing but a little noise."""
    rng, images = np.random.default_rng(0), []
    for image in fish.images:
        grey = aamjax.read_image(image) / 255
        colours = np.stack([grey, 1 - 0.299 / 0.587 * grey - 0.25, 0 * grey + 0.5], -1)
        images.append(np.uint8(255 * (colours + rng.normal(0, 0.01, (*grey.shape, 1))).clip(0, 1)))
    return fish._replace(images=images)


def published(folder, seed=0, **config):
    """A DINOv2 of random weights, 16 wide and 4 deep, in the files that the hub has."""
    shapes = {
        "embeddings.cls_token": (1, 1, 16),
        "embeddings.position_embeddings": (1, 10, 16),
        "embeddings.patch_embeddings.projection.weight": (16, 3, 14, 14),
        "embeddings.patch_embeddings.projection.bias": (16,),
    }
    dense = {f"attention.attention.{x}": (16, 16) for x in ("query", "key", "value")}
    dense |= {"attention.output.dense": (16, 16), "mlp.fc1": (64, 16), "mlp.fc2": (16, 64)}
    for prefix in (f"encoder.layer.{n}" for n in range(4)):
        for name, shape in (dense | {"norm1": (16,), "norm2": (16,)}).items():
            shapes |= {f"{prefix}.{name}.weight": shape, f"{prefix}.{name}.bias": shape[:1]}
        shapes |= {f"{prefix}.layer_scale{n}.lambda1": (16,) for n in (1, 2)}
    rng = np.random.default_rng(seed)
    folder.mkdir(exist_ok=True)
    weights = {name: rng.normal(0, 0.1, x).astype(np.float32) for name, x in shapes.items()}
    save_file(weights, folder / "model.safetensors")
    usual = {"num_attention_heads": 2, "num_hidden_layers": 4, "patch_size": 14}
    (folder / "config.json").write_text(json.dumps({"model_type": "dinov2"} | usual | config))
    return folder


def test_dinov2_gives_the_reference_implementations_tokens():
    try:
        network = aamjax.load_backbone("facebook/dinov2-small").network
    except aamjax.InputError as refusal:
        if "Hugging Face hub" not in str(refusal):
            raise
        pytest.skip("the weights cannot be downloaded")
    c, y, x = np.mgrid[:3, :70, :112]
    picture = 0.5 + 0.25 * np.sin(0.03 * x * x + c) + 0.25 * np.cos(0.4 * y + 0.02 * x * y)
    tokens = np.asarray(jax.jit(type(network).__call__)(network, np.float32(picture)))
    # From transformers 5.27.1: the hidden states after layers 3, 6 and 9, each standardised.
    places = [(0, 0, 0), (4, 7, 383), (2, 3, 500), (1, 6, 767), (3, 1, 900), (4, 0, 1151)]
    expected = [0.2191, -0.4822, -0.3905, -0.9673, 0.148, -0.0767]
    assert_allclose([tokens[place] for place in places], expected, atol=1e-3)


@pytest.fixture(scope="module")
def tinted(fish):
    return in_hue_alone(chosen(fish, 20))


def constructed(tinted, **options):
    labels = aamjax.Labelled(*(part[:5] for part in tinted))
    images, boxes = tinted.images[5:], tinted.boxes[5:]
    return aamjax.construct(images, boxes=boxes, labelled=labels, recipe=RECIPE, **options)


@pytest.fixture(scope="module")
def built(tinted):
    return constructed(tinted, backbone=own())


@pytest.mark.filterwarnings("ignore::aamjax.FailedRun")
def test_tokens_follow_what_grey_features_cannot_see(built, new_fish):
    new = in_hue_alone(new_fish)
    starts = aamjax.starting_shapes(replace(built.model, search=None), new.images, new.boxes)
    seeing, blind = (
        aamjax.fit(built.model, images, initial=starts, use="cascade").shapes
        for images in (new.images, [aamjax.read_image(x) for x in new.images])
    )
    assert error(seeing, new.shapes) < 0.6 * error(starts, new.shapes)
    assert error(seeing, new.shapes) < 0.5 * error(blind, new.shapes)


@pytest.mark.filterwarnings("ignore::aamjax.FailedRun")
def test_an_interrupted_run_shows_the_backbone_nothing_twice(built, tinted, tmp_path, monkeypatch):
    seen, run = [], encoding.tokens_of

    def counted(backbone, reduction, view):
        seen.extend([view.tobytes()] * (reduction is not None))
        return run(backbone, reduction, view)

    def interrupt(kind, shapes):
        raise KeyboardInterrupt

    monkeypatch.setattr(encoding, "tokens_of", counted)
    options = {"backbone": own(), "checkpoint": tmp_path / "run"}
    with pytest.raises(KeyboardInterrupt):
        constructed(tinted, **options, observe=interrupt)
    before, (folder,) = set(seen), tmp_path.iterdir()
    next(folder.iterdir()).write_bytes(b"PK")
    seen.clear()
    assert_array_equal(constructed(tinted, **options).fits.shapes, built.fits.shapes)
    assert len(before) > 100
    assert len(before & set(seen)) < 20  # The damaged one, and the finished model's own fits.
    assert not folder.exists()


def test_a_model_file_needs_the_same_network_again_and_holds_no_weights(built, tinted, tmp_path):
    aamjax.save_model(built.model, path := tmp_path / "own.aam")
    assert own().network.args[0].tobytes() not in path.read_bytes()
    again = aamjax.load_model(path, backbone=own())
    fits = (
        aamjax.fit(x, tinted.images, initial=tinted.shapes, use="cascade")
        for x in (built.model, again)
    )
    assert_array_equal(*(x.shapes for x in fits))
    with pytest.raises(aamjax.InputError, match="network of your own"):
        aamjax.load_model(path)
    for other in (own(seed=1), own(function=lambda weights, x: reds(weights, x[::-1]))):
        with pytest.raises(aamjax.InputError, match="other weights"):
            aamjax.load_model(path, backbone=other)
    with pytest.raises(aamjax.InputError, match="without its backbone"):
        aamjax.fit(aamjax.load_model(path, backbone=False), tinted.images, tinted.boxes)


def test_the_pure_functions_take_a_crops_tokens(built, tinted):
    cut, maps = (
        aamjax.crops(built.model, tinted.images[:1], tinted.shapes[:1]),
        built.model.search.maps,
    )
    pixels, shape, _, tokens = jax.tree.map(lambda x: x[0], cut)
    fitted = jax.jit(aamjax.fit_responses)
    found = fitted(maps, aamjax.warp.build_pyramid(pixels, tokens=tokens), shape + 3).shape
    assert abs(found - shape).mean() < 1
    with pytest.raises(ValueError, match="need a pyramid with tokens"):
        fitted(maps, pixels, shape)


def test_a_network_of_the_wrong_stride_and_a_recipe_without_a_search_are_refused(tinted):
    with pytest.raises(aamjax.InputError, match="stride 16"):
        constructed(tinted, backbone=replace(own(), stride=16))
    with pytest.raises(aamjax.InputError, match="serves the search"):
        aamjax.train(*tinted, recipe=aamjax.recipes.PAPER, backbone=own())


def test_fit_follows_the_models_backbone_and_checks_it(fish, tmp_path, monkeypatch, capsys):
    def run(line, status=0):
        assert main(line.split()) == status
        return capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(aamjax.recipes.PRESETS, "default", RECIPE)
    write_folder(tmp_path / "fish", chosen(fish, 5))
    published(tmp_path / "weights")
    run("train --labelled fish --backbone weights --out m.aam")
    run("fit --model m.aam --images fish --out first.csv")
    first = aamjax.read_landmarks("first.csv")
    assert error(first.shapes, fish.shapes[:5]) < 0.03

    shutil.move("weights", "moved")
    assert json.loads(run("info m.aam --json").out)["backbone"] == str(tmp_path / "weights")
    line = "fit --model m.aam --images fish --out second.csv"
    assert "is no folder" in run(line, 1).err
    assert "other weights" in run(f"{line} --backbone {published(tmp_path / 'other', 1)}", 1).err
    run(f"{line} --backbone moved")
    assert_array_equal(aamjax.read_landmarks("second.csv").shapes, first.shapes)


def test_weights_that_cannot_be_had_or_read_are_named(tmp_path, monkeypatch):
    def offline(*_):
        raise ConnectionError("no route")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    (published(tmp_path / "cut") / "model.safetensors").write_bytes(b"\0" * 20)
    for source, message in [
        ("makers/network", "hub .no route"),
        (tmp_path, "config.json"),
        (tmp_path / "cut", "cannot be read"),
        (published(tmp_path / "deep", num_hidden_layers=12), "cannot be read"),
        (published(tmp_path / "vit", model_type="vit"), "not DINOv2"),
    ]:
        with pytest.raises(aamjax.InputError, match=message):
            aamjax.load_backbone(source)
    monkeypatch.setitem(sys.modules, "safetensors", None)
    with pytest.raises(aamjax.InputError, match=r"\[pretrained\]"):
        aamjax.load_backbone(tmp_path)
