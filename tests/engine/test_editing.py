"""Corrections by hand, on a plane of an image, a volume or a series."""

import dask.array as da
import numpy as np
import pytest

from napari_fcm.engine.analysis.editing import PlaneEditor


def corrected(objects, tool, line, *where):
    edit = getattr(PlaneEditor(objects, *where), tool)(line)
    objects = objects.copy()
    objects[edit.indices] = edit.values
    return objects


def ball(shape, centre, radius, spacing=1):
    return np.linalg.norm((np.moveaxis(np.indices(shape), 0, -1) - centre) * spacing, axis=-1) < radius


def square(top, left, bottom, right):
    return np.array([(top, left), (top, right), (bottom, right), (bottom, left)])


@pytest.fixture
def clump():
    """Two discs with the number 5, the left one larger, above a bar with the number 7."""
    objects = 5 * (ball((50, 60), (20, 18), 13) | ball((50, 60), (20, 39), 11)).astype(np.uint16)
    objects[34:44, 10:50] = 7
    return objects


@pytest.mark.parametrize(
    "line",
    [[(-9, 30), (32, 30)], [(18, 30), (22, 30)], [(5, 30), (39, 30)]],
    ids=["across", "too short", "into the neighbour"],
)
def test_a_line_splits_one_object_and_loses_no_pixel(clump, line):
    expected = np.where((clump == 5) & (np.arange(60) > 30), 8, clump)
    off_the_line = np.arange(60) != 30
    split = corrected(clump, "split", line)
    np.testing.assert_array_equal(split[:, off_the_line], expected[:, off_the_line])
    np.testing.assert_array_equal(split > 0, clump > 0)


def test_one_line_splits_every_object_that_it_crosses(clump):
    assert set(corrected(clump, "split", [(0, 28), (49, 33)]).flat) == {0, 5, 7, 8, 9}


@pytest.mark.parametrize("seed", range(10))
def test_merging_undoes_any_split(seed):
    angle = np.random.default_rng(seed).uniform(0, np.pi)
    objects, half = ball((40, 40), (20, 20), 15).astype(int), np.array([np.sin(angle), np.cos(angle)])
    split = corrected(objects, "split", [20 - 18 * half, 20 + 18 * half])
    assert np.bincount(split.ravel())[1:] == pytest.approx([objects.sum() / 2] * 2, rel=0.1)
    across = half[::-1] * (5, -5)
    np.testing.assert_array_equal(corrected(split, "merge", [20 - across, 20 + across]), objects)


def test_merging_fills_a_thin_gap_only():
    objects = np.zeros((20, 60), np.uint8)
    objects[5:12, 5:20], objects[5:12, 22:35], objects[5:12, 45:55] = 3, 2, 4
    expected = np.zeros_like(objects)
    expected[5:12, 5:35] = expected[5:12, 45:55] = 2
    np.testing.assert_array_equal(corrected(objects, "merge", [(8, 10), (8, 50)]), expected)


def test_an_outline_replaces_the_objects_mostly_in_it_and_cuts_into_others(clump):
    expected = clump * (clump == 7)
    expected[10:36, 8:46] = 5
    np.testing.assert_array_equal(corrected(clump, "add", square(10, 8, 35, 45)), expected)
    assert (corrected(clump, "add", square(-5, 50, 4, 70)) == 8).sum() == 5 * 10


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2)], ids=["from above", "from the side"])
def test_a_split_follows_a_slanted_neck_through_a_volume(order):
    shape, spacing = (24, 40, 60), np.array([2, 1, 1])
    left, right = ball(shape, (8, 20, 22), 13, spacing), ball(shape, (16, 20, 38), 13, spacing)
    objects = (left | right).astype(np.int32)
    if order == (0, 1, 2):
        split = corrected(objects, "split", [(0, 30), (39, 30)], np.s_[12, :, :], "ZYX", spacing)
    else:
        split = corrected(objects, "split", [(6, 42), (18, 18)], np.s_[:, 20, :], "ZYX", spacing)
    halves = [np.bincount(split[own], minlength=3) / own.sum() for own in (left & ~right, right & ~left)]
    assert (left & ~right)[..., :31].sum() < 0.94 * (left & ~right).sum()  # What a straight cut gets right.
    assert min(half.max() for half in halves) > 0.98 and halves[0].argmax() != halves[1].argmax()


def test_a_split_goes_straight_through_a_volume_without_a_neck():
    objects = ball((20, 40, 40), (10, 20, 20), 18, (2, 1, 1)).astype(np.uint8)
    split = corrected(objects, "split", [(0, 25), (39, 25)], np.s_[8, :, :], "ZYX", (2, 1, 1))
    assert set(split[..., :25].flat) == {0, 1} and set(split[..., 26:].flat) == {0, 2}


def test_outlines_on_successive_planes_build_one_object():
    objects = np.zeros((6, 30, 30), np.uint8)
    for z in (1, 2, 3, 5):
        objects = corrected(objects, "add", square(5 + z, 5, 15 + z, 15), np.s_[z, :, :])
    assert objects[:, 12, 10].tolist() == [0, 1, 1, 1, 0, 2]
    assert set(corrected(objects, "delete", (12, 10), np.s_[2, :, :]).flat) == {0, 2}


def test_only_one_frame_of_a_series_changes_and_new_numbers_are_unused(clump):
    series = np.stack([clump, clump, clump * 3], axis=-1)
    where = np.s_[:, :, 1], "YXT"
    for changed, labels in [
        (corrected(series, "split", [(0, 30), (32, 30)], *where), {0, 5, 7, 22}),
        (corrected(series, "delete", (20, 20), *where), {0, 7}),
    ]:
        assert set(changed[..., 1].flat) == labels
        np.testing.assert_array_equal(changed[..., ::2], series[..., ::2])


def test_only_pieces_that_the_eraser_cut_off_get_numbers(clump):
    clump[0:3, 0:3] = 5  # A part that lay apart before.
    for columns, labels in [(np.s_[5:8], {0, 5, 7}), (np.s_[30:31], {0, 5, 7, 8})]:
        erased = np.zeros(clump.shape, bool)
        erased[:33, columns] = clump[:33, columns] > 0
        objects = clump * ~erased
        edit = PlaneEditor(objects).separate(erased.nonzero(), clump[erased])
        objects[edit.indices] = edit.values
        assert set(objects.flat) == labels and objects[0, 0] == objects[20, 18] == 5


@pytest.mark.parametrize(
    ("tool", "line", "message"),
    [
        ("split", (20, 20), "right across"),
        ("split", [(0, 0), (0, 59)], "right across"),
        ("merge", [(20, 18), (20, 39)], "from one into the other"),
        ("delete", (-4, 20), "click on it"),
        ("add", [(1, 1)], "all the way around"),
        ("add", [(1, np.nan)], "finite"),
    ],
)
def test_a_line_that_changes_nothing_is_explained(clump, tool, line, message):
    with pytest.raises(ValueError, match=message):
        corrected(clump, tool, line)


def test_what_cannot_be_corrected_is_refused(clump):
    with pytest.raises(ValueError, match="no number left"):
        corrected(np.full((9, 9), 255, np.uint8), "split", [(0, 4), (8, 4)])
    with pytest.raises(ValueError, match="in memory"):
        PlaneEditor(da.from_array(clump))
    with pytest.raises(ValueError, match="two of the axes"):
        PlaneEditor(clump[None], np.s_[:, 3, :], "TYX")
