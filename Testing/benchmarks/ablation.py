"""What the graphs add to the same networks: python Testing/benchmarks/ablation.py [RUN ...]"""

from dataclasses import replace
from functools import partial

from common import gs, run_named, unseen_cases  # isort: skip

import numpy as np

from GraphSegLib.evaluation.metrics import mask_scores
from GraphSegLib.geometry import masks


def largest_piece_only(model):
    """Return the model without the graph between its structures, and with no say for their meshes."""

    def unconstrained(graph):
        settings = replace(graph.appearance.settings, veto_weight=0.0)
        return replace(graph, appearance=replace(graph.appearance, graph_share=0.0, settings=settings, guard=None))

    groups = tuple(replace(group, anatomy=None) for group in model.method.groups)
    regions = tuple(map(unconstrained, model.method.region_models))
    return replace(model, method=replace(model.method, groups=groups, region_models=regions))


def scores(result, case):
    """Yield each labelled structure's Dice and gross error. One that is not found is all gross error."""
    found = {each.label: each.mask for each in result.structures}
    for label, truth in case.masks.items():
        if label not in found:
            yield 0.0, masks.size(truth) / 1000
            continue
        grid = masks.union([truth, found[label]]).grid
        row = mask_scores(masks.painted([found[label]], grid), masks.painted([truth], grid), grid.spacing)
        yield row["dice"], row["gross_ml"]


def compared(run):
    rows = {"with the graphs": [], "the largest piece": []}
    for annotation, case, model in unseen_cases(run):
        for own, each in zip(rows.values(), (model, largest_piece_only(model)), strict=True):
            own += scores(gs.segment(annotation.files.image, each), case)
    return [
        {"fit": name, **dict(zip(("dice", "gross_ml"), np.mean(own, axis=0).tolist(), strict=True))}
        | {"worst_gross_ml": max(gross for _, gross in own)}
        for name, own in rows.items()
    ]


if __name__ == "__main__":
    run_named({run: partial(compared, run) for run in ("liver", "abdomen")})
