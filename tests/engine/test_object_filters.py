"""Filters, masks and borders: what stays is measured as if nothing had been removed."""

import shutil
import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from scipy import ndimage

from napari_fcm.batch import analyse, find_objects, object_table
from napari_fcm.batch.steps import object_vote
from napari_fcm.batch.tables import removed_in_words
from napari_fcm.engine import (
    Image,
    SegmentationWarning,
    filter_objects,
    find_spots,
    grow_objects,
    measure_objects,
    split_objects,
    vote_object_class,
)
from napari_fcm.engine.analysis import tiles
from napari_fcm.engine.temporary import in_temporary_folder
from napari_fcm.io import Settings

SHAPE = (160, 200)
MEASURED = {"ring": 12, "cell_channel": "1", "spot_channel": "2"}


@pytest.fixture(params=["whole", "tiled"])
def wrap(request, monkeypatch):
    if request.param == "whole":
        return np.asarray
    monkeypatch.setattr(tiles, "TILE_PIXELS", 128**2)
    return lambda array: da.from_array(array, chunks=70)


def discs(centres, radii, shape=SHAPE):
    grid = np.moveaxis(np.indices(shape), 0, -1)
    each = zip(centres, np.broadcast_to(radii, len(centres)), strict=True)
    return np.any([np.linalg.norm(grid - centre, axis=-1) <= radius for centre, radius in each], axis=0)


def camera(clean, seed=0):
    return ndimage.gaussian_filter(1.0 * clean, 0.8) + np.random.default_rng(seed).normal(0, 8, clean.shape)


def field():
    """Three rows of cells: cut at the nucleus, beside those, small, large, and cut at the cytoplasm."""
    centres = [(y, x) for y in (30, 80, 130) for x in (4, 44, 90, 135, 185)]
    nuclei, cells = discs(centres, [9, 9, 6, 13, 9] * 3), discs(centres, 22)
    nuclei[55, 110] = nuclei[30, 60] = True
    gfp = np.where(cells, np.where(np.arange(200) < 24, 1500, 300), 100)
    return 1 + nuclei, np.stack([camera(100 + 900 * nuclei), camera(100 + 500 * cells, 1), camera(gfp, 2)])


def found_in(labels, image, mask=None, to_edit=False, **filters):
    record = Image(image, "CYX", mask=mask)
    settings = Settings(channels=[0], objects=filters, measurements=MEASURED)
    return find_objects(record, labels, settings, to_edit=to_edit), record, settings


@pytest.mark.parametrize(
    ("filters", "columns", "removed"),
    [
        ({"exclude_border": True}, (1, 2, 3), "2 as specks, 6 at the border"),
        ({"min_size": 200}, (0, 1, 3, 4), "5 as too small"),
        ({"max_size": 400, "exclude_border": True}, (1, 2), "2 as specks, 3 as too large, 6 at the border"),
    ],
)
def test_no_filter_changes_an_object_that_stays(wrap, filters, columns, removed):
    labels, image = map(wrap, field())
    every, some = found_in(labels, image)[0], found_in(labels, image, **filters)[0]
    stays = np.isin(np.rint(every.table["centroid_x"] / 45), columns)
    assert removed_in_words(some.removed) == removed and not some.warnings
    for name in every.table.keys() - {"label"}:
        assert np.array_equal(some.table[name], every.table[name][stays]), name
    assert some.table["cell_mean_intensity_2"][some.table["centroid_x"] > 24].max() < 330
    again = measure_objects(some.labels)
    assert all(np.array_equal(again[name], some.table[name]) for name in ("label", "centroid_x", "pixels"))


def test_objects_are_measured_again_with_their_removed_neighbours():
    found, record, settings = found_in(*field(), to_edit=True, exclude_border=True)
    assert np.array_equal(np.unique(found.regions["cells"]), np.arange(10))
    for regions in {}, found.regions:
        table = object_table(
            record, found.labels, settings, regions=regions, removed_labels=found.removed_labels
        )
        assert all(np.array_equal(table[name], column) for name, column in found.table.items())


def test_nothing_is_read_outside_the_mask(wrap):
    labels, image = field()
    mask = np.broadcast_to(np.arange(200) < 100, SHAPE) & ~discs([(130, 44)], 2)
    image[2, 29:32, 92:95] += 900
    other = np.where(mask, image, np.random.default_rng(0).uniform(0, 5000, image.shape))
    one, two = (found_in(wrap(labels * mask), wrap(each), wrap(mask))[0] for each in (image, other))
    assert all(np.array_equal(column, two.table[name]) for name, column in one.table.items())
    assert not np.asarray(one.labels)[~mask].any() and one.table["spots"].sum() == 1
    assert not np.asarray(grow_objects(one.labels, distance=30, mask=wrap(mask)))[~mask].any()
    x, y = one.table["centroid_x"].round(), one.table["centroid_y"].round()
    assert np.array_equal(one.table["on_border"], (x < 10) | ((x == 44) & (y == 130)))
    assert np.array_equal(one.table["cell_on_border"], one.table["on_border"] | (x == 90))
    assert np.allclose(one.table["net_intensity_2"][x == 44], 200, atol=8)


def test_an_object_that_the_mask_cuts_is_on_the_border(wrap):
    nuclei, mask = discs([(40, 40), (40, 127), (120, 100)], 12), np.indices(SHAPE)[1] < 128
    objects = np.asarray(split_objects(wrap(nuclei), within=wrap(mask), exclude_border=True))
    assert objects.max() == 2 and not objects[40, 120]
    series = measure_objects(np.stack([split_objects(nuclei)] * 2), mask=mask, axes="TYX")
    assert series["on_border"].tolist() == [False, True, False] * 2


def test_a_thin_stack_keeps_its_objects_if_the_border_is_in_the_plane():
    stack = np.stack([discs([(40, 0), (40, 60), (100, 100)], 12)] * 5)
    with pytest.warns(SegmentationWarning, match=r"every object \(3 at the border\): give border_axes YX"):
        assert not split_objects(stack, exclude_border=True).any()
    assert split_objects(stack, exclude_border=True, border_axes="YX").max() == 2
    objects = split_objects(stack)
    kept = filter_objects(objects, measure_objects(objects, border_axes="YX"), exclude_border=True)
    assert kept.objects.max() == 2 and kept.removed["border"].tolist() == [1]
    upright = measure_objects(objects[:, 40:41], axes="ZYX", border_axes="YX")
    assert upright["on_border"].tolist() == [True, False]


def test_each_frame_has_its_own_counts():
    frames = np.stack([discs([(40, 60), (100, 100)], radius) for radius in (8, 15)])
    settings = Settings({"method": "fcm"}, objects={"min_size": 300})
    analysis = analyse(Image(100.0 * frames, "TYX"), settings)
    images = analysis.tables["images"]
    assert images["objects"].tolist() == [0, 2] and images["removed_min_size"].tolist() == [2, 0]
    assert analysis.warnings == ["the filters removed every object in 1 of 2 frames (2 as too small)"]


@pytest.mark.parametrize("peak", [200, 800, 20000])
def test_saturated_spots_are_counted(wrap, peak):
    centres = [(y, x + 0.3) for y in (30, 80, 127) for x in (30, 50, 128)]
    y, x = np.indices(SHAPE)
    clean = 30 + sum(peak * np.exp(-((y - v) ** 2 + (x - u) ** 2) / (2 * 1.8**2)) for v, u in centres)
    clean[discs([(40, 170)], 15) | (abs(x - 0.4 * y - 50) < 1.5)] = 900  # Saturated too, but no spots.
    image = np.random.default_rng(0).poisson(clean).clip(0, 255).astype(np.uint8)
    spots = np.argwhere(np.asarray(find_spots(wrap(image))))
    spots = spots[(spots[:, 0] > 3) & (spots[:, 0] < 156)]  # A line that ends does look like a spot.
    assert len(spots) == 9 and np.linalg.norm(spots[:, None] - centres, axis=-1).min(axis=0).max() < 1.5


@pytest.mark.parametrize("offset", [0, -1, -2, -3])
@pytest.mark.parametrize("shape", [(300, 300), (10, 90, 90)])
def test_a_blank_channel_clipped_at_zero_has_no_spots(offset, shape):
    rng = np.random.default_rng(0)
    noise = rng.normal(3 * offset, 3, shape)
    assert not find_spots(noise.clip(0).round()).any()
    assert not find_spots(rng.poisson(4.0**offset, shape)).any()
    distance = np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - np.array(shape) // 2, axis=-1)
    assert find_spots((noise + 40 * np.exp(-(distance**2) / 3.5)).clip(0).round()).max() == 1


def well(radius):
    """Cells on a hexagonal grid. A radius of 26 covers 90% of it."""
    centres = [(y, x + 26 * (y % 2)) for y in range(0, 300, 45) for x in range(0, 300, 52)]
    return discs(centres, radius, (256, 256))


def test_confluent_cells_are_the_objects_but_less_clearly():
    votes = [vote_object_class(1 + well(radius)) for radius in (20, 26)]
    assert [vote.object_class for vote in votes] == [2, 2] and 1 > votes[0].clarity > votes[1].clarity > 0
    assert [vote_object_class(2 - well(radius)).object_class for radius in (20, 26)] == [1, 1]
    assert vote_object_class(1 + well(28)).clarity < 0.5 * votes[0].clarity


def test_the_experiment_overrules_an_image_but_not_the_user():
    labels, record = 1 + 2 * well(20), Image(None, "YX")

    def classes(settings, decided, labels=labels):
        return find_objects(record, labels, settings, object_class=decided).classes

    plain, hinted = Settings(objects={}), Settings({"find": "dark"}, objects={})
    assert [classes(plain, decided) for decided in (None, 1, 2, 3)] == [[3], [1], [3], [3]]
    assert classes(hinted, 3) == [1] and object_vote(record, labels, hinted) == (1, 1.0)
    assert classes(Settings(objects={"classes": [3]}), 1) == [3]
    assert classes(plain, 1, np.ones_like(labels)) == []


def test_a_later_run_removes_only_the_temporary_folders_of_a_killed_one(tmp_path):
    script = (
        "import os, sys, dask, zarr; from napari_fcm.engine.temporary import in_temporary_folder;"
        "dask.config.set({'temporary-directory': sys.argv[1]});"
        "array = in_temporary_folder(lambda path: zarr.create_array(path, shape=4, dtype='u1')); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    (killed,) = tmp_path.iterdir()
    theirs = {shutil.copytree(killed, tmp_path / "napari-fcm-copy"), tmp_path / "napari-fcm-results"}
    (tmp_path / "napari-fcm-results/data").mkdir(parents=True)
    with dask.config.set({"temporary-directory": str(tmp_path)}):
        stores = [in_temporary_folder(zarr.storage.LocalStore) for _ in range(2)]
    assert set(tmp_path.iterdir()) == theirs | {store.root.parent for store in stores}
    del stores
    assert set(tmp_path.iterdir()) == theirs


def test_the_settings_diameter_reaches_the_objects():
    labels = 1 + discs([(80, 60), (80, 150), (10, 20), (10, 110)], [45, 40, 4, 4])
    hints = [{}, {"diameter": 4.0}]
    record = Image(None, "YX", (0.5, 0.5))
    assert [find_objects(record, labels, Settings(hint, objects={})).labels.max() for hint in hints] == [2, 4]
