"""Imports point one way, as docs/development.md says."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# A package may import itself and those of earlier layers.
LAYERS = [
    {"errors"},
    {"progress"},
    {"geometry"},
    {"correspondence", "shape", "solvers"},
    {"appearance"},
    {"method"},
    {"graph", "loci", "subdivision", "io"},
    {"dataset", "model"},
    {"results"},
    {"evaluation"},
    {"api"},
    {"cli", "frontend"},
    {"__main__"},
]
SLICER_MAY_IMPORT = {
    "",
    "progress",
    *(f"frontend.{name}" for name in ("annotating", "files", "findings", "geometry", "surgery", "templates")),
}


def imports_by_module(root):
    """Return each module's imports, also those within functions, as full names of modules where they are ours."""
    paths = {".".join(path.relative_to(root.parent).with_suffix("").parts): path for path in root.rglob("*.py")}
    found = {}
    for module, path in paths.items():
        names = found[module.removesuffix(".__init__")] = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = ".".join(filter(None, [*module.split(".")[: -node.level], node.module]))
                names.update(name if (name := f"{base}.{alias.name}") in paths else base for alias in node.names)
    return found


LIBRARY = imports_by_module(ROOT / "GraphSegLib")
SLICER = imports_by_module(ROOT / "GraphSegExtension/GraphSegSlicer")
# The root package imports its public names only when they are used.
del LIBRARY["GraphSegLib"]


def test_every_module_imports_only_earlier_layers_and_no_slicer():
    layers = {package: number for number, packages in enumerate(LAYERS) for package in packages}
    assert {module.split(".")[1] for module in LIBRARY} == set(layers)
    for module, names in LIBRARY.items():
        own = module.split(".")[1]
        assert not {name.split(".")[0] for name in names} & {"slicer", "qt", "ctk", "vtk"}, module
        for package in {name.split(".")[1] for name in names if name.startswith("GraphSegLib.")} - {own}:
            assert layers[package] < layers[own], (module, package)
            assert own != "io" or layers[package] <= layers["geometry"], (module, package)


@pytest.mark.parametrize("modules", [LIBRARY, SLICER], ids=["library", "slicer"])
def test_there_is_no_import_cycle(modules):
    assert set(graphlib.TopologicalSorter(modules).static_order()) >= set(modules)


def test_every_package_states_its_job():
    for path in (ROOT / "GraphSegLib").rglob("*.py"):
        assert ast.get_docstring(ast.parse(path.read_text(encoding="utf-8"))), path


def test_slicer_uses_only_the_front_end_and_only_its_panels_use_qt():
    for module, names in SLICER.items():
        used = {name.removeprefix("GraphSegLib").removeprefix(".") for name in names if name.startswith("GraphSegLib")}
        assert used <= SLICER_MAY_IMPORT, module
        assert ".panels" in module or not names & {"qt", "ctk"}, module


def test_the_command_line_starts_without_numpy():
    program = "import sys, GraphSegLib.cli.main; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT).returncode == 0
