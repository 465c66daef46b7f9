import json

import pytest
from support.datasets import dice, write_dataset, write_image

import GraphSegLib as gs
from GraphSegLib.cli.main import main
from GraphSegLib.dataset.training_set import open_dataset
from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.geometry.sitk_images import to_sitk


def only_the_neighbour(root, seeds):
    """A dataset whose label 1 is what the other calls 2."""
    for seed in seeds:
        phantom = make_phantom(seed, 2, 1.5)
        write_image(phantom.image, root / f"images/case{seed % 10}.nrrd")
        write_image(phantom.labels.with_array(phantom.labels.array // 2), root / f"labels/case{seed % 10}.nrrd")
    return root


@pytest.fixture
def roots(tmp_path):
    return write_dataset(tmp_path / "a", range(4), labels=[1, 2]), only_the_neighbour(tmp_path / "b", range(10, 13))


def test_datasets_join_by_name_and_each_may_label_only_some_structures(roots, tmp_path):
    for root, labels in zip(roots, ({"organ": 1, "neighbour": 2}, {"Neighbour": 1}), strict=True):
        (root / "dataset.json").write_text(json.dumps({"labels": labels}))
    (roots[1] / "pairs.json").write_text('[["case0", "case2"]]')
    cases = open_dataset(roots)
    assert [(each.name, list(each.masks), each.patient) for each in cases.examples[3:]] == [
        ("set1_case3", [1, 2], None),
        ("set2_case0", [2], "set2_case0"),
        ("set2_case1", [2], None),
        ("set2_case2", [2], "set2_case0"),
    ]
    assert main(["train", *map(str, roots), "-o", str(tmp_path / "m.gsm"), "--effort", "0.05"]) == 0
    phantom = make_phantom(50, 2, 1.5)
    found = gs.segment(to_sitk(phantom.image), tmp_path / "m.gsm").labels
    assert min(dice(found == value, phantom.labels.array == value) for value in (1, 2)) > 0.85


def test_one_value_for_two_structures_is_refused(roots):
    with pytest.raises(gs.GraphSegError, match=r"times as large in .* hardly one structure"):
        open_dataset(roots)
    with pytest.raises(gs.GraphSegError, match="each only once"):
        open_dataset([roots[0], roots[0] / "."])
