"""A simulated user, who knows the true mask and clicks a little imprecisely where a result is most wrong."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from support.datasets import dice

from GraphSegLib.evaluation.metrics import border_errors, border_voxels
from GraphSegLib.geometry import masks

CLICK_ERROR_MM, STEP_MM, LEAST_ML = 2.0, 2.5, 0.5


class User:
    """`clicks` has the arguments of `Session.result`; `gross_ml` and `dice` are of the last result that was seen."""

    def __init__(self, truth, rng):
        self.clicks, self._truth, self._rng = {"pins": [], "inside": [], "outside": []}, truth, rng

    def look(self, mask):
        whole = masks.union([self._truth, mask]).grid
        self.dice = dice(masks.painted([mask], whole), masks.painted([self._truth], whole))
        self._grid = whole.respaced(STEP_MM, 3 * STEP_MM)
        self._masks = [masks.painted([each], self._grid) for each in (mask, self._truth)]
        self._errors = dict(
            zip(("outside", "inside"), border_errors(*self._masks, self._grid.spacing)[1:], strict=True)
        )
        self.gross_ml = sum(map(len, self._errors.values())) * self._grid.voxel_size / 1000

    def _largest(self, voxels):
        wrong = np.zeros(self._grid.shape, bool)
        wrong[tuple(voxels.T)] = True
        return masks.largest_pieces(wrong, 1)

    def _place(self, kind, voxel):
        self.clicks[kind].append(
            self._grid.to_world(np.array(voxel, float)) + self._rng.normal(0, CLICK_ERROR_MM / np.sqrt(3), 3)
        )

    def click(self):
        """Click the middle of the largest gross error; without one, pin the true border where it is furthest off."""
        if self.gross_ml < LEAST_ML:
            found, true = map(border_voxels, self._masks)
            return self._place("pins", true[KDTree(found).query(true)[0].argmax()])
        pieces = {kind: self._largest(voxels) for kind, voxels in self._errors.items() if len(voxels)}
        kind = max(pieces, key=lambda kind: pieces[kind].sum())
        box = masks.bounding_box(pieces[kind], 1)
        depths = ndimage.distance_transform_edt(pieces[kind][box])
        return self._place(kind, np.add(np.unravel_index(depths.argmax(), depths.shape), [side.start for side in box]))
