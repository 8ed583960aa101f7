from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

SEGMENT = "segment study --out study/derivatives/fcm --method fcm -c 2"


def save(path, data):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(data, np.diag([1, 1, 2, 1.0])), path)


@pytest.fixture(autouse=True)
def study(in_scratch_folder, scene):
    """Each image's mask covers as many of its six planes as its number says."""
    image = scene((6, 24, 32))[0]
    for number, name in enumerate(["sub-01_ses-a", "sub-01_ses-b", "sub-02_ses-a"], 1):
        folder = name.replace("_", "/")
        save(f"study/{folder}/anat/{name}_acq-fast_T1w.nii.gz", image)
        save(f"study/{folder}/anat/{name}_FLAIR.nii.gz", 3000 - image)
        save(f"study/{folder}/func/{name}_task-rest_bold.nii.gz", image)
        derived = f"study/derivatives/prep/{folder}"
        save(
            f"{derived}/anat/{name}_desc-brain_mask.nii.gz",
            (np.indices(image.shape)[0] < number).astype("u1"),
        )
        for other in "space-MNI152_desc-brain", "desc-ribbon", "label-lesion":
            save(f"{derived}/anat/{name}_{other}_mask.nii.gz", np.ones((2, 2, 2), "u1"))
        save(f"{derived}/func/{name}_task-rest_desc-brain_mask.nii.gz", np.ones((2, 2, 2), "u1"))
    Path("study/dataset_description.json").write_text("{}")
    Path("study/participants.tsv").write_text(
        "participant_id\tage\r\nsub-01\t34\r\nsub-02\tn/a\r\n", "utf-8-sig"
    )


def volumes(table):
    return [
        (row["subject"], row["session"], row["age"], row["volume"]) for row in table if row["label"] == "2"
    ]


def test_a_cohort_with_its_masks_is_one_command(run, rows):
    run(SEGMENT)
    expected = [("01", "a", "34", "768.0"), ("01", "b", "34", "1536.0"), ("02", "a", "", "2304.0")]
    assert volumes(rows("study/derivatives/fcm/measurements.csv")) == expected
    assert "age 34" not in Path("study/derivatives/fcm/report.html").read_text("utf-8")
    assert "3 already done" in run(SEGMENT)
    run("segment study/sub-02 --bids T1w --out one --method fcm -c 2")
    assert volumes(rows("one/measurements.csv")) == expected[2:]


def test_contrasts_are_joined_in_the_order_given(run, rows):
    Path("study/sub-01/ses-b/anat/sub-01_ses-b_FLAIR.nii.gz").unlink()
    assert "its session has no FLAIR image" in run(f"{SEGMENT} --bids T1w,FLAIR --corrected", status=1)
    row = rows("study/derivatives/fcm/measurements.csv")[0]
    assert float(row["mean_intensity_T1w"]) + float(row["mean_intensity_FLAIR"]) == pytest.approx(3000)
    corrected = "study/derivatives/fcm/sub-01/ses-a/anat/sub-01_ses-a_acq-fast_desc-T1wCorrected_T1w.nii.gz"
    assert nib.load(corrected).shape == (6, 24, 32, 1, 2)


def test_a_missing_or_doubtful_mask_is_never_passed_over(run):
    Path("study/derivatives/prep/sub-02/ses-a/anat/sub-02_ses-a_desc-brain_mask.nii.gz").unlink()
    save("study/derivatives/bet/sub-01_ses-a_desc-brain_mask.nii.gz", np.ones((6, 24, 32), "u1"))
    printed = run(SEGMENT, status=1)
    assert "could each be its mask" in printed and "has no mask named sub-02_ses-a" in printed
    assert "1 segmented, 1 already done, 1 failed" in run(
        f"{SEGMENT} --mask study/derivatives/prep", status=1
    )
    Path("study/derivatives").rename("elsewhere")
    assert "--no-mask" in run(SEGMENT, status=1)
    assert "3 segmented" in run(f"{SEGMENT} --no-mask")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("age\nsub-01\t34\nsub-01\t35", "two different rows for sub-01"),
        ('note\nsub-01\t"tall\nsub-02\tshort"', "line 2 of"),
        ("age\tsex\nsub-01\t\t34\tF", "4 cells for 3 columns"),
        ("age\tsex\nsub-01\t\t34\t", "4 cells for 3 columns"),
        ("age\tsex\nsub-01\tF", "2 cells for 3 columns"),
        ("\tage\nsub-01\t34", "needs a name"),
        ("age\tage\nsub-01\t34\t35", "needs a name"),
        ("age\n\t34", "no participant_id"),
    ],
)
def test_participants_that_could_be_misread_are_refused(run, text, cause):
    Path("study/participants.tsv").write_text(f"participant_id\t{text}\n")
    assert cause in run(SEGMENT, status=1)


def test_participants_as_people_type_them(run, rows):
    text = 'participant_id \tage\theight\tsession\t\n\n01\t 34\t5\'11"\t"a\tb"\t\n2\t9\t1\tc\n'
    Path("study/participants.tsv").write_text(text)
    assert "no row for 1 subject, such as sub-02" in run(SEGMENT)
    row = rows("study/derivatives/fcm/measurements.csv")[0]
    wanted = {"age": "34", "height": "5'11\"", "session": "a", "participant_session": "a\tb"}
    assert wanted.items() <= row.items()


def test_a_mask_without_a_session_serves_only_a_subject_with_one(run, rows):
    for subject in "sub-01", "sub-02":
        save(f"masks/{subject}/anat/{subject}_desc-brain_mask.nii.gz", np.ones((6, 24, 32), "u1"))
    printed = run(f"{SEGMENT} --mask masks", status=1)
    assert "add ses-a to the name" in printed and "1 segmented, 0 already done, 2 failed" in printed
    assert "1 failed" in run("segment study/sub-01/ses-b --bids T1w --mask masks --out one", status=1)


def test_pybids_indexes_the_derivatives(run, rows):
    bids = pytest.importorskip("bids")
    Path("study/dataset_description.json").write_text('{"Name": "study", "BIDSVersion": "1.9.0"}')
    run(f"{SEGMENT} --fractions --corrected --overlay")
    layout = bids.BIDSLayout("study", derivatives="study/derivatives/fcm")
    wanted = {"scope": "derivatives", "subject": "01", "session": "b", "extension": ".nii.gz"}
    (labels,), (fractions,), _ = (layout.get(suffix=each, **wanted) for each in ("dseg", "probseg", "T1w"))
    assert np.sum(labels.get_image().get_fdata() == 2) * 2 == 1536
    assert fractions.get_metadata()["LabelMap"] == ["class 1", "class 2"]
    names = Path(labels.path.replace(".nii.gz", ".tsv")).read_text()
    assert names == "index\tname\n1\tclass 1\n2\tclass 2\n"


def test_derivatives_are_results_to_the_other_commands(run, rows):
    run(SEGMENT)
    run("measure study/derivatives/fcm --image study --classes --out again.csv")
    assert volumes(rows("again.csv")) == volumes(rows("study/derivatives/fcm/measurements.csv"))
    assert "no image" in run("segment study/derivatives/fcm -r --out other", status=1)
    Path("study/derivatives/fcm/dataset_description.json").write_text("mine")
    assert "3 segmented" in run(f"{SEGMENT} --m 1.5 --overwrite")
    assert Path("study/derivatives/fcm/dataset_description.json").read_text() == "mine"


def test_what_is_there_is_named(run):
    assert "it has FLAIR, T1w" in run(f"{SEGMENT} --bids T2w", status=1)


def test_masks_are_found_for_files_that_a_filter_chose(run, rows):
    run("segment study -r --include *_T1w.nii.gz --mask study/derivatives --out out --method fcm -c 2")
    assert [row["volume"] for row in rows("out/measurements.csv")][1::2] == ["768.0", "1536.0", "2304.0"]


def test_a_dataset_among_other_inputs_is_not_passed_over(run, scene):
    save("extra.nii", scene((6, 24, 32))[0])
    assert "study is a BIDS dataset" in run(f"{SEGMENT} extra.nii", status=1)


def test_a_subject_without_the_image_is_mentioned(run, scene):
    save("study/sub-03/anat/sub-03_FLAIR.nii.gz", scene((6, 24, 32))[0])
    assert "1 subject with no T1w image, such as sub-03" in run(SEGMENT)
    assert "sub-03" not in run(f"{SEGMENT} --exclude sub-03_*")
