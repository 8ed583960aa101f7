"""TIFF and its dialects (ImageJ, OME, Micro-Manager, LSM, MetaMorph and whole slides), through tifffile."""

from .reader import conversion_of, is_from_a_script, list_files, list_series, read
from .writer import write
