import tracemalloc

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage
from skimage.measure import marching_cubes, mesh_surface_area, regionprops_table
from skimage.segmentation import expand_labels

from napari_fcm.engine import find_spots, grow_objects, length_power, measure_objects, object_class
from napari_fcm.engine.analysis import tiles
from napari_fcm.engine.analysis.measure import sums

NAMES = {
    "label": "label",
    "mean_intensity": "intensity_mean",
    "max_intensity": "intensity_max",
    "std_intensity": "intensity_std",
    "axis_major_length": "axis_major_length",
    "axis_minor_length": "axis_minor_length",
    "solidity": "solidity",
}


@pytest.fixture(params=["whole", "tiled"])
def wrap(request, monkeypatch):
    if request.param == "whole":
        return np.asarray
    monkeypatch.setattr(tiles, "TILE_PIXELS", 2048)
    monkeypatch.setattr(sums, "_BATCH", 3)
    return lambda array: da.from_array(array, chunks=23)


def blobs(shape, blur, seed=0):
    """Ragged objects that touch, of which some have several pieces."""
    rng = np.random.default_rng(seed)
    pieces = ndimage.label(ndimage.gaussian_filter(rng.normal(size=shape), blur) > 0.15 / blur**1.5)[0]
    return expand_labels(pieces, 1) % 41 * 7


@pytest.mark.parametrize("blur", [0.8, 2])
def test_planes_agree_with_regionprops(wrap, blur):
    objects = blobs((90, 110), blur)
    objects[0, 0], objects[5, 3:9], objects[range(40, 46), range(6)] = 1000, 1001, 1002
    image = np.random.default_rng(1).normal(1e6, 1, objects.shape)
    table = measure_objects(wrap(objects), wrap(image), spacing=(0.5, 0.5))
    names = NAMES | {name: name for name in ("area", "perimeter", "eccentricity")}
    expected = regionprops_table(objects, image, names.values(), spacing=(0.5, 0.5))
    for ours, theirs in names.items():
        assert np.allclose(table[ours], expected[theirs], rtol=1e-9, atol=1e-6), ours
    assert np.allclose(table["sum_intensity"], ndimage.sum_labels(image, objects, table["label"]))
    assert np.allclose(table["net_intensity"], table["mean_intensity"] - np.median(image[objects == 0]))


@pytest.mark.parametrize("blur", [0.8, 1.5])
def test_volumes_agree_with_regionprops_and_marching_cubes(wrap, blur):
    objects, spacing = blobs((14, 30, 33), blur), (2, 0.5, 0.7)
    image = np.random.default_rng(1).integers(0, 60000, objects.shape).astype(">u2")
    table = measure_objects(wrap(objects), wrap(image), spacing=spacing)
    expected = regionprops_table(objects, image.astype(float), NAMES.values(), spacing=spacing)
    for ours, theirs in NAMES.items():
        assert np.allclose(table[ours], expected[theirs]), ours
    meshes = [marching_cubes(np.pad(objects == k, 1), 0.5, spacing=spacing)[:2] for k in table["label"]]
    assert np.allclose(table["surface"], [mesh_surface_area(*mesh) for mesh in meshes], rtol=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_hulls_of_smooth_and_of_scattered_solids(seed):
    rng = np.random.default_rng(seed)
    places = np.moveaxis(np.indices((25, 25, 25)), 0, -1) - rng.uniform(11, 13, 3)
    objects = (np.linalg.norm(places @ rng.normal(size=(3, 3)), axis=-1) < 9).astype(int)
    objects[tuple(rng.integers(0, 25, (3, 24)))] = 2 + np.arange(24) % 3
    expected = regionprops_table(objects, properties=["solidity"])["solidity"]
    assert np.allclose(measure_objects(objects)["solidity"], expected, rtol=1e-12)


@pytest.mark.parametrize("dtype", ["bool", "uint8", ">i2", "float32", "float64"])
def test_medians_leave_out_what_is_not_finite(wrap, dtype):
    objects, random = blobs((90, 110), 2), np.random.default_rng(2)
    image = (random.poisson(2, (2, 90, 110)) * random.choice([1, 1.3], 110)).astype(dtype)
    if image.dtype.kind == "f":
        image[0, ::3], image[0, 1, ::2], image[1, objects == 7] = np.nan, np.inf, np.nan
    table = measure_objects(wrap(objects), wrap(image), axes="CYX")
    for number, channel in enumerate(image.astype(float)):
        own = [channel[(objects == label) & np.isfinite(channel)] for label in table["label"]]
        expected = [np.median(values) if values.size else np.nan for values in own]
        np.testing.assert_array_equal(table[f"median_intensity_{number}"], expected)


def test_a_large_object_in_tiles_has_nearly_its_exact_median(monkeypatch):
    monkeypatch.setattr(tiles, "TILE_PIXELS", 512**2)
    image = np.random.default_rng(0).lognormal(0, 1, (600, 700)) + np.arange(700) / 100
    table = measure_objects(da.ones(image.shape, dtype=int), image, shape=False)
    assert np.mean(image < table["median_intensity"]) == pytest.approx(0.5, abs=1e-4)


def test_tiles_change_no_shape(wrap):
    for objects, spacing in (blobs((90, 110), 2), (2, 3)), (blobs((14, 30, 33), 1.5), (2, 0.5, 0.7)):
        whole, tiled = (measure_objects(each, spacing=spacing) for each in (objects, wrap(objects)))
        assert all(np.allclose(whole[name], tiled[name]) for name in whole)


def test_only_the_table_grows_with_a_lazy_frame(monkeypatch):
    monkeypatch.setattr(tiles, "TILE_PIXELS", 256**2)
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    y, x = np.ogrid[:1024, :1024]
    dots = da.from_array((y % 4 == 1) & (x % 4 == 1), chunks=256)
    objects = tiles.materialised((dots * (y * 1024 + x).astype(np.int32))[None])[0]
    measure_objects(objects[:300, :300])
    tracemalloc.start()
    try:
        table = measure_objects(objects)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(table["label"]) == 256**2 and peak < 1.8 * sum(column.nbytes for column in table.values())


def test_a_lazy_frame_without_objects_has_the_same_columns(wrap):
    blank = np.zeros((90, 110), int)
    table = measure_objects(wrap(blank), wrap(blank), ring=2)
    assert list(table) == list(measure_objects([[1, 0], [0, 0]], np.eye(2), ring=2))
    assert not any(map(len, table.values()))


def test_a_plane_is_measured_alike_however_it_lies():
    objects = blobs((40, 50), 2)
    flat = measure_objects(objects, spacing=(2, 3))
    upright = measure_objects(objects[:, None], axes="ZYX", spacing=(2, 9, 3))
    for name in ("area", "perimeter", "solidity", "axis_major_length", "centroid_x"):
        assert np.allclose(flat[name], upright[name])
    box = measure_objects(np.pad(np.ones((5, 8), int), 1), spacing=(2, 3))
    assert box["perimeter"][0] == pytest.approx(2 * (4 * 2 + 7 * 3))


def test_columns_carry_names_times_and_units():
    objects, image = np.ones((2, 4, 5), int), np.ones((2, 2, 4, 5))
    image[1, 1, 0] = np.nan
    image[0, 0] = np.inf
    table = measure_objects(objects, image, axes="TCYX", channel_names=["DAPI", "GFP"], times=[0, 2.5])
    assert table["time"].tolist() == [0, 2.5] and table["sum_intensity_GFP"].tolist() == [20, 15]
    assert np.isnan(table["max_intensity_DAPI"][0]) and np.isnan(table["net_intensity_GFP"]).all()
    objects = blobs((20, 20, 20), 1.5)
    small, large = (measure_objects(objects, ring=1, spacing=[step] * 3) for step in (1, 2))
    for name in small:
        assert np.allclose(large[name], small[name] * 2 ** length_power(name)), name


def cells():
    """Nuclei, whole cells of which two touch, and channels of DNA, cytoplasm and spots."""
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:100, :150]
    away = np.array([np.hypot(y - v, x - u) for v, u in [(30, 30), (30, 68), (65, 115)]])
    nuclei, whole = ((away.argmin(0) + 1) * (away.min(0) < radius) for radius in (9, 21))
    places = [(28, 27), (33, 33), (30, 15), (65, 115), (88, 20)]
    foci = sum(300 * np.exp(-((y - v) ** 2 + (x - u) ** 2) / 3.5) for v, u in places)
    clean = np.stack([400 * (nuclei > 0), 100 * (whole > 0) + 500 * (nuclei == 1), foci + 80 * (nuclei > 0)])
    return nuclei, whole, rng.poisson(clean + 20).astype(np.uint16)


def test_rings_cells_and_spots(wrap):
    nuclei, whole, image = cells()
    options = {"axes": "CYX", "channel_names": ["DNA", "actin", "foci"], "ring": 3}
    table = measure_objects(wrap(nuclei), wrap(image), cell_channel="actin", spot_channel=2, **options)
    assert np.allclose(table["cell_area"], np.bincount(whole.ravel())[1:], rtol=0.05)
    rings = expand_labels(nuclei, 3) * (nuclei == 0)
    assert np.allclose(table["ring_mean_intensity_actin"], ndimage.mean(image[1], rings, [1, 2, 3]))
    assert np.allclose(table["net_intensity_actin"], [600, 100, 100], atol=4)
    counts = {"spots": [2, 0, 1], "ring_spots": [0, 0, 0], "cell_spots": [3, 0, 1]}
    assert {name: table[name].tolist() for name in counts} == counts
    spots, grown = find_spots(wrap(image[2])), grow_objects(wrap(nuclei), wrap(image[1]))
    again = measure_objects(wrap(nuclei), wrap(image), cells=grown, spots=spots, **options)
    assert spots.max() == 5 and all(np.allclose(again[name], table[name]) for name in table)


@pytest.mark.parametrize("level", [7, np.nan])
def test_without_a_stain_cells_are_their_nuclei(level):
    nuclei = cells()[0]
    assert np.array_equal(grow_objects(nuclei, np.full(nuclei.shape, level)), nuclei)


def test_a_stack_of_two_planes_has_spots():
    y, x = np.ogrid[:60, :60]
    spots = np.array([np.exp(-((y - v) ** 2 + (x - u) ** 2) / 3.5) for v, u in [(15, 20), (40, 45)]])
    image = np.random.default_rng(0).poisson(20 + 400 * spots + 100 * spots[::-1])
    assert np.argwhere(find_spots(image, axes="ZYX")).tolist() == [[0, 15, 20], [1, 40, 45]]


def test_noise_edges_and_lines_are_not_spots():
    rng = np.random.default_rng(0)
    clean = np.full((300, 300), 5.0)
    clean[50:150, 60:170], clean[220] = 900, 400
    assert not find_spots(rng.poisson(ndimage.gaussian_filter(clean, 1.5))).any()
    assert not find_spots(np.full((9, 20, 20), 7)).any()


@pytest.mark.parametrize(("radius", "gap"), [(6, 40), (12, 24), (25, 50)])
def test_the_objects_class_is_found_sparse_or_crowded(radius, gap):
    centres = np.ones((400, 400), bool)
    jitter = np.random.default_rng(0).integers(-2, 3, (2, 400, 400))[:, 9:390:gap, 9:390:gap]
    centres[tuple(np.mgrid[9:390:gap, 9:390:gap] + jitter)] = False
    discs = ndimage.distance_transform_edt(centres) < radius
    assert object_class(1 + discs) == 2 and object_class(3 - 2 * discs) == 1
    series = np.stack([np.full(discs.shape, 2)] * 20 + [np.pad(2 - discs[9:-9, 9:-9], 9)])
    assert object_class(da.from_array(series), axes="TYX") == 1 and object_class(series[0]) is None


def test_a_tissue_with_round_holes_is_the_object():
    y, x = np.mgrid[:200, :200]
    tissue = (np.hypot(y - 100, x - 100) < 90) & (np.hypot(y % 20 - 10, x % 20 - 10) > 6)
    assert object_class(2 - tissue) == 1 and object_class(1 + tissue) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"channel_names": ["a", "a"]}, "2 different names"),
        ({"channel_names": ["DNA", "GFP"], "spot_channel": "GPF"}, "Choose from: DNA, GFP"),
        ({"cell_channel": 0, "cells": np.ones((4, 5), int)}, "not both"),
        ({"cells": np.ones((5, 4), int)}, "cells has shape"),
        ({"spots": np.ones((4, 5), bool)}, "is a mask"),
        ({"times": [0, 1]}, "times needs"),
        ({"ring": -1}, "ring must be"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        measure_objects(np.ones((4, 5), int), np.ones((2, 4, 5)), axes="CYX", **options)


@pytest.fixture
def row_of_cells():
    """Four nuclei of 4 pixels, each in a cell of 36."""
    nuclei = np.kron([[1, 2, 3, 4]], np.pad(np.ones((2, 2), int), 3))
    return nuclei, np.kron([[1, 2, 3, 4]], np.pad(np.ones((6, 6), int), 1))


@pytest.mark.parametrize("numbers", [[1, 2, 4, 3], [1, 1, 1, 1], [11, 12, 13, 14]])
def test_cells_that_are_numbered_otherwise_are_refused(row_of_cells, numbers):
    nuclei, cells = row_of_cells
    with pytest.raises(ValueError, match="must have its object's number"):
        measure_objects(nuclei, cells=np.take([0, *numbers], cells))


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_a_cell_includes_its_object_and_no_object_is_background(row_of_cells, wrap):
    nuclei, cells = row_of_cells
    image = np.where(nuclei, 100.0, np.where(cells, 50, np.nan))
    image[0, 0] = 10
    cytoplasm = np.take([0, 1, 1, 3, 0], cells) * ~np.isin(nuclei, [1, 3])  # 2 shares a cell, and 4 has none.
    image[(cells == 4) & (nuclei == 0)] = np.nan
    table = measure_objects(wrap(nuclei), wrap(image), cells=wrap(cytoplasm))
    assert table["cell_area"].tolist() == [72, 0, 36, 0] and table["net_intensity"].tolist() == [90] * 4
    assert np.isnan(table["cell_mean_intensity"]).tolist() == [False, True, False, True]


def test_a_mask_of_spots_is_not_one_spot(row_of_cells):
    nuclei, cells = row_of_cells
    with pytest.raises(ValueError, match="is a mask"):
        measure_objects(cells, spots=np.uint8(255) * (nuclei > 0))
    assert measure_objects(cells, spots=nuclei * (nuclei == 2))["spots"].tolist() == [0, 1, 0, 0]


def test_a_number_that_is_also_another_channels_name_is_asked_about(row_of_cells):
    nuclei, cells = row_of_cells
    given = {"objects": nuclei, "image": np.stack([nuclei, cells]), "axes": "CYX"}
    with pytest.raises(ValueError, match="give the name as text, '2' or '1'"):
        measure_objects(**given, channel_names=["1", "2"], spot_channel=1)
    assert "spots" in measure_objects(**given, channel_names=[405, 488], spot_channel=488)
