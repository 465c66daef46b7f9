"""The baseline of thesis 5.6: an active shape model, a global shape fitted to the best matches along the normals.

It gets the same appearance costs and the same start as the graph, so that only the shape model differs.
"""

import numpy as np

from GraphSegLib.geometry.image import transform
from GraphSegLib.geometry.mesh import Mesh
from GraphSegLib.geometry.pose import align, fit_pose
from GraphSegLib.shape import modes

ITERATIONS, SEARCH_STEPS = 10, 4


class ActiveShapeModel:
    def __init__(self, shapes, cells):
        aligned = align(shapes, "similarity")[0]
        self.mean, self.cells = aligned.mean(0), cells
        self.modes = modes.Modes.learn(aligned - self.mean, explained=0.99)

    def fit(self, costs_by_level, steps, landmarks):
        """`costs_by_level` are functions from (n, m, d) candidates to their costs."""
        for costs, step in zip(costs_by_level, steps, strict=True):
            for _ in range(ITERATIONS):
                offsets = (
                    step
                    * np.arange(-SEARCH_STEPS, SEARCH_STEPS + 1)[:, None]
                    * Mesh(landmarks, self.cells).normals[:, None]
                )
                candidates = landmarks[:, None] + offsets
                best, shape = candidates[np.arange(len(landmarks)), costs(candidates).argmin(1)], self.mean
                for _ in range(3):
                    pose = fit_pose(shape, best, "similarity")
                    shape = self.mean + self.modes.project(transform(np.linalg.inv(pose), best) - self.mean)
                landmarks = transform(pose, shape)
        return landmarks
