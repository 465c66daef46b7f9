"""A dataset folder: `images/`, with `labels/` or `landmarks/` or both, paired by name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..correspondence.from_curves import Curve, Drawing
from ..errors import GraphSegError
from ..geometry import masks
from ..geometry.graph import chain
from ..geometry.image import Grid, Image
from ..geometry.isosurface import rasterise
from ..geometry.mesh import Mesh
from ..geometry.scan import Scan, plane_embedding
from ..progress import Progress, silent, threaded
from .files import IMAGE_SUFFIX, MARKUP_SUFFIX, case_name, read_json, visible
from .images import read_scan
from .labels import Segment, read_segments
from .markups import read_drawing

STATES_FILE = "cases.json"
STATES = NEW, DRAFT, ACCEPTED = "new", "draft", "accepted"


@dataclass(frozen=True)
class CaseFiles:
    name: str
    image: Path
    labels: Path | None
    landmarks: Path | None


@dataclass(frozen=True)
class Annotation:
    """What is marked on one image, in the coordinates of its working `grid`; `stored` is the file's own grid."""

    files: CaseFiles
    grid: Grid
    stored: Grid
    digest: str
    segments: list[Segment]
    drawing: Drawing


def by_case(folder: Path, suffix: re.Pattern[str], problems: list[str]) -> dict[str, Path]:
    """Return the folder's files and subfolders by case name; none if it does not exist."""
    found: dict[str, Path] = {}
    for path in visible(folder) if folder.is_dir() else []:
        if path.is_dir() or suffix.search(path.name):
            if (name := case_name(path)) in found:
                problems.append(f"{found[name]} and {path} are both the case {name!r}.")
            found[name] = path
    return found


def read_states(root: Path) -> dict[str, dict[str, Any]]:
    """Return what the Annotate tab recorded of each case; nothing for a dataset made by other means."""
    states = read_json(root / STATES_FILE) if (root / STATES_FILE).exists() else {}
    if not isinstance(states, dict) or not all(
        isinstance(entry, dict) and "state" in entry for entry in states.values()
    ):
        raise GraphSegError(f'{root / STATES_FILE} needs the form {{"case": {{"state": "accepted"}}}}.')
    for case, entry in states.items():
        if entry["state"] not in STATES:
            raise GraphSegError(
                f"{root / STATES_FILE} gives {case!r} the state {entry['state']!r}; use {', '.join(STATES)}."
            )
    return states


def read_patients(root: Path, cases: Sequence[str]) -> dict[str, str]:
    """Return, for each case that `pairs.json` groups with others as one patient's, the group's first case."""
    path = root / "pairs.json"
    groups = read_json(path) if path.exists() else []
    if not isinstance(groups, list) or not all(isinstance(group, list) and len(group) > 1 for group in groups):
        raise GraphSegError(f'{path} needs the form [["before", "after"]].')
    if unknown := [name for group in groups for name in group if name not in cases]:
        raise GraphSegError(f"{path} names {unknown[0]!r}, which is no annotated case.")
    patients: dict[str, str] = {}
    for group in groups:
        merged = {patients.get(name, name) for name in group}
        patients = {name: group[0] if first in merged else first for name, first in patients.items()} | dict.fromkeys(
            group, group[0]
        )
    return patients


def list_cases(root: Path, label_folder: str | None, problems: list[str]) -> list[CaseFiles]:
    """Pair the files, and add to `problems` those that have no partner."""
    challenge = (root / "imagesTr").is_dir() and not (root / "images").is_dir()
    image_folder, label_folder = (
        root / ("imagesTr" if challenge else "images"),
        label_folder or ("labelsTr" if challenge else None),
    )
    if not image_folder.is_dir():
        raise GraphSegError(f"{root} is not a dataset: it has no folder named images.")
    if label_folder is not None and not (root / label_folder).is_dir():
        raise GraphSegError(f"{root / label_folder} does not exist.")
    images = by_case(image_folder, IMAGE_SUFFIX, problems)
    if challenge:
        # nnU-Net numbers each channel's file; GraphSeg reads one channel.
        problems += [
            f"{path} is a further channel; GraphSeg takes one."
            for name, path in images.items()
            if re.search(r"_000[1-9]$", name) and f"{name[:-1]}0" in images
        ]
        images = {
            name.removesuffix("_0000"): path
            for name, path in images.items()
            if not (re.search(r"_000[1-9]$", name) and f"{name[:-1]}0" in images)
        }
    labels = by_case(root / (label_folder or "labels"), IMAGE_SUFFIX, problems)
    landmarks = by_case(root / "landmarks", MARKUP_SUFFIX, problems)
    if states := read_states(root):
        # While a set is being annotated, cases that are untouched or not yet accepted wait.
        waiting = {
            name
            for name in images
            if states.get(name, {"state": ACCEPTED if name in labels | landmarks else ""})["state"] != ACCEPTED
        }
        images, labels, landmarks = (
            {n: path for n, path in found.items() if n not in waiting} for found in (images, labels, landmarks)
        )
    if images and not labels and not landmarks:
        raise GraphSegError(f"{root} has no annotations: it needs files in a folder named labels or landmarks.")
    problems += [
        f"{path} has no image in {image_folder}." for name, path in (labels | landmarks).items() if name not in images
    ]
    folder, needed = (label_folder or "labels", labels) if labels else ("landmarks", landmarks)
    problems += [f"{path} has no annotation in {root / folder}." for name, path in images.items() if name not in needed]
    return [
        CaseFiles(name, path, labels.get(name), landmarks.get(name)) for name, path in images.items() if name in needed
    ]


def _listed_names(root: Path) -> dict[int, str]:
    """Return the label names of a Decathlon or nnU-Net dataset.json, which map in opposite directions."""
    content = read_json(root / "dataset.json") if (root / "dataset.json").exists() else {}
    pairs = content["labels"].items() if isinstance(content, dict) and isinstance(content.get("labels"), dict) else ()
    pairs = [(key, value) if key.isdecimal() else (str(value).removesuffix(".0"), key) for key, value in pairs]
    return {int(number): str(name) for number, name in pairs if number.isdecimal()}


def _checked_segments(path: Path, scan: Scan) -> list[Segment]:
    grid = scan.image.grid
    segments, own = read_segments(path, grid)
    if not segments:
        raise GraphSegError(f"{path} is empty: it has no labelled voxel.")
    if own.ndim != grid.ndim:
        raise GraphSegError(f"{path} is {own.ndim}D, but its image is {grid.ndim}D.")
    same_voxels = Image(np.broadcast_to(0, own.shape), own.affine).canonical().grid.matches(scan.image.canonical().grid)
    if own.shape == grid.shape and not same_voxels:
        raise GraphSegError(
            f"{path} has its image's size, but another origin, spacing or direction; one header is wrong."
        )
    for segment in segments:
        points = segment.mask.grid.to_world(np.argwhere(segment.mask.array)[::7])
        if grid.contains(points).mean() < 0.9:
            raise GraphSegError(f"{path} has label {segment.value} outside its image; their headers disagree.")
    names = _listed_names(path.parent.parent)
    return [replace(segment, name=segment.name or names.get(segment.value)) for segment in segments]


def working_drawing(drawing: Drawing, stored: Grid) -> Drawing:
    """Return LPS marks in the working coordinates of a scan on the grid `stored`."""
    basis = plane_embedding(stored)[:3, :-1]
    # Some tools save a point that was never placed as the origin.
    return Drawing(
        {name: point @ basis for name, point in drawing.points.items() if point.any()},
        {name: Curve(curve.points @ basis, curve.closed) for name, curve in drawing.curves.items()},
    )


def _checked_drawing(path: Path, scan: Scan) -> Drawing:
    drawing, near = (
        working_drawing(read_drawing(path), scan.grid),
        scan.image.grid.padded(np.array(scan.image.grid.shape) // 20),
    )
    if not drawing.points and not drawing.curves:
        raise GraphSegError(f"{path} is empty: it has no placed point.")
    marks = {**drawing.points, **{name: curve.points for name, curve in drawing.curves.items()}}
    if outside := [name for name, points in marks.items() if not near.contains(points).all()]:
        raise GraphSegError(
            f"{path} has {len(outside)} marks outside its image, such as {outside[0]!r}; are they RAS, saved as LPS?"
        )
    return drawing


def _filled(annotation: Annotation) -> Annotation:
    """Turn a 2D case's closed curves into segments."""
    segments, curves = list[Segment](), dict(annotation.drawing.curves)
    for name, curve in annotation.drawing.curves.items():
        if curve.closed:
            inside = rasterise(Mesh(curve.points, chain(len(curve.points), closed=True)), annotation.grid)
            if not inside.any():
                raise GraphSegError(
                    f"{annotation.files.landmarks} has the closed curve {name!r}, which encloses nothing."
                )
            segments.append(Segment(len(segments) + 1, name, masks.cropped(Image(inside, annotation.grid.affine))))
            del curves[name]
    return replace(annotation, segments=segments, drawing=Drawing(annotation.drawing.points, curves))


def read_annotation(files: CaseFiles) -> Annotation:
    scan = read_scan(files.image)
    if scan.image.array.min() == scan.image.array.max():
        raise GraphSegError(f"{files.image} is blank: all of its voxels have one value.")
    segments = [] if files.labels is None else _checked_segments(files.labels, scan)
    drawing = Drawing() if files.landmarks is None else _checked_drawing(files.landmarks, scan)
    annotation = Annotation(files, scan.image.grid, scan.grid, scan.digest, segments, drawing)
    return _filled(annotation) if files.labels is None and scan.image.ndim == 2 else annotation


def read_annotations(cases: Sequence[CaseFiles], problems: list[str], progress: Progress = silent) -> list[Annotation]:
    """Read every case, and add to `problems` what is wrong with each, so that one pass lists them all."""

    def attempt(files: CaseFiles) -> Annotation | str:
        try:
            return read_annotation(files)
        except GraphSegError as error:
            return str(error)

    outcomes = list(threaded(attempt, cases, progress, "checking the cases"))
    problems += [outcome for outcome in outcomes if isinstance(outcome, str)]
    annotations = [outcome for outcome in outcomes if isinstance(outcome, Annotation)]
    usual = int(np.median([each.grid.ndim for each in annotations] or [0]))
    problems += [
        f"{each.files.image} is {each.grid.ndim}D, but the other images are {usual}D."
        for each in annotations
        if each.grid.ndim != usual
    ]
    return annotations
