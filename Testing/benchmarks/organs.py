"""The 13 structures of liver_ct/organs, and the datasets that are made from them."""

import json

from common import DATA, RESULTS  # isort: skip

import numpy as np

from GraphSegLib.geometry.drawing import Drawing
from GraphSegLib.io.images import read_scan
from GraphSegLib.io.markups import write_drawing
from GraphSegLib.model.model import Term

LIST = "Segmentation category and type - DICOM master list"
RIGHT, LEFT, NO_SIDE = "SCT^24028007^Right", "SCT^7771000^Left", "^^"
# In the order of their label values: the SNOMED CT code, the side, and a colour, mostly Slicer's own.
ORGANS = {
    "spleen": ("78961009^Spleen", NO_SIDE, (157, 108, 162)),
    "right kidney": ("64033007^Kidney", RIGHT, (185, 102, 83)),
    "left kidney": ("64033007^Kidney", LEFT, (185, 102, 83)),
    "gallbladder": ("28231008^Gallbladder", NO_SIDE, (139, 150, 98)),
    "esophagus": ("32849002^Esophagus", NO_SIDE, (211, 171, 143)),
    "liver": ("10200004^Liver", NO_SIDE, (221, 130, 101)),
    "stomach": ("69695003^Stomach", NO_SIDE, (228, 165, 190)),
    "aorta": ("15825003^Aorta", NO_SIDE, (224, 97, 76)),
    "inferior vena cava": ("64131007^Inferior vena cava", NO_SIDE, (0, 151, 206)),
    "portal and splenic vein": ("32764006^Portal vein", NO_SIDE, (90, 110, 200)),
    "pancreas": ("15776009^Pancreas", NO_SIDE, (249, 180, 111)),
    "right adrenal gland": ("23451007^Adrenal gland", RIGHT, (249, 186, 150)),
    "left adrenal gland": ("23451007^Adrenal gland", LEFT, (249, 186, 150)),
}
EIGHT_ORGANS = (1, 2, 3, 4, 6, 7, 8, 11)
"""The values of those that papers usually average."""
TERMS = {
    name: Term(
        tuple(value / 255 for value in color),
        f"{LIST}~SCT^123037004^Anatomical Structure~SCT^{code}~{side}~Anatomic codes - DICOM master list~^^~^^",
    )
    for name, (code, side, color) in ORGANS.items()
}


def named_datasets():
    """Return liver_ct with all of its organs and liver_lits, as folders of links whose labels have names."""
    roots = []
    for dataset, labels, names in ("liver_ct", "organs", list(ORGANS)), ("liver_lits", "labels", ["liver"]):
        roots.append(root := RESULTS / "datasets" / dataset)
        root.mkdir(parents=True, exist_ok=True)
        for link, target in ("images", "images"), ("labels", labels), ("pairs.json", "pairs.json"):
            (root / link).unlink(missing_ok=True)
            if (DATA / dataset / target).exists():
                (root / link).symlink_to((DATA / dataset / target).absolute())
        (root / "dataset.json").write_text(json.dumps({"labels": {name: k for k, name in enumerate(names, 1)}}))
    return roots


def ends_dataset():
    """Return liver_ct without masks, and with the middles of four organs' top and bottom slices as named points."""
    if not (root := RESULTS / "datasets" / "organ-ends").exists():
        for path in sorted((DATA / "liver_ct/organs").glob("*.nii.gz")):
            labels, points = read_scan(path).image.canonical(), {}
            for name in "liver", "spleen", "right kidney", "left kidney":
                voxels = np.argwhere(labels.array == list(ORGANS).index(name) + 1)
                for end, level in ("top", voxels[:, 0].max()), ("bottom", voxels[:, 0].min()):
                    # An end that the scan cuts off is missing.
                    if 0 < level < len(labels.array) - 1:
                        points[f"{name} {end}"] = labels.grid.to_world(voxels[voxels[:, 0] == level].mean(0))
            write_drawing(root / "landmarks" / path.name.replace(".nii.gz", ".mrk.json"), Drawing(points))
        (root / "images").symlink_to((DATA / "liver_ct/images").absolute())
    return root
