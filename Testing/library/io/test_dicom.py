"""DICOM as scanners, archives and anonymisers write it."""

import shutil

import numpy as np
import pydicom
import pytest
from pydicom.uid import RLELossless, generate_uid
from support.dicom import item, write_frames, write_series, write_slice

from GraphSegLib.errors import GraphSegError
from GraphSegLib.geometry import masks
from GraphSegLib.geometry.image import Grid, Image, affine_from
from GraphSegLib.geometry.scan import Scan
from GraphSegLib.io.dicom import volumes
from GraphSegLib.io.dicom.ahead import reading_ahead
from GraphSegLib.io.images import read_scan
from GraphSegLib.io.labels import read_labels

GRID = Grid.covering(np.array([-30.0, 10, 500]), np.array([-20.0, 24, 587]), [1, 2, 3])
RAMP = Image(np.tensordot([40, 3, -2], np.indices(GRID.shape), 1).astype(np.int16), GRID.affine)


def assert_same(scan, image=RAMP):
    assert scan.image.grid.matches(image.grid)
    assert np.allclose(scan.image.array, image.array)


def write_each(folder, tags, image=RAMP, keep=range(30), prefix=""):
    for k in keep:
        write_series(folder, image, [k], prefix, **tags(k))
    return folder


def numbered(tag, number):
    return lambda k: {tag: 100 * number - k if tag == "InstanceNumber" else number}


@pytest.mark.parametrize("seed", range(5))
def test_frames_in_any_order_with_their_own_rescales_and_one_missing(tmp_path, seed):
    rng = np.random.default_rng(seed)
    kept = rng.permutation(np.delete(np.arange(30), rng.integers(1, 29)))
    scan = read_scan(write_frames(tmp_path / "ct.dcm", RAMP, kept, rng.integers(-1100, -900, 29)))
    assert_same(scan)
    assert "interpolated" in scan.notes[0]


def test_a_volume_may_span_several_multi_frame_files(tmp_path):
    for name, kept in ("a", range(12)), ("b", range(12, 30)):
        write_frames(tmp_path / name, RAMP, kept, [-1000] * len(kept))
    assert_same(scan := read_scan(tmp_path))
    assert scan.notes == ()


@pytest.mark.parametrize("frames", [False, True])
def test_compressed_files_with_no_spacing_between_slices(tmp_path, frames):
    if frames:
        write_frames(tmp_path / "ct", RAMP, range(30), range(-1030, -1000))
    else:
        write_series(tmp_path, RAMP, SpacingBetweenSlices=0)
    for path in tmp_path.iterdir():
        (data := pydicom.dcmread(path)).compress(RLELossless)
        data.save_as(path)
    assert_same(read_scan(tmp_path))


@pytest.mark.parametrize(
    "tags",
    [
        lambda k: {"SeriesInstanceUID": generate_uid(), "StudyInstanceUID": generate_uid()},
        lambda k: {"SOPInstanceUID": "1.2.3"},
        lambda k: {"PixelSpacing": [2 + 6e-4 * (k % 2), 1 - 6e-4 * (k % 3)]},
        lambda k: {"ImageOrientationPatient": [1, 6e-4 * (k % 2), 0, 0, 1, 0]},
        lambda k: {"AcquisitionNumber": k, "InstanceNumber": 7 * k % 30},
        lambda k: {"AcquisitionNumber": k // 4},
        lambda k: {"AcquisitionNumber": 1 + (k > 17), "InstanceNumber": k % 18},
        lambda k: {"AcquisitionNumber": 1 + k % 2, "Modality": "MR", "SliceThickness": 3},
        lambda k: {"SpacingBetweenSlices": 0, "SliceThickness": "", "SeriesNumber": ""},
    ],
)
def test_one_volume_is_never_split(tmp_path, tags):
    assert_same(scan := read_scan(write_each(tmp_path, tags)))
    assert scan.notes == ()


def test_positions_rounded_to_a_tenth_are_not_interpolated(tmp_path):
    for k, plane in enumerate(RAMP.array):
        write_slice(tmp_path / str(k), plane, (0, 0, round(0.625 * k, 1)))
    assert np.array_equal((scan := read_scan(tmp_path)).image.array, RAMP.array)
    assert scan.notes == ()


@pytest.mark.parametrize("offset", [0, 0.2, 1, 1.5, -1])
@pytest.mark.parametrize("told_by", ["AcquisitionNumber", "TemporalPositionIdentifier", "InstanceNumber"])
def test_phases_are_never_merged(tmp_path, offset, told_by):
    later = Image(RAMP.array + 50, RAMP.moved(affine_from(np.eye(3), [0, 0, offset])).affine)
    for phase, image in enumerate((RAMP, later), 1):
        write_each(tmp_path, numbered(told_by, phase), image, prefix=str(phase))
    with pytest.raises(GraphSegError, match="holds 2 volume"):
        read_scan(tmp_path)
    assert_same(read_scan(tmp_path, 1))
    assert_same(read_scan(tmp_path, 2), later)


def test_a_short_phase_inside_a_long_one_stays_apart(tmp_path):
    write_series(tmp_path, RAMP, range(12, 30), "a", AcquisitionNumber=1)
    write_series(tmp_path, RAMP, prefix="b", AcquisitionNumber=2)
    assert [len(read_scan(tmp_path, series).image.array) for series in (1, 2)] == [18, 30]


@pytest.mark.parametrize("told_by", ["AcquisitionNumber", "InstanceNumber"])
def test_passes_that_continue_one_another_are_joined_with_a_note(tmp_path, told_by):
    for number, kept in (1, range(14, 30)), (2, range(17)):
        write_each(tmp_path, numbered(told_by, number), keep=kept, prefix=str(number))
    assert_same(scan := read_scan(tmp_path))
    assert "overlap by 6 mm were joined" in scan.notes[0]


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        (lambda k: {"ImagePositionPatient": None}, "positions .* of 30 of its 30 slices"),
        (lambda k: {"ImagePositionPatient": None} if k == 4 else {}, "positions .* of 1 of its 30 slices"),
        (lambda k: {"PixelSpacing": None}, "PixelSpacing"),
        (lambda k: {"ImagePositionPatient": [9 * (k == 4), 0, k]}, "shifted sideways"),
    ],
)
def test_missing_geometry_is_named(tmp_path, tags, cause):
    with pytest.raises(GraphSegError, match=cause):
        read_scan(write_each(tmp_path, tags))


@pytest.mark.parametrize(("calibrated", "used"), [([0.1, 0.1], 0.1), (None, 0.14)])
def test_a_radiographs_calibrated_spacing_comes_before_the_detectors(tmp_path, calibrated, used):
    tags = {"Modality": "DX", "SOPClassUID": "1.2.840.10008.5.1.4.1.1.1.1", "ImagerPixelSpacing": [0.14, 0.14]}
    path = write_slice(tmp_path / "chest", RAMP.array[0], PixelSpacing=calibrated, ImagePositionPatient=None, **tags)
    assert read_scan(path).image.grid.spacing == pytest.approx([used] * 2)


def test_a_patients_disc_lists_its_series(tmp_path):
    tags = {"SeriesDescription": "Portal venous", "AcquisitionDate": "20200131", "AcquisitionTime": "091500.5"}
    write_series(tmp_path / "disc/A/3", RAMP, SeriesNumber=3, **tags)
    coronal = RAMP.moved(affine_from(np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])))
    write_series(tmp_path / "disc/A/10", coronal, SeriesNumber=10, SeriesInstanceUID="1.2.5")
    for k in range(3):
        capture = {"SOPClassUID": "1.2.840.10008.5.1.4.1.1.7", "ImagePositionPatient": None, "PixelSpacing": None}
        write_slice(tmp_path / f"disc/dose{k}", np.zeros((5, 5)), SeriesInstanceUID="1.2.9", **capture)
    (index := tmp_path / "disc/DICOMDIR").write_bytes(bytes(128) + b"DICM")
    with pytest.raises(GraphSegError) as caught:
        read_scan(index)
    assert str(caught.value).splitlines()[1:] == [
        "  1: CT series 3 'Portal venous', axial, 7 mm thick, 2020-01-31 09:15:00, 30 images",
        "  2: CT series 10, coronal, 7 mm thick, 30 images",
    ]
    assert_same(scan := read_scan(index, 1))
    assert scan.name == "disc"
    with pytest.raises(GraphSegError, match="unpack it"):
        read_scan(shutil.make_archive(tmp_path / "study", "zip", tmp_path / "disc"))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_damaged_slices_give_a_volume_or_our_error(tmp_path):
    path, rng, outcomes = write_series(tmp_path, RAMP, range(5)) / "other", np.random.default_rng(0), set()
    original = write_slice(path, RAMP.array[5], GRID.to_world(np.array([5, 0, 0])), PixelSpacing=[2, 1]).read_bytes()
    for start in rng.integers(132, len(original), 150):
        path.write_bytes(original[:start] + rng.bytes(3) + original[start + 3 :] * bool(rng.integers(4)))
        try:
            outcomes.add(len(read_scan(tmp_path).image.array))
        except GraphSegError:
            outcomes.add("refused")
    assert {5, 6, "refused"} <= outcomes


def write_seg(path, labels, kept=range(30)):
    frames = [(number, k) for number in (1, 2) for k in kept if (labels[k] == number).any()]
    pixels = np.array([labels[k] == number for number, k in frames])
    data = pydicom.dcmread(write_frames(path, RAMP, [k for _, k in frames], [0] * len(frames)))
    for groups, (number, _) in zip(data.PerFrameFunctionalGroupsSequence, frames, strict=True):
        groups.SegmentIdentificationSequence = [item(ReferencedSegmentNumber=number)]
    data.SegmentSequence = [item(SegmentNumber=1, SegmentLabel="liver"), item(SegmentNumber=2, SegmentLabel="spleen")]
    data.Modality, data.BitsAllocated, data.BitsStored, data.HighBit = "SEG", 1, 1, 0
    packed = np.packbits(pixels, bitorder="little").tobytes()
    data.PixelData = packed + bytes(len(packed) % 2)
    data.save_as(path)
    return path


LABELS = np.zeros(GRID.shape, np.uint8)
LABELS[2:8, 1:5, 1:6] = LABELS[14:24, 2:6, 1:6] = 1
LABELS[5:20, 1:7, 7:10] = 2


def painted(path, scan):
    return {each.name: masks.painted([each.mask], GRID) for each in read_labels(path, scan).segments}


def test_a_seg_without_its_empty_slices_also_on_uneven_ones(tmp_path):
    even = painted(write_seg(tmp_path / "even.dcm", LABELS), Scan.of("", RAMP))
    assert np.array_equal(even["liver"] + 2 * even["spleen"], LABELS)
    kept = [*range(16), *range(17, 30, 2)]
    uneven = painted(
        write_seg(tmp_path / "uneven.dcm", LABELS, kept), read_scan(write_series(tmp_path / "ct", RAMP, kept))
    )
    assert np.array_equal(uneven["liver"][:24], LABELS[:24] == 1)


def test_a_folder_of_masks_has_a_structure_for_each_subfolder(tmp_path):
    for value, name in enumerate(("liver", "spleen"), 1):
        write_series(tmp_path / name, RAMP.with_array(255 * (value == LABELS)), SeriesInstanceUID=f"1.2.{value}")
    found = painted(tmp_path, Scan.of("", RAMP))
    assert np.array_equal(found["liver"] + 2 * found["spleen"], LABELS)


def test_a_structure_set_is_refused_by_name(tmp_path):
    with pytest.raises(GraphSegError, match="RTSTRUCT"):
        read_labels(write_slice(tmp_path / "set.dcm", LABELS[0], Modality="RTSTRUCT"))


@pytest.mark.parametrize("seed", range(4))
def test_slices_that_differ_in_sign_bits_and_slope_have_the_values_that_pydicom_gives(tmp_path, seed):
    rng, expected = np.random.default_rng(seed), []
    for k in range(6):
        bits, slope = int(rng.choice([12, 16])), float(rng.choice([1, 1, 0.5]))
        tags = {"BitsStored": bits, "HighBit": bits - 1, "PixelRepresentation": k % 2, "RescaleSlope": slope}
        path = write_slice(tmp_path / str(k), rng.integers(2**16, size=(5, 7)), (0, 0, k), RescaleIntercept=0, **tags)
        expected.append(((pydicom.dcmread(path).pixel_array << 16 - bits) >> 16 - bits) * slope)
    assert np.array_equal(read_scan(tmp_path).image.array, expected)


def test_a_folder_that_was_read_ahead_is_not_sorted_again(tmp_path, monkeypatch):
    monkeypatch.setattr(volumes, "find_stacks", None)
    with reading_ahead(write_series(tmp_path, RAMP)):
        assert_same(read_scan(tmp_path))


def test_a_folder_that_cannot_be_read_ahead_still_gets_its_own_error(tmp_path):
    with reading_ahead(tmp_path), pytest.raises(GraphSegError, match="holds no DICOM images"):
        read_scan(tmp_path)
