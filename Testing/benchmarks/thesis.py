"""The studies of the thesis's chapters 5 and 7 on lungs: python Testing/benchmarks/thesis.py [STUDY ...]

As there: images 256 pixels wide, 14 or 40 landmarks a lung, 50 training and 44 test cases, and Table 5.1's settings.
"""

from dataclasses import replace
from functools import cache, partial

from common import DATA, run_named, timed  # isort: skip

import numpy as np
from active_shapes import ActiveShapeModel
from scipy import stats

from GraphSegLib import GraphSegError
from GraphSegLib.appearance.intensity import GreyScale, Pyramid
from GraphSegLib.appearance.profiles import Descriptor, ProfileImage, ProfileLevel, Profiles
from GraphSegLib.appearance.stencil import directions
from GraphSegLib.correspondence.from_masks import correspond
from GraphSegLib.correspondence.registration import Anchors
from GraphSegLib.dataset.training_set import open_dataset
from GraphSegLib.geometry import curves
from GraphSegLib.geometry.filters import resample
from GraphSegLib.geometry.graph import chain, unique_edges
from GraphSegLib.geometry.image import Grid, affine_from, lattice
from GraphSegLib.geometry.isosurface import rasterise
from GraphSegLib.geometry.mesh import Mesh
from GraphSegLib.graph.model import Level
from GraphSegLib.graph.search import build_problem, solve_level
from GraphSegLib.graph.settings import SearchSettings
from GraphSegLib.graph.train.graphs import with_variants
from GraphSegLib.graph.train.profile_training import expected_energies
from GraphSegLib.graph.train.rho import LeftOut, choose_rho
from GraphSegLib.shape.edges import learn_shape
from GraphSegLib.solvers import SOLVERS
from GraphSegLib.solvers.choice import solve_problem

GRID = Grid.covering(np.zeros(2), np.full(2, 255.0), 1.0)
ORDER = np.random.default_rng(0).permutation(104)
TRAINING, TEST = ORDER[:50], ORDER[50:94]
TABLE_5_1 = Level(step=4, radius=8, deviations=3, candidates=50, rho=15)
NONE, SEARCH = Anchors(), SearchSettings()


@cache
def cases():
    """Return the scans, the true masks, and each lung's dense corresponding outline."""
    half, examples = affine_from(np.eye(2) / 2), open_dataset(DATA / "lungs").examples
    scans = [Pyramid(GreyScale().apply(example.image().moved(half), np.ones(2))) for example in examples]
    regions = [example.masks[255].moved(half) for example in examples]
    matched = correspond(regions)
    loops = sorted(Mesh(matched.shapes[0], matched.cells).loops(), key=lambda loop: matched.shapes[0, loop, 0].mean())
    return scans, [resample(region, GRID) > 0.5 for region in regions], [matched.shapes[:, loop] for loop in loops]


@cache
def shapes(per_lung):
    """Like the thesis's, landmarks run evenly between the apex and the two lower corners of each lung."""
    lungs = []
    for outlines in cases()[2]:
        mean = outlines.mean(0)
        corners = np.sort(
            [
                mean[:, 1].argmin(),
                (mean @ [-0.8, 1]).argmax() if mean[:, 0].mean() < 128 else (mean @ [0.8, 1]).argmax(),
                (mean @ [1 if mean[:, 0].mean() < 128 else -1, 0.7]).argmax(),
            ]
        )
        runs = [
            np.arange(a, b + 1) % len(mean)
            for a, b in zip(corners, [*corners[1:], corners[0] + len(mean)], strict=True)
        ]
        counts = np.diff(np.rint(np.cumsum([0, *(len(run) - 1 for run in runs)]) / len(mean) * per_lung).astype(int))
        lungs.append(
            [
                np.vstack([curves.evenly(each[run], False, n + 1)[:-1] for run, n in zip(runs, counts, strict=True)])
                for each in outlines
            ]
        )
    return np.concatenate(lungs, axis=1)


def graph(kind, per_lung=14):
    edges = chain(per_lung, closed=kind != "open")
    if kind == "triangulated":
        apex = (
            int(shapes(per_lung)[:, :per_lung, 1].mean(0).argmin()),
            int(shapes(per_lung)[:, per_lung:, 1].mean(0).argmin()),
        )
        zigzag = np.array([(k + 1) // 2 * (-1) ** k for k in range(per_lung)])
        return unique_edges(
            np.vstack(
                [
                    np.vstack([edges, ((zigzag + top) % per_lung)[chain(per_lung)]]) + side * per_lung
                    for side, top in enumerate(apex)
                ]
            )
        )
    return np.vstack([edges, edges + per_lung])


def descriptor(radius=8, samples=4, single=False):
    offsets = np.rint(radius * directions(samples, 2)).astype(int)
    return Descriptor(1.0, offsets, (1.0,), 0, (1,)) if single else Descriptor(1.0, offsets, (0.5, 1, 2, 4, 8), 2)


@cache
def feature_images(case, single, implant):
    scan = cases()[0][case]
    if implant:
        # A bright case the size of a pacemaker, over the left lung's outer border.
        x, y = shapes(40)[case, 40:][
            np.argsort(shapes(40)[case, 40:, 0] - 0.8 * np.abs(shapes(40)[case, 40:, 1] - 90))[-1]
        ]
        rows, columns = np.indices(scan.image.array.shape)
        scan = Pyramid(
            scan.image.with_array(
                np.where(np.hypot(columns - x, (rows - y) / 1.2) < 17, np.float32(1), scan.image.array)
            )
        )
    return ProfileImage(descriptor(20, single=single), scan, GRID.bounds)


class Look:
    """The evidence of one case, from feature images that all descriptors share."""

    def __init__(self, levels, case, implant=False):
        self.levels, self.case, self.implant = levels, case, implant

    def profiles(self, used, points):
        return feature_images(self.case, used.order == 0, self.implant).at(points, used.offsets)

    def costs(self, number, landmarks, candidates, which=slice(None)):
        return self.levels[number].distances(self.profiles(self.levels[number].descriptor, candidates), which)


def samples_of(used, per_lung, training):
    return np.array([Look((), case).profiles(used, shapes(per_lung)[case]) for case in training])


def shape_of(per_lung, kind, training=TRAINING, variants=()):
    known = shapes(per_lung)[training]
    return learn_shape(
        known - known.mean(1, keepdims=True) + known.mean((0, 1)), known, graph(kind, per_lung), variants
    )


def fitted(look, shape, levels, solver=None):
    landmarks = shape.mean
    for number, level in enumerate(levels):
        landmarks = solve_level(
            build_problem(look, shape, landmarks, number, level, NONE, SEARCH), level, NONE, SEARCH, solver
        ).landmarks
    return landmarks


def errors(found, case):
    """Return each lung's overlap in percent, then each one's corresponding-point error."""
    per_lung, truth = len(found) // 2, cases()[1][case]
    true_points, middle = shapes(per_lung)[case], np.arange(256) < shapes(per_lung)[case, :, 0].mean()
    sides = [rasterise(Mesh(lung, chain(per_lung, True)), GRID) for lung in np.split(found, 2)]
    overlaps = [
        100 * (side & truth & half).sum() / (side | truth & half).sum()
        for side, half in zip(sides, (middle, ~middle), strict=True)
    ]
    return [*overlaps, *np.linalg.norm(found - true_points, axis=1).reshape(2, -1).mean(1)]


def summary(rows):
    return dict(
        zip(
            ("overlap_right", "overlap_left", "distance_right", "distance_left"),
            np.mean(rows, axis=0).tolist(),
            strict=True,
        )
    )


def appearance(per_lung=14, training=TRAINING, *descriptors):
    return [ProfileLevel.learn(used, samples_of(used, per_lung, training)) for used in descriptors or [descriptor()]]


def graphs():
    """5.2: contour against triangulation, with exact DP."""
    levels, results = appearance(), {}
    for name, kind, variants in (
        ("contour", "closed", ()),
        ("triangulated, exact energy", "triangulated", ["third-order"]),
        ("triangulated, edges only", "triangulated", ()),
    ):
        shape = shape_of(14, kind, variants=variants)
        results[name] = np.array([errors(fitted(Look(levels, case), shape, [TABLE_5_1], "dp"), case) for case in TEST])
    overlap = {name: rows[:, :2].mean(1) for name, rows in results.items()}
    return [
        {
            "graph": name,
            **summary(rows),
            "p_against_contour": None
            if name == "contour"
            else float(stats.ttest_rel(overlap[name], overlap["contour"]).pvalue),
        }
        for name, rows in results.items()
    ]


def optimisers():
    """5.3: each solver's energy, for both lungs together, and how often it is the optimum."""
    levels, rows = appearance(), []
    for kind in "open", "closed", "triangulated":
        shape = shape_of(14, kind)
        problems = [build_problem(Look(levels, case), shape, shape.mean, 0, TABLE_5_1, NONE, SEARCH) for case in TEST]
        problems, least = [replace(problem, costs=problem.costs / TABLE_5_1.rho) for problem in problems], None
        for name in SOLVERS:
            try:
                energies, seconds = timed(
                    lambda name=name, problems=problems: np.array([p.energy(solve_problem(p, name)) for p in problems])
                )
            except GraphSegError:
                continue
            least = energies if least is None else least
            optimal = int(np.sum(energies < least + 1e-3))
            rows.append(
                {
                    "graph": kind,
                    "solver": name,
                    "energy": float(energies.mean()),
                    "optimal_of_44": optimal,
                    "ms": 1000 * seconds / len(TEST),
                }
            )
    return rows


def balanced_rho(used, kind, level, left_out=20):
    seen, shape = samples_of(used, 14, TRAINING), shape_of(14, kind)

    def without(number):
        model = [ProfileLevel.learn(used, np.delete(seen, number, 0))]
        return LeftOut(
            shapes(14)[TRAINING[number]],
            shape_of(14, kind, np.delete(TRAINING, number)),
            lambda _: Look(model, TRAINING[number]),
        )

    expected = expected_energies(
        shape, shapes(14)[TRAINING], Profiles((ProfileLevel.learn(used, seen),)), [seen], [level]
    )
    return choose_rho([without(number) for number in range(left_out)], [level], "balance", expected, False)[0].rho


def rho():
    """5.4: the energy balance with one feature image, where rho should be 1, and with all 60."""
    rows = []
    for kind in "open", "closed", "triangulated":
        single = {
            f"one_image_m{m}": balanced_rho(descriptor(single=True), kind, replace(TABLE_5_1, candidates=m, rho=2))
            for m in (200, 50)
        }
        rows.append({"graph": kind, **single, "60_images": balanced_rho(descriptor(), kind, TABLE_5_1)})
    return rows


def profiles():
    """5.5: profile length, each with its balanced rho, and profile radius, with the rank of the true position."""
    shape, rows = shape_of(14, "closed"), []
    everywhere = lattice(*[np.arange(2.0, 256, 6)] * 2)
    for radius, length in [(8, n) for n in (3, 4, 6, 8, 10)] + [(r, 4) for r in (1, 2, 4, 12, 20)]:
        used = descriptor(radius, length)
        (model,), level = (
            appearance(14, TRAINING, used),
            replace(TABLE_5_1, rho=balanced_rho(used, "closed", TABLE_5_1, 10)),
        )
        found, ranks = [], []
        for case in TEST:
            look = Look([model], case)
            found.append(errors(fitted(look, shape, [level], "dpcc"), case))
            ranks.append(
                np.mean(
                    model.cost_maps(look.profiles(used, everywhere), np.arange(28))
                    < look.costs(0, None, shapes(14)[case][:, None])
                )
            )
        means = np.mean(found, axis=0)
        rows.append(
            {
                "radius": radius,
                "length": length,
                "rho": level.rho,
                "overlap": float(means[:2].mean()),
                "distance": float(means[2:].mean()),
                "rank_percent": 100 * float(np.mean(ranks)),
            }
        )
    return rows


# Table 5.7.
DESCRIPTORS = descriptor(8), descriptor(4), descriptor(4)
LEVELS = replace(TABLE_5_1, candidates=100), Level(2, 12, 0, 100, 15), Level(1, 6, 0, 100, 15)


def global_against_local():
    """5.6: an active shape model against the graph, by the number of training cases."""
    rows = []
    for size in 3, 5, 10, 20, 50:
        training = TRAINING[:size]
        levels, shape = appearance(40, training, *DESCRIPTORS), shape_of(40, "closed", training)
        active, ours, theirs = ActiveShapeModel(shapes(40)[training], graph("closed", 40)), [], []
        for case in TEST:
            look = Look(levels, case)
            ours.append(np.mean(errors(fitted(look, shape, LEVELS, "dpcc"), case)[:2]))
            costs = [partial(look.costs, number, None) for number in (0, 0, 1, 2)]
            theirs.append(np.mean(errors(active.fit(costs, (8, 4, 2, 1), shape.mean), case)[:2]))
        rows.append(
            {
                "training_cases": size,
                "graph_overlap": float(np.mean(ours)),
                "asm_overlap": float(np.mean(theirs)),
                "p": float(stats.ttest_rel(ours, theirs).pvalue),
            }
        )
    return rows


def proposals():
    """7.4.1: each proposal against the plain method, on the test images as they are and with an implant."""
    levels, rows = appearance(40, TRAINING, *DESCRIPTORS), []
    for candidates in 100, 20:
        for variant in "plain", "variable-candidates", "outlier-candidate", "global-shape":
            shape, row = shape_of(40, "closed", variants=[variant]), {"candidates": candidates, "variant": variant}
            searches = [with_variants(replace(level, candidates=candidates), [variant]) for level in LEVELS]
            for name, implant in ("overlap", False), ("with_implant", True):
                looks = [Look(levels, case, implant) for case in TEST]
                found, seconds = timed(
                    lambda looks=looks, shape=shape, searches=searches: [
                        fitted(look, shape, searches) for look in looks
                    ]
                )
                row[name] = float(np.mean([errors(each, case)[:2] for each, case in zip(found, TEST, strict=True)]))
            rows.append(row | {"ms": 1000 * seconds / len(TEST)})
    return rows


if __name__ == "__main__":
    run_named({study.__name__: study for study in (graphs, optimisers, rho, profiles, global_against_local, proposals)})
