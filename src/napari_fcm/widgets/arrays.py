"""Scripts from Copy as Python import these functions from here."""

from napari.layers import Layer

from ..engine.types import Array
from .layers.arrays import file_values
from .layers.scans import resampled

__all__ = ["file_values", "on_grid_of"]


def on_grid_of(layer: Layer, like: Layer, is_mask: bool = False) -> Array:
    """A scan's values, turned or resampled onto the grid of another scan by their files' affines."""
    return resampled(layer, like, file_values(layer), is_mask)
