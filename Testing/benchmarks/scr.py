"""The protocol of the thesis's Table 6.1, for holders of the JSRT images and SCR masks. It has not been run on them.

    python Testing/benchmarks/scr.py IMAGES MASKS OUT

IMAGES holds JSRT's .IMG files, or PNGs of the same names. MASKS holds SCR's fold1 and fold2, each with
masks/<structure>/<case>.gif. Each fold is segmented by a model of the other, at 256 x 256 pixels.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image as Picture

import GraphSegLib as gs
from GraphSegLib.cli.printing import print_table
from GraphSegLib.geometry.image import Image
from GraphSegLib.geometry.scan import Scan
from GraphSegLib.io.images import write_image
from GraphSegLib.io.labels import Segment, write_labels

STRUCTURES = ("right lung", "left lung", "heart", "right clavicle", "left clavicle")
ORGANS = {"lungs": STRUCTURES[:2], "heart": STRUCTURES[2:3], "clavicles": STRUCTURES[3:]}
SIZE = 256


def small(path):
    # JSRT's raw files are 2048 x 2048, big-endian, with bone dark.
    pixels = (
        4095 - np.fromfile(path, ">u2").reshape(2048, 2048).astype("f4")
        if path.suffix.upper() == ".IMG"
        else np.asarray(Picture.open(path).convert("F"))
    )
    return Image(
        np.asarray(Picture.fromarray(pixels).resize((SIZE, SIZE), Picture.Resampling.BOX)), np.eye(3)[[1, 0, 2]]
    )


def convert(images, masks, dataset):
    scans = {path.stem: path for path in images.rglob("*") if path.suffix.upper() in (".IMG", ".PNG")}
    for case in sorted(path.stem for path in (masks / "heart").glob("*.gif")):
        image, drawn = small(scans[case]), [small(masks / name / f"{case}.gif") for name in STRUCTURES]
        segments = [
            Segment(k + 1, name, m.with_array(m.array > m.array.max() / 2))
            for k, (name, m) in enumerate(zip(STRUCTURES, drawn, strict=True))
        ]
        write_image(dataset / f"images/{case}.nrrd", image)
        write_labels(dataset / f"labels/{case}.seg.nrrd", segments, Scan.of(case, image))


def run(images, masks, out, **settings):
    folds, rows = ("fold1", "fold2"), []
    for fold in folds:
        convert(images, masks / fold / "masks", out / fold)
    for training, test in folds, folds[::-1]:
        gs.segment_batch(
            sorted((out / test / "images").iterdir()),
            out / f"{test}-results",
            gs.train(out / training, **settings),
            overwrite=True,
        )
        rows += gs.evaluate(out / f"{test}-results", out / test).rows
    table = []
    for organ, names in ORGANS.items():
        overlaps = 100 * np.array([row["jaccard"] for row in rows if row["structure"] in names])
        figures = overlaps.mean(), overlaps.std(), *np.percentile(overlaps, [0, 25, 50, 75, 100])
        table.append(
            {
                "structure": organ,
                **dict(zip(("mean", "sd", "min", "q1", "median", "q3", "max"), map(float, figures), strict=True)),
            }
        )
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in "images", "masks", "out":
        parser.add_argument(name, type=Path)
    print_table(run(**vars(parser.parse_args())))
