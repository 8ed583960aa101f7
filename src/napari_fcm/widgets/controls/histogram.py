"""The histogram of a column, with a line that the mouse drags."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from napari.utils.color import ColorArray
from napari.utils.colormaps import AVAILABLE_COLORMAPS
from psygnal import SignalInstance
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QMouseEvent
from qtpy.QtWidgets import QFrame

from .panel import Panel
from .plot import Plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BINS, _HEIGHT = 64, 110
_SKEWED = (
    5  # The axis is logarithmic if the values reach so many times further above their median than below.
)
#: Of negative objects, of positive ones, and of those without a value. The colour-blind tell them apart too.
_COLOURS = ColorArray(["#3d8fe0", "#ff9500", "#808080"])


class Scale(NamedTuple):
    """The range of a column's axis and colours. With a `cut` there are only two colours."""

    low: float
    high: float
    is_logarithmic: bool
    cut: float | None

    @classmethod
    def of(cls, values: np.ndarray, cut: float | None) -> "Scale":
        low, middle, high = np.quantile(values[np.isfinite(values)], [0, 0.5, 1]).tolist()
        if low == high:
            return cls(low - 1, high + 1, False, cut)
        return cls(low, high, low > 0 and high - middle > _SKEWED * (middle - low), cut)

    def spaced(self, count: int) -> np.ndarray:
        return (np.geomspace if self.is_logarithmic else np.linspace)(self.low, self.high, count)

    def colours(self, values: np.ndarray) -> np.ndarray:
        if self.cut is None:
            steps = np.searchsorted(self.spaced(_BINS), values) / _BINS
            # The darkest of viridis would not show on a dark image.
            colours = AVAILABLE_COLORMAPS["viridis"].map(0.15 + 0.85 * steps)
        else:
            colours = _COLOURS[(values > self.cut).astype(int)]
        return np.where(np.isnan(values)[:, None], _COLOURS[2], colours)


class _Mouse(QObject):
    """Tells a histogram where the left button is held down, and where it is released."""

    def __init__(self, histogram: "Histogram") -> None:
        super().__init__(histogram.native)
        self.moved = SignalInstance((float, bool))
        histogram.native.installEventFilter(self)

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if (
            not isinstance(event, QMouseEvent)
            or Qt.MouseButton.LeftButton not in event.buttons() | event.button()
        ):
            return False
        self.moved.emit(event.pos().x(), event.type() == QEvent.Type.MouseButtonRelease)
        return True


class Histogram(Plot):
    """`dragged` gives the line's value while it moves, and `dropped` when it is let go."""

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel, _HEIGHT)
        self.dragged, self.dropped = SignalInstance((float,)), SignalInstance((float,))
        self.native.setCursor(Qt.CursorShape.SplitHCursor)
        self.native.setAlignment(Qt.AlignmentFlag.AlignLeft)
        self.native.setFixedHeight(_HEIGHT)
        # Qt moves this line, since matplotlib draws too slowly to follow the mouse.
        self._line = QFrame(self.native)
        self._line.setStyleSheet("background: #ff9500")
        self._line.hide()
        self._axes: Axes | None = None
        _Mouse(self).moved.connect(self._move)

    def show_values(self, values: np.ndarray, scale: Scale, line: float | None) -> None:
        """The bars have the objects' colours, and so are their legend."""

        def draw(axes: "Axes") -> None:
            from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

            edges = scale.spaced(_BINS + 1)
            if not scale.is_logarithmic and not np.any(values[np.isfinite(values)] % 1):
                step = math.ceil(edges[1] - edges[0])  # Each bin must hold as many whole numbers as the next.
                edges = np.arange(edges[0] - 0.5, edges[-1] + step, step)
            # The square root keeps a few positives visible beside many negatives.
            heights, colours = (
                np.sqrt(np.histogram(values, edges)[0]),
                scale.colours(edges[1:] - np.diff(edges) / 2),
            )
            axes.bar(edges[:-1], heights, np.diff(edges), align="edge", color=colours)
            if scale.is_logarithmic:
                axes.set_xscale("log")
                axes.xaxis.set_major_locator(
                    LogLocator(subs=(1, 2, 5) if scale.high < 300 * scale.low else (1,))
                )
                axes.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
            else:
                axes.locator_params(axis="x", nbins=5)
            axes.set(yticks=[], ylabel="√count", xlim=axes.get_xlim())
            if line is not None:
                axes.axvline(line, color="#ff9500", linestyle="--" if scale.cut is None else "-")
            self._axes = axes

        self.display(draw)

    def _show(self, picture: np.ndarray, ratio: float) -> None:
        super()._show(picture, ratio)
        self._line.hide()

    def _move(self, x: float, is_released: bool) -> None:
        if self._axes is None or self.worker.busy:
            return
        ratio, box = self.native.devicePixelRatioF(), self._axes.bbox
        at = float(np.clip(x * ratio, box.x0, box.x1))
        value, beside = self._axes.transData.inverted().transform([(at, 0), (at + 1, 0)])[:, 0].tolist()
        value = round(
            value, -math.floor(math.log10(beside - value))
        )  # No more digits than the mouse can mean.
        self._line.setGeometry(
            round(at / ratio) - 1, _HEIGHT - round(box.y1 / ratio), 2, round(box.height / ratio)
        )
        self._line.show()
        (self.dropped if is_released else self.dragged).emit(value)
