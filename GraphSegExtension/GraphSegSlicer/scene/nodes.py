"""Small tools for any node: coordinates, observers and a private state that is saved with the scene."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import slicer

from GraphSegLib.frontend.geometry import Array

type Node = Any

FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])
"""Turns LPS into RAS, and back."""


def flipped(points: Any) -> Array:
    return np.asarray(points, float) * FLIP.diagonal()[:3]


def addNode(scene: Any, className: str, name: str) -> Node:
    selection = slicer.app.applicationLogic().GetSelectionNode()
    placing = selection.GetActivePlaceNodeClassName(), selection.GetActivePlaceNodeID()
    node = scene.AddNewNodeByClass(
        className, scene.GetUniqueNameByString(name) if scene.GetFirstNodeByName(name) else name
    )
    if node.IsA("vtkMRMLDisplayableNode"):
        node.CreateDefaultDisplayNodes()
    # A new markups node takes over place mode, and with it the user's next click.
    if node.IsA("vtkMRMLMarkupsNode"):
        selection.SetReferenceActivePlaceNodeClassName(placing[0])
        selection.SetActivePlaceNodeID(placing[1])
    return node


def removeNode(node: Node) -> None:
    """Remove a node with its display nodes, which would otherwise linger in the views."""
    scene = node.GetScene()
    if node.IsA("vtkMRMLDisplayableNode"):
        for display in [node.GetNthDisplayNode(number) for number in range(node.GetNumberOfDisplayNodes())]:
            scene.RemoveNode(display)
    scene.RemoveNode(node)


def nodesOfClass(scene: Any, className: str) -> list[Node]:
    return [scene.GetNthNodeByClass(number, className) for number in range(scene.GetNumberOfNodesByClass(className))]


class Observers:
    """Observations that end together."""

    def __init__(self) -> None:
        self._tags: list[tuple[Any, int]] = []

    def add(self, subject: Any, event: int | str, react: Callable[[], Any]) -> None:
        self._tags.append((subject, subject.AddObserver(event, lambda *_: react())))

    def clear(self) -> None:
        for subject, tag in self._tags:
            subject.RemoveObserver(tag)
        self._tags.clear()


class Record:
    """JSON values and references to nodes, kept in a hidden node of one `kind`, so that they survive in an .mrb."""

    def __init__(self, node: Node) -> None:
        self.node, self.scene = node, node.GetScene()

    @staticmethod
    def createNode(scene: Any, kind: str) -> Node:
        node = scene.AddNewNodeByClass("vtkMRMLScriptedModuleNode", f"GraphSeg {kind}")
        node.SetAttribute("GraphSeg", kind)
        return node

    @staticmethod
    def findNodes(scene: Any, *kinds: str) -> list[Node]:
        return [
            node for node in nodesOfClass(scene, "vtkMRMLScriptedModuleNode") if node.GetAttribute("GraphSeg") in kinds
        ]

    def get(self, key: str, default: Any = None) -> Any:
        return json.loads(bytes.fromhex(text)) if (text := self.node.GetParameter(key)) else default

    def set(self, key: str, value: Any) -> None:
        # The scene file splits a parameter at semicolons, which names and notes may hold.
        self.node.SetParameter(key, json.dumps(value).encode().hex())

    def one(self, role: str) -> Node | None:
        return self.node.GetNodeReference(role)

    def many(self, role: str) -> list[Node]:
        found = (
            self.node.GetNthNodeReference(role, number) for number in range(self.node.GetNumberOfNodeReferences(role))
        )
        return [node for node in found if node is not None]

    def owned(self) -> list[Node]:
        """Return the nodes that show the record's content in the views."""
        roles = (self.node.GetNthNodeReferenceRole(k) for k in range(self.node.GetNumberOfNodeReferenceRoles()))
        nodes = (
            node for role in roles if role != "volume" and not role.startswith("edits") for node in self.many(role)
        )
        shown = (node for node in nodes if node.IsA("vtkMRMLDisplayableNode") and node.GetDisplayNode() is not None)
        return [node for node in shown if not node.IsA("vtkMRMLTransformNode")]

    def ensure(self, role: str, className: str, names: list[str]) -> list[Node]:
        """Return one node for each name, reusing those that the role has and removing the rest."""
        nodes = self.many(role)
        for node in nodes[len(names) :]:
            removeNode(node)
        for name in names[len(nodes) :]:
            nodes.append(addNode(self.scene, className, name))
            self.node.AddNodeReferenceID(role, nodes[-1].GetID())
        return nodes[: len(names)]

    def drop(self, *roles: str) -> None:
        for role in roles:
            self.ensure(role, "", [])
