"""Finding cases whose marks contradict the others', before a model learns from them."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..geometry.drawing import point_table
from ..geometry.image import Array, transform
from ..geometry.pose import fit_pose, radius
from ..graph.hierarchy import with_centres
from ..method.examples import Example

# A case is suspect if a mirror or a swap brings it this much closer to the others.
IMPROVEMENT = 3.0


def _misfit(shape: Array, reference: Array) -> float:
    return float(np.sqrt(np.nanmean((shape - np.nanmean(shape - reference, 0) - reference) ** 2)))


def _cause(shape: Array, reference: Array, names: Sequence[str], usual: float) -> str | None:
    known = np.isfinite(shape + reference).all(1)
    shape, reference, names = (
        shape[known],
        reference[known],
        [name for name, kept in zip(names, known, strict=True) if kept],
    )
    if len(shape) < 2 or (misfit := _misfit(shape, reference)) < max(IMPROVEMENT * usual, 0.1 * radius(reference)):
        return None
    # A case that is merely rotated is no mistake.
    if (
        len(shape) > 2
        and _misfit(transform(fit_pose(shape, reference, "similarity"), shape), reference) < misfit / IMPROVEMENT
    ):
        return None
    placed = shape - np.median(shape - reference, 0)
    worst = np.argsort(np.linalg.norm(placed - reference, axis=1))[-2:]
    swapped, mirrored = shape.copy(), shape * np.r_[-1, np.ones(shape.shape[1] - 1)]
    swapped[worst] = shape[worst[::-1]]
    if _misfit(swapped, reference) < misfit / IMPROVEMENT:
        return "has {!r} and {!r} swapped".format(*sorted(names[k].removesuffix(" centre") for k in worst))
    return "has left and right swapped" if _misfit(mirrored, reference) < misfit / IMPROVEMENT else None


def contradictions(examples: Sequence[Example], structures: Mapping[int, str]) -> dict[str, str]:
    """Return what is swapped in each suspect case, judged by its named points and its regions' centres."""
    if len(structures) > 1:
        examples = [with_centres(example, structures) for example in examples]
    names, shapes = point_table([example.drawing for example in examples], examples[0].grid.ndim)
    whole = np.isfinite(shapes).all((1, 2))
    if len(names) < 2 or whole.sum() < 3:
        return {}
    reference = np.median(shapes[whole] - shapes[whole].mean(1, keepdims=True), axis=0)
    usual = float(np.median([_misfit(shape, reference) for shape in shapes[whole]]))
    causes = {
        example.name: _cause(shape, reference, names, usual) for example, shape in zip(examples, shapes, strict=True)
    }
    return {name: cause for name, cause in causes.items() if cause}
