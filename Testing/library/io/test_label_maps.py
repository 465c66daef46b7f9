"""Masks as paint programs, annotation tools and other libraries save them."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image as Picture
from PIL import ImageOps

from GraphSegLib.dataset.annotations import working_drawing
from GraphSegLib.dataset.structures import unify
from GraphSegLib.errors import GraphSegError
from GraphSegLib.geometry import masks
from GraphSegLib.geometry.image import Grid
from GraphSegLib.geometry.sitk_images import from_sitk
from GraphSegLib.io.images import read_scan
from GraphSegLib.io.labels import read_labels, write_labels

CLASSES = np.zeros((20, 30), np.uint8)
CLASSES[2:9, 3:12], CLASSES[10:18, 14:27] = 1, 2
VOLUME = np.stack([0 * CLASSES, CLASSES, CLASSES])


def read(path, scan=None):
    found = read_labels(path, scan)
    grid = found.grid if scan is None else scan.image.grid
    return sum(each.value * masks.painted([each.mask], grid) for each in found.segments)


def colored(*colors):
    return Picture.fromarray(np.uint8(colors)[CLASSES])


def with_palette(*colors):
    picture = Picture.fromarray(CLASSES).convert("P")
    picture.putpalette(np.ravel(colors).tolist())
    return picture


@pytest.mark.parametrize(
    "picture",
    [
        with_palette((0, 0, 0), (0, 128, 0), (128, 0, 0)),
        colored((0, 0, 0), (255, 0, 0), (0, 255, 0)),
        colored((255, 255, 255), (255, 0, 0), (0, 0, 255)),
        colored((0, 0, 0, 255), (200, 0, 0, 255), (0, 200, 0, 255)),
        colored((9, 9, 200, 0), (255, 0, 0, 128), (0, 255, 0, 128)),
        colored((0, 0, 0), (1, 1, 1), (2, 2, 2)),
    ],
)
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_two_classes_stay_two(tmp_path, picture, suffix):
    picture.save(path := tmp_path / f"a{suffix}")
    assert np.array_equal(read(path), CLASSES)


@pytest.mark.parametrize(
    "colors", [[(0, 0, 0, 0), (0, 0, 0, 255)], [(255, 255, 255, 0), (255,) * 4], [(0, 0), (0, 255)]]
)
def test_a_mask_may_lie_in_the_alpha_channel(tmp_path, colors):
    colored(*colors, colors[1]).save(tmp_path / "a.png")
    assert np.array_equal(read(tmp_path / "a.png") > 0, CLASSES > 0)


def test_a_colour_is_one_structure_also_where_a_case_lacks_another(tmp_path):
    for name, red in ("a", (255, 0, 0)), ("b", (0, 0, 0)):
        colored((0, 0, 0), red, (0, 255, 0)).save(tmp_path / f"{name}.png")
    names, cases = unify([read_labels(tmp_path / f"{name}.png").segments for name in "aab"])
    assert (len(names), [masks.size(cases[2][value]) for value in cases[2]]) == (2, [104])
    assert masks.size(cases[0][next(iter(cases[2]))]) == 104


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd"])
def test_a_channel_for_each_class_with_or_without_the_background(tmp_path, first, suffix):
    channels = np.uint8(VOLUME[..., None] == np.arange(first, 3))
    if suffix == ".nrrd":
        sitk.WriteImage(sitk.GetImageFromArray(channels, isVector=True), tmp_path / "a.nrrd")
    else:
        nibabel.save(nibabel.Nifti1Image(channels.transpose(2, 1, 0, 3), np.eye(4)), tmp_path / "a.nii.gz")
    assert np.array_equal(read(tmp_path / f"a{suffix}"), VOLUME)


@pytest.mark.parametrize("scaling", [None, (1, -1024), (0.5, 0)])
def test_a_scaled_label_map_keeps_its_values(tmp_path, scaling):
    values = np.uint8([0, 6, 13])[VOLUME]
    image = nibabel.Nifti1Image(values.T if scaling else values.T.astype(float), np.eye(4), dtype=np.uint8)
    nibabel.save(image, path := tmp_path / "a.nii")
    if scaling:
        values, data = values * (2 if scaling[0] == 0.5 else 1), bytearray(path.read_bytes())
        data[112:120], data[352:] = np.float32(scaling).tobytes(), values.tobytes()
        path.write_bytes(data)
    assert np.array_equal(read(path), np.uint8([0, 6, 13])[VOLUME])


def test_a_lossy_mask_is_refused_by_name(tmp_path):
    Picture.fromarray(np.uint8(CLASSES > 0) * 255).save(tmp_path / "a.jpg")
    with pytest.raises(GraphSegError, match=r"JPEG\. Threshold it"):
        read(tmp_path / "a.jpg")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_is_worked_on_upright_and_its_labels_overlay_it_in_slicer(tmp_path, orientation):
    exif, stored = Picture.Exif(), np.kron(CLASSES * 100, np.ones((8, 8), np.uint8))
    exif[274] = orientation
    for name in "a.jpg", "a.png", "a.tif":
        Picture.fromarray(stored).save(path := tmp_path / name, exif=exif, dpi=(300, 150), quality=100)
        upright = np.array(ImageOps.exif_transpose(Picture.open(tmp_path / "a.jpg")))
        scan = read_scan(path)
        assert np.allclose(scan.image.canonical().array, upright)
        assert scan.image.canonical().grid.matches(Grid(upright.shape, np.eye(3)[[1, 0, 2]]))
        assert scan.grid.matches(shown := from_sitk(sitk.ReadImage(path, sitk.sitkUInt8)).grid)

        Picture.fromarray(upright // 100).save(tmp_path / "mask.png")
        assert np.array_equal(read(tmp_path / "mask.png", scan), scan.image.array // 100)
        write_labels(tmp_path / "a.seg.nrrd", read_labels(tmp_path / "mask.png", scan).segments, scan)
        assert from_sitk(sitk.ReadImage(tmp_path / "a.seg.nrrd")).grid.matches(shown)
        assert np.array_equal(read(tmp_path / "a.seg.nrrd", scan), scan.image.array // 100)


def test_points_on_a_picture_with_dots_per_inch_are_slicers_millimetres_or_else_pixels(tmp_path):
    Picture.fromarray(CLASSES).save(tmp_path / "a.jpg", dpi=(254, 254))
    scan = read_scan(tmp_path / "a.jpg")
    for header, row, pixel in (
        ("x,y", "2.5,1.5", [25, 15]),
        ("x,y", "25,15", [25, 15]),
        ("x (px),y (px)", "2,1", [2, 1]),
    ):
        (tmp_path / "a.csv").write_text(f"label,{header}\na,{row}\n")
        assert working_drawing(tmp_path / "a.csv", scan).points["a"] == pytest.approx(pixel)
