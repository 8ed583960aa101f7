import json
import re
import subprocess
import sys
from pathlib import Path

import imageio.v3 as iio
import nibabel as nib
import numpy as np
import pytest

from napari_fcm.engine import DEFAULT_METHOD, METHODS, NOISE_PARAMETERS, add_noise, get_method
from napari_fcm.engine.parameters import Parameter
from napari_fcm.io import read_image, write_image


def imported_by(*lines):
    script = (
        "import sys; from napari_fcm.cli import main\n"
        "for line in sys.argv[1:]: main(line.split(), standalone_mode=False)\n"
        "print(*{name.partition('.')[0] for name in sys.modules})"
    )
    output = subprocess.run([sys.executable, "-c", script, *lines], capture_output=True, check=True).stdout
    return set(output.splitlines()[-1].decode().split())


def test_help_loads_nothing_heavy():
    names = "segment", "evaluate", "noise", "sweep", "demo"
    loaded = imported_by("--help", *(f"{name} --help" for name in names))
    heavy = "numba scipy skimage dask zarr tifffile nibabel imageio SimpleITK matplotlib napari qtpy"
    assert "click" in loaded
    assert not loaded & set(heavy.split())


def test_no_command_but_the_viewer_needs_qt(scene):
    write_image("a.tif", scene()[0])
    loaded = imported_by(
        "noise a.tif --out b.tif --rician 0.02",
        "segment b.tif --out out -c 2 --overlay",
        "evaluate out/b_labels.tif --truth out/b_labels.tif",
    )
    assert "matplotlib" in loaded
    assert not loaded & {"napari", "qtpy", "magicgui", "PyQt6", "PySide6"}


def test_every_declared_parameter_is_an_option(run):
    def flags(parameters):
        return {"--" + parameter.name.replace("_", "-") for parameter in parameters}

    assert flags(NOISE_PARAMETERS) <= set(run("noise --help").split())
    offered = set(run("segment --help").split())
    for method in METHODS:
        assert flags(get_method(method).parameters) <= offered & set(run("methods", method).split())
        assert method in run("methods")


def test_noise_is_the_engines_on_the_same_grid(run, scene):
    image, affine = scene((5, 24, 32))[0], np.diag([-1, 2, 3, 1.0])
    nib.Nifti1Image(image, affine).to_filename("a.nii")
    seed = re.search(r"--seed (\d+)", run("noise a.nii --out b.nii.gz --gaussian-var 0.02 --salt-pepper 0.1"))
    noisy = nib.load("b.nii.gz")
    assert noisy.get_data_dtype() == image.dtype
    np.testing.assert_array_equal(noisy.affine, affine)
    np.testing.assert_array_equal(
        noisy.dataobj, add_noise(image, gaussian_var=0.02, salt_pepper=0.1, rng=int(seed[1]))
    )


def test_noise_replaces_nothing_unasked(run, scene):
    write_image("a.tif", scene()[0])
    Path("b.tif").write_text("mine")
    assert "input" in run("noise a.tif --out ./a.tif --bias 0.2 --overwrite", status=1)
    assert "--overwrite" in run("noise a.tif --out b.tif --bias 0.2", status=1)
    assert "must end in" in run("noise a.tif --out c.jpg --bias 0.2", status=1)
    assert "at least one" in run("noise a.tif --out c.tif", status=2)
    assert Path("b.tif").read_text() == "mine"
    np.testing.assert_array_equal(read_image("a.tif").data, scene()[0])
    run("noise a.tif --out b.tif --bias 0.2 --overwrite")
    assert read_image("b.tif").data.shape == (24, 32)


def test_evaluate_scores_each_file_and_goes_on_past_a_bad_one(run, scene, rows):
    write_image("truth.png", scene()[1])
    write_image("swapped.tif", 3 - scene()[1])
    write_image("shifted.tif", scene(edge=24)[1])
    write_image("small.tif", scene((8, 32))[1])
    output = run("evaluate swapped.tif small.tif shifted.tif --truth truth.png --out scores.csv", status=1)
    assert re.search("small.tif.*another grid", output)
    assert re.search(r"shifted.tif +0\.7500", output)
    assert [(row["accuracy"], row["dice_1"]) for row in rows("scores.csv")] == [
        ("1.0", "1.0"),
        ("0.75", "0.8"),
    ]
    (scores,) = json.loads(run("evaluate shifted.tif --truth truth.png --json --metrics all"))
    assert scores["confusion"] == [[384, 0], [192, 192]]


def test_a_results_folder_is_scored_against_a_folder_of_references(run, scene):
    for folder in "in", "truth":
        Path(folder).mkdir()
    for stem, edge in ("a", 8), ("b", 20):
        image, truth = scene(edge=edge)
        write_image(f"in/{stem}.tif", image)
        write_image(f"truth/{stem}.png", truth)
    run("segment in --out out -c 2 --memberships --overlay")
    assert [each["accuracy"] for each in json.loads(run("evaluate out --truth truth --json"))] == [1, 1]


def test_demo_scores_a_sample_and_saves_a_picture(run, monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    Path("napari-fcm-demo.png").write_text("mine")
    output = run("demo --overwrite")  # It replaces only a file that the user names.
    accuracy = {name: float(value) for name, value in re.findall(r"^(\w+) +(\d\.\d+)", output, re.M)}
    assert accuracy["fcm"] < 0.9 < 0.95 < accuracy[DEFAULT_METHOD]
    assert "Not opening napari" in output
    assert Path("napari-fcm-demo.png").read_text() == "mine"
    assert iio.imread("napari-fcm-demo-2.png").std() > 20


@pytest.mark.parametrize(("option", "opens"), [("", True), ("--no-viewer", False)])
def test_demo_opens_napari_where_it_can(run, monkeypatch, option, opens):
    napari = pytest.importorskip("napari")
    viewer = pytest.importorskip("napari.components").ViewerModel()
    monkeypatch.setattr(sys.modules["napari_fcm.cli.demo"], "_viewer_obstacle", lambda: "")
    monkeypatch.setattr(napari, "Viewer", lambda title: viewer)
    monkeypatch.setattr(napari, "run", lambda: None)
    run(f"demo --sample colour --out pictures/c.png {option}")
    assert [layer.name for layer in viewer.layers] == ["colour", "colour labels"] * opens


def test_a_parameter_of_text_is_not_said_to_be_finite():
    assert Parameter("channel", str, None, "A channel.").allowed == "text"


def test_noise_spares_the_data_file_of_its_input(run, scene):
    write_image("pixels.nii", scene()[0])
    header = (
        "NRRD0004\ntype: uint16\ndimension: 2\nsizes: 32 24\nendian: little\nencoding: raw\nbyte skip: -1\n"
    )
    Path("a.nhdr").write_text(f"{header}data file: pixels.nii\n")
    assert "the input pixels.nii" in run("noise a.nhdr --out pixels.nii --bias 0.2 --overwrite", status=1)


def test_a_time_is_no_unit_of_spacing(run, scene):
    write_image("a.tif", scene()[0])
    assert "must be a length" in run("segment a.tif --out out --spacing 1,2 --unit ms", status=1)
