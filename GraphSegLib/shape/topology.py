"""Learning which landmarks to join."""

import numpy as np

from ..geometry.graph import spanning_tree, unique_edges
from ..geometry.image import Array


def learn_graph(aligned: Array, given: Array) -> Array:
    """Return the (t, 2) edges `given`, completed by the tree whose edges vary least over the (s, n, d) shapes.

    An edge's length counts too, because a few cases can make any far pair look steady by chance.
    """
    mean = np.nanmean(aligned, 0)
    lengths = np.linalg.norm(mean[:, None] - mean, axis=-1)
    scatter, counts = np.zeros_like(lengths), np.zeros_like(lengths)
    for offsets in aligned - mean:
        squares = ((offsets[:, None] - offsets) ** 2).sum(-1)
        scatter += np.nan_to_num(squares)
        counts += np.isfinite(squares)
    variance_per_mm = scatter.sum() / max((counts * lengths).sum(), 1e-9) + 1e-9
    costs = (scatter + 8 * variance_per_mm * lengths) / (counts + 8)
    costs[given[:, 0], given[:, 1]] = costs[given[:, 1], given[:, 0]] = -1
    return unique_edges(np.vstack([given, spanning_tree(costs)]))
