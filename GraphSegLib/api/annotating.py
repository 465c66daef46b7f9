"""The long jobs of annotating: adding many scans, and letting a model propose an annotation for each."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..dataset.case_store import DuplicateError
from ..dataset.proposals import Wanted, is_untouched, write_proposal
from ..dataset.workspace import Workspace
from ..errors import GraphSegError, WriteError
from ..geometry.scan import Scan
from ..graph.model import GraphModel
from ..io.files import IMAGE_SUFFIX, PathLike, is_dicom, reading, suffix_of, visible
from ..io.images import read_scan
from ..model.model import Model, as_model
from ..progress import Progress, silent
from .segmentation import segment

FAILED_DOUBT = 99.0


@dataclass
class Added:
    """The `sources` by case, which the dataset does not keep; the `new` cases; and what was `skipped`, and why."""

    sources: dict[str, str] = field(default_factory=dict)
    new: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def scans_in(folder: Path) -> list[Path]:
    """Return a folder's image files and subfolders; or the folder itself if it holds the slices of one series."""
    with reading(folder):
        found = [path for path in visible(folder) if path.is_dir() or IMAGE_SUFFIX.search(path.name)]
        slices = [path for path in visible(folder) if path.is_file() and is_dicom(path)]
    if slices:
        from ..io.dicom.series import find_stacks

        if len(stacks := find_stacks(folder, slices)) == 1 and len(stacks[0].frames) > 2:
            return [folder]
    return [path for path in found if suffix_of(path) != ".img"]


def add_scans(dataset: PathLike, images: Sequence[PathLike], progress: Progress = silent) -> Added:
    """Copy scans' voxels into a dataset, under names that say nothing of the patients."""
    workspace, added = Workspace(dataset), Added()
    for number, path in enumerate(map(Path, images)):
        progress(number / len(images), f"adding scan {number + 1}")
        try:
            scan = read_scan(path)
            scan = Scan.of("", scan.image) if scan.is_picture else scan
            added.new.append(case := workspace.add_case(scan.in_space(scan.image)))
            added.sources[case] = str(path)
        except DuplicateError as error:
            added.sources.setdefault(error.case, str(path))
            added.skipped.append(f"{path.name} is in the dataset already, as {error.case}.")
        except WriteError:
            raise
        except GraphSegError as error:
            added.skipped.append(error.message)
    return added


def wanted_of(workspace: Workspace, model: Model) -> Wanted:
    points = model.method.points if isinstance(model.method, GraphModel) else None
    return Wanted.of(workspace, model.title, model.structures, points.landmark_names if points else (), model.card.seen)


def preannotate(dataset: PathLike, model: Model | PathLike | None, progress: Progress = silent) -> list[str]:
    """Give each case that nobody has worked on the model's proposal, as a draft; return those cases."""
    workspace, model, done = Workspace(dataset), as_model(model), []
    wanted, cases = wanted_of(workspace, model), [case for case in workspace.cases() if is_untouched(workspace, case)]
    for number, case in enumerate(cases):
        progress(number / len(cases), f"pre-annotating {case}")
        if case not in workspace.cases():
            continue
        scan = workspace.scan(case)
        try:
            result = segment(scan, model)
            found, doubt = wanted.renamed([each.segment for each in result.structures], result.points), result.doubt
        except GraphSegError:
            # The case that the model cannot do at all has the most to teach it.
            found, doubt = ([], {}), FAILED_DOUBT
        if is_untouched(workspace, case):
            write_proposal(workspace, case, scan, *found, model.title, doubt)
            done.append(case)
    return done
