"""The graph file: JSON with `points`, a list of names, and `edges`, a list of pairs of names."""

import json
from collections.abc import Sequence
from pathlib import Path

from ..errors import GraphSegError
from .files import read_json, write_text


def read_graph(path: Path) -> tuple[list[str], list[tuple[str, str]]]:
    """Return every name that the file uses, and its edges."""
    content = read_json(path)
    if (
        not isinstance(content, dict)
        or not isinstance(content.get("edges"), list)
        or not isinstance(content.get("points", []), list)
    ):
        raise GraphSegError(
            f'{path} is not a graph file: it needs the form {{"points": ["a", "b"], "edges": [["a", "b"]]}}.'
        )
    edges = []
    for edge in content["edges"]:
        if not isinstance(edge, list) or len(edge) != 2 or str(edge[0]).strip() == str(edge[1]).strip():
            raise GraphSegError(f"{path} has the edge {json.dumps(edge)}; an edge is a pair of two different names.")
        edges.append((str(edge[0]).strip(), str(edge[1]).strip()))
    names = [str(name).strip() for name in content.get("points", [])] + [name for edge in edges for name in edge]
    return list(dict.fromkeys(names)), edges


def write_graph(path: Path, points: Sequence[str], edges: Sequence[tuple[str, str]]) -> None:
    """Write one edge a line, for editing by hand."""
    rows = ",\n".join(f"    {json.dumps(list(edge), ensure_ascii=False)}" for edge in edges)
    write_text(
        path, f'{{\n  "points": {json.dumps(list(points), ensure_ascii=False)},\n  "edges": [\n{rows}\n  ]\n}}\n'
    )
