"""Graphs on n landmarks, held as (t, 2) arrays of landmark numbers."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from .image import Array


def unique_edges(pairs: Array) -> Array:
    """Return each pair once, the lower number first."""
    ordered = np.sort(np.asarray(pairs, np.int64).reshape(-1, 2), axis=1)
    base = int(ordered.max(initial=0)) + 1
    return np.transpose(np.divmod(np.unique(ordered[:, 0] * base + ordered[:, 1]), base))


def adjacency(edges: Array, count: int) -> sparse.csr_array:
    rows, columns = np.r_[edges[:, 0], edges[:, 1]], np.r_[edges[:, 1], edges[:, 0]]
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(count, count))


def laplacian(edges: Array, count: int) -> sparse.csr_array:
    """Return the graph's (count, count) Laplacian matrix."""
    return sparse.csr_array(csgraph.laplacian(adjacency(edges, count)))


def neighbour_mean(edges: Array, count: int) -> sparse.csr_array:
    """Return the matrix that averages each landmark's neighbours."""
    joined = adjacency(edges, count)
    return sparse.diags_array(1 / np.maximum(joined.sum(1), 1)) @ joined


def components(edges: Array, count: int) -> Array:
    """Number each landmark by its connected component."""
    return csgraph.connected_components(adjacency(edges, count), directed=False)[1]


def tree_weights(edges: Array, count: int) -> Array:
    """Return each edge's weight (n - 1) / t, counted within its connected component (Eq. 3.37)."""
    labels = components(edges, count)
    owners = labels[edges[:, 0]]
    return (np.bincount(labels)[owners] - 1) / np.bincount(owners)[owners]


def triangles_of(edges: Array, count: int) -> Array:
    """Return every three mutually joined landmarks, (c, 3)."""
    joined = adjacency(edges, count)
    ordered = np.sort(edges, axis=1)
    rows, third = (joined[ordered[:, 0]] * joined[ordered[:, 1]]).nonzero()
    return np.c_[ordered[rows], third][third > ordered[rows, 1]]


def chain(count: int, closed: bool = False) -> Array:
    """Join the landmarks in order: an open or a closed contour (Eqs. 4.26, 4.29)."""
    starts = np.arange(count if closed and count > 2 else count - 1)
    return np.c_[starts, (starts + 1) % count]


def spanning_tree(costs: Array) -> Array:
    """Return the tree of least total cost; `costs` is (n, n), and infinite where no edge may be."""
    allowed = np.isfinite(costs)
    positive = np.where(allowed, costs - costs[allowed].min(initial=0) + 1, 0)
    return unique_edges(np.transpose(csgraph.minimum_spanning_tree(np.triu(positive, 1)).nonzero()))


def triangulation(points: Array) -> Array:
    """Return the edges of the Delaunay triangulation, within the line or plane that the points may lie in."""
    from scipy.spatial import Delaunay

    centred = points - points.mean(0)
    _, spread, axes = np.linalg.svd(centred, full_matrices=False)
    flat = centred @ axes[spread > 1e-6 * spread.max()].T
    if flat.shape[1] < 2:
        return unique_edges(np.argsort(flat.sum(1))[chain(len(points))])
    simplices = Delaunay(flat).simplices
    return unique_edges(simplices[:, np.transpose(np.triu_indices(simplices.shape[1], 1))])


def paths(edges: Array, count: int) -> list[tuple[Array, bool]]:
    """Split a graph with no degree above two into (landmarks in order, closed).

    A path runs as most of its edges do. A closed one starts at the landmark that its first edge starts at.
    """
    joined, labels = adjacency(edges, count), components(edges, count)
    degrees, given = joined.sum(1), edges @ [count, 1]
    found = []
    for label in dict.fromkeys([*labels[edges[:, 0]].tolist(), *labels.tolist()]):
        members = np.r_[edges[labels[edges[:, 0]] == label, 0], np.flatnonzero(labels == label)]
        start = members[degrees[members].argmin()]
        order = csgraph.depth_first_order(joined, start, directed=False, return_predecessors=False)
        closed = bool(degrees[start] == 2)
        steps = order[chain(len(order), closed)] @ [count, 1]
        if 2 * np.isin(steps, given).sum() < len(steps):
            order = np.roll(order[::-1], int(closed))
        found.append((order, closed))
    return found
