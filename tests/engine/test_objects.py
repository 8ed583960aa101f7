import gc
import threading

import dask
import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

from napari_fcm.engine import SegmentationWarning, evaluate, measure_objects, segment, split_objects
from napari_fcm.engine.analysis import tiles
from napari_fcm.engine.analysis.frames import Frames
from napari_fcm.engine.analysis.objects import seams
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
    with pytest.warns(SegmentationWarning, match="the filters removed every object"):
        assert not split_objects(mask, min_size=5000).any()


def test_nucleoli_do_not_split_a_nucleus():
    y, x = np.mgrid[-40:40, -60:60]
    mask = (np.hypot(x / 1.5, y) < 30) & (np.hypot(x, y) > 8) & (np.hypot(x - 22, y - 6) > 5)
    assert np.array_equal(split_objects(mask, fill_holes=False), mask)


def test_series_are_split_frame_by_frame():
    pair = balls((40, 60), [(20, 20), (20, 40)], [12, 12]) > 0
    series = np.stack([pair, np.zeros_like(pair), pair], axis=-1)
    seen = []
    objects = split_objects(da.from_array(series, chunks=20), axes="YXT", progress=seen.append).compute()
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


def roughened(truth, noise, seed=0):
    texture = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=truth.shape), 1.5)
    return ndimage.gaussian_filter(1.0 * (truth > 0), 1.5) + noise * texture / texture.std() > 0.5


def rods(gap, count=5, radius=6):
    y, x = np.mgrid[: count * (2 * radius + gap) + 30, :130]
    rows = 20 + (2 * radius + gap) * np.arange(count)[:, None, None]
    depth = radius - np.hypot(np.maximum(abs(x - 65) - 6 * radius, 0), y - rows)
    return (depth.argmax(axis=0) + 1) * (depth.max(axis=0) > 0)


@pytest.mark.parametrize("seed", range(4))
def test_rough_rods_stay_whole(seed):
    assert_found(split_objects(roughened(rods(12), 0.1, seed)), rods(12), 0.9)


def worm(seed, radius=6, length=150):
    angles = 1.3 * np.sin(np.linspace(0, 3 + seed, length) + seed)
    path = np.stack([np.sin(angles), np.cos(angles)], axis=1).cumsum(axis=0)
    off = np.ones((length + 40,) * 2, bool)
    off[tuple(np.rint(path - path.min(axis=0) + 20).astype(int).T)] = False
    return 1 * (ndimage.distance_transform_edt(off) < radius)


@pytest.mark.parametrize("seed", range(6))
def test_bent_rods_stay_whole(seed):
    truth = np.hstack([worm(seed), 2 * worm(seed + 1), 3 * worm(seed + 2)])
    assert_found(split_objects(roughened(truth, 0.07, seed)), truth, 0.9)
    noise = np.random.default_rng(0).normal(0, 0.1, truth.shape)
    image = ndimage.gaussian_filter(1.0 * (truth > 0), 1) + noise
    assert_found(split_objects(segment(image, 2).labels == 2, image), truth, 0.9)


def test_specks_beside_large_nuclei_are_not_counted():
    nuclei = balls((300, 300), [(60, 60), (70, 200), (220, 120)], [40, 45, 35])
    specks = balls((300, 300), [(140, x) for x in range(20, 290, 20)], [4, 5, 6, 7] * 3 + [4, 5])
    note = "^14 well-formed objects of up to 145 pixels were removed as specks, against 3 kept"
    with pytest.warns(SegmentationWarning, match=note) as caught:
        assert_found(split_objects(nuclei + specks > 0), nuclei)
    assert caught[0].filename == __file__
    notes = []
    assert split_objects(nuclei + specks > 0, min_size=20, warn=notes.append).max() == 17 and not notes
    split_objects(np.stack([nuclei + specks > 0] * 2), axes="TYX", warn=notes.append)
    assert [note[:2] for note in notes] == ["28"]


def test_droplets_of_every_size_are_counted():
    radii = np.geomspace(5, 36, 25)
    truth = balls((400, 400), 40 + 80 * np.argwhere(np.ones((5, 5))), radii)
    dust = np.random.default_rng(0).random(truth.shape) < 0.001
    assert_found(split_objects((truth > 0) | dust, warn=pytest.fail), truth)


def test_a_curled_object_is_no_speck():
    y, x = np.ogrid[-75:75, -65:65]
    curled = (abs(np.hypot(y, x) - 40) < 4) & (x < 30)
    assert split_objects(np.hstack([rods(12) > 0, curled])).max() == 6


def test_a_porous_object_is_one_and_is_filled():
    truth = balls((150, 220), [(75, 80), (75, 140)], [60, 60])[:, :110].clip(max=1)
    pores = balls(truth.shape, np.random.default_rng(0).uniform((45, 50), (105, 100), (15, 2)), [3] * 15)
    assert np.array_equal(split_objects(truth > pores), truth)


def test_pinholes_do_not_cut_a_nucleus_in_a_thin_stack():
    y, x = np.mgrid[-60:60, -90:90]
    nucleus = np.broadcast_to(np.hypot(x / 1.5, y) < 50, (7, *x.shape))
    mask = nucleus.copy()
    mask[:3, 58:61, 88:91] = mask[4:, 30:32, 95:97] = mask[:, 85:87, 84:86] = False
    assert np.array_equal(split_objects(mask), nucleus)


def test_pinholes_do_not_cut_a_bent_chain_of_nuclei():
    truth = balls((170, 170), [(35, 35), (35, 85), (35, 135), (85, 35), (135, 35)], [27] * 5)
    assert_found(split_objects((truth > 0) & (np.random.default_rng(0).random(truth.shape) > 0.01)), truth)


@pytest.mark.parametrize("r", [8, 16, 40])
@pytest.mark.parametrize("across", [2, 5])
@pytest.mark.parametrize("apart", [1.76, 1.9])
def test_the_gaps_in_a_square_cluster_are_no_pores(r, across, apart):
    centres = r * (1.4 + apart * np.indices((across, across)).reshape(2, -1).T)
    truth = balls((r * (2 * across + 1),) * 2, centres, [r] * len(centres))
    assert_found(split_objects(truth > 0), truth, 0.9)


def test_the_gaps_in_a_sheet_are_not_filled():
    grid = np.mgrid[0:161:20, 0:161:20].reshape(2, -1).T
    truth = balls((161, 161), grid, [12.5] * len(grid))
    objects = split_objects(truth > 0)
    assert objects.max() == len(grid) and np.array_equal(objects > 0, truth > 0)


@pytest.mark.parametrize(
    "paint", [lambda x: x, lambda x: 9 - 3 * x, lambda x: np.stack([0 * x, 1e4 * x], -1)]
)
def test_the_image_parts_what_the_mask_cannot(paint):
    truth = rods(1, radius=5)
    clean = ndimage.gaussian_filter(1.0 * (truth > 0), 1)
    image = paint(clean + np.random.default_rng(0).normal(0, 0.02, truth.shape))
    axes, mask = "YXC"[: image.ndim], clean > 0.3
    assert split_objects(mask).max() == 1
    assert evaluate(split_objects(mask, image, axes=axes), truth, objects=True)["object_f1"] == 1


def test_noise_and_dark_spots_in_the_image_cut_nothing():
    truth = balls((120, 200), [(60, 50), (60, 140)], [35, 35])
    nucleoli = balls(truth.shape, [(60, 50), (50, 135), (72, 150)], [4, 3, 5]) > 0
    image = (truth > 0) - 0.8 * nucleoli + np.random.default_rng(0).normal(0, 0.5, truth.shape)
    image[0, :9] = np.nan
    assert_found(split_objects(truth > 0, image), truth, 0.999)


def test_objects_are_chosen_by_size_and_place():
    truth = balls((90, 200), [(3, 30), (45, 70), (45, 120), (45, 170)], [16, 20, 14, 10])
    for options, kept in [
        ({"exclude_border": True}, [2, 3, 4]),
        ({"max_size": 1000}, [1, 3, 4]),
        ({"min_size": 400, "max_size": 1000, "exclude_border": True}, [3]),
    ]:
        objects = split_objects(truth > 0, **options)
        assert np.array_equal(objects > 0, np.isin(truth, kept)) and objects.max() == len(kept)


@pytest.mark.parametrize("shape", [(260, 300), (60, 70, 80)])
def test_tiles_are_joined_across_their_seams(shape, monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    mask = balls(shape, rng.uniform(0, shape, (70, len(shape))), rng.uniform(6, 9, 70)) > 0
    mask[..., 127:129, :] = True  # In the plane, a line along a seam and through many tiles.
    image = ndimage.gaussian_filter(1.0 * mask, 1)
    whole = split_objects(mask, image)
    monkeypatch.setattr(seams, "WHOLE_PIXELS", 0)
    monkeypatch.setattr(seams, "TILE_PIXELS", (64**2, 32**3))
    monkeypatch.setattr(seams, "MARGINS", (64, 24))
    monkeypatch.setattr(tiles, "TILE_PIXELS", 1 << 14)
    tiled = split_objects(mask, image)
    assert evaluate(tiled, whole, objects=True)["object_f1"] > 0.97
    assert np.array_equal(np.unique(tiled), np.arange(tiled.max() + 1))
    with dask.config.set({"temporary-directory": str(tmp_path)}):
        lazy = split_objects(da.from_array(mask, chunks=37), da.from_array(image, chunks=50))
    gc.collect()
    assert isinstance(lazy, da.Array) and np.array_equal(lazy.compute(), tiled) and any(tmp_path.iterdir())
    view = lazy.T[None]
    assert tiles.materialised(view) is view  # It is not stored a second time.
    del lazy, view
    gc.collect()
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("seed", range(3))
def test_objects_four_margins_wide_are_still_parted_at_seams(seed, monkeypatch):
    grid = np.mgrid[40:400:56, 40:400:56].reshape(2, -1).T
    truth = balls((420, 420), grid + np.random.default_rng(seed).uniform(-2, 2, grid.shape), [32] * len(grid))
    monkeypatch.setattr(seams, "WHOLE_PIXELS", 0)
    monkeypatch.setattr(seams, "TILE_PIXELS", (128**2, 0))
    monkeypatch.setattr(seams, "MARGINS", (16, 0))
    assert evaluate(split_objects(truth > 0), truth, objects=True)["object_f1"] == 1


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(seams, "WHOLE_PIXELS", 0)
    monkeypatch.setattr(seams, "TILE_PIXELS", (128**2, 32**3))
    monkeypatch.setattr(seams, "MARGINS", (8, 4))
    monkeypatch.setattr(tiles, "TILE_PIXELS", 1 << 14)


@pytest.mark.parametrize(
    ("shape", "centres", "radius"),
    [
        ((600, 700), [(200, 170), (260, 360), (440, 420)], 115),
        ((80, 90, 130), [(40, 40, 42), (40, 50, 88)], 30),
    ],
)
def test_objects_far_wider_than_the_margin_are_parted(small_tiles, monkeypatch, shape, centres, radius):
    truth = balls(shape, centres, [radius] * len(centres))
    assert_found(objects := split_objects(truth > 0), truth)
    assert np.array_equal(split_objects(da.from_array(truth > 0, chunks=50)).compute(), objects)
    monkeypatch.setattr(seams, "available_bytes", lambda: 1000)
    with pytest.raises(MemoryError, match=r"pixels wide touch.*set neck to 1"):
        split_objects(truth > 0)
    assert split_objects(truth > 0, neck=1).max() == 1
    assert split_objects(balls(shape, centres[:1], [radius])).max() == 1  # Alone, it needs no wider margin.


def test_a_frame_with_nothing_at_its_seams(small_tiles):
    truth = balls((257, 300), [(60, 60), (190, 190)], [20, 20])
    assert_found(split_objects(truth > 0), truth)


def test_tiles_in_flight_fit_in_memory(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "6")
    monkeypatch.setattr(tiles, "available_bytes", lambda: 250)
    pair, running = threading.Barrier(2, timeout=60), set()

    def work(item):
        running.add(item)
        pair.wait()
        count = len(running)
        pair.wait()
        running.remove(item)
        return item, count

    assert tiles.map_tiles(work, range(24), 100) == [(item, 2) for item in range(24)]
    assert tiles.map_tiles(abs, range(9), 1000) == list(range(9))
    with pytest.raises(ZeroDivisionError):
        tiles.map_tiles(lambda item: 1 / item, range(9), 1000)


@pytest.mark.parametrize("chunks", [(1, 96, 100), (3, 96, 100), (40, 96, 7)])
def test_chunks_that_cross_many_tiles_are_not_decoded_for_each(small_tiles, monkeypatch, chunks):
    monkeypatch.setattr(seams, "TILE_PIXELS", (0, 16**3))
    monkeypatch.setattr(tiles, "TILE_PIXELS", 16**3)
    monkeypatch.setattr(tiles, "WHOLE_PIXELS", 1 << 17)
    mask = balls((40, 96, 100), [(16, 32, 30), (20, 60, 64)], [5, 6]) > 0
    image, decoded = np.stack([9.0 * mask, 5.0 * mask]), []

    def lazily(array):
        def decode(block):
            decoded.append(block.size)
            return block

        stored = da.from_array(array, chunks=(1,) * (array.ndim - 3) + chunks)
        return stored.map_blocks(decode, meta=stored._meta)

    objects = split_objects(lazily(mask), lazily(image), axes="CZYX")
    assert sum(decoded) <= 2 * (mask.size + image.size)
    assert np.array_equal(objects.compute(), split_objects(mask, image, axes="CZYX"))
    decoded.clear()
    table = measure_objects(objects, lazily(image), axes="CZYX", ring=1)
    assert sum(decoded) <= 2 * image.size and table["mean_intensity_1"].tolist() == [5, 5]


@pytest.mark.parametrize("axes", ["TYX", "XTY"])
def test_stored_objects_are_read_without_dask_until_they_change(axes, monkeypatch):
    monkeypatch.setattr(tiles, "TILE_PIXELS", 256)
    lazy = split_objects(da.from_array(np.random.default_rng(0).random((20, 20, 20)) < 0.2), axes=axes)
    box, computed = np.s_[0:1, 3:17, 2:9], []

    def scheduler(graph, keys, **_):
        computed.append(keys)
        return dask.get(graph, keys)

    for view, through_dask in (lazy, False), (lazy[::-1], True), (lazy.T, True), (lazy + 1, True):
        expected = Frames(view.compute(), None, axes, None).labels[4][box]
        computed.clear()
        with dask.config.set(scheduler=scheduler):
            assert np.array_equal(tiles.read(Frames(view, None, axes, None).labels[(4,)], box), expected)
        assert bool(computed) == through_dask


def test_bad_input():
    with pytest.raises(ValueError, match="no object could pass"):
        split_objects([[1, 0]], min_size=9, max_size=5)
    with pytest.raises(ValueError, match="labels == 2"):
        split_objects([[1, 2], [2, 2]])
    with pytest.raises(ValueError, match="neck"):
        split_objects([[1, 0]], neck=2)
    with pytest.raises(ValueError, match="spacing"):
        split_objects(np.ones((4, 4)), spacing=(1, 0))


def test_a_pinhole_does_not_cut_a_fibre():
    y, x = np.indices((512, 512))
    mask = np.abs(x - 270 - y / 7) < 65
    mask[139:143, 290:295] = [[1, 0, 0, 0, 1], [0, 0, 0, 0, 0], [1, 0, 0, 0, 1], [1, 0, 0, 1, 1]]
    assert split_objects(mask).max() == 1
    mask[139:142, 290:295] = False
    mask[142, 290:295] = True
    assert split_objects(mask).max() == 1


def photographed(clean):
    return ndimage.gaussian_filter(100.0 + clean, 0.8) + np.random.default_rng(0).normal(0, 8, clean.shape)


@pytest.mark.parametrize(("brightness", "count"), [(600, 64), (150, 59)])
def test_small_discs_are_kept_if_they_are_as_bright_as_the_large_ones(brightness, count):
    small = np.arange(64) % 13 == 0
    truth = balls((400, 400), 25 + 50 * np.argwhere(np.ones((8, 8))), np.where(small, 4.2, 18))
    image = photographed(np.append(0, np.where(small, brightness, 600))[truth])
    assert split_objects(truth > 0, image).max() == count


def test_a_faint_object_of_the_usual_size_is_no_speck():
    truth = balls((200, 200), 25 + 50 * np.argwhere(np.ones((4, 4))), [14] * 16)
    assert split_objects(truth > 0, photographed(np.where(truth == 1, 60, 6000) * (truth > 0))).max() == 16


@pytest.mark.parametrize("factor", [0.5, 1, 1.5])
def test_a_rough_diameter_tells_objects_from_specks(factor):
    small = [(20, x) for x in range(20, 290, 30)]
    among_giants = balls((300, 300), [(120, 80), (200, 210), *small], [70, 70] + [7] * 9) > 0
    assert split_objects(among_giants, warn=len).max() == 2
    assert split_objects(among_giants, diameter=7 * factor, spacing=(0.5, 0.5)).max() == 11
    dust = np.random.default_rng(0).random((300, 300)) < 0.03
    among_dust = dust | (balls((300, 300), [(150, 150)], [12]) > 0)
    assert split_objects(among_dust, diameter=24 * factor).max() < 3 < 1000 < split_objects(among_dust).max()
    with pytest.raises(ValueError, match="diameter must be greater than 0"):
        split_objects(dust, diameter=0)
