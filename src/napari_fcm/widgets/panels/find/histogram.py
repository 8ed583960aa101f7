"""The visible plane's histogram, with the centres and the membership curves."""

import math
from typing import TYPE_CHECKING

import numpy as np

from .... import engine
from ....engine.arrays import Layout
from ...controls.plot import Draw
from ...layers.arrays import load
from ...layers.colours import CLASS_COLOURS
from ...layers.plane import Plane

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_VALUES = 200_000


def _unreported(fraction: float) -> None:
    """Reading one plane is too short to report."""


def _marks(result: engine.Segmentation | None, frame: tuple[int, ...]) -> np.ndarray:
    """One frame's centres, averaged over the channels."""
    if result is None or result.parameters.get("method") not in engine.METHODS:  # Strokes have no centres.
        return np.empty(0)
    series = Layout.of(result.labels.shape, result.axes.replace("C", "")).series_shape
    index = np.ravel_multi_index(frame, series, mode="clip") if len(frame) == len(series) > 0 else 0
    marks = np.reshape(result.centers, (math.prod(series), result.n_clusters, -1))[index].mean(axis=1)
    return marks[np.isfinite(marks)]


def histogram(plane: Plane, result: engine.Segmentation | None, frame: tuple[int, ...]) -> Draw:
    """A drawing for `Plot`, with the centres of one frame of `result` unless that is None."""

    def draw(axes: "Axes") -> None:
        flat = plane.read(_unreported).with_channels(plane.whole.picked)
        image, mask, layout = flat.data, flat.mask, flat.layout
        pixels = layout.frames(load(image, _unreported)).reshape(layout.n_channels, -1)
        if mask is not None:
            pixels = pixels[:, layout.mask_frames(load(mask, _unreported)).ravel()]
        values = pixels[:, :: pixels.shape[1] // _MOST_VALUES + 1].mean(axis=0, dtype=float)
        values = values[np.isfinite(values)]
        axes.set_xlabel("intensity" if layout.n_channels == 1 else "mean of the channels")
        axes.set_yticks([])
        if not values.size:
            return
        marks = _marks(result, frame)
        limits = np.r_[np.percentile(values, [0.05, 99.95]), marks]  # A hot pixel must not squash the rest.
        bins = np.histogram_bin_edges(limits, 96)
        if image.dtype.kind in "iub" and layout.n_channels == 1:
            # Each bin must hold as many integers as the next.
            step = np.ceil(bins[1] - bins[0])
            bins = np.arange(np.floor(bins[0]) - 0.5, bins[-1] + step, step)
        counts, _ = np.histogram(values, bins)
        tallest = counts[1:-1].max(initial=0) or counts.max()  # Clipped pixels pile up in the end bins.
        axes.stairs(np.sqrt(counts / tallest).clip(max=1), bins, fill=True, color="#888888", alpha=0.6)
        axes.set(xlim=bins[[0, -1]], ylim=(0, 1.05), ylabel="√count")
        axes.locator_params(axis="x", nbins=5)
        if result and len(marks) > 1:
            x = np.linspace(bins[0], bins[-1], 400)
            curves = engine.membership_curves(x, marks, result.parameters["m"])
            for centre, curve, colour in zip(marks, curves, CLASS_COLOURS, strict=False):
                axes.plot(x, curve, color=colour, linewidth=1.5)
                axes.axvline(centre, color=colour, linewidth=1, linestyle="--")
            axes.set(yticks=[0, 0.5, 1], ylabel="membership")

    return draw
