"""Drawing the examples that a network learns from."""

from collections.abc import Callable, Sequence

import numpy as np

from ..geometry.image import Array
from ..progress import Progress, threaded


def draw_indices(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Return `count` flat indices, each as often as its weight says."""
    cumulative = np.cumsum(weights, dtype=np.float64)
    return np.searchsorted(cumulative, (np.arange(count) + rng.random(count)) / count * cumulative[-1])


def draw_examples[View](
    draw: Callable[[View, int, np.random.Generator], tuple[Array, Array]],
    views: Sequence[View],
    count: int,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Array, Array]:
    """Return the features and targets of all the views' examples. `draw` gives up to `count` from one view."""
    seeds = rng.integers(2**31, size=len(views))
    drawn = threaded(
        lambda k: draw(views[k], count, np.random.default_rng(seeds[k])), range(len(views)), progress, "sampling"
    )
    # They fill gigabytes, so each view's are put in place as they come; joining them would hold all twice.
    pools, end = list[Array](), 0
    for parts in drawn:
        pools = pools or [np.empty((count * len(views), *part.shape[1:]), part.dtype) for part in parts]
        start, end = end, end + len(parts[0])
        for pool, part in zip(pools, parts, strict=True):
            pool[start:end] = part
    return pools[0][:end], pools[1][:end]
