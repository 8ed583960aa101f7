"""Writing files under the limits that only Windows has."""

import subprocess
import sys
import time

import pytest

from napari_fcm.io import write_csv

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="only Windows has these limits")

# Windows refuses a path of 260 characters, unless it has a prefix or a setting lifts the limit. Wine has no
# such limit, so the hook refuses what Windows would.
WRITE_AND_READ = r"""
import os, sys
import dask.array as da
import numpy as np
from napari_fcm.io import read_image, write_image

def limit(event, arguments):
    if event in ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.scandir", "os.listdir"):
        for path in arguments[:2]:
            if isinstance(path, str | os.PathLike) and not str(path).startswith("\\\\?\\"):
                if len(os.path.abspath(path)) >= (248 if event == "os.mkdir" else 260):
                    raise FileNotFoundError(2, "The system cannot find the path specified", path)

sys.addaudithook(limit)
os.path.realpath = lambda path, strict=False: os.path.abspath(path)  # Wine's fails on a long path.
image = np.arange(1, 65, dtype="uint8").reshape(4, 4, 4)
for path in sys.argv[1:] * 2:
    write_image(path, da.from_array(image, 2), axes="ZYX")
    assert np.asarray(read_image(path).data).sum() == image.sum(), path
"""


def test_an_image_whose_own_path_fits_is_written_replaced_and_read(tmp_path):
    folder = tmp_path / ("f" * (239 - len(str(tmp_path))))
    folder.mkdir()
    names = ["results_1.ome.zarr", "results_1.ome.tif", "results_1.nii.gz", "results_1.nrrd"]
    command = [sys.executable, "-c", WRITE_AND_READ, *(folder / name for name in names)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {path.name for path in folder.iterdir()} == set(names)


def test_a_file_that_another_program_has_open_for_a_moment_is_replaced(tmp_path, monkeypatch):
    write_csv(tmp_path / "t.csv", {"n": [1]})
    with (tmp_path / "t.csv").open("rb") as scanner:
        monkeypatch.setattr(time, "sleep", lambda seconds: scanner.close())
        write_csv(tmp_path / "t.csv", {"n": [2]})
    assert (tmp_path / "t.csv").read_text("utf-8-sig").split() == ["n", "2"]


def test_a_file_that_stays_open_is_kept_and_the_error_says_why(tmp_path):
    write_csv(tmp_path / "t.csv", {"n": [1]})
    with (tmp_path / "t.csv").open("rb"), pytest.raises(PermissionError, match="open in another program"):
        write_csv(tmp_path / "t.csv", {"n": [2]})
    assert [path.read_text("utf-8-sig").split() for path in tmp_path.iterdir()] == [["n", "1"]]
