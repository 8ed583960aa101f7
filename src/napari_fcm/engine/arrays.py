"""The engine's array helpers that the file, batch and viewer code needs too."""

from ._arrays.axes import Layout, resolve_axes
from ._arrays.inputs import inside_mask, is_lazy, zarr_behind
from ._arrays.named import described
from ._arrays.slabs import as_array
from ._arrays.wrappers import LPS, states_orientation, voxel_steps
