"""Training a model from a dataset folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..dataset.training_set import Datasets, TrainingSet, open_dataset
from ..graph.model import GraphModel
from ..graph.train.training import train_graph_model
from ..io.files import PathLike, fingerprint_of
from ..loci.model import LociModel
from ..loci.train import train_loci_model
from ..method.settings import Settings
from ..model.model import Card, Model
from ..progress import Progress, silent, span


def train_on(cases: TrainingSet, settings: Settings, progress: Progress = silent) -> Model:
    """Train on a dataset that has been read and checked."""
    method: GraphModel | LociModel
    if settings.method == "loci":
        method = train_loci_model(cases.examples, cases.structures)
    else:
        method = train_graph_model(cases.examples, cases.structures, cases.graph, settings, progress)
    folder = cases.label_folder and fingerprint_of(Path(cases.label_folder).name)
    seen = tuple(sorted(annotation.digest for annotation in cases.annotations))
    return Model(method, Card(len(cases.examples), settings.as_json(), {}, seen, folder))


def train(
    dataset: Datasets,
    *,
    labels: str | None = None,
    label: Sequence[str | int] | str | int = (),
    graph: PathLike | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Model:
    """Train on one or more dataset folders, with `graphseg train`'s options; `settings` are those of `Settings`."""
    chosen = Settings(**settings)
    chosen.check_apply(["graph"] * (graph is not None))
    cases = open_dataset(dataset, labels, label, graph, span(progress, 0, 0.03), chosen.least_cases)
    return train_on(cases, chosen, span(progress, 0.03, 1))
