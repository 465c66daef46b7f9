"""Finding a dataset's files in the layouts that researchers keep them in."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..errors import GraphSegError
from ..io.files import IMAGE_SUFFIX, MARKUP_SUFFIX, case_name, is_dicom, visible
from ..io.markups import cases_in
from .case_files import Listing, Marks, by_case, unread_files
from .matching import WORDS, match_names

# In the order in which they are looked for.
IMAGE_FOLDERS = ("images", "imagesTr", "image", "img", "imgs", "scans", "volumes")
LABEL_FOLDERS = ("labels", "labelsTr", "label", "masks", "mask", "segmentations", "segmentation", "segs", "seg")
IMAGE_WORDS = {"ct", "mr", "mri", "image", "imaging", "img", "scan", "volume", "dicom"}
LABEL_WORDS = {*map(str.casefold, LABEL_FOLDERS), "gt", "lbl", "annotation", "truth"}
POINT_WORDS = {"landmarks", "points"}


def _has_word(path: Path, words: set[str]) -> bool:
    return bool(words & set(WORDS.findall(path.name.casefold())))


def _is_series(folder: Path) -> bool:
    """Tell whether a folder holds DICOM, and so is one image."""
    return any(path.is_file() and is_dicom(path) for path in folder.rglob("*"))


def _within(folder: Path, problems: list[str]) -> Iterator[tuple[str, Path]]:
    """Yield the images in a folder and in its subfolders, by their paths within it less their suffixes."""
    found = by_case(folder, IMAGE_SUFFIX, problems)
    problems += unread_files(folder, found)
    for name, path in found.items():
        if path.is_dir() and not _is_series(path):
            yield from ((f"{name}/{inner}", each) for inner, each in _within(path, problems))
        else:
            yield name, path


def _paired(cases: Mapping[str, Path], files: Mapping[str, Path], problems: list[str]) -> dict[str, dict[str, Path]]:
    """Files of the cases' own names need no guessing; a stray among them is an error, not another way of naming."""
    exact = {name: {"": path} for name, path in files.items() if name in cases}
    if 2 * len(exact) <= len(files) and cases:
        return match_names(cases, files, problems)
    problems += [f"{path} has no image of its name." for name, path in files.items() if name not in cases]
    return exact


def _add_marks(listing: Listing, root: Path, files: Mapping[str, Path]) -> None:
    """Pair the `files` of points, and any table or TPS file for all cases."""
    tables = [
        path
        for path in visible(root)
        if path.stem.casefold() in POINT_WORDS and path.suffix.lower() in (".csv", ".tps")
    ]
    tables += [
        path
        for name, path in files.items()
        if name not in listing.images and path.suffix.lower() in (".csv", ".tps") and len(files) == 1 and cases_in(path)
    ]
    marks = {name: Marks(path) for name, path in files.items() if path not in tables}
    for table in tables:
        if not (entries := cases_in(table)):
            listing.problems.append(f"{table} needs a column named case or image.")
        listing.problems += [f"{table} and {marks[name].path} both mark {name!r}." for name in entries if name in marks]
        marks |= {name: Marks(table, name) for name in entries}
    shown = {name: Path(f"{each.path}: {name}") if each.entry else each.path for name, each in marks.items()}
    by_shown = dict(zip(shown.values(), marks.values(), strict=True))
    for case, own in _paired(listing.images, shown, listing.problems).items():
        if len(own) > 1:
            listing.problems.append(
                f"{' and '.join(map(str, own.values()))} mark one case; put them in a folder named {case}."
            )
        listing.marks[case] = by_shown[next(iter(own.values()))]


def _subfolder(root: Path, names: tuple[str, ...]) -> Path | None:
    """Return the first of the folders with these names that holds anything; else the first that exists."""
    present = {path.name.casefold(): path for path in visible(root) if path.is_dir()}
    found = [present[name.casefold()] for name in names if name.casefold() in present]
    return next((each for each in found if visible(each)), next(iter(found), None))


def standard_folders(root: Path, label_folder: str | None) -> dict[str, Path]:
    """Return the folders of "images", "labels" and "landmarks" that the dataset has, or would get."""
    images = (_subfolder(root, IMAGE_FOLDERS) if root.is_dir() else None) or root / "images"
    usual = "labelsTr" if images.name == "imagesTr" else "labels"
    labels = root / label_folder if label_folder else root.is_dir() and _subfolder(root, (usual, *LABEL_FOLDERS))
    return {"images": images, "labels": labels or root / usual, "landmarks": root / "landmarks"}


def _by_kind(root: Path, folders: Mapping[str, Path]) -> Listing:
    problems = (listing := Listing()).problems
    listing.images = found = by_case(folders["images"], IMAGE_SUFFIX, problems)
    if folders["images"].name == "imagesTr":
        # nnU-Net numbers each channel's file.
        further = [name for name in found if re.search(r"_000[1-9]$", name) and f"{name[:-1]}0" in found]
        problems += [f"{found[name]} is a further channel; GraphSeg takes one." for name in further]
        listing.images = {name.removesuffix("_0000"): path for name, path in found.items() if name not in further}
    listing.labels = _paired(listing.images, labels := dict(_within(folders["labels"], problems)), problems)
    marks = by_case(folders["landmarks"], MARKUP_SUFFIX, problems)
    problems += unread_files(folders["landmarks"], marks)
    _add_marks(listing, root, marks)
    own = all(each.entry is None and case_name(each.path) == case for case, each in listing.marks.items())
    listing.is_plain = own and all(labels.get(case) == each.get("", "none") for case, each in listing.labels.items())
    return listing


def _side_by_side(root: Path, label_folder: Path, files: Mapping[str, Path]) -> Listing:
    """The images lie in the root itself; their labels beside them, or in a folder, as in MONAI Label's labels/final."""
    beside = (
        {} if label_folder.is_dir() else {name: path for name, path in files.items() if _has_word(path, LABEL_WORDS)}
    )
    listing = Listing({name: path for name, path in files.items() if name not in beside})
    listing.may_wait = (label_folder / "final").is_dir()
    labels = beside or dict(_within(label_folder / "final" if listing.may_wait else label_folder, listing.problems))
    listing.labels = _paired(listing.images, labels, listing.problems)
    marks = {case_name(path): path for path in visible(root) if path.name.lower().endswith((".mrk.json", ".fcsv"))}
    _add_marks(listing, root, by_case(root / "landmarks", MARKUP_SUFFIX, listing.problems) | marks)
    return listing


def _by_patient(root: Path, patients: Mapping[str, Path], label_folder: str | None) -> Listing:
    """Each case has a folder, with its image and then a label map, or a mask for each structure."""
    listing, labels, marks = Listing(), dict[str, Path](), {}
    for case, folder in patients.items():
        if not (files := dict(_within(folder, listing.problems))):
            continue
        top = [name for name, path in files.items() if "/" not in name and not _has_word(path, LABEL_WORDS)]
        images = [
            name for name in top if _has_word(files[name], IMAGE_WORDS) or name == case or files[name].is_dir()
        ] or top
        if len(images) != 1:
            listing.problems.append(
                f"{folder} has {len(images)} files that may be its image; list each case's files in a CSV."
            )
            continue
        listing.images[case] = files.pop(images[0])
        chosen = {
            name: path for name, path in files.items() if label_folder is None or name.startswith(f"{label_folder}/")
        }
        labels |= {name if case in name else f"{case}/{name}": path for name, path in chosen.items()}
        if found := [
            path
            for path in visible(folder)
            if path.name.lower().endswith((".mrk.json", ".fcsv", ".tps")) or (path.stem.casefold() in POINT_WORDS)
        ]:
            listing.problems += [f"{folder} has several files of points; put them in a folder named landmarks."] * (
                len(found) > 1
            )
            marks[case] = found[0]
    listing.labels = match_names(listing.images, labels, listing.problems) if labels else {}
    for own in listing.labels.values():
        # A lone mask that is not called a label map is named after its structure.
        if (
            [*own] == [""]
            and not _has_word(own[""], LABEL_WORDS | {*"0123456789"})
            and case_name(own[""]).replace("_", "").isalpha()
        ):
            own[case_name(own[""])] = own.pop("")
    _add_marks(listing, root, marks)
    return listing


def list_folders(root: Path, label_folder: str | None, ignored: str) -> Listing:
    """Return the files in whichever layout the folder has, leaving out its subfolder `ignored`."""
    folders, twins = standard_folders(root, label_folder), list[str]()
    entries = {name: path for name, path in by_case(root, IMAGE_SUFFIX, twins).items() if path.name != ignored}
    files = {name: path for name, path in entries.items() if path.is_file()}
    if folders["images"].is_dir() or files:
        if label_folder is not None and not folders["labels"].is_dir():
            raise GraphSegError(f"{folders['labels']} does not exist.")
        if folders["images"].is_dir():
            return _by_kind(root, folders)
        listing = _side_by_side(root, folders["labels"], files)
        listing.problems += twins
        return listing
    listing = _by_patient(
        root, {name: path for name, path in entries.items() if path not in folders.values()}, label_folder
    )
    listing.is_plain = not listing.images and not listing.problems
    return listing
