"""Studies on the liver, each case under the model that never saw it: python Testing/benchmarks/liver.py [STUDY ...]"""

from itertools import permutations, product

from common import DATA, RESULTS, gs, run_named, timed, unseen_cases  # isort: skip

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from support.datasets import dice
from support.surfaces import count_crossings, is_watertight
from vtkmodules.vtkFiltersCore import vtkImplicitPolyDataDistance

from GraphSegLib.correspondence.from_masks import SECOND_ROUND, correspond
from GraphSegLib.correspondence.registration import Target, deform, place
from GraphSegLib.dataset.training_set import open_dataset
from GraphSegLib.evaluation.metrics import border_voxels, mask_scores
from GraphSegLib.geometry import masks
from GraphSegLib.geometry.filters import Warp, random_field, resample, smooth
from GraphSegLib.geometry.image import Grid, Image, affine_from, transform
from GraphSegLib.geometry.isosurface import isosurface, rasterise, to_polydata
from GraphSegLib.geometry.mesh import Mesh
from GraphSegLib.geometry.pose import align, plane_rotation
from GraphSegLib.geometry.scan import Scan
from GraphSegLib.io.images import read_scan
from GraphSegLib.io.markups import read_drawing

DICOM = DATA / "liver_dicom"


def liver_of(case):
    (mask,) = case.masks.values()
    return mask


def bundled():
    gs.segment_batch([DICOM / "images/ircadb_01"], RESULTS / "bundled", overwrite=True)
    return gs.evaluate(RESULTS / "bundled", DICOM).rows


def phases():
    """One patient's liver in three phases, under the bundled model."""
    paths = sorted((DATA / "liver_phases").glob("*.nii.gz"))
    return [{"phase": path.name, "volume_ml": gs.segment(path).volume_ml} for path in paths]


def _distances(points, mesh):
    function = vtkImplicitPolyDataDistance()
    function.SetInput(to_polydata(mesh.vertices, mesh.cells))
    return np.abs([function.EvaluateFunction(point) for point in points])


def correspondence():
    regions = [liver_of(case) for case in open_dataset(DATA / "liver_ct").examples]
    matched, rows = correspond(regions), []
    for region, shape in zip(regions, matched.shapes, strict=True):
        mesh, truth = Mesh(shape, matched.cells), isosurface(region, 0.5)
        there, back = (
            _distances(shape[matched.cells[::5]].mean(1), truth).mean(),
            _distances(truth.vertices[::40], mesh).mean(),
        )
        rows.append(
            [
                there,
                back,
                (there + back) / 2,
                mesh.folded_cells().sum(),
                mesh.edge_lengths().std() / mesh.edge_lengths().mean(),
            ]
        )
    names = ["mesh to mask, mm", "mask to mesh, mm", "both, mm", "folded triangles", "edge length, sd / mean"]
    return [
        {"measure": name, "mean": float(each.mean()), "worst": float(each.max())}
        for name, each in zip(names, np.transpose(rows), strict=True)
    ]


def surfaces():
    """Whether surfaces are sound; and how far a landmark lies from where registering the true mask puts it."""
    rows = []
    for annotation, case, model in unseen_cases("liver"):
        result = gs.segment(annotation.files.image, model)
        (liver,) = result.structures
        agreement = dice(rasterise(liver.surface, liver.mask.grid), liver.mask.array)
        graph_model = model.method.graphs[0]
        mean = Mesh(graph_model.shape.mean, graph_model.cells)
        target = Target(isosurface(masks.closed(liver_of(case), 3, 1.8), 0.5), mean)
        apart = np.linalg.norm(
            deform(place(mean, target), target, SECOND_ROUND).vertices - result.solution.regions[0].positions, axis=1
        )
        rows.append(
            [
                is_watertight(liver.surface),
                liver.surface.volume() > 0,
                count_crossings(liver.surface),
                agreement,
                apart.mean(),
            ]
        )
    names = ["watertight", "outward", "crossings", "Dice with its mask", "landmark distance, mm"]
    return [
        {"measure": name, "mean": float(each.mean()), "least": float(each.min()), "most": float(each.max())}
        for name, each in zip(names, np.transpose(rows), strict=True)
    ]


def landmarks():
    """How far apart, on the mean shape, the landmarks lie that are each patient's extremes."""
    gs.segment_batch(sorted((DATA / "liver_ct/images").iterdir()), RESULTS / "bundled-landmarks", overwrite=True)
    shapes = np.array(
        [
            list(read_drawing(path).points.values())
            for path in (RESULTS / "bundled-landmarks").glob("*/landmarks.mrk.json")
        ]
    )
    mean, rows = align(shapes, "similarity")[0].mean(0), []
    for name, direction in ("dome", (0, 0, 1)), ("lower tip", (0, 0, -1)), ("left tip", (1, 0, 0)), ("back", (0, 1, 0)):
        places = mean[(shapes @ direction).argmax(1)]
        rows.append(
            {
                "extreme": name,
                "median_mm_from_typical": float(np.median(np.linalg.norm(places - np.median(places, 0), axis=1))),
            }
        )
    return rows


def pins():
    """Five pins, each on the true border where the result is then worst."""
    rows = []
    for annotation, case, model in unseen_cases("liver"):
        session, truth, placed, row = gs.Session(annotation.files.image, model), liver_of(case), [], []
        true_border = truth.grid.to_world(border_voxels(truth.array))
        for _ in range(6):
            mask, seconds = timed(lambda session=session, placed=placed: session.result(placed).structures[0].mask)
            border = mask.grid.to_world(border_voxels(mask.array))
            missed, (added, nearest) = KDTree(border).query(true_border)[0], KDTree(true_border).query(border)
            placed.append(true_border[missed.argmax() if missed.max() > added.max() else nearest[added.argmax()]])
            shared = np.count_nonzero(mask.array & (resample(truth, mask.grid) > 0.5))
            row.append([max(missed.max(), added.max()), 2 * shared / (mask.array.sum() + truth.array.sum()), seconds])
        rows.append(row)
    return [
        {"pins": k, "max_mm": a, "dice": b, "seconds": c} for k, (a, b, c) in enumerate(np.mean(rows, axis=0).tolist())
    ]


def change():
    """Pairs of one scan under two warps, each with its own noise and contrast; the warped masks give the truth."""
    errors = {"separate": [], "joint": []}
    for number, (_, case, model) in enumerate(unseen_cases("liver")):
        rng, image, sessions, sizes = np.random.default_rng(number), case.image(), [], []
        grid = case.grid.window(case.grid.box_around(liver_of(case).grid.padded([25, 70, 70]).bounds))
        knots = Grid.covering(*grid.padded(40).bounds, 30.0)
        for _ in range(2):
            offsets = np.stack([smooth(random_field(knots.shape, 4, rng), 0.7) for _ in range(3)], -1) * 5
            places = knots.to_world(np.moveaxis(np.indices(knots.shape), 0, -1)) - liver_of(case).grid.bounds.mean(0)
            warp = Warp(offsets + places * rng.uniform(-0.03, 0.03), knots)
            values = resample(image, grid, warp)
            values = np.where(values > 30, 30 + (values - 30) * rng.uniform(0.6, 1.2), values) + rng.normal(
                0, rng.uniform(5, 25), grid.shape
            )
            sizes.append(resample(liver_of(case).padded(20), grid, warp).sum())
            sessions.append(gs.Session(Scan.of("pair", Image(values.astype(np.float32), grid.affine)), model))
        for name in errors:
            if name == "joint":
                sessions[0].join(sessions[1])
            errors[name].append(
                100 * abs(sessions[1].result().volume_ml / sessions[0].result().volume_ml - sizes[1] / sizes[0])
            )
    return [
        {"fit": name, "mean_error_percent": float(np.mean(each)), "worst": float(np.max(each))}
        for name, each in errors.items()
    ]


def orientation():
    """liver_dicom stored in all 48 axis orders, and rotated about the long axis without the header saying so."""
    model, image = gs.load_model(), read_scan(DICOM / "images/ircadb_01").image
    truth, plain = (
        read_scan(DICOM / "labels/ircadb_01.nii.gz").image.array > 0,
        gs.segment(Scan.of("", image), model).labels > 0,
    )
    rows, agreements = [], []
    for quarters in range(4):
        rotation = affine_from(plane_rotation(quarters * np.pi / 2, 3).round())
        rows.append(
            {
                "copy": f"rotated {90 * quarters}",
                "dice": dice(gs.segment(Scan.of("", image.moved(rotation)), model).labels > 0, truth),
            }
        )
    for order, signs in product(permutations(range(3)), product([1, -1], repeat=3)):
        array = np.ascontiguousarray(image.array.transpose(order)[tuple(slice(None, None, sign) for sign in signs)])
        affine = image.affine[:, [*order, 3]] @ affine_from(
            np.diag(signs), (np.array(array.shape) - 1) * (np.array(signs) < 0)
        )
        assert np.allclose(
            np.sort(transform(affine, np.array([[0, 0, 0], np.array(array.shape) - 1])), 0), image.grid.bounds
        )
        agreements.append(
            dice(
                Image(gs.segment(Scan.of("", Image(array, affine)), model).labels > 0, affine).canonical().array, plain
            )
        )
    return [*rows, {"copy": "worst of 48 axis orders, against the plain result", "dice": min(agreements)}]


def refusals():
    """Whole scans, scans that cut the liver, and crops from below it."""
    counts = {kind: {"ok": 0, "review": 0, "refused": 0} for kind in ("whole", "top fifth cut off", "pelvis only")}
    for _, case, model in unseen_cases("liver"):
        image, levels = case.image(), case.grid.box_around(liver_of(case).grid.bounds)[0]
        ends = len(image.array), levels.stop - (levels.stop - levels.start) // 5, levels.start - 2
        for kind, end in zip(counts, ends, strict=True):
            try:
                notes = gs.segment(Scan.of("", image.with_array(image.array[:end])), model).notes
                counts[kind]["review" if notes else "ok"] += 1
            except gs.GraphSegError:
                counts[kind]["refused"] += 1
    return [{"scans": kind, **each} for kind, each in counts.items()]


def patients():
    """Simulated kinds of patient and scan. They show a trend, and do not replace real ones."""
    scores = {}
    for number, (_, case, model) in enumerate(unseen_cases("liver")):
        image, rng = case.image(), np.random.default_rng(number)
        values, truth = image.array.astype(np.float32), resample(liver_of(case), case.grid) > 0.5
        inside, usual = smooth(truth, 0.7), np.median(values[truth])
        deep = smooth(truth, 12 / case.grid.spacing)
        offsets = zip(np.ogrid[tuple(map(slice, deep.shape))], rng.choice(np.argwhere(deep > 0.8)), strict=True)
        radii = np.sqrt(sum(((k - at) * step) ** 2 for (k, at), step in zip(offsets, case.grid.spacing, strict=True)))
        soft = smooth(values, 1)
        kinds = {
            "fatty, at 10 HU": values + inside * (10 - usual),
            "enhancement cut to a quarter": values - 0.75 * np.clip(soft - 40, 0, 200) * (soft < 270),
            "a tumour of 10 cm": values + inside * smooth(radii < 50, 1) * (30 - usual),
            "noise of 30 HU": values + rng.normal(0, 30, values.shape).astype(np.float32),
        }
        scans = {kind: image.with_array(array) for kind, array in kinds.items()}
        for kind, scan in (scans | {"prone, unknown to the header": image.moved(np.diag([-1, -1, 1, 1]))}).items():
            try:
                found = gs.segment(Scan.of("", scan), model).labels > 0
            except gs.GraphSegError:
                found = np.zeros_like(truth)
            scores.setdefault(kind, []).append(dice(found, truth))
    return [
        {
            "scans": kind,
            "dice": float(np.mean(each)),
            "median": float(np.median(each)),
            "worst": min(each),
            "refused": each.count(0),
        }
        for kind, each in scores.items()
    ]


def ceiling():
    """What a perfect outline scores if it closes the labels' holes and tunnels for vessels."""
    rows = []
    for case in open_dataset(DATA / "liver_ct").examples:
        truth = liver_of(case).padded(3).array
        closed = ndimage.binary_fill_holes(ndimage.binary_closing(truth, iterations=2))
        rows.append(mask_scores(closed, truth, case.grid.spacing))
    return [{key: float(np.mean([row[key] for row in rows])) for key in ("dice", "mean_mm", "max_mm", "sliver")}]


if __name__ == "__main__":
    accuracy = bundled, phases, ceiling, correspondence, surfaces, landmarks, pins, change
    run_named({study.__name__: study for study in (*accuracy, orientation, patients, refusals)})
