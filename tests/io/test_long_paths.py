"""Windows refuses a path of 260 characters, unless the path has a prefix or the machine has been set up."""

import subprocess
import sys

import pytest

# The hook refuses what Windows would, so the result does not depend on that setting, which Wine ignores.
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


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows has the limit")
def test_an_image_whose_own_path_fits_is_written_replaced_and_read(tmp_path):
    folder = tmp_path / ("f" * (239 - len(str(tmp_path))))
    folder.mkdir()
    names = ["results_1.ome.zarr", "results_1.ome.tif", "results_1.nii.gz", "results_1.nrrd"]
    command = [sys.executable, "-c", WRITE_AND_READ, *(folder / name for name in names)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {path.name for path in folder.iterdir()} == set(names)
