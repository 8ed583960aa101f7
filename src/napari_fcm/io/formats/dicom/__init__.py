"""DICOM files and series, through pydicom.

Every kind of file is taken apart into its planes (`files`), and planes are put together by where and when
they were taken (`volumes`). So slices, enhanced multi-frame files and mosaics all follow the same rules.
"""

from .volumes import group_series, is_concatenation, list_series, read

__all__ = ["group_series", "is_concatenation", "list_series", "read"]
