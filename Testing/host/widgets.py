"""Stand-ins for the two Slicer and CTK widgets that the module uses, with only names that their headers expose."""

from typing import ClassVar

from PySide6 import QtCore, QtWidgets

from .pythonqt import Wrapper, call_slot


class CollapsibleButton(Wrapper):
    """ctkCollapsibleButton: the properties `text` and `collapsed`."""

    def __init__(self):
        super().__init__(QtWidgets.QGroupBox(checkable=True))
        self.native.toggled.connect(lambda shown: self.native.setMaximumHeight(10_000 if shown else 24))

    def __setattr__(self, name, value):
        if name == "visible":
            return super().__setattr__(name, value)
        if name not in ("text", "collapsed"):
            raise AttributeError(f"ctkCollapsibleButton.{name} has not been checked")
        return self.native.setTitle(value) if name == "text" else self.native.setChecked(not value)


class NodeComboBox(Wrapper):
    """qMRMLNodeComboBox. Like it, it selects the first node that appears unless `noneEnabled`."""

    PROPERTIES: ClassVar = {"nodeTypes", "addEnabled", "removeEnabled", "noneEnabled", "showChildNodeTypes"}

    def __init__(self):
        super().__init__(QtWidgets.QComboBox())
        self.__dict__.update(_nodes=[], _current=None, _slots=[])
        self.native.activated.connect(lambda index: self.setCurrentNode(self._nodes[index]))

    def __setattr__(self, name, value):
        if name not in self.PROPERTIES:
            raise AttributeError(f"qMRMLNodeComboBox.{name} has not been checked")
        self.__dict__[name] = value

    def __getattr__(self, name):
        raise AttributeError(f"qMRMLNodeComboBox.{name} has not been checked")

    def setMRMLScene(self, scene):
        self.__dict__["_scene"] = scene
        tags = [
            scene.AddObserver(event, lambda *_: self._list())
            for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent)
        ]
        self.native.destroyed.connect(lambda: [scene.RemoveObserver(tag) for tag in tags], QtCore.Qt.DirectConnection)
        self._list()

    def _list(self):
        count, nth = self._scene.GetNumberOfNodesByClass, self._scene.GetNthNodeByClass
        every = [nth(k, kind) for kind in self.nodeTypes for k in range(count(kind))]
        nodes = [None] * self.noneEnabled + [node for node in every if node.GetClassName() in self.nodeTypes]
        if nodes != self._nodes:
            self._nodes[:] = nodes
            self.native.clear()
            self.native.addItems([node.GetName() if node else "None" for node in nodes])
            self.setCurrentNode(self._current if self._current in nodes else next(iter(nodes), None))

    def currentNode(self):
        return self._current

    def setCurrentNodeID(self, identifier):
        self.setCurrentNode(self._scene.GetNodeByID(identifier))

    def setCurrentNode(self, node):
        node = node if node in self._nodes else None
        self.native.setCurrentIndex(self._nodes.index(node) if node in self._nodes else -1)
        if node is not self._current:
            self.__dict__["_current"] = node
            for slot in self._slots:
                call_slot(slot, [node])

    def connect(self, signature, slot):
        if signature != "currentNodeChanged(vtkMRMLNode*)":
            raise AttributeError(f"The signal {signature} has not been checked")
        self._slots.append(slot)
