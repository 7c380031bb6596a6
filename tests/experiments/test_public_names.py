"""Experiments use only what any user may."""

import ast
import types
from pathlib import Path

import pytest

import aamjax

SCRIPTS = sorted((Path(__file__).parents[2] / "experiments").rglob("*.py"))


def private_names(source):
    tree, paths, aliases = ast.parse(source), set(), {"aamjax": "aamjax"}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            paths |= {each.name for each in node.names}
        if isinstance(node, ast.ImportFrom):
            aliases |= {x.asname or x.name: f"{node.module}.{x.name}" for x in node.names}
    for node in ast.walk(tree):
        first, _, rest = (
            ast.unparse(node).partition(".") if isinstance(node, ast.Attribute) else "   "
        )
        paths |= {f"{aliases[first]}.{rest}"} if first in aliases else set()
    return sorted(
        x for x in paths | set(aliases.values()) if x.startswith("aamjax.") and not public(x)
    )


def public(path):
    owner = aamjax
    for name in path.split(".")[1:]:
        name = name.partition("(")[0].partition("[")[0]
        if not isinstance(owner, types.ModuleType) or name.startswith("__"):
            break
        if name not in owner.__all__:
            return False
        owner = getattr(owner, name)
    return True


def test_a_private_name_is_noticed():
    source = "from aamjax.io.names import pair\nfrom aamjax import warp\nwarp.frame\naamjax.fit"
    assert private_names(source) == ["aamjax.io.names.pair", "aamjax.warp.frame"]


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_an_experiment_uses_public_names_only(script):
    assert private_names(script.read_text("utf-8")) == []


def test_the_index_has_every_experiment():
    index = (SCRIPTS[0].parent / "README.md").read_text("utf-8")
    runnable = [x.stem for x in SCRIPTS if "common.run(" in x.read_text("utf-8")]
    assert len(runnable) > 10
    assert [name for name in runnable if f"`{name}`" not in index] == []
