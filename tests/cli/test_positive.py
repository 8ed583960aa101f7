"""One cut between negative and positive objects, for a whole experiment."""

from pathlib import Path

import numpy as np
import pytest

from napari_fcm import Image
from napari_fcm.batch import analyse
from napari_fcm.io import Settings, read_settings, write_image, write_settings

JOB = "segment plate --out out --channel DAPI --channel-names DAPI,PH3"


def field(positives, seed=0):
    """Two channels with 36 nuclei, of which the first few have the second stain."""
    y, x = np.indices((120, 120))
    inside, number = np.hypot(y % 20 - 10, x % 20 - 10) < 6, y // 20 * 6 + x // 20
    random = np.random.default_rng(seed)
    stain = np.where(np.arange(36) < positives, 900, 50) * random.lognormal(0, 0.15, 36)
    return random.normal([100 + 900 * inside, 100 + stain[number] * inside], 5).astype(np.uint16)


@pytest.fixture
def wells():
    Path("plate").mkdir()
    for seed, (well, positives) in enumerate({"A1": 0, "A2": 9, "A3": 36}.items()):
        write_image(f"plate/{well}.tif", field(positives, seed), axes="CYX")


def test_one_cut_serves_wells_without_positives_and_without_negatives(run, rows, wells):
    assert "45 of 108 objects (41.7%)" in run(JOB, "--positive", "mean_intensity_PH3")
    images, objects = rows("out/images.csv"), rows("out/objects.csv")
    assert [(r["positive_objects"], r["positive_percent"]) for r in images] == [
        ("0", "0.0"),
        ("9", "25.0"),
        ("36", "100.0"),
    ]
    cut = read_settings("out/settings.json").positive["cut"]
    assert all(r["positive"] == str(float(r["mean_intensity_PH3"]) > cut) for r in objects)
    names = list(objects[0])
    assert names[names.index("label") :][:3] == ["label", "positive", "mean_intensity_PH3"]


def test_another_cut_needs_no_new_segmentation(run, rows, wells):
    run(JOB, "--positive", "mean_intensity_PH3")
    assert "3 already done" in run("segment plate --out out --settings out/settings.json --cut 5000")
    assert {r["positive_percent"] for r in rows("out/images.csv")} == {"0.0"}
    run("segment plate --out out --settings out/settings.json --positive max_intensity_PH3")
    assert [r["positive_objects"] for r in rows("out/images.csv")] == ["0", "9", "36"]
    run(JOB, "--objects")
    assert "positive" not in rows("out/objects.csv")[0]


def test_each_frame_has_its_percentage_as_in_python(run, rows):
    movie = np.stack([field(3), field(18, 1), np.full((2, 120, 120), 100, np.uint16)])
    write_image("movie.tif", movie, axes="TCYX")
    settings = Settings(channels=[0], positive={"column": "mean_intensity_1", "cut": 400})
    write_settings("job.json", settings)
    run("segment movie.tif --out out --settings job.json")
    assert [r["positive_percent"] for r in rows("out/images.csv")] == [str(300 / 36), "50.0", ""]
    tables = analyse(Image(movie, "TCYX"), settings).tables
    np.testing.assert_array_equal(tables["images"]["positive_percent"], [300 / 36, 50, np.nan])
    assert list(map(str, tables["objects"]["positive"])) == [r["positive"] for r in rows("out/objects.csv")]


def test_one_population_is_not_cut_but_its_tables_are_written(run, rows):
    Path("plate").mkdir()
    write_image("plate/A1.tif", field(0), axes="CYX")
    printed = run(JOB, "--positive", "mean_intensity_PH3", status=1)
    assert "only one population" in printed and "--cut" in printed
    assert len(objects := rows("out/objects.csv")) == 36 and "positive" not in objects[0]


def test_mistakes_are_named(run, wells):
    assert "Choose from: mean_intensity_PH3, " in run(JOB, "--positive", "PH3", status=1)
    assert "a cut needs a column: give --positive" in run(JOB, "--cut", "3", status=1)
    assert "cut must be finite" in run(JOB, "--positive", "area", "--cut", "nan", status=1)
    write_image("plate/B1.tif", field(3), axes="CYX", spacing=(0.5, 0.5), unit="um")
    assert "px² and µm²" in run(JOB, "--positive", "area", "--cut", "50", status=1)


def test_labels_from_elsewhere_are_cut_too(run, rows, wells):
    run(JOB, "--positive", "mean_intensity_PH3")
    run("measure out --image plate --settings out/settings.json --out again.csv")
    assert [r["positive"] for r in rows("again.csv")] == [r["positive"] for r in rows("out/objects.csv")]
