"""Folders of results that an earlier release made.

Never edit data/release-0.1.0. That release wrote it, by `segment in --out out -c 2 --objects --valleys 3` and
`segment in/a.tif --out fcm -c 2 --method fcm --memberships`; only the records' keys were shortened.
"""

import json
import shutil
from pathlib import Path

import pytest

from napari_fcm import __version__
from napari_fcm.batch.records import read_records

AUTO = "segment in --out out -c 2 --objects"


@pytest.fixture(autouse=True)
def released(in_scratch_folder):
    shutil.copytree(Path(__file__).parent / "data/release-0.1.0", ".", dirs_exist_ok=True)


def test_records_open_whole_and_say_what_was_dropped():
    stored = json.loads(Path("out/.napari-fcm/a.json").read_text())
    record = read_records(Path("out"))["a"]
    assert (record.release, record.outputs) == ("0.1.0", stored["outputs"])
    assert stored["tables"].items() <= record.tables.items()
    assert record.tables["images"] == {"frame": [0], "objects": [1]}
    assert "valleys=3" in record.warnings[0]


def test_a_finished_batch_stands_and_names_its_release(run, rows):
    before, labels = rows("out/objects.csv"), Path("out/a_labels.tif").read_bytes()
    printed = run(AUTO)
    assert "0 segmented, 2 already done" in printed and "2 results were made by napari-fcm 0.1.0" in printed
    assert rows("out/objects.csv") == [r | {"release": "0.1.0", "file": str(Path(r["file"]))} for r in before]
    assert Path("out/a_labels.tif").read_bytes() == labels
    assert "0.1.0" in Path("out/report.html").read_text("utf-8")


@pytest.mark.parametrize("more", ["new.tif", "--overlay"])
def test_nothing_is_added_to_results_that_this_release_would_not_give(run, rows, more):
    shutil.copy("in/a.tif", "new.tif")
    before = sorted(Path("out").iterdir())
    assert "2 results of napari-fcm 0.1.0" in run(f"{AUTO} {more}", status=1)
    assert sorted(Path("out").iterdir()) == before
    printed = run(f"{AUTO} {more} --overwrite")
    assert "0 already done" in printed and "0.1.0" not in printed
    assert "release" not in rows("out/objects.csv")[0]


def test_a_published_method_resumes_with_each_rows_release(run, rows):
    printed = run("segment in --out fcm -c 2 --method fcm --memberships")
    assert "1 segmented, 1 already done" in printed and "0.1.0" in printed
    assert [row["release"] for row in rows("fcm/measurements.csv")] == ["0.1.0"] * 2 + [__version__] * 2


def test_its_settings_run_and_say_what_they_lost(run):
    assert "valleys=3" in run("segment in --out again --settings out/settings.json --quiet")
    assert json.loads(Path("again/settings.json").read_text())["parameters"].get("valleys") != 3


def test_records_of_a_later_release_are_not_touched(run):
    Path("out/.napari-fcm/a.json").write_text('{"version": 99}')
    assert "upgrade" in run(f"{AUTO} --overwrite", status=1)
    assert Path("out/.napari-fcm/a.json").read_text() == '{"version": 99}'
