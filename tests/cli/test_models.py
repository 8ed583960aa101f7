"""One model for a whole experiment, and prior maps."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile

from napari_fcm.batch import fitting
from napari_fcm.engine import segment
from napari_fcm.io import Settings, load_model, read_image, write_image, write_settings

JOIN = "--pattern {well}_{channel}.tif"


@pytest.fixture
def painted(plate):
    """Strokes on one well: 3 on the background, and 7 on two nuclei."""
    wells, strokes = plate(), np.zeros((96, 96), np.uint8)
    strokes[60:62, 5:90] = strokes[17, 26:39] = 3
    strokes[16:19, 12:23] = strokes[12:23, 47:50] = 7
    Path("strokes").mkdir()
    write_image("strokes/A01_strokes.tif", strokes)
    return wells


def test_painted_numbers_names_and_the_channel_are_kept(run, painted, rows):
    run(f"fit plate {JOIN} --channel DAPI --strokes strokes --names background,=nuclei --out m.json")
    for channel in "DAPI", "GFP":
        write_image(
            f"plate/C01_{channel}.tif", np.random.default_rng(0).normal(100, 10, (96, 96)).astype("u2")
        )
    run(f"segment plate {JOIN} --model m.json --out out --objects --memberships --overlay")
    labels = tifffile.imread("out/A02_labels.tif")
    expected = segment(tifffile.imread("plate/A02_DAPI.tif"), model=load_model("m.json")).labels
    np.testing.assert_array_equal(labels, expected)
    assert np.unique(labels).tolist() == [3, 7]
    assert [int(row["objects"]) for row in rows("out/images.csv")] == [n for n, _ in painted.values()] + [0]
    empty = [(row["label"], row["class"], row["pixels"]) for row in rows("out/measurements.csv")[-2:]]
    assert empty == [("3", "background", "9216"), ("7", "'=nuclei", "0")]
    assert read_image("out/A02_memberships.tif").channel_names == ("background", "=nuclei")
    described = json.loads(Path("out/A02_settings.json").read_text())["run"]
    assert described["classes"] == {"3": "background", "7": "=nuclei"}

    Path("m.json").unlink()  # The settings hold it.
    assert "4 already done" in run(f"segment plate {JOIN} --settings out/settings.json --out out")
    assert "settings.json instead" in run("segment plate --settings out/A02_settings.json --out x", status=1)


def test_sensitivity_is_given_to_a_fit_or_to_its_model(run, painted):
    teach = f"fit plate {JOIN} --channel DAPI --strokes strokes"
    run(f"{teach} --out plain.json")
    run(f"{teach} --sensitivity 0.9 --out more.json")
    ways = {
        "plain": "--model plain.json",
        "fitted": "--model more.json",
        "given": "--model plain.json --sensitivity 0.9",
        "saved": "--settings given/settings.json",
    }
    areas = {}
    for out, how in ways.items():
        run(f"segment plate {JOIN} {how} --out {out} --memberships")
        areas[out] = tifffile.imread(f"{out}/A02_memberships.tif")[1].sum()
    assert areas["plain"] < areas["fitted"] == areas["given"] == areas["saved"]


def test_an_unaided_fit_needs_to_be_told_its_channel(run, painted):
    for how in "", "-c 2", "-c 2 --strokes strokes":
        assert "or --channel all" in run(f"fit plate {JOIN} {how} --out m.json", status=1)
    assert not Path("m.json").exists()
    for channel, shape in ("all", (2, 2)), ("DAPI", (2, 1)):
        run(f"fit plate {JOIN} --method fcm -c 2 --channel {channel} --out {channel}.json")
        assert np.reshape(load_model(f"{channel}.json").centers, (2, -1)).shape == shape


def test_another_model_is_not_already_done(run, plate):
    plate()
    for well in "A01", "A02":
        run(f"fit plate/{well}_DAPI.tif --method fcm -c 2 --out {well}.json")
    run("segment plate/B01_DAPI.tif --model A01.json --out out")
    assert "model was" in run("segment plate/B01_DAPI.tif --model A02.json --out out", status=1)
    assert "n_clusters cannot apply" in run("segment plate --model A01.json -c 3 --out x", status=1)
    assert "fitted on 1 channel" in run(f"segment plate {JOIN} --model A01.json --out x", status=1)
    assert "no class is named" in run("segment plate --model A01.json --object-class a --out x", status=1)


def test_images_that_do_not_stay_in_memory_give_the_same_model(run, painted, monkeypatch):
    run(f"fit plate {JOIN} --strokes strokes --out kept.json")
    monkeypatch.setattr(fitting, "_KEPT_BYTES", 0)
    run(f"fit plate {JOIN} --strokes strokes --out read.json")
    assert Path("kept.json").read_text() == Path("read.json").read_text()


def test_strokes_are_never_put_on_the_wrong_image(run, painted):
    assert "give a folder" in run("fit plate --strokes strokes/A01_strokes.tif --out m.json", status=1)
    assert "strokes for no image" in run("fit plate --strokes strokes --out m.json", status=1)
    assert "input" in run("fit plate -c 2 --out plate/A01_GFP.tif --overwrite", status=1)
    write_image("strokes/Z99.tif", np.ones((96, 96), "u1"))
    assert "Z99.tif belongs to none" in run(f"fit plate {JOIN} --strokes strokes --out m.json")
    assert "--overwrite" in run("fit plate -c 2 --out m.json", status=1)


def test_joined_classes_are_counted_by_kind(run, cells, rows):
    image = cells(5)[0]
    image[:30, 30:] += 1000 * (image[:30, 30:] > 500).astype("u2")
    write_image("a.tif", image)
    run("fit a.tif --method fcm -c 3 --names background,dim,bright --out m.json")
    run("segment a.tif --model m.json --out out --objects")
    (row,) = rows("out/images.csv")
    assert (row["objects"], row["objects_dim"], row["objects_bright"]) == ("5", "3", "2")
    assert all(
        (r["class"] == "bright") == (float(r["mean_intensity"]) > 1500) for r in rows("out/objects.csv")
    )


@pytest.mark.parametrize("priors", ["--priors both.tif", "--priors 0.tif --priors 1.tif", "--priors maps"])
def test_priors_reach_the_engine_in_every_form(run, scene, priors):
    image = np.random.default_rng(0).normal(scene()[1] * 10.0, 6).astype("f4")
    maps = np.where(np.arange(24)[:, None] < 12, 0.99, 0.01) * np.ones((24, 32))
    maps = np.array([maps, 1 - maps], np.float32)
    Path("maps").mkdir()
    write_image("a.tif", image)
    write_image("both.tif", maps, axes="CYX")
    tifffile.imwrite("maps/a_priors.tif", maps)
    for number in 0, 1:
        write_image(f"{number}.tif", maps[number])
    run(f"segment a.tif --out out --method fcm -c 2 {priors}")
    expected = segment(image, 2, "fcm", priors=maps).labels
    np.testing.assert_array_equal(tifffile.imread("out/a_labels.tif"), expected)
    assert (expected != segment(image, 2, "fcm").labels).mean() > 0.05
    assert "priors was given" in run("segment a.tif --out out --method fcm -c 2", status=1)
    assert "give --priors" in run("segment a.tif --out again --settings out/settings.json", status=1)


def test_images_of_one_name_share_neither_strokes_nor_masks(run, scene, rows):
    for day, edge in ("day1", 8), ("day2", 24):
        Path(day).mkdir()
        write_image(f"{day}/img.tif", scene(edge=edge)[0])
    Path("drawn").mkdir()
    write_image("drawn/img.tif", scene(edge=8)[1] * (np.arange(24) < 2)[:, None].astype("u1"))
    assert "such as img_day1_strokes" in run("fit day1 day2 --strokes drawn --out m.json", status=1)
    masked = "day1 day2 --mask drawn --method fcm -c 2"
    assert "name this one's img_day2_mask" in run(f"segment {masked} --out out", status=1)
    assert "several images" in run(f"fit {masked} --out m.json", status=1)

    Path("drawn/img.tif").rename("drawn/img_day1.tif")
    run("fit day1 day2 --strokes drawn --out m.json")
    assert [strokes is None for strokes in load_model("m.json").strokes] == [False, True]
    write_image("drawn/img_day2_mask.tif", np.ones((24, 32), "u1"))
    run(f"fit {masked} --out masked.json")
    run(f"segment {masked} --out out")
    assert [row["pixels"] for row in rows("out/measurements.csv")] == ["16", "48", "576", "192"]


def test_a_model_takes_its_own_channel_over_that_of_the_settings(run, plate, rows):
    plate()
    run(f"segment plate {JOIN} --channel DAPI --objects --out nuclei")
    run(f"fit plate {JOIN} --channel GFP -c 2 --out m.json")
    run(f"segment plate {JOIN} --settings nuclei/settings.json --model m.json --out out")
    assert [int(row["pixels"]) for row in rows("out/objects.csv")] == pytest.approx([517] * 12, abs=10)


@pytest.mark.parametrize("how", ["--channel all --method fcm -c 3", "--strokes strokes"])
@pytest.mark.parametrize("fitted", ["in/a.tif", "in"])
def test_a_model_of_all_channels_finds_them_by_name(run, cells, how, fitted):
    image = cells()
    truth = (1 + (image[1] > 350) + (image[0] > 500)).astype("u1")
    for folder in "in", "strokes":
        Path(folder).mkdir()
    for stem, step in ("a", 1), ("b", -1):
        metadata = {"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP"][::step]}}
        tifffile.imwrite(f"in/{stem}.tif", image[::step], ome=True, metadata=metadata)
        write_image(f"strokes/{stem}.tif", truth * (np.arange(96) % 4 == 1))
    write_image("unnamed.tif", image, axes="CYX")
    run(f"fit {fitted} {how} --out m.json")
    run("segment in unnamed.tif --model m.json --out out")
    for stem in "a", "b", "unnamed":
        assert (tifffile.imread(f"out/{stem}_labels.tif") == truth).mean() > 0.99


def test_a_fit_refuses_settings_that_need_priors(run, cells):
    write_image("a.tif", cells()[0])
    write_settings("s.json", Settings({"n_clusters": 2}, with_priors=True))
    assert "prior maps" in run("fit a.tif --settings s.json --out m.json", status=1)
