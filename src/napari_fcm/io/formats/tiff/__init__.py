"""TIFF and its dialects (ImageJ, OME, Micro-Manager, LSM, MetaMorph and whole slides), through tifffile."""

from .reader import list_files, list_series, read
from .writer import write

__all__ = ["list_files", "list_series", "read", "write"]
