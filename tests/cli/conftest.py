import csv
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from napari_fcm.cli import main
from napari_fcm.io import write_image


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run():
    """Run a command line, check its exit status, and return what it printed."""

    def run(line, *more, status=0):
        result = CliRunner().invoke(main, [*line.split(), *more], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run


@pytest.fixture
def scene():
    """A noisy uint16 image with a bright band from column `edge` on, and its truth."""

    def scene(shape=(24, 32), edge=16, seed=0):
        truth = np.ones(shape, np.uint8)
        truth[..., edge:] = 2
        return np.random.default_rng(seed).normal(truth * 1000.0, 30).astype(np.uint16), truth

    return scene


@pytest.fixture
def rows():
    def rows(path):
        with open(path, encoding="utf-8-sig", newline="") as file:  # noqa: PTH123
            return list(csv.DictReader(file))

    return rows


@pytest.fixture
def cells():
    """Two channels, (2, 96, 96): up to nine nuclei, and a stain of the given height around them."""

    def cells(count=4, stain=300, seed=0):
        y, x = np.ogrid[:96, :96]
        places = [(row, column) for row in (17, 48, 79) for column in (17, 48, 79)][:count]
        distance = np.min([np.hypot(y - row, x - column) for row, column in places], axis=0)
        clean = [100 + 900 * (distance < 7), 200 + stain * (distance < 13)]
        return np.random.default_rng(seed).normal(clean, 10).astype(np.uint16)

    return cells


@pytest.fixture
def plate(cells):
    """Writes plate/WELL_DAPI.tif and plate/WELL_GFP.tif, and returns each well's count and stain."""

    def plate(folder="plate"):
        wells = {"A01": (3, 300), "A02": (5, 600), "B01": (4, 450)}
        Path(folder).mkdir(parents=True)
        for well, (count, stain) in wells.items():
            for name, image in zip(["DAPI", "GFP"], cells(count, stain), strict=True):
                write_image(f"{folder}/{well}_{name}.tif", image)
        return wells

    return plate
