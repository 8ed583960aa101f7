import csv

import dask.array as da
import numpy as np
import pytest
from qtpy.QtCore import Qt

from napari_fcm import engine


def test_volumes_are_in_the_layers_units(user, steps):
    image, _ = steps((4, 20, 30))
    user.viewer.add_image(image, scale=(2000, 0.5, 0.5), units=("nm", "um", "um"), rotate=25)
    measure = user.open("Classes")
    _, layer = user.segment()
    user.run(measure)
    table, counts = measure.table.columns, np.bincount(layer.data.ravel())[1:]
    np.testing.assert_allclose(table["volume"], 0.5 * counts)
    memberships = engine.segment(image, 2, spacing=(2, 0.5, 0.5)).fractions
    np.testing.assert_allclose(table["weighted_volume"], 0.5 * memberships.sum((1, 2, 3)), rtol=1e-4)
    np.testing.assert_allclose(table["mean_intensity"], [100, 200], atol=2)
    assert measure.table.view.model().titles[list(table).index("volume")] == "volume (µm³)"
    layer.paint((1, 5, 5), 2)
    user.run(measure)
    assert "weighted_volume" not in measure.table.columns and "edited" in measure.status.value


@pytest.mark.filterwarnings("ignore:Non-orthogonal slicing")
def test_shear_keeps_a_voxels_volume(user):
    affine = np.eye(4)
    affine[2, 0] = 3  # As deskewing a light-sheet stack does.
    user.viewer.add_labels(np.ones((2, 5, 5), np.uint8), scale=(2, 1, 1), affine=affine, units="um")
    user.run(measure := user.open("Classes"))
    assert measure.table.columns["volume"].tolist() == pytest.approx([100])


def test_a_scale_without_a_unit_is_not_called_pixels(user):
    user.viewer.add_labels(np.ones((5, 5), np.uint8), scale=(2, 2))
    user.run(measure := user.open("Classes"))
    assert [measure.table.columns[name][0] for name in ("area", "unit")] == [100, "unit²"]


def test_a_lazy_series_with_memberships_from_a_layer(user, steps):
    image, truth = steps((3, 10, 20))
    shares = user.viewer.add_image(np.stack([np.full(image.shape, 0.25), np.full(image.shape, 0.75)]))
    user.viewer.add_labels(da.from_array(truth, 5), axis_labels=tuple("tyx"))
    measure = user.open("Classes")
    measure.inputs.memberships.value = shares
    user.run(measure)
    table = measure.table.columns
    assert table["frame"].tolist() == [0, 0, 1, 1, 2, 2]
    assert table["area"].tolist() == [100] * 6
    assert table["weighted_area"].tolist() == [50, 150] * 3


def test_tables_sort_as_numbers_and_export_names_as_text(user, tmp_path):
    user.viewer.add_labels(np.repeat([1, 2, 3], [9, 100, 20])[None], name="=1+1")
    user.run(measure := user.open("Classes"))
    measure.table.view.sortByColumn(list(measure.table.columns).index("pixels"), Qt.SortOrder.DescendingOrder)
    measure.table.export(path := tmp_path / "classes.csv")
    user.wait(measure)
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["pixels"] for row in rows] == ["100", "20", "9"]
    assert rows[0]["layer"].endswith("=1+1") and not rows[0]["layer"].startswith("=")
    measure.table.export(path / "below a file.csv")
    user.wait(measure)
    assert measure.status.value.startswith("Error")


def test_touching_objects_are_split_and_tabulated(user):
    shape, ndim = (28, 28, 50), 3
    position = np.moveaxis(np.indices(shape), 0, -1)
    balls = [np.linalg.norm(position - (14, 14, x), axis=-1) < 11 for x in (15, 34)]
    image = np.random.default_rng(0).normal(100 + 100.0 * np.any(balls, axis=0), 5)
    source = user.viewer.add_image(image, scale=[0.5] * ndim, units="um", translate=[4] * ndim)
    user.segment()
    split = user.open("Objects")
    user.run(split)
    user.run(split)
    layer = user.viewer.layers[-1]
    assert len(user.viewer.layers) == 3 and split.status.value.startswith("2 objects of class 2")
    user.assert_on(layer, source)
    assert layer.features["index"].tolist() == [1, 2]
    sizes = layer.features["volume"]
    np.testing.assert_allclose(sizes, np.bincount(layer.data.ravel())[1:] * 0.5**ndim)
    np.testing.assert_allclose(layer.features["mean_intensity"], 200, atol=5)
    split.classes.value = "7"
    user.run(split, error="class is 7")


def test_labels_whose_image_is_gone_are_not_measured_on_another(user, steps):
    first = user.viewer.add_image(steps()[0])
    widget, labels = user.segment()
    widget.inputs.image.value = user.viewer.add_image(3 * steps()[0])
    user.run(widget)
    measure = user.open("Classes")
    user.viewer.layers.remove(first)
    measure.inputs.labels.value = labels
    user.run(measure)
    assert "mean_intensity" not in measure.table.columns
