"""Starting a study from very few cases of liver_ct: python Testing/benchmarks/study.py [STUDY ...]"""

from contextlib import suppress
from functools import cache, partial

from common import DATA, gs, run_named  # isort: skip

import numpy as np
from clicking import User
from organs import ORGANS
from support.datasets import dice

from GraphSegLib.geometry import masks
from GraphSegLib.geometry.scan import Scan
from GraphSegLib.io.images import read_scan

CASES = [path.name for path in sorted((DATA / "liver_ct/images").iterdir())]
GOAL, MAX_CLICKS, MAX_CASES, LOOP_EFFORT = 0.95, 6, 12, 0.5


@cache
def scan_of(case):
    return read_scan(DATA / "liver_ct/images" / case)


@cache
def truth_of(case, organ):
    labels = read_scan(DATA / "liver_ct/organs" / case).image
    return masks.cropped(labels.with_array(labels.array == list(ORGANS).index(organ) + 1))


def trained(outlines, organ, **settings):
    """Train on masks by case. No other organ is labelled."""

    def labelled(case, mask):
        image = scan_of(case).image
        return gs.Case(scan_of(case), Scan.of("", image.with_array(np.uint8(masks.painted([mask], image.grid)))))

    return gs.train([labelled(*each) for each in outlines.items()], label=f"1={organ}", **settings)


def overlap(model, case, organ):
    with suppress(gs.GraphSegError):
        pair, grid = (
            (gs.segment(scan_of(case), model).structures[0].mask, truth_of(case, organ)),
            scan_of(case).image.grid,
        )
        return dice(*(masks.painted([each], grid) for each in pair))
    return 0.0


def few(organ, count):
    """Train on the first cases of the set, and then on its last; score the others."""
    rows = []
    for chosen in CASES[:count], CASES[-count:]:
        model = trained({case: truth_of(case, organ) for case in chosen}, organ)
        scores = {case: overlap(model, case, organ) for case in CASES if case not in chosen}
        missed = " ".join(case[:9] for case, score in scores.items() if score < 0.5)
        rows.append(
            {
                "from": chosen[0],
                "median": float(np.median([*scores.values()])),
                "least": min(scores.values()),
                "missed": missed,
            }
        )
    return rows


def _corrected(session, case, rng):
    """Return the mask that the user accepts, and their clicks. If those do not reach the goal, they draw it."""
    user = User(truth := truth_of(case, "spleen"), rng)
    with suppress(gs.GraphSegError):
        for clicks in range(MAX_CLICKS + 1) if session else ():
            user.look(mask := session.result(**user.clicks).structures[0].mask)
            if user.dice >= GOAL:
                return mask, {"clicks": clicks, "drawn": 0}
            user.click()
    return truth, {"clicks": MAX_CLICKS * bool(session), "drawn": 1}


def _proposals(model, cases):
    sessions = dict.fromkeys(cases)
    for case in cases:
        with suppress(gs.GraphSegError):
            sessions[case] = gs.Session(scan_of(case), model)
    return sessions


def loop():
    """Correct one more spleen and train again, until the median of every third case, set apart, reaches the goal."""
    test, rows = CASES[2::3], []
    first, *pool = (case for case in CASES if case not in test)
    start = trained({first: truth_of(first, "spleen")}, "spleen", effort=LOOP_EFFORT)
    for order in "by doubt", "in order":
        outlines, model, work = {first: truth_of(first, "spleen")}, start, {"clicks": 0, "drawn": 1}
        while True:
            median = float(np.median([overlap(model, case, "spleen") for case in test]))
            rows.append({"order": order, "cases": len(outlines), **work, "median": median})
            if median >= GOAL or len(outlines) == MAX_CASES:
                break
            waiting = [case for case in pool if case not in outlines]
            sessions = _proposals(model, waiting if order == "by doubt" else waiting[:1])
            case = max(sessions, key=lambda case, own=sessions: own[case].result().doubt if own[case] else np.inf)
            outlines[case], more = _corrected(sessions[case], case, np.random.default_rng(len(outlines)))
            work = {key: work[key] + more[key] for key in work}
            model = trained(outlines, "spleen", effort=LOOP_EFFORT)
    return rows


if __name__ == "__main__":
    starts = {
        f"{organ}-{count}": partial(few, organ, count) for organ, count in (("liver", 1), ("spleen", 1), ("spleen", 3))
    }
    run_named(starts | {"loop": loop})
