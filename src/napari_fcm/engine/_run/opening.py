"""Chooses the `Run` for an image."""

from typing import Any

from .._arrays.inputs import is_lazy
from ..canvas import Canvas
from .base import Run
from .memory import fits_in_memory


def in_blocks(canvas: Canvas, n_clusters: int) -> bool:
    """Whether the image is lazy, or its working arrays do not fit in memory."""
    return is_lazy(canvas.image) or not fits_in_memory(canvas.layout, n_clusters)


def open_run(canvas: Canvas, n_clusters: int, priors: Any = None) -> Run:
    if in_blocks(canvas, n_clusters):
        from .lazy import LazyRun

        return LazyRun(canvas.image, canvas.mask, canvas.layout, priors)
    from .in_memory import MemoryRun

    return MemoryRun(canvas.image, canvas.mask, canvas.layout, priors)
