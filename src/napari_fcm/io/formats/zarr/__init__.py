"""OME-Zarr 0.1 to 0.6 with its plates, and plain zarr arrays, through zarr. Reading and writing are lazy."""

from .reader import list_series, read, series_folder
from .writer import write_all
