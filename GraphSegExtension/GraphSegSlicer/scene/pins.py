"""The markups nodes of the points that correct a result or a proposal."""

from collections.abc import Callable
from typing import Any

import numpy as np

from GraphSegLib.frontend.findings import Pin

from . import markups
from .nodes import Node, Observers, Record

# For each kind of correcting point: its role, its colour, and the markups glyph that tells it apart without colour.
POINT_KINDS = {
    "border": ("pins", (0.2, 1.0, 0.3), "Sphere3D"),
    "inside": ("inside", (0.2, 0.8, 1.0), "ThickCross2D"),
    "outside": ("outside", (1.0, 0.3, 0.8), "Square2D"),
}
ROLES = tuple(role for role, *_ in POINT_KINDS.values())

type Saved = list[list[Any]]
"""Each point's label, its position and, unless it is a border pin, its kind; in the order of their making."""


def pinNode(record: Record, kind: str) -> Node:
    role, color, glyph = POINT_KINDS[kind]
    if (node := record.one(role)) is None:
        (node,) = record.ensure(role, "vtkMRMLMarkupsFiducialNode", [f"GraphSeg {role}"])
        node.SetControlPointLabelFormat("pin %d")
        node.GetDisplayNode().SetSelectedColor(*color)
        node.GetDisplayNode().SetGlyphTypeFromString(glyph)
        node.GetDisplayNode().SetPointLabelsVisibility(False)
    return node


def watchPins(record: Record, observers: Observers, react: Callable[[], Any]) -> None:
    for node in (pinNode(record, kind) for kind in POINT_KINDS):
        for event in node.PointPositionDefinedEvent, node.PointEndInteractionEvent, node.PointRemovedEvent:
            observers.add(node, event, react)


def readPins(record: Record, last: Saved) -> Saved:
    """Return the points as they are now; those that were among the `last` keep their order."""
    found = [
        [label, np.round(at, 3).tolist(), *[kind] * (kind != "border")]
        for kind in POINT_KINDS
        for label, at in markups.readPoints(pinNode(record, kind), inWorld=False)
    ]
    return sorted(found, key=lambda each: last.index(each) if each in last else len(last))


def showPins(record: Record, saved: Saved) -> None:
    for kind in POINT_KINDS:
        markups.setPoints(
            pinNode(record, kind), [(pin.name, pin.position) for pin in asPins(saved) if pin.kind == kind]
        )


def asPins(saved: Saved) -> list[Pin]:
    return [Pin(name, np.array(at), *kind) for name, at, *kind in saved]
