import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import tifffile

from napari_fcm.batch import Reading, runner, scheduler
from napari_fcm.io import read_image, write_image

SEGMENT = "segment in --out out --method fcm -c 2"


@pytest.fixture
def truths(scene):
    """Three different images in the folder "in"."""
    Path("in").mkdir()
    truths = {}
    for stem, edge in ("a", 8), ("b", 16), ("c", 24):
        image, truths[stem] = scene(edge=edge)
        write_image(f"in/{stem}.tif", image)
    return truths


def snapshot(folder="out"):
    files = [path for path in Path(folder).rglob("*") if path.is_file() and path.suffix != ".lock"]
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def test_bad_files_are_named_and_the_batch_goes_on(run, truths, rows):
    Path("in/b.tif").write_bytes(Path("in/b.tif").read_bytes()[:900])
    write_image("in/blank.tif", np.zeros((8, 8), "u1"))
    output = run(f"{SEGMENT} gone.tif", status=1)
    for name in "b.tif", "blank.tif", "gone.tif":
        assert any("Error" in line and name in line for line in output.splitlines())
    assert sorted(path.name for path in Path("out").glob("*.tif")) == ["a_labels.tif", "c_labels.tif"]
    assert [row["result"] for row in rows("out/measurements.csv")] == list("aacc")


def test_a_rerun_touches_nothing_and_extras_are_added(run, truths):
    run(SEGMENT)
    before = snapshot()
    assert "3 already done" in run(SEGMENT)
    assert snapshot() == before
    run(f"{SEGMENT} --memberships")
    assert Path("out/a_memberships.tif").exists()
    assert snapshot()[Path("out/a_labels.tif")] == before[Path("out/a_labels.tif")]


@pytest.mark.parametrize("change", ["-c 3", "--m 1.5", "--spacing 1,2", "--mask mask.tif"])
def test_other_settings_are_neither_done_nor_overwritten(run, truths, change):
    write_image("mask.tif", np.tri(24, 32, 20, "u1"))
    run(f"{SEGMENT} --overlay")
    before = snapshot()
    assert "--overwrite" in run(f"{SEGMENT} {change}", status=1)
    assert snapshot() == before
    assert "3 segmented" in run(f"{SEGMENT} {change} --overwrite")
    assert not list(Path("out").glob("*.png"))  # They showed the earlier labels.


@pytest.mark.parametrize("changed", ["in/b.tif", "out/b_labels.tif"])
def test_a_changed_input_or_an_edited_result_is_not_done(run, truths, scene, changed):
    run(SEGMENT)
    write_image(changed, scene(edge=4)[0])
    before = {path: state for path, state in snapshot().items() if path.name.startswith(("a_", "b_", "c_"))}
    assert "2 already done, 1 failed" in run(SEGMENT, status=1)
    assert before.items() <= snapshot().items()
    run(f"{SEGMENT} --overwrite")
    expected = scene(edge=4)[1] if changed.startswith("in") else truths["b"]
    np.testing.assert_array_equal(tifffile.imread("out/b_labels.tif"), expected)


def test_files_of_the_users_own_survive(run, truths, rows):
    Path("out").mkdir()
    for name in "a_labels.tif", "measurements.csv", "settings.json":
        Path("out", name).write_text("mine")
    before = snapshot()
    assert "no record" in run(SEGMENT, status=1)
    assert before.items() <= snapshot().items()
    assert len(rows("out/measurements-2.csv")) == 4


def test_an_input_is_never_replaced(run, truths):
    shutil.copy("in/b.tif", "in/a_labels.tif")
    before = snapshot("in")
    assert "would replace the input" in run("segment in --out in -c 2 --overwrite", status=1)
    assert before.items() <= snapshot("in").items()


def test_results_beside_their_inputs_are_not_inputs_next_time(run, truths):
    run("segment in --out in -c 2 --overlay")
    assert "0 segmented, 3 already done" in run("segment in --out in -c 2 --overlay")
    assert "3 segmented" in run("segment . --recursive --out elsewhere -c 2")


def test_one_stem_many_times_in_one_run_or_in_several(run, scene, rows):
    edges = {
        "x/img.tif": 4,
        "x/img.png": 8,
        "y/img.tif": 12,
        "y/IMG.tiff": 16,
        "z/img.tif": 20,
        "w/img.tif": 24,
    }
    for name, edge in edges.items():
        Path(name).parent.mkdir(exist_ok=True)
        write_image(name, scene(edge=edge)[0])
    run("segment x y x/img.tif --out out -c 2")
    run("segment z --out out -c 2")
    run("segment w --out out -c 2 --overwrite")
    assert "6 already done" in run("segment . -r --out out -c 2")
    table = rows("out/measurements.csv")
    assert len({row["result"].lower() for row in table}) == 6
    for row in table:
        expected = scene(edge=edges[Path(row["file"]).as_posix()])[1]
        np.testing.assert_array_equal(tifffile.imread(f"out/{row['result']}_labels.tif"), expected)


def test_a_moved_project_still_resumes(run, truths):
    run(SEGMENT)
    Path("in").rename("moved")
    shutil.copytree("out", "copy", copy_function=shutil.copy)
    assert "3 already done" in run("segment moved --out copy --method fcm -c 2")


def test_a_large_image_is_segmented_alone_while_only_the_next_is_read(run, truths, monkeypatch):
    read = {stem: threading.Event() for stem in truths}
    load, produce = Reading.load, runner.produce

    def noting_load(reading, item, *arguments):
        read[item.stem].set()
        return load(reading, item, *arguments)

    def waiting_produce(item, *arguments):
        assert item.stem != "a" or (read["b"].wait(30) and not read["c"].wait(0.2))
        return produce(item, *arguments)

    monkeypatch.setattr(scheduler, "_SIDE_BY_SIDE", 0)
    monkeypatch.setattr(Reading, "load", noting_load)
    monkeypatch.setattr(runner, "produce", waiting_produce)
    run(SEGMENT)


def test_small_images_are_segmented_side_by_side(run, truths, monkeypatch):
    together, produce = threading.Barrier(3, timeout=30), runner.produce
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    monkeypatch.setattr(runner, "produce", lambda *arguments: (together.wait(), produce(*arguments))[1])
    run(SEGMENT)


# The process dies, with no chance to tidy up, at the second image's given moment.
KILLED = """
import os, pathlib, sys
from napari_fcm.batch import results, scheduler
from napari_fcm.cli import main
from napari_fcm.io.formats import tiff

scheduler._MOST_WORKERS = 1
moment, imwrite, publish, calls = sys.argv.pop(1), tiff.write, results.publish, []

def half_written(path, *arguments, **options):
    imwrite(path, *arguments, **options)
    calls.append(path)
    if moment == "writing" and len(calls) == 3:
        os.truncate(path, 300)
        os._exit(9)

def half_published(draft, path):
    if path.name == moment:
        os._exit(9)
    publish(draft, path)

tiff.write, results.publish = half_written, half_published
main()
"""


@pytest.mark.parametrize("moment", ["writing", "b_settings.json", "b_labels.tif"])
def test_a_killed_batch_leaves_nothing_that_passes_for_whole_and_resumes(run, truths, rows, moment):
    run("segment in --out out --method fcm -c 3")
    line = f"{SEGMENT} --memberships --overwrite"
    assert subprocess.run([sys.executable, "-c", KILLED, moment, *line.split()], check=False).returncode == 9
    assert not Path("out/measurements.csv").exists()
    assert not Path("out/settings.json").exists()
    for path in Path("out").glob("*.tif"):
        read_image(path)
    np.testing.assert_array_equal(tifffile.imread("out/a_labels.tif"), truths["a"])
    assert Path("out/b_labels.tif").exists() == (moment == "writing")  # The earlier run's, or none.

    assert "2 segmented, 1 already done" in run(line)
    for stem, truth in truths.items():
        np.testing.assert_array_equal(tifffile.imread(f"out/{stem}_labels.tif"), truth)
    assert [row["result"] for row in rows("out/measurements.csv")] == list("aabbcc")
    assert not list(Path("out").rglob("*partial*"))


@pytest.mark.parametrize("carry", [shutil.copytree, shutil.move])
def test_a_project_that_was_copied_or_moved_keeps_each_result_once(run, scene, rows, carry):
    def segment(*folders, **more):
        return run(
            "segment --method fcm -c 2 --out", *(str(Path(each).absolute()) for each in folders), **more
        )

    for day, edge in ("day1", 8), ("day2", 16):
        Path("old", day).mkdir(parents=True)
        write_image(f"old/{day}/img.tif", scene(edge=edge)[0])
        segment("old/out", f"old/{day}")
    carry("old", "new")
    assert "2 already done" in segment("new/out", "new/day1", "new/day2")
    table = rows("new/out/measurements.csv")[::2]
    assert [(Path(row["file"]).parts[-3:-1], row["result"], row["pixels"]) for row in table] == [
        (("new", "day1"), "img", "192"),
        (("new", "day2"), "img_tif", "384"),
    ]
    carry("new", "other")
    write_image("other/day1/img.tif", scene(edge=4)[0])
    assert "another version" in segment("other/out", "other/day1", status=1)
    assert {row["result"] for row in rows("other/out/measurements.csv")} == {"img_tif"}


def test_a_renamed_input_counts_once_and_a_deleted_one_is_named(run, truths, rows):
    run(SEGMENT)
    Path("in/a.tif").rename("in/d.tif")
    Path("in/b.tif").unlink()
    assert "keep 1 result whose input is gone" in run(SEGMENT)
    assert [row["result"] for row in rows("out/measurements.csv")] == list("bbccdd")
    assert "d.tif, which has its own result" in rows("out/images.csv")[-1]["error"]
    Path("out/b_labels.tif").unlink()
    assert "gone" not in run(SEGMENT)
    assert [row["result"] for row in rows("out/measurements.csv")] == list("ccdd")


@pytest.mark.parametrize("joining", ["--stack Z", "--pattern a_z{channel}.tif"])
def test_files_that_are_joined_no_longer_count_one_by_one(run, scene, rows, joining):
    Path("in").mkdir()
    for plane in range(3):
        write_image(f"in/a_z{plane}.tif", scene(seed=plane)[0])
    run(SEGMENT)
    assert "--overwrite" in run(f"{SEGMENT} {joining}", status=1)
    assert len(list(Path("out").glob("*.tif"))) == 3
    run(f"{SEGMENT} {joining} --overwrite")
    assert len(rows("out/images.csv")) == len(list(Path("out").glob("*.tif"))) == 1
    assert "1 already done" in run(f"{SEGMENT} {joining}")


def test_a_series_that_was_tried_alone_counts_once(run, scene, rows):
    with tifffile.TiffWriter("a.ome.tif") as file:
        for name, edge in ("left", 8), ("right", 16):
            file.write(scene(edge=edge)[0], metadata={"Name": name})
    run("segment a.ome.tif --out out --method fcm -c 2 --series 1")
    assert "--overwrite" in run("segment a.ome.tif --out out --method fcm -c 2", status=1)
    run("segment a.ome.tif --out out --method fcm -c 2 --overwrite")
    assert [row["result"] for row in rows("out/images.csv")] == ["a_left", "a_right"]
    for series in "1", "right":
        assert "--overwrite" in run(
            f"segment a.ome.tif --out out --method fcm -c 2 --series {series}", status=1
        )
    run("segment a.ome.tif --out out --method fcm -c 2 --series 1 --overwrite")
    assert sorted(row["result"] for row in rows("out/images.csv")) == ["a", "a_left"]


def test_rows_of_different_settings_are_pointed_out(run, truths):
    options = "--out out -c 2 --object-class 2 --min-size"
    run(f"segment in/a.tif in/b.tif {options} 5")
    assert "min_size is 5 for 2 images, 50 for 1 image" in run(f"segment in/c.tif {options} 50")
