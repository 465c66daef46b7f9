"""Segmenting one scan."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .appearance.intensity import looks_calibrated
from .errors import GraphSegError
from .fitting.regions import reconcile
from .fitting.scan_fit import ScanFit
from .geometry.image import Array, Image
from .geometry.scan import Scan
from .io.files import PathLike
from .io.images import ScanLike, read_scan
from .io.markups import read_points
from .model import Model, load_model
from .progress import Progress, share, silent, span
from .result import Result
from .templates import TemplateFit

PinsLike = PathLike | Mapping[str, ArrayLike] | Iterable[ArrayLike | tuple[str, ArrayLike]]


def _check_suits(scan: Scan, model: Model) -> None:
    if scan.image.ndim != model.anatomy.ndim and model.anatomy.locator is None:
        raise GraphSegError(
            f"The scan is {scan.image.ndim}D, but the model was trained on {model.anatomy.ndim}D images."
        )
    window = model.anatomy.parts[0].grey.window
    if (
        window is not None
        and window[0] < 0
        and (scan.modality not in ("", "CT", "OT") or not looks_calibrated(scan.image))
    ):
        cause = (
            f"its modality is {scan.modality}"
            if scan.modality not in ("", "CT", "OT")
            else "it has no values as low as fat or air"
        )
        raise GraphSegError(f"The model needs CT in Hounsfield units, but the scan is not: {cause}.")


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
        solver: str | None = None,
        series: int | None = None,
        start_slice: int | None = None,
        progress: Progress = silent,
    ) -> None:
        self.model = model if isinstance(model, Model) else load_model(model)
        progress(0, "reading")
        self.scan = read_scan(image, series)
        try:
            _check_suits(self.scan, self.model)
            anatomy, report = self.model.anatomy, span(progress, 0.1, 1)
            self.fit = (
                TemplateFit(anatomy, self.scan, start_slice)
                if anatomy.locator
                else ScanFit(anatomy, self.scan.image, solver, report)
            )
        except GraphSegError as error:
            raise GraphSegError(
                f"{image if isinstance(image, str | os.PathLike) else self.scan.name}: {error}"
            ) from None

    def result(self, pins: PinsLike = ()) -> Result:
        """Return the result with the border through `pins`: LPS points, by name if they have one, or a markups file."""
        fits = self.fit.pinned([(name, self._working(name, at)) for name, at in read_pins(pins)])
        result = Result(self.scan, self.model, reconcile(fits, self.scan.image.grid))
        if lost := [each.name for each in result.structures if each.field.array.max() <= 0]:
            raise GraphSegError(f"{self.scan.name}: No {lost[0]} was found.")
        return result

    @property
    def _graphs(self) -> ScanFit:
        if not isinstance(self.fit, ScanFit):
            raise GraphSegError("This needs a graph model, not a shape-loci template.")
        return self.fit

    def join(self, other: "Session") -> None:
        """Refit this scan and another of the same patient, under the same model, together."""
        self._graphs.join(other._graphs)

    def cost_map(self, landmark: str) -> Image:
        """Return the appearance cost of the named landmark around where it was found."""
        return self._graphs.cost_map(landmark)

    def _working(self, name: str, position: Array) -> Array:
        point = self.scan.from_lps(position)
        if not self.scan.image.grid.padded(1).contains(point):
            raise GraphSegError(
                f"The pin {name or np.round(position, 1).tolist()} lies outside the scan {self.scan.name}."
            )
        return point


def read_pins(pins: PinsLike) -> list[tuple[str, Array]]:
    """Return each pin's name, or "", and its 3D LPS position."""
    if isinstance(pins, str | os.PathLike):
        if not (placed := read_points(Path(pins))):
            raise GraphSegError(f"{pins} has no placed point to use as a pin.")
        return placed
    items: Iterable[Any] = pins.items() if isinstance(pins, Mapping) else pins
    named = [item if isinstance(item[0], str) else ("", item) for item in items]
    points = [(name, np.asarray(at, float)) for name, at in named]
    if any(at.shape not in ((2,), (3,)) or not np.isfinite(at).all() for _, at in points):
        raise GraphSegError("A pin is an LPS position: three numbers, or two on a 2D image.")
    return [(name, np.pad(at, (0, 3 - len(at)))) for name, at in points]


def segment(
    image: ScanLike,
    model: Model | PathLike | None = None,
    *,
    pins: PinsLike = (),
    solver: str | None = None,
    series: int | None = None,
    start_slice: int | None = None,
    progress: Progress = silent,
) -> Result:
    """Segment an image file, a DICOM folder or a SimpleITK image; without a model, its liver."""
    result = Session(image, model, solver=solver, series=series, start_slice=start_slice, progress=progress).result(
        pins
    )
    progress(1, "done")
    return result


def segment_pair(
    first: ScanLike, second: ScanLike, model: Model | PathLike | None = None, *, progress: Progress = silent
) -> tuple[Result, Result]:
    """Segment two scans of one patient jointly, to measure the change between them."""
    model = model if isinstance(model, Model) else load_model(model)
    before, after = (Session(image, model, progress=share(progress, k, 3)) for k, image in enumerate((first, second)))
    progress(2 / 3, "fitting both together")
    before.join(after)
    return before.result(), after.result()


def size_changes(first: Result, second: Result) -> list[dict[str, Any]]:
    """Return the sizes of each structure that both results have, in ml or in 2D mm^2, and the change."""
    unit, scale = ("ml", 1000) if first.scan.image.ndim == 3 else ("mm2", 1)
    return [
        {
            "structure": a.name,
            f"first_{unit}": a.size / scale,
            f"second_{unit}": b.size / scale,
            f"change_{unit}": (b.size - a.size) / scale,
            "change_percent": 100 * (b.size / a.size - 1),
            "partial": a.partial or b.partial,
        }
        for a in first.structures
        for b in second.structures
        if a.label == b.label
    ]
