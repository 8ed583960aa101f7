"""Chooses between working on an image in memory and working on it block by block."""

from .._arrays.geometry import Box
from .._arrays.inputs import is_lazy
from ..image import FrameIndex, Image
from .base import Run
from .in_memory import MemoryRun
from .memory import fits_in_memory
from .mosaic import Piece


def in_blocks(image: Image, n_clusters: int) -> bool:
    """Whether the image is lazy, or its working arrays do not fit in memory."""
    return is_lazy(image.data) or not fits_in_memory(image.layout, n_clusters)


def open_run(image: Image, n_clusters: int = 2) -> Run:
    if in_blocks(image, n_clusters):
        from .lazy import LazyRun

        return LazyRun(image)
    return MemoryRun(image)


def read_boxes(image: Image, t: FrameIndex, boxes: list[Box]) -> list[Piece]:
    """The (C, Z, Y, X) pixels and the mask in each box of one frame."""
    if is_lazy(image.data) or is_lazy(image.mask):
        from .lazy import LazyRun

        return LazyRun(image).read(t, boxes)
    pixels = image.layout.frames(image.data)[t]
    mask = None if image.mask is None else image.layout.mask_frames(image.mask)[t]
    return [(pixels[:, *box], None if mask is None else mask[box]) for box in boxes]
