"""The viewer agrees with the command on what a file holds."""

import npe2
import numpy as np
import pytest
import roifile
import tifffile
from napari._app_model import get_app_model
from napari.components import ViewerModel
from npe2 import PluginManifest
from PIL import Image
from qtpy.QtWidgets import QFileDialog

from napari_fcm import io
from napari_fcm.batch import Specimen, analyse
from napari_fcm.widgets import reader


def write(path, data, axes, step=0.5, **more):
    metadata = {"axes": axes, "unit": "um", **more}
    tifffile.imwrite(path, data, imagej=True, resolution=(1 / step, 1 / step), metadata=metadata)
    return str(path)


def test_a_time_lapse_is_not_a_volume(user, discs, tmp_path):
    frames = np.stack([discs(seed=seed)[0] for seed in range(5)])
    (layer,) = user.viewer.open(write(tmp_path / "a.tif", frames, "TYX", finterval=30))
    widget, _ = user.segment()
    assert widget.inputs.main.role_fields[0].value == "time"
    assert widget.inputs.main.note.value == "From the file: axes TYX, pixels of 0.5 × 0.5 µm."
    table = user.split()[0].table.columns
    assert len(table["label"]) == 60 and set(table["unit"]) == {"µm²"}
    assert sorted(set(table["time"])) == [0, 30, 60, 90, 120]
    assert layer.scale.tolist() == [1, 1, 1]  # The user's layer is not changed.


def test_a_stack_has_its_files_spacing_unless_the_layer_has_its_own(user, steps, tmp_path):
    (layer,) = user.viewer.open(write(tmp_path / "a.tif", steps((5, 20, 20))[0], "ZYX", spacing=3))
    widget, labels = user.segment()
    assert labels.metadata["napari_fcm"]["parameters"]["spacing"] == [3, 0.5, 0.5]
    layer.scale = (2, 1, 1)
    user.run(widget)
    assert labels.metadata["napari_fcm"]["parameters"]["spacing"] == [2, 1, 1]
    assert "pixels of" not in widget.inputs.main.note.value


def test_labels_painted_by_hand_are_measured_in_their_images_units(user, discs, tmp_path):
    image, inside = discs()
    (layer,) = user.viewer.open(write(tmp_path / "a.tif", image, "YX"))
    user.viewer.add_labels(inside.astype(np.uint8))
    measure = user.open("Classes")
    measure.inputs.image.value = layer
    user.run(measure)
    assert measure.table.columns["area"].tolist() == [0.25 * inside.sum()]


def test_a_file_that_has_gone_or_changed_is_not_gone_by(user, steps, tmp_path):
    user.close(closed := user.panel())  # It must not read the file when that is opened.
    path = write(tmp_path / "a.tif", steps((5, 20, 20))[0], "TYX")
    user.viewer.open(path)
    write(path, steps((6, 20, 20))[0], "TYX")
    assert closed.find.inputs.image.value is None
    assert user.segment()[0].inputs.main.note.value == ""
    user.viewer.open(path)
    (tmp_path / "a.tif").unlink()
    widget = user.open("Find")
    widget.inputs.image.value = user.viewer.layers[-1]
    user.run(widget)


def test_a_file_that_does_not_say_what_its_axes_are_says_so(user, steps, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", steps((2, 5, 20, 20))[0], photometric="minisblack")
    user.viewer.open(tmp_path / "a.tif")
    assert "does not say" in user.segment()[0].inputs.main.note.value


def test_stage_positions_are_not_depth(user, steps, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", steps((5, 2, 20, 20))[0], metadata={"axes": "TRYX"})
    user.viewer.open(tmp_path / "a.tif")
    assert user.open("Find").inputs.main.grid().axes == "TTYX"


def test_pixels_that_a_batch_reads_otherwise_are_pointed_out(user, discs, tmp_path):
    (layer,) = ViewerModel().open(write(tmp_path / "a.tif", discs()[0], "YX"))
    layer.data = layer.data // 2
    user.viewer.add_layer(layer)
    assert "A batch reads other pixels" in user.open("Find").inputs.main.note.value


def test_the_reader_claims_nothing_that_napari_opens(tmp_path):
    (contribution,) = PluginManifest.from_file(
        reader.Path(io.__file__).parents[1] / "napari.yaml"
    ).contributions.readers
    for name in [
        "a.tif",
        "a.ome.tif",
        "a.png",
        "a.jpg",
        "a.bmp",
        "a.lsm",
        "a.svs",
        "a.zarr",
        "a.nrrd",
        "a.csv.gz",
    ]:
        assert reader.get_reader(name) is None
        assert not any(name.endswith(pattern[1:]) for pattern in contribution.filename_patterns)
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((4, 4), np.uint8))
    assert reader.get_reader(str(tmp_path)) is None
    assert all(reader.get_reader(name) for name in ["T1.NII.GZ", "a.dcm", "a.czi", "a.nd2", "a.lif"])
    assert set(reader.SUFFIXES) <= set(io.formats.FORMATS)


def test_channels_open_as_layers_with_their_names_and_scale(user, discs, monkeypatch, tmp_path):
    monkeypatch.setattr(reader, "SUFFIXES", [".ome.tif"])
    data = np.stack([discs(100)[0], discs()[0]])
    metadata = {"axes": "CYX", "Channel": {"Name": ["GFP", "DAPI"]}, "PhysicalSizeX": 2, "PhysicalSizeY": 2}
    tifffile.imwrite(path := tmp_path / "a.ome.tif", data, metadata=metadata)
    for layer in reader.get_reader(path)(path):
        user.viewer._add_layer_from_data(*layer)
    assert [(k.name, *k.scale) for k in user.viewer.layers] == [("a GFP", 2, 2), ("a DAPI", 2, 2)]
    user.segment()
    split, _ = user.split()
    np.testing.assert_allclose(split.table.columns["mean_intensity_GFP"], 300, atol=8)
    user.save_settings(tmp_path / "settings.json")
    assert io.read_settings(tmp_path / "settings.json").channels == ("DAPI",)


@pytest.mark.parametrize("how", ["folder", "stack"])
def test_a_dicom_series_opens_as_one_calibrated_volume(user, monkeypatch, tmp_path, how):
    import SimpleITK as itk

    volume = np.random.default_rng(0).integers(90, 110, (6, 32, 40), np.int16)
    volume[:3, 10:22, 10:22] += 500
    writer = itk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    for z, plane in enumerate(volume):
        image = itk.GetImageFromArray(plane)
        image.SetSpacing((0.5, 0.5))
        tags = {"0008|0060": "CT", "0020|000e": "1.2.3", "0020|000d": "1.2", "0020|0013": str(6 - z)}
        for tag, value in (tags | {"0020|0032": f"0\\0\\{2 * z}", "0020|0037": "1\\0\\0\\0\\1\\0"}).items():
            image.SetMetaData(tag, value)
        writer.SetFileName(str(tmp_path / f"{9 - z}.dcm"))
        writer.Execute(image)
    if how == "folder":
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
        get_app_model().commands.execute_command("napari-fcm.reader.choose_folder").result()
    else:
        user.viewer.open(sorted(tmp_path.iterdir()), stack=True, plugin="napari-fcm")
    (layer,) = user.viewer.layers
    np.testing.assert_array_equal(layer.data, volume)
    assert (list(layer.scale), str(layer.units[0])) == ([2, 0.5, 0.5], "millimeter")
    assert user.segment()[1].metadata["napari_fcm"]["parameters"]["field"] == "none"  # CT has no shading.
    split, _ = user.split()
    split.export("rois", tmp_path / "a.zip")
    user.wait(split)
    # ImageJ sorts the slices by their numbers, which run against their positions.
    assert sorted(roi.z_position for roi in roifile.roiread(tmp_path / "a.zip")) == [4, 5, 6]


def test_napari_need_not_ask_how_to_open_a_folder(user, tmp_path):
    io.write_image(path := tmp_path / "a.ome.zarr", np.ones((6, 8), "uint8"), spacing=(2, 2), unit="µm")
    for folder in path, tmp_path:
        readers = npe2.PluginManager.instance().iter_compatible_readers(str(folder))
        assert [each.plugin_name for each in readers] == ["napari"]
    reader.open_folder(user.viewer, path)
    assert list(user.viewer.layers["a"].scale) == [2, 2]


@pytest.mark.parametrize("kind", ["white is zero", "signed", "turned", "turned picture"])
def test_the_viewer_measures_the_pixels_that_a_batch_does(user, discs, tmp_path, kind):
    image = discs()[0].astype(float)[:, :-3]
    image = (200 * (image - image.min()) / np.ptp(image)).astype(np.uint16)
    path = tmp_path / ("a.png" if "picture" in kind else "a.tif")
    size = {"resolution": (2e4, 1e4), "resolutionunit": "CENTIMETER"}
    if kind == "white is zero":
        tifffile.imwrite(path, ~image, photometric="miniswhite", **size)
    elif kind == "signed":
        write(path, image + 32700, "YX", cf=0, c0=-32768, c1=1)
    elif kind == "turned":
        tifffile.imwrite(path, image, extratags=[(274, "H", 1, 6, True)], **size)
    else:
        exif = Image.Exif()
        exif[274] = 6
        Image.fromarray(image.astype(np.uint8)).save(path, exif=exif)
    user.viewer.open(str(path))
    widget, _ = user.segment()
    assert ("upright" if "turned" in kind else "as the file defines") in widget.inputs.main.note.value
    table = user.split()[0].table.columns
    file = io.read_image(path)
    specimen = Specimen(file.data, file.axes, file.spacing, unit=file.unit)
    expected = analyse(specimen, io.Settings(objects={})).tables["objects"]
    for name in "area", "mean_intensity":
        assert sorted(table[name]) == pytest.approx(sorted(expected[name]), rel=0.02 * ("turned" in kind))


def first_size(table):
    return next(table[name][0] for name in ("area", "volume") if name in table), table["unit"][0]


@pytest.mark.parametrize(("stored", "own_reader"), [("ZYX", True), ("TYX", False)])
def test_part_of_a_voxel_size_is_taken_as_a_batch_takes_it(user, steps, tmp_path, stored, own_reader):
    path, sizes = tmp_path / "a.ome.tif", {"PhysicalSizeX": 2, "PhysicalSizeY": 2}
    tifffile.imwrite(path, steps((5, 20, 30))[0], metadata={"axes": stored, **sizes})
    if own_reader:
        reader.open_folder(user.viewer, path)
    else:
        user.viewer.open(path)
    widget = user.open("Find")
    for role, axes, size in ("depth", "ZYX", (1500, "px³")), ("slice by slice", "TYX", (1200, "µm²")):
        widget.inputs.main.role_fields[0].value = role
        user.run(widget)
        user.run(measure := user.open("Classes"))
        assert first_size(measure.table.columns) == size
        for form in widget.inputs.main, measure.inputs.main:
            assert ("only part of its voxel size" in form.note.value) == (role == "depth")
        image = io.read_image(path, axes=axes)
        specimen = Specimen(image.data, axes, image.spacing, unit=image.unit)
        tables = analyse(specimen, io.Settings({"n_clusters": 2})).tables
        assert first_size(tables["measurements"]) == size


def test_a_scale_that_the_user_gives_completes_the_voxel_size(user, steps):
    layer = user.viewer.add_image(steps((5, 20, 30))[0], scale=(1, 2, 2), units=("pixel", "um", "um"))
    form = user.open("Find").inputs.main
    assert (form.grid().spacing, form.grid().unit) == ((1, 1, 1), "px") and "only part" in form.note.value
    layer.scale = (3, 2, 2)
    assert (form.grid().spacing, form.grid().unit) == ((3, 2, 2), "µm") and not form.note.value


def test_part_of_a_voxel_size_is_not_saved_as_the_whole(user, steps, tmp_path):
    metadata = {"axes": "ZYX", "PhysicalSizeX": 2, "PhysicalSizeY": 2}
    tifffile.imwrite(tmp_path / "a.ome.tif", steps((5, 20, 30))[0], metadata=metadata)
    user.viewer.open(tmp_path / "a.ome.tif")
    user.segment()[1].save(str(tmp_path / "a_labels.nii"), plugin="napari-fcm")
    saved = io.read_image(tmp_path / "a_labels.nii")
    assert {axis.step for axis in saved.dims} == {None}
