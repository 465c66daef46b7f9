"""The test behind Slicer's "Reload and Test": segment a phantom, then correct it with a pin."""

from collections.abc import Callable

import numpy as np

from GraphSegLib.frontend.findings import demo_truth

from .logic import Logic
from .scene import models
from .scene.nodes import flipped


def runSelfTest(logic: Logic, say: Callable[[str], None]) -> None:
    try:
        say("Training on phantoms; this takes under a minute.")
        nodes = logic.segment(*logic.loadDemo())
        truth = demo_truth()
        expected = np.count_nonzero(truth.labels.array == 1) * truth.labels.grid.voxel_size / 1000
        found = nodes.measurements[0]["volume_ml"]
        if abs(found / expected - 1) > 0.05:
            raise AssertionError(f"The phantom's organ measures {found:.0f} ml instead of {expected:.0f} ml.")

        pin = truth.points["flank"] - [8, 0, 0]
        nodes.pins.AddControlPoint(*flipped(pin))
        logic.refit(nodes)
        gap = np.linalg.norm(models.readSurface(nodes.surfaces[0]).vertices - pin, axis=1).min()
        if gap > 2.5:
            raise AssertionError(f"The surface passes {gap:.1f} mm from the pin.")
        say("Test passed.")
    finally:
        logic.close()
