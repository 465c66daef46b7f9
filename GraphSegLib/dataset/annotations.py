"""Reading and checking what is marked on each case."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..errors import GraphSegError
from ..geometry import masks
from ..geometry.drawing import Drawing
from ..geometry.image import Array, Grid, Image, unit
from ..geometry.isosurface import rasterise
from ..geometry.mesh import polygon
from ..geometry.scan import Scan
from ..io.images import read_scan
from ..io.labels import Segment, read_labels
from ..io.markups import read_drawing
from ..progress import Progress, silent, threaded
from .case_files import CaseFiles, LabelFiles, Marks
from .label_scheme import LabelScheme
from .layout import DatasetLayout
from .point_names import with_common_names

THUMBNAIL_STEPS = 24
MAX_MASK_FILES = 20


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


def case_segments(files: LabelFiles, scan: Scan, values: Mapping[str, int]) -> list[Segment]:
    """Read a case's label map, and its masks, which take their structures' names and `values`."""
    segments = []
    for name, path in files.items():
        found = checked_segments(path, scan)
        if name and len(found) > 1:
            raise GraphSegError(f"{path} is taken for the mask of {name!r}, but it has {len(found)} labels.")
        segments += [replace(each, value=values[name], name=name) for each in found] if name else found
    return segments


def mask_values(cases: Iterable[LabelFiles]) -> dict[str, int]:
    """Number the structures that have mask files, in the order of their names."""
    return {name: value for value, name in enumerate(sorted({name for each in cases for name in each} - {""}), 1)}


def working_drawing(path: Path, scan: Scan, case: str | None = None) -> Drawing:
    """Read marks into the scan's working coordinates, with their curves as straight steps."""
    drawing = read_drawing(path, scan, case)
    # Some tools save a point that was never placed as the origin.
    points = {name: point for name, point in drawing.points.items() if point.any()}
    return Drawing(points, {name: curve.polyline() for name, curve in drawing.curves.items()}).mapped(scan.from_lps)


def _checked_drawing(marks: Marks, scan: Scan) -> Drawing:
    path = f"{marks.path}, for {marks.entry}," if marks.entry else marks.path
    drawing, near = (
        working_drawing(marks.path, scan, marks.entry),
        scan.image.grid.padded(np.array(scan.image.grid.shape) // 20),
    )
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


def read_annotation(files: CaseFiles, scheme: LabelScheme, values: Mapping[str, int]) -> Annotation:
    scan = read_scan(files.image)
    if scan.image.array.min() == scan.image.array.max():
        raise GraphSegError(f"{files.image} is blank: all of its voxels have one value.")
    segments, ignored = scheme.apply(case_segments(files.labels, scan, values))
    if files.labels and not segments:
        raise GraphSegError(f"{files.annotations[0]} is empty: it has no labelled voxel.")
    drawing = Drawing() if files.marks is None else _checked_drawing(files.marks, scan)
    if files.marks and not files.labels and scan.image.ndim == 2:
        segments, drawing = filled_curves(drawing, scan.image.grid, files.marks.path)
    segments = [replace(each, mask=masks.PackedMask(each.mask)) for each in segments]
    return Annotation(files, scan.without_voxels(), scan.digest, _thumbnail(scan.image), segments, drawing, ignored)


def read_annotations(
    layout: DatasetLayout,
    problems: list[str],
    progress: Progress = silent,
    all_annotated: bool = True,
    wanted: Sequence[str] = (),
) -> list[Annotation]:
    """Read every case, and add to `problems` what is wrong with each, so that one pass lists them all.

    Of very many mask files, only those of the structures that are `wanted`, by name or by value, are read.
    """
    cases, scheme = layout.cases(problems, all_annotated), LabelScheme.read(layout.root)
    values, asked = (
        mask_values(each.labels for each in cases),
        {each.partition("=")[0].strip().casefold() for each in wanted},
    )
    if len(values) > MAX_MASK_FILES and (
        kept := {name for name, k in values.items() if {name.casefold(), str(k)} & asked}
    ):
        cases = [
            replace(each, labels={name: each.labels[name] for name in each.labels if name in kept}) for each in cases
        ]

    def attempt(files: CaseFiles) -> Annotation | str:
        try:
            return read_annotation(files, scheme, values)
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
