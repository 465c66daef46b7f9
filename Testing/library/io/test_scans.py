import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation
from support.datasets import write_image
from support.dicom import write_series, write_slice

from GraphSegLib import GraphSegError
from GraphSegLib.geometry.image import Grid, Image, affine_from
from GraphSegLib.io.images import read_scan

GRID = Grid.covering(np.array([-30.0, 10, 500]), np.array([-20.0, 24, 527.5]), [1, 2, 2.5])
RAMP = Image(np.tensordot([40, 3, -2], np.indices(GRID.shape), 1).astype(np.int16), GRID.affine)
OBLIQUE = RAMP.moved(affine_from(Rotation.from_rotvec([0.3, -0.2, 2.5]).as_matrix(), 900))


def assert_same(scan, image):
    assert scan.image.grid.matches(image.grid)
    assert np.allclose(scan.image.array, image.array)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"])
def test_each_format_keeps_voxels_and_oblique_geometry(tmp_path, suffix):
    scan = read_scan(write_image(OBLIQUE, tmp_path / f"Müller 肝.1{suffix}"))
    assert scan.name == "Müller 肝.1"
    assert_same(scan, OBLIQUE)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("kept", [0, 0.1, 0.8])
def test_a_cut_file_is_refused_by_name(tmp_path, suffix, kept):
    noise = RAMP.with_array(np.random.default_rng(0).integers(999, size=(40, 40, 40), dtype=np.int16))
    path = write_image(noise, tmp_path / f"cut{suffix}")
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(GraphSegError, match=r"^[^\n]*cut\.[^\n]* could not be read: [^\n]*$"):
        read_scan(path)


def test_a_fourth_axis_must_have_length_one(tmp_path):
    volume = sitk.ReadImage(write_image(RAMP, tmp_path / "volume.nrrd"))
    for name, frames in ("one", 1), ("two", 2):
        sitk.WriteImage(sitk.JoinSeries([volume] * frames), tmp_path / f"{name}.nii.gz")
    assert_same(read_scan(tmp_path / "one.nii.gz"), RAMP)
    with pytest.raises(GraphSegError, match="one 3D volume"):
        read_scan(tmp_path / "two.nii.gz")


def test_a_nifti_that_is_orthogonal_only_roughly_is_read(tmp_path):
    path = write_image(RAMP, tmp_path / "rough.nii")
    header = bytearray(path.read_bytes())
    header[252:254], header[284:288] = bytes(2), np.float32(0.004).tobytes()
    path.write_bytes(header)
    assert_same(read_scan(path), RAMP)


def test_an_oversized_header_is_refused_before_reading(tmp_path):
    (tmp_path / "huge.nrrd").write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 9000 9000 9000\nendian: little\nencoding: raw\n\n"
    )
    with pytest.raises(GraphSegError, match="the limit is"):
        read_scan(tmp_path / "huge.nrrd")


@pytest.mark.parametrize("kind", ["grey.png", "deep.png", "rgb.png", "rgba.png", "deep.tif"])
def test_pictures_are_grey_and_measured_in_pixels(tmp_path, kind):
    grey = np.arange(48, dtype=np.uint16 if "deep" in kind else np.uint8).reshape(6, 8) * (
        1000 if "deep" in kind else 5
    )
    channels = [grey] * 3 + [np.full_like(grey, 255)] * ("rgba" in kind)
    picture = (
        sitk.GetImageFromArray(np.stack(channels, -1), isVector=True) if "rgb" in kind else sitk.GetImageFromArray(grey)
    )
    picture.SetSpacing([0.35, 0.35])
    sitk.WriteImage(picture, tmp_path / kind)
    assert_same(read_scan(tmp_path / kind), Image(grey, np.eye(3)[[1, 0, 2]]))


def test_a_monochrome1_radiograph_is_bright_where_it_is_shown_bright(tmp_path):
    tags = {"PhotometricInterpretation": "MONOCHROME1", "RescaleIntercept": 0, "PixelSpacing": [0.2, 0.2]}
    scan = read_scan(write_slice(tmp_path / "chest.dcm", np.arange(48).reshape(6, 8), **tags))
    assert scan.image.ndim == 2
    assert np.allclose(scan.image.grid.spacing, 0.2)
    assert scan.image.array[0, 0] > scan.image.array[-1, -1]


@pytest.mark.parametrize("image", [RAMP, OBLIQUE], ids=["upright", "oblique"])
def test_a_series_is_found_among_strays_and_measured_by_its_positions(tmp_path, image):
    write_series(tmp_path / "DICOM", image)
    (tmp_path / "README.txt").write_text("viewer")
    (tmp_path / "copy").write_bytes((tmp_path / "DICOM/3").read_bytes())
    write_slice(tmp_path / "scout", np.zeros((9, 9)), ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    write_slice(tmp_path / "dose", np.zeros((5, 5)), SeriesInstanceUID="1.2.9")
    assert_same(read_scan(tmp_path), image)


def test_gantry_tilt_gives_a_sheared_grid(tmp_path):
    affine = RAMP.affine.copy()
    affine[:3, 1] = Rotation.from_rotvec([0.3, 0, 0]).apply(affine[:3, 1])
    assert_same(read_scan(write_series(tmp_path, Image(RAMP.array, affine))), Image(RAMP.array, affine))


def test_small_gaps_are_interpolated_and_large_ones_refused(tmp_path):
    assert_same(read_scan(write_series(tmp_path / "a", RAMP, [0, 1, 2, 4, 5, 6, 7, 9, 10, 11])), RAMP)
    with pytest.raises(GraphSegError, match=r"gap of 17\.5 mm"):
        read_scan(write_series(tmp_path / "b", RAMP, [0, 1, 2, 9, 10, 11]))


@pytest.mark.parametrize(
    ("tags", "named"),
    [
        ({"SeriesInstanceUID": "1.2.5", "SeriesNumber": 2}, "CT series 2"),
        ({"AcquisitionNumber": 2}, "acquisition 2"),
        ({"InstanceNumber": 99}, "repeat 2"),
    ],
)
def test_several_volumes_are_named_and_one_can_be_picked(tmp_path, tags, named):
    later = RAMP.with_array(RAMP.array + 50)
    write_series(tmp_path, RAMP, AcquisitionNumber=1)
    write_series(tmp_path, later, prefix="b", **{"AcquisitionNumber": 1} | tags)
    with pytest.raises(GraphSegError, match=f"(?s)--series.*2: .*{named}.*, 12 images"):
        read_scan(tmp_path)
    assert_same(read_scan(tmp_path, series=2), later)


def test_a_folder_without_images_is_refused(tmp_path):
    with pytest.raises(GraphSegError, match="holds no DICOM"):
        read_scan(tmp_path)
