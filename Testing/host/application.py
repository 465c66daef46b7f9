"""What the Slicer application adds around its core: `slicer.app`, the scene, modules, and a main window."""

import os
import subprocess
import sys
import tempfile
import time
import types
from pathlib import Path
from types import SimpleNamespace

import slicer
import vtk
from PySide6 import QtCore, QtWidgets

from . import pythonqt, widgets
from .views import SliceView, SpaceView

EXTENSION = Path(__file__).parents[2] / "GraphSegExtension"


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent, self.layout = parent, parent.layout()

    def setup(self):
        """In Slicer this adds the developer's buttons."""


class ScriptedLoadableModuleTest:
    def delayDisplay(self, message):
        print(message)


class Host:
    """`answers` are given to yes-or-no questions; `errors` collects what Slicer would only print."""

    def __init__(self, extension=EXTENSION):
        self.qt = QtWidgets.QApplication.instance() or QtWidgets.QApplication([])
        self.folder = tempfile.TemporaryDirectory()
        QtCore.QCoreApplication.setOrganizationName("GraphSegHost")
        QtCore.QSettings.setDefaultFormat(QtCore.QSettings.IniFormat)
        QtCore.QSettings.setPath(QtCore.QSettings.IniFormat, QtCore.QSettings.UserScope, self.folder.name)
        self.answers, self.questions, self.errors, self.opened = [], [], [], []
        self._output = vtk.vtkStringOutputWindow()
        vtk.vtkOutputWindow.SetInstance(self._output)
        self._seen = 0
        sys.excepthook = lambda kind, error, trace: (
            self.errors.append(repr(error)),
            sys.__excepthook__(kind, error, trace),
        )
        self._make_core()
        self._install_stand_ins()
        self._make_window()
        sys.path.insert(0, str(extension))
        self.widget = None
        self.load_module()

    def _make_core(self):
        self.scene, self.application = slicer.vtkMRMLScene(), slicer.vtkSlicerApplicationLogic()
        self._io, cache = slicer.vtkDataIOManager(), slicer.vtkCacheManager()
        cache.SetRemoteCacheDirectory(f"{self.folder.name}/cache")
        self._io.SetCacheManager(cache)
        self.scene.SetDataIOManager(self._io)
        self.scene.SetCacheManager(cache)
        self.application.SetMRMLScene(self.scene)
        self.application.SetTemporaryPath(self.folder.name)
        self.application.SetSliceLogics(vtk.vtkCollection())
        self.application.SetViewLogics(vtk.vtkCollection())
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(self.scene)
        self.scene.AddNode(slicer.vtkMRMLCrosshairNode())
        self.logics = {"Colors": self.application.GetColorLogic()}
        for name in "Volumes", "Markups", "Models", "Plots", "Tables", "SegmentationsModule", "TerminologiesModule":
            self.logics[name.removesuffix("Module")] = getattr(slicer, f"vtkSlicer{name}Logic")()
        for name, logic in self.logics.items():
            logic.SetMRMLApplicationLogic(self.application)
            self.application.SetModuleLogic(name, logic)
            logic.SetMRMLScene(self.scene)
        self.logics["Terminologies"].LoadTerminologyFromFile(str(Path(__file__).with_name("terminology.json")))

    def _install_stand_ins(self):
        sys.modules["qt"] = pythonqt.make_module()
        sys.modules["ctk"] = SimpleNamespace(ctkCollapsibleButton=widgets.CollapsibleButton)
        bases = sys.modules["slicer.ScriptedLoadableModule"] = types.ModuleType("ScriptedLoadableModule")
        for base in ScriptedLoadableModule, ScriptedLoadableModuleWidget, ScriptedLoadableModuleTest:
            setattr(bases, base.__name__, base)
        slicer.mrmlScene, slicer.qMRMLNodeComboBox = self.scene, widgets.NodeComboBox
        self.dicom_files = {}
        slicer.dicomDatabase = SimpleNamespace(fileForInstance=lambda uid: self.dicom_files.get(uid, ""))
        slicer.app = SimpleNamespace(applicationLogic=lambda: self.application, temporaryPath=self.folder.name)
        slicer.modules = SimpleNamespace(
            **{name.lower(): SimpleNamespace(logic=lambda logic=logic: logic) for name, logic in self.logics.items()}
        )
        editor = SimpleNamespace(setSegmentationNode=self.opened.append, setSourceVolumeNode=self.opened.append)
        slicer.util.selectModule = self.opened.append
        slicer.util.getModuleWidget = {"SegmentEditor": SimpleNamespace(editor=editor)}.__getitem__
        slicer.util.confirmYesNoDisplay = self._confirm

    def _confirm(self, text):
        self.questions.append(text)
        return (
            self.answers.pop(0)
            if self.answers
            else QtWidgets.QMessageBox.question(None, "GraphSeg", text) == QtWidgets.QMessageBox.Yes
        )

    def _make_window(self):
        self.window, self.panel = QtWidgets.QWidget(), QtWidgets.QScrollArea(widgetResizable=True)
        self.panel.setFixedWidth(520)
        self.red, self.green, self.yellow = (
            SliceView(self.scene, self.application, *names)
            for names in (("Red", "Axial"), ("Green", "Coronal"), ("Yellow", "Sagittal"))
        )
        self.space = SpaceView(self.scene, self.application)
        grid = QtWidgets.QGridLayout(self.window)
        grid.addWidget(self.panel, 0, 0, 2, 1)
        for number, view in enumerate((self.red, self.space, self.green, self.yellow)):
            grid.addWidget(view.widget, number // 2, 1 + number % 2)
        self.window.setGeometry(0, 0, 1500, 1000)
        self.window.show()
        self.pump(0.3)

    def load_module(self):
        """Build the module's panel anew, as Reload does."""
        import GraphSeg

        if self.widget is not None:
            self.widget.cleanup()
        parent = QtWidgets.QWidget()
        QtWidgets.QVBoxLayout(parent)
        self.panel.setWidget(parent)
        self.widget = GraphSeg.GraphSegWidget(pythonqt.Wrapper(parent))
        self.widget.setup()
        self.widget.enter()
        self.logic, self.tabs = self.widget.logic, self.widget.tabs

    def take_errors(self):
        """Return the exceptions in observers and slots, and VTK's errors, since the last call."""
        output, errors, self.errors[:] = self._output.GetOutput(), list(self.errors), []
        fresh, self._seen = output[self._seen :], len(output)
        return errors + [block for block in fresh.split("\n\n") if "ERROR" in block]

    def pump(self, seconds=0.05):
        loop = QtCore.QEventLoop()
        QtCore.QTimer.singleShot(round(1000 * seconds), loop.quit)
        loop.exec()

    def wait(self, done=None, seconds=200):
        """Run the event loop until `done()`, by default until both workers are idle."""
        self.pump()
        deadline = time.monotonic() + seconds
        while not (done() if done else self.logic.worker.job is None and self.logic.trainer.job is None):
            assert time.monotonic() < deadline, "timed out"
            self.pump(0.01)

    def mouse(self, *steps):
        """Send real mouse events: each step is a screen point to move to, or xdotool's words."""
        for step in steps:
            words = step.split() if isinstance(step, str) else ["mousemove", str(step.x()), str(step.y())]
            subprocess.run(["xdotool", *words], check=True)
            self.pump(0.08)

    def click_at(self, view, ras):
        point = view.on_screen(ras)
        self.mouse(point + QtCore.QPoint(1, 1), point, "click 1")
        # Else two clicks make a double click.
        self.pump(0.35)

    def drag(self, view, start, end):
        first, last = view.on_screen(start), view.on_screen(end)
        self.mouse(first + QtCore.QPoint(1, 0), first, "mousedown 1", (first + last) / 2, last, "mouseup 1")

    def click(self, widget, place=None):
        """Click a widget with the mouse, scrolling to it first."""
        native = pythonqt.unwrap(widget)
        self.pump()
        assert native.isEnabled(), native.toolTip()
        assert native.isVisible()
        self.panel.ensureWidgetVisible(native)
        self.pump()
        self.mouse(native.mapToGlobal(place or native.rect().center()), "click 1")

    def open_tab(self, title):
        bar = self.tabs.widget.native.tabBar()
        self.click(bar, bar.tabRect([bar.tabText(k) for k in range(bar.count())].index(title)).center())

    def screenshot(self, name):
        """Save a picture of the window, if GRAPHSEG_SCREENSHOTS names a folder."""
        if folder := os.environ.get("GRAPHSEG_SCREENSHOTS"):
            self.pump(0.5)
            self.qt.primaryScreen().grabWindow(0, 0, 0, self.window.width(), self.window.height()).save(
                f"{folder}/{name}.png"
            )
