"""A dataset's cases: their files, whatever the layout, and the states that annotating gave them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import GraphSegError
from ..io.files import IMAGE_SUFFIX, MARKUP_SUFFIX, read_json
from .case_files import CaseFiles, Listing, Marks, by_case
from .folders import list_folders, standard_folders
from .manifest import read_manifest

STATES_FILE, MANIFEST_FILE = "cases.json", "cases.csv"
OWN_FOLDER = "graphseg"
"""Where annotating keeps its files in a dataset of another layout. They take the place of the dataset's own."""
STATES = NEW, DRAFT, ACCEPTED, REMOVED = "new", "draft", "accepted", "removed"
SHOWN_CASES = 5


def read_states(root: Path) -> dict[str, dict[str, Any]]:
    """Return what the Annotate tab recorded of each case; nothing for a dataset made by other means."""
    states = read_json(root / STATES_FILE) if (root / STATES_FILE).exists() else {}
    if not isinstance(states, dict) or not all(
        isinstance(entry, dict) and "state" in entry for entry in states.values()
    ):
        raise GraphSegError(f'{root / STATES_FILE} needs the form {{"case": {{"state": "accepted"}}}}.')
    for case, entry in states.items():
        if entry["state"] not in STATES:
            raise GraphSegError(
                f"{root / STATES_FILE} gives {case!r} the state {entry['state']!r}; use {', '.join(STATES)}."
            )
    return states


def read_patients(root: Path, cases: Sequence[str]) -> dict[str, str]:
    """Return, for each case that `pairs.json` groups with others as one patient's, the group's first case."""
    path = root / "pairs.json"
    groups = read_json(path) if path.exists() else []
    if not isinstance(groups, list) or not all(isinstance(group, list) and len(group) > 1 for group in groups):
        raise GraphSegError(f'{path} needs the form [["before", "after"]].')
    if unknown := [name for group in groups for name in group if name not in cases]:
        raise GraphSegError(f"{path} names {unknown[0]!r}, which is no annotated case.")
    patients: dict[str, str] = {}
    for group in groups:
        merged = {patients.get(name, name) for name in group}
        patients = {name: group[0] if first in merged else first for name, first in patients.items()} | dict.fromkeys(
            group, group[0]
        )
    return patients


def case_state(states: Mapping[str, Mapping[str, Any]], case: str, annotated: bool) -> str:
    """Return a case's recorded state. An annotation that was made by other means counts as accepted."""
    return str(states[case]["state"]) if case in states else ACCEPTED if annotated else NEW


class DatasetLayout:
    """The dataset in a folder, or in a CSV that lists its files. `label_folder` names other labels than the usual."""

    def __init__(self, dataset: Path, label_folder: str | None = None) -> None:
        self.root, self._label_folder = dataset.parent if dataset.is_file() else dataset, label_folder
        self._manifest = dataset if dataset.is_file() else dataset / MANIFEST_FILE
        if dataset.is_file() and (dataset.suffix.lower() != ".csv" or label_folder):
            raise GraphSegError(
                f"{dataset} is no dataset: name a folder, or a CSV of each case's files without --labels."
            )

    def listing(self, annotating: bool = True) -> Listing:
        """Return the dataset's files; with those of `annotating`, if it has kept any apart, in their place."""
        if not self.root.is_dir():
            raise GraphSegError(f"{self.root} is not a dataset: there is no such folder.")
        listed = self._manifest.is_file() and (
            self._manifest.name != MANIFEST_FILE or not (self.root / "images").is_dir()
        )
        found = read_manifest(self._manifest) if listed else list_folders(self.root, self._label_folder, OWN_FOLDER)
        if (own := self.root / OWN_FOLDER).is_dir() and annotating and self._label_folder is None:
            found.is_plain = False
            found.images |= by_case(own / "images", IMAGE_SUFFIX, found.problems)
            found.labels |= {
                case: {"": path} for case, path in by_case(own / "labels", IMAGE_SUFFIX, found.problems).items()
            }
            found.marks |= {
                case: Marks(path) for case, path in by_case(own / "landmarks", MARKUP_SUFFIX, found.problems).items()
            }
        return found

    def folders(self) -> dict[str, Path]:
        """Return where new "images", "labels" and "landmarks" go."""
        return standard_folders(self.root if self.listing().is_plain else self.root / OWN_FOLDER, self._label_folder)

    def cases(self, problems: list[str], all_annotated: bool = True) -> list[CaseFiles]:
        """Return the annotated cases that do not wait for acceptance, and add to `problems` what is wrong.

        With `all_annotated`, an image without an annotation is a problem, unless most are so, or the layout allows it.
        """
        found, states = self.listing(), read_states(self.root)
        problems += found.problems
        if not found.images:
            raise GraphSegError(
                "\n".join(problems)
                or f"{self.root} is not a dataset: it has no scan in a folder named images, nor in another layout."
            )
        annotated = {*found.labels, *found.marks}
        images = {
            case: path
            for case, path in found.images.items()
            if not states or case_state(states, case, case in annotated) == ACCEPTED
        }
        needed = {*images} & {*found.labels} or {*images} & {*found.marks}
        if images and not needed:
            raise GraphSegError(
                "\n".join(problems)
                or f"{self.root} has no annotations: it needs files in a folder named labels or landmarks."
            )
        if all_annotated and not found.may_wait and 2 * len(needed) > len(images):
            problems += [
                f"{path} has no annotation; add one, or give --only-annotated."
                for case, path in images.items()
                if case not in needed
            ]
        return [
            CaseFiles(case, path, found.labels.get(case, {}), found.marks.get(case))
            for case, path in images.items()
            if case in needed
        ]

    def pairing(self) -> str:
        """Return which files go together, for some of the cases, and how many images are left out."""
        cases, count = self.cases([], all_annotated=False), len(self.listing().images)

        def shown(path: Path) -> str:
            return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

        lines = [
            f"{self.root}: {len(cases)} annotated case(s)"
            + f"; {count - len(cases)} other image(s) are left out" * (count > len(cases))
        ]
        for each in cases[:SHOWN_CASES]:
            files = [shown(path) + f" ({name})" * bool(name) for name, path in each.labels.items()]
            files = [
                *files[:3],
                *[f"{len(files) - 3} more"] * (len(files) > 3),
                *([shown(each.marks.path)] if each.marks else []),
            ]
            lines.append(f"  {shown(each.image)} with {', '.join(files)}")
        return "\n".join([*lines, *[f"  and {len(cases) - SHOWN_CASES} more"] * (len(cases) > SHOWN_CASES)])
