"""The tick for a brain's tissues. The scan is stripped, so that no extractor is needed."""

import csv

import nibabel as nib
import numpy as np
import pytest

from napari_fcm.batch import Batch
from napari_fcm.engine import as_image
from napari_fcm.engine.samples import brain
from napari_fcm.io import read_image, read_settings

AFFINE = np.diag([-1.25, 1.25, 3, 1])


@pytest.fixture
def scan(user, tmp_path):
    sample = brain()
    nib.Nifti1Image((np.maximum(sample.image, 1) * sample.mask).T, AFFINE).to_filename(tmp_path / "t1.nii")
    return user.viewer.open(tmp_path / "t1.nii", plugin="napari-fcm")[0]


def test_the_tick_is_offered_for_scans_only(user, scan, discs):
    widget = user.open("Find")
    assert not widget.brain.native.isHidden()
    widget.inputs.image.value = user.viewer.add_image(discs()[0])
    assert widget.brain.native.isHidden()


def test_the_extractor_gets_the_files_orientation(user, scan, tmp_path):
    image = user.open("Find").inputs.layers().read(lambda fraction: None)
    stored = as_image(read_image(tmp_path / "t1.nii"))
    np.testing.assert_array_equal(image.affine, AFFINE)
    np.testing.assert_array_equal(image.layout.frames(image.data), stored.layout.frames(stored.data))


def test_volumes_a_mask_to_correct_and_settings_for_a_batch(user, scan, tmp_path):
    widget = user.open("Find")
    widget.inputs.channels.value = [user.viewer.add_image(scan.data.max() - scan.data, name="other")]
    widget.inputs.image.value, widget.brain.value = scan, True
    user.run(widget)
    mask, labels = user.viewer.layers["t1 brain mask"], user.viewer.layers["t1 labels"]
    said = widget.status.value
    assert widget.inputs.mask.value is mask and said.startswith("CSF ")
    repeated = {"viewer": user.viewer}
    exec(labels.metadata["napari_fcm"]["script"], repeated)
    np.testing.assert_array_equal(repeated["labels"], labels.data)

    widget.inputs.channels.value = []
    user.save_settings(tmp_path / "brain.json")
    outcome = Batch(tmp_path / "t1.nii", tmp_path / "out", read_settings(tmp_path / "brain.json")).run()
    assert not outcome.failed
    with (tmp_path / "out/measurements.csv").open(encoding="utf-8-sig", newline="") as file:
        volumes = [f"{row['class']} {float(row['volume_ml']):.0f} mL" for row in csv.DictReader(file)]
    assert said == ", ".join(volumes) + "."

    mask.brush_size = 20
    mask.paint((20, 72, 60), 0)
    user.run(widget)
    assert labels.data[20, 72, 60] == 0 and widget.inputs.mask.value is mask

    widget.brain.value = False
    user.load_settings(tmp_path / "brain.json")
    assert widget.brain.value
