import dask.array as da
import numpy as np
import pytest
from skimage.measure import regionprops_table

from napari_fcm.engine import add_noise, measure_classes, measure_objects, segment


@pytest.mark.parametrize("wrap", [np.asarray, lambda array: da.from_array(array, chunks=13)])
def test_classes_of_a_series(wrap):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 4, (2, 5, 20, 21)).astype(np.uint8)
    labels[1][labels[1] == 2] = 0
    image = rng.random((2, 5, 2, 20, 21))
    image[0, 0, 1, :5] = np.nan
    memberships = rng.random((3, *labels.shape), np.float32)
    table = measure_classes(
        wrap(labels), wrap(image), memberships=wrap(memberships), axes="TZCYX", spacing=(4, 0.5, 1)
    )
    assert table["frame"].tolist() == [0, 0, 0, 1, 1, 1] and table["label"].tolist() == [1, 2, 3] * 2
    for row, (t, k) in enumerate(zip(table["frame"], table["label"], strict=True)):
        inside = labels[t] == k
        assert table["volume"][row] == 2 * inside.sum() == 2 * table["pixels"][row]
        assert table["fraction"][row] == pytest.approx(inside.sum() / np.count_nonzero(labels[t]))
        shares = memberships[k - 1, t][labels[t] > 0]
        assert table["weighted_volume"][row] == pytest.approx(2 * shares.sum(dtype=float))
        mean = np.nanmean(image[t, :, 1][inside]) if inside.any() else np.nan
        assert table["mean_intensity_1"][row] == pytest.approx(mean, nan_ok=True)


def test_axes_are_inferred_from_the_image_not_the_labels():
    assert measure_classes(np.ones((5, 6, 3), int))["volume"].tolist() == [90]
    assert measure_classes(np.ones((1, 5, 6), int), spacing=(9, 2, 2))["area"].tolist() == [120]
    table = measure_classes(np.ones((5, 6), int), np.full((5, 6, 4), [250, 90, 9, 255], np.uint8))
    assert [table[name][0] for name in table if "intensity" in name] == [250, 90, 9]


@pytest.mark.parametrize("wrap", [np.asarray, lambda array: da.from_array(array, chunks=40)])
def test_objects_agree_with_scikit_image(wrap):
    rng = np.random.default_rng(0)
    objects = np.kron(7 * rng.permutation(64).reshape(4, 4, 4), np.ones((10, 15, 16), int))
    image, spacing = rng.random(objects.shape), (3, 0.5, 0.25)
    table = measure_objects(wrap(objects), image, spacing=spacing)
    names = {
        "label": "label",
        "volume": "area",
        "diameter": "equivalent_diameter_area",
        "mean_intensity": "intensity_mean",
    }
    expected = regionprops_table(objects, image, [*names.values(), "centroid"], spacing=spacing)
    for ours, theirs in (names | {"centroid_z": "centroid-0", "centroid_x": "centroid-2"}).items():
        assert np.allclose(table[ours], expected[theirs])
    assert set(table["label"][~table["on_border"]]) == set(objects[10:30, 15:45, 16:48].ravel()) - {0}


def test_nothing_to_measure_gives_empty_columns():
    for measure in (measure_classes, measure_objects):
        table = measure(np.zeros((2, 4, 5), int), np.ones((2, 4, 5)), axes="TYX")
        assert "mean_intensity" in table and all(len(column) == 0 for column in table.values())


def test_bad_input():
    with pytest.raises(ValueError, match="whole numbers"):
        measure_classes([[0.5, 1]])
    with pytest.raises(ValueError, match="shape"):
        measure_objects(np.ones((4, 5), int), np.ones((5, 4)))
    with pytest.raises(ValueError, match="memberships have 2 classes"):
        measure_classes([[1, 3]], memberships=np.ones((2, 1, 2)))


def test_memberships_follow_painted_numbers_or_the_call_asks_for_them():
    shares = np.array([[[1, 0.75, 0.25]], [[0, 0.25, 0.75]], [[0, 0, 0]]])
    assert measure_classes([[1, 1, 2]], memberships=shares)["weighted_area"].tolist() == [2, 1, 0]
    for labels in [[1, 1, 3]], [[3, 3, 200]]:
        with pytest.raises(ValueError, match="give classes"):
            measure_classes(labels, memberships=shares)
    table = measure_classes([[1, 1, 3]], memberships=shares, classes=(1, 3, 7))
    assert table["label"].tolist() == [1, 3, 7] and table["weighted_area"].tolist() == [2, 1, 0]


@pytest.mark.parametrize("measure", [measure_classes, measure_objects])
def test_huge_numbers_are_kept_or_refused(measure):
    assert measure(np.array([[0, 2**63 - 1]], np.uint64))["label"].tolist() == [2**63 - 1]
    with pytest.raises(ValueError, match=r"below 2\*\*63"):
        measure(np.array([[0, 2**63]], np.uint64))


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_a_fourth_stain_is_not_dropped_as_alpha(wrap):
    image = np.random.default_rng(0).poisson(100, (20, 30, 4)).astype(np.uint16)
    labels = np.ones((20, 30), int)
    for call in lambda a: segment(a, 2, "fcm"), lambda a: measure_objects(labels, a), add_noise:
        with pytest.raises(ValueError, match="give axes, 'YXC' to use it or 'YXS' to ignore it"):
            call(wrap(image))
    assert "mean_intensity_3" in measure_classes(labels, wrap(image), axes="YXC")
    image[..., 3] = np.clip(100 * (np.arange(30) - 20), 0, 255)  # A cut-out with a soft edge.
    assert "mean_intensity_3" not in measure_classes(labels, wrap(image))
