"""A generated head, and a way to run the command in an empty folder."""

import csv
from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np
import pytest
from click.testing import CliRunner
from scipy import ndimage

from napari_fcm.cli import main
from napari_fcm.engine.samples import brain

#: The air, CSF, grey matter, white matter, the skull and the scalp.
CONTRASTS = {
    "T1": [0, 250, 650, 1000, 60, 1200],
    "T2": [0, 1500, 700, 450, 60, 800],
    "FLAIR": [0, 150, 800, 620, 60, 900],
}


class Head(NamedTuple):
    """`parts` index `CONTRASTS`, in NIfTI's order of axes."""

    parts: np.ndarray
    affine: np.ndarray

    @property
    def mask(self):
        return np.isin(self.parts, [1, 2, 3])

    @property
    def millilitres(self):
        return np.bincount(self.parts.ravel())[1:4] * np.linalg.det(self.affine) / 1000

    def scan(self, contrast="T1", stripped=False, seed=0):
        gain = 1 + 0.15 * np.linspace(-1, 1, self.parts.shape[1])[:, None]
        noise = np.random.default_rng(seed).normal(0, 20, (2, *self.parts.shape))
        values = np.hypot(np.take(CONTRASTS[contrast], self.parts) * gain + noise[0], noise[1])
        return self.nifti(values * self.mask if stripped else values)

    def nifti(self, values):
        return nib.Nifti1Image(values.astype(np.uint8 if values.dtype == bool else np.float32), self.affine)


@pytest.fixture(scope="session")
def head():
    steps = 2.5, 2.5, 3
    parts = np.pad(brain(noisy=False).truth.T[::2, ::2], [(10, 10), (10, 10), (8, 8)])
    distance = ndimage.distance_transform_edt(parts == 0, steps)
    parts[(distance > 0) & (distance < 15)] = 5
    parts[(distance > 0) & (distance < 7)] = 4
    return Head(parts, nib.affines.from_matvec(np.diag(steps), [-100, -115, -80]))


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs `segment`, checks its exit status, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        result = CliRunner().invoke(main, ["segment", *line.split()], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run


@pytest.fixture
def volumes():
    """Reads the mL of each tissue from a folder of results, for the image whose name holds `image`."""

    def volumes(folder, image=""):
        with Path(folder, "measurements.csv").open(encoding="utf-8-sig", newline="") as file:
            rows = [row for row in csv.DictReader(file) if image in row["file"]]
        return {row["class"]: float(row["volume_ml"]) for row in rows}

    return volumes
