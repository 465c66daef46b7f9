"""GraphSeg: landmark-graph segmentation that learns from a few examples. Research software, not a medical device.

>>> import GraphSegLib as gs
>>> model = gs.train("cases/")
>>> result = gs.segment("scan.nii.gz", model)
>>> result.volume_ml, result.save("out/")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import GraphSegError

__version__ = "0.1.0"

# Imported on first use, so that Slicer and `graphseg --help` start without waiting for SciPy.
_HOMES = {
    "Model": "model",
    "load_model": "model",
    "Result": "result",
    "Session": "segmenting",
    "segment": "segmenting",
    "segment_pair": "segmenting",
    "size_changes": "segmenting",
    "segment_batch": "batch",
    "segment_follow_up": "batch",
    "train": "training",
    "evaluate": "evaluating",
    "compare": "evaluating",
    "crossval": "validating",
    "learning_curve": "validating",
    "demo": "demonstration",
}
__all__ = ["GraphSegError", *_HOMES]

if TYPE_CHECKING:
    from .batch import segment_batch as segment_batch
    from .batch import segment_follow_up as segment_follow_up
    from .demonstration import demo as demo
    from .evaluating import compare as compare
    from .evaluating import evaluate as evaluate
    from .model import Model as Model
    from .model import load_model as load_model
    from .result import Result as Result
    from .segmenting import Session as Session
    from .segmenting import segment as segment
    from .segmenting import segment_pair as segment_pair
    from .segmenting import size_changes as size_changes
    from .training import train as train
    from .validating import crossval as crossval
    from .validating import learning_curve as learning_curve


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
