"""A run removes or replaces only what it recorded writing, and keeps what the user has edited."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile

from napari_fcm.io import write_image

SEGMENT = "segment in --out out --method fcm -c 2 --objects"
COPIES = {
    "objects.csv": ["objects_first_try.csv", "objects-2.csv"],
    "measurements.csv": ["measurements - Copy.csv"],
    "images.csv": ["images (1).csv"],
    "report.html": ["report_monday.html"],
    "settings.json": ["settings_old.json"],
}


@pytest.fixture(autouse=True)
def first_run(in_scratch_folder, run, cells):
    Path("in").mkdir()
    write_image("in/a.tif", cells()[0])
    run(f"{SEGMENT} --rois")


@pytest.mark.parametrize("again", ["", "--min-size 500 --overwrite"])
def test_copies_of_the_tables_stay(run, cells, rows, again):
    saved = {}
    for name, copies in COPIES.items():
        for copy in copies:
            saved[copy] = shutil.copy(Path("out", name), Path("out", copy)).read_bytes()
    write_image("in/b.tif", cells(2)[0])
    run(f"{SEGMENT} {again}")
    assert {name: Path("out", name).read_bytes() for name in saved} == saved
    assert len(rows("out/images.csv")) == 2


def test_a_file_without_a_record_is_not_overwritten(run):
    Path("out/a_overlay.png").write_text("mine")
    assert "no record" in run(f"{SEGMENT} --overlay --overwrite", status=1)
    assert Path("out/a_overlay.png").read_text() == "mine"


@pytest.mark.parametrize("again", [SEGMENT, "segment in --out out --method fcm -c 3"])
def test_a_corrected_result_is_moved_and_not_lost(run, again):
    for folder, value in ("edited", 7), ("edited-2", 8):
        run(f"{SEGMENT} --overwrite")
        tifffile.imwrite("out/a_objects.tif", np.full((96, 96), value, "u2"))
        assert "a_objects.tif had been edited" in run(f"{again} --overwrite")
        assert tifffile.imread(f"out/{folder}/a_objects.tif").min() == value
    assert tifffile.imread("out/edited/a_objects.tif").min() == 7


def test_what_the_user_put_into_a_zarr_result_is_not_lost(run, cells):
    write_image("in/b.zarr", cells()[0])
    run(SEGMENT)
    Path("out/b_labels.zarr/notes.txt").write_text("mine")
    run(f"{SEGMENT} --m 1.5 --overwrite")
    assert Path("out/edited/b_labels.zarr/notes.txt").read_text() == "mine"


def test_measure_replaces_only_its_own_outlines(run):
    measure = "measure out/a_objects.tif --rois --overwrite --out"
    for table in "out/t.csv", "out/t.csv", "other/t.csv", "other/t.csv":
        run(f"{measure} {table}")
    Path("other/a_rois.zip").write_text("drawn in ImageJ")
    assert "has been edited" in run(f"{measure} other/t.csv", status=1)
    assert Path("other/a_rois.zip").read_text() == "drawn in ImageJ"
