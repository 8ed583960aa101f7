"""Scripts from Copy as Python import `file_values` from here."""

from .layers.arrays import file_values

__all__ = ["file_values"]
