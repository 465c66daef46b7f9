"""A scan as the library works on it: 3D, or 2D with its place in 3D."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from .filters import resample
from .image import Array, Grid, Image, affine_from, thinned, transform
from .padding import Padding


def plane_embedding(grid: Grid) -> Array:
    """Return the (4, d + 1) affine from working coordinates to 3D LPS.

    A single slice of a volume gets orthonormal axes that run right and down as radiologists view it.
    """
    if grid.ndim == 2:
        return np.eye(4)[:, [0, 1, 3]]
    if min(grid.shape) > 1:
        return np.eye(4)
    normal = np.cross(*np.delete(grid.affine[:3, :3], int(np.argmin(grid.shape)), 1).T)
    normal /= np.linalg.norm(normal)
    axes = np.delete(np.diag([1.0, 1.0, -1.0]), np.abs(normal).argmax(), 1)
    basis, signs = np.linalg.qr(axes - np.outer(normal, normal @ axes))
    embedding = np.eye(4)[:, [0, 1, 3]]
    embedding[:3] = np.c_[basis * np.sign(np.diag(signs)), normal * (normal @ grid.affine[:3, 3])]
    return embedding


@dataclass(frozen=True, eq=False)
class Scan:
    """The `image` to work on, and the input's own `grid` that results return to.

    The (4, d + 1) `embedding` maps the image's working coordinates to 3D LPS, where Slicer shows the input.
    """

    name: str
    image: Image
    grid: Grid
    embedding: Array
    modality: str = ""
    notes: tuple[str, ...] = ()
    """What the reader had to assume or make up; each is a reason for review."""
    acquired: Array | None = None
    """If slices were interpolated, the places of the real ones along the first array axis."""
    is_picture: bool = False
    """Whether its working coordinates are the pixels of the upright picture, whatever its dots per inch."""
    header: object = None
    """What a file format needs to write labels that overlay this input in every program."""
    frames: tuple[tuple[Path, int], ...] = field(default=(), repr=False)
    """For DICOM, each real slice's file and its frame there."""
    x_first: bool = False
    """Whether the user's own array is indexed [i, j, k], as nibabel's are."""

    @classmethod
    def of(cls, name: str, stored: Image, modality: str = "") -> "Scan":
        """Wrap an image as it was stored, flattening a volume of one slice."""
        embedding = plane_embedding(stored.grid)
        if stored.ndim == 2 or min(stored.array.shape) > 1:
            return cls(name, stored, stored.grid, embedding, modality)
        thin, basis = int(np.argmin(stored.array.shape)), embedding[:3, :2]
        affine = affine_from(basis.T @ np.delete(stored.affine[:3, :3], thin, 1), stored.affine[:3, 3] @ basis)
        return cls(name, Image(stored.array.squeeze(thin), affine), stored.grid, embedding, modality)

    @classmethod
    def blank(cls, grid: Grid) -> "Scan":
        """Return a scan that has a grid and no voxels to speak of."""
        return cls.of("", Image(np.broadcast_to(np.uint8(0), grid.shape), grid.affine))

    def without_voxels(self) -> "Scan":
        return replace(self, image=self.image.with_array(np.broadcast_to(np.uint8(0), self.image.array.shape)))

    def reframed(self, affine: Array) -> "Scan":
        """Return the scan with `affine` applied to its working coordinates; it stays where it is in LPS."""
        return replace(self, image=self.image.moved(affine), embedding=self.embedding @ np.linalg.inv(affine))

    @cached_property
    def digest(self) -> str:
        """Identifies the voxels without revealing them, so that a result can say that its case was trained on."""
        voxels = thinned(self.image.canonical().array, 20_000).astype(np.float32)
        return hashlib.sha256(voxels.tobytes()).hexdigest()[:12]

    @cached_property
    def padding(self) -> Padding:
        return Padding(self.image)

    def in_space(self, image: Image) -> Image:
        """Return an image in working coordinates as a 3D one in LPS: a 2D image becomes one slice."""
        if image.ndim == 3:
            return image
        in_plane = self.embedding @ image.affine
        normal = np.cross(in_plane[:3, 1], in_plane[:3, 0])
        return Image(image.array[None], np.c_[np.r_[normal / np.linalg.norm(normal), 0], in_plane])

    def from_space(self, mask: Image) -> Image:
        """Return a 3D LPS mask in working coordinates; for a 2D scan, on the scan's pixels."""
        if self.image.ndim == 3:
            return mask
        return self.image.with_array(resample(mask.padded(1), self.in_space(self.image).grid)[0] > 0.5)

    def to_lps(self, points: Array) -> Array:
        """Return working (..., d) points as 3D LPS."""
        return transform(self.embedding, points)

    def from_lps(self, points: Array) -> Array:
        """Return (..., 3) LPS points in working coordinates."""
        return (points - self.embedding[:3, -1]) @ np.linalg.pinv(self.embedding[:3, :-1]).T
