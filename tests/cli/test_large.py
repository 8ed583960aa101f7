from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

from napari_fcm.batch import reading
from napari_fcm.engine._run.lazy import tasks
from napari_fcm.io import lazy, read_image, write_image


@pytest.fixture
def truth(scene, monkeypatch):
    """A volume in "a.zarr" that counts as too large to load."""
    monkeypatch.setattr(reading, "_SMALL_BYTES", 0)
    image, truth = scene((12, 40, 48))
    write_image("a.zarr", da.from_array(image, (4, 16, 16)), spacing=(2, 1, 1), unit="µm")
    return truth


def test_a_lazy_volume_is_labelled_once_for_all_its_outputs(run, truth, rows, monkeypatch):
    labelled, apply_model = [], tasks.apply_model

    def counting(*arguments):
        block = apply_model(*arguments)
        labelled.append(block.size)
        return block

    monkeypatch.setattr(tasks, "apply_model", counting)
    mask = np.indices(truth.shape)[1] > 9
    write_image("mask.zarr", mask.astype("u1"))
    run("segment a.zarr --mask mask.zarr --out out -c 2 --overlay --objects")
    np.testing.assert_array_equal(read_image("out/a_labels.zarr").data.compute(), truth * mask)
    assert [float(row["volume"]) for row in rows("out/measurements.csv")] == [
        2 * 12 * 30 * n for n in (16, 32)
    ]
    assert sum(labelled) == truth.size


def test_a_lazy_series_with_channels(run, truth, scene, rows):
    image = scene(truth.shape)[0]
    write_image("b.zarr", np.array([[image, 2 * image], [image // 2, image]]), axes="TCZYX")
    run("segment b.zarr --out out --method fcm -c 2 --memberships")
    labels, memberships = read_image("out/b_labels.zarr"), read_image("out/b_memberships.zarr")
    assert (labels.axes, memberships.axes) == ("TZYX", "TCZYX")
    np.testing.assert_array_equal(labels.data.compute(), [truth, truth])
    np.testing.assert_array_equal(memberships.data.compute().argmax(axis=1) + 1, [truth, truth])
    means = [float(row["mean_intensity_1"]) for row in rows("out/measurements.csv")]
    assert means == pytest.approx([2000, 4000, 1000, 2000], 0.01)


def test_a_damaged_chunk_is_reported_and_leaves_no_output(run, truth):
    Path("a.zarr/0/c/1/1/1").write_bytes(b"cut")
    assert "Error: a.zarr" in run("segment a.zarr --out out -c 2", status=1)
    assert {path.name for path in Path("out").iterdir()} == {".napari-fcm", "images.csv", "report.html"}


def test_the_output_may_not_be_inside_an_input(run, truth):
    assert "inside the input" in run("segment a.zarr --out a.zarr/labels -c 2", status=1)


def test_on_a_cluster_of_two_processes(run, truth, scene, rows, monkeypatch):
    write_image("b.tif", scene(truth.shape)[0])
    monkeypatch.setattr(lazy, "available_bytes", lambda: 100)  # So that the TIFF is lazy too.
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as watcher:
        run(
            "segment a.zarr b.tif --out out --method fcm -c 2 --memberships --scheduler",
            cluster.scheduler_address,
        )
        prefixes = watcher.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.task_prefixes))
    assert any("fcm-labels" in prefix for prefix in prefixes)
    for name in "a_labels.zarr", "b_labels.tif":
        np.testing.assert_array_equal(np.asarray(read_image(f"out/{name}").data), truth)
    np.testing.assert_array_equal(
        read_image("out/a_memberships.zarr").data.argmax(axis=0).compute() + 1, truth
    )
    assert float(rows("out/measurements.csv")[0]["weighted_volume"]) == pytest.approx(2 * 12 * 40 * 16, 0.01)


@pytest.mark.parametrize("name", ["a.zarr", "a.tif"])
def test_objects_need_no_room_in_memory(run, cells, rows, monkeypatch, name):
    write_image(name, np.tile(cells(9), (3, 3)), axes="CYX")
    line = f"segment {name} --method fcm --channel 0 --ring 2 --rois --out"
    run(line, "whole")
    monkeypatch.setattr(reading, "_SMALL_BYTES", 0)
    monkeypatch.setattr(lazy, "available_bytes", lambda: 100)
    run(line, "blocks")
    assert len(rows("whole/objects.csv")) == 81
    for column in "pixels", "mean_intensity_1", "ring_mean_intensity_1":
        whole, blocks = (
            sorted(float(r[column]) for r in rows(f"{f}/objects.csv")) for f in ("whole", "blocks")
        )
        assert blocks == pytest.approx(whole)
