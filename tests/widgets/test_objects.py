import json
import zipfile

import dask.array as da
import numpy as np
import pytest
from qtpy.QtCore import Qt

from napari_fcm.widgets.layers import arrays


def test_the_default_class_is_not_the_background(user, discs):
    user.viewer.add_image(2000 - discs()[0])
    user.run(user.open("Find"))
    split, _ = user.split()
    assert split.status.value.startswith("12 objects of class 1")


def test_an_empty_well_has_no_objects(user, discs):
    user.viewer.add_image(discs(bright=0)[0])
    user.segment()
    split, layer = user.split()
    assert split.status.value.startswith("0 objects") and not layer.data.any()


def test_round_specks_of_another_brightness_are_mentioned(user):
    y, x = np.ogrid[:200, :200]
    mask = np.where(y < 100, np.hypot(y - 50, x % 100 - 50) < 35, np.hypot(y - 150, x % 40 - 20) < 5)
    user.viewer.add_image(np.random.default_rng(0).normal(100 + np.where(y < 100, 100, 170) * mask, 5))
    user.segment()
    split, _ = user.split()
    assert split.status.value.startswith("2 objects") and "5 well-formed objects" in split.status.value


def test_the_mask_and_the_hints_of_segment_reach_the_objects(user, discs):
    image = 2000 - discs()[0]
    image[:, 80:] = 0
    mask = user.viewer.add_labels(1 * (np.indices(image.shape)[1] < 80))
    user.viewer.add_image(image)
    segment = user.open("Find")
    segment.inputs.mask.value = mask
    user.run(segment)
    columns = user.split()[0].table.columns
    assert np.array_equal(columns["on_border"], columns["centroid_x"] > 70) and columns["on_border"].any()
    assert np.allclose(
        columns["net_intensity"], columns["mean_intensity"] - np.median(image[:, :80]), atol=15
    )
    segment.method.fill(segment.method.values() | {"find": "bright", "centers": None})
    user.run(segment)
    assert "of class 2" in user.split()[0].status.value


def test_measuring_labels_from_elsewhere_keeps_their_features(user):
    features = {"index": [2, 1, 7], "area": ["large", "small", "absent"]}
    layer = user.viewer.add_labels(np.repeat([[1, 2, 2]], 3, axis=0), features=features)
    split = user.open("Objects")
    split.as_they_are.value = True
    user.run(split)
    columns = list(layer.features)
    user.run(split)
    assert layer.features["area"].tolist() == ["small", "large", "absent"]
    assert layer.features["area_measured"].tolist()[:2] == [3, 6]
    assert list(layer.features) == columns


def test_a_click_on_a_row_selects_and_centres_its_object(user, qtbot):
    objects = np.zeros((3, 9, 60, 80), np.uint8)
    objects[0, 1:4, 5:10, 5:10], objects[2, 5:8, 40:47, 60:65] = 3, 7
    place = {"scale": (1, 2, 0.5, 0.5), "translate": (0, 0, 100, 10), "axis_labels": tuple("tzyx")}
    layer = user.viewer.add_labels(objects, **place)
    user.viewer.add_points(ndim=4)
    split = user.open("Objects")
    split.as_they_are.value = True
    user.run(split)
    view, volume = split.table.view, list(split.table.columns).index("volume")
    view.sortByColumn(volume, Qt.SortOrder.DescendingOrder)
    cell = view.visualRect(view.model().index(0, volume)).center()
    qtbot.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=cell)
    assert user.viewer.layers.selection.active is layer and layer.selected_label == 7
    assert user.viewer.dims.point[:2] == (2, 12)
    assert user.viewer.scene.camera.center[-2:] == pytest.approx((121.5, 41))


def test_labels_from_a_batch_are_measured_on_every_channel(user, discs):
    image, inside = discs()
    source = user.viewer.add_image(np.stack([image, image // 2]), axis_labels=tuple("cyx"))
    user.viewer.add_labels(inside.astype(np.uint8))
    split = user.open("Objects")
    split.inputs.image.value, split.classes.value, split.inputs.names.value = source, "1", "DAPI, GFP"
    user.run(split)
    np.testing.assert_allclose(split.table.columns["mean_intensity_GFP"], [600] * 12, atol=5)
    split.inputs.names.value = "DAPI"
    user.run(split, error="2 different channel names")


def test_a_large_lazy_layer_is_split_without_being_loaded(user, discs, monkeypatch, tmp_path):
    monkeypatch.setattr(arrays, "LOAD_LIMIT", 1000)
    user.viewer.add_image(da.from_array(discs()[0], 50))
    user.segment()
    split, layer = user.split()
    assert isinstance(layer.data, da.Array) and len(split.table.columns["label"]) == 12
    np.testing.assert_array_equal(
        split.table.columns["pixels"], np.bincount(np.asarray(layer.data).ravel())[1:]
    )
    split.export("geojson", tmp_path / "a.geojson")
    user.wait(split)
    assert len(json.loads((tmp_path / "a.geojson").read_bytes())["features"]) == 12


def test_outlines_export_as_they_are_now(user, discs, tmp_path):
    user.viewer.add_image(discs()[0])
    user.segment()
    split, layer = user.split()
    layer.fill((16, 16), 0)
    user.until(lambda: not split.follower.busy)
    for kind, name in [("rois", "RoiSet.zip"), ("geojson", "a.geojson")]:
        split.export(kind, tmp_path / name)
        user.wait(split)
        assert split.status.value == f"Saved {name}."
    with zipfile.ZipFile(tmp_path / "RoiSet.zip") as rois:
        assert len(rois.namelist()) == 11
    assert len(json.loads((tmp_path / "a.geojson").read_bytes())["features"]) == 11


def test_one_object_is_spoken_of_in_the_singular(user, discs):
    user.viewer.add_image(discs()[0][12:32, :32])
    user.segment()
    assert user.split()[0].status.value == "1 object of class 2; 1 touches the border."


def test_a_row_of_a_single_slice_leads_to_its_object(user):
    objects = np.zeros((1, 40, 50), np.uint8)
    objects[0, 10:15, 30:35] = 4
    layer = user.viewer.add_labels(objects, axis_labels=tuple("zyx"))
    split = user.open("Objects")
    split.as_they_are.value = True
    user.run(split)
    split.table.view.selectRow(0)
    assert layer.selected_label == 4 and user.viewer.scene.camera.center[-2:] == pytest.approx((12, 32))


def test_deleted_labels_are_found_again_and_the_objects_are_not_taken_for_them(user, discs):
    user.viewer.add_image(discs()[0])
    _, labels = user.segment()
    split, objects = user.split()
    user.viewer.layers.remove(labels)
    user.run(split)
    assert objects in user.viewer.layers and len(split.table.columns["label"]) == 12
    assert user.viewer.layers[-1].metadata["napari_fcm"]["source"] == "Image labels"
