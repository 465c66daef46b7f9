"""The formats that a result can be written in. The command line lists them from here, so this imports no NumPy."""

from dataclasses import dataclass

from ..errors import UsageError

FORMATS = {
    "labels": {"nrrd": "labels.seg.nrrd", "nifti": "labels.nii.gz"},
    "surface": {name: f"surface.{name}" for name in ("vtp", "stl", "obj", "ply")},
}
"""For each kind of output, the file that each format gives; the first is the default."""
MEASUREMENTS = ("cardiothoracic-ratio", "joint-gap")


@dataclass(frozen=True)
class Formats:
    labels: str = "nrrd"
    surface: str = "vtp"
    measure: str | None = None
    """A measurement to add to the report, with its lines as markups."""

    def __post_init__(self) -> None:
        for kind, files in FORMATS.items():
            if getattr(self, kind) not in files:
                raise UsageError(
                    f"There is no format {getattr(self, kind)!r} for {kind}; choose from {', '.join(files)}."
                )
        if self.measure not in (None, *MEASUREMENTS):
            raise UsageError(f"There is no measurement {self.measure!r}; choose from {', '.join(MEASUREMENTS)}.")

    def file(self, kind: str) -> str:
        return FORMATS[kind][getattr(self, kind)]
