import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

from napari_fcm.engine import evaluate, split_objects
from napari_fcm.engine.analysis.objects.distance import distance_map


def balls(shape, centres, radii, spacing=1):
    """Each ball's number, with overlaps going to the nearer surface."""
    points = np.stack(np.indices(shape), axis=-1) * spacing
    depth = np.array([r - np.linalg.norm(points - c, axis=-1) for c, r in zip(centres, radii, strict=True)])
    return np.where(depth.max(axis=0) > 0, depth.argmax(axis=0) + 1, 0)


def assert_found(objects, truth, dice=0.93):
    assert objects.dtype == np.int32 and np.unique(objects).tolist() == np.unique(truth).tolist()
    assert evaluate(objects, truth)["dice"].min() > dice


@pytest.mark.parametrize("shape", [(1, 1, 9), (1, 40, 1), (1, 300, 280), (9, 14, 11), (2, 2, 2)])
@pytest.mark.parametrize("density", [0.5, 0.99])
def test_distance_map_is_exact(shape, density):
    mask = np.random.default_rng(0).random(shape) < density
    mask.flat[1] = False
    steps = (3.3, 1.0, 1.4)
    assert np.allclose(distance_map(mask, steps), ndimage.distance_transform_edt(mask, steps), rtol=1e-5)


@pytest.mark.parametrize("r", [5, 15, 70])
def test_sizes_itself(r):
    truth = balls((5 * r, 8 * r), r * np.array([(1.5, 1.5), (1.5, 3.2), (2.9, 4.2), (3.5, 6.7)]), [r] * 4)
    assert_found(split_objects(truth > 0), truth, 0.85)


@pytest.mark.parametrize("r", [10, 15, 70])
def test_the_middle_of_a_cluster_is_no_object(r):
    truth = balls((5 * r, 5 * r), r * np.array([(1.5, 1.5), (1.5, 3.2), (3, 2.35)]), [r] * 3)
    assert_found(split_objects(truth > 0), truth, 0.9)


def test_a_surrounded_object_is_one():
    ring = [(50 + 28 * np.sin(a), 50 + 28 * np.cos(a)) for a in np.arange(6) * np.pi / 3]
    truth = balls((100, 100), [(50, 50), *ring], [14.5] * 7)
    assert_found(split_objects(truth > 0), truth, 0.9)


def test_small_objects_beside_a_giant():
    truth = balls((200, 300), [(100, 100), (100, 189), (30, 230), (30, 244), (150, 260)], [80, 12, 8, 8, 4])
    assert_found(split_objects(truth > 0), truth, 0.85)


@pytest.mark.parametrize("spacing", [(1, 1, 1), (4, 1, 1), (1, 1, 3)])
@pytest.mark.parametrize("unit", [1, 1e-7])
def test_volumes_respect_spacing(spacing, unit):
    shape = np.array([60, 60, 60]) // spacing
    truth = balls(
        shape, [(16, 16, 16), (37, 16, 16), (16, 36, 20), (44, 44, 44)], [12] * 4, np.array(spacing)
    )
    assert_found(split_objects(truth > 0, spacing=np.multiply(spacing, unit)), truth, 0.9)


@pytest.mark.parametrize("degrees", range(0, 91, 9))
def test_long_objects_stay_whole(degrees):
    y, x = np.mgrid[-60:60, -60:60]
    turned = (x + 1j * y) * np.exp(1j * np.radians(degrees))
    for width in (4, 12):
        assert split_objects(np.hypot(turned.real / 3, turned.imag) < width).max() == 1
        assert (
            split_objects(np.hypot(np.maximum(abs(turned.real) - 3 * width, 0), turned.imag) < width).max()
            == 1
        )


def test_specks_and_pinholes_make_no_objects():
    truth = balls((90, 130), [(45, 40), (45, 85)], [26, 26])
    mask = (truth > 0) ^ (np.random.default_rng(0).random(truth.shape) < 0.02)
    objects = split_objects(mask)
    assert_found(objects, truth)
    assert not split_objects(mask, fill_holes=False)[~mask].any()
    assert np.array_equal(split_objects(mask, min_size=0, fill_holes=False) > 0, mask)
    assert not split_objects(mask, min_size=5000).any()


def test_nucleoli_do_not_split_a_nucleus():
    y, x = np.mgrid[-40:40, -60:60]
    mask = (np.hypot(x / 1.5, y) < 30) & (np.hypot(x, y) > 8) & (np.hypot(x - 22, y - 6) > 5)
    assert np.array_equal(split_objects(mask, fill_holes=False), mask)


def test_series_are_split_frame_by_frame():
    pair = balls((40, 60), [(20, 20), (20, 40)], [12, 12]) > 0
    series = np.stack([pair, np.zeros_like(pair), pair], axis=-1)
    seen = []
    objects = split_objects(da.from_array(series, chunks=20), axes="YXT", progress=seen.append)
    assert [np.unique(objects[..., t]).tolist() for t in range(3)] == [[0, 1, 2], [0], [0, 3, 4]]
    assert seen == sorted(seen) and seen[-1] == 1
    assert split_objects(pair, axes="YXC", neck=1).max() == 1


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 2), (7,), (2, 1, 5), (6, 7, 5), (30, 30)])
def test_odd_shapes_are_covered_exactly(shape):
    for density in (0, 0.3, 0.9, 1):
        mask = np.random.default_rng(1).random(shape) < density
        objects = split_objects(mask.astype(">u2"), min_size=0, fill_holes=False)
        assert np.array_equal(objects > 0, mask)
        assert len(np.unique(objects[mask])) == objects.max()


def test_bad_input():
    with pytest.raises(ValueError, match="labels == 2"):
        split_objects([[1, 2], [2, 2]])
    with pytest.raises(ValueError, match="neck"):
        split_objects([[1, 0]], neck=2)
    with pytest.raises(ValueError, match="spacing"):
        split_objects(np.ones((4, 4)), spacing=(1, 0))
