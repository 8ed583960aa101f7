"""A folder of results that release 0.2.1 made.

Never edit data/release-0.2.1. That release wrote it by `SEGMENT`; only the paths in the record were changed.
"""

import json
import shutil
from pathlib import Path

import pytest

from napari_fcm.batch.records import read_records

OUT = Path("study/derivatives/fcm")
SEGMENT = f"segment study --no-mask --out {OUT.as_posix()} -c 2 --method fcm --objects --geojson"


@pytest.fixture(autouse=True)
def released(in_scratch_folder):
    shutil.copytree(Path(__file__).parent / "data/release-0.2.1", ".", dirs_exist_ok=True)


def test_the_record_opens_whole():
    stored = json.loads((OUT / ".napari-fcm/sub-01_T1w.json").read_bytes())
    record = read_records(OUT)["sub-01_T1w"]
    assert (stored | {"version": 3}).items() <= vars(record).items()
    assert set(record.names) == {"settings", "labels", "objects", "geojson"}


def test_the_results_stand_and_copies_of_their_tables_stay(run, rows):
    before = rows(OUT / "objects.csv")
    shutil.copy(OUT / "objects.csv", OUT / "objects-2.csv")
    assert "0 segmented, 1 already done" in run(SEGMENT)
    assert rows(OUT / "objects.csv") == [
        r | {"release": "0.2.1", "file": str(Path(r["file"]))} for r in before
    ]
    assert rows(OUT / "objects-2.csv") == before
    assert (OUT / "sub-01_T1w_labels.nii.gz").exists()


def test_made_again_they_get_bids_names(run):
    assert "1 segmented" in run(f"{SEGMENT} --overwrite")
    assert not list(OUT.glob("sub-01_*")) and not (OUT / "edited").exists()
    assert (OUT / "sub-01/anat/sub-01_desc-T1w_dseg.nii.gz").exists()


def test_results_of_a_saved_model_stand(run, monkeypatch):
    """That release made the model by `fit a.tif -c 2 --method fcm`, and then ran the first command here."""
    monkeypatch.chdir("modelled")
    for _ in range(2):
        assert "0 segmented, 1 already done" in run("segment a.tif --model model.json --out out")
    run("fit a.tif -c 3 --method fcm --out other.json")
    assert "model was" in run("segment a.tif --model other.json --out out", status=1)
