"""The studies of Fritsch and Pizer's section 3: python Testing/benchmarks/shape_loci.py [STUDY ...]"""

from dataclasses import replace
from functools import cache
from itertools import permutations

from common import DATA, RESULTS, gs, run_named, timed  # isort: skip

import numpy as np
import SimpleITK as sitk
from matplotlib.figure import Figure
from scipy import ndimage
from scipy.interpolate import RBFInterpolator
from scipy.spatial import ConvexHull, KDTree
from support.datasets import dice

from GraphSegLib.appearance.intensity import GreyScale
from GraphSegLib.dataset.training_set import open_dataset
from GraphSegLib.evaluation.metrics import curve_distance
from GraphSegLib.evaluation.plots import box_plots
from GraphSegLib.frontend.templates import template_model
from GraphSegLib.geometry import curves, masks
from GraphSegLib.geometry.drawing import Curve
from GraphSegLib.geometry.filters import resample, sample
from GraphSegLib.geometry.image import Image, lattice
from GraphSegLib.geometry.isosurface import isosurface
from GraphSegLib.geometry.scan import Scan
from GraphSegLib.geometry.sitk_images import from_sitk, to_sitk
from GraphSegLib.loci.figures import figure_from_outline, figures_from_mask
from GraphSegLib.loci.fit import coarse_registration, fit_slice
from GraphSegLib.loci.optimiser import optimise
from GraphSegLib.loci.posterior import Posterior
from GraphSegLib.loci.scale_space import scale_space_around
from GraphSegLib.loci.slices import Slices
from GraphSegLib.loci.template import Template, outlined_pixels
from GraphSegLib.loci.train import learn_loci, train_loci_model
from GraphSegLib.model.model import Card

RUNS = 20
# Model-labelled ellipses of the vertebral body and the spinal canal: centre, from the aorta's, and radii, in mm.
SPINES = {
    "btcv_0001": ((-8, 29, 22, 16), (-12, 53, 12, 7)),
    "btcv_0002": ((-12, 24, 23, 15), (-14, 45, 10, 6)),
    "btcv_0004": ((-3, 27, 25, 18), (-3, 52, 9, 6)),
    "btcv_0005": ((-6, 41, 26, 20), (-9, 68, 13, 8)),
    "btcv_0007": ((1, 43, 28, 19), (4, 67, 8, 7)),
    "btcv_0010": ((1, 27, 22, 16), (2, 50, 10, 8)),
}


@cache
def brains():
    return open_dataset(DATA / "ventricles", label="ventricles")


def whole(mask, grid):
    return resample(mask, grid) > 0.5


def _warped(image, points, sigma, rng):
    """Return the image, and where its points go, under a thin-plate warp of a 4 x 4 grid that spans the brain."""
    grid = image.grid
    knots = lattice(*np.linspace(*grid.window(masks.bounding_box(image.array > 0.15)).bounds, 4).T)
    back = RBFInterpolator(knots + rng.normal(0, sigma, knots.shape), knots, kernel="thin_plate_spline")
    moved = points.copy()
    for _ in range(40):
        moved += 0.6 * (points - back(moved))
    return sample(image, back(grid.to_world(lattice(*map(np.arange, grid.shape))))).reshape(grid.shape), moved


def _border_error(found, truth):
    """Return the mean distance from each set of closed curves to the other."""
    ours, theirs = (np.vstack([curves.evenly(each, True, 1000) for each in side]) for side in (found, truth))
    return (KDTree(ours).query(theirs)[0].mean() + KDTree(theirs).query(ours)[0].mean()) / 2


class BoundaryPosterior(Posterior):
    """The paper's baseline, in which only the boundary sites see the image."""

    def edges(self, points, widths, sites, blur=1.0):
        return super().edges(points, widths, sites, blur) * ~self.template.is_medial[sites]

    def likelihoods(self, points, widths, sites, blur):
        edges, greys = super().likelihoods(points, widths, sites, blur)
        return edges, greys * ~self.template.is_medial[sites]

    def resemblance(self, points, widths, sites):
        return super().resemblance(points, widths, sites) * ~self.template.is_medial[sites]


def fit_without_medial_sites(model, image):
    start, reach = coarse_registration(model, image)
    space = scale_space_around(image, start, reach, model.expected.boundary_scales, model.settings.scales)
    return optimise(BoundaryPosterior(model.template, model.expected, space, model.settings), start, reach)


def monte_carlo():
    """3.1: the mean distance to the warped template's boundary, in pixels of 1 mm."""
    case = brains().examples[0]
    grid = case.grid.respaced(1.0)
    image = GreyScale().apply(Image(resample(case.image(), grid), grid.affine), np.zeros(2))
    template = Template(()).with_figures(figures_from_mask("ventricle", 1, case.masks[1]))
    model, inside = template_model([template], [image]), whole(case.masks[1], grid)
    ring = ndimage.binary_dilation(inside, iterations=5) & ~ndimage.binary_dilation(inside, iterations=2)
    contrast = np.median(image.array[ring]) - np.median(image.array[inside])

    def borders(points):
        return [Curve(points[sites], True) for _, sites in template.borders()]

    def errors(sigma, ratio, run):
        rng = np.random.default_rng([sigma, run])
        values, truth = _warped(image, template.points, sigma, rng)
        warped = image.with_array(values + rng.normal(0, contrast / (ratio or np.inf), grid.shape).astype("f4"))
        fits = [fit_slice(model.method, warped).template, fit_without_medial_sites(model.method, warped).template]
        outline = gs.segment(Scan.of("warped", warped), model).structures[0].surface
        sites = [np.mean(list(map(curve_distance, borders(each.points), borders(truth)))) for each in (template, *fits)]
        loops = [outline.vertices[loop] for loop in outline.loops()]
        return [*sites, _border_error(loops, [each.points for each in borders(truth)])]

    rows, plotted = [], {"with medial sites": {}, "without": {}}
    for sigma, ratio in (2, None), (4, None), (8, None), (8, 6), (8, 3), (8, 1.5):
        before, ours, without, outline = np.transpose([errors(sigma, ratio, run) for run in range(RUNS)])
        level = f"warp {sigma}" + (f", SNR {ratio}" if ratio else "")
        plotted["with medial sites"][level], plotted["without"][level] = ours, without
        means = {"before": before, "sites": ours, "without_medial": without, "outline": outline}
        rows.append({"level": level, **{name: each.mean() for name, each in means.items()}, "worst": ours.max()})
    (RESULTS / "loci-monte-carlo.png").write_bytes(
        box_plots({f"error in pixels, {name}": boxes for name, boxes in plotted.items()})
    )
    return rows


def carried_over(source, target):
    """The peer: moments, an affine on mutual information, then demons on matched histograms."""
    fixed, moving = (to_sitk(GreyScale().apply(case.image(), np.zeros(2))) for case in (target, source))
    moving = sitk.HistogramMatching(moving, fixed, thresholdAtMeanIntensity=True)
    method = sitk.ImageRegistrationMethod()
    method.SetInitialTransform(
        sitk.CenteredTransformInitializer(
            fixed, moving, sitk.AffineTransform(2), sitk.CenteredTransformInitializerFilter.MOMENTS
        )
    )
    method.SetMetricAsMattesMutualInformation(32)
    method.SetOptimizerAsRegularStepGradientDescent(1.0, 1e-2, 60)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel([4, 2])
    method.SetSmoothingSigmasPerLevel([3, 1])
    method.SetInterpolator(sitk.sitkLinear)
    affine = method.Execute(fixed, moving)
    moving, field = sitk.Resample(moving, fixed, affine), None
    for shrink in 4, 2, 1:
        small = [
            sitk.Shrink(sitk.SmoothingRecursiveGaussian(each, 0.4 * shrink), [shrink] * 2) for each in (fixed, moving)
        ]
        demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
        demons.SetNumberOfIterations(30)
        demons.SetStandardDeviations(1.5)
        field = demons.Execute(*small) if field is None else demons.Execute(*small, sitk.Resample(field, small[0]))
    mask = to_sitk(source.masks[1].with_array(source.masks[1].array.astype("f4")))
    return (
        from_sitk(
            sitk.Resample(mask, fixed, sitk.CompositeTransform([affine, sitk.DisplacementFieldTransform(field)]))
        ).array
        > 0.5
    )


def found(model, case):
    try:
        return gs.segment(Scan.of(case.name, case.image()), model).labels > 0
    except gs.GraphSegError:
        return np.zeros(case.grid.shape, bool)


def ventricles():
    def trained(examples):
        return gs.Model(train_loci_model(examples, brains().structures), Card(len(examples)))

    cases = brains().examples
    models, truths = (
        [trained([case]) for case in cases],
        [whole(case.masks[1], case.grid) for case in cases],
    )
    pooled = [trained(cases[:k] + cases[k + 1 :]) for k in range(len(cases))]
    pairs = list(permutations(range(len(cases)), 2))
    methods = {
        "one example": lambda: [dice(found(models[a], cases[b]), truths[b]) for a, b in pairs],
        "nine examples": lambda: [dice(found(pooled[k], case), truths[k]) for k, case in enumerate(cases)],
        "one example, deformable registration": lambda: [
            dice(carried_over(cases[a], cases[b]), truths[b]) for a, b in pairs
        ],
    }
    scores = {name: timed(method) for name, method in methods.items()}
    return [
        {"method": name, "dice": float(np.mean(each)), "worst": float(min(each)), "seconds": seconds / len(each)}
        for name, (each, seconds) in scores.items()
    ]


def kidney():
    """The right kidney, from the template of its middle slice."""
    scores = []
    for case in open_dataset(DATA / "liver_ct", "organs", 2).examples:
        scan, truth = Scan.of(case.name, case.image()), whole(case.masks[2], case.grid)
        slices, middle = Slices(scan), int(np.median(np.flatnonzero(truth.any((1, 2)))))
        template = Template(()).with_figures(figures_from_mask("kidney", 1, slices.cut(case.masks[2], middle)))
        try:
            scores.append(
                dice(
                    gs.segment(scan, template_model([template], [slices[middle].image]), start_slice=middle).labels > 0,
                    truth,
                )
            )
        except gs.GraphSegError:
            scores.append(0.0)
    return [
        {"cases": len(scores), "dice": float(np.mean(scores)), "median": float(np.median(scores)), "worst": min(scores)}
    ]


def _ellipse(centre, radii):
    angles = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    return centre + radii * np.c_[np.cos(angles), np.sin(angles)]


def external_liver(mask):
    """Thin figures in the gap around the liver, and its boundary through their inner sites."""
    liver = max(figures_from_mask("liver", 1, mask), key=lambda figure: figure.widths.sum())
    border = isosurface(mask.with_array(ndimage.gaussian_filter(mask.array.astype("f4"), 1.5)), 0.5)
    loop = curves.evenly(border.vertices[max(border.loops(), key=len)], True, 240)
    outward = np.gradient(np.vstack([loop[-1], loop, loop[0]]), axis=0)[1:-1, ::-1] * [1, -1]
    outward /= np.linalg.norm(outward, axis=1, keepdims=True)
    figures, outline = [replace(liver, label=0)], []
    for number, run in enumerate(np.split(np.arange(240), 6)):
        gap = figure_from_outline(f"gap {number}", np.vstack([loop[run], (loop + 8 * outward)[run[::-1]]]), 8)
        figures.append(replace(gap, label=0, parent=liver.name))
        along, distances = curves.project(loop[run], False, gap.boundary)
        outline += [gap.site_names[8 + k] for k in np.argsort(along) if distances[k] < 2]
    return Template((), outline=tuple(outline)).with_figures(figures)


def abdomen_hierarchy(image, kidneys, aorta, spine):
    """The abdomen, with the kidneys and the vertebra as children, and the cord in the vertebra."""
    places = image.grid.to_world(np.moveaxis(np.indices(image.array.shape), 0, -1))
    body = places[
        masks.largest_pieces(ndimage.binary_opening(ndimage.gaussian_filter(image.array, 2) > -119, iterations=4), 1)
    ]
    vertebra, cord = (_ellipse(masks.moments(aorta)[0] + each[:2], np.array(each[2:])) for each in spine)
    figures = [
        figure_from_outline("abdomen", body[ConvexHull(body).vertices]),
        replace(figure_from_outline("vertebra", vertebra), label=4, parent="abdomen"),
        replace(figure_from_outline("cord", cord, 6), label=5, parent="vertebra"),
    ]
    figures += [
        replace(f, parent=f.parent or "abdomen")
        for k, mask in enumerate(kidneys, 2)
        for f in figures_from_mask(f"kidney{k}", k, mask)
    ]
    return Template(()).with_figures(figures)


def abdomen():
    """3.3 and 3.4 on six cases: Dice on the other slices, beside that of the template left where it was."""
    scores, figure = {}, Figure((19, 7), layout="constrained")
    cases = [case for case in open_dataset(DATA / "liver_ct", "organs", [2, 3, 6, 8]).examples if case.name in SPINES]
    for column, case in zip(figure.subplots(2, 6).T, cases, strict=True):
        slices = Slices(Scan.of(case.name, case.image()))
        liver, kidneys = slices.widest([case.masks[6]]), slices.widest([case.masks[2], case.masks[3]])
        away = round(16 / slices.volume.grid.spacing[0])
        studies = [
            (external_liver(slices.cut(case.masks[6], liver)), liver, (-1, 1), {1: 6}, "liver, adjacent slices"),
            (
                abdomen_hierarchy(
                    slices[kidneys].image,
                    [slices.cut(case.masks[k], kidneys) for k in (2, 3)],
                    slices.cut(case.masks[8], kidneys),
                    SPINES[case.name],
                ),
                kidneys,
                (-away,),
                {2: 2, 3: 3},
                "kidneys, 16 mm away",
            ),
        ]
        for axes, (template, number, steps, labels, name) in zip(column, studies, strict=True):
            model = template_model([template], [slices[number].image])
            for step in steps:
                image = slices[number + step].image
                fitted = {each.label: each for each in gs.segment(Scan.of(case.name, image), model).structures}
                for label, organ in labels.items():
                    truth = slices.cut(case.masks[organ], number + step).array
                    both = (
                        whole(fitted[label].mask.padded(1), image.grid),
                        outlined_pixels(template, label, image.grid, 1.2),
                    )
                    scores.setdefault(name, []).append([dice(each, truth) for each in both])
            axes.imshow(image.array, cmap="gray")
            axes.set(xticks=[], yticks=[])
            for each in fitted.values():
                axes.contour(whole(each.mask.padded(1), image.grid), [0.5], colors=[each.color], linewidths=0.8)
    figure.savefig(RESULTS / "loci-abdomen.png", dpi=85)
    return [
        {"study": name, **dict(zip(("dice", "dice_unfitted"), np.mean(rows, axis=0).tolist(), strict=True))}
        for name, rows in scores.items()
    ]


def sites():
    """The time of one fit, by the number of sites."""
    case, rows = brains().examples[0], []
    image, outlines = (
        GreyScale().apply(case.image(), np.zeros(2)),
        [figure.boundary for figure in figures_from_mask("v", 1, case.masks[1])],
    )
    for count in 12, 24, 48, 96:
        template = Template(tuple(figure_from_outline(str(k), outline, count) for k, outline in enumerate(outlines)))
        model = learn_loci([template], [image], grey=GreyScale())
        rows.append(
            {
                "sites": len(template.points),
                "seconds": min(timed(lambda model=model: fit_slice(model, image))[1] for _ in range(3)),
            }
        )
    return rows


if __name__ == "__main__":
    run_named({study.__name__: study for study in (monte_carlo, ventricles, kidney, abdomen, sites)})
