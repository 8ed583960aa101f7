import imageio.v3 as iio
import nibabel as nib
import numpy as np
import pytest
import tifffile

from napari_fcm.io import read_image, read_labels, write_image

AFFINE = nib.affines.from_matvec(np.diag([1, 1, 3.0]), [5, 6, 7])
MASK = np.random.default_rng(0).integers(0, 2, (8, 8, 8), dtype=np.uint8)


def nifti(path, data=MASK, affine=AFFINE):
    nib.Nifti1Image(data, affine).to_filename(path)
    return path


def test_one_frame_serves_a_series_and_rounding_is_forgiven(tmp_path):
    image = read_image(nifti(tmp_path / "a.nii", np.stack([MASK] * 2, -1)))
    mask = read_labels(nifti(tmp_path / "m.nii", affine=AFFINE * (1 + 1e-5)), like=image)
    np.testing.assert_array_equal(mask.data, image.data)


@pytest.mark.parametrize(
    "change",
    [
        np.diag([-1, 1, 1, 1]),
        np.diag([1, 1, 1.1, 1]),
        nib.affines.from_matvec(np.eye(3), [0.5, 0, 0]),
    ],
    ids=["flipped", "stretched", "shifted"],
)
def test_the_same_shape_on_another_affine_is_refused(tmp_path, change):
    image = read_image(nifti(tmp_path / "a.nii"))
    with pytest.raises(ValueError, match="another grid: its affine"):
        read_labels(nifti(tmp_path / "m.nii", affine=AFFINE @ change), like=image)


@pytest.mark.parametrize("name", ["b.nrrd", "b.tif", "b.zarr"])
def test_formats_with_opposite_axis_orders_meet(tmp_path, name):
    first = read_image(nifti(tmp_path / "a.nii"))
    write_image(tmp_path / name, MASK, like=first)
    np.testing.assert_array_equal(np.asarray(read_labels(tmp_path / name, like=first).data), MASK)
    np.testing.assert_array_equal(
        read_labels(tmp_path / "a.nii", like=read_image(tmp_path / name)).data, MASK.T
    )


def test_a_bare_stack_has_no_orientation_to_match(tmp_path):
    tifffile.imwrite(tmp_path / "m.tif", MASK)
    with pytest.raises(ValueError, match="how it is oriented"):
        read_labels(tmp_path / "m.tif", like=read_image(nifti(tmp_path / "a.nii")))


def test_calibrations_must_agree_if_both_files_have_one(tmp_path):
    write_image(tmp_path / "a.tif", MASK, spacing=(2, 0.5, 0.5), unit="µm")
    image = read_image(tmp_path / "a.tif")
    for geometry in {}, {"spacing": (2000, 500, 500), "unit": "nm"}:
        write_image(tmp_path / "m.tif", MASK, **geometry)
        np.testing.assert_array_equal(read_labels(tmp_path / "m.tif", like=image).data, MASK)
    write_image(tmp_path / "m.tif", MASK, spacing=(1, 0.5, 0.5), unit="µm")
    with pytest.raises(ValueError, match="Z step is 1, and the image's is 2 µm"):
        read_labels(tmp_path / "m.tif", like=image)
    write_image(tmp_path / "m.tif", MASK[1:])
    with pytest.raises(ValueError, match=r"shape is \(7, 8, 8\)"):
        read_labels(tmp_path / "m.tif", like=image)


def test_a_painted_mask_is_zero_where_it_is_black(tmp_path):
    iio.imwrite(tmp_path / "m.png", np.uint8([[0, 0, 0, 255], [0, 0, 200, 255]])[MASK[0]])
    np.testing.assert_array_equal(read_labels(tmp_path / "m.png").data != 0, MASK[0])
