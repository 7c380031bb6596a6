"""Keeping traced programs between commands. JAX's own cache is only asked after tracing."""

import contextlib
import dataclasses
import functools
import hashlib
import inspect
import pickle
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

_PACKAGE = Path(__file__).parents[1]

_folder: Path | None = None


class _Foreign(Exception):
    """Code that is not aamjax's, and so may have changed unseen."""


def keep_traces(folder: Path) -> None:
    """From now on, in this folder. A process that patches aamjax's code must not call this."""
    global _folder
    _folder = folder


def traced(program: Callable[..., Any], identity: tuple, arguments: tuple) -> Callable[..., Any]:
    """``program`` for such arguments, from a kept trace if all of its code is aamjax's own.

    ``identity`` has the functions and numbers that the program is made from.
    """
    if _folder is None or jax.device_count() > 1:
        return program
    leaves, tree = jax.tree.flatten(arguments)
    try:
        facts = _described((identity, tree)), [repr(jax.typeof(x)) for x in leaves]
    except _Foreign:
        return program
    settings = _source(), jax.__version__, jax.default_backend(), jax.enable_x64.value
    path = _folder / hashlib.sha256(repr((facts, settings)).encode()).hexdigest()
    try:
        content = path.read_bytes()
        if hashlib.sha256(content[32:]).digest() != content[:32]:
            raise OSError("an interruption has left it incomplete")
    except OSError:
        content = _exported(lambda *x: program(*jax.tree.unflatten(tree, x)), leaves)
        with contextlib.suppress(OSError):
            (partial := path.with_name(uuid.uuid4().hex)).write_bytes(content)
            partial.replace(path)
    module, results = pickle.loads(content[32:])
    call = jax.export.deserialize(module).call
    return lambda *x: results.unflatten(call(*jax.tree.leaves(x)))


def uncommitted(compiled: Callable[..., Any]) -> Callable[..., Any]:
    """A kept trace commits its results to their device, so what reads them would compile again.

    On a CPU, passing them through the host undoes that, and copies nothing.
    """
    if jax.default_backend() != "cpu":
        return compiled
    return lambda *arguments: jax.device_put(jax.device_get(compiled(*arguments)))


def _exported(program: Callable[..., Any], leaves: list[Any]) -> bytes:
    """Its checksum, its module, and the structure of its results."""
    structures = []

    def flat(*inputs: Any) -> list[Any]:
        results, structure = jax.tree.flatten(program(*inputs))
        structures.append(structure)
        return results

    content = pickle.dumps((jax.export.export(jax.jit(flat))(*leaves).serialize(), structures[0]))
    return hashlib.sha256(content).digest() + content


def _described(value: Any) -> Any:
    if isinstance(value, jax.tree_util.PyTreeDef):
        return _described((value.node_data(), value.children()))
    if isinstance(value, tuple | list):
        return list(map(_described, value))
    if isinstance(value, str | int | float | None) or value in (tuple, list, dict, type(None)):
        return repr(value)
    if value is jax.tree_util.Partial:
        return "Partial"
    value = getattr(value, "fun", value)  # A Partial keeps its function in a shim.
    if inspect.isfunction(value) and not Path(value.__code__.co_filename).is_relative_to(_PACKAGE):
        raise _Foreign  # A wrapper may have taken the name and module of one of ours.
    value = inspect.unwrap(value)
    if not str(getattr(value, "__module__", "")).startswith("aamjax."):
        raise _Foreign
    if isinstance(value, type):
        return value.__module__, value.__qualname__
    if dataclasses.is_dataclass(value):
        return _described((type(value), *vars(value).values()))
    if not inspect.isfunction(value) or value.__closure__:
        raise _Foreign
    return value.__module__, value.__qualname__, value.__code__.co_firstlineno


@functools.cache
def _source() -> str:
    files = sorted(_PACKAGE.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()
