"""Makes the picture of docs/touching-cells.md from generated bacteria. Run it as screenshots.py is run."""

from pathlib import Path

import numpy as np
from magicgui.widgets import PushButton
from PIL import Image
from qtpy.QtTest import QTest
from scipy import ndimage
from screenshots import Tour
from skimage import draw, segmentation

SIDE = 360
BOX = (165, 12, 240, 100)  # Top, left, bottom, right.


def colony() -> tuple[np.ndarray, np.ndarray]:
    """Dark rods with a bright halo, as in phase contrast, and their truth."""
    rng, axes = np.random.default_rng(0), np.zeros((SIDE, SIDE), np.int32)
    room = np.hypot(*(np.indices(axes.shape) - SIDE / 2)) < 0.45 * SIDE
    for _ in range(40000):
        middle = rng.uniform(25, SIDE - 25, 2)
        angle = middle @ (0.012, 0.009) + rng.normal(0, 0.15)
        half = rng.uniform(7, 18) * np.array([np.sin(angle), np.cos(angle)])
        line = draw.line(*(middle - half).astype(int), *(middle + half).astype(int))
        if room[line].all():
            axes[line] = axes.max() + 1
            room &= ndimage.distance_transform_edt(axes == 0) > 7.5
    truth, depth = segmentation.expand_labels(axes, 5), ndimage.distance_transform_edt(axes == 0)
    dark = np.sqrt((1 - (depth / 6.5) ** 2).clip(0)) * rng.uniform(0.7, 1, axes.max() + 1)[truth]
    dark = ndimage.gaussian_filter(dark * (truth > 0), 1.3)
    return rng.normal(1000 - 600 * dark + 450 * ndimage.gaussian_filter(dark, 7), 45).astype("u2"), truth


def main() -> None:
    tour = Tour(None, Path(__file__).resolve().parents[1] / "docs" / "images", "dark")
    image, truth = colony()
    tour.viewer.add_image(image, name="colony")
    panel = tour.open("Segment")
    form = panel.examples

    def press(button: PushButton) -> None:
        button.native.click()
        while panel.busy:
            QTest.qWait(20)

    def shot() -> np.ndarray:
        QTest.qWait(300)
        tour.viewer.fit_to_view()
        QTest.qWait(300)
        return tour.viewer.screenshot(canvas_only=False, flash=False)

    panel.find.inputs.classes.value = 2
    press(panel.find.run_button)
    panel.steps["image"].expanded = panel.steps["find"].expanded = False
    form.fold.expanded = True
    press(form.box_button)
    top, left, bottom, right = BOX
    form.marks.boxes.add_rectangles(np.array([(top, left), (top, right), (bottom, right), (bottom, left)]))
    QTest.qWait(100)
    form.marks.objects.data[top : bottom + 1, left : right + 1] = truth[top : bottom + 1, left : right + 1]
    form.marks.objects.refresh()
    before = shot()
    press(form.run_button)
    after = shot()
    canvas = tour.viewer.window._qt_viewer
    start = canvas.mapTo(canvas.window(), canvas.rect().topLeft()).x()
    sides = before[25:-26, start : start + canvas.width()], after[25:-26, start:]
    tour.save(Image.fromarray(np.hstack(sides)), "touching-cells")
    tour.viewer.close()


if __name__ == "__main__":
    main()
