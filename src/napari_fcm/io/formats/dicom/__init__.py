"""DICOM files and series, through pydicom.

Every file is first split into its planes (`files`, `planes`), and the planes are then put together into
images (`volumes`). So single slices, enhanced multi-frame files and Siemens mosaics follow the same rules:

- Planes are grouped by series, echo, magnitude or phase, stack, orientation and station.
- They are sorted by position. Where positions were removed or set to 0, the slice location or the instance
  number is used. Uneven gaps are an error, because a slice is probably missing.
- Where the slices change their thickness, the thicker ones are repeated (`thickness`).
- Positions that all repeat make a time series, unless the repeats differ in echo time, inversion time, flip
  angle or image type. Diffusion directions are time points, as in NIfTI.
- The files of a concatenation are one file. Index files and reports are ignored.
"""

from .volumes import group_series, is_concatenation, list_series, read
