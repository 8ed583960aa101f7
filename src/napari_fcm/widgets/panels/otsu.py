"""Otsu's thresholds, as the baseline that a method has to beat."""

import numpy as np

from ... import engine
from ...engine.types import Progress
from ..layers.arrays import load

OTSU = "otsu"
#: The search is exhaustive, so more classes get a coarser histogram.
_BINS = {2: 256, 3: 256, 4: 256, 5: 96, 6: 48}


def otsu_labels(image: engine.Image, n_classes: int, progress: Progress) -> np.ndarray:
    """Labels from 1 upwards by scikit-image's thresholds of each frame, on the mean of the channels."""
    from skimage.filters import threshold_multiotsu, threshold_otsu

    if n_classes not in _BINS:
        raise ValueError(f"Otsu's thresholds take too long for more than {max(_BINS)} classes")
    layout = image.layout
    frames = layout.frames(load(image.data, progress))
    masks = None if image.mask is None else layout.mask_frames(load(image.mask, progress))
    labels = np.zeros(layout.series_shape + layout.volume_shape, np.uint8)
    for index in np.ndindex(layout.series_shape):
        progress(0.0)
        grey = frames[index].mean(axis=0, dtype=np.float32)
        inside = np.isfinite(grey) & (True if masks is None else masks[index])
        if (values := grey[inside]).size:
            bins = _BINS[n_classes]
            cuts = (
                [threshold_otsu(values)] if n_classes == 2 else threshold_multiotsu(values, n_classes, bins)
            )
            labels[index][inside] = 1 + np.digitize(values, cuts, right=True)
    return layout.restore(labels)
