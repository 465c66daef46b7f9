"""NIfTI against two other readers: nibabel, and ITK, which is Slicer's."""

from itertools import product

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from GraphSegLib.errors import GraphSegError
from GraphSegLib.geometry.image import Image, affine_from
from GraphSegLib.geometry.sitk_images import from_sitk
from GraphSegLib.io.images import read_scan, write_image
from GraphSegLib.io.labels import Segment, write_labels
from GraphSegLib.io.nifti import write_nifti

VALUES = np.random.default_rng(0).integers(-900, 900, (12, 14, 16)).astype(np.int16)
RAS = np.diag([-1, -1, 1, 1])


def random_affine(rng, spacing=(1, 2, 3)):
    return affine_from(
        Rotation.random(random_state=rng).as_matrix() * spacing * rng.choice([-1, 1], 3), rng.normal(0, 99, 3)
    )


def ras_affine(scan):
    return RAS @ scan.grid.affine[:, [2, 1, 0, 3]]


def save(path, affine=None, values=VALUES, kind=nibabel.Nifti1Image):
    nibabel.save(kind(values.T, np.eye(4) if affine is None else affine), path)
    return path


@pytest.mark.parametrize(("qform", "sform"), list(product([0, 1, 2], [0, 1, 2, 4])))
def test_a_scan_lies_as_in_slicer_and_its_labels_overlay_it_in_both_readers(tmp_path, qform, sform):
    rng, image = np.random.default_rng([qform, sform]), nibabel.Nifti1Image(VALUES.T, None)
    image.set_sform(random_affine(rng), sform)
    image.set_qform(random_affine(rng), qform)
    image.header.set_zooms((1, 2, 3))
    (tmp_path / "scan.nii").write_bytes(image.to_bytes())
    scan, shown = read_scan(tmp_path / "scan.nii"), from_sitk(sitk.ReadImage(tmp_path / "scan.nii"))
    assert scan.grid.matches(shown.grid)
    assert np.array_equal(scan.image.array, shown.array)
    assert scan.notes == ()
    write_labels(labels := tmp_path / "labels.nii.gz", [Segment(3, "a", scan.image.with_array(VALUES > 0))], scan)
    assert from_sitk(sitk.ReadImage(labels)).grid.matches(shown.grid)
    assert np.allclose(nibabel.load(labels).affine, nibabel.load(tmp_path / "scan.nii").affine)
    assert np.array_equal(nibabel.load(labels).get_fdata().T, 3 * (VALUES > 0))


@pytest.mark.parametrize("seed", range(6))
def test_any_other_grid_is_written_so_that_both_readers_agree(tmp_path, seed):
    affine = random_affine(np.random.default_rng(seed))
    image = Image(VALUES, RAS @ affine[:, [2, 1, 0, 3]])
    write_nifti(path := tmp_path / "a.nii.gz", image)
    assert np.allclose(nibabel.load(path).get_qform(), affine, atol=1e-2)
    assert np.allclose(nibabel.load(path).get_sform(), affine, atol=1e-3)
    assert from_sitk(sitk.ReadImage(path)).grid.matches(image.grid)


def test_a_sheared_sform_is_kept_and_two_voxel_sizes_are_noted(tmp_path):
    sheared = affine_from(np.array([[1, 0, 0], [0, 1, 0.8], [0, 0, 3]]))
    assert np.allclose(ras_affine(scan := read_scan(save(tmp_path / "tilt.nii", sheared))), sheared)
    assert scan.notes == ()
    image = nibabel.Nifti1Image(VALUES.T, None)
    image.set_sform(np.diag([2, 2, 2, 1]), 2)
    image.set_qform(np.eye(4), 1)
    (tmp_path / "two.nii").write_bytes(image.to_bytes())
    assert "voxel size as 1 x 1 x 1 mm, but its sform as 2 x 2 x 2 mm" in read_scan(tmp_path / "two.nii").notes[0]


@pytest.mark.parametrize(
    ("kind", "saved", "named"),
    [
        (nibabel.Nifti2Image, "a.nii.gz", "a.nii.gz"),
        (nibabel.Nifti1Image, "a.nii", "a.nii.gz"),
        (nibabel.Nifti1Image, "a.nii.gz", "A.Nii"),
        (nibabel.Nifti1Pair, "a.hdr", "a.hdr"),
        (nibabel.Nifti2Pair, "a.img.gz", "a.img.gz"),
    ],
)
@pytest.mark.parametrize("stored", ["<i2", ">f4"])
def test_every_sound_file_is_read_quietly(tmp_path, capfd, kind, saved, named, stored):
    affine = random_affine(np.random.default_rng(1))
    image = kind(VALUES.T, affine, kind.header_class(endianness=stored[0]))
    image.set_data_dtype(stored)
    nibabel.save(image, tmp_path / saved)
    scan = read_scan((tmp_path / saved).rename(tmp_path / named))
    assert np.allclose(scan.image.array, VALUES, atol=0.05)
    assert np.allclose(ras_affine(scan), affine, atol=1e-3)
    assert (scan.name.lower(), tuple(capfd.readouterr())) == ("a", ("", ""))


def test_the_named_file_is_read_not_its_sibling(tmp_path):
    save(tmp_path / "a.nii", values=0 * VALUES)
    assert np.array_equal(read_scan(save(tmp_path / "a.nii.gz")).image.array, VALUES)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_a_flipped_bit_is_noticed(tmp_path, suffix):
    write_image(path := tmp_path / f"a{suffix}", Image(VALUES, np.eye(4)))
    original = path.read_bytes()
    for place in np.random.default_rng(0).integers(1000, len(original) - 20, 10):
        path.write_bytes(original[:place] + bytes([original[place] ^ 4]) + original[place + 1 :])
        with pytest.raises(GraphSegError, match="could not be read"):
            read_scan(path)


def test_a_damaged_header_gives_a_scan_or_our_error(tmp_path):
    original, rng, refused = save(path := tmp_path / "a.nii").read_bytes(), np.random.default_rng(0), 0
    for place in rng.integers(0, 344, 400):
        path.write_bytes(original[:place] + rng.bytes(4) + original[place + 4 :])
        try:
            with np.errstate(all="ignore"):
                assert np.isfinite(read_scan(path).grid.affine).all()
        except GraphSegError:
            refused += 1
    assert refused > 10
