"""Imports point one way."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[2]
# A package may import its own layer and those before it. Top-level files are the public API.
LAYERS = [
    {"errors", "progress"},
    {"geometry"},
    {"correspondence", "shape", "appearance", "solvers"},
    {"fitting", "loci", "evaluation", "io"},
    {"api"},
    {"cli", "__main__"},
]


def imports(path, package):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = [*package[: len(package) - node.level + 1]] if node.level else []
            yield from ([*base, *filter(None, (node.module or "").split(".")), alias.name] for alias in node.names)


def layer(name):
    return next((number for number, names in enumerate(LAYERS) if name in names), LAYERS.index({"api"}))


def test_the_library_imports_downwards_and_knows_no_slicer():
    for path in (ROOT / "GraphSegLib").rglob("*.py"):
        parts = path.relative_to(ROOT).with_suffix("").parts
        for name in imports(path, parts[:-1]):
            assert name[0] not in ("slicer", "qt", "ctk", "vtk"), path
            assert name[0] != "GraphSegLib" or len(name) == 1 or layer(name[1]) <= layer(parts[1]), (path, name)
            assert name[:2] != ["GraphSegLib", "io"] or layer(parts[1]) > layer("io") or parts[1] == "io", (path, name)


def test_only_the_panels_import_qt():
    for path in (ROOT / "GraphSegExtension/GraphSegSlicer").rglob("*.py"):
        assert path.parent.name == "panels" or not any(
            name[0] in ("qt", "ctk") for name in imports(path, ["side"] * 3)
        ), path
