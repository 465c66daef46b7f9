"""Segmenting one scan."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..appearance.intensity import looks_calibrated
from ..errors import GraphSegError, UsageError
from ..geometry.image import Image, thinned
from ..geometry.scan import Scan
from ..graph.fit.graph_fit import GraphFit
from ..graph.model import GraphModel
from ..io.files import PathLike
from ..io.images import ScanLike, read_scan
from ..io.markups import read_points
from ..loci.fit import LociFit
from ..method.interface import Fit, FitOptions, Pin, PinKind
from ..model.model import Model, as_model
from ..progress import Progress, silent, span
from ..results.result import Result

type PinsLike = PathLike | Mapping[str, ArrayLike] | Iterable[Pin | ArrayLike | tuple[str, ArrayLike]]


def _check_hounsfield(scan: Scan, model: Model) -> None:
    window = model.method.grey.window
    if window is None or window[0] >= 0:
        return
    needs = "The model needs CT in Hounsfield units, but the scan is not"
    if scan.modality not in ("", "CT", "OT"):
        raise GraphSegError(f"{needs}: its modality is {scan.modality}.")
    if not looks_calibrated(scan.padding):
        raise GraphSegError(f"{needs}: apart from any padding, it has no values as low as fat or air.")


def _check_not_blank(scan: Scan) -> None:
    if np.ptp(thinned(scan.image.array)) == 0 and np.ptp(scan.image.array) == 0:
        raise GraphSegError("The scan is blank: all of its voxels have one value.")


class Session:
    """One scan with its features kept warm, so that it can be refitted through pins quickly.

    >>> session = Session("scan.nii.gz")
    >>> corrected = session.result([(-20.5, 31.0, 140.2)])
    """

    def __init__(
        self,
        image: ScanLike,
        model: Model | PathLike | None = None,
        *,
        affine: ArrayLike | None = None,
        name: str | None = None,
        solver: str | None = None,
        series: int | None = None,
        start_slice: int | None = None,
        progress: Progress = silent,
    ) -> None:
        self.model, options = as_model(model), FitOptions(solver, start_slice)
        self.model.method.check_options(options, pinned=False)
        progress(0, "reading")
        self.scan = read_scan(image if affine is None else (np.asarray(image), np.asarray(affine)), series, name)
        method, report = self.model.method, span(progress, 0.1, 1)
        self.fit: Fit
        try:
            _check_hounsfield(self.scan, self.model)
            _check_not_blank(self.scan)
            if isinstance(method, GraphModel):
                self.fit = GraphFit(method, self.scan, options, report)
            else:
                self.fit = LociFit(method, self.scan, options, report)
        except GraphSegError as error:
            raise GraphSegError(
                f"{image if isinstance(image, str | os.PathLike) else self.scan.name}: {error}"
            ) from None

    def result(self, pins: PinsLike = (), *, inside: PinsLike = (), outside: PinsLike = ()) -> Result:
        """Return the result with the border through `pins`: LPS points, by name if they have one, or a markups file.

        The piece of tissue at each point `inside` is added to the structure, and that at each one `outside` removed.
        """
        given = [
            *read_pins(outside, self.scan, "outside"),
            *read_pins(inside, self.scan, "inside"),
            *read_pins(pins, self.scan),
        ]
        solution = self.fit.solution(list(map(self._working, given)))
        if lost := [each.region.name for each in solution.regions if each.field.array.max() <= 0]:
            raise GraphSegError(f"{self.scan.name}: No {lost[0]} was found.")
        return Result(self.scan, self.model, solution, given)

    @property
    def _graphs(self) -> GraphFit:
        if not isinstance(self.fit, GraphFit):
            raise UsageError("This needs a graph model, not a shape-loci template.")
        return self.fit

    def join(self, other: "Session") -> None:
        """Refit this scan and another of the same patient, under the same model, together."""
        self._graphs.join(other._graphs)

    def cost_map(self, landmark: str) -> Image:
        """Return the appearance cost of the named landmark around where it was found."""
        return self._graphs.cost_map(landmark)

    def _working(self, pin: Pin) -> Pin:
        point = self.scan.from_lps(pin.position)
        if not self.scan.image.grid.padded(1).contains(point):
            raise GraphSegError(
                f"The pin {pin.name or np.round(pin.position, 1).tolist()} lies outside the scan {self.scan.name}."
            )
        return replace(pin, position=point)


def read_pins(pins: PinsLike, scan: Scan | None = None, kind: PinKind = "border") -> list[Pin]:
    """Return pins for a `scan`, at 3D LPS positions."""
    if isinstance(pins, str | os.PathLike):
        if not (placed := read_points(Path(pins), scan)):
            raise GraphSegError(f"{pins} has no placed point to use as a pin.")
        return [Pin(name, at, kind) for name, at in placed]
    items: Iterable[Any] = pins.items() if isinstance(pins, Mapping) else pins
    pairs: list[Any] = [item if isinstance(item, Pin) or isinstance(item[0], str) else ("", item) for item in items]
    given = [item if isinstance(item, Pin) else Pin(item[0], item[1], kind) for item in pairs]
    points = [np.asarray(pin.position, float) for pin in given]
    lengths = ((3,),) if scan is not None and scan.image.ndim == 3 else ((2,), (3,))
    if any(at.shape not in lengths or not np.isfinite(at).all() for at in points):
        raise GraphSegError("A pin is an LPS position: three numbers, or two on a 2D image.")
    return [replace(pin, position=np.pad(at, (0, 3 - len(at)))) for pin, at in zip(given, points, strict=True)]


def segment(
    image: ScanLike,
    model: Model | PathLike | None = None,
    *,
    affine: ArrayLike | None = None,
    name: str | None = None,
    pins: PinsLike = (),
    inside: PinsLike = (),
    outside: PinsLike = (),
    solver: str | None = None,
    series: int | None = None,
    start_slice: int | None = None,
    progress: Progress = silent,
) -> Result:
    """Segment an image file, a DICOM folder, or a SimpleITK or nibabel image; without a model, its liver.

    A NumPy array needs the `affine` from its indices to RAS mm, as in nibabel. `name` is that of the result's folder.
    """
    session = Session(
        image, model, affine=affine, name=name, solver=solver, series=series, start_slice=start_slice, progress=progress
    )
    result = session.result(pins, inside=inside, outside=outside)
    progress(1, "done")
    return result
