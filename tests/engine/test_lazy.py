"""Chunked images give the in-memory labels, whatever the chunking."""

import threading

import dask.array as da
import numpy as np
import pytest
import zarr
from scipy import ndimage

from napari_fcm.engine import METHODS, as_image, segment
from napari_fcm.engine._compute import buffers
from napari_fcm.engine._run import backends, memory, mosaic
from napari_fcm.engine._run.lazy import blocking
from napari_fcm.engine.compute import watched


def noisy_blobs(shape, seed=0):
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), 5)
    truth = np.digitize(field, np.quantile(field, [0.4, 0.75]))
    return (1000 + 400 * truth + rng.normal(0, 110, shape)).astype(np.uint16)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """Small images are cut into many blocks, as large ones are."""
    monkeypatch.setattr(blocking, "_BLOCK_BYTES", (2**10, 2**28))
    monkeypatch.setattr(blocking, "_THINNEST", 16)
    monkeypatch.setattr(blocking, "_CELL_PIXELS", (2**10, 2**25))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("shape", "chunks"), [((150, 170), (37, 50)), ((40, 50, 45), (24, 25, 45))])
def test_agrees_with_memory(method, shape, chunks):
    image = noisy_blobs(shape)
    expected, lazy = segment(image, 3, method), segment(da.from_array(image, chunks), 3, method)
    assert isinstance(lazy.labels, da.Array)
    assert lazy.labels.npartitions > 1
    assert np.mean(lazy.labels.compute() == expected.labels) >= 0.998
    np.testing.assert_allclose(lazy.centers, expected.centers, rtol=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_fit_on_tiles_finds_a_class_in_one_chunk_among_empty_ones(method, monkeypatch):
    monkeypatch.setattr(mosaic, "_WHOLE", 2**16)
    monkeypatch.setattr(mosaic, "_MOSAIC", 2**17)
    rng = np.random.default_rng(1)
    image = np.zeros((1100, 1000), np.float32)
    image[100:500, 150:700] = rng.normal(100, 8, (400, 550))
    image[1010:1050, 905:950] = rng.normal(220, 8, (40, 45))
    options = {"search_size": 7} if method in ("asfcm", "fcm_nls") else {}
    labels = segment(da.from_array(image, 300), 3, method, **options).labels.compute()
    assert np.mean(labels == segment(image, 3, method, **options).labels) >= 0.999
    assert (labels[1015:1045, 910:945] == 3).all()


def test_the_fit_does_not_depend_on_the_chunking(monkeypatch):
    image = noisy_blobs((70, 90, 100))
    whole = segment(image, 3, "fcm_s").centers
    monkeypatch.setattr(mosaic, "_WHOLE", 2**16)
    monkeypatch.setattr(mosaic, "_MOSAIC", 2**18)
    first, second = (
        segment(da.from_array(image, chunks), 3, "fcm_s").centers for chunks in (33, (1, 90, 100))
    )
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(first, segment(image, 3, "fcm_s").centers)
    np.testing.assert_allclose(first, whole, rtol=0.01)


def test_boxes_are_read_with_one_decoding_of_each_chunk_that_they_touch():
    class Counting(dict):
        def __getitem__(self, key):
            asked.append(key)
            return super().__getitem__(key)

    asked, image = [], noisy_blobs((2, 128, 128))
    stored = zarr.create_array(Counting(), data=image, chunks=(2, 32, 32))
    boxes = [np.s_[0:1, 20:40, 20:40], np.s_[0:1, 30:50, 0:10], np.s_[0:1, 100:128, 100:101]]
    asked.clear()
    pieces = backends.read_boxes(as_image(stored, mask=image[0] > 1200, axes="CYX"), (), boxes)
    for box, (values, mask) in zip(boxes, pieces, strict=True):
        np.testing.assert_array_equal(values, image[:, None][:, *box])
        np.testing.assert_array_equal(mask, image[:1][box] > 1200)
    assert sorted(asked) == ["c/0/0/0", "c/0/0/1", "c/0/1/0", "c/0/1/1", "c/0/3/3"]


@pytest.mark.parametrize("wrap", [lambda z: z, da.from_zarr, lambda z: da.from_zarr(z) + 0])
def test_series_channels_mask_and_every_output(wrap, monkeypatch):
    monkeypatch.setattr(blocking, "_WORKING_BYTES", 1)
    image = np.stack([np.stack([noisy_blobs((90, 80), seed)] * 2, axis=1) for seed in (0, 1)])
    mask = np.ones((90, 80), bool)
    mask[:50, :45] = False
    stored = zarr.create_array({}, data=image, chunks=(1, 45, 1, 80))
    expected = segment(image, 3, "bcfcm", mask, "TYCX", correction=True)
    lazy = segment(wrap(stored), 3, "bcfcm", mask, "TYCX", correction=True)
    np.testing.assert_array_equal(lazy.labels, expected.labels)
    np.testing.assert_allclose(lazy.memberships, expected.memberships, atol=1e-4)
    np.testing.assert_allclose(lazy.bias_field, expected.bias_field, rtol=1e-5)
    np.testing.assert_allclose(lazy.corrected(stored), expected.corrected(image), rtol=1e-5)


@pytest.mark.parametrize("method", ["auto", "fcm"])
@pytest.mark.parametrize("whole", [2**24, 2**14], ids=["whole", "tiles"])
def test_lazy_priors_number_the_classes_as_in_memory(method, whole, monkeypatch):
    monkeypatch.setattr(mosaic, "_WHOLE", whole)
    image = noisy_blobs((150, 170))
    plain = segment(image, 3, method).labels
    priors = [ndimage.uniform_filter((plain == label).astype(np.float32), 5) for label in (3, 1, 2)]
    expected = segment(image, method=method, priors=priors).labels
    lazy = segment(da.from_array(image, 64), method=method, priors=[da.from_array(p, 50) for p in priors])
    assert np.mean(lazy.labels.compute() == expected) >= 0.998
    assert np.mean(expected == np.array([0, 2, 3, 1])[plain]) > 0.9


def test_counts_classes():
    assert segment(da.from_array(noisy_blobs((150, 170)), 64), "auto", "fcm").n_clusters == 3


def test_a_numpy_job_too_large_for_memory_still_gives_numpy(monkeypatch):
    image = noisy_blobs((100, 100))
    expected = segment(image, 3, "bcfcm")
    monkeypatch.setattr(memory, "_NEVER_A_PROBLEM", 0)
    monkeypatch.setattr(memory, "available_bytes", lambda: 1000)
    result = segment(image, 3, "bcfcm")
    for name in ("labels", "memberships", "fractions", "bias_field"):
        assert type(getattr(result, name)) is np.ndarray
        np.testing.assert_allclose(getattr(result, name), getattr(expected, name), atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_blocks_that_use_the_same_memory_leave_nothing_behind(method, monkeypatch):
    image = noisy_blobs((150, 170))
    mask = np.random.default_rng(0).random(image.shape) > 0.1
    result = segment(da.from_array(image, 40), 3, method, mask)
    expected = result.memberships.compute()
    monkeypatch.setattr(buffers, "_SMALL", 0)
    np.testing.assert_array_equal(watched(result.memberships.compute), expected)


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="constant"):
        segment(da.zeros((80, 80), chunks=30), 2, "fcm")
    with pytest.raises(ValueError, match="mask has shape"):
        segment(da.zeros((80, 80), chunks=30), 2, "fcm", mask=da.ones((80, 81)))


def test_cancel_while_fitting():
    def cancel(fraction):
        assert threading.current_thread() is threading.main_thread()
        if fraction > 0:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        segment(da.from_array(noisy_blobs((6, 40, 40)), 20), 3, "fcm", axes="TYX", progress=cancel)


def test_runs_on_a_cluster(tmp_path, monkeypatch):
    from distributed import Client, LocalCluster, get_task_stream

    monkeypatch.setattr(mosaic, "_WHOLE", 2**16)
    image = noisy_blobs((500, 600))
    stored = zarr.create_array(tmp_path / "image.zarr", data=image, chunks=(200, 200))
    expected = segment(stored, 3, "fndfcm_p").labels.compute()
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster),
        get_task_stream() as stream,
    ):
        labels = segment(stored, 3, "fndfcm_p").labels.compute()
    np.testing.assert_array_equal(labels, expected)
    assert any("fcm-tile-statistics" in str(task["key"]) for task in stream.data)
