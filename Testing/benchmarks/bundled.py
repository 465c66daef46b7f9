"""Rebuild a bundled model: python Testing/benchmarks/bundled.py liver|abdomen"""

import sys
from dataclasses import replace

from common import gs  # isort: skip

from organs import TERMS, named_datasets

from GraphSegLib.io.files import read_json
from GraphSegLib.model.model import BUNDLED_FOLDER

OPTIONS = {"liver": {"label": "liver"}, "abdomen": {}}


def as_label_1(method):
    """Among the organs the liver has the value 6, but on its own it has 1."""
    (graph,), (group,) = method.region_models, method.groups
    locator = replace(group.locator, heads=(replace(group.locator.heads[0], label=1),))
    graph = replace(graph, region=replace(graph.region, label=1))
    return replace(method, region_models=(graph,), groups=(replace(group, locator=locator),))


def finished(name, model):
    terms = {each: TERMS[each] for each in model.structures.values()}
    card = replace(model.card, about=read_json(BUNDLED_FOLDER / f"{name}.card.json"), terms=terms)
    return gs.Model(as_label_1(model.method) if name == "liver" else model.method, card)


if __name__ == "__main__":
    (name,) = sys.argv[1:]
    finished(name, gs.train(named_datasets(), **OPTIONS[name])).save(BUNDLED_FOLDER / f"{name}.gsm")
