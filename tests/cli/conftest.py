import csv

import numpy as np
import pytest
from click.testing import CliRunner

from napari_fcm.cli import main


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
