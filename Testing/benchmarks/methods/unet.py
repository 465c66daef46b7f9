"""MONAI's residual U-Net, trained on GraphSeg's augmented views until its time is up.

There is a cascade of two, as in nnU-Net: a coarse one, and one at GraphSeg's finest spacing that sees its output.
"""

import time
from typing import NamedTuple

import numpy as np
import torch

# MONAI 1.6 cannot be imported without this decorator, which torch 2.16 has dropped. The U-Net does not use it.
torch.jit.interface = lambda kind: kind

from monai.losses import DiceCELoss
from monai.networks.nets import UNet

from GraphSegLib.appearance.intensity import Pyramid, looks_calibrated
from GraphSegLib.appearance.region_views import LabelledScan, RegionView, Truth, measure_variation
from GraphSegLib.geometry import masks
from GraphSegLib.geometry.filters import resample, shrink
from GraphSegLib.geometry.image import Grid, Image
from GraphSegLib.graph.train.preparation import choose_grey
from GraphSegLib.progress import thread_count

# By dimension, each stage's patch in voxels and its share of the time. A picture's first patch shows all of it.
STAGES = {2: [(208, 0.65), (128, 0.35)], 3: [(48, 0.4), (64, 0.6)]}
COARSENESS = {2: 2.0, 3: 2.6}
BATCH = {2: 4, 3: 2}
WIDTHS = {2: (16, 32, 64, 128, 256), 3: (16, 32, 64, 128)}
LEARNING_RATE, BENT_SHARE = 4e-3, 0.5

torch.set_num_threads(thread_count())


class Stage(NamedTuple):
    spacing: float | np.ndarray
    patch: int
    time_share: float


def _forward(network, inputs):
    # Where the processor has bfloat16, that buys the network more steps in its time.
    with torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported()):
        return network(torch.from_numpy(np.stack(inputs)) * 2 - 1).float()


def _grid(low, high, spacing, multiple=16):
    grid = Grid.covering(low, high, spacing)
    return grid.window(tuple(slice(0, -(-length // multiple) * multiple) for length in grid.shape))


def _chances(network, inputs, grid):
    """Return each structure's probabilities as an image."""
    with torch.inference_mode():
        return [Image(each, grid.affine) for each in _forward(network, [inputs])[0].softmax(0)[1:].numpy()]


def _inputs(render, grid, earlier):
    return np.stack([render(grid), *(resample(each, grid) for each in earlier)])


def _patch(case, variations, stages, rng):
    """Return the last stage's patch of a new view, mostly around one of the structures, and its true classes."""
    label, ndim = rng.choice(list(case.truths)), case.scan.grid.ndim
    view = RegionView(case, variations, label, rng.random() < BENT_SHARE, rng)
    anywhere = ndim == 3 and len(stages) == 1 and rng.random() < 1 / 3
    low, high = view.grid.bounds if anywhere else view.bounds_of(label)
    jitter = (0.1, 0.5)[len(stages) - 1] if ndim == 2 else 0.35
    centre, earlier = (low + high) / 2 + rng.uniform(-1, 1, ndim) * (high - low) * jitter, []
    for network, (spacing, voxels, _) in stages:
        grid = _grid(centre - spacing * (voxels - 1) / 2, centre + spacing * (voxels - 1) / 2, spacing)
        inputs = _inputs(view.render, grid, earlier)
        if network is not stages[-1][0]:
            earlier = _chances(network, inputs, grid)
    shares = np.array([view.truth(k, grid) if k in case.truths else np.zeros(grid.shape) for k in variations])
    return inputs, np.concatenate([np.maximum(1 - shares.sum(0, keepdims=True), 0), shares], dtype=np.float32)


def _labelled(examples, spacing):
    calibrated = looks_calibrated(examples[0].image())
    probes = [np.vstack([m.grid.to_world(np.argwhere(m.array)[::50]) for m in e.masks.values()]) for e in examples]
    grey, cases = choose_grey(examples, probes, calibrated), []
    for example in examples:
        scan = Pyramid(grey.apply(example.image(), spacing))
        soft = {label: shrink(mask.canonical().padded(8), spacing) for label, mask in example.masks.items()}
        cases.append(LabelledScan(scan, {label: Truth(each, scan) for label, each in soft.items()}))
    return grey, cases


def train(cases, seconds, finest):
    spacings = COARSENESS[len(finest)] * finest.min(), finest
    plan = [Stage(spacing, *rest) for spacing, rest in zip(spacings, STAGES[len(finest)], strict=True)]
    return train_stages(cases, seconds, finest, plan)


def train_stages(cases, seconds, finest, plan):
    start, rng, ndim = time.perf_counter(), np.random.default_rng(0), len(finest)
    torch.manual_seed(0)
    grey, labelled = _labelled(cases.examples, finest)
    variations = {label: measure_variation(labelled, label, grey) for label in cases.structures}
    stages, count = [], len(variations)
    loss, strides = DiceCELoss(include_background=False, softmax=True, batch=True), [2] * (len(WIDTHS[ndim]) - 1)
    for stage in plan:
        network = UNet(ndim, 1 + count * len(stages), 1 + count, WIDTHS[ndim], strides, num_res_units=2, norm="batch")
        network.to(memory_format=torch.channels_last if ndim == 2 else torch.channels_last_3d)
        stages.append((network, stage))
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
        while (done := (time.perf_counter() - start) / (stage.time_share * seconds)) < 1:
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(20 * done, 1, 1.5 * (1 - done))
            chosen = rng.integers(len(labelled), size=BATCH[ndim])
            patches = (_patch(labelled[case], variations, stages, rng) for case in chosen)
            inputs, truths = zip(*patches, strict=True)
            optimiser.zero_grad()
            loss(_forward(network, inputs), torch.from_numpy(np.stack(truths))).backward()
            optimiser.step()
        network.eval()
        start += stage.time_share * seconds
    pieces = {
        label: int(np.median([masks.count_pieces(e.masks[label].array) for e in cases.examples if label in e.masks]))
        for label in variations
    }
    return stages, grey, pieces


def _largest(chances, count):
    """Return the probabilities with all but the largest pieces cleared."""
    inside = chances.array > 0.5
    return chances.with_array(np.where(inside & ~masks.largest_pieces(inside, count), 0, chances.array))


def predict(model, image):
    stages, grey, pieces = model
    scan, (low, high), found = Pyramid(grey.apply(image, stages[-1][1].spacing)), image.grid.bounds, []
    for network, stage in stages:
        grid = _grid(low, high, stage.spacing)
        found = list(map(_largest, _chances(network, _inputs(scan.render, grid, found), grid), pieces.values()))
        if (inside := sum(each.array for each in found) > 0.5).any():
            low, high = grid.window(masks.bounding_box(inside, 4)).bounds
    masked = {}
    for label, chances in zip(pieces, found, strict=True):
        if (inside := chances.array > 0.5).any():
            grid = image.grid.window(image.grid.box_around(chances.grid.window(masks.bounding_box(inside, 2)).bounds))
            masked[label] = Image(resample(chances, grid) > 0.5, grid.affine)
    return masked
