"""``n_clusters="auto"``: the number of peaks in the denoised histogram."""

from typing import TYPE_CHECKING

import numpy as np

from .._arrays.intensity import measure_scale, spread_indices
from ..parameters import MAX_CLUSTERS
from ..solvers.peaks import find_peaks
from .mosaic import tile_count

if TYPE_CHECKING:
    from .in_memory import ArraySource
    from .lazy import LazySource
    from .pipeline import Plan

_FRAMES, _TILES = 5, 256


def count_classes(source: "ArraySource | LazySource", plan: "Plan") -> int:
    """The number of peaks, but at least 2. A series takes the median over a few frames that have several."""
    frames = list(np.ndindex(source.series_shape))
    counts = []
    for number in spread_indices(len(frames), _FRAMES):
        if patch := source.training_patch(frames[number], plan.geometry, tile_count(plan.geometry, _TILES)):
            counts.append(
                len(find_peaks(patch.frame(measure_scale(patch.image, patch.valid), plan.geometry, 1)))
            )
    counts = sorted(count for count in counts if count > 1) or [2]
    return min(counts[len(counts) // 2], MAX_CLUSTERS)
