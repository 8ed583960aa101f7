"""A table follows the edits of every layer that it was measured from."""

import numpy as np
import pytest


def followed(user, widget, table="table"):
    user.until(lambda: not widget.follower.busy)
    assert "Error" not in widget.status.value
    return getattr(widget, table).columns


@pytest.mark.parametrize("channels", [False, True])
def test_objects_follow_edits_and_keep_the_users_column(user, discs, channels):
    image = discs()[0]
    user.viewer.add_image(
        np.stack([image] * 2) if channels else image, axis_labels=tuple("cyx"[not channels :])
    )
    user.segment()
    split, layer = user.split()
    layer.features["note"] = list("abcdefghijkl")
    at = (1,) * channels + (16, 48)
    label = layer.data[at]
    layer.fill(at, 0)
    assert label not in followed(user, split)["label"] and split.status.value.startswith("11 objects")
    assert "".join(layer.features["note"]) == "abcdefghijkl".replace(chr(96 + label), "")
    layer.undo()
    assert len(followed(user, split)["label"]) == 12 and "".join(layer.features["note"]) == "abcdefghijkl"
    np.testing.assert_array_equal(layer.features["area"], split.table.columns["area"])


@pytest.fixture
def cells(user, discs):
    """Split objects on nuclei within cells, with one spot."""
    spots = discs(bright=0, seed=2)[0]
    spots[15:18, 15:18] += 900
    image = np.stack([discs()[0], discs(radius=13, seed=1)[0], spots])
    user.viewer.add_image(image, name="a", axis_labels=tuple("cyx"))
    user.segment(channel=0)
    split = user.open("Objects")
    split.measurements.fill({"cell_channel": "1", "spot_channel": "2"})
    user.run(split)
    return split, *(user.viewer.layers[f"a {kind}"] for kind in ("objects", "cells", "spots"))


def areas(layer):
    counts = np.bincount(layer.data[0].ravel())[1:]
    return counts[counts > 0]


def test_edited_cells_and_spots_are_measured_as_they_are(user, cells):
    split, objects, cells, spots = cells
    before = split.table.columns
    np.testing.assert_array_equal(before["cell_area"], areas(cells))
    assert before["spots"].sum() == spots.data.max() == 1
    cells.brush_size = 3
    cells.paint((0, 16, 5), 0)
    np.testing.assert_array_equal(followed(user, split)["cell_area"], painted := areas(cells))
    assert painted[0] < before["cell_area"][0]
    spots.fill((0, 16, 16), 0)
    objects.fill((0, 80, 112), 0)
    table = followed(user, split)
    assert table["spots"].sum() == 0 and table["cell_area"].tolist() == painted[:11].tolist()
    np.testing.assert_array_equal(objects.features["cell_area"], table["cell_area"])


def test_cells_that_were_not_edited_grow_again_from_edited_objects(user, cells):
    split, objects, cells, spots = cells
    objects.fill((0, 16, 16), 20)
    np.testing.assert_array_equal(followed(user, split)["cell_area"], areas(cells))
    assert cells.data[0, 16, 5] == 20 and len(user.viewer.layers) == 5
    split.measurements.fill({})
    user.run(split)
    assert cells not in user.viewer.layers and spots not in user.viewer.layers


def test_objects_follow_their_image_and_notice_new_class_labels(user, discs):
    image = user.viewer.add_image(discs()[0])
    _, labels = user.segment()
    split, _ = user.split()
    image.data = image.data * 2
    np.testing.assert_allclose(followed(user, split)["mean_intensity"], 2400, atol=20)
    assert "has changed" not in split.status.value
    labels.fill((16, 16), 1)
    assert len(followed(user, split)["label"]) == 12 and "has changed since" in split.status.value


def test_classes_follow_an_edit_and_a_new_scale(user, steps):
    layer = user.viewer.add_labels(steps()[1].copy())
    user.run(measure := user.open("Classes"))
    layer.fill((0, 0), 2)
    assert followed(user, measure)["area"].tolist() == [40 * 48]
    layer.scale = (2, 2)
    assert followed(user, measure)["area"].tolist() == [4 * 40 * 48]


def test_scores_follow_the_reference_and_a_sweep_is_withdrawn(user, steps):
    image, truth = steps()
    reference = user.viewer.add_labels(truth.copy())
    user.viewer.add_image(image, name="a")
    widgets = compare, sweep = [user.open(name) for name in ("Compare methods", "Noise sweep")]
    sweep.levels.value = "0"
    for widget in widgets:
        widget.methods.value, widget.reference.value = ["fcm"], reference
        user.run(widget)
    evaluate = user.open("Evaluate")
    evaluate.reference.value = reference
    user.run(evaluate)
    reference.paint((20, 10), 2)
    accuracy = np.mean(reference.data == user.viewer.layers["a fcm"].data)
    assert followed(user, compare)["accuracy"].tolist() == [accuracy] != [1]
    scores = followed(user, evaluate, "scores")
    assert scores["value"][scores["score"] == "accuracy"].tolist() == [accuracy]
    assert user.viewer.layers["a fcm disagreement"].data.mean() == pytest.approx(1 - accuracy)
    assert not followed(user, sweep) and "Run again" in sweep.status.value


def test_a_table_that_cannot_follow_is_removed(user, steps):
    image = user.viewer.add_image(steps()[0])
    user.segment()
    user.run(measure := user.open("Classes"))
    image.data = image.data[1:]
    user.until(lambda: not measure.follower.busy)
    assert not measure.table.columns and "has shape" in measure.status.value
