"""GraphSeg with its default settings."""

import GraphSegLib as gs
from GraphSegLib.api.training import train_on
from GraphSegLib.geometry.scan import Scan
from GraphSegLib.method.settings import Settings


def train(cases, seconds, finest):
    return train_on(cases, Settings())


def predict(model, image):
    result = gs.segment(Scan.of("", image), model)
    return {each.label: each.mask for each in result.structures} or result.points
