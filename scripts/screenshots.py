"""Makes the pictures in docs/images by working through the guides on the bundled samples.

Run it on a screen of at least 1440×900: ``xvfb-run -s "-screen 0 1440x900x24" python scripts/screenshots.py``
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import napari
import numpy as np
from PIL import Image
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QPushButton
from scipy import ndimage

from napari_fcm.cli import main as cli

SIZE = (1440, 900)


class Tour:
    """A viewer, driven as a user would."""

    def __init__(self, sample: str | None, folder: Path, theme: str) -> None:
        self.folder = folder
        self.viewer = napari.Viewer()
        self.viewer.theme = theme
        self.viewer.window.resize(*SIZE)
        if sample:
            self.viewer.open_sample("napari-fcm", sample)
        self.layers = self.viewer.layers

    def open(self, name: str) -> Any:
        widget = self.viewer.window.add_plugin_dock_widget("napari-fcm", name)[1]
        QTest.qWait(50)
        return widget

    def run(self, widget: Any) -> None:
        widget.run_button.native.click()
        while widget.worker.busy or (hasattr(widget, "plot") and widget.plot.worker.busy):
            QTest.qWait(20)
        if "Error" in widget.status.value:
            raise RuntimeError(widget.status.value)

    def press(self, panel: Any, *texts: str) -> None:
        """Click the Segment panel's buttons that read so, each after the last one's work is done."""
        for text in texts:
            buttons = panel.native.findChildren(QPushButton)
            next(k for k in buttons if k.isVisible() and k.text().removesuffix(" →") == text).click()
            QTest.qWait(50)
            while panel.busy or panel.find.preview.busy or panel.find.plot.worker.busy:
                QTest.qWait(20)
            if errors := [each.status.value for each in panel.panels if "Error" in each.status.value]:
                raise RuntimeError(errors)

    def shoot(self, name: str) -> None:
        QTest.qWait(200)
        self.viewer.fit_to_view()
        self.viewer.status = ""
        QTest.qWait(200)
        self.save(Image.fromarray(self.viewer.screenshot(canvas_only=False, flash=False)), name)

    def save(self, picture: Image.Image, name: str) -> None:
        # 256 colours make the file a third of the size.
        picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1).save(
            self.folder / f"{name}.png", optimize=True
        )


def phantom(tour: Tour) -> None:
    segment = tour.open("Segment")
    segment.find.inputs.classes.value = 4
    tour.press(segment, "Find")
    tour.layers["phantom labels"].opacity = 1
    tour.viewer.canvas.grid.enabled = True
    tour.shoot("segment")
    tour.viewer.canvas.grid.enabled = False
    tour.layers["phantom labels"].opacity = 0.5
    evaluate = tour.open("Evaluate")
    evaluate.reference.value = tour.layers["phantom truth"]
    tour.run(evaluate)
    tour.shoot("evaluate")


def nuclei(tour: Tour) -> None:
    tour.press(tour.open("Segment"), "Find", "Count objects", "Table")
    tour.shoot("count-nuclei")


def multichannel(tour: Tour) -> None:
    """The nuclei sample, with a generated second stain around them."""
    dapi, inside = tour.layers["nuclei"], tour.layers["nuclei truth"].data == 2
    random = np.random.default_rng(0)
    nuclei, count = ndimage.label(inside)
    cells = ndimage.gaussian_filter(random.uniform(0.3, 1, count + 1)[nuclei] * inside, 9)
    gfp = random.poisson(40 + 900 * np.sqrt(cells) * (cells > 0.03)).astype(np.uint16)
    dapi.name, dapi.colormap = "DAPI", "blue"
    tour.layers.remove("nuclei truth")
    place = {"scale": dapi.scale, "units": dapi.units}
    green = tour.viewer.add_image(
        gfp, name="GFP", colormap="green", blending="additive", opacity=0.5, **place
    )
    tour.layers.selection.active = dapi
    panel = tour.open("Segment")
    panel.objects.inputs.measured.value = [green]
    tour.press(panel, "Find", "Count objects", "Whole cells")
    panel.objects.measurements.fields["cell_channel"].value = "GFP"
    tour.press(panel, "Find whole cells", "Table")
    tour.shoot("multichannel")


def positive_cells(tour: Tour) -> None:
    """The nuclei sample, with a generated marker in a few of them."""
    dna, random = tour.layers["nuclei"], np.random.default_rng(0)
    nuclei, count = ndimage.label(tour.layers["nuclei truth"].data == 2)
    tour.layers.remove("nuclei truth")
    levels = np.where(np.arange(count + 1) % 7 == 3, 300, 12) * random.lognormal(0, 0.3, count + 1)
    marker = random.poisson(30 + levels[nuclei] * (nuclei > 0)).astype(np.uint16)
    ph3 = tour.viewer.add_image(marker, name="PH3", scale=dna.scale, units=dna.units, visible=False)
    dna.name, tour.layers.selection.active = "DNA", dna
    panel = tour.open("Segment")
    panel.objects.inputs.measured.value = [ph3]
    panel.count_objects()
    while panel.busy:
        QTest.qWait(20)
    panel.open("table")
    plot = panel.objects.plot
    plot.column.value = "mean_intensity_PH3"
    plot.is_cut.value = True
    while plot.histogram.worker.busy:
        QTest.qWait(20)
    tour.shoot("positive-cells")


def wound(tour: Tour) -> None:
    """A generated scratch: the gap has the cells' brightness, and differs only in texture."""
    random = np.random.default_rng(0)
    rows, columns = np.indices((360, 480))
    edges = 240 + 150 * ndimage.gaussian_filter1d(random.normal(size=(2, 360, 1)), 12, axis=1)
    gap = (columns > edges[0] - 70) & (columns < edges[1] + 70)
    relief = np.gradient(ndimage.gaussian_filter(random.normal(size=rows.shape), 2.5), axis=0)
    image = random.normal(128 + 700 * relief * ndimage.gaussian_filter(1.0 - gap, 1.5), 3)
    tour.viewer.add_image(image.clip(0, 255).astype(np.uint8), name="scratch")
    segment = tour.open("Segment")
    teach = segment.find.teach
    tour.press(segment, "3  Check", "Still wrong? Paint strokes", "Paint strokes on this image")
    teach.keep.value, teach.uncertainty.value = False, True
    for row, name in enumerate(["cells", "gap"]):
        teach.classes.native.item(row).setText(name)
    for label, start, end in [
        (1, (60, 50), (300, 120)),
        (1, (40, 370), (250, 420)),
        (2, (50, 220), (310, 260)),
    ]:
        for point in np.linspace(start, end, 200):
            teach.layer.value.paint(point, label)
    QTest.qWait(50)
    while segment.find.preview.busy:
        QTest.qWait(20)
    tour.shoot("strokes")


def colony(tour: Tour) -> None:
    """Generated rods that lie side by side. Their true outlines stand in for the corrections by hand."""
    random, places = np.random.default_rng(0), np.arange(320) + 1j * np.arange(320)[:, None]
    rods, depth = np.zeros(places.shape, np.int32), np.zeros(places.shape)
    for _ in range(12_000):
        middle = 160 + 160j + 135 * random.random() ** 0.5 * np.exp(2j * np.pi * random.random())
        if rods[int(middle.imag), int(middle.real)]:
            continue
        turned = (places - middle) * np.exp(1j * (middle.real + middle.imag) / 90 + 0.25j * random.normal())
        inside = 5.5 - abs(turned - turned.real.clip(-(half := random.uniform(5, 15)), half))
        if not rods[inside > 1.5].any():
            rods[inside > depth], depth = rods.max() + 1, np.maximum(inside, depth)
    body = ndimage.gaussian_filter(np.sqrt(depth / 5.5), 1.2)
    image = random.normal(130 - 100 * body + 60 * ndimage.gaussian_filter(body, 6), 8)
    tour.viewer.add_image(image.astype(np.float32), name="colony")
    panel = tour.open("Segment")
    tour.press(panel, "Find", "Cells touch? Mark examples", "Draw a box")
    marks, box = panel.examples.marks, np.s_[150:235, 20:105]
    marks.boxes.add_rectangles([[box[0].start, box[1].start], [box[0].stop, box[1].stop]])
    QTest.qWait(100)
    marks.objects.data[box] = rods[box]
    tour.press(panel, "Learn")
    tour.shoot("touching-cells")


def brain(tour: Tour) -> None:
    segment = tour.open("Segment")
    segment.find.inputs.mask.value = tour.layers["brain mask"]
    segment.find.brain.value = True
    tour.press(segment, "Find", "Measure classes")
    tour.shoot("brain-volumes")


def comparison(tour: Tour) -> None:
    compare = tour.open("Compare methods")
    compare.reference.value = tour.layers["nuclei truth"]
    tour.run(compare)
    tour.shoot("compare-methods")


def noise_sweep(tour: Tour) -> None:
    noise = tour.open("Add noise")
    noise.parameters["gaussian_var"].value = "0.04"
    tour.run(noise)
    sweep = tour.open("Noise sweep")
    sweep.inputs.classes.value = 4
    sweep.inputs.image.value = tour.layers["clean phantom"]
    sweep.reference.value = tour.layers["clean phantom truth"]
    tour.run(sweep)
    tour.shoot("noise-sweep")


def noise_figures(tour: Tour) -> None:
    """The two figures of the first command in docs/noise.md, at half their size."""
    line = "sweep --sample phantom --gaussian-var 0,0.01,0.02,0.04 --salt-pepper 0.05 --format png --quiet"
    with tempfile.TemporaryDirectory() as folder:
        cli([*line.split(), "--method", "fcm,fcm_s2,frfcm,auto", "--out", folder], standalone_mode=False)
        for name, written in ("noise-curves", "curves.png"), ("noise-panel", "segmentations.png"):
            with Image.open(Path(folder, written)) as picture:
                tour.save(picture.reduce(2), name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).resolve().parents[1] / "docs" / "images")
    parser.add_argument("--theme", choices=["dark", "light"], default="dark")
    parser.add_argument("walks", nargs="*", help="only these functions of this script")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    walks = {
        phantom: "phantom",
        nuclei: "nuclei",
        multichannel: "nuclei",
        positive_cells: "nuclei",
        wound: None,
        colony: None,
        brain: "brain",
        comparison: "nuclei",
        noise_sweep: "clean_phantom",
        noise_figures: None,
    }
    for walk, sample in walks.items():
        if options.walks and walk.__name__ not in options.walks:
            continue
        tour = Tour(sample, options.out, options.theme)
        try:
            walk(tour)
        finally:
            tour.viewer.close()


if __name__ == "__main__":
    main()
