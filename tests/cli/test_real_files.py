"""Files as other programs leave them."""

import os
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image

SEGMENT = "segment --clusters 2 --method fndfcm_p --out out"
only_linux = pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")


def write_series(folder, volume):
    Path(folder).mkdir(parents=True)
    for index in range(len(volume)):
        plane = sitk.GetImageFromArray(volume[index : index + 1])
        tags = {"0008|0060": "MR", "0020|000e": "1.2.3", "0008|0018": f"1.2.3.{index}"}
        for key, value in (tags | {"0020|0032": f"0\\0\\{index}", "0020|0037": r"1\0\0\0\1\0"}).items():
            plane.SetMetaData(key, value)
        writer = sitk.ImageFileWriter()
        writer.KeepOriginalImageUIDOn()
        writer.SetFileName(f"{folder}/{index}.dcm")
        writer.Execute(plane)


def test_nan_in_a_mask_is_outside(run, scene):
    image = scene((6, 24, 32))[0]
    mask = np.ones(image.shape, np.float32)
    mask[:2] = np.nan
    nib.save(nib.Nifti1Image(image, np.eye(4)), "a.nii")
    nib.save(nib.Nifti1Image(mask, np.eye(4)), "mask.nii")
    run(f"{SEGMENT} a.nii --mask mask.nii")
    np.testing.assert_array_equal(nib.load("out/a_labels.nii.gz").get_fdata() > 0, mask == 1)


@pytest.mark.parametrize("samples", [2, 4])
def test_transparent_pixels_of_a_mask_are_outside(run, scene, samples):
    tifffile.imwrite("a.tif", scene()[0])
    mask = np.full((24, 32, samples), 255, np.uint8)
    mask[:5, :, -1] = 0
    Image.fromarray(mask).save("mask.png")
    run(f"{SEGMENT} a.tif --mask mask.png")
    np.testing.assert_array_equal(tifffile.imread("out/a_labels.tif") > 0, mask[..., -1] > 0)


def test_a_jpeg_mask_is_refused(run, scene):
    tifffile.imwrite("a.tif", scene()[0])
    Image.fromarray(scene()[1]).save("mask.jpg")
    assert "JPEG alters the values" in run(f"{SEGMENT} a.tif --mask mask.jpg", status=1)


def test_a_mask_with_its_axes_in_another_order(run, scene):
    tifffile.imwrite("a.tif", scene((2, 2, 24, 32))[0], imagej=True, metadata={"axes": "TZYX"})
    mask = np.ones((2, 2, 24, 32), np.uint8)
    mask[0, 1, :9] = 0
    tifffile.imwrite("mask.ome.tif", mask.swapaxes(0, 1), metadata={"axes": "ZTYX"})
    run(f"{SEGMENT} a.tif --mask mask.ome.tif")
    np.testing.assert_array_equal(tifffile.imread("out/a_labels.tif") > 0, mask)


def test_series_in_folders_of_one_dotted_name_do_not_replace_each_other(run, scene, rows):
    for patient in 1, 2:
        write_series(f"p{patient}/t1_0.8mm", scene((3, 24, 32), seed=patient)[0])
        run(f"{SEGMENT} p{patient}/t1_0.8mm --overwrite")
    assert len({row["file"] for row in rows("out/measurements.csv")}) == 2


def test_what_is_left_out_is_mentioned(run, scene):
    Path("in").mkdir()
    tifffile.imwrite(
        "in/a.ome.tif",
        scene((5, 24, 32))[0],
        metadata={"axes": "ZYX", "PhysicalSizeX": 2, "PhysicalSizeY": 2},
    )
    Path("in/b.VSI").touch()
    Path("in/notes.txt").touch()
    printed = run(f"{SEGMENT} in --quiet")
    assert "b.VSI" in printed and "only part of its voxel size" in printed and "notes" not in printed


def test_evaluate_passes_over_the_images_beside_their_labels(run, scene):
    tifffile.imwrite("a.tif", scene()[0])
    tifffile.imwrite("a_truth.tif", scene()[1])
    run("segment a.tif --out . --clusters 2 --method fndfcm_p")
    assert [line.split()[0] for line in run("evaluate . --truth .").splitlines()] == ["file", "a_labels.tif"]


def test_scores_of_many_objects_are_averaged(run, rows):
    tifffile.imwrite("a.tif", np.arange(1, 201, dtype=np.uint8).reshape(10, 20))
    run("evaluate a.tif --truth a.tif --metrics dice --out scores.csv")
    assert rows("scores.csv") == [{"file": "a.tif", "mean_dice": "1.0", "pixels": "200"}]


def run_without(modules, line):
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({modules!r})); from napari_fcm.cli import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", code, *line.split()], capture_output=True, errors="replace")
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    return done.stderr


def test_without_the_extras(scene):
    tifffile.imwrite("a.tif", scene()[0])
    sitk.WriteImage(sitk.GetImageFromArray(scene()[0]), "b.mha")
    missing = ["SimpleITK", "distributed", "napari", "magicgui", "qtpy", "PyQt6", "PySide6"]
    printed = run_without(missing, f"{SEGMENT} a.tif b.mha --overlay --objects --memberships")
    assert printed.count("pip install SimpleITK") == 1 and Path("out/a_labels.tif").exists()


@only_linux
def test_names_that_are_not_utf8_do_not_end_the_batch(scene):
    name = os.fsdecode(b"caf\xe9")
    tifffile.imwrite(f"{name}.tif", scene()[0])
    write_series("series", scene((3, 24, 32))[0])
    sitk.WriteImage(sitk.GetImageFromArray(scene()[0]), "a.mha")
    Path("series").rename(f"{name}_mr")
    Path("a.mha").rename(f"{name}_ct.mha")
    printed = run_without([], f"{SEGMENT} {name}_ct.mha {name}_mr {name}.tif --overlay")
    assert printed.count("valid UTF-8") == 1 and Path(f"out/{name}_overlay.png").exists()
