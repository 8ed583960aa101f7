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


def assert_same_table(user, split, batch_table, name, tmp_path):
    split.table.export(tmp_path / "viewer.csv")
    user.wait(split)
    ours = [{k: v for k, v in row.items() if k != "layer"} for row in rows(tmp_path / "viewer.csv")]
    theirs = [{key: row[key] for key in ours[0]} for row in rows(batch_table) if name in row["file"]]
    assert len(ours) == 12 and ours == theirs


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
    split = user.open("Split objects")
    split.parameters.fill({"min_size": 30})
    split.measurements.fill({"ring": 3})
    user.run(split)
    segment.save_settings(path := tmp_path / "settings.json")
    user.wait(segment)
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
    (segment := user.open("Segment")).load_settings(path)
    user.run(segment)
    user.run(split := user.open("Split objects"))
    assert_same_table(user, split, tmp_path / "out" / "objects.csv", "A02", tmp_path)


def test_one_file_for_each_channel_from_the_viewer_to_a_batch(user, discs, tmp_path):
    (folder := tmp_path / "plate").mkdir()
    for seed, well in enumerate(["A01", "B07"]):
        for channel, bright in enumerate([100, 1000, 400]):
            tifffile.imwrite(folder / f"{well}f00d{channel}.tif", discs(bright, seed=3 * seed + channel)[0])
    green, red, nuclei = (user.viewer.open(folder / f"A01f00d{k}.tif")[0] for k in (2, 0, 1))
    nuclei.name = "DNA"
    user.segment()
    split = user.open("Split objects")
    split.inputs.measured.value = [green, red]
    user.run(split)
    for name, mean in {"d0": 300, "DNA": 1200, "d2": 600}.items():
        np.testing.assert_allclose(split.table.columns[f"mean_intensity_{name}"], mean, rtol=0.05)
    split.batch_button.native.click()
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
    (widget := user.open("Segment")).load_settings(path)
    assert "Error" in widget.status.value and "DAPI" in widget.status.value


def test_a_mask_that_cannot_be_saved_is_mentioned(user, plate, tmp_path):
    user.viewer.open(plate / "A01.tif")
    mask = user.viewer.add_shapes([[[0, 0], [60, 60]]], shape_type="rectangle", name="roi")
    widget, _ = user.segment(mask=mask, channel=1)
    widget.save_settings(tmp_path / "a.json")
    user.wait(widget)
    assert "mask 'roi' is not saved" in widget.status.value
    batch = user.open("Batch")
    batch.out.value = tmp_path / "out"
    user.run(batch, error="made with a mask: give Masks")
    batch.no_mask.value = True
    user.run(batch)


def test_a_batch_shows_progress_and_goes_on_after_cancel(user, plate, tmp_path, monkeypatch):
    io.write_settings(path := tmp_path / "a.json", io.Settings(channels=[1], objects={}))
    (plate / "broken.tif").write_bytes(b"II*\0")
    calls, go_on, segment = [], threading.Event(), engine.segment

    def held(image, **arguments):
        calls.append(image)
        assert np.array_equal(image, first) or go_on.wait(60)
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
