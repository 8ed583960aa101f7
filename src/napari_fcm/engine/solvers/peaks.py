"""The peaks of a frame's denoised histogram: the number of classes, and where they lie."""

import numpy as np

from .._arrays.frame import Frame
from ..filters.median import median
from ..filters.window import mean, mean_and_variance
from .histogram import principal_axes

_BINS = {1: 160, 2: 48, 3: 28}  # Per axis, by the number of axes.
_DIP = 0.8  # A peak counts if the density falls below this share of it on every way to a higher one,
_SIGNIFICANCE = 2.0  # and by this many standard errors of a count.


def find_peaks(frame: Frame) -> np.ndarray:
    """The (n, C) scaled values of the peaks, the most prominent first. There is at least one."""
    from scipy import ndimage  # It takes a tenth of a second, which most runs can spare.

    smooth = mean(frame, mean(frame, median(frame, frame.data)))
    _, roughness = mean_and_variance(frame, smooth)
    index, weights = frame.sample(2**18)
    values, roughness = smooth[:, index].astype(float), roughness[index]
    # Pixels on a boundary fill the valleys between classes, so only calm ones count.
    calm = roughness <= np.quantile(roughness, 0.5) * 1.5 + 1e-10
    values, weights = values[:, calm], weights[calm] / weights.min()
    along = principal_axes(values)[:3] @ values
    along -= along.min(axis=1, keepdims=True)
    span = along.max()
    if span < 1e-6:
        return values.T[:1]
    along = along[: max(1, np.count_nonzero(along.max(axis=1) > span / 20))]
    bins = _BINS[len(along)]
    cell = np.ravel_multi_index(tuple(np.rint(along * ((bins - 1) / span)).astype(int)), (bins,) * len(along))
    # Noise left after smoothing is a few times the typical roughness; bumps narrower than that are chance.
    width = max(1.0, float(np.sqrt(np.median(roughness[calm]))) * bins / span)

    def blur(amounts: np.ndarray) -> np.ndarray:
        table = np.bincount(cell, amounts, bins ** len(along)).reshape((bins,) * len(along))
        return ndimage.gaussian_filter(table, width, mode="constant")

    density = blur(weights)
    # Smoothed neighbours are not independent: about nine pixels make one observation.
    per_observation = 9 / (2 * np.sqrt(np.pi) * width) ** len(along)
    peaks = [
        (np.sqrt(density.flat[top]) - np.sqrt(saddle), top)
        for top, saddle in persistence(density)
        if saddle < _DIP * density.flat[top]
    ]
    peaks.sort(reverse=True)
    tops = [
        top
        for rank, (rise, top) in enumerate(peaks)
        if rank == 0 or rise > _SIGNIFICANCE * np.sqrt(per_observation / 2)
    ]
    return np.array([blur(weights * channel).flat[tops] / density.flat[tops] for channel in values]).T


def persistence(density: np.ndarray) -> list[tuple[int, float]]:
    """Each local maximum's flat index, and the highest level at which it joins a greater one, or 0."""
    padded = np.pad(density, 1)
    flat = padded.ravel()
    steps = np.array(padded.strides) // padded.itemsize
    offsets = ((np.argwhere(np.ones((3,) * density.ndim)) - 1) @ steps).tolist()
    summit: dict[int, int] = {}
    saddles: dict[int, float] = {}

    def root(cell: int) -> int:
        while summit[cell] != cell:
            summit[cell] = summit[summit[cell]]
            cell = summit[cell]
        return cell

    order = np.argsort(-flat, kind="stable")
    for cell in order[: np.count_nonzero(flat > flat.max() * 1e-7)].tolist():
        touching = sorted(
            {root(cell + o) for o in offsets if cell + o in summit}, key=lambda top: (-flat[top], top)
        )
        summit[cell] = touching[0] if touching else cell
        if not touching:
            saddles[cell] = 0.0
        for lesser in touching[1:]:
            summit[lesser], saddles[lesser] = touching[0], float(flat[cell])
    inner = np.pad(np.arange(density.size).reshape(density.shape), 1).ravel()
    return [(int(inner[top]), saddle) for top, saddle in saddles.items()]
