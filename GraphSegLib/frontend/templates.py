"""Making and editing a shape-loci template on one slice."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..errors import GraphSegError
from ..geometry.image import Array, Image
from ..loci import editing
from ..loci.cores import figure_from_click
from ..loci.figures import figures_from_mask
from ..loci.fit import fit_slice
from ..loci.model import LociModel
from ..loci.slices import Slices
from ..loci.template import Figure, Template
from ..loci.train import grey_around, learn_loci
from ..model.model import Card, Model

__all__ = [
    "Figure",
    "Slices",
    "Template",
    "editing",
    "figure_at",
    "figures_from_mask",
    "is_template",
    "template_model",
    "template_on",
]


def figure_at(name: str, image: Image, click: Array, width: float) -> Figure:
    """Return the figure around a click on a slice, whose `width` in mm is known roughly."""
    return figure_from_click(name, grey_around([click[None]], [image]).apply(image, np.zeros(2)), click, width)


def template_model(
    templates: Sequence[Template], images: Sequence[Image], names: Mapping[int, str] | None = None
) -> Model:
    """Return the model of templates, with the same figures, on their slices. `names` are the structures', by label."""
    return Model(learn_loci(templates, images, names), Card(len(templates)))


def is_template(model: Model) -> bool:
    return isinstance(model.method, LociModel)


def template_on(model: Model, image: Image) -> Template:
    """Return a model's template fitted to a slice."""
    if not isinstance(model.method, LociModel):
        raise GraphSegError("This is a graph model, not a template.")
    return fit_slice(model.method, model.method.grey.apply(image, np.zeros(2))).template
