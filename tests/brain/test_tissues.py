"""`brain=True` and `--brain`, on scans that have a mask or are stripped, and so need no extractor."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from napari_fcm.engine import Image, SegmentationWarning, as_image, extract_brain, segment
from napari_fcm.io import load_settings, read_settings, save_settings

TISSUES = ("CSF", "grey matter", "white matter")


def test_a_t1_gives_named_tissues_a_gain_and_a_clean_corrected_scan(head):
    values = head.scan(stripped=True).get_fdata()
    values[40, 46, 28] = -30  # Interpolation leaves such values.
    result = segment(head.nifti(values), brain=True)
    assert result.names == TISSUES and not result.warnings and result.bias_kind == "gain"
    np.testing.assert_array_equal(result.labels > 0, head.mask)
    assert (result.labels == head.parts)[head.mask].mean() > 0.98
    assert result.bias_field[head.mask].mean() == pytest.approx(1, abs=0.02)
    corrected = result.corrected(values)
    assert corrected.min() == 0 and not corrected[~head.mask].any()


def test_a_t2_has_its_tissues_in_reverse(head):
    with pytest.warns(SegmentationWarning, match="looks T2- or PD-weighted"):
        result = segment(head.scan("T2"), mask=head.mask, brain=True)
    assert result.names == TISSUES[::-1]
    assert (result.labels[head.parts == 3] == 1).mean() > 0.95


def test_a_flair_is_not_named(head):
    with pytest.warns(SegmentationWarning, match="so they are not named"):
        assert segment(head.scan("FLAIR"), mask=head.mask, brain=True).names[0] == "class 1"


def test_names_follow_the_order_of_priors(head):
    priors = [0.2 + 0.4 * (head.parts == part) for part in (2, 3, 1)]
    result = segment(head.scan(), mask=head.mask, priors=priors, brain=True)
    assert result.names == ("grey matter", "white matter", "CSF")


def test_the_t1_alone_decides_among_contrasts(head):
    t1, flair = head.scan().get_fdata(), head.scan("FLAIR").get_fdata()
    both = Image(np.stack([flair, t1]), "CXYZ", (2.5, 2.5, 3), ["FLAIR", "T1w"], mask=head.mask, unit="mm")
    alone = segment(head.scan(), mask=head.mask, brain=True)
    np.testing.assert_array_equal(segment(both, brain=True).labels, alone.labels)


@pytest.mark.parametrize("contrast", ["T1", "T2", "FLAIR"])
def test_only_a_whole_head_without_a_mask_is_warned_of(head, contrast):
    def is_warned(image, **options):
        return any("whole head" in note for note in segment(image, method="fcm", **options).warnings)

    with pytest.warns(SegmentationWarning, match="whole head.*give brain"):
        assert is_warned(head.scan(contrast))
    with pytest.warns(SegmentationWarning):  # A small head in thick slices, and a slab through a head.
        assert is_warned(head.scan(contrast).get_fdata()[..., ::2], spacing=(1.3, 1.3, 7), axes="XYZ")
        assert is_warned(head.scan(contrast).slicer[..., 18:38])
    assert not is_warned(head.scan(contrast), mask=head.mask)
    assert not is_warned(head.scan(contrast, stripped=True))
    assert not is_warned(replace(as_image(head.scan(contrast)), unit="µm"))


def test_volumes_that_no_brain_has_are_warned_of(head):
    with pytest.warns(SegmentationWarning) as caught:
        segment(head.scan(), mask=head.mask, spacing=(1, 1, 1), brain=True)
    assert "check the voxel size" in str(caught[-1].message)
    with pytest.warns(SegmentationWarning, match="unlikely in a brain: CSF is"):
        segment(
            head.scan(),
            mask=head.mask & ((head.parts == 1) | (np.indices(head.parts.shape)[0] % 6 == 0)),
            brain=True,
        )


def test_what_cannot_be_a_brain_is_refused(head):
    scan = as_image(head.scan())
    unplaced = head.scan()
    unplaced.header["sform_code"] = unplaced.header["qform_code"] = 0
    for image, cause in [
        (scan.data[..., 20], "one 3-D volume"),
        (scan.data, "voxel size"),
        (replace(scan, affine=None), "how it is oriented"),
        (unplaced, "how it is oriented"),
        (replace(scan, modality="CT"), "this scan is CT"),
        (head.nifti(0.0 * head.mask), "blank"),
    ]:
        with pytest.raises(ValueError, match=cause):
            extract_brain(image)
    with pytest.raises(ValueError, match="three tissues"):
        segment(scan, 4, brain=True)


def test_a_head_with_blank_air_needs_the_extra_and_nothing_else_imports_torch(head, tmp_path):
    head.nifti(head.scan().get_fdata() * (head.parts > 0)).to_filename(tmp_path / "head.nii")
    head.scan(stripped=True).to_filename(tmp_path / "stripped.nii")
    code = "import sys; sys.modules['torch'] = None; from napari_fcm.cli import main; main()"
    command = [sys.executable, "-c", code, "segment", ".", "--brain", "--method", "fcm", "--out", "out"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8").stderr
    assert "needs the `brain` extra" in printed and "give --mask" in printed
    assert "1 segmented, 0 already done, 1 failed" in printed


def test_settings_repeat_a_brain(head, run, volumes):
    head.scan(stripped=True).to_filename("t1.nii.gz")
    assert ", white matter " in run("t1.nii.gz --brain --out a")
    assert list(volumes("a").values()) == pytest.approx(head.millilitres, abs=20)
    assert read_settings("a/settings.json").brain
    run("t1.nii.gz --settings a/settings.json --out b")
    assert volumes("b") == volumes("a")
    assert "brain was True, now False" in run("t1.nii.gz --settings a/settings.json --no-brain --out b", 1)
    result = segment(nib.load("t1.nii.gz"), **load_settings("a/settings.json"))
    np.testing.assert_array_equal(result.labels, nib.load("a/t1_labels.nii.gz").dataobj)
    save_settings("c.json", result.parameters)
    assert json.loads(Path("c.json").read_text("utf-8"))["brain"] is True


def test_a_corrected_mask_is_used_for_its_own_subject_alone(head, run, volumes):
    for folder in "scans", "masks":
        Path(folder).mkdir()
    for seed in 1, 2:
        head.scan(stripped=True, seed=seed).to_filename(f"scans/s{seed}.nii.gz")
    run("scans --brain --out out")
    before, mask = volumes("out", "s2"), nib.load("out/s2_mask.nii.gz").get_fdata() > 0
    mask[..., :14] = False
    head.nifti(mask).to_filename("masks/subject2.nii.gz")
    assert "no mask with a name such as s1_mask" in run("scans --brain --mask masks --out out")
    Path("masks/subject2.nii.gz").rename("masks/s2_mask.nii.gz")
    assert "another mask" in run("scans --brain --mask masks --out out", 1)
    assert "1 segmented, 1 already done" in run("scans --brain --mask masks --out out --overwrite")
    assert sum(volumes("out", "s2").values()) < 0.99 * sum(before.values())
    np.testing.assert_array_equal(nib.load("out/s2_mask.nii.gz").dataobj, mask)
    assert "brain mask</dt><dd>given" in Path("out/report.html").read_text("utf-8")


def test_in_bids_a_derived_mask_comes_first_and_other_grids_are_resampled(head, run, volumes):
    for subject in "sub-01", "sub-02":
        Path(f"study/{subject}/anat").mkdir(parents=True)
        head.scan(stripped=subject == "sub-02").to_filename(f"study/{subject}/anat/{subject}_T1w.nii.gz")
        head.scan("FLAIR").slicer[:, :, ::2].to_filename(f"study/{subject}/anat/{subject}_FLAIR.nii.gz")
    Path("study/dataset_description.json").write_text("{}", "utf-8")
    Path("study/derivatives/bet").mkdir(parents=True)
    head.nifti(head.mask).slicer[5:-5].to_filename("study/derivatives/bet/sub-01_desc-brain_mask.nii.gz")
    line = "study --brain --bids T1w,FLAIR --out study/derivatives/fcm"
    assert run(line).count("was resampled") >= 2
    for subject in "sub-01", "sub-02":
        found = volumes("study/derivatives/fcm", subject)
        assert tuple(found) == TISSUES and list(found.values()) == pytest.approx(head.millilitres, abs=20)
    assert "mean_intensity_FLAIR" in Path("study/derivatives/fcm/measurements.csv").read_text("utf-8")
    assert "2 already done" in run(line)
    run("study --brain --mask study/derivatives/fcm --out again")
    assert Path("again/report.html").read_text("utf-8").count("brain mask</dt><dd>given") == 2
