"""The model file: a zip of one JSON description and NumPy arrays. Nothing in it is ever run."""

import contextlib
import hashlib
import json
import math
import tokenize
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial

from aamjax.appearance import check_basis
from aamjax.backbones.encoder import Backbone
from aamjax.errors import InputError
from aamjax.io.facts import FACTS, info
from aamjax.io.files import atomic_write
from aamjax.io.model_checks import check_model
from aamjax.io.model_schema import FEATURES, FORMAT_VERSION, KINDS, completed, migrated
from aamjax.io.weights import load_backbone
from aamjax.model import Model
from aamjax.regression.cascade import Regressions
from aamjax.regression.locator import Locator
from aamjax.regression.responses import ResponseMaps

MAX_BYTES = 4 * 10**9
_MOST_PACKING = 50
_DESCRIPTION_BYTES = 10**7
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
    """Write a model. A function of your own is kept as its name and its response to a pattern.

    The arrays that a `jax.tree_util.Partial` binds to it are kept too.
    """
    arrays: dict[str, np.ndarray] = {}
    for level in model.levels:
        check_basis(level.appearance)

    def encode(value: Any, owner: Any = None) -> Any:
        if isinstance(value, np.ndarray | np.generic | jax.Array):
            array = np.asarray(value, order="C")
            # Named by content, so that arrays which levels share are kept once.
            digest = hashlib.sha1(repr((array.shape, array.dtype)).encode() + array.tobytes())
            arrays[digest.hexdigest()] = array
            return {"array": digest.hexdigest()}
        if kind := next((name for name, x in KINDS.items() if type(value) is x.type), None):
            names = KINDS[kind].attributes.items()
            return {"type": kind, "fields": {x: encode(getattr(value, y), value) for x, y in names}}
        if isinstance(value, Backbone):
            facts = {x: getattr(value, x) for x in ("stride", "resolution", "source", "digest")}
            return {"backbone": facts, "response": None if value.source else encode(_tokens(value))}
        if known := next((name for name, f in FEATURES.items() if f is value), None):
            return {"feature": known}
        if callable(value):
            return own(value, owner)
        if isinstance(value, dict):
            return {"items": [[key, encode(item)] for key, item in value.items()]}
        return [encode(item) for item in value] if isinstance(value, tuple | list) else value

    def own(function: Any, owner: Any) -> dict[str, Any]:
        grey = isinstance(owner, Locator | ResponseMaps)
        entry: dict[str, Any] = {"channels": 1 if grey else model.crop.channels}
        if isinstance(owner, Regressions):
            entry = {"inputs": owner.means.shape[1]}
        entry["response"], inner = encode(_response(function, entry)), function
        if isinstance(function, Partial):
            entry["bound"], inner = encode((function.args, function.keywords)), function.func
        elif "inputs" in entry:
            raise InputError("To be saved, a regressor must be a jax.tree_util.Partial.")
        inner = getattr(inner, "fun", inner)
        return {"own_feature": getattr(inner, "__name__", type(inner).__name__), **entry}

    description = {"format": "aamjax", "version": FORMAT_VERSION, "model": encode(model)}
    with atomic_write(Path(path)) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.json"), json.dumps(description, indent=1))
        archive.writestr(zipfile.ZipInfo(FACTS), json.dumps(info(model), indent=1))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load_model(
    path: str | Path,
    *own_features: Callable[..., Any],
    backbone: Backbone | str | Path | bool = True,
) -> Model:
    """Read a model. If it has features or regressors of your own, pass those functions again.

    If it has a backbone, the weights are read from where it says, and checked. ``backbone`` may be
    another source of them, or your own `Backbone`; or False, for a model that is not to be fitted.
    """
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
            current = migrated(description["model"], description["version"])
            check_model(model := _decode(current, _Reader(archive, own_features, backbone)))
            return completed(model)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged, or is not an aamjax model. Copy or build it again."
        ) from error


class _Reader:
    def __init__(
        self, archive: zipfile.ZipFile, own_features: tuple[Any, ...], backbone: Any
    ) -> None:
        self._archive, self._own_features, self._backbone = archive, own_features, backbone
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

    def backbone(self, entry: dict[str, Any]) -> Backbone:
        saved, given, name = (
            Backbone(None, **entry["backbone"]),
            self._backbone,
            self._archive.filename,
        )
        if given is False:
            return saved
        if given is True and not saved.source:
            raise InputError(
                f"{name} was built with a network of your own. Use load_model(path, backbone=...)."
            )
        if not isinstance(given, Backbone):
            given = load_backbone(saved.source if given is True else given)
        same = (given.digest, given.stride) == (saved.digest, saved.stride)
        if not same or (
            entry["response"] and not _alike(_tokens(given), _decode(entry["response"], self))
        ):
            raise InputError(
                f"{name} was built with other weights than {given.source or 'these'}. "
                "Give the right ones with --backbone or backbone=, or build the model again."
            )
        return replace(saved, network=given.network)

    def own_feature(self, entry: dict[str, Any]) -> Any:
        expected, candidates = self.array(entry["response"]["array"]), list(self._own_features)
        if "bound" in entry:
            arguments, keywords = _decode(entry["bound"], self)
            candidates[:0] = [Partial(x, *arguments, **keywords) for x in candidates]
        for function in candidates:
            with contextlib.suppress(*_DAMAGE):  # Another part's function may not take this input.
                if _alike(_response(function, entry), expected):
                    return function
        problem = (
            "what was given computes something else" if self._own_features else "none was given"
        )
        raise InputError(
            f"{self._archive.filename} was built with the function {entry['own_feature']}, and "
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
        return FEATURES[value["feature"]]
    if "own_feature" in value:
        return reader.own_feature(value)
    if "backbone" in value:
        return reader.backbone(value)
    if "items" in value:
        return {key: _decode(item, reader) for key, item in value["items"]}
    kind, fields = KINDS[value["type"]], dict(value["fields"]).items()
    return kind.type(**{kind.attributes[name]: _decode(item, reader) for name, item in fields})


def _response(function: Any, entry: dict[str, Any]) -> np.ndarray:
    """What a function makes of a fixed pattern, by which it is recognised under any name."""
    if not 0 < (size := entry.get("inputs") or 1024 * entry["channels"]) < 10**7:
        raise ValueError("the pattern would be too large")
    if "inputs" in entry:  # A regressor has every stage's arrays.
        first = jax.tree.map(lambda leaf: leaf[0], function)
        return np.asarray(first(jax.numpy.asarray(0.5 + 0.5 * np.sin(np.arange(size)), np.float32)))
    return np.asarray(function(_pattern(entry["channels"], 32)[..., None]))


def _tokens(backbone: Backbone) -> np.ndarray:
    if backbone.network is None:
        raise InputError("This model was loaded without its backbone, so it cannot be saved.")
    return np.asarray(backbone.network(_pattern(3, backbone.stride * -(-64 // backbone.stride))))


def _pattern(channels: int, side: int) -> jax.Array:
    c, y, x = np.mgrid[:channels, :side, :side]
    pattern = 0.5 + 0.25 * np.sin(0.03 * x * x + c) + 0.25 * np.cos(0.4 * y + 0.02 * x * y)
    return jax.numpy.asarray(pattern, np.float32)


def _alike(response: np.ndarray, expected: np.ndarray) -> bool:
    tolerance = 1e-2 * abs(expected).max()
    return response.shape == expected.shape and np.allclose(response, expected, 0, tolerance)
