"""A small multilayer perceptron and its training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import expit

from ..geometry.image import Array
from ..progress import Progress, silent, thread_map

type LossGradient = Callable[[Array, Array], Array]
"""Maps a batch's outputs and targets to the loss's derivative by the outputs."""

BATCH = 512
# Threads share a batch in so many parts. The number is fixed, so that every machine learns the same network.
SHARDS = 2
LEARNING_RATE = 3e-3
WEIGHT_DECAY = 0.4
# By dimension: volumes show a network far more places than pictures do, so it needs less regularisation.
DROPOUTS = {2: 0.12, 3: 0.05}
# Keeps whitening from blowing up directions that hold only noise.
WHITENING_FLOOR = 0.1


@dataclass(frozen=True)
class Network:
    """Dense layers with ReLU between them."""

    weights: tuple[Array, ...]
    biases: tuple[Array, ...]

    def activations(self, features: Array) -> list[Array]:
        """Return every layer's values for (n, f) features; the input is first and the output last."""
        layers = [features.astype(np.float32, copy=False)]
        for weight, bias in zip(self.weights, self.biases, strict=True):
            if len(layers) > 1:
                np.maximum(layers[-1], 0, out=layers[-1])
            layers.append(layers[-1] @ weight)
            layers[-1] += bias
        return layers

    def __call__(self, features: Array) -> Array:
        return self.activations(features)[-1]


def logistic_gradient(logits: Array, targets: Array) -> Array:
    """The derivative of the cross-entropy. A target that is NaN teaches nothing."""
    return np.nan_to_num(expit(logits) - targets, copy=False)


def _softmax(scores: Array) -> tuple[Array, Array]:
    """Return the probabilities of the classes with these (k, n) scores, and of the background, whose score is 0."""
    top = scores.max(0, initial=0)
    weights, background = np.exp(np.maximum(scores - top, -30)), np.exp(-top)
    total = weights.sum(0) + background
    return weights / total, background / total


def class_log_odds(scores: Array) -> Array:
    chances = _softmax(np.ascontiguousarray(scores))[0]
    return np.log(chances / np.maximum(1 - chances, np.float32(1e-6)))


def softmax_gradient(scores: Array, targets: Array) -> Array:
    """The derivative of the cross-entropy. Classes whose target is NaN count with the background."""
    chances, background = _softmax(scores.T)
    unlabelled, known = chances * np.isnan(targets.T), np.nan_to_num(targets.T)
    rest = np.maximum(1 - known.sum(0), 0) / (unlabelled.sum(0) + background + np.float32(1e-20))
    return (chances - known - unlabelled * rest).T


def _whitening(features: Array) -> tuple[Array, Array]:
    """Return the mean and a matrix that decorrelates the features, which speeds up Adam several times."""
    some = features[:: len(features) // 30_000 + 1].astype(np.float32)
    some -= (mean := some.mean(0, dtype=float)).astype(np.float32)
    covariance = (some.T @ some).astype(float) / len(some)
    deviation = np.sqrt(covariance.diagonal()) + 2
    values, vectors = np.linalg.eigh(covariance / np.outer(deviation, deviation))
    matrix = (vectors / np.sqrt(values + WHITENING_FLOOR)) @ vectors.T / deviation[:, None]
    return mean.astype(np.float32), matrix.astype(np.float32)


def _unflatten(flat: Array, widths: Sequence[int]) -> Network:
    """Return a network whose arrays are views of `flat`, so that Adam updates one vector."""
    shapes = [*pairwise(widths), *[(width,) for width in widths[1:]]]
    chunks = np.split(flat, np.cumsum([np.prod(shape) for shape in shapes])[:-1])
    arrays = [chunk.reshape(shape) for chunk, shape in zip(chunks, shapes, strict=True)]
    return Network(tuple(arrays[: len(widths) - 1]), tuple(arrays[len(widths) - 1 :]))


def _backpropagate(network: Network, values: Sequence[Array], error: Array, slopes: Network) -> None:
    """Fill `slopes` with the loss's derivatives, from the layers' `values` and the derivative by the last."""
    for layer in reversed(range(len(network.weights))):
        np.matmul(values[layer].T, error, out=slopes.weights[layer])
        error.sum(0, out=slopes.biases[layer])
        if layer:
            error = np.dot(error, network.weights[layer].T)
            error *= values[layer] > 0


def train_network(
    features: Array,
    targets: Array,
    layers: Sequence[int],
    loss_gradient: LossGradient,
    steps: int,
    rng: np.random.Generator,
    progress: Progress = silent,
    dropout: float = DROPOUTS[2],
    weight_decay: float = WEIGHT_DECAY,
    swaps: Array | None = None,
) -> Network:
    """Fit a network, whose hidden and output widths are `layers`, to (n, f) int8 features with AdamW.

    Hiding the share `dropout` of the features makes it lean on none that a few cases happen to share. Each row of
    `swaps` marks, among the first features, some that an example may take from another one instead.
    """
    widths = [features.shape[1], *layers]
    mean, whiten = _whitening(features)
    size, shard = sum((a + 1) * b for a, b in pairwise(widths)), BATCH // SHARDS
    (parameters, momentum, power), gradients = np.zeros((3, size), np.float32), np.zeros((SHARDS, size), np.float32)
    state, slopes = _unflatten(parameters, widths), [_unflatten(each, widths) for each in gradients]
    for weight in state.weights:
        weight[:] = rng.standard_normal(weight.shape) / np.sqrt(len(weight))
    keep = (rng.random((5 * BATCH, widths[0])) > dropout).astype(np.float32) / np.float32(1 - dropout)

    def differentiate(slopes: Network, rng: np.random.Generator) -> None:
        rows = rng.integers(len(features), size=shard)
        batch = features.take(rows, 0)
        if swaps is not None:
            ours, theirs = np.split(batch[:, : swaps.shape[1]], 2)
            ours ^= (ours ^ theirs) * swaps.take(rng.integers(len(swaps), size=len(ours)), 0)
        batch = batch.astype(np.float32)
        batch -= mean
        batch *= keep[(start := rng.integers(len(keep) - shard)) : start + shard]
        values = state.activations(batch @ whiten)
        _backpropagate(state, values, loss_gradient(values[-1], targets.take(rows, 0)), slopes)

    streams, gradient = rng.spawn(SHARDS), gradients[0]
    with thread_map(SHARDS) as run:
        for step in range(1, steps + 1):
            list(run(differentiate, slopes, streams))
            for other in gradients[1:]:
                gradient += other
            # The offset keeps the moments of dead units out of the slow subnormal range.
            gradient += 1e-12
            momentum += 0.1 * (gradient - momentum)
            power += 0.01 * (gradient * gradient - power)
            rate = LEARNING_RATE * min(step / 100, 1, 1.5 * (1 - step / steps))
            parameters *= 1 - rate * weight_decay
            parameters -= rate * momentum / (np.sqrt(power) + 1e-5)
            if step % 200 == 0:
                progress(step / steps, "learning")

    first = whiten @ state.weights[0]
    return Network((first, *state.weights[1:]), (state.biases[0] - mean @ first, *state.biases[1:]))
