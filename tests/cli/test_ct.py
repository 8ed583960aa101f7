"""CT: calibrated values, slices of two thicknesses, pores, and the guide as it is printed."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pydicom
import pytest
import tifffile
from pydicom import uid

from napari_fcm import fit, read_image, segment

GUIDE = Path(__file__).resolve().parents[2] / "docs/ct.md"


def write_series(folder, planes, thickness, depths=None, modality="CT"):
    Path(folder).mkdir()
    thickness = np.broadcast_to(thickness, len(planes))
    depths = thickness.cumsum() - thickness / 2 if depths is None else depths
    for number, plane in enumerate(planes):
        file = pydicom.Dataset()
        file.file_meta = pydicom.dataset.FileMetaDataset()
        file.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        file.SOPClassUID, file.SeriesInstanceUID, file.Modality = uid.CTImageStorage, "1.2.3", modality
        file.InstanceNumber, file.SliceThickness = number + 1, float(thickness[number])
        file.ImagePositionPatient, file.PixelSpacing = [0, 0, round(float(depths[number]), 3)], [1, 1]
        file.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
        file.set_pixel_data(plane.astype(np.int16), "MONOCHROME2", 16)
        file.save_as(f"{folder}/{number}.dcm", enforce_file_format=True)


def numbered(count):
    return np.broadcast_to(np.arange(count)[:, None, None], (count, 4, 4))


def test_thick_slices_are_repeated_in_their_own_places():
    write_series("ct", numbered(7), [5, 5, 5, 2.5, 2.5, 2.5, 2.5])
    scan = read_image("ct")
    assert scan.data[:, 0, 0].tolist() == [0, 0, 1, 1, 2, 2, 3, 4, 5, 6]
    assert scan.spacing == (2.5, 1, 1) and scan.affine[2, 3] == 1.25
    assert "7 slices are 5 and 2.5 mm thick" in scan.notes[0]


@pytest.mark.parametrize("thin, thick", [(2.5, 5), (3, 5), (1.25, 7), (4, 4.5)])
def test_each_part_of_a_series_keeps_its_volume(thin, thick, run, rows):
    planes = np.random.default_rng(0).normal(0, 10, (16, 12, 12))
    planes[8:] += 1000
    write_series("ct", planes, np.repeat([thin, thick], 8))
    assert "repeated" in run("segment ct --out out -c 2 --method fcm")
    depths = [float(row["volume"]) / 144 for row in rows("out/measurements.csv")]
    assert depths == pytest.approx([8 * thin, 8 * thick], abs=thin / 2)
    assert sum(depths) == pytest.approx(8 * (thin + thick))


@pytest.mark.parametrize("lost", [1, 3, 4, 6])
def test_a_missing_slice_is_not_taken_for_a_change_of_thickness(lost):
    write_series("ct", numbered(8), np.repeat([2.5, 5], 4))
    Path(f"ct/{lost}.dcm").unlink()
    with pytest.raises(ValueError, match="is a file missing"):
        read_image("ct")


def test_evenly_spaced_slices_stay_whatever_their_thickness():
    write_series("ct", numbered(6), np.repeat([2, 3], 3), depths=2.0 * np.arange(6))
    assert read_image("ct").data.shape[0] == 6 and not read_image("ct").notes


def test_no_shading_is_fitted_to_ct_unless_it_is_asked_for(run):
    y, x = np.indices((96, 96))
    shaded = (500 + 500 * ((y // 12 + x // 12) % 2)) * (0.7 + x / 160)
    planes = np.random.default_rng(0).normal(shaded, 10, (6, 96, 96))
    write_series("ct", planes, 1)
    write_series("mr", planes, 1, modality="MR")

    def field(line):
        run(f"segment {line} --out out -c 2 --overwrite")
        return json.loads(Path(f"out/{line[:2]}_settings.json").read_text("utf-8"))["run"]["bias_kind"]

    assert [field(line) for line in ("mr", "ct", "ct --field gain")] == ["gain", None, "gain"]
    ct, mr = read_image("ct"), read_image("mr")
    assert segment(ct, 2).bias_kind is None
    assert segment(ct, model=fit([ct, ct], 2)).bias_kind is None
    assert segment(ct, model=fit([mr], 2)).bias_kind is None


def rock():
    """Four phases. One pore surrounds a grain, and one is a speck."""
    y, x = np.indices((128, 128))
    truth = np.full((128, 128), 3)
    truth[90:, :50], truth[100:, 90:] = 2, 4
    for row, column, radius in (30, 30, 16), (30, 90, 16), (70, 64, 14), (70, 110, 2):
        truth[np.hypot(y - row, x - column) <= radius] = 1
    truth[np.hypot(y - 30, x - 30) <= 4] = 3
    image = np.random.default_rng(0).normal(np.array([0, 40, 85, 125, 240])[truth], 3)
    tifffile.imwrite("rock.tif", image.astype(np.uint8))
    return truth


def test_filled_holes_and_removed_specks_are_announced(run, rows):
    rock()
    printed = run("segment rock.tif --out out --centers 40,85,125,240 --method fcm --object-class 1")
    assert "3 objects; removed 1 as specks; filled 49 pixels of holes" in printed
    assert rows("out/images.csv")[0]["filled_pixels"] == "49"
    assert "holes filled" in Path("out/report.html").read_text("utf-8")


def test_the_guide(run, rows):
    y, x = np.indices((64, 64))
    tissues = np.select([np.hypot(y - 32, x - 32) < radius for radius in (8, 14, 22, 28)], [1, 4, 3, 2])
    values = np.array([-1000, -800, -100, 40, 400])[tissues]
    write_series("series", np.random.default_rng(0).normal(values, 15, (8, 64, 64)), 2)
    phases = rock()
    for language, code in re.findall(r"^```(py|sh)\n(.*?)^```", GUIDE.read_text("utf-8"), re.S | re.M):
        if language == "py":
            exec(code, {})
        else:
            run("", *shlex.split(code)[1:])
    volumes = [float(row["volume"]) for row in rows("tissues/measurements.csv")]
    assert volumes == pytest.approx(16 * np.bincount(tissues.ravel())[1:], rel=0.02)
    shares = [float(row["fraction"]) for row in rows("pores/measurements.csv")]
    assert shares == pytest.approx(np.bincount(phases.ravel())[1:] / phases.size, rel=0.02)
    pores = [int(row["pixels"]) for row in rows("pores/objects.csv")]
    assert min(pores) < 20 and sum(pores) == int(rows("pores/measurements.csv")[0]["pixels"])
