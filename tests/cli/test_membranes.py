"""Cells from a membrane stain, in a batch."""

import numpy as np
import pytest

from napari_fcm.io import write_image


@pytest.fixture(autouse=True)
def squares():
    """Twenty cells of 24 × 24 pixels, with nuclei in channel 0 and membranes in channel 1."""
    y, x = np.ogrid[:96, :120]
    nuclei = np.hypot(y % 24 - 12, x % 24 - 12) < 5
    membranes = np.isin(y.clip(1, 94) % 24, (0, 23)) | np.isin(x.clip(1, 118) % 24, (0, 23))
    image = np.random.default_rng(0).normal(300 + 500.0 * np.stack([nuclei, membranes]), 20)
    write_image("a.tif", image.astype(np.uint16), axes="CYX")


@pytest.mark.parametrize(
    ("options", "column"),
    [
        ("--channel 1 --membranes bright", "area"),
        ("--channel 0 --cell-channel 1 --cell-stain membrane", "cell_area"),
    ],
)
def test_cells_are_measured_and_the_settings_repeat_that(run, rows, options, column):
    assert "arning" not in run(f"segment a.tif --out one --geojson --overlay {options}")
    table = rows("one/objects.csv")
    assert [float(row[column]) for row in table] == pytest.approx([24 * 24] * 20, rel=0.07)
    run("segment a.tif --out two --settings one/settings.json")
    assert rows("two/objects.csv") == table


def test_the_wrong_side_gets_advice(run):
    assert "--membranes bright" in run("segment a.tif --out one --channel 1 --membranes dark")
