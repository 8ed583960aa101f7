import numpy as np
import pytest
from napari.layers import Image, Shapes

from napari_fcm.widgets.layers import shapes
from napari_fcm.widgets.layers.shapes import shapes_mask


@pytest.mark.parametrize("block", [2048, 16])
def test_shapes_are_taken_where_they_lie_in_the_world(monkeypatch, block):
    monkeypatch.setattr(shapes, "BLOCK", block)
    image = Image(np.zeros((40, 50)), scale=(2, 0.5), translate=(10, -3))
    drawn = Shapes(scale=(0.1, 0.1))
    drawn.add_ellipses([[[500, 100], [201, 61]]])
    drawn.add_polygons([[[-95, -101], [305, -101], [305, 11], [-95, 11]]])  # Partly outside.
    drawn.add_lines([[[100, 0], [800, 200]]])
    y, x = np.indices((40, 50)) * [[[2]], [[0.5]]] + [[[10]], [[-3]]]
    expected = (np.hypot((y - 50) / 20.1, (x - 10) / 6.1) <= 1) | ((y < 30.5) & (x < 1.1))
    np.testing.assert_array_equal(shapes_mask(drawn, image), expected)


def test_shapes_on_one_plane_hold_for_all_and_on_several_for_their_own():
    image, drawn = Image(np.zeros((2, 5, 20, 20))), Shapes(ndim=4)
    corners = [(1.5, 1.5), (1.5, 5.5), (5.5, 5.5), (5.5, 1.5)]
    drawn.add_rectangles([[(0, 1, *corner) for corner in corners]])
    assert np.asarray(shapes_mask(drawn, image)).sum((2, 3)).tolist() == [[16] * 5] * 2
    drawn.add_rectangles([[(0, 3, *corner) for corner in corners]])
    assert np.asarray(shapes_mask(drawn, image)).sum((2, 3)).tolist() == [[0, 16, 0, 16, 0]] * 2


def test_a_shapes_layer_is_a_mask_for_the_preview_the_run_and_its_script(user, steps):
    image, truth = steps((3, 40, 48))
    user.viewer.add_image(image)
    widget = user.open("Find")
    widget.inputs.mask.value = drawn = user.viewer.add_shapes()
    user.run(widget, error="no rectangle")
    user.viewer.layers.remove(drawn)
    widget.inputs.mask.value = user.viewer.add_shapes([[[9.5, 9.5], [29.5, 39.5]]], shape_type="rectangle")
    expected = np.zeros_like(truth)
    expected[:, 10:30, 10:40] = truth[:, 10:30, 10:40]
    widget.preview.checkbox.value = True
    user.until(lambda: not widget.preview.busy)
    np.testing.assert_array_equal(widget.preview.layer.data, expected)
    user.run(widget)
    layer, names = user.viewer.layers[-1], {"viewer": user.viewer}
    exec(layer.metadata["napari_fcm"]["script"], names)
    np.testing.assert_array_equal(layer.data, expected)
    np.testing.assert_array_equal(names["labels"], expected)
