"""GraphSeg with its default settings."""

import GraphSegLib as gs
from GraphSegLib.fitting.examples import Settings
from GraphSegLib.geometry.scan import Scan


def train(cases, seconds):
    return cases.train(Settings())


def predict(model, image):
    result = gs.segment(Scan.of("", image), model)
    return result.labels > 0 if result.structures else result.landmarks
