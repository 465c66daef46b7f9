"""Writing a result as it is in the scene: its files, its report, and a DICOM SEG."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from GraphSegLib import GraphSegError
from GraphSegLib.frontend.files import (
    ExistsError,
    Segment,
    surface_files,
    write_drawing,
    write_labels,
    write_surfaces,
    write_table,
)
from GraphSegLib.frontend.geometry import Array, Drawing, Scan, transform
from GraphSegLib.frontend.surgery import Corrected, describe_corrections

from .scene import markups, models, segments
from .scene.pins import asPins
from .scene.plan import PlanNodes
from .scene.results import ResultNodes
from .scene.volumes import linearToWorld


def checkAbsent(paths: Iterable[Path], overwrite: bool) -> None:
    if not overwrite and (existing := [path for path in paths if path.exists()]):
        more = f", with {len(existing) - 1} more of these files" * (len(existing) > 1)
        raise ExistsError(f"{existing[0]} exists{more}.")


def segmentSets(nodes: ResultNodes) -> dict[str, list[Segment]]:
    """Return the result's segments, and those of any parts and resection, by the name of their file."""
    plan = PlanNodes(nodes)
    sources = {"labels": nodes.segmentation} | (
        {plan.scheme.name: plan.parts, "resection": plan.resection} if plan.subdivision else {}
    )
    found = {stem: segments.readSegments(node, inWorld=False) for stem, node in sources.items() if node is not None}
    if not found.get("labels"):
        raise GraphSegError("This result has no segment.")
    return found


def corrected(nodes: ResultNodes, found: list[Segment]) -> Corrected:
    pins = asPins(nodes.get("pinHistory")[-1])
    return Corrected(
        nodes.volume.GetName(), found, nodes.notes, describe_corrections(pins, nodes.edited), nodes.change()
    )


def exportFiles(nodes: ResultNodes, folder: Path, overwrite: bool) -> list[Path]:
    """Write the masks, each surface and the tables; return their paths."""
    sets, plan = (
        {} if nodes.segmentation is None and (nodes.landmarks or nodes.curves) else segmentSets(nodes),
        PlanNodes(nodes),
    )
    # A non-linear transform cannot be kept on a grid, so the files then stay in the frame of the fit.
    toWorld = linearToWorld(nodes.segmentation.GetParentTransformNode() if sets else nodes.one("parent"))
    toWorld = np.eye(4) if toWorld is None else toWorld
    scan, writers = Scan.blank(nodes.grid.moved(toWorld)), dict[str, Callable[[Path], Any]]()
    for stem, found in sets.items():
        moved = [replace(each, mask=scan.from_space(each.mask.moved(toWorld))) for each in found]
        writers[f"{stem}.seg.nrrd"] = partial(write_labels, segments=moved, scan=scan, notes=nodes.notes)
    if sets:
        writers["measurements.csv"] = partial(write_table, rows=nodes.rows())
    if nodes.landmarks is not None:
        points = {name: transform(toWorld, at) for name, at in markups.readPoints(nodes.landmarks, inWorld=False)}
        rows = [
            {"label": name, **dict(zip("lps", at.tolist(), strict=True)), "note": " ".join(nodes.notes)}
            for name, at in points.items()
        ]
        writers |= {
            "landmarks.mrk.json": partial(write_drawing, drawing=Drawing(points)),
            "landmarks.csv": partial(write_table, rows=rows),
        }
    if not sets and nodes.curves:
        curves = Drawing(curves={node.GetName(): markups.readCurve(node, inWorld=False) for node in nodes.curves})
        writers["curves.mrk.json"] = partial(write_drawing, drawing=curves.mapped(partial(transform, toWorld)))
    surfaces = {"surface": nodes.labelledSurfaces("surfaces")}
    if plan.subdivision:
        writers[f"{plan.scheme.name}.csv"] = partial(write_table, rows=plan.tableRows())
        surfaces |= {
            plan.scheme.name: nodes.labelledSurfaces("partSurfaces"),
            "resection": nodes.labelledSurfaces("sideSurfaces"),
        }
    for stem, own in surfaces.items():
        for name, (label,) in surface_files(stem, "stl", {label: each[0] for label, each in own.items()}).items():
            writers[name] = partial(write_surfaces, meshes={label: models.readSurface(own[label][1]).moved(toWorld)})
    checkAbsent(paths := [folder / name for name in writers], overwrite)
    for path in paths:
        writers[path.name](path)
    return paths


def dicomSource(nodes: ResultNodes) -> tuple[list[Path], Array]:
    """Return the files that the result's volume was loaded from, and the affine from its frame to their coordinates."""
    if not (uids := (nodes.volume.GetAttribute("DICOM.instanceUIDs") or "").split()):
        raise GraphSegError("A DICOM SEG refers to its source images; load the scan through the DICOM module.")
    if not all(files := [slicer.dicomDatabase.fileForInstance(uid) for uid in uids]):
        raise GraphSegError("The volume's images are not in Slicer's DICOM database; import them again.")
    # The transform that Slicer gives tilted or uneven slices leads to the files' own coordinates.
    own, placement = np.array(nodes.get("frame")["own"]), nodes.placement
    return list(map(Path, dict.fromkeys(files))), np.eye(4) if placement.bend else own @ np.linalg.inv(placement.affine)
