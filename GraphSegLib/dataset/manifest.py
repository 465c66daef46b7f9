"""A CSV that lists each case's files, for a dataset in any other layout."""

import re
from pathlib import Path

from ..errors import GraphSegError
from ..io.files import IMAGE_SUFFIX, case_name, read_text
from ..io.tables import split_rows
from .case_files import Listing, Marks

COLUMNS = {
    "case": ("case", "name", "id"),
    "image": ("image", "images", "scan"),
    "labels": ("labels", "label", "mask", "segmentation"),
    "landmarks": ("landmarks", "points"),
    "patient": ("patient",),
}


def read_manifest(path: Path) -> Listing:
    """Any further column whose cells name image files holds the masks of the structure that it is named after."""
    header, rows, _ = split_rows(read_text(path), path)
    roles = {
        role: [k for k, title in enumerate(header) if title.casefold() in titles] for role, titles in COLUMNS.items()
    }
    if not roles["image"] or max(map(len, roles.values())) > 1 or len({*header}) < len(header):
        raise GraphSegError(f"{path} needs one column each for image, and for labels, landmarks or a structure's name.")
    named = {places[0] for places in roles.values() if places}
    structures = {
        title: k
        for k, title in enumerate(header)
        if k not in named and any(IMAGE_SUFFIX.search(row[k]) for row in rows)
    }
    listing = Listing(may_wait=True)

    def located(cell: str) -> Path:
        if not (found := path.parent / cell.replace("\\", "/")).exists():
            listing.problems.append(f"{path} lists {cell!r}, which does not exist.")
        return found

    for row in rows:
        cells = {role: row[places[0]] if places else "" for role, places in roles.items()}
        case = cells["case"] or case_name(Path(cells["image"].replace("\\", "/")))
        if (
            not cells["image"]
            or case.casefold() in map(str.casefold, listing.images)
            or not re.fullmatch(r"[^./\\][^/\\]*", case)
        ):
            listing.problems.append(
                f"{path} gives the case {case!r} no image, or no plain name of its own; add a column named case."
            )
            continue
        listing.images[case] = located(cells["image"])
        files = {"": cells["labels"], **{name: row[k] for name, k in structures.items()}}
        if labels := {name: located(cell) for name, cell in files.items() if cell}:
            listing.labels[case] = labels
        if cells["landmarks"]:
            listing.marks[case] = Marks(located(cells["landmarks"]))
        if cells["patient"]:
            listing.patients[case] = cells["patient"]
    return listing
