"""How the extension reaches users: by drag-and-drop of a clone, or built with Slicer's macros."""

import ast
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

# Copies each file to its path relative to the calling folder, as Slicer's macro does.
SLICER_CONFIG = """
set(Slicer_USE_FILE ${CMAKE_CURRENT_LIST_DIR}/empty.cmake)
set(Slicer_EXTENSION_GENERATE_CONFIG ${Slicer_USE_FILE})
set(Slicer_EXTENSION_CPACK ${Slicer_USE_FILE})
macro(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(GIVEN "WITH_GENERIC_TESTS" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  foreach(file ${GIVEN_SCRIPTS} ${GIVEN_RESOURCES})
    configure_file(${file} ${CMAKE_BINARY_DIR}/installed/${file} COPYONLY)
  endforeach()
endmacro()
"""

# The worker, as Slicer runs it: from the installed folder, without the packages that Slicer lacks.
WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["tqdm", "matplotlib", "distributed"]))
from GraphSegSlicer.worker.requests import CrossvalRequest, WorkerState
import GraphSegLib as gs
assert "installed" in gs.__file__ and gs.load_model().structures == {1: "liver"}
request = CrossvalRequest(sys.argv[1], sys.argv[2], {"folds": 2, "label": 1, "effort": 0.02})
print(len(request.run(WorkerState(lambda *_: None))))
"""


def shipped(folder, within):
    files = [path for path in folder.rglob("*") if path.suffix in (".py", ".gsm", ".png")]
    return {path.relative_to(within) for path in files}


def test_cmake_installs_every_file_and_the_result_runs_on_slicers_packages(tmp_path, slices):
    (tmp_path / "SlicerConfig.cmake").write_text(SLICER_CONFIG)
    (tmp_path / "empty.cmake").touch()
    subprocess.run(["cmake", "-S", ROOT, "-B", tmp_path / "build", f"-DSlicer_DIR={tmp_path}"], check=True)
    installed, extension = tmp_path / "build/installed", ROOT / "GraphSegExtension"
    assert shipped(installed, installed) == shipped(ROOT / "GraphSegLib", ROOT) | shipped(extension, extension)
    assert (installed / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    run = subprocess.run(
        [sys.executable, "-c", WITHOUT_EXTRAS, slices, tmp_path / "out"], cwd=installed, capture_output=True, text=True
    )
    assert run.stdout.strip() == "16", run.stderr


def test_the_extensions_index_can_read_the_addresses_of_pictures_that_exist():
    listed = dict(re.findall(r'set\(EXTENSION_(\w+) "([^"]+)"\)', (ROOT / "CMakeLists.txt").read_text()))
    for address in listed["ICONURL"], *listed["SCREENSHOTURLS"].split():
        assert address.startswith("https://")
        assert (ROOT / address.removeprefix(listed["HOMEPAGE"] + "/")).is_file()


def test_drag_and_drop_finds_exactly_one_module():
    assert [path.name for path in (ROOT / "GraphSegExtension").glob("*.py")] == ["GraphSeg.py"]
    tree = ast.parse((ROOT / "GraphSegExtension/GraphSeg.py").read_text())
    (module,) = (node for node in tree.body if isinstance(node, ast.ClassDef) and node.name == "GraphSeg")
    assert [ast.unparse(base) for base in module.bases] == ["ScriptedLoadableModule"]
