"""The page that a batch is checked by."""

import base64
import sys
from html.parser import HTMLParser
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest

from napari_fcm.io import write_image


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.titles, self.text = [], [], ""
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data
        if self.tags and self.tags[-1][0] == "h2":
            self.titles.append(data)

    def pictures(self):
        sources = [attributes["src"] for tag, attributes in self.tags if tag == "img"]
        return [iio.imread(base64.b64decode(source.partition(",")[2]), mode="RGBA") for source in sources]


def test_failures_and_unusual_images_come_first(run, cells):
    for number in range(8):
        write_image(f"w{number}.tif", cells(1 if number == 5 else 8 + number % 2, seed=number)[0])
    Path("w8.tif").write_bytes(b"cut")
    run("segment . --out out --objects", status=1)
    page = Page("out/report.html")
    assert page.titles[:2] == ["w8", "w5"] and len(page.titles) == 9
    assert "objects 1, typically 8" in page.text and "cannot read w8.tif" in page.text
    assert [a["data-kind"] for tag, a in page.tags if tag == "article"] == ["error", "unusual", *[""] * 7]


def test_outlines_lie_on_the_objects_edges(run, cells):
    write_image("a.tif", cells(1)[0, :64], spacing=(2, 1), unit="um")
    run("segment a.tif --out out --objects")
    picture, outlines = Page("out/report.html").pictures()
    assert picture.shape == outlines.shape == (512, 384, 4)
    y, x = np.nonzero(outlines[..., 3])
    assert np.hypot(y / 8 - 17.5, x / 4 - 17.5) == pytest.approx(6.8, abs=0.9)
    assert picture[140, 70, 0] > 200 > 50 > picture[400, 300, 0]


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such names")
def test_names_stay_text_and_nothing_is_fetched(run, cells):
    name = '<b x="1">&amp;\'{0}'
    write_image(f"{name}.tif", cells()[0])
    run("segment . -c 2 --out", "<u>")
    page = Page("<u>/report.html")
    assert page.titles == [name] and f"{name}.tif" in page.text
    assert not {"b", "u", "script", "link", "a"} & {tag for tag, _ in page.tags}
    assert all(a["src"].startswith("data:") and "x" not in a for tag, a in page.tags if tag == "img")


def test_an_image_whose_numbers_mean_something_else_comes_first(run, cells):
    for number in range(3):
        write_image(f"a{number}.tif", cells(seed=number)[0], spacing=(0.5, 0.5), unit="um")
    write_image("dark.tif", 2000 - cells()[0], spacing=(0.5, 0.5), unit="um")
    write_image("plain.tif", cells()[0])
    printed = run("segment . --out out --objects", status=1)
    assert "unlike those of 4 other" in printed and "µm² for 3 images, px² for 1" in printed
    page = Page("out/report.html")
    assert page.titles[:2] == ["dark", "plain"] and "the unit is px², typically µm²" in page.text
