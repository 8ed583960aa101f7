"""Scripts from Copy as Python import `shapes_mask` from here."""

from .layers.shapes import shapes_mask

__all__ = ["shapes_mask"]
