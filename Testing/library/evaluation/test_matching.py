"""What is scored against what."""

import shutil
from functools import partial

import numpy as np
import pytest
from support.datasets import write_image

import GraphSegLib as gs
from GraphSegLib.dataset.label_scheme import LabelScheme
from GraphSegLib.dataset.training_set import open_dataset
from GraphSegLib.errors import GraphSegError
from GraphSegLib.evaluation.folds import split_folds
from GraphSegLib.evaluation.outputs import Outputs
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.evaluation.scoring import match_structures, score_outputs
from GraphSegLib.geometry.drawing import Drawing
from GraphSegLib.geometry.image import affine_from
from GraphSegLib.io.images import read_scan
from GraphSegLib.io.markups import read_drawing, write_drawing


@pytest.mark.parametrize(
    ("wanted", "known", "matched"),
    [
        ({1: "Liver", 2: "spleen"}, {1: "SPLEEN", 2: "liver"}, {1: 2, 2: 1}),
        ({1: "liver"}, {1: "spleen"}, {}),
        ({1: "liver", 2: "spleen"}, {1: "spleen"}, {2: 1}),
        ({1: "1", 2: "2"}, {2: "spleen"}, {2: 2}),
        ({255: "255"}, {1: "lungs"}, {255: 1}),
        ({1: "lungs"}, {255: "255"}, {1: 255}),
    ],
)
def test_names_decide_and_values_only_without_them(wanted, known, matched):
    assert match_structures(wanted, known, len(wanted) == 1) == matched


@pytest.fixture
def dataset(slices, tmp_path):
    return shutil.copytree(slices, tmp_path / "set")


def test_a_raters_mask_gets_the_header_check(dataset, tmp_path):
    labels = read_scan(dataset / "labels/case0.nrrd").image
    write_image(labels.moved(affine_from(np.eye(2), 6)), tmp_path / "rater/case0.nrrd")
    with pytest.raises(GraphSegError, match=r"rater.case0.nrrd .* one header is wrong"):
        gs.evaluate(tmp_path / "rater", dataset)


def test_a_structure_that_a_partly_labelled_case_lacks_is_no_error(dataset, tmp_path):
    rater = shutil.copytree(dataset / "labels", tmp_path / "rater")
    labels = read_scan(path := dataset / "labels/case0.nrrd").image
    write_image(labels.with_array(np.uint8(labels.array == 1)), path)

    def overall_dice(partly_labelled):
        outputs, annotations = Outputs(rater, LabelScheme()), open_dataset(dataset).annotations
        rows = score_outputs(outputs, annotations, partly_labelled=partly_labelled).rows
        return min(row["dice"] for row in rows if "dice" in row)

    assert overall_dice(False) < overall_dice(True) == 1


def test_missing_points_and_cases_are_counted(dataset, tmp_path):
    shutil.rmtree(dataset / "labels")
    rater = shutil.copytree(dataset / "landmarks", tmp_path / "rater")
    (rater / "case0.mrk.json").unlink()
    write_drawing(rater / "case1.mrk.json", Drawing({"TIP": read_drawing(rater / "case1.mrk.json").points["tip"]}))
    evaluation = gs.evaluate(rater, dataset)
    assert [(row["point_error"], row["missing"]) for row in evaluation.rows[:3]] == [(np.inf, 5), (0, 4), (0, 0)]
    assert "case0, have no result" in evaluation.notes[0]
    assert "case1, are missing 4 points" in evaluation.notes[1]
    (test,) = gs.compare(dataset / "landmarks", rater, dataset)
    assert (test["cases"], test["missing_first"], test["missing_second"]) == (7, 0, 9)


def test_the_result_of_another_image_is_not_scored(dataset, slice_model, tmp_path):
    gs.segment_batch(sorted(dataset.glob("images/*"))[:2], tmp_path / "out", slice_model)
    write_image(make_phantom(60, 2, 1.5).image, dataset / "images/case1.nrrd")
    evaluation = gs.evaluate(tmp_path / "out", dataset)
    assert (evaluation.values("dice")[:2] > 0.5).tolist() == [True, False]
    assert "case1, have a result of another image" in " ".join(evaluation.notes)


def test_copies_share_a_fold_with_all_scans_of_their_patient(dataset):
    image = read_scan(dataset / "images/case0.nrrd").image
    write_image(image.with_array(image.array * 0.5 + 7), dataset / "images/case7.nrrd")
    (dataset / "pairs.json").write_text('[["case0", "case3"]]')
    assert sorted(test for _, test in split_folds(open_dataset(dataset), "loo", 0, None)) == [
        [0, 3, 7],
        [1],
        [2],
        [4],
        [5],
        [6],
    ]


def test_fold_models_of_another_version_are_not_used(dataset, tmp_path):
    shutil.rmtree(dataset / "landmarks")
    run = partial(gs.crossval, dataset, tmp_path / "out", folds=2, label=1, method="loci")
    assert run().rows == run().rows
    record = tmp_path / "out/crossval.json"
    record.write_text(record.read_text().replace(gs.__version__, "0.0.1"))
    with pytest.raises(GraphSegError, match="another version"):
        run()
