"""Cells from a membrane stain, with and without nuclei."""

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage, spatial
from skimage.segmentation import find_boundaries

from napari_fcm.batch import analyse
from napari_fcm.engine import Image, SegmentationWarning, find_cells, grow_objects, measure_objects
from napari_fcm.io import Settings

WIDTH = 28


def tissue(seed=0, shape=(168, 168), spacing=(1, 1), noise=0.1, gaps=0.0, shading=1, margin=0):
    """The stain, the cells and their nuclei. The cells within `margin` of the sides are missing."""
    rng, extent = np.random.default_rng(seed), np.multiply(shape, spacing)
    centres = np.mgrid[tuple(slice(WIDTH / 2, n, WIDTH) for n in extent)].reshape(len(shape), -1).T
    present = ((centres > margin) & (centres < extent - margin))[:, -2:].all(axis=1)
    centres += rng.uniform(-5, 5, centres.shape)
    distance, nearest = spatial.KDTree(centres).query(np.moveaxis(np.indices(shape), 0, -1) * spacing)
    cells = (np.cumsum(present) * present)[nearest]
    holes = ndimage.gaussian_filter(rng.normal(size=shape), 2)
    lines = find_boundaries(cells) & (holes >= np.quantile(holes, gaps))
    stain = ndimage.gaussian_filter(1.0 * lines, 1 / np.array(spacing)) * np.geomspace(1, shading, shape[-1])
    return rng.normal(3 + stain, noise), cells, cells * (distance < 6)


def assert_same_cells(found, cells, least=0.8):
    """Each cell is found once, and shares over `least` of their union."""
    overlap = np.zeros((cells.max() + 1, found.max() + 1))
    np.add.at(overlap, (cells, found), 1)
    shares = (overlap / (overlap.sum(1)[:, None] + overlap.sum(0) - overlap).clip(1))[1:, 1:]
    assert len(np.unique(found[found > 0])) == cells.max() and shares.max(axis=1).min() > least


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "fault",
    [
        {},
        {"noise": 0},
        {"noise": 0.3},
        {"shading": 10},
        {"margin": WIDTH},
        {"shape": (56, 84, 84), "spacing": (1, 1, 1)},
        {"shape": (19, 84, 84), "spacing": (3, 1, 1)},
    ],
    ids=str,
)
def test_every_cell_is_found_with_and_without_nuclei(seed, fault):
    stain, cells, nuclei = tissue(seed, **fault)
    spacing = fault.get("spacing")
    assert_same_cells(find_cells(stain, spacing=spacing), cells)
    grown = grow_objects(nuclei, stain, stain="membrane", spacing=spacing)
    assert_same_cells(grown, cells)
    np.testing.assert_array_equal(grown[nuclei > 0], nuclei[nuclei > 0])


@pytest.mark.parametrize("fault", [{"noise": 0.45}, {"gaps": 0.15}], ids=str)
def test_a_poor_stain_loses_few_cells_and_with_nuclei_none(fault):
    scenes = [tissue(seed, **fault) for seed in range(3)]
    assert np.mean([find_cells(stain).max() for stain, _, _ in scenes]) == pytest.approx(36, abs=2)
    for stain, cells, nuclei in scenes:
        assert_same_cells(grow_objects(nuclei, stain, stain="membrane"), cells, 0.7)


def test_a_cell_without_a_nucleus_is_not_given_to_its_neighbours():
    stain, cells, nuclei = tissue()
    grown = grow_objects(nuclei * (nuclei != 15), -stain, stain="dark membrane")
    assert np.mean(grown[cells == 15] == 0) > 0.9


def test_nuclei_part_two_cells_that_no_membrane_parts():
    stain, cells, nuclei = tissue()
    stain[ndimage.binary_erosion(np.isin(cells, (15, 16)), iterations=3)] = 3
    assert_same_cells(grow_objects(nuclei, stain, stain="membrane"), cells, 0.7)


def test_neither_units_nor_storage_nor_side_matter():
    stain = tissue()[0].round(2)
    expected = find_cells(stain)
    np.testing.assert_array_equal(find_cells(da.from_array(stain, 50)), expected)
    for image, side in [(1e-9 * stain, "bright"), ((60000 - 100 * stain).round().astype(np.uint16), "dark")]:
        assert_same_cells(find_cells(image, side), expected, 0.98)
    series = find_cells(np.stack([stain, stain]), axes="TYX")
    np.testing.assert_array_equal(series[1], expected + 36)


def test_nothing_outside_the_mask_is_read():
    stain, cells, _ = tissue()
    inside = np.broadcast_to(np.arange(168) < 98, stain.shape)
    found = find_cells(np.where(inside, stain, 1e6), mask=inside)
    np.testing.assert_array_equal(found, find_cells(np.where(inside, stain, np.nan)))
    assert_same_cells(found, np.unique(cells * inside, return_inverse=True)[1].reshape(cells.shape), 0.6)


@pytest.mark.parametrize("kind", ["constant", "noise", "few photons", "dark membranes"])
def test_an_image_without_bright_membranes_has_no_cells(kind):
    rng, (stain, _, nuclei) = np.random.default_rng(0), tissue()
    empty = {
        "constant": np.ones(stain.shape),
        "noise": rng.normal(size=stain.shape),
        "few photons": rng.poisson(0.05, stain.shape),
        "dark membranes": -stain,
    }[kind]
    with pytest.warns(SegmentationWarning, match="no bright membranes were seen"):
        assert not find_cells(empty).any()
    np.testing.assert_array_equal(grow_objects(nuclei, empty, stain="membrane"), nuclei)


def test_settings_give_the_same_cells():
    stain, _, nuclei = tissue(margin=WIDTH)
    dapi = np.random.default_rng(0).normal(nuclei > 0, 0.05)
    image = Image(np.stack([dapi, stain]), "CYX", channel_names=["DAPI", "CAAX"])
    alone = analyse(image, Settings(channels=["CAAX"], objects={"membranes": "bright"}))
    np.testing.assert_array_equal(alone.objects, find_cells(stain))
    options = {"cell_channel": "CAAX", "cell_stain": "membrane"}
    seeded = analyse(image, Settings(channels=["DAPI"], objects={}, measurements=options))
    expected = measure_objects(grow_objects(seeded.objects, stain, stain="membrane"))["area"]
    np.testing.assert_array_equal(seeded.tables["objects"]["cell_area"], expected)
    assert len(expected) == 16
    with pytest.raises(ValueError, match="either a class or the cells"):
        analyse(image, Settings(channels=["CAAX"], objects={"membranes": "bright", "classes": [2]}))
