"""Segmenting one scan."""

import os

from .appearance.intensity import looks_calibrated
from .errors import GraphSegError
from .fitting.fit import fit
from .fitting.regions import reconcile
from .geometry.scan import Scan
from .io.files import PathLike
from .io.images import ScanLike, read_scan
from .model import Model, load_model
from .progress import Progress, silent, span
from .result import Result


def _check_suits(scan: Scan, model: Model) -> None:
    if scan.image.ndim != model.anatomy.ndim:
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


def segment(
    image: ScanLike,
    model: Model | PathLike | None = None,
    *,
    solver: str | None = None,
    series: int | None = None,
    progress: Progress = silent,
) -> Result:
    """Segment an image file, a DICOM folder or a SimpleITK image; without a model, its liver."""
    model = model if isinstance(model, Model) else load_model(model)
    progress(0, "reading")
    scan = read_scan(image, series)
    try:
        _check_suits(scan, model)
        fits = reconcile(fit(model.anatomy, scan.image, solver, span(progress, 0.1, 1)), scan.image.grid)
        result = Result(scan, model, fits)
        if lost := [each.name for each in result.structures if not each.mask.array.any()]:
            raise GraphSegError(f"No {lost[0]} was found.")
    except GraphSegError as error:
        raise GraphSegError(f"{image if isinstance(image, str | os.PathLike) else scan.name}: {error}") from None
    progress(1, "done")
    return result
