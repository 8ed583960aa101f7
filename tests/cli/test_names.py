"""Names as Windows and macOS spell them, and projects that were copied."""

import os
import shutil
import unicodedata
from pathlib import Path

import pytest

from napari_fcm.io import fingerprints, write_image

FCM = "--out out --method fcm -c 2"


def test_filters_and_patterns_ignore_case_and_the_storage_of_accents(run, scene, rows):
    stored = unicodedata.normalize("NFD", "témoin")
    for name in f"{stored}_dapi.tif", f"{stored}_GFP.TIF", "b_DAPI.tif", "b_GFP.tif", "c_DAPI.png":
        write_image(name, scene()[0])
    run(f"segment . {FCM} --include té*.tif --pattern {{name}}_{{channel:DAPI|GFP}}.tif")
    row = rows("out/measurements.csv")[0]
    assert (row["name"], len(rows("out/images.csv"))) == ("témoin", 1)
    assert row["mean_intensity_DAPI"] == row["mean_intensity_GFP"]


def test_a_mask_is_found_however_its_accent_is_stored(run, scene, rows):
    Path("masks").mkdir()
    write_image("é.tif", scene()[0])
    write_image(unicodedata.normalize("NFD", "masks/é_mask.tif"), (scene(edge=8)[1] - 1))
    run(f"segment é.tif --mask masks {FCM}")
    assert [row["pixels"] for row in rows("out/measurements.csv")] == ["192", "384"]


def test_no_result_is_named_like_a_device_of_windows(run, scene, rows):
    for well in "con", "AUX", "nul.1":
        write_image(f"dapi_{well}.tif", scene()[0])
    for count in "3 segmented", "3 already done":
        assert count in run(f"segment . {FCM} --pattern {{channel}}_{{well}}.tif")
    assert sorted(row["result"] for row in rows("out/images.csv")) == ["AUX", "con", "nul_1"]
    assert not {path.name.partition(".")[0].lower() for path in Path("out").rglob("*")} & {
        "con",
        "aux",
        "nul",
    }


def test_a_folder_typed_in_another_case_counts_once(run, scene, rows, monkeypatch):
    Path("Plate").mkdir()
    write_image("Plate/a.tif", scene()[0])
    if not Path("pLATE").exists():  # Do as macOS does: open the folder, and keep the spelling.
        Path("pLATE").symlink_to("Plate")
        listdir = os.listdir
        monkeypatch.setattr(Path, "resolve", lambda path, strict=False: path.absolute())
        monkeypatch.setattr(os, "listdir", lambda at: [name for name in listdir(at) if name != "pLATE"])
    run(f"segment Plate {FCM}")
    assert "0 segmented, 1 already done" in run(f"segment pLATE Plate {FCM}")
    assert len(rows("out/images.csv")) == 1


@pytest.mark.parametrize("name", ["a.zarr", "a.tif"])
def test_a_copy_with_new_dates_resumes_and_a_changed_one_does_not(run, scene, rows, monkeypatch, name):
    monkeypatch.setattr(fingerprints, "_ALWAYS_READ", 0)  # As if the TIFF were very large.
    Path("old").mkdir()
    write_image(f"old/{name}", scene()[0])
    run(f"segment old/{name} --out old/out --method fcm -c 2")
    shutil.copytree("old", "new", copy_function=shutil.copyfile)
    again = f"segment new/{name} --out new/out --method fcm -c 2"
    assert "1 already done" in run(again)
    assert len(rows("new/out/images.csv")) == 1
    write_image(f"new/{name}", scene(edge=4)[0])
    assert "another version" in run(again, status=1)
