"""Images larger than memory, on dask: one model for each frame, applied lazily to blocks with halos."""

from .source import LazySource

__all__ = ["LazySource"]
