"""The module's tabs, kept in step with the scene."""

import qt
import slicer

from ..logic import Logic
from ..scene.focus import focusOnShown, shownVolume
from ..scene.nodes import Observers
from .annotate import AnnotatePanel
from .loci import LociPanel
from .models import ModelChoice
from .segment import SegmentPanel
from .train import TrainPanel


class Tabs:
    def __init__(self, logic: Logic) -> None:
        self.logic, self.models = logic, ModelChoice()
        self.segment, self.annotate = SegmentPanel(logic, self.models), AnnotatePanel(logic, self.models)
        self.train = TrainPanel(logic, self.models)
        self.loci = LociPanel(logic)
        self._panels = {"Segment": self.segment, "Annotate": self.annotate, "Train": self.train, "Loci": self.loci}
        self.widget = qt.QTabWidget()
        for title, panel in self._panels.items():
            self.widget.addTab(panel.widget, title)
        self.widget.connect("currentChanged(int)", self._onTab)

        scene, self._observers = logic.scene, Observers()
        self._observers.add(scene, scene.EndImportEvent, lambda: qt.QTimer.singleShot(0, self._resume))
        self._observers.add(scene, scene.EndCloseEvent, self.refresh)
        interaction = slicer.app.applicationLogic().GetInteractionNode()
        self._observers.add(
            interaction, interaction.InteractionModeChangedEvent, lambda: qt.QTimer.singleShot(0, self.refresh)
        )
        self._resume()

    def refresh(self) -> None:
        for panel in self._panels.values():
            panel.refresh()

    def _onTab(self, index: int) -> None:
        list(self._panels.values())[index].enter()
        self.refresh()

    def _resume(self) -> None:
        self.annotate.attempt(self.logic.resumeDataset)
        for result in (results := self.logic.results()):
            self.logic.correction(result)
        if results and shownVolume(self.logic.scene) not in [each.volume for each in results]:
            self.segment.volume.setCurrentNode(results[-1].volume)
        focusOnShown(self.logic.scene)
        self.refresh()

    def enter(self) -> None:
        """Preselect the volume that the user is looking at, and warm the worker up while they get ready."""
        if (shown := shownVolume(self.logic.scene)) is not None:
            self.logic.events.volumeShown.emit(shown)
        self.segment.attempt(self.logic.worker.start)
        self.refresh()

    def exit(self) -> None:
        if self.logic.annotator is not None:
            self.annotate.attempt(self.logic.annotator.save)

    def close(self) -> None:
        # A timer may still ask for a refresh after the widgets are gone.
        self._panels.clear()
        self._observers.clear()
