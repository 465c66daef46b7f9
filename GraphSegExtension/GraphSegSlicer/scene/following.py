"""Keeping a result on its volume when that is transformed.

A result's nodes hold the world coordinates of the moment of the fit, called its frame. It is refitted and measured
in that frame, and a transform takes it to where the volume is now.
"""

import numpy as np
import slicer
from vtkmodules.vtkCommonTransforms import vtkGeneralTransform

from GraphSegLib.frontend.geometry import Array

from .nodes import FLIP, Node, Record
from .volumes import Placement, linearToWorld, mapped, ownAffine, shapeOf


class FollowingRecord(Record):
    @property
    def volume(self) -> Node:
        return self.one("volume")

    def anchor(self) -> None:
        """Make the volume's present place the frame."""
        placement, own = Placement.of(self.volume), ownAffine(self.volume)
        self.set("frame", {"affine": placement.affine.tolist(), "own": own.tolist(), "shape": shapeOf(self.volume)})
        if placement.bend is not None:
            placement.bend.GetTransformToWorld(toWorld := vtkGeneralTransform())
            slicer.vtkMRMLTransformNode.DeepCopyTransform(copy := vtkGeneralTransform(), toWorld)
            self._transformNode("bend").SetAndObserveTransformToParent(copy)

    def _transformNode(self, role: str) -> Node:
        if (node := self.one(role)) is None:
            node = self.scene.AddNewNodeByClass("vtkMRMLTransformNode", f"GraphSeg {role}")
            node.SetHideFromEditors(True)
            self.node.SetNodeReferenceID(role, node.GetID())
        return node

    @property
    def _isResampled(self) -> bool:
        return bool(shapeOf(self.volume) != self.get("frame")["shape"])

    @property
    def placement(self) -> Placement:
        """Where the volume's voxels lie in the frame."""
        return Placement(np.array(self.get("frame")["affine"]), self.one("bend"))

    @property
    def mismatch(self) -> str | None:
        """Say why the result no longer describes its volume, if that is so."""
        if self.get("frame") is None:
            return None
        resized = abs(np.linalg.det(ownAffine(self.volume)) / np.linalg.det(self.get("frame")["own"]) - 1) > 1e-3
        if self._isResampled or resized:
            return "The volume was resampled or its spacing changed; segment it again."
        segmentation = self.one("segmentation")
        if segmentation is not None and segmentation.GetParentTransformNode() is not self.one("parent"):
            return "The segmentation was transformed apart from its volume; segment the volume again."
        return None

    def inWorld(self, point: Array) -> Array:
        """Return where a point of the frame lies now."""
        return mapped(self.one("parent"), None, np.reshape(point, (1, 3)))[0]

    def _neededParent(self) -> Node | None:
        """Return the transform node that takes the frame to the volume's present place."""
        volume, frame, placement = self.volume, self.get("frame"), self.placement
        parent, own = volume.GetParentTransformNode(), ownAffine(volume)
        if placement.bend is not None:
            hardened = parent is None and (self._isResampled or not np.allclose(own, frame["own"]))
            if hardened or np.allclose(Placement.of(volume).samples(volume), placement.samples(volume), atol=1e-3):
                return None
            (follower := self._transformNode("follower")).SetAndObserveTransformFromParent(
                placement.bend.GetTransformToParent()
            )
        else:
            # New voxels in the old space have a new affine, but have not moved.
            offset = (np.array(frame["own"]) if self._isResampled else own) @ np.linalg.inv(placement.affine)
            toWorld = linearToWorld(parent)
            if np.allclose(offset, np.eye(4), atol=1e-6):
                return parent
            if toWorld is not None and np.allclose(toWorld @ offset, np.eye(4), atol=1e-6):
                return None
            follower = self._transformNode("follower")
            follower.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(FLIP @ offset @ FLIP))
        follower.SetAndObserveTransformNodeID(parent and parent.GetID())
        return follower

    def follow(self) -> None:
        """Put the nodes where the volume is. A node that the user has given another parent is left alone."""
        if self.volume is None or self.scene.IsBatchProcessing():
            return
        if self.get("frame") is None:
            self.anchor()
        earlier, parent = self.one("parent"), self._neededParent()
        for node in self.owned():
            if node.GetParentTransformNode() is earlier:
                node.SetAndObserveTransformNodeID(parent and parent.GetID())
        self.node.SetNodeReferenceID("parent", parent and parent.GetID())

    def ensure(self, role: str, className: str, names: list[str]) -> list[Node]:
        known, parent = len(self.many(role)), self.one("parent")
        nodes = super().ensure(role, className, names)
        for node in nodes[known:]:
            if node.IsA("vtkMRMLDisplayableNode"):
                node.SetAndObserveTransformNodeID(parent and parent.GetID())
        return nodes
