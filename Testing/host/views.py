"""Slicer's own slice and 3D views, with their displayable managers, in PySide widgets."""

import slicer
import vtk
from PySide6 import QtCore
from vtkmodules.qt.QVTKRenderWindowInteractor import QVTKRenderWindowInteractor

SLICE_MANAGERS = ("ModelSliceDisplayableManager", "SegmentationsDisplayableManager2D", "MarkupsDisplayableManager")
SPACE_MANAGERS = (
    "CameraDisplayableManager",
    "ViewDisplayableManager",
    "ModelDisplayableManager",
    "MarkupsDisplayableManager",
)


class View:
    def __init__(self, factory, managers, style, application, node):
        self.widget, self.renderer, self.node, self.style = QVTKRenderWindowInteractor(), vtk.vtkRenderer(), node, style
        self.window = self.widget.GetRenderWindow()
        self.window.SetMultiSamples(0)
        self.window.AddRenderer(self.renderer)
        interactor = self.window.GetInteractor()
        interactor.SetInteractorStyle(vtk.vtkInteractorStyleUser())
        factory.SetMRMLApplicationLogic(application)
        for name in managers:
            if not factory.IsDisplayableManagerRegistered(f"vtkMRML{name}"):
                factory.RegisterDisplayableManager(f"vtkMRML{name}")
        self.managers = factory.InstantiateDisplayableManagers(self.renderer)
        self.managers.SetMRMLDisplayableNode(node)
        self.managers.AddObserver("UpdateEvent", lambda *_: self.widget.update())
        style.SetDisplayableManagers(self.managers)
        style.SetInteractor(interactor)
        interactor.Enable()


class SliceView(View):
    def __init__(self, scene, application, name, orientation):
        self.logic = slicer.vtkMRMLSliceLogic()
        self.logic.SetMRMLApplicationLogic(application)
        self.logic.SetMRMLScene(scene)
        application.GetSliceLogics().AddItem(self.logic)
        node, style = self.logic.AddSliceNode(name), slicer.vtkMRMLSliceViewInteractorStyle()
        node.SetDefaultOrientation(orientation)
        node.SetOrientation(orientation)
        style.SetSliceLogic(self.logic)
        super().__init__(
            slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance(), SLICE_MANAGERS, style, application, node
        )
        # In the application, CTK draws the slice's image.
        self._image = vtk.vtkActor2D(mapper=vtk.vtkImageMapper(color_window=255, color_level=127.5))
        self._image.GetProperty().SetDisplayLocationToBackground()
        self.renderer.AddViewProp(self._image)
        self.logic.AddObserver("ModifiedEvent", lambda *_: self._show())
        self.window.GetInteractor().AddObserver(
            "ConfigureEvent", lambda *_: self.logic.ResizeSliceNode(*self.window.GetSize())
        )
        self._show()

    def _show(self):
        connection = self.logic.GetImageDataConnection()
        self._image.GetMapper().SetInputConnection(connection)
        self._image.SetVisibility(connection is not None)
        self.widget.update()

    def on_screen(self, ras):
        """Return the screen pixel at which a RAS point appears."""
        inverse = vtk.vtkMatrix4x4()
        vtk.vtkMatrix4x4.Invert(self.node.GetXYToRAS(), inverse)
        x, y, _, _ = inverse.MultiplyPoint([*ras, 1])
        return self.widget.mapToGlobal(QtCore.QPoint(round(x), self.widget.height() - 1 - round(y)))


class SpaceView(View):
    def __init__(self, scene, application):
        self.logic = slicer.vtkMRMLViewLogic()
        self.logic.SetMRMLApplicationLogic(application)
        self.logic.SetMRMLScene(scene)
        application.GetViewLogics().AddItem(self.logic)
        factory, node = slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance(), self.logic.AddViewNode("1")
        node.SetBoxVisible(False)
        node.SetAxisLabelsVisible(False)
        super().__init__(factory, SPACE_MANAGERS, slicer.vtkMRMLThreeDViewInteractorStyle(), application, node)
