"""Drawing training examples."""

import tracemalloc

import numpy as np

from GraphSegLib.appearance.sampling import draw_examples
from GraphSegLib.progress import silent


def test_examples_keep_their_order_and_their_targets_when_a_view_gives_fewer():
    def draw(view, count, rng):
        return np.full((count - view, 3), view, np.int8), np.full(count - view, view / 2)

    features, targets = draw_examples(draw, [0, 1, 2], 4, np.random.default_rng(0), silent)
    assert features.dtype == np.int8
    assert features[:, 0].tolist() == (2 * targets).tolist() == [0] * 4 + [1] * 3 + [2] * 2


def test_examples_are_not_held_twice(monkeypatch):
    def draw(view, count, rng):
        return rng.integers(100, size=(count, 500), dtype=np.int8), np.zeros(count)

    # Threads could draw so simple a set faster than it is put in place.
    monkeypatch.setattr("GraphSegLib.progress.MAX_THREADS", 1)
    tracemalloc.start()
    try:
        features, _ = draw_examples(draw, range(40), 200, np.random.default_rng(0), silent)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert features.nbytes < peak < 1.3 * features.nbytes
