"""``n_clusters="auto"``: the number of peaks in the denoised histogram."""

import numpy as np

from .._arrays.intensity import spread_indices
from ..parameters import MAX_CLUSTERS
from ..solvers.peaks import find_peaks
from .base import Run
from .mosaic import tile_count
from .pipeline import Plan

_FRAMES, _TILES = 5, 256


def count_classes(run: Run, plan: Plan) -> int:
    """The number of peaks, but at least 2. A series takes the median over a few frames that have several."""
    frames = list(np.ndindex(run.series_shape))
    counts = []
    for number in spread_indices(len(frames), _FRAMES):
        if frame := run.training_frame(frames[number], plan.geometry, 1, tile_count(plan.geometry, _TILES)):
            counts.append(len(find_peaks(frame)))
    counts = sorted(count for count in counts if count > 1) or [2]
    return min(counts[len(counts) // 2], MAX_CLUSTERS)
