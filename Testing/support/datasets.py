"""Phantom datasets on disk."""

import json

import numpy as np
import SimpleITK as sitk

from GraphSegLib.evaluation.phantoms import make_phantom
from GraphSegLib.geometry.drawing import Curve, Drawing
from GraphSegLib.geometry.scan import Scan
from GraphSegLib.geometry.sitk_images import to_sitk
from GraphSegLib.io.labels import Segment, write_labels
from GraphSegLib.io.markups import write_drawing
from support import radiographs


def write_image(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(to_sitk(image), str(path))
    return path


def in_3d(points):
    return np.pad(points, [(0, 0)] * (points.ndim - 1) + [(0, 3 - points.shape[-1])])


def write_dataset(root, seeds, ndim=2, spacing=1.5, labels=(), points=False, rotations=None):
    for number, seed in enumerate(seeds):
        phantom = make_phantom(seed, ndim, spacing, 0.0 if rotations is None else rotations[number])
        write_image(phantom.image, root / f"images/case{seed}.nrrd")
        if labels:
            values = phantom.labels.array
            write_image(phantom.labels.with_array(values * np.isin(values, labels)), root / f"labels/case{seed}.nrrd")
        if points:
            named = {name: in_3d(at) for name, at in phantom.points.items()}
            write_drawing(root / f"landmarks/case{seed}.mrk.json", Drawing(named))
    return root


def dice(a, b):
    return 2 * np.count_nonzero(a & b) / (np.count_nonzero(a) + np.count_nonzero(b))


def write_radiographs(root, kind, seeds):
    """Write a dataset of the phantom `kind`: chest, hand or knee."""
    for seed in seeds:
        phantom = getattr(radiographs, kind)(seed)
        write_image(phantom.image, root / f"images/{kind}{seed}.png")
        if phantom.masks:
            segments = [
                Segment(k, name, phantom.image.with_array(mask))
                for k, (name, mask) in enumerate(phantom.masks.items(), 1)
            ]
            write_labels(root / f"labels/{kind}{seed}.seg.nrrd", segments, Scan.of("", phantom.image))
        else:
            points = {name: in_3d(at) for name, at in phantom.drawing.points.items()}
            curves = {name: Curve(in_3d(curve.points), curve.closed) for name, curve in phantom.drawing.curves.items()}
            write_drawing(root / f"landmarks/{kind}{seed}.mrk.json", Drawing(points, curves))
    return root


def quickly(appearance, effort=0.06):
    """Return the options that train this appearance quickly; only networks have an effort."""
    return {"appearance": appearance, **({"effort": effort} if appearance == "learned" else {})}


SCHEME = {
    "name": "thirds",
    "structure": "organ",
    "parts": [{"value": k, "name": f"part {k}"} for k in (1, 2, 3)],
    "boundaries": {"waist": [[1, 2], [3]], "equator": [[1], [2]]},
    "groups": {"body": [1, 2]},
    "operations": {"Whole body": [1, 2]},
}


def thirds(phantom):
    """Return the organ's label map: 3 in its lobe, and 1 and 2 in the lower and the upper half of the rest."""
    x, _, z = phantom.image.grid.offsets(phantom.points["flank"] + [60, 0, 0])
    return phantom.labels.with_array(np.uint8((phantom.labels.array == 1) * np.where(x > 0, 3, 1 + (z > 0))))


def write_thirds(root, seeds):
    for seed in seeds:
        write_image(thirds(make_phantom(seed, 3, 3.5)), root / f"case{seed}.nii.gz")
    (root / "scheme.json").write_text(json.dumps(SCHEME))
    return root
