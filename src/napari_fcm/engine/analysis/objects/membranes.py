"""The cells that stained membranes enclose, with or without their nuclei.

This is the watershed from the h-minima of the blurred stain, with its two settings chosen for each image:
the blur and the depth h whose cell boundaries correlate best with the stain. A strong blur bridges gaps, and
a great depth passes over vesicles. The depth follows the local contrast, so the stain may be uneven.

Lengths are in units of the *scale*, about a sixth of a cell's width, which is found in the image.
"""

from typing import NamedTuple

import numpy as np

from ..._compute.progress import report
from ...features.separable import blur, maximum, minimum
from ..runs import Runs, at_edges, place_moments, value_moments
from .basins import find_basins, merge_basins
from .distance import nearest_labels
from .flooding import flood
from .morphology import dilated
from .shapes import fills

_SCALES = 2 ** np.arange(0, 5.6, 0.5)  # Pixels: for cells that are 6 to 270 pixels wide.
_CELL_WIDTH = 6  # In scales.
_ACROSS = 3.5  # An image is taken to be at least this many cells wide. Too small a scale does little harm.
_SAMPLE_SIDE = 1024  # The scale is found in at most this much of each of a few planes.
_FALL = 0.9  # A peak of the response ends where that has fallen to this share. Textures make lesser ones.
_FINE, _COARSE, _WINDOW = 0.25, 2, 2  # Blurs that keep the membranes, remove them, and span several cells.
_BLURS = (0.12, 0.2, 0.33, 0.55)  # Those that are tried. More would blur small cells away.
_DEPTHS = np.geomspace(0.1, 3, 16)  # Those that are tried, as multiples of the local contrast.
_LOCAL = 0.8  # The power with which the contrast follows its local value. At 1 it would follow the texture.
_DIMMEST = 0.1  # Of the whole image's contrast. Below it there is only background.
_NOISE_DEPTH = 3.5  # A minimum must be this many times deeper than the blurred noise.
_VISIBLE = 1.25  # An image with membranes varies at least this many times as much as its noise...
_SKEW = 0.03  # ...and has at least this skewness, since thin bright lines have a positive one.
_LARGE = 4  # A region at the border is background if it is this many times the size of a large cell...
_HOLLOW = 0.7  # ...or fills less than this share of its ellipse, because it wraps around cells.
_CRUMB = 0.15  # Of the median size. A smaller region is shared among its neighbours.
_HOME_SHARE = 0.25  # Of a nucleus. A region with less of it is a neighbour that the nucleus overlaps.
_COMPACTNESS = 0.05  # The share of the contrast that a scale of distance from a nucleus is worth.


class _Stain(NamedTuple):
    """A (Z, Y, X) channel with bright membranes, and the pixels of it that count."""

    values: np.ndarray
    valid: np.ndarray
    steps: np.ndarray
    scale: float
    sigma: float  # Of the noise.

    @classmethod
    def of(cls, values: np.ndarray, steps: np.ndarray, diameter: float | None) -> "_Stain":
        valid = np.isfinite(values)
        values = (values - np.median(values[valid][::7])).astype(np.float32)
        if not valid.all():  # The blur must not bring in what lies outside, so the nearest pixel stands in.
            places = np.arange(1, valid.size + 1, dtype=np.int32).reshape(valid.shape)
            values = values.ravel()[nearest_labels(places * valid, steps.tolist()) - 1]
        values /= np.abs(values).max() or 1
        scale = diameter / _CELL_WIDTH if diameter else _find_scale(values, steps)
        return cls(values, valid, steps, scale, _find_noise(np.where(valid, values, np.nan)))

    @property
    def long(self) -> np.ndarray:
        return np.array(self.values.shape) > 1

    def lengths(self, scales: float) -> np.ndarray:
        """In pixels along each axis."""
        return scales * self.scale * self.long / self.steps

    def blurred(self, values: np.ndarray, scales: float) -> np.ndarray:
        return blur(values, self.lengths(scales).tolist())

    def noise(self, scales: float) -> float:
        """The standard deviation that white noise keeps under a blur."""
        return float(self.sigma / np.sqrt(np.prod(np.maximum(2 * np.sqrt(np.pi) * self.lengths(scales), 1))))


def enclosed_cells(
    values: np.ndarray, steps: np.ndarray, diameter: float | None = None, nuclei: np.ndarray | None = None
) -> np.ndarray:
    """Number the cells between the bright membranes of a (Z, Y, X) channel. Numbers may be skipped.

    Pixels that are not finite are left out. `diameter` is in pixels of the finest axis. With `nuclei`, each
    cell has the number of its nucleus, and cells without one are left out.
    """
    nothing = np.zeros(values.shape, np.int32) if nuclei is None else nuclei
    if np.sum(np.array(values.shape) > 2) < 2 or not np.isfinite(values).any():
        return nothing
    stain = _Stain.of(values, steps, diameter)
    fine = stain.blurred(stain.values, _FINE)
    ridges = fine - stain.blurred(stain.values, _COARSE)
    if not _shows_membranes(ridges[stain.valid], stain.noise(_FINE)):
        return nothing
    contrast = _local_contrast(stain, ridges)
    ridges /= contrast
    found = (_best_depth(stain, scales, ridges, contrast) for scales in _BLURS)
    _, regions, bottoms, scales = max(found, key=lambda candidate: candidate[0])
    # The blur has moved the boundaries, so they are found again in a band around them.
    radii, numbers = np.ceil(stain.lengths(scales)).astype(int).tolist(), regions.astype(np.float32)
    cores = regions * (bottoms | (maximum(numbers, radii) == minimum(numbers, radii)))
    sizes = np.bincount(regions.ravel())
    cores *= (sizes > _CRUMB * np.median(sizes[1:]))[regions]
    background = _background(regions, stain)
    if nuclei is None:
        cells = flood(fine, cores, stain.valid, 0.0)
        return cells * ~background[cells]
    # Regions without a nucleus stop the others. So does the background, a cell's radius from any nucleus.
    inhabited = np.zeros(len(background), bool)
    inhabited[_homes(nuclei, regions)] = True
    near = nearest_labels(nuclei, steps.tolist(), _CELL_WIDTH / 2 * stain.scale) != 0
    stops = (cores != 0) & ~(inhabited[cores] & (near | ~background[cores]))
    seeds = np.where(nuclei != 0, nuclei.astype(np.int64), -1 * stops)
    return flood(ridges, seeds, stain.valid, _COMPACTNESS / stain.scale).clip(0).astype(nuclei.dtype)


def _homes(nuclei: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """The regions that hold a good part of a nucleus."""
    inside, count = nuclei != 0, int(regions.max()) + 1
    _, owners, sizes = np.unique(nuclei[inside], return_inverse=True, return_counts=True)
    pairs, shared = np.unique(owners * count + regions[inside], return_counts=True)
    return pairs[shared > _HOME_SHARE * np.minimum(sizes[pairs // count], np.median(sizes))] % count


def _find_scale(values: np.ndarray, steps: np.ndarray) -> float:
    """The width at which the first peak of a band-pass filter's response ends, on the finest planes."""
    across = int(np.argmax(np.where(np.array(values.shape) > 1, steps, np.inf)))
    planes, within = np.moveaxis(values, across, 0), np.delete(steps, across)
    planes = planes[np.argsort(planes.std(axis=(1, 2)))[-4:]]
    middle = [slice(max(n - _SAMPLE_SIDE, 0) // 2, (n + _SAMPLE_SIDE) // 2) for n in planes.shape[1:]]
    planes, largest = np.ascontiguousarray(planes[:, *middle]), max(values.shape) / _CELL_WIDTH / _ACROSS
    found, last, peak = 1.0, np.inf, 0.0
    for scale in _SCALES[largest >= _SCALES]:
        narrow, wide = ([0, *(width / within)] for width in (scale, 1.6 * scale))
        band = blur(planes, narrow) - blur(planes, wide)
        # The second difference removes the edge of a colony, and the power keeps noise from winning.
        response = float(np.abs(band - blur(band, wide)).mean()) * scale**0.25
        if response < _FALL * peak:
            break
        # At first the response may fall, as that of noise does.
        found, last, peak = float(scale), response, max(peak, response * (response > last))
    return found


def _shows_membranes(ridges: np.ndarray, noise: float) -> bool:
    spread = ridges.std(dtype=float)
    ridges = ridges - ridges.mean()
    return bool(
        spread > _VISIBLE * noise and np.mean(ridges * ridges * ridges, dtype=float) > _SKEW * spread**3
    )


def _local_contrast(stain: _Stain, ridges: np.ndarray) -> np.ndarray:
    """The height of the membranes nearby. Pixels are weighted by height, so that density plays no part."""
    heights = ridges.clip(0) * stain.valid
    whole = np.sqrt(np.mean(np.square(heights**2), dtype=float) / np.mean(heights**2, dtype=float))
    local = stain.blurred(heights**2, _WINDOW) / (stain.blurred(heights, _WINDOW) + np.float32(1e-9))
    return (whole * np.maximum(local / whole, _DIMMEST) ** _LOCAL).astype(np.float32)


def _find_noise(values: np.ndarray) -> float:
    """From second differences within planes. Where most are 0, as with few photons, their mean serves."""
    *_, rows, columns = np.flatnonzero(np.array(values.shape) > 1)
    sizes = np.abs(np.diff(np.diff(values, axis=rows), axis=columns).ravel()[::7]) / 2
    sizes = np.append(sizes[np.isfinite(sizes)], 0)
    return float(np.median(sizes) / 0.6745 or np.sqrt(np.mean(sizes**2)))


def _best_depth(
    stain: _Stain, scales: float, ridges: np.ndarray, contrast: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray, float]:
    """For one blur: the best correlation, its regions, their lowest pixels, and the blur."""
    report()
    height = (2 - stain.blurred(stain.values, scales)) * stain.valid
    basins = find_basins(np.pad(height, [(int(pad),) * 2 for pad in stain.long]), stain.steps.tolist())
    labels = basins.labels[tuple(slice(1, -1) if pad else slice(None) for pad in stain.long)]
    count = len(basins.peaks)
    local = np.bincount(labels.ravel(), contrast.ravel()) / np.bincount(labels.ravel()).clip(1)
    keys, values = [], []
    for axis in np.flatnonzero(stain.long):
        own, level = np.moveaxis(labels, axis, 0), np.moveaxis(ridges, axis, 0)
        faces = np.nonzero((own[1:] != own[:-1]) & (own[1:] > 0) & (own[:-1] > 0))
        keys.append(own[1:][faces].astype(np.int64) * count + own[:-1][faces])
        values.append(level[1:][faces] + level[:-1][faces])
    pairs, index = np.unique(np.concatenate(keys), return_inverse=True)
    areas, sums = np.bincount(index), np.bincount(index, np.concatenate(values))
    all_faces, noise = stain.long.sum() * stain.valid.sum(), _NOISE_DEPTH * stain.noise(scales)

    def correlation(owners: np.ndarray) -> float:
        """Of the boundaries with the ridges, whose mean is 0, but for a constant factor."""
        between = owners[pairs // count] != owners[pairs % count]
        area = areas[between].sum()
        return float(sums[between].sum() / np.sqrt(1 + area * (1 - area / all_faces)))

    owners = max((merge_basins(basins, 0, np.maximum(h * local, noise)) for h in _DEPTHS), key=correlation)
    regions = np.unique(owners, return_inverse=True)[1].astype(np.int32)[labels]
    return correlation(owners), regions, height == basins.peaks[owners][labels], scales


def _background(regions: np.ndarray, stain: _Stain) -> np.ndarray:
    """For each number from 0, whether its region is the space around the cells."""
    runs = Runs.of(regions)
    moments, background = place_moments(runs), np.ones(regions.max() + 1, bool)
    # In a thin stack, every cell reaches the first or last plane.
    cut = at_edges(runs, regions.shape)[:, np.flatnonzero(stain.long)[-2:]].any(axis=1)
    if not stain.valid.all():
        cut |= value_moments(runs, dilated(~stain.valid, stain.long.tolist()))[1] > 0
    cells = moments.n if cut.all() else moments.n[~cut]
    hollow = (fills(moments, stain.long) < _HOLLOW) & (moments.n > np.median(cells))
    background[runs.labels] = (cut.size == 1) | cut & (
        hollow | (moments.n > _LARGE * np.quantile(cells, 0.9))
    )
    return background
