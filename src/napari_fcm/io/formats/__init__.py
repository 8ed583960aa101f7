"""The image formats: a module for each, loaded on first use.

A format's module has ``read(path, query)``, and may have ``list_series(path)`` if a file can hold several
images, ``list_files(path)`` if an image can lie in several files, and ``write(path, image)``.
"""

from ._axes import has_every_step
from ._reading import list_files, list_series, read_image
from ._table import FORMATS, identify, is_dicom, split_name
from ._writing import check_writable, save, write_drafts, write_image
