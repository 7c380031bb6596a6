"""Write api.md from the public names' signatures and docstrings: python docs/reference.py"""

import ast
import dataclasses
import functools
import inspect
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import aamjax

PAGE = Path(__file__).with_name("api.md")

_HEAD = """# API reference

Generated from the docstrings by `python docs/reference.py`. [Python](python.md) and
[the functional core](core.md) show how the parts fit together.
"""


def page() -> str:
    """The top level's names, and then each public module's."""
    members = {name: getattr(aamjax, name) for name in sorted(aamjax.__all__, key=str.lower)}  # type: ignore[attr-defined]
    modules = {name: x for name, x in members.items() if isinstance(x, ModuleType)}
    parts = [_HEAD, "## aamjax\n"]
    parts += [
        text for name in members if name not in modules for text in _entry(name, members[name])
    ]
    for prefix, module in modules.items():
        parts += [f"## aamjax.{prefix}\n", f"{inspect.getdoc(module)}\n"]
        parts += [
            text for x in module.__all__ for text in _entry(f"{prefix}.{x}", getattr(module, x))
        ]
    return "\n".join(parts)


def _entry(name: str, value: Any, depth: int = 3) -> Iterator[str]:
    yield f"{'#' * depth} `{name}`\n"
    value = inspect.unwrap(value) if hasattr(value, "cache_info") else value
    if text := _constants().get(name.rpartition(".")[2]):
        yield f"```text\n{text}\n```\n"
    elif inspect.isfunction(value) or (inspect.isclass(value) and "aamjax" in value.__module__):
        text = "\n".join(filter(None, [_signature(name, value), _own_doc(value)]))
        yield f"```text\n{text}\n```\n"
    if inspect.isclass(value) and "aamjax" in value.__module__:
        for member, each in vars(value).items():
            function = each.fget if isinstance(each, property) else each
            if inspect.isfunction(function) and member[0] != "_" and function.__doc__:
                yield from _entry(f"{name}.{member}", function, depth + 1)


@functools.cache
def _constants() -> dict[str, str]:
    """The docstrings that follow assignments, which Python does not keep."""
    found = {}
    for path in Path(aamjax.__file__).parent.rglob("*.py"):
        for pair in itertools.pairwise(ast.parse(path.read_bytes()).body):
            match pair:
                case ast.Assign([ast.Name(name)]), ast.Expr(ast.Constant(str(text))):
                    found[name] = inspect.cleandoc(text)
    return found


def _signature(name: str, value: Any) -> str:
    """Names, plain defaults and arrays' shapes. Each Python spells other types differently."""
    if inspect.isclass(value) and not (
        dataclasses.is_dataclass(value) or hasattr(value, "_fields")
    ):
        return ""
    signature, words = inspect.signature(value), []
    for each in signature.parameters.values():
        plain = isinstance(each.default, str | int | float | tuple | None) and not hasattr(
            each.default, "_fields"
        )
        default = "" if each.default is each.empty else f"={each.default!r}" if plain else "=..."
        words += ["*"] * (each.kind is each.KEYWORD_ONLY and not any(x[0] == "*" for x in words))
        words.append(
            "*" * (each.kind is each.VAR_POSITIONAL)
            + each.name
            + _shape(each.annotation, ": ")
            + default
        )
    arguments = ", ".join(word for word in words if word != "self")
    return f"{name.rpartition('.')[2]}({arguments}){_shape(signature.return_annotation, ' -> ')}\n"


def _shape(annotation: Any, before: str) -> str:
    match = isinstance(annotation, str) and re.match(r"\w+\[[\w.]+, '([^']*)'\]", annotation)
    return f"{before}({', '.join(match[1].split())})" if match else ""


def _own_doc(value: Any) -> str:
    return inspect.cleandoc(
        vars(value).get("__doc__") or "" if inspect.isclass(value) else value.__doc__ or ""
    )


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
