"""The real extractor, which the `brain` extra installs."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from napari_fcm import extract_brain, read_image

pytest.importorskip("deepbet")


@pytest.fixture(scope="module")
def extracted(head):
    return extract_brain(head.scan())


def test_the_mask_is_the_brain(head, extracted):
    assert 2 * (extracted & head.mask).sum() / (extracted.sum() + head.mask.sum()) > 0.95
    assert not (extracted & (head.parts == 5)).any()


@pytest.mark.parametrize("codes, name", [("PIL", "a.nii"), ("SLP", "a.mha")])
def test_the_order_and_direction_of_the_axes_change_nothing(head, extracted, tmp_path, codes, name):
    turn = nib.orientations.axcodes2ornt(codes)
    turn = nib.orientations.ornt_transform(nib.io_orientation(head.affine), turn)
    head.scan().as_reoriented(turn).to_filename(tmp_path / "turned.nii")
    sitk.WriteImage(sitk.ReadImage(tmp_path / "turned.nii"), tmp_path / name)
    scan = read_image(tmp_path / name)
    mask = scan.like(extract_brain(scan)).ordered("XYZ").data
    np.testing.assert_array_equal(mask, nib.apply_orientation(extracted, turn))


def test_from_a_head_to_its_volumes_and_its_mask(head, extracted, run, volumes):
    head.scan().to_filename("t1.nii.gz")
    assert "Warning" not in run("t1.nii.gz --brain --out out")
    found = volumes("out")
    assert [found["grey matter"], found["white matter"]] == pytest.approx(head.millilitres[1:], rel=0.05)
    saved = nib.load("out/t1_mask.nii.gz")
    np.testing.assert_array_equal(saved.dataobj, extracted)
    np.testing.assert_array_equal(saved.affine, head.affine)
    assert "brain mask</dt><dd>extracted" in Path("out/report.html").read_text("utf-8")
