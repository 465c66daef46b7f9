"""Filters along an array's axes as products with band matrices. BLAS beats a separable filter many times over."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from .image import Array

# The band is multiplied so many rows at a time; or in larger blocks, if those would hold fewer values than this.
BLOCK_ROWS, BLOCK_VALUES = 16, 2**13


@dataclass(frozen=True)
class BandMatrix:
    """Each row of `values` is zero except in the columns from its entry in `starts` to that in `stops`."""

    values: Array
    starts: list[int]
    stops: list[int]

    def along(self, array: Array, axis: int) -> Array:
        source, count = array.reshape(math.prod(array.shape[:axis]), array.shape[axis], -1), len(self.values)
        product = np.empty((len(source), count, source.shape[2]), np.float32)
        rows = BLOCK_ROWS * (BLOCK_VALUES * count // (BLOCK_ROWS * product.size) + 1)
        for start in range(0, count, rows):
            here = slice(start, start + rows)
            there = slice(min(self.starts[here]), max(self.stops[here]))
            if source.shape[2] == 1:
                np.matmul(source[:, there, 0], self.values[here, there].T, out=product[:, here, 0])
            else:
                np.matmul(self.values[here, there], source[:, there], out=product[:, here])
        return product.reshape(*array.shape[:axis], count, *array.shape[axis + 1 :])


def along_axes(array: Array, matrices: Sequence[BandMatrix | None]) -> Array:
    """Multiply each axis by its matrix, those that shrink first."""
    given = {axis: matrix for axis, matrix in enumerate(matrices) if matrix is not None}
    for axis in sorted(given, key=lambda axis: (len(given[axis].values) / array.shape[axis], -axis)):
        array = given[axis].along(array, axis)
    return array


@lru_cache(maxsize=256)
def _gaussian_kernel(sigma: float, order: int) -> Array:
    reach = int(4 * sigma + 0.5)
    return ndimage.gaussian_filter1d(np.float32(np.arange(-reach, reach + 1) == 0), sigma, 0, order, mode="constant")


@lru_cache(maxsize=256)
def gaussian_matrix(length: int, sigma: float, order: int) -> BandMatrix:
    """Return the filter as a matrix. The weights of places beyond an end go to the voxel at that end."""
    kernel, zeros = _gaussian_kernel(sigma, order), np.zeros(length - 1, np.float32)
    reach = len(kernel) // 2
    rows = sliding_window_view(np.concatenate([zeros, kernel[::-1], zeros]), length + 2 * reach)[::-1]
    matrix, places = rows[:, reach : reach + length].copy(), np.arange(length)
    matrix[:reach, 0] += rows[:reach, :reach].sum(1)
    matrix[::-1][:reach, -1] += rows[::-1][:reach, reach + length :].sum(1)
    return BandMatrix(matrix, np.maximum(places - reach, 0).tolist(), (places + reach + 1).tolist())


def interpolation_matrix(positions: Array, length: int) -> BandMatrix:
    below, fractions = np.divmod(np.clip(positions, 0, length - 1), 1)
    matrix, rows, columns = np.zeros((len(positions), length), np.float32), np.arange(len(positions)), below.astype(int)
    matrix[rows, np.minimum(columns + 1, length - 1)] = fractions
    matrix[rows, columns] = 1 - fractions
    return BandMatrix(matrix, columns.tolist(), (columns + 2).tolist())
