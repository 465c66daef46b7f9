"""Summaries of scores, and paired tests between two sets of them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

type Row = Mapping[str, Any]

HIGHER_IS_BETTER = ("dice", "jaccard", "sliver")


def grouped(rows: Iterable[Row], key: str) -> dict[tuple[str, str], dict[str, float]]:
    """Return {(the row's `key`, measure): {case: value}} for every number in the rows."""
    groups: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for row in rows:
        for measure, value in row.items():
            if isinstance(value, float):
                groups[row[key], measure][row["case"]] = value
    return groups


def _missing(rows: Sequence[Row], key: str, name: str) -> int:
    return sum(row.get("missing", 0) for row in rows if row[key] == name)


def summarise(rows: Sequence[Row], key: str) -> list[dict[str, Any]]:
    summary = []
    for (name, measure), cases in grouped(rows, key).items():
        values = np.array(list(cases.values()))
        worst = values.min() if measure in HIGHER_IS_BETTER else values.max()
        deviation = values.std(ddof=1) if len(values) > 1 and np.isfinite(values).all() else np.nan
        numbers = {"mean": values.mean(), "sd": deviation, "median": np.median(values), "worst": worst}
        summary.append(
            {key: name, "measure": measure, "cases": len(values), **{k: float(v) for k, v in numbers.items()}}
            | ({"missing": _missing(rows, key, name)} if "missing" in rows[0] else {})
        )
    return summary


def paired_tests(first: Sequence[Row], second: Sequence[Row], key: str) -> list[dict[str, Any]]:
    """Test each measure on the cases where both have a finite value: Student's paired t and Wilcoxon's signed ranks."""
    from scipy import stats

    others, tests = grouped(second, key), []
    for (name, measure), cases in grouped(first, key).items():
        pairs = np.array([(value, others[name, measure].get(case, np.nan)) for case, value in cases.items()])
        ours, theirs = pairs[np.isfinite(pairs).all(1)].T
        if len(ours) < 2:
            continue
        differences = theirs - ours
        varied = np.ptp(differences) > 1e-12
        numbers = {
            "first": ours.mean(),
            "second": theirs.mean(),
            "difference": differences.mean(),
            "p_t_test": stats.ttest_rel(ours, theirs).pvalue if varied else not differences.any(),
            "p_wilcoxon": stats.wilcoxon(differences).pvalue if differences.any() else 1,
        }
        missing = {"missing_first": _missing(first, key, name), "missing_second": _missing(second, key, name)}
        tests.append(
            {key: name, "measure": measure, "cases": len(ours), **{k: float(v) for k, v in numbers.items()}, **missing}
        )
    return tests
