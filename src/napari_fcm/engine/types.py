"""Names for the kinds of array and argument that the package passes around."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

#: A dask or zarr array, which is read only where it is needed. The two have no static type in common.
LazyArray: TypeAlias = Any
#: A NumPy array or a lazy one. A type checker treats it as NumPy's, until `is_lazy` says otherwise.
Array: TypeAlias = np.ndarray | LazyArray
#: An array of whole numbers, in which 0 means none.
Labels: TypeAlias = Array
#: An array that is finite and not 0 at the pixels to use.
Mask: TypeAlias = Array
#: What a user may give for an array, before it is checked: also nested lists, an xarray or a masked array.
ArrayLike: TypeAlias = Any
#: What a user may give for an image: also an `Image`, an `ImageFile`, or a nibabel or SimpleITK image.
ImageLike: TypeAlias = Any
#: The step along each spatial axis, in the order of the image's axes.
Spacing: TypeAlias = Sequence[float]
#: Slices or integers that pick a part of an array, as `numpy.s_` makes them.
Region: TypeAlias = slice | int | tuple[slice | int, ...]
#: Columns of equal length, by name.
Table: TypeAlias = dict[str, np.ndarray]
#: It is called with the fraction of the work that is done, and may raise an exception to cancel the work.
Progress: TypeAlias = Callable[[float], object]
