"""A trained model: loading, saving and describing it."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from .fitting.model import Anatomy, Region
from .io import archive
from .io.files import PathLike
from .io.graph_file import write_graph

BUNDLED_MODEL = Path(__file__).parent / "models" / "liver.gsm"


@dataclass(frozen=True)
class Model:
    """Made by `train` or `load_model`, and used by `segment`."""

    anatomy: Anatomy

    @property
    def card(self) -> dict[str, Any]:
        return self.anatomy.card

    @property
    def structures(self) -> dict[int, str]:
        """Each region's name by its label value."""
        return {part.region.label: part.name for part in self.anatomy.parts if part.region}

    @property
    def regions(self) -> dict[int, Region]:
        return {part.region.label: part.region for part in self.anatomy.parts if part.region}

    @cached_property
    def digest(self) -> str:
        """Identifies the model, whatever its file is called."""
        return hashlib.sha256(archive.pack(self.anatomy, compress=False)).hexdigest()[:16]

    def with_card(self, about: dict[str, str]) -> "Model":
        """Return the model with these texts, such as its data, accuracy and limits, on its card."""
        return Model(replace(self.anatomy, card={**self.card, "about": about}))

    def save(self, path: PathLike) -> None:
        archive.save(self.anatomy, Path(path))

    def save_graph(self, path: PathLike) -> None:
        """Write the graph as a file that can be edited and given to `train`; of the named points, if there are any."""
        parts = [part for part in self.anatomy.parts if part.region is None] or self.anatomy.parts
        edges = [(part.point_names[a], part.point_names[b]) for part in parts for a, b in part.shape.edges.tolist()]
        write_graph(Path(path), [name for part in parts for name in part.point_names], edges)

    def describe(self) -> str:
        """Return the model card as text."""
        anatomy, settings = self.anatomy, self.card.get("settings", {})
        lines = [f"{key.capitalize()}: {text}" for key, text in self.card.get("about", {}).items()]
        lines.append(
            f"Trained on {self.card.get('cases')} {anatomy.ndim}D cases; appearance: {settings.get('appearance')}."
        )
        for part in anatomy.parts:
            kind = f"label {part.region.label}, " if part.region else ""
            grey = (
                "CT, {:.0f} to {:.0f} HU".format(*part.grey.window)
                if part.grey.window
                else "grey values scaled image by image"
            )
            lines.append(f"{part.name}: {kind}{len(part.point_names)} landmarks, {len(part.shape.edges)} edges; {grey}")
            if part.region and anatomy.ndim == 3:
                lines.append(
                    "  volume in training: {:.1f} to {:.1f} ml".format(
                        *(size / 1000 for size in part.region.sizes[::2])
                    )
                )
        return "\n".join([*lines, f"Model {self.digest}. Research software, not a medical device."])


def load_model(path: PathLike | None = None) -> Model:
    """Read a .gsm file; without a path, the bundled liver model."""
    return Model(archive.load(Anatomy, BUNDLED_MODEL if path is None else Path(path)))
