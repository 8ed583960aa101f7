import json
import zipfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import tifffile

from napari_fcm.io import write_image

JOIN = "--pattern {well}_{channel}.tif"


def test_a_batchs_objects_measure_as_in_the_batch_and_follow_an_edit(run, plate, rows):
    plate()
    run(f"segment plate --out out {JOIN} --channel DAPI --ring 2 --overlay --memberships")
    objects = tifffile.imread("out/A01_objects.tif")
    tifffile.imwrite("out/A01_objects.tif", objects * (objects != 1))
    run(f"measure out --image plate {JOIN} --settings out/settings.json --out edited/table.csv --rois")
    for batch, again in zip(rows("out/objects.csv")[1:], rows("edited/table.csv"), strict=True):
        for name in "well", "label", "area", "solidity", "mean_intensity_GFP", "ring_mean_intensity_GFP":
            assert batch[name] == again[name]
    assert len(zipfile.ZipFile("edited/A01_rois.zip").namelist()) == 2
    run(f"measure out --image plate {JOIN} --classes --out classes.csv")
    assert [row["area"] for row in rows("classes.csv")] == [
        row["area"] for row in rows("out/measurements.csv")
    ]


def test_labels_from_elsewhere_beside_their_images(run, rows):
    labels = np.zeros((20, 30), np.uint16)
    labels[2:6, 2:7], labels[10:12, 20:23] = 7, 300
    for stem, gain in ("a", 1), ("b", 2):
        write_image(f"{stem}.tif", labels * gain, spacing=(0.5, 0.5), unit="um")
        write_image(f"{stem}_cp_masks.png", labels)
    write_image("c_cp_masks.png", labels)
    assert "no image named c" in run("measure . --image . --out table.csv", status=1)
    assert [
        (r["image"], r["label"], r["area"], r["unit"], r["mean_intensity"]) for r in rows("table.csv")
    ] == [
        ("a.tif", "7", "5.0", "µm²", "7.0"),
        ("a.tif", "300", "1.5", "µm²", "300.0"),
        ("b.tif", "7", "5.0", "µm²", "14.0"),
        ("b.tif", "300", "1.5", "µm²", "600.0"),
    ]
    assert "--overwrite" in run("measure c_cp_masks.png --out table.csv", status=1)
    run("measure c_cp_masks.png --out table.csv --overwrite")
    assert [(row["area"], row["unit"]) for row in rows("table.csv")] == [("20.0", "px²"), ("6.0", "px²")]
    assert "input" in run("measure c_cp_masks.png --image a.tif --out a.tif --overwrite", status=1)


@pytest.mark.parametrize("image", ["", "--image a.tif"])
def test_a_binary_mask_is_not_one_object(run, cells, rows, image):
    write_image("a.tif", cells()[0])
    write_image("mask.png", 255 * (cells()[0] > 500).astype("u1"))
    assert "4 pieces: give --split" in run(f"measure mask.png {image} --out t.csv", status=1)
    assert not Path("t.csv").exists()
    run(f"measure mask.png {image} --out t.csv --split")
    assert [row["pixels"] for row in rows("t.csv")] == ["145"] * 4


def test_objects_are_scored_as_objects(run, cells, rows):
    write_image("a.tif", cells(4)[0])
    run("segment a.tif --out out --objects")
    truth = tifffile.imread("out/a_objects.tif")
    truth[90:, 90:] = 9
    Path("truth").mkdir()
    write_image("truth/a.tif", truth)
    run("evaluate out --truth truth --objects --out scores.csv")
    (row,) = rows("scores.csv")
    assert (row["object_precision"], row["object_recall"], row["splits"], row["true_objects"]) == (
        "1.0",
        "0.8",
        "0",
        "5",
    )
    (scores,) = json.loads(run("evaluate out/a_objects.tif --truth truth --json"))
    assert scores["object_f1"] == pytest.approx(8 / 9) and "confusion" not in scores and "dice_1" not in row
    (scores,) = json.loads(run("evaluate out/a_objects.tif --truth truth --json --ignore 0"))
    assert scores["pixels"] == np.count_nonzero(truth)


def test_labels_with_part_of_a_voxel_size_say_so(run, rows):
    labels = np.pad(np.ones((2, 3, 4), np.uint8), 4)
    tifffile.imwrite("a.ome.tif", labels, metadata={"axes": "ZYX", "PhysicalSizeX": 2, "PhysicalSizeY": 2})
    printed = run("measure a.ome.tif --out table.csv")
    assert "only part of its voxel size" in printed and "Wrote 1 row to" in printed
    assert [(float(row["volume"]), row["unit"]) for row in rows("table.csv")] == [(24, "px³")]


@pytest.mark.parametrize("image", ["day2", "day2/img.tif"])
def test_labels_are_not_measured_in_an_image_that_has_its_own(run, cells, rows, image):
    for day, count in ("day1", 2), ("day2", 3):
        Path(day).mkdir()
        write_image(f"{day}/img.tif", cells(count)[0])
        run(f"segment {day} --out out --objects")
    assert "has labels of its own" in run(f"measure out --image {image} --out t.csv", status=1)
    assert [Path(row["file"]).stem for row in rows("t.csv")] == ["img_tif_objects"] * 3
    run(f"measure out/img_objects.tif --image {image} --out meant.csv")
    assert len(rows("meant.csv")) == 2


def test_an_analyze_pair_goes_by_either_of_its_files(run, scene, rows):
    image = scene((6, 24, 32))[0]
    nib.save(nib.Nifti1Pair(image, np.eye(4)), "t1.img")
    nib.save(nib.Nifti1Pair((np.indices(image.shape)[0] < 2).astype("u1"), np.eye(4)), "brain.img")
    run("segment t1.img --mask brain.img --out out --method fcm -c 2")
    assert [row["pixels"] for row in rows("out/measurements.csv")] == ["768", "768"]
    run("measure brain.img --image t1.img --classes --out t.csv")
    assert float(rows("t.csv")[0]["mean_intensity"]) == pytest.approx(image[:2].mean())
    assert json.loads(run("evaluate brain.img --truth brain.img --json"))[0]["accuracy"] == 1


def test_a_batchs_labels_are_measured_within_their_mask(run, cells, rows):
    image, mask = cells()[0], (np.arange(96) < 58) * np.ones((96, 1), "u1")
    tifffile.imwrite("a.tif", image * mask)
    tifffile.imwrite("mask.tif", mask)
    run("segment a.tif --mask mask.tif --out out --ring 5")
    measure = "measure out --image a.tif --ring 5 --out again.csv --overwrite"

    def rings(path):
        return [float(row["ring_mean_intensity"]) for row in rows(path)]

    run(measure)
    assert rings("again.csv") == rings("out/objects.csv") == pytest.approx([100] * 3, abs=3)
    Path("mask.tif").rename("moved.tif")
    assert "give --mask" in run(measure, status=1)
    run(f"{measure} --mask moved.tif")
    assert rings("again.csv") == rings("out/objects.csv")


def test_cells_around_filtered_objects_get_a_warning_and_a_remedy(run, cells, rows):
    write_image("a.tif", cells()[:, 14:], axes="CYX")
    run("segment a.tif --out out --channel 0 --cell-channel 1 --exclude-border")
    measure = "measure out --image a.tif --settings out/settings.json --out"
    assert "filters removed objects from it (3 at the border)" in run(f"{measure} edited.csv")
    assert "Warning" not in run(f"{measure} again.csv --split")
    assert [row["cell_area"] for row in rows("again.csv")] == [rows("out/objects.csv")[0]["cell_area"]]
