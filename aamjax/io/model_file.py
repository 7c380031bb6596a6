"""The model file: a zip of one JSON description and NumPy arrays. Nothing in it is ever run."""

import dataclasses
import hashlib
import json
import math
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np

from aamjax import features
from aamjax.cascade import Regressions
from aamjax.errors import InputError
from aamjax.features import Feature
from aamjax.frame import Frame, Grid
from aamjax.io.files import atomic_write
from aamjax.io.model_checks import check_model
from aamjax.model import About, Level, Model, Reference, Round
from aamjax.placement import Crop, Placement
from aamjax.shape import ShapeModel
from aamjax.subspace import Subspace

FORMAT_VERSION = 2
MAX_BYTES = 4 * 10**9
_MOST_PACKING = 50
_DESCRIPTION_BYTES = 10**7

# These names, and the names of these types' fields, are the file format. A field that an older
# file lacks takes its default, which must be what that format meant.
_TYPES = {
    "model": Model,
    "about": About,
    "round": Round,
    "level": Level,
    "reference": Reference,
    "regressions": Regressions,
    "frame": Frame,
    "grid": Grid,
    "shape_model": ShapeModel,
    "subspace": Subspace,
    "crop": Crop,
    "placement": Placement,
    "orientation_channels": features.OrientationChannels,
}
_FUNCTIONS = {
    "intensity": features.intensity,
    "normalised_intensity": features.normalised_intensity,
    "colour": features.colour,
    "normalised_gradients": features.normalised_gradients,
    "soft_gradients": features.soft_gradients,
}
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ArithmeticError,
    AssertionError,
    AttributeError,
    EOFError,
    tokenize.TokenError,
    LookupError,
    TypeError,
    ValueError,
    RuntimeError,
)


def save_model(model: Model, path: str | Path) -> None:
    """Write a model. A feature of your own is kept as its name and its response to a pattern."""
    arrays: dict[str, np.ndarray] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic | jax.Array):
            array = np.asarray(value, order="C")
            # Named by content, so that arrays which levels share are kept once.
            digest = hashlib.sha1(repr((array.shape, array.dtype)).encode() + array.tobytes())
            arrays[digest.hexdigest()] = array
            return {"array": digest.hexdigest()}
        if kind := next((name for name, cls in _TYPES.items() if type(value) is cls), None):
            names = getattr(value, "_fields", None) or [f.name for f in dataclasses.fields(value)]
            return {"type": kind, "fields": {name: encode(getattr(value, name)) for name in names}}
        if known := next((name for name, f in _FUNCTIONS.items() if f is value), None):
            return {"feature": known}
        if callable(value):
            response = encode(feature_response(value, model.crop.channels))
            name = getattr(value, "__name__", type(value).__name__)
            return {"own_feature": name, "channels": model.crop.channels, "response": response}
        return [encode(item) for item in value] if isinstance(value, tuple) else value

    description = {"format": "aamjax", "version": FORMAT_VERSION, "model": encode(model)}
    with atomic_write(Path(path)) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.json"), json.dumps(description, indent=1))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load_model(path: str | Path, *own_features: Feature) -> Model:
    """Read a model. If it was built with features of your own, pass those functions again."""
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            most = min(MAX_BYTES, _MOST_PACKING * Path(path).stat().st_size)
            if unpacked > most or archive.getinfo("model.json").file_size > _DESCRIPTION_BYTES:
                raise InputError(f"{path} unpacks to far more than a model does, so it is none.")
            description = json.loads(archive.read("model.json"))
            if description["version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {description['version']}, and this aamjax reads up "
                    f"to {FORMAT_VERSION}. Upgrade aamjax."
                )
            model = _decode(description["model"], _Reader(archive, own_features))
            check_model(model)
            return model
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged, or is not an aamjax model. Copy or build it again."
        ) from error


class _Reader:
    def __init__(self, archive: zipfile.ZipFile, own_features: tuple[Feature, ...]) -> None:
        self._archive, self._own_features = archive, own_features
        self._arrays: dict[str, np.ndarray] = {}

    def array(self, name: str) -> np.ndarray:
        if name not in self._arrays:
            entry = self._archive.getinfo(f"{name}.npy")
            with self._archive.open(entry) as member:
                np.lib.format.read_magic(member)
                shape, _, kind = np.lib.format.read_array_header_1_0(member)
                if math.prod(shape) * kind.itemsize > entry.file_size:
                    raise ValueError("an array claims more than its data")
                member.seek(0)
                self._arrays[name] = np.lib.format.read_array(member, allow_pickle=False)
                if member.read(1):  # Reaching the end is also what checks the CRC.
                    raise ValueError("an array is shorter than its data")
        return self._arrays[name]

    def own_feature(self, entry: dict[str, Any]) -> Feature:
        expected = self.array(entry["response"]["array"])
        for feature in self._own_features:
            response = feature_response(feature, entry["channels"])
            tolerance = 1e-2 * abs(expected).max()
            if response.shape == expected.shape and np.allclose(response, expected, 0, tolerance):
                return feature
        problem = (
            "what was given computes something else" if self._own_features else "none was given"
        )
        raise InputError(
            f"{self._archive.filename} was built with the feature {entry['own_feature']}, and "
            f"{problem}. Use load_model(path, function), or --feature=module:name."
        )


def _decode(value: Any, reader: _Reader) -> Any:
    if isinstance(value, list):
        return tuple(_decode(item, reader) for item in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return reader.array(value["array"])
    if "feature" in value:
        return _FUNCTIONS[value["feature"]]
    if "own_feature" in value:
        return reader.own_feature(value)
    fields = {name: _decode(item, reader) for name, item in dict(value["fields"]).items()}
    return _TYPES[value["type"]](**fields)


def feature_response(feature: Feature, channels: int) -> np.ndarray:
    """What a feature makes of a fixed pattern, by which it is recognised under any name."""
    c, y, x = np.mgrid[:channels, :32, :32]
    pattern = 0.5 + 0.25 * np.sin(0.03 * x * x + c) + 0.25 * np.cos(0.4 * y + 0.02 * x * y)
    return np.asarray(feature(jax.numpy.asarray(pattern[..., None], np.float32)))
