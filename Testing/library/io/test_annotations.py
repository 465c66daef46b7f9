import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from support.datasets import write_image

import GraphSegLib as gs
from GraphSegLib import GraphSegError
from GraphSegLib.dataset.training_set import open_dataset
from GraphSegLib.geometry import masks
from GraphSegLib.geometry.drawing import Drawing
from GraphSegLib.geometry.image import Grid, affine_from
from GraphSegLib.geometry.scan import Scan
from GraphSegLib.geometry.sitk_images import to_sitk
from GraphSegLib.io.graph_file import read_graph
from GraphSegLib.io.images import read_scan
from GraphSegLib.io.labels import Segment, write_labels
from GraphSegLib.io.markups import read_drawing, write_drawing
from GraphSegLib.method.settings import Settings


def markups(system, *points):
    return json.dumps({"markups": [{"type": "Fiducial", "coordinateSystem": system, "controlPoints": points}]})


FCSV = """# Markups fiducial file version = 4.11
# CoordinateSystem = {}
# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID
"""
POINT_FILES = {
    "lps.mrk.json": markups("LPS", {"label": "a", "position": [1.5, 2, 3]}, {"label": "b", "position": ""}),
    "ras.mrk.json": "\ufeff"
    + markups(
        "RAS",
        {"label": "b", "position": [9, 9, 9], "positionStatus": "missing"},
        {"label": "a", "position": [-1.5, -2, 3]},
    ),
    "ras.fcsv": FCSV.format(0) + "1,-1.5,-2,3,0,0,0,1,1,1,0,a,,\n",
    "lps.fcsv": FCSV.format("LPS") + "1,1.5,2,3,0,0,0,1,1,1,0,a,,,2,0\n2,7,7,7,0,0,0,1,1,1,0,b,,,0,0\n",
    "return.fcsv": FCSV.format("LPS") + "1,1.5,2,3,0,0,0,1,1,1,0,a,,\r,2,0\n",
    "three.fcsv": "# Fiducial List file a.fcsv\n# version = 2\n# columns = label,x,y,z,sel,vis\na,-1.5,-2,3,1,1\n",
    "bare.fcsv": "a,-1.5,-2,3,1,1\n",
    "r.csv": '"","label","x","y","z"\n"1","a",1.5,2,3\n"2","b",NA,NA,NA\n',
    "slicer.csv": "label,r,a,s,defined\na,-1.5,-2,3,1\nb,0,0,0,0\n",
    "spreadsheet.csv": "\ufeffMy points;;;\r\n\r\nZ (mm);Name;X (mm);Y (mm)\r\n3; a ;1,5;2\r\n;b;;\r\n;;;\r\n",
}


@pytest.mark.parametrize("name", POINT_FILES)
def test_every_kind_of_point_file_gives_the_same_lps_point(tmp_path, name):
    (tmp_path / name).write_bytes(POINT_FILES[name].encode())
    assert {key: at.tolist() for key, at in read_drawing(tmp_path / name).points.items()} == {"a": [1.5, 2, 3]}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "1,2,3\n", "no header row"),
        ("a.csv", "label,x,y,z\na,1,5,2,3\n", "line 2"),
        ("a.csv", "label,x,y\na,1,2\na,3,4\n", "two marks named 'a'"),
        ("a.mrk.json", markups("LPS").replace("Fiducial", "points"), "unknown type 'points'"),
        ("a.csv", "label,x,y\na,1,2\nb,3,4\nTotal,4,6\n", "'Total', which is a total"),
        ("a.csv", "label,x,y\na,1,2\nb,3,4\nc,1,1\nSumme,5,7\n", "'Summe', which is a total"),
        ("a.mrk.json", "[]", "not a Slicer markups file"),
        ("a.mrk.json", markups("LPS", {"label": "a", "position": [1, 2]}), "not three numbers"),
    ],
)
def test_ambiguous_point_files_are_refused(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(GraphSegError, match=cause):
        read_drawing(tmp_path / name)


@pytest.mark.parametrize("name", [*POINT_FILES, "graph.json"])
def test_damaged_text_gives_a_result_or_our_error(tmp_path, name):
    rng, refused = np.random.default_rng(0), 0
    original = POINT_FILES.get(name, '{"points": ["a", "b"], "edges": [["a", "b"]]}').encode()
    for _ in range(200):
        data, start = bytearray(original), rng.integers(len(original))
        data[start : start + rng.integers(12)] = (
            rng.choice(list(b'\0\xff,;"[]{}\n 019e-'), rng.integers(4)).astype("u1").tobytes()
        )
        (tmp_path / name).write_bytes(data)
        try:
            read_graph(tmp_path / name) if name == "graph.json" else read_drawing(tmp_path / name)
        except GraphSegError as error:
            refused += name in str(error)
    assert refused > 10


@pytest.fixture
def dataset(slices, tmp_path):
    return shutil.copytree(slices, tmp_path / "set")


def sizes(dataset, **options):
    cases = open_dataset(dataset, **options)
    return [
        {cases.structures[value]: round(masks.size(mask)) for value, mask in case.masks.items()}
        for case in cases.examples
    ]


def test_one_pass_lists_every_problem_by_file(dataset):
    labels = read_scan(dataset / "labels/case0.nrrd").image
    (dataset / "labels/case1.nrrd").unlink()
    (dataset / "images/case2.nrrd").write_text("oops")
    write_image(labels.with_array(0 * labels.array), dataset / "labels/case3.nrrd")
    write_image(labels.moved(affine_from(np.eye(2), 20)), dataset / "labels/case4.nrrd")
    write_image(labels.with_array(labels.array / 3), dataset / "labels/case5.nrrd")
    (dataset / "landmarks/case6.mrk.json").write_text(markups("LPS", {"label": "tip", "position": [900, 0, 0]}))
    (dataset / "images/._case0.nrrd").write_text("left by macOS")
    with pytest.raises(GraphSegError) as caught:
        open_dataset(dataset)
    lines = str(caught.value).splitlines()
    causes = ["no annotation", "could not be read", "is empty", "one header is wrong", "fractions", "outside its image"]
    assert [
        f"case{number}." in line and cause in line
        for number, (line, cause) in enumerate(zip(lines, causes, strict=True), 1)
    ] == [True] * 6


@pytest.mark.parametrize("count", [0, 1, 2])
def test_too_few_cases_for_profiles_are_refused(dataset, count):
    for path in dataset.glob(f"*/case[{count}-9].*"):
        path.unlink()
    with pytest.raises(GraphSegError, match=f"set has {count} .*at least 3" if count else "it has no scan"):
        open_dataset(dataset, least=Settings(appearance="profiles").least_cases)


def test_cropped_reordered_and_renumbered_labels_mean_the_same(dataset):
    expected = sizes(dataset, label=["1=organ", "2=neighbour"])
    for number, path in enumerate(sorted(dataset.glob("labels/*"))):
        labels = read_scan(path).image
        labels = labels.crop(masks.bounding_box(labels.array)) if number % 2 else labels
        named = zip((7, 3) if number % 3 else (3, 7), ["organ", "Neighbour" if number else "neighbour"], strict=True)
        segments = [
            Segment(value, name, labels.with_array(labels.array == k)) for k, (value, name) in enumerate(named, 1)
        ]
        write_labels(path.with_suffix(".seg.nrrd"), segments, Scan.of("", labels))
        path.unlink()
    assert sizes(dataset) == expected
    assert sizes(dataset, label="neighbour") == [{"neighbour": case["neighbour"]} for case in expected]


def test_binary_masks_may_use_1_or_255(dataset):
    expected = sizes(dataset, label="1=organ")
    for number, path in enumerate(sorted(dataset.glob("labels/*"))):
        labels = read_scan(path).image
        write_image(labels.with_array(np.uint8(labels.array == 1) * np.uint8(255 if number % 3 else 1)), path)
    assert sizes(dataset, label="organ") == expected


def test_unknown_labels_and_graph_names_are_refused_at_once(dataset):
    with pytest.raises(GraphSegError, match="the labels are 1, 2"):
        open_dataset(dataset, label=5)
    (dataset / "graph.json").write_text('{"edges": [["tip", "tpi"]]}')
    with pytest.raises(GraphSegError, match=r"graph\.json names 'tpi'"):
        open_dataset(dataset)


@pytest.mark.parametrize(
    ("suffix", "labels"), [("", {"0": "background", "1": "organ"}), ("_0000", {"background": 0, "organ": 1})]
)
def test_decathlon_and_nnunet_folders_are_datasets(dataset, suffix, labels):
    expected = sizes(dataset, label="1=organ")
    shutil.rmtree(dataset / "landmarks")
    for path in (dataset / "images").rename(dataset / "imagesTr").iterdir():
        path.rename(path.with_stem(path.stem + suffix))
    (dataset / "labels").rename(dataset / "labelsTr")
    (dataset / "dataset.json").write_text(json.dumps({"labels": labels}))
    assert sizes(dataset, label="organ") == expected


def test_swapped_points_and_labels_are_named(dataset):
    points = read_drawing(dataset / "landmarks/case1.mrk.json").points
    write_drawing(
        dataset / "landmarks/case1.mrk.json", Drawing(points | {"tip": points["flank"], "flank": points["tip"]})
    )
    points = read_drawing(dataset / "landmarks/case2.mrk.json").points
    write_drawing(dataset / "landmarks/case2.mrk.json", Drawing({name: at * [-1, 1, 1] for name, at in points.items()}))
    with pytest.raises(GraphSegError, match=r"case1.*'flank' and 'tip' swapped.*\n.*case2.*left and right swapped"):
        open_dataset(dataset, label=1)
    shutil.rmtree(dataset / "landmarks")
    labels = read_scan(dataset / "labels/case3.nrrd").image
    write_image(labels.with_array(np.uint8([0, 2, 1])[labels.array]), dataset / "labels/case3.nrrd")
    with pytest.raises(GraphSegError, match=r"case3.*'1' and '2' swapped"):
        open_dataset(dataset)


def test_points_in_another_order_or_saved_as_the_origin_are_matched_by_name(dataset):
    before = open_dataset(dataset).examples[0].drawing.points
    points = read_drawing(dataset / "landmarks/case0.mrk.json").points
    write_drawing(
        dataset / "landmarks/case0.mrk.json", Drawing(dict(reversed((points | {"tip": np.zeros(3)}).items())))
    )
    after = open_dataset(dataset).examples[0].drawing.points
    assert {name: at.tolist() for name, at in after.items()} == {
        name: at.tolist() for name, at in before.items() if name != "tip"
    }


def test_a_misspelt_state_drops_no_case_silently(dataset):
    (dataset / "cases.json").write_text('{"case0": {"state": "Accepted"}}')
    with pytest.raises(GraphSegError, match="gives 'case0' the state 'Accepted'"):
        open_dataset(dataset)


def test_a_table_without_z_is_refused_for_a_volume(tmp_path):
    (tmp_path / "a.csv").write_text("label,x,y\na,1,2\n")
    with pytest.raises(GraphSegError, match="no z column"):
        read_drawing(tmp_path / "a.csv", Scan.blank(Grid((4, 4, 4), np.eye(4))))


def test_nnunet_regions_are_unions_and_its_ignore_label_is_neither_scored_nor_a_structure(dataset, tmp_path):
    plain, rater = sizes(dataset), shutil.copytree(dataset / "labels", tmp_path / "rater")
    shutil.rmtree(dataset / "landmarks")
    (dataset / "dataset.json").write_text('{"labels": {"background": 0, "both": [1, 2], "neighbour": 2, "ignore": 3}}')
    for folder, value in (dataset / "labels", 3), (rater, 2):
        for path in folder.iterdir():
            labels = read_scan(path).image
            labels.array[:5] = value
            write_image(labels, path)
    assert sizes(dataset) == [
        pytest.approx({"both": each["1"] + each["2"], "neighbour": each["2"]}, abs=1) for each in plain
    ]
    assert {(row["structure"], row["dice"]) for row in gs.evaluate(rater, dataset).rows} == {
        ("both", 1),
        ("neighbour", 1),
        ("all", 1),
    }
    assert gs.train(dataset, label="neighbour", effort=0.02).structures == {2: "neighbour"}
    labels = read_scan(dataset / "labels/case1.nrrd").image
    labels.array[:50] = 3
    write_image(labels, dataset / "labels/case1.nrrd")
    with pytest.raises(GraphSegError, match=r"case1.* the ignore label against 'both'"):
        open_dataset(dataset)


def test_no_label_file_is_passed_over(dataset):
    expected, labels = sizes(dataset), read_scan(dataset / "labels/case0.nrrd").image
    (dataset / "labels/case0.nrrd").unlink()
    sitk.WriteImage(to_sitk(labels), dataset / "labels/case0.hdr")
    (dataset / "labels/README.txt").write_text("notes")
    assert sizes(dataset) == expected
    (dataset / "labels/case9.stl").write_text("solid")
    with pytest.raises(GraphSegError, match=r"case9.stl is a mesh"):
        open_dataset(dataset)


def test_points_named_after_their_case_match_by_number(dataset):
    before = [list(case.drawing.points.values()) for case in open_dataset(dataset).examples]
    for number, path in enumerate(sorted(dataset.glob("landmarks/*"))):
        points = enumerate(read_drawing(path).points.values(), 1)
        write_drawing(path, Drawing({f"case{number}-{k}": at for k, at in points if (number, k) != (3, 2)}))
    after = [case.drawing.points for case in open_dataset(dataset).examples]
    assert np.array_equal([points["point-3"] for points in after], [points[2] for points in before])
    assert "point-2" not in after[3]
