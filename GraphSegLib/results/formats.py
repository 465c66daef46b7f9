"""The formats that a result can be written in. The command line lists them from here, so this imports no NumPy."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from ..errors import UsageError
from ..io.files import PathLike

FORMATS = {
    "labels": {"nrrd": "labels.seg.nrrd", "nifti": "labels.nii.gz", "dicom-seg": "labels.dcm"},
    "surface": {name: f"surface.{name}" for name in ("vtp", "stl", "obj", "ply")},
}
"""For each kind of output, the file that each format gives; the first is the default."""
MEASUREMENTS = ("cardiothoracic-ratio", "joint-gap")
"""Those on radiographs."""
SUBDIVISIONS = ("couinaud",)
"""The bundled ones."""
PRINTABLE_FILE = "printable.html"


@dataclass(frozen=True)
class Formats:
    """What is written of a result, and how."""

    labels: str = "nrrd"
    surface: str = "vtp"
    measure: str | PathLike | None = None
    """A measurement to add to the report, with its lines as markups; or a subdivision, by its name or its file."""
    resect: str | Collection[int] | None = None
    """An operation of the subdivision, or the values of the parts to remove. It implies Couinaud's by default."""
    tumour: PathLike | None = None
    report: bool = False
    """Whether to write the page for printing."""

    def __post_init__(self) -> None:
        for kind, files in FORMATS.items():
            if getattr(self, kind) not in files:
                raise UsageError(
                    f"There is no format {getattr(self, kind)!r} for {kind}; choose from {', '.join(files)}."
                )
        if self.measure not in (None, *MEASUREMENTS, *SUBDIVISIONS) and not str(self.measure).lower().endswith(".gsm"):
            choices = ", ".join([*SUBDIVISIONS, *MEASUREMENTS])
            raise UsageError(f"There is no measurement {self.measure!r}; choose from {choices}, or name a .gsm file.")
        if self.resect is not None and self.measure in MEASUREMENTS:
            raise UsageError(f"--resect does not apply to --measure {self.measure}.")
        if self.tumour is not None and self.resect is None:
            raise UsageError("--tumour applies to a resection; plan one with --resect.")

    @property
    def subdivision(self) -> str | PathLike | None:
        return (
            None if self.measure in MEASUREMENTS else self.measure or (None if self.resect is None else SUBDIVISIONS[0])
        )

    @property
    def inputs(self) -> list[Path]:
        """The files that these options name."""
        return [Path(each) for each in (self.subdivision, self.tumour) if each and each not in SUBDIVISIONS]

    def file(self, kind: str) -> str:
        return FORMATS[kind][getattr(self, kind)]
