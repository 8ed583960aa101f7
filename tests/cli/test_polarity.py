"""One experiment has one polarity, and its clearest images decide it."""

from pathlib import Path

import numpy as np
import pytest
import roifile
import tifffile
from scipy import ndimage

SEGMENT = "--out out --objects --method fcm"


@pytest.fixture(autouse=True)
def wells(in_scratch_folder):
    """Bright cells cover three wells but for a few gaps. In the fourth they lie apart."""
    y, x = np.ogrid[:256, :256]
    for number in range(4):
        random = np.random.default_rng(number)
        field = ndimage.gaussian_filter(random.normal(size=(256, 256)), 6)
        cells = field > np.quantile(field, 0.25) if number < 3 else np.hypot(y % 50 - 25, x % 50 - 11) < 12
        tifffile.imwrite(f"{number}.tif", random.normal(100 + 600 * cells, 8).astype("u2"))


def brightness(table):
    return {row["result"]: round(float(row["mean_intensity"]), -2) for row in table}


def test_one_clear_well_outvotes_three_confluent_ones(run, rows):
    assert "4 segmented, 0 already done, 0 failed" in run(f"segment . {SEGMENT}")
    assert brightness(rows("out/objects.csv")) == dict.fromkeys("0123", 700)
    assert ["clearer images" in row["warnings"] for row in rows("out/images.csv")] == [True] * 3 + [False]
    assert "4 already done" in run(f"segment . {SEGMENT}")
    run(f"segment 0.tif {SEGMENT} --rois")
    assert len(roifile.roiread("out/0_rois.zip")) >= int(rows("out/images.csv")[0]["objects"])
    assert brightness(rows("out/objects.csv")) == dict.fromkeys("0123", 700)
    assert not Path("out/edited").exists()


def test_wells_of_an_earlier_run_wait_for_their_next_one(run, rows):
    run(f"segment 0.tif {SEGMENT}")
    assert "run the batch on this image again" in run(f"segment 3.tif {SEGMENT}")
    assert brightness(rows("out/objects.csv")) == {"3": 700}
    run(f"segment 0.tif {SEGMENT}")
    assert brightness(rows("out/objects.csv")) == {"0": 700, "3": 700}


def test_the_line_and_the_page_count_what_the_filters_removed(run, rows):
    printed = run(f"segment 3.tif {SEGMENT} --exclude-border")
    words = f"{rows('out/images.csv')[0]['removed_border']} at the border"
    assert words in printed and words in Path("out/report.html").read_text("utf-8")


def test_a_constant_well_has_no_objects(run, rows):
    tifffile.imwrite("blank.tif", np.full((64, 64), 100, "u2"))
    run("segment 3.tif blank.tif --out out --objects --fractions --corrected --bias-field --overlay --rois")
    blank = rows("out/images.csv")[1]
    assert (blank["objects"], blank["error"]) == ("0", "") and "blank" in blank["warnings"]
