"""Datasets as researchers keep them give the same cases as a plain one, or an error that names the cause."""

import numpy as np
import pytest
from support.datasets import in_3d, write_image

import GraphSegLib as gs
from GraphSegLib.dataset.matching import match_names
from GraphSegLib.dataset.training_set import describe_pairing, open_dataset
from GraphSegLib.dataset.workspace import Workspace
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.geometry.drawing import Drawing
from GraphSegLib.geometry.image import Image
from GraphSegLib.io.markups import write_drawing

NUMBERS = (1, 2, 11, 12)
PHANTOMS = {k: make_phantom(k, 2, 3) for k in NUMBERS}
STRUCTURES = {1: "organ", 2: "rib_2"}
# The image's path, then that of the label map or, with {name}, of each mask.
LAYOUTS = {
    "prefixes": ("img/img{k:04}.nii.gz", "label/label{k:04}.nii.gz"),
    "suffixes": ("images/p{k}_ct.nrrd", "labels/p{k}_seg.nrrd"),
    "one folder": ("volume-{k}.nii", "segmentation-{k}.nii"),
    "masks by case": ("images/{k}.nrrd", "labels/{k}/{name}.nrrd"),
    "masks by structure": ("images/c{k}.nrrd", "masks/{name}/c{k}.nrrd"),
    "masks by suffix": ("images/c{k}.nrrd", "labels/c{k}_{name}.nrrd"),
    "TotalSegmentator": ("s{k:04}/ct.nii.gz", "s{k:04}/segmentations/{name}.nii.gz"),
    "KiTS": ("case_{k:05}/imaging.nii.gz", "case_{k:05}/segmentation.nii.gz"),
    "MONAI Label": ("spleen_{k}.nii.gz", "labels/final/spleen_{k}.nii.gz"),
}


def write_layout(root, image, labels):
    for k, phantom in PHANTOMS.items():
        write_image(phantom.image, root / image.format(k=k))
        for value, name in STRUCTURES.items() if "{name}" in labels else [(0, "")]:
            values = np.uint8(phantom.labels.array == value) if value else phantom.labels.array
            write_image(phantom.labels.with_array(values), root / labels.format(k=k, name=name))
    return root


def assert_paired(cases):
    assert len(cases.examples) == len(NUMBERS)
    for example in cases.examples:
        (phantom,) = [each for each in PHANTOMS.values() if np.array_equal(each.image.array, example.image().array)]
        assert [mask.array.sum() for mask in example.masks.values()] == [
            (phantom.labels.array == k).sum() for k in (1, 2)
        ]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_pairs_every_image_with_its_own_labels(tmp_path, layout):
    image, labels = LAYOUTS[layout]
    cases = open_dataset(write_layout(tmp_path, image, labels))
    assert_paired(cases)
    assert cases.structures == (STRUCTURES if "{name}" in labels else {1: "1", 2: "2"})
    assert f"{image.format(k=1)} with {labels.format(k=1, name='organ')}" in describe_pairing(tmp_path)


@pytest.mark.parametrize("layout", ["prefixes", "TotalSegmentator", "MONAI Label"])
def test_annotating_leaves_another_layouts_files_as_they_are(tmp_path, layout):
    before = {path: path.read_bytes() for path in write_layout(tmp_path, *LAYOUTS[layout]).rglob("*.gz")}
    workspace = Workspace(tmp_path)
    first, second, *_ = workspace.cases()
    scan = workspace.scan(first)
    workspace.save_labels(first, workspace.segments(first, scan)[:1], scan)
    workspace.remove_case(second)
    assert [len(each.masks) for each in open_dataset(tmp_path).examples] == [1, 2, 2]
    assert {path: path.read_bytes() for path in before} == before
    with pytest.raises(gs.GraphSegError, match="rename those yourself"):
        workspace.rename_case(first, "other")


def test_results_are_scored_against_a_folder_for_each_patient(tmp_path):
    dataset = write_layout(tmp_path / "set", *LAYOUTS["TotalSegmentator"])
    model = gs.train(dataset, label="organ", effort=0.02)
    gs.segment_batch(sorted(dataset.glob("*/ct.nii.gz")), tmp_path / "out", model)
    rows = gs.evaluate(tmp_path / "out", dataset).rows
    assert [row["case"] for row in rows if row["dice"] > 0.8] == [f"s{k:04}" for k in NUMBERS]


def test_a_csv_lists_any_other_layout_and_its_patients(tmp_path):
    write_layout(tmp_path, "a/{k}/x.nrrd", "b/{name} of {k}.nrrd")
    rows = [f"c{k};a\\{k}\\x.nrrd;b/organ of {k}.nrrd;b/rib_2 of {k}.nrrd;{k % 10};70" for k in NUMBERS]
    (table := tmp_path / "list.csv").write_text(
        "\r\n".join(["Case;Image;organ;rib_2;patient;age", *rows, ";;"]), "utf-8-sig"
    )
    assert_paired(cases := open_dataset(table))
    assert [each.patient for each in cases.examples] == ["c1", "c2", "c1", "c2"]
    table.write_text("image,labels\na/1/x.nrrd,gone.nrrd\na/2/x.nrrd,b/organ of 2.nrrd")
    with pytest.raises(gs.GraphSegError, match=r"(?s)'gone.nrrd', which does not exist.*add a column named case"):
        open_dataset(table)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["1_seg", "2_mask"], "named in different ways"),
        (["1_seg", "2_seg", "2_seg_fixed"], "named in different ways"),
        (["1_seg", "3_seg"], "has no image"),
        (["seg_1", "seg_01", "seg_2"], "are both for the case"),
    ],
)
def test_an_ambiguous_pairing_is_refused(files, cause):
    match_names(["1_ct", "2_ct"], {name: name for name in files}, problems := [])
    assert cause in " ".join(problems)


def test_images_without_labels_wait_if_most_do_or_if_asked(tmp_path):
    write_layout(tmp_path, "images/{k}.nrrd", "labels/{k}.nrrd")
    (tmp_path / "labels/12.nrrd").unlink()
    with pytest.raises(gs.GraphSegError, match=r"12.nrrd has no annotation; add one, or give --only-annotated"):
        open_dataset(tmp_path)
    assert len(open_dataset(tmp_path, only_annotated=True).examples) == 3
    for k in 2, 11:
        (tmp_path / f"labels/{k}.nrrd").unlink()
    assert len(open_dataset(tmp_path).examples) == 1
    assert "3 other image(s) are left out" in describe_pairing(tmp_path)


def test_values_that_get_one_name_are_one_structure(tmp_path):
    cases = open_dataset(write_layout(tmp_path, *LAYOUTS["suffixes"]), label=["2=Both", "1=both"])
    assert cases.structures == {1: "both"}
    assert cases.examples[0].masks[1].array.sum() == np.count_nonzero(PHANTOMS[11].labels.array)
    (row, *_) = gs.evaluate(tmp_path / "labels", tmp_path, label=["1=both", "2=both"]).rows
    assert (row["structure"], row["dice"]) == ("both", 1)


POINTS = {k: np.random.default_rng(k).integers(5, 40, (3, 2)) + np.array([[0, 0], [50, 0], [0, 30]]) for k in NUMBERS}
TABLES = {
    "landmarks.csv": lambda: [
        "image,label,x,y",
        *(f"{k}.png,p-{n + 1},{x},{y}" for k in NUMBERS for n, (x, y) in enumerate(POINTS[k])),
    ],
    "landmarks/all.csv": lambda: [
        "case;x1;y1;x2;y2;x3;y3",
        *(";".join(map(str, [k, *POINTS[k].ravel()])) for k in NUMBERS),
    ],
    "points.csv": lambda: [
        "Case,p-1_x,p-1_y,p-2_x,p-2_y,p-3_x,p-3_y",
        *(",".join(map(str, [k, *POINTS[k].ravel()])) for k in NUMBERS),
    ],
    "landmarks.TPS": lambda: [
        line
        for k in NUMBERS
        for line in [
            "LM=4",
            *(f"{x},0 {79 - y}" for x, y in POINTS[k]),
            "-1 -1",
            f"IMAGE=C:\\scans\\{k}.png",
            "ID=0",
            "SCALE=0.1",
        ]
    ],
}


def write_pictures(root):
    for k in NUMBERS:
        values = np.random.default_rng(k).integers(0, 255, (80, 100), np.uint8)
        write_image(Image(values, np.eye(3)[[1, 0, 2]]), root / f"images/{k}.png")
    return root


@pytest.mark.parametrize("name", TABLES)
def test_one_file_holds_all_cases_points(tmp_path, name):
    (table := write_pictures(tmp_path) / name).parent.mkdir(exist_ok=True)
    table.write_text("\r\n".join(TABLES[name]()))
    for example in open_dataset(tmp_path).examples:
        assert np.allclose(list(example.drawing.points.values()), POINTS[int(example.name)])
    assert len(Workspace(tmp_path).points) == 3


def test_a_tps_file_that_miscounts_is_refused(tmp_path):
    (write_pictures(tmp_path) / "landmarks.tps").write_text("LM=3\n1 2\n3 4\nID=1\n")
    with pytest.raises(gs.GraphSegError, match="does not give '1' as many positions"):
        open_dataset(tmp_path)


def test_slicers_automatic_names_match_by_order_after_a_point_was_placed_again(tmp_path):
    for k in NUMBERS:
        names = ["F-1", "F-2", "F-3"] if k != 2 else ["F-1", "F-3", "F-4"]
        write_drawing(
            write_pictures(tmp_path) / f"landmarks/{k}.mrk.json",
            Drawing(dict(zip(names, in_3d(POINTS[k] * 1.0), strict=True))),
        )
    assert {tuple(each.drawing.points) for each in open_dataset(tmp_path).examples} == {
        ("point-1", "point-2", "point-3")
    }
