"""The command matches a model's channels by name, and takes grey that was saved as RGB as grey."""

import numpy as np
import pytest
import tifffile

Y, X = np.indices((64, 64))
NUCLEI, OTHER = (np.hypot(Y % 32 - at, X % 32 - at) < 7 for at in (9, 23))
STAINS = np.random.default_rng(0).normal(50 + 120 * np.array([NUCLEI, OTHER]), 8).astype(np.uint8)
PAINTED = ((1 + NUCLEI) * (Y % 4 == 1)).astype(np.uint8)


def write(name, image, names):
    tifffile.imwrite(name, image, ome=True, metadata={"axes": "CYX", "Channel": {"Name": names}})


def is_right(path):
    return np.mean(tifffile.imread(path) == 1 + NUCLEI) > 0.98


def test_names_that_match_are_used_and_the_rest_is_asked_about(run):
    write("a.tif", STAINS, ["DAPI", "GFP"])
    write("b.tif", STAINS[::-1], ["EGFP", "dapi"])
    write("c.tif", STAINS[::-1], ["EGFP", "Hoechst"])
    tifffile.imwrite("strokes.tif", PAINTED)
    run("fit a.tif --strokes strokes.tif --out m.json")
    assert "its channel EGFP was used" in run("segment b.tif --model m.json --out b")
    assert "which is GFP: give --channel-names" in run("segment c.tif --model m.json --out asked", status=1)
    run("segment c.tif --model m.json --channel-names GFP,DAPI --out named")
    run("segment c.tif --model m.json --channel Hoechst,EGFP --out listed")
    assert all(map(is_right, ["b/b_labels.tif", "named/c_labels.tif", "listed/c_labels.tif"]))


@pytest.mark.parametrize("fitted", ["grey", "rgb"])
def test_grey_saved_as_rgb_gives_the_same_labels_and_table(run, rows, fitted):
    tifffile.imwrite("grey.tif", STAINS[0])
    tifffile.imwrite("rgb.tif", np.dstack([STAINS[0]] * 3))
    tifffile.imwrite("strokes.tif", PAINTED)
    run(f"fit {fitted}.tif --strokes strokes.tif --out m.json")
    run("segment grey.tif rgb.tif --model m.json --objects --out out")
    assert is_right("out/grey_labels.tif")
    np.testing.assert_array_equal(
        tifffile.imread("out/rgb_labels.tif"), tifffile.imread("out/grey_labels.tif")
    )
    means = [float(row["mean_intensity"]) for row in rows("out/objects.csv")]
    assert len(means) == 8 and means[:4] == means[4:]
