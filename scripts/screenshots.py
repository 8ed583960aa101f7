"""Makes the pictures in docs/images by working through the guides on the bundled samples.

Run it on a screen of at least 1366×768: ``xvfb-run -s "-screen 0 1366x768x24" python scripts/screenshots.py``
"""

import argparse
from pathlib import Path
from typing import Any

import napari
from PIL import Image
from qtpy.QtTest import QTest

SIZE = (1366, 768)


class Tour:
    """A viewer, driven as a user would."""

    def __init__(self, sample: str, folder: Path, theme: str) -> None:
        self.folder = folder
        self.viewer = napari.Viewer()
        self.viewer.theme = theme
        self.viewer.window.resize(*SIZE)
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

    def shoot(self, name: str) -> None:
        QTest.qWait(200)
        self.viewer.fit_to_view()
        self.viewer.status = ""
        QTest.qWait(200)
        picture = Image.fromarray(self.viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")
        # 256 colours make the file a third of the size.
        picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1).save(
            self.folder / f"{name}.png", optimize=True
        )


def phantom(tour: Tour) -> None:
    segment = tour.open("Segment")
    segment.inputs.classes.value = 4
    segment.folds["preview"].expanded = True
    tour.run(segment)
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
    segment = tour.open("Segment")
    segment.inputs.classes.value = 2
    segment.transparent.value = True
    tour.run(segment)
    tour.run(tour.open("Split objects"))
    tour.shoot("count-nuclei")


def brain(tour: Tour) -> None:
    segment = tour.open("Segment")
    segment.inputs.mask.value = tour.layers["brain mask"]
    tour.run(segment)
    tour.run(tour.open("Measure"))
    tour.shoot("brain-volumes")


def comparison(tour: Tour) -> None:
    compare = tour.open("Compare methods")
    compare.inputs.classes.value = 4
    compare.reference.value = tour.layers["phantom truth"]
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).resolve().parents[1] / "docs" / "images")
    parser.add_argument("--theme", choices=["dark", "light"], default="dark")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    walks = {
        phantom: "phantom",
        nuclei: "nuclei",
        brain: "brain",
        comparison: "phantom",
        noise_sweep: "clean_phantom",
    }
    for walk, sample in walks.items():
        tour = Tour(sample, options.out, options.theme)
        try:
            walk(tour)
        finally:
            tour.viewer.close()


if __name__ == "__main__":
    main()
