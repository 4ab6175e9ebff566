"""Imports point one way."""

import ast

import pytest
from known import ROOT

PACKAGE = ROOT / "bayeslsq"
LAYERS = [
    "errors",
    "kernels",
    "inference",
    "design",
    "dynamics",
    "top",
    "files",
    "bridges",
    "studies",
    "report",
    "cli",
]
ENTRY_POINTS = {"__init__.py", "__main__.py", "sklearn.py"}
#: Methods of the public classes that hand over to a higher layer, importing it only when called.
CONVENIENCES = {
    ("model.py", "files"),
    ("posterior.py", "bridges"),
    ("posterior.py", "report"),
    ("studies", "report"),
}
ONLY_IN = {
    **dict.fromkeys(
        ["pymc", "pytensor", "arviz", "dask", "distributed", "sklearn", "uncertainties"], "bridges"
    ),
    "numba": "kernels",
    "matplotlib": "report",
    "click": "cli",
}
MODULES = sorted({path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.py")} - ENTRY_POINTS)


def layer_of(name):
    return name if name in LAYERS else "top"


def imports(module):
    """Yield each imported module's dotted name, and whether it is imported when the file loads."""
    tree = ast.parse((PACKAGE / module).read_text(encoding="utf-8"))
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name.split("."), node in tree.body) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            yield node.module.split("."), node in tree.body


@pytest.mark.parametrize("module", MODULES)
def test_imports_point_down(module):
    layer = layer_of(module.split("/")[0].removesuffix(".py"))
    for (root, *rest), eager in imports(module):
        assert ONLY_IN.get(root, layer) == layer, f"only {ONLY_IN[root]} may import {root}"
        if root == "bayeslsq" and rest and LAYERS.index(layer_of(rest[0])) > LAYERS.index(layer):
            assert not eager and (module.split("/")[0], rest[0]) in CONVENIENCES, f"{layer} imports {rest[0]}"
