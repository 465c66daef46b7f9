"""The one interface through which an appearance model feeds the graph fit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from ..correspondence.registration import Anchors
from ..geometry.image import Array, Grid, Image
from ..geometry.mesh import Mesh
from ..shape.edges import ShapeModel
from .intensity import Source


class NotFoundError(Exception):
    """The scan shows nothing like the structure."""


@dataclass(frozen=True)
class Cue:
    """Log-odds, if there are any, that tell of a border when they are read so many voxels outside it."""

    odds: Image | None
    distance: float


class Evidence(Protocol):
    """What one scan says about where the landmarks are."""

    confidence: float
    """How clearly the scan shows the structure: about 1 for a training scan, and where a model cannot tell."""

    def locate(self, shape: ShapeModel, anchors: Anchors) -> Array:
        """Return a first (n, d) guess at the landmarks, from anywhere in the scan."""

    def costs(self, level: int, landmarks: Array, candidates: Array, which: Array) -> Array:
        """Return the (k, m) costs of the landmarks `which` at (k, m, d) `candidates`, given all `landmarks`."""


class PointEvidence(Evidence, Protocol):
    def mismatch(self, landmarks: Array, energies: Array) -> Array:
        """Return the log of how poorly the image supports each of the `landmarks`, which have these `energies`."""


class RegionEvidence(Evidence, Protocol):
    scan: Source
    plausibility: float
    """How well the structures that were found in this pose form a body, from 0 to 1."""

    def revised(self, guess: Image, impose: Callable[[Image], Image]) -> "RegionEvidence":
        """Return the evidence on a window of the scan, from the log-odds `guess`; `impose` adds what is certain."""

    def reconsidered(self, guess: Image, claim: Array, impose: Callable[[Image], Image], runs: int) -> Image:
        """Return the log-odds of `guess` after so many corrections by the image; `impose` adds what is certain.

        `claim` is 1 where the user has just added to the region, and -1 where they have removed from it.
        """

    def cues(self) -> list[Cue]:
        """Return what, besides the image, tells whether the border can be trusted."""

    def finished(self, field: Image) -> Image:
        """Return the log-odds with the border of `field` decided voxel by voxel."""

    def fused_with(self, other: Any, warp: Callable[[Image, Grid], Array]) -> "RegionEvidence":
        """Return the evidence fused with that of another scan of the patient, whose images `warp` brings here."""

    def narrow_band(self, mesh: Mesh) -> Image:
        """Return the log-odds of being inside, decided voxel by voxel near the fitted `mesh`."""
