"""A backbone's published weights, from the Hugging Face hub or a folder. No code is fetched."""

import json
import os
from pathlib import Path

import jax
import numpy as np

from aamjax.backbones.dinov2 import dinov2
from aamjax.backbones.encoder import Backbone, encode
from aamjax.errors import InputError

_FILES = ("config.json", "model.safetensors")


def load_backbone(source: str | os.PathLike[str]) -> Backbone:
    """A DINOv2 network, such as ``facebook/dinov2-small``: by its name, or from a folder.

    It needs the extra ``pretrained``. A name is downloaded once, into the hub's own cache.
    """
    try:
        from safetensors import SafetensorError
        from safetensors.numpy import load_file

        local = os.path.isdir(source)
        source = os.path.abspath(source) if local else os.fspath(source)

        def path(name: str) -> Path:
            return Path(source, name) if local else _downloaded(source, name)

        try:
            config = json.loads(path(_FILES[0]).read_bytes())
            if config["model_type"] != "dinov2" or config.get("use_swiglu_ffn"):
                raise InputError(
                    f"The backbone {source} is not DINOv2 small, base or large. From Python, "
                    "aamjax.Backbone takes any network."
                )
            weights = {x: y.astype(np.float32) for x, y in load_file(path(_FILES[1])).items()}
            # The last quarter knows what a thing is, and less well where it is.
            taps = tuple(config["num_hidden_layers"] * x // 4 for x in (1, 2, 3))
            network = dinov2(weights, config["num_attention_heads"], taps)
            stride = config["patch_size"]
            jax.eval_shape(encode, network, None, np.zeros((3, stride, stride), np.uint8))
            return Backbone(jax.device_put(network), stride, source=source)
        except InputError:
            raise
        except (
            OSError,
            SafetensorError,
            ArithmeticError,
            LookupError,
            TypeError,
            ValueError,
        ) as error:
            raise InputError(
                f"The backbone in {source} cannot be read ({error}). It needs the published "
                f"{' and '.join(_FILES)}."
            ) from error
    except ImportError as error:
        raise InputError('A backbone needs an extra: pip install ".[pretrained]".') from error


def _downloaded(name: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        # Newer weights on the hub would no longer match the models that were built on these.
        kept = try_to_load_from_cache(name, file)
        return Path(kept if isinstance(kept, str) else hf_hub_download(name, file))
    except Exception as error:  # The hub's client has many kinds, and no base class.
        reason = next(iter(str(error).splitlines()), type(error).__name__)
        raise InputError(
            f"The backbone {name} is no folder, and cannot be had from the Hugging Face hub "
            f"({reason}). Check the name and the network, or give a folder with "
            f"{' and '.join(_FILES)}."
        ) from error
