"""What the graphs add to the same networks: python Testing/benchmarks/ablation.py [RUN ...]"""

from dataclasses import replace
from functools import partial

from common import gs, run_named, structure_scores, unseen_cases  # isort: skip

import numpy as np

from GraphSegLib.io.images import read_scan


def largest_piece_only(model):
    """Return the model without the graph between its structures, and with no say for their meshes."""

    def unconstrained(graph):
        settings = replace(graph.appearance.settings, veto_weight=0.0)
        return replace(graph, appearance=replace(graph.appearance, graph_share=0.0, settings=settings, guard=None))

    groups = tuple(replace(group, anatomy=None) for group in model.method.groups)
    regions = tuple(map(unconstrained, model.method.region_models))
    return replace(model, method=replace(model.method, groups=groups, region_models=regions))


def compared(run):
    rows = {"with the graphs": [], "the largest piece": []}
    for annotation, case, model in unseen_cases(run):
        scan = read_scan(annotation.files.image)
        for own, each in zip(rows.values(), (model, largest_piece_only(model)), strict=True):
            found = {structure.label: structure.mask for structure in gs.segment(scan, each).structures}
            own += [(row["dice"], row["gross_ml"]) for row in structure_scores(found, case).values()]
    return [
        {"fit": name, **dict(zip(("dice", "gross_ml"), np.mean(own, axis=0).tolist(), strict=True))}
        | {"worst_gross_ml": max(gross for _, gross in own)}
        for name, own in rows.items()
    ]


if __name__ == "__main__":
    run_named({run: partial(compared, run) for run in ("liver", "abdomen")})
