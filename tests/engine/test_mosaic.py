"""A fit on tiles finds what a fit on the whole image does."""

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

from napari_fcm.engine import segment
from napari_fcm.engine._arrays.geometry import Geometry
from napari_fcm.engine._run import mosaic
from napari_fcm.engine._run.lazy import blocking
from napari_fcm.engine._run.tile_statistics import tile_statistics


@pytest.fixture
def on_tiles(monkeypatch):
    """`segment` on 128 tiles of a plane, an eighth of the usual number."""

    def run(image, classes, pixels=2**17):
        with monkeypatch.context() as patch:
            patch.setattr(mosaic, "_WHOLE", 2**16)
            patch.setattr(mosaic, "_MOSAIC", pixels)
            return segment(image, classes)

    return run


def scene(shape, count, radius, height, blur=0.0, shading=0.0, seed=0):
    """Balls in noise under a vignette, with heights in standard deviations; and their centres."""
    rng, reach = np.random.default_rng(seed), radius + int(3 * blur) + 1
    image = rng.standard_normal(shape, np.float32)
    image -= shading * sum(x**2 for x in np.ix_(*(np.linspace(-0.6, 1, n) for n in shape))) / len(shape)
    ball = sum(x**2 for x in np.ogrid[(slice(-reach, reach + 1),) * len(shape)]) <= radius**2
    ball = ndimage.gaussian_filter(ball.astype(float), blur)
    centres = rng.integers(reach, np.subtract(shape, reach), (count, len(shape)))
    for centre in centres:
        image[tuple(slice(at - reach, at + reach + 1) for at in centre)] += height * ball / ball.max()
    return (1500 + 20 * image).astype(np.uint16), tuple(centres.T)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("count", "height", "shading"), [(20, 2, 0), (20, 2, 3), (2, 2.5, 10), (2, -2.5, 10)]
)
def test_faint_sparse_objects_are_found(count, height, shading, seed, on_tiles):
    image, centres = scene((1056, 1056), count, 5, height, shading=shading, seed=seed)
    objects = on_tiles(image, 2).labels == 1 + (height > 0)
    assert objects[centres].all()
    assert objects.sum() < 2 * 81 * count


@pytest.mark.parametrize(("count", "height"), [(4, 50), (100, 20), (100, 8)])
def test_beads_keep_their_area(count, height, on_tiles):
    image, _ = scene((1056, 1056), count, 2, height, blur=1.5)
    whole, tiled = segment(image, 2), on_tiles(image, 2)
    assert (tiled.labels == 2).sum() == pytest.approx((whole.labels == 2).sum(), rel=0.15)
    assert tiled.estimates["scale"] == pytest.approx(whole.estimates["scale"], rel=0.15)


@pytest.mark.parametrize("share", [0.005, 0.009, 0.012, 0.015, 0.02, 0.03])
@pytest.mark.parametrize(("radius", "height", "blur"), [(2, 20, 1.5), (2, 6, 1.5), (5, 2, 0)])
def test_at_no_density_of_objects_is_the_noise_divided(radius, height, blur, share):
    image, _ = scene((700, 700), round(share * 700**2 / np.pi / (radius + blur) ** 2), radius, height, blur)
    assert share / 4 < np.mean(segment(image, 2).labels == 2) < 2 * share


def test_a_steep_light_is_not_taken_for_objects_in_a_volume(on_tiles):
    image, centres = scene((64, 160, 160), 6, 3, 3, shading=10)
    objects = on_tiles(image, 2, 2**19).labels == 2
    assert objects[centres].all()
    assert objects.sum() < 2 * 123 * 6


def test_fill_and_noise_are_those_of_the_whole_image(on_tiles):
    clean = scene((1056, 1056), 60, 10, 300)[0] // 200 * 200 - 1200.0
    image = np.random.default_rng(0).poisson(np.minimum(clean, 1200) * (1 + (clean > 1200)) ** 2)
    y, x = np.ogrid[-1:1:1056j, -1:1:1056j]
    image = np.where(x * x + y * y < 0.9, image + 600, 0)
    whole, tiled = segment(image, 2), on_tiles(image, 2)
    assert tiled.estimates["fill"] == whole.estimates["fill"] == 0
    assert tiled.estimates["noise_sigma"] == pytest.approx(whole.estimates["noise_sigma"], rel=0.05)


def test_a_scale_beyond_a_tile_is_still_found(on_tiles):
    rng = np.random.default_rng(0)
    smooth = ndimage.zoom(ndimage.gaussian_filter(rng.standard_normal((8, 16, 16)), 2), 10, order=1)
    image = np.digitize(smooth, np.quantile(smooth, [0.3, 0.7])) + rng.normal(0, 0.2, smooth.shape)
    whole, tiled = segment(image, 3), on_tiles(image, 3, 2**19)
    assert tiled.estimates["scale"] == pytest.approx(whole.estimates["scale"], rel=0.2)


def test_the_search_does_not_depend_on_the_chunking(on_tiles, monkeypatch):
    monkeypatch.setattr(blocking, "_BLOCK_BYTES", (2**10, 2**28))
    image, _ = scene((530, 611), 5, 5, 3, shading=10)
    np.testing.assert_array_equal(on_tiles(da.from_array(image, 100), 2).centers, on_tiles(image, 2).centers)


@pytest.mark.parametrize("dtype", [np.uint8, ">u2", np.float32, bool])
@pytest.mark.parametrize(
    ("shape", "spacing", "tile", "cell"),
    [
        ((1, 66, 75), (1, 1, 1), (1, 32, 32), (1, 4, 4)),
        ((21, 18, 39), (1, 1, 1), (16, 16, 16), (4, 4, 4)),
        ((3, 40, 33), (5, 1, 1), (3, 16, 16), (1, 4, 4)),
    ],
)
def test_contrast_is_that_of_the_most_unusual_cell(shape, spacing, tile, cell, dtype):
    rng = np.random.default_rng(0)
    image, mask = rng.integers(0, 2 if dtype is bool else 256, (2, *shape)), rng.random(shape) > 0.01
    found = tile_statistics(image.astype(dtype), mask, Geometry(shape, spacing), True)[-2:]
    for channel, *index in np.ndindex(found.shape):
        box = tuple(slice(i * n, (i + 1) * n) for i, n in zip(index, tile, strict=True))
        values, cells = np.where(mask, image[channel], np.nan)[box], []
        for place in np.ndindex(*np.floor_divide(values.shape, cell)):
            own = values[tuple(slice(i * n, (i + 1) * n) for i, n in zip(place, cell, strict=True))]
            cells += [np.sort(own, axis=None)] * bool(np.isfinite(own).all())
        mean = np.mean(cells or 0)
        expected = max((max(c[:-1].mean() - mean, mean - c[1:].mean()) for c in cells), default=0)
        assert found[channel, *index] == pytest.approx(expected, abs=1e-3)
