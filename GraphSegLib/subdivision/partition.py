"""One patient's boundaries between parts. Each is a quadric, so it is as smooth as a plane and quick to move."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from ..errors import GraphSegError
from ..geometry.image import Array, Grid, transform
from ..progress import threaded
from .scheme import Scheme

ROWS, COLUMNS = np.triu_indices(4)
DEGREES = (ROWS < 3).astype(int) + (COLUMNS < 3)
# By degree, how freely a boundary changes to pass through points: it shifts, then tilts, and only then bends.
MOVING_VARIANCES = np.array([1e3, 1.0, 1e-2])[DEGREES]
FITTING_ROUNDS, HANDLE_SPREAD, SLAB = 8, 1.0, 8


def _terms(points: Array) -> Array:
    """Return the (n, 10) monomials of (n, 3) points, up to the second degree."""
    extended = np.c_[points, np.ones(len(points))]
    return extended[:, ROWS] * extended[:, COLUMNS]


def _matrix(coefficients: Array) -> Array:
    matrix = np.zeros((4, 4))
    matrix[ROWS, COLUMNS] = coefficients / 2
    return matrix + matrix.T


def fit_quadric(points: Array, first: Array, second: Array, stiffness: float) -> Array:
    """Return the quadric between two classes with these probabilities at (n, 3) points: about its signed distance."""
    terms, weights = _terms(points), (first + second) / (first + second).sum()
    ridge, coefficients = np.diag(np.array([1e-8, 1e-6, stiffness])[DEGREES]), np.zeros(len(DEGREES))
    targets = first / (first + second + 1e-12)
    for _ in range(FITTING_ROUNDS):
        chances = expit(terms @ coefficients)
        hessian = terms.T * (weights * chances * (1 - chances)) @ terms + ridge
        coefficients -= np.linalg.solve(hessian, terms.T @ (weights * (chances - targets)) + ridge @ coefficients)
    slopes = np.linalg.norm(2 * np.c_[points, np.ones(len(points))] @ _matrix(coefficients)[:, :3], axis=1)
    return coefficients / (np.average(slopes, weights=weights * chances * (1 - chances) + 1e-30) + 1e-12)


def quadric_on(matrix: Array, grid: Grid) -> Array:
    """Return x' M x at each voxel, for its LPS position x with a fourth coordinate of 1."""
    form = grid.affine.T @ matrix @ grid.affine
    k, j, i = (index.astype(float) for index in np.ogrid[tuple(map(slice, grid.shape))])
    rows = (
        (form[0, 0] * k + 2 * form[0, 1] * j + 2 * form[0, 3]) * k + (form[1, 1] * j + 2 * form[1, 3]) * j + form[3, 3]
    )
    # Along a row it is a parabola, so one matrix product gives every voxel.
    factors = np.concatenate(
        np.broadcast_arrays(rows, 2 * (form[0, 2] * k + form[1, 2] * j + form[2, 3]), form[2, 2]), -1
    )
    return (
        factors.reshape(-1, 3).astype(np.float32) @ (i.reshape(1, -1) ** [[0], [1], [2]]).astype(np.float32)
    ).reshape(grid.shape)


@dataclass(frozen=True)
class Partition:
    """The (b, 10) `coefficients` of the scheme's boundaries, which are positive on their first sides.

    They apply in a frame, of the structure's size and place, that the affine `to_frame` maps LPS to. The (n, 3)
    `samples` there fill the structure.
    """

    scheme: Scheme
    to_frame: Array
    coefficients: Array
    samples: Array

    def _distance(self, number: int, grid: Grid) -> Array:
        """Return about how many mm each voxel lies on a boundary's first side."""
        scale = abs(np.linalg.det(self.to_frame)) ** (-1 / 3)
        return quadric_on(scale * self.to_frame.T @ _matrix(self.coefficients[number]) @ self.to_frame, grid)

    def _descend(self, labels: Array, sides: list[Array]) -> Array:
        """Turn an array that is 1 inside the structure into the parts' values, given each boundary's second side."""
        labels *= labels.dtype.type(min(self.scheme.values))
        for boundary, side in zip(self.scheme.boundaries, sides, strict=True):
            # The least value of a side stands for all of its parts, until a later boundary divides it.
            first, second = min(boundary.first), min(boundary.second)
            moving = (labels == min(first, second)) & (side if second > first else ~side)
            labels += moving * labels.dtype.type(abs(second - first))
        return labels

    def labels(self, inside: Array, grid: Grid) -> Array:
        """Return the parts' values for the voxels of `grid` that are `inside`, and 0 for the others."""
        labels = inside.astype(np.min_scalar_type(max(self.scheme.values)))

        def fill(start: int) -> None:
            slab = labels[start : start + SLAB]
            window = grid.window((slice(start, start + len(slab)), *map(slice, (0, 0), slab.shape[1:])))
            self._descend(slab, [self._distance(number, window) < 0 for number in range(len(self.coefficients))])

        list(threaded(fill, range(0, len(labels), SLAB)))
        return labels

    def depth(self, values: Collection[int], grid: Grid, among: Collection[int] = ()) -> Array | float:
        """Return about how many mm the voxels lie within the parts `values`, as far as the boundaries say."""
        among = set(among or self.scheme.values)
        if among <= set(values) or not among & set(values):
            return np.inf if among <= set(values) else -np.inf
        number, boundary = next(
            each for each in enumerate(self.scheme.boundaries) if {*each[1].first, *each[1].second} == among
        )
        distance, (first, second) = (
            self._distance(number, grid),
            (self.depth(values, grid, side) for side in (boundary.first, boundary.second)),
        )
        # The last term joins the two sides where both are wanted.
        return np.maximum(
            np.maximum(np.minimum(distance, first), np.minimum(-distance, second)), np.minimum(first, second)
        )

    def _number(self, name: str) -> int:
        if name not in (names := [each.name for each in self.scheme.boundaries]):
            raise GraphSegError(f"There is no boundary {name!r}; choose from {', '.join(map(repr, names))}.")
        return names.index(name)

    def through(self, points: Mapping[str, Array]) -> "Partition":
        """Return the partition with each named boundary moved, as little as it can be, through (k, 3) LPS points."""
        coefficients = self.coefficients.copy()
        for name, positions in points.items():
            terms, own = (
                _terms(transform(self.to_frame, np.reshape(positions, (-1, 3)))),
                coefficients[self._number(name)],
            )
            covariances = terms * MOVING_VARIANCES @ terms.T + 1e-6 * np.eye(len(terms))
            own -= MOVING_VARIANCES * (terms.T @ np.linalg.solve(covariances, terms @ own))
        return replace(self, coefficients=coefficients)

    def handles(self, name: str) -> Array:
        """Return three LPS points on a boundary to drag it by: its middle, and two that lie apart from that."""
        number, distances = self._number(name), self.coefficients @ _terms(self.samples).T
        boundary, values = (
            self.scheme.boundaries[number],
            self._descend(np.ones(len(self.samples), int), list(distances < 0)),
        )
        weights = (np.isin(values, boundary.first + boundary.second) + 1e-9) / (1e-4 + distances[number] ** 2) ** 2
        spreads, axes = np.linalg.eigh(np.cov(self.samples.T, aweights=weights))
        offsets = HANDLE_SPREAD * np.vstack([np.zeros(3), (axes * np.sqrt(spreads)).T[:0:-1]])
        wanted = np.average(self.samples, 0, weights) + offsets
        # A bent boundary may miss its own middle, so start from the nearest samples that lie on it.
        near = self.samples[np.argsort(-weights)[: max(np.count_nonzero(weights > weights.max() / 100), 3)]]
        points = near[np.linalg.norm(wanted[:, None] - near, axis=-1).argmin(1)]
        for _ in range(FITTING_ROUNDS):
            slopes = 2 * np.c_[points, np.ones(3)] @ _matrix(self.coefficients[number])[:, :3]
            points = (
                points - slopes * (_terms(points) @ self.coefficients[number] / ((slopes**2).sum(1) + 1e-12))[:, None]
            )
        return transform(np.linalg.inv(self.to_frame), points)
