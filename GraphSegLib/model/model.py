"""A trained model: loading, saving and describing it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ..errors import GraphSegError
from ..graph.model import GraphModel
from ..io.files import PathLike, whole_file
from ..io.graph_file import write_graph
from ..loci.model import LociModel
from ..method.interface import MethodModel
from . import container

BUNDLED_FOLDER = Path(__file__).parent / "bundled"
BUNDLED_MODELS = {"liver": "Liver in CT", "abdomen": "13 abdominal structures in CT"}
"""What each bundled model finds, by its name. The first is the default."""


@dataclass(frozen=True)
class Term:
    """How a structure is shown: its colour, and its standard codes as one of Slicer's terminology entries."""

    color: tuple[float, ...]
    terminology: str


@dataclass(frozen=True)
class Card:
    """What a model says about itself. It names no case, file or folder.

    `about` holds its author's texts. `seen` has the digests of the training scans, and `label_folder` that of the
    name of the dataset's folder of labels, if one was chosen.
    """

    cases: int
    settings: dict[str, object] = field(default_factory=dict)
    about: dict[str, str] = field(default_factory=dict)
    seen: tuple[str, ...] = ()
    label_folder: str | None = None
    terms: dict[str, Term] = field(default_factory=dict)
    """By the structures' names."""


@dataclass(frozen=True)
class Model:
    """Made by `train` or `load_model`, and used by `segment`."""

    method: GraphModel | LociModel
    card: Card

    @property
    def structures(self) -> dict[int, str]:
        """Each region's name by its label value."""
        return {region.label: region.name for region in self.method.regions}

    @property
    def title(self) -> str:
        """The card's title, or else what the model finds; with the digest."""
        return (
            f"{self.card.about.get('title') or ', '.join(self.structures.values()) or 'named points'} ({self.digest})"
        )

    @cached_property
    def digest(self) -> str:
        """The start of the SHA-256 of the file that the model was read from, or else of the one that `save` writes."""
        return container.digest_of(container.pack(self))

    def with_card(self, about: dict[str, str]) -> "Model":
        """Return the model with these texts, such as its data, accuracy and limits, on its card."""
        return replace(self, card=replace(self.card, about=about))

    def save(self, path: PathLike) -> None:
        with whole_file(Path(path)) as temporary:
            temporary.write_bytes(container.pack(self))

    def save_graph(self, path: PathLike) -> None:
        """Write the graph as a file that can be edited and given to `train`; of the named points, if there are any."""
        shapes = self.method.mean_shapes()
        shapes = shapes[: len(shapes) - len(self.method.regions)] or shapes
        edges = [(each.landmark_names[a], each.landmark_names[b]) for each in shapes for a, b in each.edges.tolist()]
        write_graph(Path(path), [name for each in shapes for name in each.landmark_names], edges)

    def describe(self) -> str:
        """Return the model card as text."""
        method: MethodModel = self.method
        appearance = "shape loci" if isinstance(method, LociModel) else self.card.settings.get("appearance")
        lines = [f"{key.capitalize()}: {text}" for key, text in self.card.about.items()]
        lines += [f"Trained on {self.card.cases} {method.ndim}D cases; appearance: {appearance}.", *method.describe()]
        return "\n".join([*lines, f"Model {self.digest}. Research software, not a medical device."])


def is_bundled(name: PathLike) -> bool:
    """Tell whether this names a bundled model, and no file."""
    return str(name) in BUNDLED_MODELS and not Path(name).is_file()


def load_model(path: PathLike | None = None) -> Model:
    """Read a .gsm file, or the bundled model "liver" or "abdomen"; by default the liver."""
    if path and not (is_bundled(path) or Path(path).suffix or Path(path).exists()):
        raise GraphSegError(f"{path} is neither a file nor a bundled model ({', '.join(BUNDLED_MODELS)}).")
    bundled = BUNDLED_FOLDER / f"{path or next(iter(BUNDLED_MODELS))}.gsm"
    model, digest = container.load(Model, bundled if path is None or is_bundled(path) else Path(path))
    vars(model)["digest"] = digest
    return model


def as_model(model: Model | PathLike | None) -> Model:
    return model if isinstance(model, Model) else load_model(model)
