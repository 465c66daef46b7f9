import numpy as np
import pytest
from scipy import stats

from GraphSegLib.evaluation.metrics import curve_distance, mask_scores
from GraphSegLib.evaluation.statistics import paired_tests, summarise
from GraphSegLib.geometry.drawing import Curve


def test_two_boxes_have_the_scores_worked_out_by_hand():
    truth, found = np.zeros((2, 20, 20), bool)
    truth[5:15, 5:15] = found[5:15, 5:17] = True
    scores = mask_scores(found, truth, np.array([1.0, 2.0]))
    expected = {"dice": 200 / 220, "jaccard": 100 / 120, "volume_error": 20, "max_mm": 4, "pixel_error": 0.05}
    assert {key: scores[key] for key in expected} == pytest.approx(expected)
    assert mask_scores(truth, truth, np.ones(2))["sliver"] == 100
    assert mask_scores(0 * truth > 0, truth, np.ones(2))["max_mm"] == np.inf


def test_the_curve_distance_ignores_sliding():
    line = np.c_[np.linspace(0, 10, 5), np.zeros(5)]
    assert curve_distance(Curve(line, False), Curve(line[[4, 1, 0]] + [0, 2], False)) == pytest.approx(2)


def test_tests_pair_cases_by_name_and_summaries_know_which_way_is_worse():
    ours, theirs = [0.9, 0.92, 0.95, 0.8, 0.97], [0.88, 0.91, 0.9, 0.79, 0.93]
    first, second = (
        [{"case": k, "structure": "s", "dice": v, "max_mm": v} for k, v in enumerate(each)] for each in (ours, theirs)
    )
    test = paired_tests(first, second[::-1], "structure")[0]
    assert (test["p_t_test"], test["p_wilcoxon"]) == pytest.approx((stats.ttest_rel(ours, theirs).pvalue, 2 / 32))
    assert [row["worst"] for row in summarise(first, "structure")] == [0.8, 0.97]
