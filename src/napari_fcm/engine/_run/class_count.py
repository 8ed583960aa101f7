"""``n_clusters="auto"``: the number of peaks in the denoised histogram."""

from .._arrays.intensity import spread_indices
from ..image import Image
from ..parameters import MAX_CLUSTERS
from ..solvers.peaks import find_peaks
from .backends import open_run
from .mosaic import tile_count

_FRAMES, _TILES = 5, 256


def count_classes(image: Image) -> int:
    """The number of peaks, but at least 2. A series takes the median over a few frames that have several."""
    run, frames, counts = open_run(image), image.frame_indices, []
    for number in spread_indices(len(frames), _FRAMES):
        if frame := run.training_frame(frames[number], 1, tile_count(image.geometry, _TILES)):
            counts.append(len(find_peaks(frame)))
    counts = sorted(count for count in counts if count > 1) or [2]
    return min(counts[len(counts) // 2], MAX_CLUSTERS)
