import nibabel as nib
import numpy as np
import pytest
from napari.components import ViewerModel
from napari.layers import Layer
from npe2 import PluginManifest
from scipy.spatial.transform import Rotation

from napari_fcm.engine import segment
from napari_fcm.io import read_image
from napari_fcm.widgets import nifti, reader
from napari_fcm.widgets.layers.grid import LayerGrid, default_roles, placement, with_leading_axis

TURN = Rotation.from_euler("xyz", [70, -10, 35], degrees=True).as_matrix()
OBLIQUE = nib.affines.from_matvec(TURN * [-1, 1.5, 3], [40, -25, 7])
SHEARED = OBLIQUE @ nib.affines.from_matvec(np.array([[1, 0, 0.4], [0, 1, 0], [0, 0, 1]]))


@pytest.fixture(autouse=True)
def nothing_opened_yet(monkeypatch, npe2pm):
    npe2pm.register(PluginManifest.from_distribution("napari-fcm"))
    monkeypatch.setattr(nifti, "_opened", {})


def opened(path, shape=(12, 10, 6), affine=OBLIQUE):
    truth = np.ones(shape, np.uint8)
    truth[:5] = 2
    data = truth * 100 + np.random.default_rng(0).normal(0, 4, shape)
    nib.Nifti1Image(data, affine, dtype=">i2").to_filename(path)
    viewer = ViewerModel()
    (layer,) = viewer.open(str(path), plugin="napari-fcm")
    return viewer, layer, truth


def saved(layer, path):
    assert layer.save(str(path), plugin="napari-fcm") == [str(path)]
    return nib.load(path)


@pytest.mark.filterwarnings("error:Non-orthogonal")
@pytest.mark.parametrize("affine", [OBLIQUE, SHEARED], ids=["oblique", "sheared"])
@pytest.mark.parametrize("shape", [(12, 10), (12, 10, 3), (12, 10, 6, 1), (12, 10, 6, 2)])
def test_opened_segmented_and_saved_it_lines_up(tmp_path, shape, affine):
    viewer, layer, truth = opened(tmp_path / "t1.nii.gz", shape, affine)
    grid = LayerGrid.of(layer, default_roles(layer, viewer))
    assert grid.axes == "TZYX"[-len(shape) :]
    assert (grid.spacing, grid.unit) == (pytest.approx((3, 1.5, 1)[-len(shape) :], 1e-5), "mm")
    result = segment(layer.data, 2, "fcm", axes=grid.axes, spacing=grid.spacing)
    labels = viewer.add_labels(result.labels, metadata=dict(layer.metadata), **placement(layer))
    file = saved(labels, tmp_path / "out.nii.gz")
    np.testing.assert_allclose(file.affine, affine, atol=1e-4)
    np.testing.assert_array_equal(file.dataobj, truth)


def test_memberships_become_the_fourth_axis(tmp_path):
    _, layer, truth = opened(tmp_path / "t1.nii")
    stack = np.stack([truth.T == 1, truth.T == 2]).astype("f4")
    options = with_leading_axis(placement(layer), "class") | {"metadata": layer.metadata}
    file = saved(Layer.create(stack, options, "image"), tmp_path / "out.nii")
    np.testing.assert_allclose(file.affine, OBLIQUE, atol=1e-4)
    np.testing.assert_array_equal(file.dataobj[..., 1], truth == 2)


def test_labels_made_with_naparis_own_button_line_up_too(tmp_path):
    viewer, _, truth = opened(tmp_path / "t1.nii")
    viewer._new_labels()
    file = saved(viewer.layers[-1], tmp_path / "out.nii")
    assert file.shape == truth.shape
    np.testing.assert_allclose(file.affine, OBLIQUE, atol=1e-4)


def test_a_layer_that_could_belong_to_two_volumes_is_not_guessed_at(tmp_path):
    _, layer, truth = opened(tmp_path / "a.nii", affine=np.diag([2.0, 2, 2, 1]))
    opened(tmp_path / "b.nii", affine=np.diag([-2.0, 2, 2, 1]))
    with pytest.raises(ValueError, match="several NIfTI volumes"):
        nifti.write_labels(str(tmp_path / "out.nii"), [(truth.T, placement(layer), "labels")])


def test_a_moved_layer_is_saved_where_it_now_is(tmp_path):
    _, layer, _ = opened(tmp_path / "t1.nii")
    layer.translate = layer.translate + np.array([6, 0, 0])  # Two planes.
    moved = OBLIQUE @ nib.affines.from_matvec(np.eye(3), [0, 0, 2])
    np.testing.assert_allclose(saved(layer, tmp_path / "out.nii").affine, moved, atol=1e-4)


def test_a_layer_from_elsewhere_keeps_its_scale(tmp_path):
    labels = ViewerModel().add_labels(np.ones((4, 5, 6), np.int64), scale=(2, 0.5, 0.25), units=("um",) * 3)
    file = saved(labels, tmp_path / "out.nii")
    assert (file.shape, file.header.get_zooms()) == ((6, 5, 4), (0.25, 0.5, 2))
    assert (file.header.get_xyzt_units()[0], file.get_data_dtype()) == ("micron", "int32")


def test_results_open_as_labels(tmp_path):
    nib.Nifti1Image(np.ones((4, 5, 6), np.uint8), OBLIQUE).to_filename(path := tmp_path / "t1_labels.nii")
    ((_, _, kind),) = reader.get_reader([str(path)])([str(path)])
    assert kind == "labels"


@pytest.mark.parametrize("kind", ["image", "labels"])
def test_a_name_without_an_extension_is_left_to_napari(tmp_path, npe2pm, kind):
    npe2pm.register(PluginManifest.from_distribution("napari"))  # After ours, which is the worse order.
    layer = Layer.create(np.ones((4, 5), np.uint8), {}, kind)
    assert layer.save(str(tmp_path / "cells")) == [str(tmp_path / "cells.tif")]
    assert layer.save(str(tmp_path / "cells.nii.gz")) == [str(tmp_path / "cells.nii.gz")]


@pytest.mark.parametrize("axes", ["tzyx", "czyx", "zcyx", "tczyx", "ctzyx", "tzcyx", "tyx", "cyx", "tcyx"])
def test_time_is_the_fourth_axis_and_channels_the_fifth(tmp_path, axes):
    lengths, steps = dict(zip("xyztc", (7, 6, 5, 4, 2), strict=True)), {"x": 0.25, "y": 0.5, "z": 2}
    data = np.random.default_rng(0).random([lengths[letter] for letter in axes], np.float32)
    options = {"axis_labels": tuple(axes), "scale": [steps.get(letter, 1) for letter in axes]}
    file = saved(Layer.create(data, options, "image"), tmp_path / "out.nii")
    wanted = "xyztc" if "c" in axes else "xyzt"
    assert file.shape == tuple(lengths[letter] if letter in axes else 1 for letter in wanted)
    expected = data.transpose([axes.index(letter) for letter in wanted if letter in axes])
    np.testing.assert_array_equal(np.squeeze(file.dataobj), expected)
    assert file.header.get_zooms()[:3] == (0.25, 0.5, 2 if "z" in axes else 1)


def test_a_layer_has_the_voxel_size_that_a_batch_reads(tmp_path):
    file = nib.MGHImage(np.ones((4, 5, 6), np.float32), None)
    file.header["Mdc"] = 2 * np.eye(3)  # Directions that are not of length 1, beside voxels of 1 mm.
    nib.MGHImage(file.dataobj, None, file.header).to_filename(path := tmp_path / "a.mgz")
    (layer,) = ViewerModel().open(str(path), plugin="napari-fcm")
    assert tuple(layer.scale[::-1]) == read_image(path).spacing
    np.testing.assert_allclose(saved(layer, tmp_path / "out.nii").affine, nib.load(path).affine, atol=1e-4)
