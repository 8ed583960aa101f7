import json
from pathlib import Path

import imageio.v3 as iio
import nibabel as nib
import numpy as np
import pytest
import roifile
import tifffile

from napari_fcm.engine import segment
from napari_fcm.io import load_settings, read_image, save_settings, write_image

AFFINE = np.array([[0, 0, 3, 5], [-0.8, 0.6, 0, 6], [0.6, 0.8, 0, 7], [0, 0, 0, 1.0]])


def test_a_mixed_folder_gives_labels_in_each_format_and_one_table(run, scene, rows):
    image, truth = scene((6, 24, 32))
    Path("in").mkdir()
    for name in "a.tif", "b.nii", "c.nrrd", "d.ome.zarr":
        write_image(f"in/{name}", image, spacing=(2, 0.5, 0.5), unit="mm")
    write_image("in/=é 1.PNG", image[0])
    for stray in ".DS_Store", "._a.tif", "notes.txt":
        Path("in", stray).write_text("stray")
    run("segment in --out out --clusters 2")
    for name in "a_labels.tif", "b_labels.nii.gz", "c_labels.nii.gz", "d_labels.ome.zarr":
        labels = read_image(f"out/{name}").ordered("ZYX")
        assert (labels.spacing, labels.unit, labels.data.dtype) == ((2, 0.5, 0.5), "mm", "uint8")
        np.testing.assert_array_equal(np.asarray(labels.data), truth)
    table = [row for row in rows("out/measurements.csv") if row["label"] == "2"]
    assert [(row["result"], row["area"] or row["volume"], row["unit"]) for row in table] == [
        ("'=é 1", "384.0", "px²"),
        *((stem, "1152.0", "mm³") for stem in "abcd"),
    ]
    assert float(table[1]["mean_intensity"]) == pytest.approx(image[truth == 2].mean())


def test_options_beat_settings_and_saved_settings_repeat_the_run(run, scene):
    image, _ = scene()
    write_image("a.tif", image)
    save_settings("s.json", {"method": "fcm_s1", "n_clusters": 4, "alpha": 1.5, "m": 3})
    run("segment a.tif --out one --settings s.json --m 1.5 --max_iter 40 --correction")
    expected = segment(image, 4, "fcm_s1", alpha=1.5, m=1.5, max_iter=40, correction=True)
    run("segment a.tif --out two --settings one/settings.json")
    for folder in "one", "two":
        np.testing.assert_array_equal(tifffile.imread(f"{folder}/a_labels.tif"), expected.labels)
    np.testing.assert_array_equal(
        segment(image, **load_settings("one/a_settings.json")).centers, expected.centers
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method flicn", "Did you mean 'flicm'"),
        ("--method fcm --alpha 2", "no parameter 'alpha'"),
        ("--m 1", "m must be greater than 1"),
        ("--clusters 65", "at most 64"),
    ],
)
def test_bad_options_stop_before_any_work(run, scene, options, message):
    write_image("a.tif", scene()[0])
    assert message in run(f"segment a.tif --out out {options}", status=1)
    assert not Path("out").exists()


def test_saved_geometry_yields_to_the_files_own(run, scene, rows):
    image, truth = scene((5, 24, 32))
    write_image("a.tif", np.stack([image[0], image[1]]), axes="CYX", spacing=(1, 2), unit="µm")
    save_settings("s.json", {"n_clusters": 2, "axes": "YXC", "spacing": [1, 1]})
    assert "saved spacing" in run("segment a.tif --out out --settings s.json")
    np.testing.assert_array_equal(tifffile.imread("out/a_labels.tif"), truth[0])
    assert rows("out/measurements.csv")[0]["area"] == "768.0"
    # But "slice by slice" is a choice, and holds; napari shows NIfTI's axes in reverse.
    nib.Nifti1Image(image.T, AFFINE).to_filename("b.nii")
    save_settings("s.json", {"n_clusters": 2, "axes": "TYX", "spacing": [1, 1]})
    assert "Warning" not in run("segment b.nii --out out --settings s.json")
    assert load_settings("out/b_settings.json")["axes"] == "XYT"
    np.testing.assert_allclose(nib.load("out/b_labels.nii.gz").affine, AFFINE, atol=1e-6)


def test_ambiguous_axes_name_the_option_and_spacing_calibrates(run, scene, rows):
    image, truth = scene((2, 5, 24, 32))
    tifffile.imwrite("a.tif", image)
    assert "--axes" in run("segment a.tif --out out -c 2", status=1)
    run("segment a.tif --out out -c 2 --axes tzyx --spacing 4,0.5,0.5 --unit um")
    labels = read_image("out/a_labels.tif")
    assert (labels.axes, labels.spacing, labels.unit) == ("TZYX", (4, 0.5, 0.5), "µm")
    np.testing.assert_array_equal(labels.data, truth)
    assert [row["frame"] for row in rows("out/measurements.csv")] == list("0011")


def test_each_subject_gets_its_own_mask_and_another_grid_is_an_error(run, scene):
    image, truth = scene((6, 24, 32))
    Path("cohort").mkdir()
    masks = {"s1": np.indices(truth.shape)[1] > 4, "s2": np.indices(truth.shape)[1] < 15, "s3": truth > 0}
    for name, mask in masks.items():
        nib.Nifti1Image(image, AFFINE).to_filename(f"cohort/{name}.nii.gz")
        affine = np.eye(4) if name == "s3" else AFFINE
        nib.Nifti1Image(mask.astype("u1"), affine).to_filename(f"cohort/{name}_mask.nii.gz")
    output = run("segment cohort --mask cohort --out out -c 2", status=1)
    assert "s3_mask.nii.gz: it is on another grid" in output
    assert len(list(Path("out").glob("*_labels*"))) == 2
    for name in "s1", "s2":
        np.testing.assert_array_equal(nib.load(f"out/{name}_labels.nii.gz").dataobj, truth * masks[name])


@pytest.mark.parametrize(
    ("name", "result", "axes"),
    [("a.tif", ".tif", "ZCYX"), ("a.nii", ".nii.gz", "XYZT"), ("a.zarr", ".zarr", "CZYX")],
)
def test_memberships_objects_and_overlay(run, rows, name, result, axes):
    z, y, x = np.ogrid[:20, :24, :44]
    balls = np.hypot(np.hypot(z - 10, y - 12), np.abs(x - 22) - 7.5) < 8.5
    write_image(name, np.random.default_rng(0).normal(100 + 100 * balls, 5).astype("u1"))
    run(f"segment {name} --out out -c 2 --memberships --fractions --objects --overlay")
    memberships = read_image(f"out/a_memberships{result}")
    assert (memberships.axes, memberships.data.dtype) == (axes, "float32")
    shares = np.asarray(memberships.ordered("TCZYX").data)
    np.testing.assert_allclose(shares.sum(axis=0), 1, atol=1e-5)
    assert ((shares[1] > 0.5) == balls).mean() > 0.97
    weighted = float(rows("out/measurements.csv")[1]["weighted_volume"])
    fractions = np.asarray(read_image(f"out/a_fractions{result}").ordered("TCZYX").data)
    assert weighted == pytest.approx(fractions[1].sum(), 1e-4)
    assert weighted == pytest.approx(balls.sum(), 0.01)
    objects = np.asarray(read_image(f"out/a_objects{result}").data)
    assert [int(row["pixels"]) for row in rows("out/objects.csv")] == np.bincount(objects.ravel())[
        1:
    ].tolist()
    assert objects.max() == 2
    assert np.ptp(iio.imread("out/a_overlay.png")[..., :3], axis=-1).max() > 80  # It has colour.


def test_warnings_carry_the_files_name(run, scene):
    image, _ = scene((5, 24, 32))
    image[2] = 0
    write_image("a.tif", image, axes="TYX")
    assert "Warning: a.tif: frame 2" in run("segment a.tif --out out -c 2 --quiet")
    assert json.loads(Path("out/a_settings.json").read_text())["run"]["warnings"]


def test_outlines_lie_on_a_turned_tiff_as_imagej_shows_it(run):
    image = np.random.default_rng(0).normal(100, 5, (64, 96)).astype("uint16")
    image[5:20, 60:80] += 100
    tifffile.imwrite("a.tif", image, extratags=[(274, "H", 1, 6, True)])
    run("segment a.tif --out out --rois")
    (roi,) = roifile.roiread("out/a_rois.zip")
    assert (roi.top, roi.left, roi.bottom, roi.right) == (5, 60, 20, 80)


@pytest.mark.parametrize("command", ["segment a.tif --out out", "fit a.tif --out m.json"])
def test_another_method_than_that_of_the_settings(run, scene, command):
    write_image("a.tif", scene()[0])
    save_settings("s.json", {"method": "fcm_s1", "n_clusters": 2, "alpha": 1.5})
    assert "than fcm, which has no alpha" in run(f"{command} --settings s.json --method fcm", status=1)
    run(f"{command} --settings s.json --method fcm_s2")


def test_centers_are_in_the_images_units_and_may_be_negative(run):
    truth = 1 + np.arange(64) // 16 + np.zeros((32, 1), int)
    levels = np.array([-800, -100, 40, 400])
    write_image("ct.tif", np.random.default_rng(0).normal(levels[truth - 1], 10).astype(np.int16))
    run("segment ct.tif --out out --centers -800,-100,40,400")
    np.testing.assert_array_equal(tifffile.imread("out/ct_labels.tif"), truth)
    assert "list of numbers" in run("segment ct.tif --out other --centers lung,fat", status=2)


def test_hints_reach_the_method_and_the_saved_settings(run, cells):
    write_image("a.tif", cells()[0])
    run("segment a.tif --out out -c 2 --find bright --diameter 14 --sensitivity -0.3")
    hints = {"find": "bright", "diameter": 14, "sensitivity": -0.3}
    assert hints.items() <= load_settings("out/settings.json").items()
    np.testing.assert_array_equal(tifffile.imread("out/a_labels.tif"), segment(cells()[0], 2, **hints).labels)
