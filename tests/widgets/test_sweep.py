import nibabel as nib
import numpy as np
import pytest
from click.testing import CliRunner
from qtpy.QtWidgets import QFileDialog, QMessageBox

from napari_fcm import engine
from napari_fcm.cli import main
from napari_fcm.io import save_settings


@pytest.fixture
def sweep(user, steps):
    image, truth = steps()
    reference = user.viewer.add_labels(truth)
    user.viewer.add_image(image)
    sweep = user.open("Noise sweep")
    sweep.methods.value, sweep.levels.value, sweep.repeats.value = ["fcm"], "0, 0.1", 2
    user.run(sweep, error="choose a reference")
    sweep.reference.value = reference
    return sweep


def save(user, sweep):
    sweep.save_button.native.click()
    user.until(lambda: not sweep.worker.busy)


def test_the_table_and_the_plot_show_the_chosen_score(user, steps, sweep):
    sweep.variants.value = "Smooth=fcm_s1:alpha=5\n"
    user.run(sweep)
    methods = {"fcm": {}, "Smooth": {"method": "fcm_s1", "alpha": 5}}
    summary = engine.NoiseStudy(*steps(), methods, {"gaussian_var": [0, 0.1]}, repeats=2).run().summary
    for score in "accuracy", "sensitivity_2":
        sweep.score.value = score
        expected = f"{summary[f'{score}_mean'][3]:.4f} ± {summary[f'{score}_sd'][3]:.4f}"
        assert sweep.table.columns["Smooth"][1] == expected
    user.until(lambda: not sweep.plot.worker.busy)
    assert not sweep.plot.native.pixmap().isNull() and sweep.status.value == ""


def test_mistakes_are_named(user, sweep):
    sweep.mixed["gaussian_var"].value = "0.1"
    user.run(sweep, error="has its Levels already")
    sweep.mixed["gaussian_var"].value, sweep.mixed["bias"].value = "", "much"
    user.run(sweep, error="in bias field, type numbers")
    sweep.mixed["bias"].value, sweep.variants.value = "", "fcm:mm=2"
    user.run(sweep, error="no parameter 'mm'")
    sweep.variants.value, sweep.levels.value, sweep.inputs.classes.value = "", "0.01", 3
    user.run(sweep)
    assert "the reference has 2 classes, but the number of classes is 3 for fcm" in sweep.status.value


def test_an_earlier_study_is_replaced_only_if_the_user_agrees(user, sweep, tmp_path, monkeypatch):
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    user.run(sweep)
    save(user, sweep)
    first = (tmp_path / "runs.csv").read_bytes()
    sweep.seed.value = 5
    user.run(sweep)
    for answer in QMessageBox.StandardButton.No, QMessageBox.StandardButton.Yes:
        monkeypatch.setattr(QMessageBox, "question", lambda *_, answer=answer: answer)
        save(user, sweep)
        assert ((tmp_path / "runs.csv").read_bytes() == first) == (answer == QMessageBox.StandardButton.No)


def test_the_widget_writes_what_the_command_writes(user, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    truth = np.ones((12, 14, 5), np.uint8)
    truth[3:8, 2:6] = 2
    for name, data in ("t1.nii", truth * np.float32(100)), ("truth.nii", truth):
        nib.Nifti1Image(data, np.diag([1, 2, 3, 1.0])).to_filename(name)
    save_settings("saved.json", {"method": "fcm_s1", "alpha": 3})
    line = "sweep t1.nii --truth truth.nii -o command --rician 0.1,0.3 --salt-pepper 0.05 --method fcm "
    done = CliRunner().invoke(main, (line + "--settings saved.json --repeats 2 --names a,b").split())
    assert done.exit_code == 0, done.output

    (reference,) = user.viewer.open("truth.nii", plugin="napari-fcm", layer_type="labels")
    user.viewer.open("t1.nii", plugin="napari-fcm")
    sweep = user.open("Noise sweep")
    sweep.reference.value, sweep.inputs.classes.value, sweep.noise.value = reference, 2, "rician"
    sweep.methods.value, sweep.levels.value, sweep.repeats.value = ["fcm"], "0.1, 0.3", 2
    sweep.mixed["salt_pepper"].value, sweep.class_names.value = "0.05", "a, b"
    sweep.settings.value = [tmp_path / "saved.json"]
    user.run(sweep)
    sweep.save(tmp_path / "widget")
    user.until(lambda: not sweep.worker.busy)
    for name in "table.csv", "segmentations.png", "curves.pdf":
        assert (tmp_path / "widget" / name).read_bytes() == (tmp_path / "command" / name).read_bytes()


def test_evaluate_gives_hd95_in_the_layers_unit(user):
    truth, labels = np.ones((2, 40, 40), np.uint8)
    truth[:, 20:] = labels[:, 24:] = 2
    reference, _ = (user.viewer.add_labels(data, scale=(0.5, 0.5), units="mm") for data in (truth, labels))
    evaluate = user.open("Evaluate")
    evaluate.reference.value = reference
    user.run(evaluate)
    scores = dict(zip(evaluate.scores.columns["score"], evaluate.scores.columns["value"], strict=True))
    assert (scores["mean HD95 (mm)"], scores["mean sensitivity"]) == (2, 0.9)
    assert evaluate.confusion.columns["sensitivity"].tolist() == [1, 0.8]


def test_add_noise_takes_a_range(user, steps):
    user.viewer.add_image(steps()[0])
    noise = user.open("Add noise")
    noise.parameters.fill({"salt_pepper": 1})
    noise.value_range.value = "3, 99"
    user.run(noise)
    assert set(np.unique(user.viewer.layers[-1].data)) == {3, 99}
