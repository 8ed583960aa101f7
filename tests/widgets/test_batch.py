"""What the viewer did is what the batch does."""

import csv
import threading

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner

from napari_fcm import engine, io
from napari_fcm.cli import main


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def assert_same_table(user, split, batch_table, name, tmp_path, count=12):
    split.table.export(tmp_path / "viewer.csv")
    user.wait(split)
    ours = [{k: v for k, v in row.items() if k != "layer"} for row in rows(tmp_path / "viewer.csv")]
    theirs = [{key: row[key] for key in ours[0]} for row in rows(batch_table) if name in row["file"]]
    assert len(ours) == count and ours == theirs


@pytest.fixture
def plate(tmp_path, discs):
    """Two wells, whose second channel has the nuclei. The first has a brighter stripe."""
    (folder := tmp_path / "plate").mkdir()
    for seed, well in enumerate(["A01", "A02"]):
        other = discs(300, seed=seed + 5)[0]
        other[:, :40] += 4000
        data, metadata = np.stack([other, discs(seed=seed)[0]]), {"axes": "CYX", "unit": "um"}
        tifffile.imwrite(folder / f"{well}.tif", data, imagej=True, resolution=(4, 4), metadata=metadata)
    return folder


@pytest.mark.parametrize("channel_axis", [None, 0])
def test_one_settings_file_gives_the_same_table_in_the_viewer_and_the_command(
    user, plate, tmp_path, channel_axis
):
    user.viewer.open(plate / "A01.tif", **({} if channel_axis is None else {"channel_axis": 0}))
    segment, _ = user.segment(**({"channel": 1} if channel_axis is None else {}))
    split = user.open("Objects")
    split.parameters.fill({"min_size": 30})
    split.measurements.fill({"ring": 3})
    user.run(split)
    user.save_settings(path := tmp_path / "settings.json")
    done = CliRunner().invoke(
        main, ["segment", str(plate), "--out", str(tmp_path / "out"), "--settings", str(path)]
    )
    assert done.exit_code == 0, done.output
    assert "ring_mean_intensity_0" in split.table.columns
    assert_same_table(user, split, tmp_path / "out" / "objects.csv", "A01", tmp_path)

    user.viewer.window.remove_dock_widget("all")
    user.viewer.layers.clear()
    user.viewer.open(plate / "A02.tif", **({} if channel_axis is None else {"channel_axis": 0}))
    user.viewer.layers.selection.active = user.viewer.layers[0]
    segment = user.open("Find")
    user.load_settings(path)
    user.run(segment)
    user.run(split := user.open("Objects"))
    assert_same_table(user, split, tmp_path / "out" / "objects.csv", "A02", tmp_path)


def test_one_file_for_each_channel_from_the_viewer_to_a_batch(user, discs, tmp_path):
    (folder := tmp_path / "plate").mkdir()
    for seed, well in enumerate(["A01", "B07"]):
        for channel, bright in enumerate([100, 1000, 400]):
            tifffile.imwrite(folder / f"{well}f00d{channel}.tif", discs(bright, seed=3 * seed + channel)[0])
    green, red, nuclei = (user.viewer.open(folder / f"A01f00d{k}.tif")[0] for k in (2, 0, 1))
    nuclei.name = "DNA"
    user.segment()
    split = user.open("Objects")
    split.inputs.measured.value = [green, red]
    user.run(split)
    for name, mean in {"d0": 300, "DNA": 1200, "d2": 600}.items():
        np.testing.assert_allclose(split.table.columns[f"mean_intensity_{name}"], mean, rtol=0.05)
    batch = user.open("Batch")
    assert (batch.pattern.value, batch.images.value) == ("*d{channel}.tif", folder)
    batch.out.value = tmp_path / "out"
    user.run(batch)
    assert (batch.outcome.segmented, batch.outcome.failed) == (2, {}) and batch.report_button.visible
    assert_same_table(user, split, tmp_path / "out" / "objects.csv", "A01", tmp_path)


@pytest.mark.parametrize("contrasts", [["T2w"], ["T1w", "FLAIR"]])
def test_a_bids_cohort_is_run_on_the_contrasts_that_were_open(user, steps, tmp_path, contrasts):
    (root := tmp_path / "study").mkdir()
    (root / "dataset_description.json").write_text('{"Name": "study", "BIDSVersion": "1.8.0"}')
    for seed, subject in enumerate(["sub-01", "sub-02"]):
        (folder := root / subject / "anat").mkdir(parents=True)
        image = steps((8, 20, 30), 3, seed)[0]
        for suffix, data in {"T1w": image, "T2w": image[..., ::-1], "FLAIR": 500 - image}.items():
            io.write_image(
                folder / f"{subject}_{suffix}.nii.gz", data, axes="ZYX", spacing=(2, 1, 1), unit="mm"
            )
    first, *further = (
        user.viewer.open(folder / f"sub-02_{each}.nii.gz", plugin="napari-fcm")[0] for each in contrasts
    )
    _, labels = user.segment(3, image=first, channels=further)
    batch = user.open("Batch")
    batch.images.value, batch.out.value, batch.no_mask.value = root, tmp_path / "out", True
    user.run(batch)
    assert (batch.outcome.segmented, batch.outcome.failed) == (2, {})
    (written,) = (tmp_path / "out").glob("sub-02*_labels.nii.gz")
    np.testing.assert_array_equal(io.read_image(written).data.T, labels.data)


def test_settings_for_a_channel_that_the_image_lacks_are_refused(user, steps, tmp_path):
    io.write_settings(path := tmp_path / "a.json", io.Settings(channels=["DAPI"]))
    user.viewer.add_image(steps()[0])
    said = user.load_settings(path)
    assert "Error" in said and "DAPI" in said


def test_a_mask_that_cannot_be_saved_is_mentioned(user, plate, tmp_path):
    user.viewer.open(plate / "A01.tif")
    mask = user.viewer.add_shapes([[[0, 0], [60, 60]]], shape_type="rectangle", name="roi")
    user.segment(mask=mask, channel=1)
    assert "mask 'roi' is not saved" in user.save_settings(tmp_path / "a.json")
    batch = user.open("Batch")
    batch.out.value = tmp_path / "out"
    user.run(batch, error="made with a mask: choose Masks")
    batch.no_mask.value = True
    user.run(batch)


def test_a_batch_shows_progress_and_goes_on_after_cancel(user, plate, tmp_path, monkeypatch):
    io.write_settings(path := tmp_path / "a.json", io.Settings(channels=[1], objects={}))
    (plate / "broken.tif").write_bytes(b"II*\0")
    calls, go_on, segment = [], threading.Event(), engine.segment

    def held(image, **arguments):
        calls.append(image)
        assert np.array_equal(image.data, first) or go_on.wait(60)
        return segment(image, **arguments)

    first = tifffile.imread(plate / "A01.tif")[1]
    monkeypatch.setattr(engine, "segment", held)
    batch = user.open("Batch")
    user.run(batch, error="choose a layer")
    batch.settings.value = path
    user.run(batch, error="choose the folder")
    batch.images.value, batch.out.value = plate, tmp_path / "out"
    batch.run_button.native.click()
    user.until(lambda: batch.progress_bar.value >= 30 and "A01" in batch.status.value)
    batch.cancel_button.native.click()
    go_on.set()
    user.until(lambda: batch.worker.idle)
    assert batch.status.value.startswith("Cancelled") and (tmp_path / "out" / "A01_labels.tif").exists()
    user.run(batch)
    assert batch.outcome.kept >= 1 and batch.outcome.kept + batch.outcome.segmented == 2
    assert len(batch.outcome.failed) == 1 and "broken.tif" in batch.log.value


def run_batch(user, tmp_path):
    batch = user.open("Batch")
    batch.out.value = tmp_path / "out"
    user.run(batch)
    return batch


@pytest.mark.parametrize("stored", [None, 4])
def test_a_pixel_size_that_the_user_set_reaches_the_batch(user, discs, tmp_path, stored):
    (folder := tmp_path / "plate").mkdir()
    size = {"resolution": (stored, stored), "metadata": {"unit": "um"}, "imagej": True} if stored else {}
    tifffile.imwrite(folder / "A01.tif", discs()[0], **size)
    (layer,) = user.viewer.open(folder / "A01.tif")
    layer.scale, layer.units = (0.5, 0.5), "um"
    user.segment()
    split, _ = user.split()
    assert "0.5 × 0.5 µm" in run_batch(user, tmp_path).about.value
    assert_same_table(user, split, tmp_path / "out" / "objects.csv", "A01", tmp_path)
    assert "--spacing 0.5,0.5 --unit µm" in user.save_settings(tmp_path / "a.json")


def test_each_file_keeps_its_pixel_size_unless_the_user_set_one(user, steps, tmp_path):
    (folder := tmp_path / "scans").mkdir()
    for name, step in {"a": 0.7, "b": 2}.items():
        io.write_image(
            folder / f"{name}.nii", steps((4, 20, 30))[0], axes="ZYX", spacing=[step] * 3, unit="mm"
        )
    user.viewer.open(folder / "a.nii", plugin="napari-fcm")
    user.segment()
    run_batch(user, tmp_path)
    volumes = [float(row["volume"]) for row in rows(tmp_path / "out" / "measurements.csv")]
    assert volumes == pytest.approx([1200 * 0.7**3] * 2 + [1200 * 2**3] * 2)


@pytest.mark.parametrize("stored", ["ZYX", "NIfTI"])
def test_an_axis_that_the_user_calls_channels_is_repeated_and_loaded(user, discs, tmp_path, stored):
    (folder := tmp_path / "plate").mkdir()
    data = np.stack([discs(radius=12)[0], discs()[0]])
    if stored == "NIfTI":
        path, plugin = folder / "A01.nii", "napari-fcm"
        io.write_image(path, np.stack([data] * 3, 1), axes="TZYX", spacing=(1, 1, 1), unit="mm")
    else:
        path, plugin = folder / "A01.tif", "napari"
        tifffile.imwrite(path, data, imagej=True, metadata={"axes": stored})
    (image,) = user.viewer.open(path, plugin=plugin)
    segment = user.open("Find")
    segment.inputs.main.role_fields[0].value = "channels"
    segment.inputs.channel.value, segment.inputs.n_clusters = 1, 2
    user.run(segment)
    split, _ = user.split()
    assert run_batch(user, tmp_path).outcome.failed == {}
    found = [float(row["mean_intensity_0"]) for row in rows(tmp_path / "out" / "objects.csv")]
    assert sorted(found) == pytest.approx(sorted(split.table.columns["mean_intensity_0"]))
    user.save_settings(tmp_path / "a.json")
    user.viewer.layers.clear()
    user.viewer.open(path, plugin=plugin)
    user.load_settings(tmp_path / "a.json")
    assert (segment.inputs.main.grid().axes, segment.inputs.channel.value) == (
        "C" + "ZYX"[1 - image.ndim :],
        1,
    )


def test_objects_that_were_split_along_other_axes_are_not_offered_to_a_batch(user, discs):
    user.viewer.add_image(np.stack([discs(seed=seed)[0] for seed in range(3)]))
    user.segment()
    split = user.open("Objects")
    split.inputs.main.role_fields[0].value = "slice by slice"
    user.run(split)
    assert user.viewer.layers[-1] not in user.open("Batch").source.choices


def test_the_file_names_follow_a_rerun_with_more_channels(user, discs, tmp_path):
    for channel in 1, 0:
        tifffile.imwrite(tmp_path / f"A01d{channel}.tif", discs(seed=channel)[0])
        user.viewer.open(tmp_path / f"A01d{channel}.tif")
    user.segment()
    split, _ = user.split()
    batch = user.open("Batch")
    split.inputs.measured.value = [user.viewer.layers[0]]
    user.run(split)
    assert batch.pattern.value == "*d{channel}.tif"


def test_loaded_settings_are_saved_with_the_channel_that_is_chosen_now(user, discs, tmp_path):
    for channel in 0, 1:
        tifffile.imwrite(tmp_path / f"A01d{channel}.tif", discs(seed=channel)[0])
        user.viewer.open(tmp_path / f"A01d{channel}.tif")
    settings = io.Settings(channels=["DNA"], channel_names=["DNA", "GFP"], objects={})
    io.write_settings(path := tmp_path / "a.json", settings)
    widget = user.open("Find")
    user.load_settings(path)
    assert widget.inputs.image.value.name == "A01d0"
    user.save_settings(path)
    saved = io.read_settings(path)
    assert (saved.channels, saved.channel_names, saved.objects["neck"]) == (("DNA",), ("DNA", "GFP"), 0.02)
    widget.inputs.image.value = user.viewer.layers["A01d1"]
    user.save_settings(path)
    assert io.read_settings(path).channels == ()


def test_advice_names_what_the_viewer_has(user, plate, tmp_path):
    sizes = {"axes": "ZYX", "PhysicalSizeX": 2, "PhysicalSizeY": 2}
    tifffile.imwrite(plate / "partial.ome.tif", tifffile.imread(plate / "A01.tif"), metadata=sizes)
    batch = user.open("Batch")
    batch.settings.value, batch.images.value, batch.out.value = tmp_path / "a.json", plate, tmp_path / "out"
    io.write_settings(tmp_path / "a.json", io.Settings(objects={}))
    user.run(batch)
    assert "0 to 1: open one of the images and choose its Channel" in batch.log.value
    assert "px: set the scale and units" in batch.log.value and "--" not in batch.log.value
    io.write_settings(tmp_path / "a.json", io.Settings(channels=[1], objects={}))
    user.run(batch, error="(channel was None, now ['1']): tick Replace other results")
    user.viewer.open(plate / "A01.tif")
    user.segment(channel=1)
    split = user.open("Objects")
    split.measurements.fill({"cell_channel": "GFP"})
    user.run(split, error="no channel 'GFP'")
    assert split.status.value.endswith("choose another for Cell stain")


def test_an_images_warning_is_in_the_log_and_not_raised_in_napari_too(user, discs, tmp_path, recwarn):
    tifffile.imwrite(tmp_path / "empty.tif", discs(bright=0)[0])
    user.viewer.open(tmp_path / "empty.tif")
    user.segment()
    assert "only noise" in run_batch(user, tmp_path).log.value
    assert not [each for each in recwarn if each.category is engine.SegmentationWarning]


@pytest.mark.parametrize("unit", [None, "nm"])
def test_the_hints_are_saved_and_reach_the_objects_and_the_batch(user, discs, tmp_path, unit):
    (folder := tmp_path / "plate").mkdir()
    io.write_image(folder / "A01.tif", 2000 - discs()[0], axes="YX", spacing=(0.5, 0.5), unit="µm")
    (layer,) = user.viewer.open(folder / "A01.tif")
    if unit:  # The same pixel size as the file's.
        layer.scale, layer.units = (500, 500), unit
    typed = {"find": "dark", "diameter": "8000.0" if unit else "8.0", "sensitivity": 0.35}
    segment = user.open("Find")
    hints = segment.method.hints
    user.qtbot.wait(20)
    assert all(field.visible for field in hints.values())
    assert hints["diameter"].label == f"Diameter, {unit or 'µm'}"
    for name, value in typed.items():
        hints[name].value = value
    user.run(segment)
    split, objects = user.split()
    assert split.status.value.startswith("12 objects of class 1")
    run_batch(user, tmp_path)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out" / "A01_objects.tif"), objects.data)
    saved = io.read_settings(path := tmp_path / "out" / "settings.json").parameters
    assert [saved[name] for name in typed] == ["dark", 8, 0.35]
    segment.method.choice.value = "fcm"
    assert not any(field.visible for field in hints.values())
    user.close(segment)
    segment = user.open("Find")
    user.load_settings(path)
    assert {name: field.value for name, field in segment.method.hints.items()} == typed


def test_filters_and_cells_within_a_mask_are_the_commands_also_after_an_edit(user, discs, tmp_path):
    nuclei = discs()[0]
    nuclei[:32] = discs(radius=4)[0][:32]
    data = np.stack([nuclei, discs(radius=20, seed=1)[0]])[..., 12:]
    inside = np.broadcast_to(np.arange(116) < 102, (96, 116)).astype(np.uint8)
    tifffile.imwrite(path := tmp_path / "A01.tif", data, imagej=True, metadata={"axes": "CYX"})
    tifffile.imwrite(tmp_path / "mask.tif", inside)
    mask = user.viewer.add_labels(inside)
    user.viewer.open(path)
    user.segment(channel=0, mask=mask)
    split = user.open("Objects")
    split.parameters.fill({"min_size": 80, "exclude_border": True, "border_axes": "X"})
    split.measurements.fill({"cell_channel": "1", "ring": 3})
    user.run(split)
    assert split.status.value.splitlines()[0].endswith("Removed: 4 as too small, 4 at the border.")
    user.save_settings(settings := tmp_path / "a.json")
    arguments = [path, "--out", tmp_path / "out", "--settings", settings, "--mask", tmp_path / "mask.tif"]
    done = CliRunner().invoke(main, ["segment", *map(str, arguments)])
    assert done.exit_code == 0, done.output
    assert_same_table(user, split, tmp_path / "out" / "objects.csv", "A01", tmp_path, 4)
    objects = user.viewer.layers["A01 objects"]
    objects.fill((0, 48, 36), 0)
    objects.undo()
    user.until(lambda: not split.follower.busy)
    assert_same_table(user, split, tmp_path / "out" / "objects.csv", "A01", tmp_path, 4)
