"""Reading and checking what is marked on each case."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..errors import GraphSegError
from ..geometry import masks
from ..geometry.drawing import Drawing
from ..geometry.image import Array, Grid, Image
from ..geometry.isosurface import rasterise
from ..geometry.mesh import polygon, unit
from ..geometry.scan import Scan
from ..io.images import read_scan
from ..io.labels import Segment, read_labels
from ..io.markups import read_drawing
from ..progress import Progress, silent, threaded
from .label_scheme import LabelScheme
from .layout import CaseFiles, list_cases
from .point_names import with_common_names

THUMBNAIL_STEPS = 24


@dataclass(frozen=True)
class Annotation:
    """What is marked on one `scan`, in its working coordinates. Of its voxels, only a `digest` and a `thumbnail` stay.

    `ignored` holds the voxels whose class is unknown.
    """

    files: CaseFiles
    scan: Scan
    digest: str
    thumbnail: Array
    segments: list[Segment]
    drawing: Drawing
    ignored: Image | None = None

    @property
    def grid(self) -> Grid:
        return self.scan.image.grid


def checked_segments(path: Path, scan: Scan) -> list[Segment]:
    """Read a label file, and refuse it if its header does not put it on the scan."""
    grid, labels = scan.image.grid, read_labels(path, scan)
    if (own := labels.grid) is not None:
        if own.ndim != grid.ndim:
            raise GraphSegError(f"{path} is {own.ndim}D, but its image is {grid.ndim}D.")
        same_voxels = Scan.blank(own).image.canonical().grid.matches(scan.image.canonical().grid)
        if own.shape == grid.shape and not same_voxels:
            raise GraphSegError(
                f"{path} has its image's size, but another origin, spacing or direction; one header is wrong."
            )
    for segment in labels.segments:
        points = segment.mask.grid.to_world(np.argwhere(segment.mask.array)[::7])
        if grid.contains(points).mean() < 0.9:
            raise GraphSegError(f"{path} has label {segment.value} outside its image; their headers disagree.")
    return labels.segments


def working_drawing(path: Path, scan: Scan) -> Drawing:
    """Read marks into the scan's working coordinates, with their curves as straight steps."""
    drawing = read_drawing(path, scan)
    # Some tools save a point that was never placed as the origin.
    points = {name: point for name, point in drawing.points.items() if point.any()}
    return Drawing(points, {name: curve.polyline() for name, curve in drawing.curves.items()}).mapped(scan.from_lps)


def _checked_drawing(path: Path, scan: Scan) -> Drawing:
    drawing, near = working_drawing(path, scan), scan.image.grid.padded(np.array(scan.image.grid.shape) // 20)
    if not drawing.marks:
        raise GraphSegError(f"{path} is empty: it has no placed point.")
    if outside := [name for name, points in drawing.marks if not near.contains(points).all()]:
        raise GraphSegError(
            f"{path} has {len(outside)} marks outside its image, such as {outside[0]!r}; are they RAS, saved as LPS?"
        )
    return drawing


def filled_curves(drawing: Drawing, grid: Grid, path: Path | None) -> tuple[list[Segment], Drawing]:
    """Return a 2D case's closed curves as segments on `grid`, and the rest of its marks. Errors name the `path`."""
    segments, curves = list[Segment](), dict(drawing.curves)
    for name, curve in drawing.curves.items():
        if curve.closed:
            if not (inside := rasterise(polygon(curve.points), grid)).any():
                raise GraphSegError(f"{path} has the closed curve {name!r}, which encloses nothing.")
            segments.append(Segment(len(segments) + 1, name, masks.cropped(Image(inside, grid.affine))))
            del curves[name]
    return segments, Drawing(drawing.points, curves)


def _thumbnail(image: Image) -> Array:
    """Return a unit vector of evenly spread values; those of two copies of a scan have a product near 1."""
    array = image.canonical().array
    values = array[np.ix_(*(np.linspace(0, length - 1, THUMBNAIL_STEPS).round().astype(int) for length in array.shape))]
    return unit((values - values.mean()).ravel().astype(np.float32))


def read_annotation(files: CaseFiles, scheme: LabelScheme) -> Annotation:
    scan = read_scan(files.image)
    if scan.image.array.min() == scan.image.array.max():
        raise GraphSegError(f"{files.image} is blank: all of its voxels have one value.")
    segments, ignored = scheme.apply([] if files.labels is None else checked_segments(files.labels, scan))
    if files.labels is not None and not segments:
        raise GraphSegError(f"{files.labels} is empty: it has no labelled voxel.")
    drawing = Drawing() if files.landmarks is None else _checked_drawing(files.landmarks, scan)
    if files.labels is None and scan.image.ndim == 2:
        segments, drawing = filled_curves(drawing, scan.image.grid, files.landmarks)
    return Annotation(files, scan.without_voxels(), scan.digest, _thumbnail(scan.image), segments, drawing, ignored)


def read_annotations(
    root: Path, label_folder: str | None, problems: list[str], progress: Progress = silent, all_annotated: bool = True
) -> list[Annotation]:
    """Read every case, and add to `problems` what is wrong with each, so that one pass lists them all."""
    cases, scheme = list_cases(root, label_folder, problems, all_annotated), LabelScheme.read(root)

    def attempt(files: CaseFiles) -> Annotation | str:
        try:
            return read_annotation(files, scheme)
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
    named = with_common_names([each.drawing for each in annotations], problems)
    return [replace(each, drawing=drawing) for each, drawing in zip(annotations, named, strict=True)]
