"""GraphSeg: landmark-graph segmentation that learns from a few examples. Research software, not a medical device.

>>> import GraphSegLib as gs
>>> model = gs.train("cases/")
>>> result = gs.segment("scan.nii.gz", model)
>>> result.volume_ml, result.save("out/")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import GraphSegError

__version__ = "0.2.0"

# Imported on first use, so that Slicer and `graphseg --help` start without waiting for SciPy.
_HOMES = {
    "Model": "model.model",
    "load_model": "model.model",
    "Result": "results.result",
    "Session": "api.segmentation",
    "segment": "api.segmentation",
    "segment_pair": "api.pairs",
    "size_changes": "api.pairs",
    "segment_batch": "api.batch",
    "segment_follow_up": "api.pairs",
    "plan_resection": "results.resection",
    "train": "api.training",
    "train_subdivision": "api.training",
    "add_scans": "api.annotating",
    "preannotate": "api.annotating",
    "Case": "dataset.in_memory",
    "export_cohort": "api.cohort",
    "evaluate": "api.scoring",
    "compare": "api.scoring",
    "crossval": "api.validation",
    "learning_curve": "api.validation",
    "demo": "api.demonstration",
}
__all__ = ["GraphSegError", *_HOMES]

if TYPE_CHECKING:
    from .api.annotating import add_scans as add_scans
    from .api.annotating import preannotate as preannotate
    from .api.batch import segment_batch as segment_batch
    from .api.cohort import export_cohort as export_cohort
    from .api.demonstration import demo as demo
    from .api.pairs import segment_follow_up as segment_follow_up
    from .api.pairs import segment_pair as segment_pair
    from .api.pairs import size_changes as size_changes
    from .api.scoring import compare as compare
    from .api.scoring import evaluate as evaluate
    from .api.segmentation import Session as Session
    from .api.segmentation import segment as segment
    from .api.training import train as train
    from .api.training import train_subdivision as train_subdivision
    from .api.validation import crossval as crossval
    from .api.validation import learning_curve as learning_curve
    from .dataset.in_memory import Case as Case
    from .model.model import Model as Model
    from .model.model import load_model as load_model
    from .results.resection import plan_resection as plan_resection
    from .results.result import Result as Result


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
