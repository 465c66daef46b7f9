"""Bringing the JSON of older model files to the present format. No other code knows of old formats."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from ..graph.settings import FitSettings
from ..io.files import fingerprint_of
from . import format_1

type Json = dict[str, Any]

VERSION = 2
# Format 1 had no numbers for these features. They move no mask or point that it gave, so it takes the present ones.
SINCE_1 = {key: asdict(getattr(FitSettings(), key)) for key in ("clicks", "doubts", "small_doubts", "points")}


def _renamed(old: Json, **names: str) -> Json:
    return {names.get(key, key): value for key, value in old.items()}


def _appearance_from_1(old: Json) -> Json:
    if old["type"] != "LearnedRegion":
        return old | {"patches": None, "settings": format_1.VOTES if old["type"] == "Votes" else format_1.PROFILES}
    passes = {
        name: old[name] | {"layout": old[name]["layout"] | {"settings": format_1.CASCADE}, "softmax": False}
        for name in ("locator", "outliner", "finisher")
    }
    saved = _renamed(
        old, parts="pieces", sureness="reference_confidence", veto="veto_weight", restraint="coarse_prior_weight"
    )
    return (
        saved
        | passes
        | {"guard": None, "settings": {key: saved.get(key, value) for key, value in format_1.BORDER.items()}}
    )


def _region_from_1(part: Json) -> Json:
    return part["region"] | {"name": part["name"], "size_margin": 1.4, "usually_partial": False}


def _graph_from_1(part: Json) -> Json:
    graph = _renamed(part, point_names="landmark_names", freedom="transform_type", turns="rotations")
    graph |= {"pose_search": None, "mismatch_scale": None}
    graph["appearance"] = _appearance_from_1(part["appearance"])
    if part["region"] is None:
        return graph
    return graph | _renamed(part["region"], parts="pieces") | {"region": _region_from_1(part)}


def _group_from_1(graph: Json) -> Json:
    """Each region had a locator of its own."""
    appearance = graph["appearance"]
    head = appearance | {"label": graph["region"]["label"], "rivals": []}
    return {"locator": {"stage": appearance["locator"], "heads": [head], "context": None}, "anatomy": None}


def _loci_from_1(anatomy: Json) -> Json:
    locator = anatomy["locator"]
    return locator | {
        "type": "LociModel",
        "expected": _renamed(locator["expect"], finenesses="boundary_scales"),
        "regions": [_region_from_1(part) for part in anatomy["parts"]],
        "thresholds": [_renamed(each, threshold="level", hold="shape_weight") for each in locator["shadings"]],
        "settings": format_1.LOCI | {"doubts": SINCE_1["doubts"]},
    }


def _from_1(anatomy: Json) -> Json:
    card = {"settings": {}, "about": {}, "seen": [], "label_folder": None, "terms": {}} | anatomy["card"]
    card["label_folder"] = card["label_folder"] and fingerprint_of(card["label_folder"])
    if anatomy.get("locator"):
        return {"method": _loci_from_1(anatomy), "card": card}
    graphs = [_graph_from_1(part) for part in anatomy["parts"]]
    method = {
        "type": "GraphModel",
        "points": graphs[0] if graphs[0]["region"] is None else None,
        "region_models": [graph for graph in graphs if graph["region"] is not None],
        "groups": [_group_from_1(graph) for graph in graphs if graph["appearance"]["type"] == "LearnedRegion"],
        "frame": anatomy["frame"],
        "margin_level": None,
        "settings": format_1.GRAPH | SINCE_1,
    }
    return {"method": method, "card": card}


STEPS: dict[int, Callable[[Json], Json]] = {1: _from_1}
"""For each old format, the step to the next one."""


def migrated(model: Json, version: int) -> Json:
    for step in range(version, VERSION):
        model = STEPS[step](model)
    return model
