"""Sending a volume to the worker only when it does not hold that one already."""

from GraphSegLib import GraphSegError
from GraphSegLib.frontend.findings import Volume

from ..scene.nodes import Node
from ..scene.results import ResultNodes
from ..scene.volumes import Placement, describeVolume, volumeKey
from .process import Worker


def volumeFor(worker: Worker, source: Node | ResultNodes) -> Volume | None:
    """Return a volume, or a result's volume in that result's frame, for a request; None if the worker holds it."""
    volume = source.volume if isinstance(source, ResultNodes) else source
    if volume is None or volume.GetScene() is None:
        raise GraphSegError("The volume is no longer in the scene.")
    if isinstance(source, ResultNodes) and source.mismatch:
        raise GraphSegError(source.mismatch)
    placement = source.placement if isinstance(source, ResultNodes) else Placement.of(volume)
    if worker.scanKey == (key := volumeKey(volume, placement)):
        return None
    described, worker.scanKey = describeVolume(volume, placement), key
    return described
