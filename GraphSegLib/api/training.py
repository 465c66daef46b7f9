"""Training a model from a dataset folder."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, cast

from ..dataset.in_memory import as_dataset, is_in_memory
from ..dataset.subdivided import label_files, open_subdivided, read_scheme
from ..dataset.training_set import Datasets, TrainingSet, open_dataset
from ..graph.model import GraphModel
from ..graph.train.training import train_graph_model
from ..io.files import PathLike, fingerprint_of
from ..loci.model import LociModel
from ..loci.train import train_loci_model
from ..method.settings import Settings
from ..model.model import Card, Model
from ..model.subdivisions import save_subdivision
from ..progress import Progress, silent, span
from ..subdivision.model import Subdivision
from ..subdivision.train import learn_subdivision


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
    dataset: Datasets | Sequence[Any],
    *,
    labels: str | None = None,
    label: Sequence[str | int] | str | int = (),
    graph: PathLike | None = None,
    only_annotated: bool = False,
    progress: Progress = silent,
    **settings: Any,
) -> Model:
    """Train on one or more datasets, or on a list of cases in memory, each a `Case` or its fields as a tuple.

    The options are `graphseg train`'s; `settings` are those of `Settings`.
    """
    chosen = Settings(**settings)
    chosen.check_apply(["graph"] * (graph is not None))
    with as_dataset(cast(Sequence[Any], dataset)) if is_in_memory(dataset) else nullcontext(dataset) as source:
        cases = open_dataset(source, labels, label, graph, span(progress, 0, 0.03), chosen.least_cases, only_annotated)
        return train_on(cases, chosen, span(progress, 0.03, 1))


def train_subdivision(
    folder: PathLike,
    out: PathLike | None = None,
    *,
    scheme: PathLike | None = None,
    effort: float = 1.0,
    seed: int = 0,
    progress: Progress = silent,
) -> Subdivision:
    """Learn to divide a structure from a folder of its label maps; save that to `out` if it is given.

    The JSON file `scheme` names the parts, their boundaries, their groups and any operations.
    """
    Settings(effort=effort, seed=seed)
    cases, described = open_subdivided(
        label_files(Path(folder)), None if scheme is None else read_scheme(Path(scheme)), span(progress, 0, 0.1)
    )
    subdivision = learn_subdivision(cases, described, effort, seed, span(progress, 0.1, 1))
    if out is not None:
        save_subdivision(subdivision, out)
    return subdivision
