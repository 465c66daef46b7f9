"""The GraphSeg module for 3D Slicer. It only joins the parts in GraphSegSlicer."""

import sys
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

# In a clone the library lies one folder up; in an installed extension, beside this file.
ROOT = Path(__file__).resolve().parent.parent
if (ROOT / "GraphSegLib").is_dir() and str(ROOT) not in sys.path:
    sys.path.insert(0, str(ROOT))


class GraphSeg(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "GraphSeg"
        parent.categories = ["Segmentation"]
        parent.contributors = ["The GraphSeg contributors"]
        parent.helpText = (
            "Segment the liver in CT with one click and correct it with pins, or annotate a few cases and train a "
            "model for another structure. Research software, not a medical device."
        )
        parent.acknowledgementText = (
            "After the method of Seghers (2008). The liver model was trained on Beyond the Cranial Vault, "
            "Vanderbilt University."
        )


def GraphSegLogic() -> Any:
    """Return a new `GraphSegSlicer.logic.Logic`, which does on nodes all that the panels do.

    >>> import GraphSeg
    >>> nodes = GraphSeg.GraphSegLogic().segment(getNode("CT"))
    >>> nodes.measurements[0]["volume_ml"]
    """
    # Imported here, so that Slicer starts without waiting for the library.
    from GraphSegSlicer.logic import Logic

    return Logic(slicer.mrmlScene, qt.QTimer.singleShot)


class GraphSegWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        from GraphSegSlicer.panels.tabs import Tabs

        super().setup()
        self.logic = GraphSegLogic()
        self.tabs = Tabs(self.logic)
        self.layout.addWidget(self.tabs.widget)

    def enter(self) -> None:
        self.tabs.enter()

    def exit(self) -> None:
        self.tabs.exit()

    def cleanup(self) -> None:
        self.tabs.close()
        self.logic.close()


class GraphSegTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        from GraphSegSlicer.selftest import runSelfTest

        runSelfTest(GraphSegLogic(), self.delayDisplay)
