"""A folder of results that other runs, other programs and other people use too."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

from napari_fcm.batch import Batch
from napari_fcm.io import Settings, write_image

SEGMENT = "segment in --out out --method fcm -c 2"
FCM = Settings({"method": "fcm", "n_clusters": 2})


@pytest.fixture
def truths(scene):
    Path("in").mkdir()
    for stem, edge in ("a", 8), ("b", 16):
        write_image(f"in/{stem}.tif", scene(edge=edge)[0])


def test_an_array_job_keeps_every_result(scene, rows):
    edges = [4, 12, 20]
    for edge in edges:
        Path(f"day{edge}").mkdir()
        write_image(f"day{edge}/img.tif", scene(edge=edge)[0])
    command = [sys.executable, "-m", "napari_fcm", "segment", "--out", "out", "--method", "fcm", "-c", "2"]
    jobs = [subprocess.Popen([*command, f"day{edge}/img.tif"]) for edge in edges]
    assert [job.wait() for job in jobs] == [0, 0, 0]
    stems = {Path(row["file"]).parent.name: row["result"] for row in rows("out/measurements.csv")}
    for edge in edges:
        labels = tifffile.imread(f"out/{stems[f'day{edge}']}_labels.tif")
        np.testing.assert_array_equal(labels, scene(edge=edge)[1])
    assert [path.name for path in Path("out").glob("measurements*")] == ["measurements.csv"]


def test_a_second_run_takes_other_stems_and_is_refused_the_same_image(run, truths, scene, rows):
    Path("other").mkdir()
    write_image("other/a.tif", scene(edge=28)[0])
    printed = []

    def meanwhile(fraction):
        if not printed:  # The first run has claimed its stems, and published nothing.
            printed.append(run(f"{SEGMENT} --overwrite", status=1))
            run("segment other --out out --method fcm -c 2 --overwrite")

    assert Batch(["in"], "out", FCM).run(meanwhile).segmented == 2
    assert "another run is writing" in printed[0]
    sizes = {row["file"]: int(row["pixels"]) for row in rows("out/measurements.csv") if row["label"] == "1"}
    assert sizes == {
        str(Path(k)): 24 * n for k, n in {"in/a.tif": 8, "in/b.tif": 16, "other/a.tif": 28}.items()
    }


def test_a_changed_data_file_is_not_already_done(run, scene):
    header = "NRRD0004\ntype: uint16\ndimension: 2\nsizes: 32 24\nendian: little\nencoding: raw\n"
    Path("a.nhdr").write_text(f"{header}data file: pixels.raw\n")
    scene()[0].astype("<u2").tofile("pixels.raw")
    run("segment a.nhdr --out out --method fcm -c 2")
    scene(edge=4)[0].astype("<u2").tofile("pixels.raw")
    assert "another version" in run("segment a.nhdr --out out --method fcm -c 2", status=1)


@pytest.mark.parametrize(("inputs", "status"), [("in", 1), ("in/a.tif", 0)])
def test_the_rows_of_a_changed_input_leave_the_tables(run, truths, scene, rows, inputs, status):
    run(f"{SEGMENT} --object-class 2")
    os.utime("in/a.tif", (0, 0))  # Copying changes a date, and nothing that matters.
    write_image("in/b.tif", scene(edge=4)[0])
    assert "leave out 1 result" in run(f"segment {inputs} --out out --method fcm -c 2", status=status)
    for table in "measurements", "objects":
        assert {row["result"] for row in rows(f"out/{table}.csv")} == {"a"}
    assert [(row["objects"], "image" in row["error"]) for row in rows("out/images.csv")] == [
        ("1", False),
        ("", True),
    ]
    assert Path("out/b_labels.tif").exists()


@pytest.mark.parametrize("readable", [True, False])
def test_a_table_that_excel_holds_open(run, truths, scene, rows, monkeypatch, readable):
    run(SEGMENT)
    write_image("in/c.tif", scene()[0])

    def guarded(function, position):
        def call(*arguments, **options):
            if Path(arguments[position]).name == "measurements.csv":
                raise PermissionError(13, "The file is being used by another process")
            return function(*arguments, **options)

        return call

    with monkeypatch.context() as windows:
        windows.setattr(os, "unlink", guarded(os.unlink, 0))
        windows.setattr(os, "replace", guarded(os.replace, 1))
        if not readable:
            windows.setattr(Path, "open", guarded(Path.open, 0))
        assert "open in another program" in run(SEGMENT)
    assert len(rows("out/measurements-2.csv")) == 6
    run(SEGMENT)
    assert len(rows("out/measurements.csv")) == 6 and not Path("out/measurements-2.csv").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such permissions")
def test_results_get_the_folders_usual_permissions(run, truths):
    write_image("in/c.zarr", tifffile.imread("in/a.tif"))
    before = os.umask(0o002)
    try:
        run(f"{SEGMENT} --object-class 2 --rois --overlay")
    finally:
        os.umask(before)
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in Path("out").rglob("*")}
    assert modes == {(True, 0o775), (False, 0o664)}


def test_a_cancelled_batch_keeps_what_is_whole_and_resumes(scene, rows):
    Path("in").mkdir()
    for number in range(40):
        write_image(f"in/{number:02}.tif", scene(seed=number)[0])

    def cancel(fraction):
        if fraction > 0.1:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        Batch(["in"], "out", FCM).run(cancel)
    done, fractions = len(list(Path("out").glob("*_labels.tif"))), []
    assert 0 < done < 40 and not list(Path("out").rglob("*partial*"))
    outcome = Batch(["in"], "out", FCM).run(fractions.append)
    assert (outcome.kept, outcome.segmented, len(rows("out/measurements.csv"))) == (done, 40 - done, 80)
    assert fractions == sorted(fractions) and fractions[-1] == 1


def test_results_do_not_depend_on_the_number_of_threads(run, plate, monkeypatch):
    plate()
    for threads in "14":
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        run(f"segment plate --out {threads}/out --objects --pattern {{well}}_{{channel}}.tif --channel DAPI")
    for name in "objects.csv", "measurements.csv", "report.html":
        assert Path("1/out", name).read_bytes() == Path("4/out", name).read_bytes()


def test_a_console_that_lacks_a_character(scene):
    write_image("細胞.tif", scene()[1])
    lines = ["--help", "segment --help", "methods", "methods auto", "evaluate 細胞.tif --truth 細胞.tif"]
    script = "import sys; from napari_fcm.cli import main\n"
    script += "for line in sys.argv[1:]: main(line.split(), standalone_mode=False)"
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([sys.executable, "-c", script, *lines], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(b"?") == 2 and b"??.tif" in done.stdout


def test_the_rows_of_a_stack_that_has_gained_a_plane_leave_the_tables(run, scene, rows):
    for day in "12":
        Path(day).mkdir()
        for plane in range(3):
            write_image(f"{day}/img_z{plane}.tif", scene(seed=plane)[0])
        run(f"segment {day} --stack Z --out out --method fcm -c 2 --overwrite")
    assert [row["volume"] for row in rows("out/measurements.csv")] == ["1152.0"] * 4
    write_image("1/img_z3.tif", scene()[0])
    run("segment 1 --stack Z --out out --method fcm -c 2", status=1)
    assert "leave out 1 result" in run("segment 2 --stack Z --out out --method fcm -c 2")
    assert len(rows("out/measurements.csv")) == 2
    run("segment 1 --stack Z --exclude *_z3.tif --out out --method fcm -c 2")
    assert len(rows("out/measurements.csv")) == 4


def forbid(monkeypatch, function, folder):
    """Permissions do not bind root, so a folder is locked by hand."""
    allowed = getattr(os, function)

    def guarded(path, *arguments, **options):
        if not isinstance(path, int) and Path(path).parent.name == folder:
            raise PermissionError(13, "Permission denied", str(path))
        return allowed(path, *arguments, **options)

    monkeypatch.setattr(os, function, guarded)


def test_a_read_only_destination_is_named_before_the_work(run, monkeypatch):
    Path("locked").mkdir()
    Path("a.tif").write_text("never read")
    forbid(monkeypatch, "mkdir", "locked")
    printed = run("fit a.tif --out locked/m.json", status=1)
    assert printed == f"Error: cannot write in {Path('locked').absolute()}{os.sep}: Permission denied\n"


def test_a_locked_subfolder_does_not_stop_a_batch(run, truths, monkeypatch):
    Path("in/private").mkdir()
    forbid(monkeypatch, "stat", "private")
    assert "2 segmented" in run(SEGMENT)


def test_a_failure_keeps_its_row_until_it_is_mended_or_removed(run, truths, scene, rows):
    def errors(name, status=0):
        run(f"segment in/{name} --out out --method fcm -c 2", status=status)
        return {row["result"]: bool(row["error"]) for row in rows("out/images.csv")}

    for name in "c", "d":
        Path(f"in/{name}.tif").write_text("cut short")
        assert errors(f"{name}.tif", 1)[name]
    assert errors("typo.tif", 1)["typo"]
    assert errors("a.tif") == {"a": False, "c": True, "d": True}
    Path("in/d.tif").unlink()
    write_image("in/c.tif", scene()[0])
    assert errors("c.tif") == {"a": False, "c": False}


def test_an_error_never_stands_beside_old_numbers(run, truths, scene, rows):
    for folder, edge in ("masks", 4), ("others", 2):
        Path(folder).mkdir()
        write_image(f"{folder}/a.tif", scene(edge=4)[1] - 1)
        write_image(f"{folder}/b.tif", scene(edge=edge)[1] - 1)
    run(f"{SEGMENT} --mask masks")
    before = rows("out/measurements.csv")
    run(f"{SEGMENT} --mask others", status=1)
    run("segment in/a.tif --out out --method fcm -c 2 --mask others")
    assert {row["result"] for row in rows("out/measurements.csv")} == {"a"}
    assert "another mask" in rows("out/images.csv")[1]["error"]
    assert "2 already done" in run(f"{SEGMENT} --mask masks")
    assert rows("out/measurements.csv") == before
