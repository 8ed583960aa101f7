"""Tells a field of noise, perhaps with a few small objects in it, from an image with structure throughout."""

import copy
from dataclasses import replace

import numpy as np

from ..._arrays.frame import Frame
from ..._arrays.intensity import spread_indices
from ..._compute.fastmath import f32
from ...filters.blur import blur
from .appearance import Appearance
from .classes import ONE_CHANNEL, Classes
from .constants import NOISE_SAMPLES, SAMPLES, K
from .estimate import Estimate, Estimator
from .guide import blurred
from .histogram import Histogram
from .lattice import Lattice
from .noise import MEDIAN_TO_SIGMA
from .sample import Sample
from .scale import correlations
from .shading import levelled_images

_NORMAL = (0.0228, 0.1587, 0.5, 0.8413, 0.9772)  # The shares of a normal distribution up to −2, ..., 2 σ.
_PLAIN = 0.6  # A rating. Classes with more are not a part of the noise.
_FEW = 0.005  # Of the pixels. The usual sample holds enough of objects that cover more,
_FOUND = 0.2  # and with this rating the usual fit has found them.
_MISFIT = 0.1  # In σ: how far the quantiles of real noise are from normal ones, beyond chance.
_MOST_CHANCE = 0.2  # In σ. A sample whose quantiles may be further off by chance is too small to judge.
_FAINT = 0.1  # A correlation that a camera's fixed pattern may leave.
_DITHERED = 0.2  # In counts: what is left of a band under noise.
_SKIRT = 0.1  # Of the height of bright objects. Lower pixels are their glow.
_STRIPE_LAG = 3  # Rows. The guide is smoothed over fewer, so stripes this far apart are independent.


def as_noise(estimator: Estimator, quantum: float) -> Estimate | None:
    """The image as noise under uneven light, with at most a few objects; None if it is more than that.

    `quantum` is the step between the values that the image could hold.
    """
    if any(map(_is_plain, estimator.starts)) or not (
        quantum or any(n.sigma for n in estimator.sample.noises)
    ):
        return None
    sample, fields = estimator.sample, [copy.copy(field) for field in estimator.first_fields]
    frame = sample.frame
    if len(sample.counts) < 0.9 * min(NOISE_SAMPLES, frame.pixels):  # Too few to show the tails.
        sample = Sample.of(
            frame, sample.guide, Lattice.of(frame, NOISE_SAMPLES), sample.noises, estimator.count
        )
        fields = fields and sample.first_fields([field.given_beta for field in fields])
    lattice, bulks = sample.lattice, []
    for channel, noise in enumerate(sample.noises):
        if fields:
            fields[channel].update(np.zeros(len(sample.counts), np.uint8), 1, 0.0)
        if not (bulk := _normal_bulk(frame, lattice, sample.levelled(fields)[channel], noise.sigma, quantum)):
            return None
        bulks.append(bulk)
    # Even a field that does not matter would hide faint objects.
    shadings = tuple(field.result() for field in fields)
    (guide,) = levelled_images(frame, shadings, sample.guide.copy())
    for values, bulk, noise in zip(guide, bulks, sample.noises, strict=True):
        _remove_stripes(frame, values, noise.sigma)
        if not _is_unrelated(frame, bulk, values, noise.sigma, quantum):
            return None
    for sigma in (0.0, K.blur) if estimator.count == 2 else (0.0,):
        guide = blurred(frame, guide, sigma)
        channels = zip(guide, sample.noises, strict=True)
        found_in = [_outstanding(frame, values, lattice, noise.sigma, quantum) for values, noise in channels]
        if len(rare := np.unique(np.concatenate(found_in))):
            if any(classes.rating > _FOUND for classes in estimator.starts) and _share(frame, rare) > _FEW:
                return None
            found = _few_objects(replace(sample, guide=guide), rare, estimator)
            return replace(found, shadings=shadings, blur=sigma)
    fields = fields if estimator.keeps_field or any(field.matters for field in fields) else []
    return Estimate(
        None, np.median(sample.levelled(fields), axis=1)[None].astype(float), shadings[: len(fields)]
    )


def _is_plain(classes: Classes) -> bool:
    """Whether the classes are beyond doubt, and each common enough for the sample to describe it."""
    # No cut through noise or light leaves both classes significantly far from their midpoint.
    is_clear = classes.rating > _PLAIN or classes.separation > 2 * K.significance
    return bool(is_clear and classes.shares.min() > 2 * K.trim)


def _share(frame: Frame, index: np.ndarray) -> float:
    """The share of the image that the pixels at a flat `index` stand for."""
    counts = frame.weights if frame.weights.size else frame.valid
    return float(counts[index].sum(dtype=float) / counts.sum(dtype=float))


def _few_objects(sample: Sample, rare: np.ndarray, estimator: Estimator) -> Estimate:
    """A fit in which the `rare` pixels count for as much as all the rest, so that no sample can miss them."""
    frame, lattice, count = sample.frame, sample.lattice, estimator.count
    counts = frame.weights if frame.weights.size else frame.valid
    share = _share(frame, rare)
    rare = rare[spread_indices(len(rare), SAMPLES[0])]
    joined = lattice.joined(frame, rare, counts[rare] * (lattice.counts.sum() / counts[rare].sum()))
    few = replace(Sample.of(frame, sample.guide, joined, sample.noises, count), weights=joined.counts)
    found = Estimator(few, [], count, 0, estimator.hints).unaided()
    assert found.classes is not None
    common = np.bincount(found.classes.assign(few.values[:, : len(lattice.index)])).argmax()
    shares = found.classes.shares * np.where(np.arange(count) == common, 1, share)
    classes = replace(found.classes, shares=shares / shares.sum(), division=None)
    if found.appearance:
        weights = joined.counts * np.where(np.arange(len(joined.index)) < len(lattice.index), 1, f32(share))
        view = few.view([], classes.axis)._replace(weights=weights.astype(f32))
        found = replace(
            found, appearance=Appearance.of(classes, view, found.scale, few.stride, estimator.hints)
        )
    return replace(found, classes=classes)


def _remove_stripes(frame: Frame, values: np.ndarray, white: float) -> None:
    """Take a camera's row and column offsets out of (size,) levelled `values`, unless they are strong."""
    plane, image, valid = frame.grid.geometry.plane, frame.grid.view(values), frame.grid.view(frame.valid)
    if len(plane) < 2 or min(image.shape[axis] for axis in plane) <= 4 * _STRIPE_LAG:
        return
    for along, across in plane, plane[::-1]:
        counts = valid.sum(axis=along, keepdims=True, dtype=f32)
        means = (image * valid).sum(axis=along, keepdims=True) / np.maximum(counts, 1)
        rows, present = np.moveaxis(means, across, 0), np.moveaxis(counts, across, 0) > 0
        steps = (rows[_STRIPE_LAG:] - rows[:-_STRIPE_LAG])[present[_STRIPE_LAG:] & present[:-_STRIPE_LAG]]
        sigma = MEDIAN_TO_SIGMA * np.median(np.abs(steps)) / 2**0.5 if steps.size else 0
        if white / np.sqrt(np.median(counts[counts > 0])) < sigma < white:
            image -= (means - np.median(rows[present])).clip(-3 * sigma, 3 * sigma) * valid


def banding(white: float, quantum: float) -> float:
    """How high the bands may be that rounding to a `quantum` leaves in smooth light with `white` noise.

    Noise above that of the rounding itself dithers them away, as it does where single photons are counted.
    """
    return quantum * (_DITHERED if white**2 > quantum**2 / 12 else 1)


def _normal_bulk(
    frame: Frame, lattice: Lattice, levelled: np.ndarray, white: float, quantum: float
) -> Lattice | None:
    """The lattice without a few outliers, if the rest of its `levelled` values are normal.

    `white` is the noise of single pixels.
    """
    chance = K.significance / np.sqrt(len(levelled))  # How far a sample of this size may be off.
    if chance > _MOST_CHANCE:
        return None
    for _ in range(2):  # The second time without a few objects, which would lengthen one tail.
        quantiles = Histogram.of(levelled, lattice.counts).quantiles(_NORMAL)
        sigma = (quantiles[3] - quantiles[1]) / 2
        near = np.abs(levelled - quantiles[2]) <= K.significance * sigma + quantum
        if near.all() or np.average(~near, weights=lattice.counts) > 2 * K.trim:
            break
        lattice = replace(lattice, counts=lattice.counts * near)
    misfit = quantiles - quantiles[2] - sigma * np.arange(-2, 3)
    # Smoothing that keeps edges lengthens both tails alike, so their lengths count for less than their skew.
    misfit = np.abs(np.append(misfit / (2, 1, 1, 1, 2), (misfit[0] + misfit[4]) * 2 / 3))
    # Where the guide is only averaged white noise, a small image holds fewer independent values than pixels.
    independent = frame.pixels * (sigma / white) ** 2 if 0 < 2 * sigma < white else frame.pixels
    stray = max(chance, min(K.significance / np.sqrt(independent), _MOST_CHANCE))
    return lattice if misfit.max() <= (_MISFIT + stray) * sigma + quantum / 2 else None


def _is_unrelated(frame: Frame, lattice: Lattice, values: np.ndarray, white: float, quantum: float) -> bool:
    """Whether (size,) levelled `values` are unrelated beyond a few pixels, as even smoothed noise is."""
    levelled, chance = values[lattice.index], K.significance / np.sqrt(len(lattice.index))
    quantiles = Histogram.of(levelled, lattice.counts).quantiles(_NORMAL)
    sigma = (quantiles[3] - quantiles[1]) / 2
    bands = banding(white, quantum)
    if sigma <= bands:  # What is left is the banding of rounded or compressed light.
        return True
    # Blurred noise has a bell-shaped correlation, which soon ends. That of things fades slowly.
    limits = quantiles[0], quantiles[-1]
    found = correlations(frame, values[None], lattice, ONE_CHANNEL, levelled, limits)
    if 2 * sigma < white and found.get(4, 1) < 2 * _FAINT and found.get(8, 1) < _FAINT:
        return True  # White noise, over no more than a camera's faint pattern.
    half = next((lag for lag in (2, 4) if found.get(lag, 1) < 0.5), 0)
    if half == 4 and white > sigma / 5 + quantum:  # Blur this wide would have left no such noise.
        return False
    allowed = (_FAINT + chance) / 2 + (bands / sigma) ** 2 * (bands < quantum)  # Faint bands may remain.
    return bool(half and found.get(2 * half, 1) < found[half] ** 4 + allowed)


def _outstanding(
    frame: Frame, levelled: np.ndarray, lattice: Lattice, white: float, quantum: float
) -> np.ndarray:
    """The flat indices of any objects in a (size,) levelled channel of noise: what chance cannot explain."""
    height = np.abs(blur(frame, (levelled - np.median(levelled[lattice.index])) * frame.valid, 1.0))
    sigma = max(MEDIAN_TO_SIGMA * float(np.median(height[lattice.index])), banding(white, quantum) / 2)
    chance = np.sqrt(2 * np.log(frame.pixels))  # The greatest of so many normal values.
    found = np.flatnonzero(height > f32(chance * sigma))
    found = found[(frame.weights if frame.weights.size else frame.valid)[found] > 0]
    # A few photons in one pixel stand that far out by chance, but not in its four neighbours too.
    if np.count_nonzero(height[found] > (chance + K.significance) * sigma) <= 4 * (sigma < quantum / 2):
        return found[:0]
    # The brighter an object is, the more of its faint skirt stands out, but that is no part of it.
    return found[height[found] > _SKIRT * np.quantile(height[found], 0.9)]
