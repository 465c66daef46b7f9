"""Cases in memory. They are written to a temporary dataset, so that they get the same checks as any other."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import GraphSegError
from ..geometry.drawing import Drawing
from ..geometry.image import Image
from ..geometry.scan import Scan
from ..io.images import ScanLike, read_scan, write_image
from ..io.markups import write_drawing


@dataclass(frozen=True)
class Case:
    """An `image`, with a label map, named LPS `points`, or both.

    Arrays take the `affine` from their indices to RAS mm; an array of labels without one lies on the image's voxels.
    """

    image: ScanLike
    labels: ScanLike | None = None
    affine: ArrayLike | None = None
    points: Mapping[str, ArrayLike] | None = None
    name: str | None = None


def is_in_memory(dataset: Any) -> bool:
    return (
        isinstance(dataset, Sequence)
        and not isinstance(dataset, str)
        and any(not isinstance(each, str | os.PathLike) for each in dataset)
    )


def _write(case: Case, name: str, root: Path) -> None:
    def scan_of(source: Any) -> Scan:
        return read_scan(
            (source, np.asarray(case.affine)) if isinstance(source, np.ndarray) and case.affine is not None else source,
            name=name,
        )

    def as_stored(scan: Scan) -> Image:
        return Image(scan.image.array.reshape(scan.grid.shape), scan.grid.affine)

    image = as_stored(scan := scan_of(case.image))
    if (path := root / "images" / f"{name}.nrrd").exists():
        raise GraphSegError(f"Two cases have the name {name!r}.")
    write_image(path, image)
    if isinstance(case.labels, np.ndarray):
        values = case.labels.T if scan.x_first else case.labels
        if values.squeeze().shape != scan.image.array.shape:
            raise GraphSegError(f"The labels of {name} have the shape {case.labels.shape}, which is not their image's.")
        write_image(root / "labels" / path.name, image.with_array(values.reshape(image.array.shape).astype(np.float32)))
    elif case.labels is not None:
        write_image(root / "labels" / path.name, as_stored(scan_of(case.labels)))
    if case.points:
        points = {key: np.r_[np.asarray(at, float), 0][:3] for key, at in case.points.items()}
        write_drawing(root / "landmarks" / f"{name}.mrk.json", Drawing(points))


@contextmanager
def as_dataset(cases: Sequence[Any]) -> Iterator[Path]:
    """Yield a folder of the cases; each is a Case, or its fields as a tuple or a dict."""
    with tempfile.TemporaryDirectory(prefix="graphseg-") as folder:
        try:
            for number, given in enumerate(cases, 1):
                if not isinstance(given, Case | Mapping | tuple | list):
                    raise GraphSegError("Give each case as (image, labels), (array, labels, affine) or a Case.")
                case = (
                    given if isinstance(given, Case) else Case(**given) if isinstance(given, Mapping) else Case(*given)
                )
                _write(case, case.name or f"case-{number:03}", Path(folder))
            yield Path(folder)
        except GraphSegError as error:
            raise type(error)(
                str(error).replace(os.path.join(folder, ""), "").replace(folder, "The list of cases")
            ) from None
