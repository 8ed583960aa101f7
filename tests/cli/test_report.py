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
        self.plotted = {}
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data
        if self.tags and self.tags[-1][0] == "h2":
            self.titles.append(data)
        elif self.tags and "for" in self.tags[-1][1]:
            self.plotted[data] = []
        elif [tag for tag, _ in self.tags[-2:]] == ["a", "title"]:
            list(self.plotted.values())[-1].append(data)

    def points(self):
        """What each point of the charts says, by what they are plotted against. Each must link to a card."""
        cards = {f"#{attributes['id']}" for tag, attributes in self.tags if tag == "article"}
        assert all(attributes["href"] in cards for tag, attributes in self.tags if tag == "a")
        return self.plotted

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
    write_image("other.tif", cells()[0])
    run("segment . -c 2 --out", "<u>")
    page = Page("<u>/report.html")
    assert page.titles == [name, "other"] and f"{name}.tif" in page.text
    assert not {"b", "u", "script", "link"} & {tag for tag, _ in page.tags}
    assert [words.rpartition(": ")[0] for words in page.points()["name"]] == [name, "other"] * 2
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


def test_counts_are_plotted_by_field_and_by_folder_and_sorted_by_name(run, cells):
    for path, count in {"plate/taxol/w2": 1, "plate/taxol/w10": 8, "plate/control/w1": 9}.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        write_image(f"{path}.tif", cells(count)[0])
    run("segment plate --out out --objects --pattern {drug}/{well}.tif")
    page = Page("out/report.html")
    assert list(points := page.points()) == ["drug", "well", "name"]
    assert points["drug"][:3] == ["w1 (control): 9", "w10 (taxol): 8", "w2 (taxol): 1"]
    assert points["name"][:3] == ["w1: 9", "w2: 1", "w10: 8"]
    places = [attributes["style"] for tag, attributes in page.tags if tag == "article"]
    assert [title for _, title in sorted(zip(places, page.titles, strict=True))] == ["w1", "w2", "w10"]
    run("segment plate --out plain --objects --recursive")
    assert Page("plain/report.html").points()["folder"] == points["drug"]


def test_doses_go_by_their_size_and_many_numbers_are_an_axis(run, cells):
    for number in range(13):
        write_image(f"{[0.5, 0.25, 10][number % 3]}_{number**2}.tif", cells(1)[0, :32, :32])
    run("segment . --out out -c 2 --method fcm --pattern {dose}_{age}.tif")
    page = Page("out/report.html")
    doses = [words.partition("_")[0] for words in page.points()["dose"][:13]]
    assert doses == ["0.25"] * 4 + ["0.5"] * 5 + ["10"] * 4
    places = sorted([float(attributes["cx"]) for tag, attributes in page.tags if tag == "circle"][26:39])
    assert np.interp(places, places[::12], [0, 144]) == pytest.approx(np.arange(13) ** 2, abs=0.1)


def test_a_series_is_a_line_over_time(run, cells):
    write_image("movie.tif", np.stack([cells(count)[0] for count in (2, 8, 5)]), axes="TYX")
    run("segment movie.tif --out out --objects")
    page = Page("out/report.html")
    line = next(attributes["points"] for tag, attributes in page.tags if tag == "polyline")
    (x0, y0), (x1, y1), (x2, y2) = (map(float, point.split(",")) for point in line.split())
    assert list(page.points()) == ["time"] and x1 - x0 == x2 - x1 > 0 and y0 - y1 == 2 * (y0 - y2) > 0


def test_cells_and_spots_are_drawn_on_their_own_channels(run, cells):
    y, x = np.ogrid[:96, :96]
    focus = np.random.default_rng(0).normal(100 + 900 * np.exp(-((y - 15) ** 2 + (x - 19) ** 2) / 3.5), 5)
    write_image("a.tif", np.stack([*cells(1), focus]).astype(np.uint16), axes="CYX")
    run("segment a.tif --out out --channel 0 --cell-channel 1 --spot-channel 2")
    nuclei, _, stain, cell_lines, spots, spot_lines = Page("out/report.html").pictures()
    scale = 512 / 96
    beside, spot = (round(17 * scale), round(27 * scale)), (round(15.5 * scale), round(19.5 * scale))
    assert nuclei[beside][0] < 50 and stain[beside][0] > 200 and spots[spot][0] > 200
    y, x = np.nonzero((cell_lines == (0, 0xD5, 0xFF, 255)).all(axis=-1))
    assert np.hypot(y / scale - 17.5, x / scale - 17.5) == pytest.approx(12.8, abs=0.9)
    ring = np.argwhere((spot_lines == (0xFF, 0x4F, 0xD8, 255)).all(axis=-1))
    assert ring.mean(axis=0) == pytest.approx(spot, abs=1.5)
