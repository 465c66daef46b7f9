"""A volume as the stack of slices that a template is fitted to."""

from collections.abc import Sequence

import numpy as np

from ..geometry import masks
from ..geometry.image import Array, Image
from ..geometry.scan import Scan


class Slices:
    """A scan as a stack of 2D scans along its most nearly axial axis; a 2D scan is a stack of one."""

    def __init__(self, scan: Scan) -> None:
        self.volume = scan.image.canonical() if scan.image.ndim == 3 else scan.in_space(scan.image)
        self._scan = scan

    def __len__(self) -> int:
        return len(self.volume.array)

    def __getitem__(self, number: int) -> Scan:
        if self._scan.image.ndim == 2:
            return self._scan
        return Scan.of(
            self._scan.name,
            self.volume.crop((slice(number, number + 1), *(slice(0, n) for n in self.volume.array.shape[1:]))),
        )

    def number_at(self, point: Array) -> int:
        """Return the slice that holds a 3D LPS point."""
        return int(np.clip(np.rint(self.volume.grid.to_index(point)[0]), 0, len(self) - 1))

    def widest(self, regions: Sequence[Image]) -> int:
        """Return the slice that holds most of the masks, which are in the scan's working coordinates."""
        areas = np.zeros(len(self))
        for region in regions if len(self) > 1 else ():
            box, inside = masks.on_grid(region, self.volume.grid)
            areas[box[0]] += inside.sum((1, 2))
        return int(areas.argmax())

    def cut(self, region: Image, number: int) -> Image:
        return region if region.ndim == 2 else self[number].from_space(region)
