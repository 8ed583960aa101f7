"""No reader or writer makes up a step or a unit that its source lacks."""

import struct

import nibabel as nib
import numpy as np
import pytest
import tifffile

from napari_fcm.io import read_image, write_image

STACK = np.zeros((5, 6, 8), "uint8")
IN_CM = {"resolution": (1e5, 1e5), "resolutionunit": "centimeter"}


def tiff(path, keys, version="1.54f", **options):
    text = f"ImageJ={version}\nimages=5\nslices=5\n" + keys.replace(" ", "\n")
    options = {"software": False, "resolution": (10, 10), "resolutionunit": "none"} | options
    tifffile.imwrite(path, STACK, description=text, metadata=None, **options)
    return read_image(path)


@pytest.mark.parametrize(
    ("keys", "options", "steps"),
    [
        ("unit=micron", {}, [1, 0.1, 0.1]),  # ImageJ leaves out a step of 1.
        ("unit=micron spacing=3", {"version": ""}, [3, 0.1, 0.1]),
        ("hyperstack=true", {"version": "", **IN_CM}, [None, 0.1, 0.1]),  # Bio-Formats.
        ("unit=micron", {"software": "tifffile.py"}, [None, 0.1, 0.1]),
        ("spacing=3", IN_CM, [None, 0.1, 0.1]),
        ("unit=null spacing=1.0", IN_CM, [None] * 3),  # SCIFIO.
        ("unit=inch spacing=0.003", {"resolution": (300, 300)}, [None] * 3),
    ],
)
def test_a_tiff_has_only_the_steps_that_it_states(tmp_path, keys, options, steps):
    image = tiff(tmp_path / "a.tif", keys, **options)
    assert [(axis.step, axis.unit) for axis in image.dims] == [
        (step and pytest.approx(step), step and "µm") for step in steps
    ]


@pytest.mark.parametrize("name", ["b.tif", "b.ome.tif", "b.nii", "b.nrrd", "b.zarr"])
def test_a_result_gains_no_depth_step(tmp_path, name):
    image = tiff(tmp_path / "a.tif", "hyperstack=true", "", **IN_CM)
    write_image(tmp_path / name, STACK, like=image)
    assert read_image(tmp_path / name).spacing is None


@pytest.mark.parametrize(
    ("name", "kind", "at", "width"),
    [("a.nii", nib.Nifti1Image, 88, 4), ("a.hdr", nib.AnalyzeImage, 88, 4), ("a.mgh", nib.MGHImage, 28, 2)],
)
def test_a_step_that_nibabel_fills_in_is_not_known(tmp_path, name, kind, at, width):
    nib.save(kind(STACK, None), path := tmp_path / name)
    assert read_image(path).unit == "mm"
    content = bytearray(path.read_bytes())
    struct.pack_into(f"{width}x", content, at)
    path.write_bytes(content)
    assert read_image(path).spacing is None


def test_an_nrrd_axis_with_no_direction_has_no_step(tmp_path):
    header = "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 8 6 5\nencoding: raw\nkinds: space space space\n"
    header += "space: left-posterior-superior\nspace directions: (2,0,0) (0,2,0) none\n\n"
    (tmp_path / "a.nrrd").write_bytes(header.encode() + STACK.tobytes())
    assert read_image(tmp_path / "a.nrrd").spacing is None
