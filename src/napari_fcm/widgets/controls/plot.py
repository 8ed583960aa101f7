"""Plots that matplotlib draws in a job, so that the GUI thread neither imports it nor waits for it."""

import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np
from magicgui.widgets import Label
from napari.utils.theme import get_theme
from qtpy.QtGui import QImage, QPixmap

from ...engine.types import Progress
from ..jobs import Worker
from .panel import Panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Draw = Callable[["Axes"], object]

_WIDTH = 330
_matplotlib = threading.Lock()


def render(draw: Draw, size: tuple[int, int], ratio: float, ink: str) -> np.ndarray:
    """Call `draw` on new axes, and return the picture as RGBA on a clear background."""
    with _matplotlib:
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure
        from matplotlib.text import Text

        figure = Figure((size[0] / 100, size[1] / 100), 100 * ratio, facecolor="none", layout="constrained")
        canvas = FigureCanvasAgg(figure)
        draw(figure.add_subplot())
        for axes in figure.axes:
            axes.set_facecolor("none")
            axes.tick_params(colors=ink, labelsize=8)
            axes.spines[:].set_color(ink)
            axes.spines[["top", "right"]].set_visible(False)
        for text in figure.findobj(Text):
            text.set(color=ink, fontsize=8, parse_math=False)
        canvas.draw()
        return np.array(canvas.buffer_rgba())


class Plot(Label):
    """Shows the latest drawing, in the colours of the viewer's theme."""

    def __init__(self, panel: Panel, height: int) -> None:
        super().__init__()
        self._panel, self._size = panel, (_WIDTH, height)
        self._draw: Draw | None = None
        self.worker = Worker(self.native, self._end)
        panel.viewer.events.theme.connect(self._redraw)
        panel.results_forgotten.connect(self.forget)

    def display(self, draw: Draw) -> None:
        """Show what `draw` puts on the axes that it is given. It is called off the GUI thread."""
        self._draw = draw
        self._redraw()

    def forget(self) -> None:
        """Remove the drawing, which also frees the layers that it reads."""
        self.worker.cancel()
        self.native.clear()
        self._draw = None

    def _redraw(self, *_: object) -> None:
        if (draw := self._draw) is None:
            return
        ratio, ink = self.native.devicePixelRatioF(), get_theme(self._panel.viewer.theme).text.as_hex()

        def work(progress: Progress) -> Iterator[Callable[[], None]]:
            picture = render(draw, self._size, ratio, ink)
            yield lambda: self._show(picture, ratio)

        self.worker.start(work)

    def _show(self, picture: np.ndarray, ratio: float) -> None:
        height, width, _ = picture.shape
        pixels = picture.tobytes()
        pixmap = QPixmap.fromImage(QImage(pixels, width, height, QImage.Format.Format_RGBA8888).copy())
        pixmap.setDevicePixelRatio(ratio)
        self.native.setPixmap(pixmap)

    def _end(self, error: Exception | None) -> None:
        if error is not None:
            self._panel.show_error(error)
