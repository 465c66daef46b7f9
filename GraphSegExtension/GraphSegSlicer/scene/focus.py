"""One patient at a time: only the nodes of the volume that the slice views show are visible and take clicks."""

from collections.abc import Callable, Sequence
from typing import Any

from . import markups
from .nodes import Node, Observers, Record, nodesOfClass

HIDDEN, RESTRICTED = "GraphSeg.Hidden", "GraphSeg.Restricted"
SOURCE_ROLE = "GraphSegVolume"
"""The role in which an overlay volume, such as a cost map, refers to the volume that it was made from."""


def backgrounds(scene: Any) -> dict[str, str | None]:
    """Return the ID of the volume in each slice view, by the view's name."""
    return {
        each.GetLayoutName(): each.GetBackgroundVolumeID() for each in nodesOfClass(scene, "vtkMRMLSliceCompositeNode")
    }


def shownVolume(scene: Any) -> Node | None:
    shown = backgrounds(scene)
    return scene.GetNodeByID(shown.get("Red") or next(filter(None, shown.values()), ""))


def _setHidden(node: Node, hidden: bool, views: Sequence[str]) -> None:
    """Hide a node, or show it again if we hid it; with `views`, only in those."""
    display = node.GetDisplayNode()
    if hidden and display.GetVisibility():
        display.SetAttribute(HIDDEN, "1")
        display.SetVisibility(False)
    elif not hidden and display.GetAttribute(HIDDEN):
        display.RemoveAttribute(HIDDEN)
        display.SetVisibility(True)
    if views or display.GetAttribute(RESTRICTED):
        display.SetAttribute(RESTRICTED, "1" if views else None)
        display.SetViewNodeIDs(list(views))


def _viewsOf(volume: Node) -> list[str]:
    """Return the views that may show the volume's nodes; none if all may."""
    scene, shown = volume.GetScene(), backgrounds(volume.GetScene())
    slices = nodesOfClass(scene, "vtkMRMLSliceNode")
    own = [view for view in slices if shown.get(view.GetLayoutName()) in (None, volume.GetID())]
    return [] if len(own) == len(slices) else [view.GetID() for view in own + nodesOfClass(scene, "vtkMRMLViewNode")]


def focusOnShown(scene: Any) -> None:
    """Hide what belongs to other volumes, and results that were replaced, and take place mode away from them."""
    if (volume := shownVolume(scene)) is None:
        return
    views, tables, otherTables = _viewsOf(volume), [None], list[Any]()
    for record in map(Record, Record.findNodes(scene, "result", "annotation", "template")):
        hidden = record.one("volume") is not volume or record.one("replacedBy") is not None
        (otherTables if hidden else tables).extend(
            node.GetID() for node in record.many("partsTable") + record.many("table")
        )
        for node in record.owned():
            _setHidden(node, hidden, [] if hidden else views)
            if hidden:
                markups.stopPlacingOn(node)
    for view in nodesOfClass(scene, "vtkMRMLTableViewNode"):
        if view.GetTableNodeID() in otherTables:
            view.SetTableNodeID(tables[-1])
    for layers in nodesOfClass(scene, "vtkMRMLSliceCompositeNode"):
        overlay = scene.GetNodeByID(layers.GetForegroundVolumeID() or "")
        if overlay is not None and overlay.GetNodeReferenceID(SOURCE_ROLE) not in (
            None,
            layers.GetBackgroundVolumeID(),
        ):
            layers.SetForegroundVolumeID(None)


class Focus:
    """Watches the slice views, and calls `shown` with the volume whenever they show another."""

    def __init__(self, scene: Any, shown: Callable[[Node], None]) -> None:
        self._scene, self._shown, self._last = scene, shown, backgrounds(scene)
        self._sceneObservers, self._viewObservers, self._views = Observers(), Observers(), list[Node]()
        for event in scene.NodeAddedEvent, scene.EndBatchProcessEvent:
            self._sceneObservers.add(scene, event, self._watch)
        self._watch()

    def _watch(self) -> None:
        if (views := nodesOfClass(self._scene, "vtkMRMLSliceCompositeNode")) != self._views:
            self._views = views
            self._viewObservers.clear()
            for view in views:
                self._viewObservers.add(view, "ModifiedEvent", self._check)
        self._check()

    def _check(self) -> None:
        if not self._scene.IsBatchProcessing() and (now := backgrounds(self._scene)) != self._last:
            self._last = now
            focusOnShown(self._scene)
            if (volume := shownVolume(self._scene)) is not None:
                self._shown(volume)

    def close(self) -> None:
        self._sceneObservers.clear()
        self._viewObservers.clear()
