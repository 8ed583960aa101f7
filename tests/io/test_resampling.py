import nibabel as nib
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from napari_fcm.io import read_image, read_mask, write_image
from napari_fcm.io.resampling import aligned_contrast

SHAPE, AFFINE = (30, 34, 20), nib.affines.from_matvec(np.diag([1, 1, 1.5]), [-15, -17, -15])
TILTED = Rotation.from_euler("xyz", [20, 100, -10], degrees=True).as_matrix() * [0.8, -1.3, 1]
OBLIQUE = nib.affines.from_matvec(TILTED, -TILTED @ [40, 25, 32])


def places(shape, affine):
    return nib.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))


def saved(path, values, affine):
    nib.Nifti1Image(values.astype(np.float32), affine).to_filename(path)
    return path


def ball(shape, affine):
    return np.linalg.norm(places(shape, affine) - [3, -2, 1], axis=-1) < 9


@pytest.fixture(params=["scan.nii", "scan.nrrd"])
def scan(request, tmp_path):
    first = read_image(saved(tmp_path / "first.nii", np.zeros(SHAPE), AFFINE))
    write_image(tmp_path / request.param, first.data, like=first)
    return read_image(tmp_path / request.param)


def test_a_contrast_keeps_its_values_at_their_places(scan, tmp_path):
    other = read_image(saved(tmp_path / "b.nii", places((80, 50, 64), OBLIQUE) @ [1, 2, 3], OBLIQUE))
    found = aligned_contrast(other, scan)
    np.testing.assert_allclose(found.ordered("XYZ").data, places(SHAPE, AFFINE) @ [1, 2, 3], atol=1e-3)
    assert "resampled" in found.notes[0] and not aligned_contrast(scan, scan).notes


def test_a_contrast_is_nan_where_it_was_not_scanned_and_refused_far_away(scan, tmp_path):
    slab = read_image(saved(tmp_path / "b.nii", np.ones((30, 34, 8)), AFFINE))
    scanned = np.isfinite(aligned_contrast(slab, scan).ordered("XYZ").data)
    assert scanned[..., :8].all() and not scanned[..., 8:].any()
    away = AFFINE @ nib.affines.from_matvec(np.eye(3), [25, 0, 0])
    with pytest.raises(ValueError, match="hardly overlap"):
        aligned_contrast(read_image(saved(tmp_path / "c.nii", np.ones(SHAPE), away)), scan)


def test_a_mask_keeps_its_place_and_its_volume(scan, tmp_path):
    mask = read_mask(saved(tmp_path / "m.nii", 7 * ball((80, 50, 64), OBLIQUE), OBLIQUE), scan)
    found, truth = mask.ordered("XYZ").data > 0, ball(SHAPE, AFFINE)
    assert found.sum() == pytest.approx(truth.sum(), rel=0.02) and (found != truth).sum() < 0.1 * truth.sum()


@pytest.mark.parametrize("shape, shift, cause", [(SHAPE, 2, "another subject"), ((40, 40, 20), 18, "only")])
def test_the_mask_of_another_scan_is_refused(scan, tmp_path, shape, shift, cause):
    moved = AFFINE @ nib.affines.from_matvec(np.eye(3), [shift, 0, 0])
    with pytest.raises(ValueError, match=cause):
        read_mask(saved(tmp_path / "m.nii", ball(shape, AFFINE), moved), scan)


def test_a_mask_without_an_orientation_is_not_resampled(scan, tmp_path):
    nib.Nifti1Image(np.ones((20, 20, 20), np.uint8), None).to_filename(tmp_path / "m.nii")
    with pytest.raises(ValueError, match="another grid: its shape"):
        read_mask(tmp_path / "m.nii", scan)


def test_a_map_of_probabilities_is_not_taken_for_a_mask(tmp_path, scan):
    inside = ball(SHAPE, AFFINE)
    with pytest.raises(ValueError, match="map of probabilities"):
        read_mask(saved(tmp_path / "m.nii", np.where(inside, 0.99, 0.01), AFFINE), scan)
    for value in 0.8, 1, 350.5:  # The last is a stripped scan.
        assert (
            np.count_nonzero(read_mask(saved(tmp_path / "m.nii", value * inside, AFFINE), scan).data)
            == inside.sum()
        )
