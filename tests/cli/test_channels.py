"""The commonest job: find nuclei in one channel, and measure the others in each."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tifffile

from napari_fcm.batch import Specimen, analyse
from napari_fcm.batch.patterns import Pattern
from napari_fcm.io import (
    Settings,
    read_image,
    read_settings,
    save_settings,
    write_csv,
    write_image,
    write_settings,
)

JOINED = "segment plate --out out --pattern {well}_{channel}.tif --channel DAPI --objects"


def write_named(path, data, axes="CYX", names=("DAPI", "GFP"), **more):
    metadata = {"axes": axes, "Channel": {"Name": list(names)}, **more}
    tifffile.imwrite(path, data, ome=True, photometric="minisblack", metadata=metadata)


@pytest.mark.parametrize("channel", ["DAPI", "dapi", "1"])
def test_one_channel_is_segmented_and_all_are_measured(run, cells, rows, channel):
    write_named("a.ome.tif", cells()[::-1], names=["GFP", "DAPI"])
    run(f"segment a.ome.tif --out out --channel {channel} --ring 3")
    table = rows("out/objects.csv")
    assert [int(row["pixels"]) for row in table] == pytest.approx([145] * 4, abs=8)
    for column in "mean_intensity_GFP", "ring_mean_intensity_GFP":
        assert [float(row[column]) for row in table] == pytest.approx([500] * 4, abs=5)
    assert [(row["result"], row["objects"]) for row in rows("out/images.csv")] == [("a", "4")]


def test_the_border_of_a_thin_stack_can_leave_out_its_planes(run, cells, rows):
    stack = np.stack([cells(9, seed=seed)[0, :, 14:] for seed in range(6)])
    tifffile.imwrite("a.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    assert "give --border-axes YX" in run("segment a.tif --out none --exclude-border")
    run("segment a.tif --out out --exclude-border --border-axes YX")
    assert [(row["objects"], row["removed_border"]) for row in rows("out/images.csv")] == [("6", "3")]


def test_a_batch_gives_the_table_of_the_shared_steps(run, cells, rows):
    write_named("a.ome.tif", cells(), PhysicalSizeX=0.5, PhysicalSizeY=0.5)
    settings = Settings(
        {"axes": "YX"}, ["DAPI"], objects={"min_size": 20}, measurements={"cell_channel": "GFP"}
    )
    write_settings("s.json", settings)
    run("segment a.ome.tif --out out --settings s.json")
    run("segment a.ome.tif --out again --settings out/settings.json")
    specimen = Specimen(cells(), "CYX", (0.5, 0.5), ["DAPI", "GFP"], unit="µm")
    for name, table in analyse(specimen, read_settings("s.json")).tables.items():
        write_csv("expected.csv", table)
        for folder in "out", "again":
            pairs = zip(rows("expected.csv"), rows(f"{folder}/{name}.csv"), strict=True)
            assert all(expected.items() <= row.items() for expected, row in pairs)


@pytest.mark.parametrize(
    ("saved", "file", "options", "message"),
    [
        (
            "YX",
            "both",
            "",
            "made on one channel, but the image has channels 0 (DAPI), 1 (GFP): give --channel",
        ),
        ("YX", "both", "--axes CYX", "give --channel"),
        ("CYX", "one", "", "made on several channels"),
        ("YX", "volume", "", "made on YX, but the image is ZYX"),
        ("ZYX", "one", "", "made on ZYX, but the image is YX"),
        (None, "both", "--channel RFP", "no channel 'RFP': the image has channels 0 (DAPI), 1 (GFP)"),
        (None, "both", "--channel 2", "no channel '2'"),
        (None, "both", "--channel DAPI,0", "twice"),
        (None, "one", "--channel DAPI", "one channel, without a name"),
        (None, "one", "--channel-names a,b", "name 2 channels, but the image has 1"),
        (None, "both", "--channel 0 --cell-channel RFP", "no channel 'RFP'"),
        (None, "one", "--object-class 4", "there are 3 classes"),
    ],
)
def test_settings_that_cannot_apply_are_an_error(run, cells, saved, file, options, message):
    write_named("both.tif", cells())
    write_image("one.tif", cells()[0])
    write_image("volume.tif", cells(), axes="ZYX")
    save_settings("s.json", {"axes": saved})
    assert message in run(f"segment {file}.tif --out out --settings s.json {options}", status=1)
    assert not list(Path().glob("out/*_labels*"))


def test_settings_of_one_channel_keep_their_choice_of_time_over_depth(run, cells, rows):
    write_named("a.tif", np.stack([cells(2), cells(5)]), "ZCYX")
    write_settings("s.json", Settings({"axes": "TYX"}, ["DAPI"], objects={}))
    run("segment a.tif --out out --settings s.json")
    assert [row["objects"] for row in rows("out/images.csv")] == ["2", "5"]


def test_settings_that_had_a_mask_need_one(run, cells):
    write_image("a.tif", cells()[0])
    write_image("mask.tif", np.tri(96, dtype="u1"))
    run("segment a.tif --out one -c 2 --mask mask.tif")
    assert "--no-mask" in run("segment a.tif --out two --settings one/settings.json", status=1)
    run("segment a.tif --out two --settings one/settings.json --no-mask")
    assert not read_settings("two/settings.json").masked


def test_files_are_joined_into_channels_and_paths_give_columns(run, plate, rows):
    wells = plate("plate/drug_1")
    plate("plate/control")
    Path("plate/control/B01_GFP.tif").unlink()
    printed = run(JOINED.replace("{well}", "{time}/{well}"), status=1)
    assert "B01_DAPI.tif: it has no file for channel GFP" in printed
    images = {
        (row["path_time" if "path_time" in row else "time"], row["well"]): row
        for row in rows("out/images.csv")
    }
    assert len(images) == 6 and images["control", "B01"]["error"]
    for well, (count, stain) in wells.items():
        assert images["drug_1", well]["objects"] == str(count)
        means = [float(row["mean_intensity_GFP"]) for row in rows("out/objects.csv") if row["well"] == well]
        assert means == pytest.approx([200 + stain] * len(means), abs=5)


def test_a_change_in_any_joined_file_is_noticed(run, plate, cells):
    plate()
    run(JOINED)
    assert Path("out/A01_objects.tif").exists()
    write_image("plate/A01_GFP.tif", cells(seed=9)[1])
    assert "2 already done, 1 failed" in run(JOINED, status=1)


def test_channels_exported_in_colour_are_joined(run, cells, rows):
    dapi, gfp = (cells() // 5).astype("u1")
    write_image("a_0.png", np.dstack([0 * dapi, 0 * dapi, dapi]), axes="YXS")
    write_image("a_1.png", np.dstack([gfp] * 3), axes="YXS")
    run("segment . --out out --pattern *_{channel}.png --channel-names DAPI,GFP --channel DAPI --objects")
    assert [float(row["mean_intensity_GFP"]) for row in rows("out/objects.csv")] == pytest.approx(
        [100] * 4, 0.02
    )


def test_filters(run, plate, rows):
    plate()
    run("segment plate --out out -c 2 --include *_DAPI.tif --exclude A0[2-9]*")
    assert [row["result"] for row in rows("out/images.csv")] == ["A01_DAPI", "B01_DAPI"]
    assert "leave none of the 6" in run("segment plate --out out --include *.png", status=1)
    assert "no image matches" in run("segment plate --out out --pattern {well}.png", status=1)


@pytest.mark.parametrize(
    ("pattern", "path", "fields"),
    [
        ("{well}_*.tif", "x/A01_s1_w2.tif", {"well": "A01"}),
        (
            "*_{well}f{site}d{channel}.tif",
            "AS_09_D03f00d1.tif",
            {"well": "D03", "site": "00", "channel": "1"},
        ),
        ("{sample}_{channel}.tif", "day_1_DAPI.tif", {"sample": "day_1", "channel": "DAPI"}),
        ("{id}/{id}_{channel:T1|T1_post}.nii", "a_b/a_b_T1_post.nii", {"id": "a_b", "channel": "T1_post"}),
        ("{id}/{id}.nii", "a/b.nii", None),
        ("plate/**/{well} (1).tif", "plate/a/b/C3 (1).tif", {"well": "C3"}),
        ("{kind}\\*.tif", "treated_2/x.tif", {"kind": "treated_2"}),
        ("{well}.tif", "A01.tiff", None),
    ],
)
def test_patterns(pattern, path, fields):
    assert Pattern(pattern).fields(Path(path)) == fields


def test_a_pattern_that_reads_two_ways_asks():
    with pytest.raises(ValueError, match="could be 'a_b' or 'a'"):
        Pattern("{drug}_{well}.tif").fields(Path("a_b_c.tif"))
    for text in "{well.tif", "{}.tif", "{1}.tif", "[z-a].tif":
        with pytest.raises(ValueError, match="pattern"):
            Pattern(text)


def test_each_position_gets_its_result_and_each_frame_its_time(run, cells, rows):
    with tifffile.TiffWriter("a.ome.tif") as file:
        for name, counts in ("left", (2, 3)), ("right", (6, 7)):
            metadata = {"axes": "TYX", "Name": name, "TimeIncrement": 90.0}
            file.write(np.stack([cells(count)[0] for count in counts]), metadata=metadata)
    run("segment a.ome.tif --out out --objects")
    assert [(row["series"], row["time"], row["objects"]) for row in rows("out/images.csv")] == [
        ("left", "0.0", "2"),
        ("left", "90.0", "3"),
        ("right", "0.0", "6"),
        ("right", "90.0", "7"),
    ]
    assert "2 already done" in run("segment a.ome.tif --out out --objects")
    run("segment a.ome.tif --out one --objects --series 1")
    assert [row["objects"] for row in rows("one/images.csv")] == ["6", "7"]
    run("measure out --image a.ome.tif --out again.csv")
    assert [row["sum_intensity"] for row in rows("again.csv")] == [
        r["sum_intensity"] for r in rows("out/objects.csv")
    ]


def test_an_empty_well_counts_no_object(run, cells, rows):
    write_image("empty.tif", np.random.default_rng(0).normal(100, 10, (96, 96)).astype("u2"))
    write_image("full.tif", cells()[0])
    run("segment . --out out --rois --geojson")
    assert [row["objects"] for row in rows("out/images.csv")] == ["0", "4"]
    assert len(zipfile.ZipFile("out/full_rois.zip").namelist()) == 4
    assert len(json.loads(Path("out/full_objects.geojson").read_text())["features"]) == 4


def test_round_specks_of_another_brightness_are_mentioned(run, rows):
    y, x = np.ogrid[:200, :200]
    mask = np.where(y < 100, np.hypot(y - 50, x % 100 - 50) < 35, np.hypot(y - 150, x % 40 - 20) < 5)
    write_image(
        "a.tif", np.random.default_rng(0).normal(100 + np.where(y < 100, 100, 170) * mask, 5).astype("u2")
    )
    note = "5 well-formed objects"
    assert note in run("segment a.tif --out out --objects")
    assert note in run("measure out/a_labels.tif --out table.csv --split")
    run("segment a.tif --out out --clusters 2 --fractions")
    assert [(row["objects"], row["warnings"][: len(note)]) for row in rows("out/images.csv")] == [("2", note)]
    assert note not in run("segment a.tif --out all --objects --min-size 20")


def test_other_settings_for_the_objects_leave_the_labels(run, cells, rows):
    write_image("a.tif", cells()[0])
    run("segment a.tif --out out --rois")
    written = Path("out/a_labels.tif").stat().st_mtime_ns
    assert "min_size was None, now 500" in run("segment a.tif --out out --min-size 500", status=1)
    run("segment a.tif --out out --min-size 500 --overwrite")
    assert not rows("out/objects.csv") and not Path("out/a_rois.zip").exists()
    assert Path("out/a_labels.tif").stat().st_mtime_ns == written
    assert read_settings("out/a_settings.json").objects["min_size"] == 500


def test_bias_field_corrected_image_and_fractions(run, rows):
    y, x = np.ogrid[:96, :128]
    clean = 1000 + 1000 * ((y // 16 + x // 16) % 2)
    gain = 0.7 + 0.6 * x / 127 + 0 * y
    write_image("a.tif", np.random.default_rng(0).normal(clean * gain, 10).astype("u2"))
    run("segment a.tif --out out -c 2 --field gain --bias-field --corrected --fractions")
    bias, corrected, fractions = (
        read_image(f"out/a_{kind}.tif").data for kind in ("bias", "corrected", "fractions")
    )
    assert np.corrcoef(bias.ravel(), gain.ravel())[0, 1] > 0.98
    assert np.std(corrected / clean) < 0.25 * np.std(gain)
    weighted = [float(row["weighted_area"]) for row in rows("out/measurements.csv")]
    assert weighted == pytest.approx(fractions.sum(axis=(1, 2)), 1e-4)
    assert "no bias field was estimated" in run("segment a.tif --out fcm -c 2 --method fcm --bias-field")


def test_objects_need_to_be_told_their_channel(run, cells, rows):
    for number in range(2):
        write_named(f"{number}.tif", cells(seed=number))
    assert run("segment . --out out --objects", status=1).count("or --channel all") == 2
    assert not list(Path("out").glob("*.tif"))
    run("segment . --out out -c 2")
    run("segment . --out out --objects --channel all")  # The labels that are there stand.
    assert "2 segmented" in run("segment . --out again --settings out/settings.json")
    assert rows("again/objects.csv") == rows("out/objects.csv")
    printed = run("segment 0.tif --out out --objects --channel DAPI --overwrite --quiet")
    assert "channel is ['DAPI'] for 1 image, None for 1 image" in printed


def test_objects_are_one_class_throughout_a_batch(run, cells, rows):
    for number in range(3):
        image = cells(seed=number)[0]
        tifffile.imwrite(f"{number}.tif", image if number else 2000 - image)
    for _ in range(2):  # A rerun asks again.
        printed = run("segment . --out out --objects", status=1)
        assert "0.tif: its objects seem to be class 1" in printed and "1 failed" in printed
        assert "--object-class 2 and --clusters 2 and --overwrite" in printed
    assert {row["result"] for row in rows("out/objects.csv")} == {"1", "2"}
    assert [(row["objects"], bool(row["error"])) for row in rows("out/images.csv")] == [
        ("", True),
        *[("4", False)] * 2,
    ]
    assert len(rows("out/measurements.csv")) == 6
    run("segment . --out out --clusters 2 --object-class 2 --overwrite")
    assert [row["objects"] for row in rows("out/images.csv")][1:] == ["4", "4"]


def test_a_dark_stain_in_colour_may_lie_beside_bright_nuclei(run, cells, rows):
    image = cells()[0]
    tifffile.imwrite("a.tif", image)
    tifffile.imwrite("b.tif", np.dstack([250 - image // dimmed for dimmed in (5, 6, 7)]).astype(np.uint8))
    run("segment . --out out --objects")
    assert [row["objects"] for row in rows("out/images.csv")] == ["4", "4"]


def test_a_flat_field_has_a_channel_for_each_that_was_segmented(run, cells):
    write_named("a.tif", cells())
    run("segment a.tif --out out -c 2 --method fcm --bias-field")
    field = read_image("out/a_bias.tif")
    assert (field.channel_names, field.data.shape, np.ptp(field.data)) == (("DAPI", "GFP"), (2, 96, 96), 0)


def test_joined_files_keep_the_calibration_that_any_of_them_has(run, cells, rows):
    tifffile.imwrite("a_AF.tif", cells()[1])
    tifffile.imwrite("a_DAPI.tif", cells()[0], imagej=True, resolution=(2, 2), metadata={"unit": "um"})
    run("segment . --out out --pattern {well}_{channel}.tif --channel DAPI --objects")
    assert {(row["unit"], int(row["pixels"]) / float(row["area"])) for row in rows("out/objects.csv")} == {
        ("µm²", 4)
    }


def test_numbered_runs_that_share_a_stem_each_get_a_result(run, cells, rows):
    for z in range(3):
        for name in f"a_z{z}.tif", f"a_z{z}.png", f"a-{z}.tif":
            write_image(name, cells(seed=z)[0])
    assert "3 segmented" in run("segment . --out out --stack Z -c 2")
    assert "3 already done" in run("segment . --out out --stack Z -c 2")


def test_numbered_planes_of_each_channel_are_one_image(run, cells, rows):
    for z in range(3):
        for name, plane in zip(["DAPI", "GFP"], cells(seed=z), strict=True):
            write_image(f"A01_{name}_z{z}.tif", plane)
    run("segment . --out out --stack Z --pattern {well}_{channel}_z*.tif --channel DAPI --objects")
    assert [(row["result"], row["objects"]) for row in rows("out/images.csv")] == [("A01", "4")]


def test_a_result_that_could_not_be_replaced_is_marked(run, cells, rows):
    write_named("a.tif", cells())
    tifffile.imwrite("b.tif", cells()[0])
    run("segment . --out out -c 2")
    run("segment . --out out -c 2 --channel DAPI --overwrite", status=1)
    assert ["no channel 'DAPI'" in row["error"] for row in rows("out/images.csv")] == [False, True]
