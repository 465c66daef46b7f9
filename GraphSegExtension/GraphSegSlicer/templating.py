"""Building and editing a shape-loci template on one slice of a volume."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

import GraphSegLib as gs
from GraphSegLib import GraphSegError
from GraphSegLib.frontend.files import PathLike
from GraphSegLib.frontend.geometry import Array
from GraphSegLib.frontend.templates import (
    Figure,
    Slices,
    Template,
    editing,
    figure_at,
    figures_from_mask,
    template_model,
    template_on,
)

from .scene import markups, models, segments
from .scene.nodes import Node, Observers, Record, flipped
from .scene.volumes import describeVolume
from .signals import Events
from .worker.process import Later

ROLES = ("sites", "links", "outline", "click")


class TemplateEditor:
    """`template` is shown as draggable `sites` and their links. Positions given to methods are RAS."""

    def __init__(self, scene: Any, volume: Node, at: Array, later: Later, events: Events) -> None:
        self.volume, self._scan = volume, describeVolume(volume).scan()
        self._slices = Slices(self._scan)
        self._number = self._slices.number_at(at)
        self._slice = self._slices[self._number]
        self._history, self.names = [Template(())], dict[int, str]()
        self.width = 10.0
        """The rough width, in mm, of the figure at the next click."""
        self._events = events
        self.joiner = markups.Joiner(
            lambda *ends: events.attempt(lambda: self.apply(editing.toggle_link, *ends)), events.changed.emit
        )

        self._record, self._observers = Record(Record.createNode(scene, "template")), Observers()
        self._record.node.SetNodeReferenceID("volume", volume.GetID())
        (self.sites,) = self._record.ensure("sites", "vtkMRMLMarkupsFiducialNode", ["Template sites"])
        (self.clicks,) = self._record.ensure("click", "vtkMRMLMarkupsFiducialNode", ["Template click"])
        self.sites.GetDisplayNode().SetPointLabelsVisibility(False)
        self.sites.GetDisplayNode().SetGlyphScale(1.2)
        self.joiner.watch(self.sites, self._observers)
        self._observers.add(
            self.sites, self.sites.PointEndInteractionEvent, lambda: later(0, lambda: events.attempt(self._followSites))
        )
        self._observers.add(
            self.sites, self.sites.PointRemovedEvent, lambda: later(0, lambda: events.attempt(self._followSites))
        )
        self._observers.add(
            self.clicks,
            self.clicks.PointPositionDefinedEvent,
            lambda: later(0, lambda: events.attempt(self._followClick)),
        )

    @property
    def template(self) -> Template:
        return self._history[-1]

    @property
    def centre(self) -> list[float]:
        """A RAS point on the template's slice."""
        return list(flipped(self._slice.to_lps(self._slice.image.grid.bounds.mean(0))))

    def close(self, removeNodes: bool = True) -> None:
        self._observers.clear()
        if removeNodes:
            self._record.drop(*ROLES)
            self._record.scene.RemoveNode(self._record.node)

    def apply(self, change: Callable[..., Template], *arguments: Any, **options: Any) -> None:
        """Change the template with a function of `editing`."""
        try:
            self._history.append(change(self.template, *arguments, **options))
        finally:
            self._show()

    @property
    def canUndo(self) -> bool:
        return len(self._history) > 1

    def undo(self) -> None:
        del self._history[max(len(self._history) - 1, 1) :]
        self._show()

    def _show(self) -> None:
        template = self.template
        points = self._slice.to_lps(template.points) if template.figures else np.zeros((0, 3))
        markups.setPoints(self.sites, list(zip(template.names, points, strict=True)))
        links = template.links if template.figures else np.zeros((0, 2), int)
        models.setEdges(self._record.ensure("links", "vtkMRMLModelNode", ["Template links"])[0], points, links)
        chosen = [template.names.index(name) for name in template.outline if name in template.names]
        (outline,) = self._record.ensure("outline", "vtkMRMLModelNode", ["Template boundary"])
        models.setEdges(outline, points, np.c_[chosen, np.roll(chosen, 1)].astype(int))
        outline.GetDisplayNode().SetColor(1.0, 0.85, 0.2)
        self._events.changed.emit()

    def _followSites(self) -> None:
        if self.sites.GetScene() is None or not self.template.figures:
            return None
        shown = {
            self.sites.GetNthControlPointDescription(k): markups.position(self.sites, k)
            for k in range(self.sites.GetNumberOfControlPoints())
        }
        for name, point in zip(self.template.names, self.template.points, strict=True):
            if (at := shown.get(name)) is None:
                return self.apply(editing.delete_site, name)
            if not np.allclose(self._slice.from_lps(at), point, atol=1e-3):
                return self.apply(editing.move_site, name, self._slice.from_lps(at))
        return None

    def _followClick(self) -> None:
        clicked = markups.readPoints(self.clicks)
        self.clicks.RemoveAllControlPoints()
        for _, at in clicked:
            self.addFigure(flipped(at), self.width)

    def _add(self, figures: Sequence[Figure]) -> None:
        self.apply(lambda template: template.with_figures([*template.figures, *figures]))

    def _label(self, structure: str) -> int:
        label = next((label for label, name in self.names.items() if name == structure), max(self.names, default=0) + 1)
        self.names[label] = structure
        return label

    def addFigure(self, ras: Sequence[float] | Array, width: float) -> str:
        """Add the figure whose core passes near a point; return its name."""
        if self._slices.number_at(at := flipped(ras)) != self._number:
            raise GraphSegError(
                "That point is not on the template's slice; scroll back to it, or start a new template."
            )
        name = next(
            each for k in count(1) if (each := f"figure {k}") not in [figure.name for figure in self.template.figures]
        )
        figure = figure_at(name, self._slice.image, self._slice.from_lps(at), width)
        self._add([replace(figure, label=self._label("structure"))])
        return name

    def addSegment(self, segmentation: Node, name: str) -> None:
        """Add the figures of a segment, as it lies on the template's slice."""
        found = segments.namedSegment(segmentation, name, self._scan)
        if found is None or not (mask := self._slice.from_space(found.mask)).array.any():
            raise GraphSegError(f"The segment {name!r} is empty on the template's slice.")
        self._add(figures_from_mask(name, self._label(name), mask))

    def setStructure(self, figure: str, structure: str) -> None:
        """Make a figure belong to the named structure; with no name, it only guides the others."""
        self.apply(editing.change_figure, figure, label=self._label(structure) if structure else 0)

    def setBoundary(self, sites: Sequence[str], structure: str) -> None:
        """Outline a structure through boundary sites of any figures, in this order."""
        if unknown := [name for name in sites if name not in self.template.names]:
            raise GraphSegError(f"The template has no site {unknown[0]!r}.")
        self.apply(replace, outline=tuple(sites), outline_label=self._label(structure))

    def model(self) -> gs.Model:
        return template_model([self.template], [self._slice.image], self.names)

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        if Path(path).exists() and not overwrite:
            raise GraphSegError(f"{path} exists; choose another name.")
        self.model().save(path)

    def load(self, path: PathLike) -> None:
        """Fit a saved template to this slice, to edit it further."""
        template = template_on(model := gs.load_model(path), self._slice.image)
        self.names = dict(model.structures)
        self.apply(lambda _: template)
