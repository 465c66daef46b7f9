"""A model's proposals for the cases of a dataset that is being annotated. They never replace a person's work."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..errors import GraphSegError
from ..geometry.drawing import Drawing
from ..geometry.image import Array
from ..geometry.scan import Scan
from ..io.files import file_digest
from ..io.labels import Segment
from .layout import ACCEPTED, DRAFT, NEW
from .structures import unify
from .workspace import Workspace

# So many accepted cases are read to learn which structures a dataset has.
SAMPLE_CASES = 4


@dataclass(frozen=True)
class Wanted:
    """The value and the name that the dataset has for each of a model's structures, and the name for each point."""

    structures: Mapping[str, tuple[int, str]]
    points: Mapping[str, str]

    @classmethod
    def of(
        cls,
        workspace: Workspace,
        title: str,
        structures: Mapping[int, str],
        points: Sequence[str],
        seen: Collection[str],
    ) -> "Wanted":
        """Match by name, in any letter case. Labels without names match by value only if the model has `seen` them."""
        labelled, states = workspace.files("labels"), workspace.cases()
        cases = [case for case in states if case in labelled and not is_untouched(workspace, case)]
        scans = {
            case: workspace.scan(case)
            for case in sorted(cases, key=lambda case: states[case] != ACCEPTED)[:SAMPLE_CASES]
        }
        names, listed = unify([workspace.segments(case, scan) for case, scan in scans.items()])[0], workspace.points
        if not names and not listed:
            return cls({name: (value, name) for value, name in structures.items()}, {name: name for name in points})
        ours = {name.casefold(): (value, name) for value, name in names.items() if not name.isdecimal()}
        if any(scan.digest in seen for scan in scans.values()):
            ours = {
                name.casefold(): (value, names[value])
                for value, name in structures.items()
                if names.get(value, "").isdecimal()
            } | ours
        folded = {name.casefold(): name for name in listed}
        wanted = cls(
            {name: ours[name.casefold()] for name in structures.values() if name.casefold() in ours},
            {name: folded[name.casefold()] for name in points if name.casefold() in folded},
        )
        if not wanted.structures and not wanted.points:
            found, marked = (
                ", ".join(each[:6]) for each in ([*structures.values(), *points], [*names.values(), *listed])
            )
            raise GraphSegError(
                f"The model {title} finds {found}, but this dataset has {marked}; choose another model."
            )
        return wanted

    def renamed(
        self, segments: Sequence[Segment], points: Mapping[str, Array]
    ) -> tuple[list[Segment], dict[str, Array]]:
        own = [(each, self.structures[str(each.name)]) for each in segments if each.name in self.structures]
        return [replace(each, value=value, name=name) for each, (value, name) in own], {
            self.points[name]: at for name, at in points.items() if name in self.points
        }


def _content(workspace: Workspace, case: str) -> list[str]:
    paths = (workspace.files(kind).get(case) for kind in ("labels", "landmarks"))
    return [file_digest(path) for path in paths if path and path.is_file()]


def proposal_of(workspace: Workspace, case: str) -> dict[str, Any] | None:
    """Return the `model` and the `doubt` of the case's last proposal."""
    return workspace.entries().get(case, {}).get("proposal")


def is_untouched(workspace: Workspace, case: str) -> bool:
    """Tell whether a case waits, and holds nothing but what a model proposed."""
    proposal = proposal_of(workspace, case) or {"content": []}
    return workspace.cases().get(case, ACCEPTED) != ACCEPTED and _content(workspace, case) == proposal["content"]


def write_proposal(
    workspace: Workspace,
    case: str,
    scan: Scan,
    segments: Sequence[Segment],
    points: Mapping[str, Array],
    title: str,
    doubt: float,
    replacing: bool = False,
) -> None:
    """Add what the case lacks; or, if it is untouched or if `replacing`, put these in the place of its own."""
    untouched, own, drawing = is_untouched(workspace, case), workspace.segments(case, scan), workspace.drawing(case)
    if untouched:
        own, drawing = [], Drawing()
    elif replacing:
        own = [
            each
            for each in own
            if (each.name or str(each.value)).casefold() not in [str(new.name).casefold() for new in segments]
        ]
    drawn, added = [(each.name or str(each.value)).casefold() for each in own], list[Segment]()
    for each in segments if not drawing.curves else ():
        if str(each.name).casefold() not in drawn:
            taken = [other.value for other in (*own, *added)]
            added.append(replace(each, value=max(taken) + 1) if each.value in taken else each)
    lacking = {name: at for name, at in points.items() if name not in {*drawing.points, *workspace.missing(case)}}
    if not added and not lacking and not untouched:
        raise GraphSegError("This case already has all that the model can propose.")
    workspace.record(case, DRAFT)
    workspace.add_points(*(name for name in lacking if name not in workspace.points))
    if added or (untouched and case in workspace.files("labels")):
        workspace.save_labels(case, [*own, *added], scan)
    if lacking or (untouched and case in workspace.files("landmarks")):
        workspace.save_drawing(case, replace(drawing, points={**drawing.points, **lacking}))
    # Corrections are a person's work too, so no later proposal replaces them unasked.
    content = _content(workspace, case) if untouched and not replacing else None
    workspace.record(case, proposal={"model": title, "doubt": round(doubt, 3), "content": content})


def withdraw(workspace: Workspace, cases: Collection[str]) -> None:
    """Take the proposals off those of the cases that nobody has touched since."""
    for case in [case for case in cases if proposal_of(workspace, case) and is_untouched(workspace, case)]:
        workspace.save_labels(case, [], workspace.scan(case))
        workspace.save_drawing(case, Drawing())
        workspace.record(case, NEW, proposal=None)


def by_doubt(workspace: Workspace) -> dict[str, float | None]:
    """Return the cases with their proposals' doubts: the most doubtful first, and the accepted ones last."""
    states, entries = workspace.cases(), workspace.entries()
    doubts = {
        case: (entries.get(case, {}).get("proposal") or {}).get("doubt") if state != ACCEPTED else None
        for case, state in states.items()
    }
    if not any(doubts.values()):
        return doubts
    return dict(sorted(doubts.items(), key=lambda item: (states[item[0]] == ACCEPTED, -(item[1] or 0))))
