"""MONAI's residual U-Net, in 2D or 3D, trained on GraphSeg's augmented views until its time is up."""

import os
import time

import numpy as np
import torch
from monai.losses import DiceCELoss
from monai.networks.nets import UNet

from GraphSegLib.appearance.intensity import Pyramid, looks_calibrated
from GraphSegLib.appearance.region_views import LabelledScan, RegionView, Truth, measure_variation
from GraphSegLib.geometry import masks
from GraphSegLib.geometry.filters import resample, shrink
from GraphSegLib.geometry.image import Grid, Image
from GraphSegLib.graph.train.preparation import choose_grey

# By dimension: millimetres for CT, pixels for radiographs.
SPACING = {2: 2.0, 3: 3.0}
PATCH = {2: 256, 3: 64}
BATCH = {2: 4, 3: 2}
WIDTHS = {2: (16, 32, 64, 128, 256), 3: (16, 32, 64, 128)}
LEARNING_RATE = 4e-3

torch.set_num_threads(os.cpu_count())


def _forward(network, images):
    # Where the processor has bfloat16, that buys the network more steps in its time.
    with torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported()):
        return network(torch.from_numpy(np.stack(images))[:, None] * 2 - 1).float()


def _patch(case, variation, rng):
    """Return a patch of a new view: two thirds of them around the structure, the others anywhere."""
    view, ndim = RegionView(case, {1: variation}, 1, rng), case.scan.grid.ndim
    near = ndim == 2 or rng.random() < 2 / 3
    low, high = (case.truths[1].filled.grid.moved(view.pose) if near else view.grid).bounds
    centre = (low + high) / 2 + rng.uniform(-1, 1, ndim) * (high - low) * (0.1 if ndim == 2 else 0.4)
    half = SPACING[ndim] * (PATCH[ndim] - 1) / 2
    grid = Grid.covering(centre - half, centre + half, SPACING[ndim])
    return view.render(grid), view.truth(1, grid)


def train(cases, seconds):
    start, rng = time.perf_counter(), np.random.default_rng(0)
    torch.manual_seed(0)
    regions = [next(iter(case.masks.values())) for case in cases.examples]
    ndim, calibrated = regions[0].ndim, looks_calibrated(cases.examples[0].image())
    probes = [region.grid.to_world(np.argwhere(region.array)[::50]) for region in regions]
    grey, spacing = choose_grey(cases.examples, probes, calibrated), np.full(ndim, SPACING[ndim])
    scans = [Pyramid(grey.apply(case.image(), spacing)) for case in cases.examples]
    truths = [
        Truth(shrink(each.canonical().padded(8), spacing), scan) for each, scan in zip(regions, scans, strict=True)
    ]
    labelled = [LabelledScan(scan, {1: truth}) for scan, truth in zip(scans, truths, strict=True)]
    variation = measure_variation(labelled, 1, grey)

    network = UNet(ndim, 1, 1, WIDTHS[ndim], [2] * (len(WIDTHS[ndim]) - 1), num_res_units=2, norm="batch")
    network.to(memory_format=torch.channels_last if ndim == 2 else torch.channels_last_3d)
    optimiser, loss = torch.optim.AdamW(network.parameters(), weight_decay=0.05), DiceCELoss(sigmoid=True, batch=True)
    while (done := (time.perf_counter() - start) / seconds) < 1:
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(20 * done, 1, 1.5 * (1 - done))
        chosen = rng.integers(len(scans), size=BATCH[ndim])
        images, labels = zip(*(_patch(labelled[case], variation, rng) for case in chosen), strict=True)
        optimiser.zero_grad()
        loss(_forward(network, images), torch.from_numpy(np.stack(labels))[:, None]).backward()
        optimiser.step()
    return network.eval(), grey, int(np.median([masks.count_pieces(region.array) for region in regions]))


@torch.inference_mode()
def predict(model, image):
    network, grey, pieces = model
    grid = image.grid.respaced(SPACING[image.ndim])
    grid = grid.window(tuple(slice(0, -(-length // 16) * 16) for length in grid.shape))
    logits = _forward(network, [resample(grey.apply(image, grid.spacing), grid)])[0, 0].numpy()
    logits[(logits > 0) & ~masks.largest_pieces(logits > 0, pieces)] = -4
    return resample(Image(logits, grid.affine), image.grid) > 0
