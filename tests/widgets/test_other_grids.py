"""A mask or a further contrast on another grid gives the same numbers in the viewer as in a batch."""

import csv

import nibabel as nib
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from napari_fcm.io import read_image

TILTED = Rotation.from_euler("xyz", [20, 100, -10], degrees=True).as_matrix() * [0.8, -1.3, 1]
GRIDS = {
    "own": ((31, 35, 21), np.diag([1, 1, 1.5])),
    "mirrored": ((31, 35, 21), np.diag([-1, 1, 1.5])),  # On screen it lies exactly where the scan does.
    "coarser": ((16, 18, 11), np.diag([2, 2, 3])),
    "oblique": ((70, 44, 56), TILTED),
}


@pytest.fixture
def scan(user, tmp_path):
    """Saves a function of the position on one of the grids, and opens it."""
    (tmp_path / "scans").mkdir()

    def scan(name, grid, values, dtype=np.int16):
        shape, matrix = GRIDS[grid]
        affine = nib.affines.from_matvec(matrix, -matrix @ (np.array(shape) - 1) / 2)
        places = nib.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))
        image = nib.Nifti1Image(values(places).astype(dtype), affine)
        image.header.set_xyzt_units("mm")
        image.to_filename(tmp_path / f"{name}.nii")
        return user.viewer.open(tmp_path / f"{name}.nii", plugin="napari-fcm")[0]

    return scan


def halves(places):
    return np.random.default_rng(0).normal(np.where(places[..., 1] > 0, 900, 300), 20)


def ball(places):
    return np.linalg.norm(places - [5, -1, 1], axis=-1) < 9


@pytest.mark.parametrize("grid", ["mirrored", "coarser", "oblique"])
def test_the_viewer_a_batch_and_the_copied_script_agree(user, scan, tmp_path, grid):
    mask = scan("a_mask", grid, ball)
    flair = scan("scans/a_FLAIR", grid, lambda places: 1000 + 10 * places[..., 0])
    t1 = scan("scans/a_T1", "own", halves)
    find, labels = user.segment(image=t1, mask=mask, channels=[flair])
    assert ("'a_mask' is on another grid" in find.status.value) == (grid != "mirrored")
    user.run(classes := user.open("Classes"))
    table = classes.table.columns
    assert table["mean_intensity_FLAIR"] == pytest.approx(1050, abs=3)
    assert table["volume"].sum() == pytest.approx(4 / 3 * np.pi * 9**3, rel=0.2)

    batch = user.open("Batch")
    batch.out.value, batch.masks.value = tmp_path / "out", tmp_path / "a_mask.nii"
    user.run(batch)
    np.testing.assert_array_equal(read_image(tmp_path / "out/a_labels.nii.gz").data.T, labels.data)
    with (tmp_path / "out/measurements.csv").open(encoding="utf-8-sig") as file:
        means = [float(row["mean_intensity_FLAIR"]) for row in csv.DictReader(file)]
    assert means == pytest.approx(table["mean_intensity_FLAIR"], rel=1e-12)
    repeated = {"viewer": user.viewer}
    exec(labels.metadata["napari_fcm"]["script"], repeated)
    np.testing.assert_array_equal(repeated["labels"], labels.data)


def test_painting_on_the_mask_counts_and_a_moved_mask_is_refused(user, scan):
    mask, t1 = scan("a_mask", "coarser", ball), scan("t1", "own", halves)
    find, labels = user.segment(image=t1, mask=mask)
    assert labels.data[10, 17, 20]
    mask.brush_size, mask.n_edit_dimensions = 5, 3
    mask.paint((5, 8, 10), 0)
    user.run(find)
    assert not labels.data[10, 17, 20] and labels.data.any()
    mask.translate = mask.translate + 3
    user.run(find, error="has shape")


def test_a_mirrored_reference_is_turned_and_a_coarser_one_refused(user, scan):
    truths = [
        scan(f"{grid}_labels", grid, lambda places: 1 + ball(places)) for grid in ("mirrored", "coarser")
    ]
    user.segment(image=scan("t1", "own", lambda places: halves(places) % 20 + 500 * ball(places)))
    evaluate = user.open("Evaluate")
    evaluate.reference.value = truths[0]
    user.run(evaluate)
    scores = evaluate.scores.columns
    assert scores["value"][scores["score"] == "accuracy"] > 0.99
    evaluate.reference.value = truths[1]
    user.run(evaluate, error="another grid")


def test_a_map_of_probabilities_is_no_mask(user, scan):
    mask = scan("brain", "own", lambda places: np.where(ball(places), 0.99, 0.01), np.float32)
    find = user.open("Find")
    find.inputs.image.value = scan("t1", "own", halves)
    find.inputs.mask.value = mask
    user.run(find, error="map of probabilities")
