import json
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from PIL import Image as Picture

from napari_fcm.batch.study import FILE_NAMES
from napari_fcm.engine import NoiseStudy, evaluate, segment
from napari_fcm.io import Settings, save_settings, write_image, write_settings
from napari_fcm.io.colours import label_colours
from napari_fcm.io.study_report import StudyReport

QUICK = "sweep a.tif --truth t.tif --out study --rician 0.1 --method fcm --repeats 1 --metrics dice"


@pytest.fixture
def pair(scene):
    image, truth = scene()
    write_image("a.tif", image)
    write_image("t.tif", truth)
    return image, truth


def test_a_study_of_a_masked_volume_gives_the_engines_numbers(run, scene, rows):
    (image, truth), affine = scene((9, 24, 10), edge=5), np.diag([-1, 2, 3, 1.0])
    truth[:2] = 0
    nib.Nifti1Image(image, affine).to_filename("t1.nii")
    nib.Nifti1Image(truth, affine).to_filename("truth.nii")
    save_settings("saved.json", {"method": "fcm_s1", "alpha": 3})
    output = run(
        "sweep t1.nii --truth truth.nii --mask truth.nii -o study --gaussian-var 0.05,0.2 --salt-pepper 0.1 "
        "--method fcm --method fcm:m=1.5,max-iter=300 --method =$x^$=auto --settings saved.json --repeats 2 "
        "--seed 4 --names grey,white --plot dice_2,hd95"
    )
    methods = {"fcm": {}, "fcm (m=1.5, max_iter=300)": {"method": "fcm", "m": 1.5, "max_iter": 300}}
    methods |= {"'=$x^$": {"method": "auto"}, "saved": {"method": "fcm_s1", "alpha": 3}}
    noise = {"gaussian_var": [0.05, 0.2], "salt_pepper": 0.1}
    options = {"mask": truth, "axes": "XYZ", "spacing": (1, 2, 3), "repeats": 2, "rng": 4}
    expected = NoiseStudy(image, truth, methods, noise, **options).run()
    for name, table in ("runs", expected.runs), ("summary", expected.summary):
        written = rows(f"study/{name}.csv")
        assert list(written[0]) == list(table)
        for column in (each for each in table if not each.startswith("seconds")):
            assert [row[column] or "nan" for row in written] == list(map(str, table[column]))
    cell = f"{expected.summary['dice_2_mean'][4]:.4f} ± {expected.summary['dice_2_sd'][4]:.4f}"
    assert [row["fcm"] for row in rows("study/table.csv") if row["score"] == "Dice, white"][1] == cell
    assert cell in output and "mean HD95 (mm)" in output
    record = json.loads(Path("study/study.json").read_bytes())
    assert record["seeds"] == [4, 5] and record["methods"]["saved"]["n_clusters"] == 2
    for name in "curves", "segmentations":
        assert b"/FontFile2" in Path(f"study/{name}.pdf").read_bytes()  # TrueType, as journals ask.
        with Picture.open(f"study/{name}.png") as picture:
            assert picture.width >= 2160


def test_a_sample_gives_the_same_files_twice(run):
    for folder in "one", "two":
        run(f"sweep --sample colour -o {folder} --speckle-var 0,0.1 --bias 0,0.2 --repeats 2 --format pdf")
    assert not list(Path("one").glob("*.png"))
    for name in "table.csv", "study.json", "curves.pdf", "segmentations.pdf":
        assert Path("one", name).read_bytes() == Path("two", name).read_bytes()


def test_the_panel_colours_each_label_as_the_class_that_it_matches(scene):
    image, truth = scene()
    image[:4], mask = 5000, np.arange(32) > 1 + np.zeros((24, 1))
    reference = np.where(truth == 1, 7, 3)  # Numbered against the order of the intensities.
    study = NoiseStudy(image, reference, "fcm", {"rician": 0.001}, n_clusters=3, mask=mask, repeats=1)
    noisy, true, found = StudyReport(study).tiles(study.run().examples[0])
    assert noisy.shape == (24, 32, 3) and np.array_equal(true[4:], found[4:])
    assert true[10, [0, 5, 20]].tolist() == label_colours()[[0, 2, 1]].tolist()
    assert (found[:4, 2:] == 190).all()


def test_only_a_studys_own_unedited_files_are_replaced(run, pair):
    Path("study").mkdir()
    Path("study/table.csv").write_text("mine", "utf-8")
    assert "table-2.csv" in run(QUICK)
    assert all(Path("study", name).exists() for name in FILE_NAMES)
    assert "--overwrite" in run(QUICK, status=1)
    Path("study/runs.csv").write_text("edited", "utf-8")
    Path("study/curves.pdf").write_text("retouched", "utf-8")
    before = Path("study/summary.csv").read_bytes()
    run(QUICK + " --overwrite --format png --seed 1")
    kept = [Path("study", name).read_text("utf-8") for name in ("table.csv", "runs.csv", "curves.pdf")]
    assert kept == ["mine", "edited", "retouched"] and Path("study/summary.csv").read_bytes() != before
    assert Path("study/runs-2.csv").exists() and not Path("study/table-3.csv").exists()
    assert not Path("study/segmentations.pdf").exists()  # It would show the earlier study.


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("--method flcm", "Did you mean 'flicm'"),
        ("--method fcm", "two methods are called 'fcm'"),
        ("--method fcm:mm=2", "no parameter 'mm'"),
        ("--method fcm:m", "give m one value"),
        ("--method fcm:m=two", "m must be a number"),
        ("--method score=fcm", "cannot be labelled"),
        ("--bias 0,1 --poisson 0,1,2", "same number of levels"),
        ("--plot dice_3", "no score 'dice_3'"),
        ("--names a", "needs 2 names"),
        ("--plane 1", "no plane 1"),
        ("--panel-levels 0.2", "the levels are 0.1"),
        ("--value-range 5", "value_range"),
        ("--truth .", "holds 2 images"),
    ],
)
def test_a_mistake_is_reported_before_anything_is_written(run, pair, more, message):
    assert message in run(f"{QUICK} {more}", status=1)
    assert not Path("study").exists()


def test_incomplete_requests(run, pair):
    assert "levels of noise" in run("sweep --sample brain -o study", status=2)
    assert "--truth" in run("sweep a.tif -o study --rician 0.1", status=2)
    assert "its own image" in run(QUICK + " --sample brain", status=2)
    assert "Did you mean 'brain'" in run("sweep --sample brian -o study --rician 0.1", status=1)


def test_settings_for_one_channel_ask_for_it(run, cells, rows):
    write_image("a.tif", cells())
    write_image("t.tif", (cells()[0] > 500).astype(np.uint8))
    write_settings("nuclei.json", Settings({"method": "fcm"}, channels=[0], masked=True))
    line = QUICK + " --axes CYX --settings nuclei.json --format png"
    assert "--channel 0" in run(line, status=1)
    assert "made with a mask" in run(line + " --channel 0")
    assert float(rows("study/runs.csv")[1]["dice_1"]) > 0.95


def test_evaluate_gives_hd95_sensitivity_and_partition_entropy(run, scene, rows):
    image, truth, affine = (
        scene((6, 8, 20), edge=10)[0],
        scene((6, 8, 20), edge=12)[1],
        np.diag([1, 1, 2.5, 1]),
    )
    nib.Nifti1Image(image, affine).to_filename("a.nii")
    nib.Nifti1Image(truth, affine).to_filename("truth.nii")
    run("segment a.nii --out out -c 2 --method fcm --memberships")
    run("evaluate out --truth truth.nii --memberships out --metrics all --out scores.csv")
    (row,) = rows("scores.csv")
    assert (row["hd95_2"], row["distance_unit"], float(row["sensitivity_1"])) == ("5.0", "mm", 10 / 12)
    expected = evaluate(segment(image, 2, "fcm"))["partition_entropy"]
    assert float(row["partition_entropy"]) == pytest.approx(expected, rel=1e-3)


def test_json_holds_an_infinite_distance_as_null(run, pair):
    write_image("one.tif", np.ones_like(pair[1]))
    assert json.loads(run("evaluate one.tif --truth t.tif --metrics hd95 --json"))[0]["hd95"][1] is None


def test_noise_takes_a_range(run, pair):
    run("noise a.tif --out b.tif --salt-pepper 1 --value-range 0,4095")
    with Picture.open("b.tif") as picture:
        assert set(np.unique(picture)) == {0, 4095}
