"""A solid fill of one exact value around the subject, as from skull stripping, padding or a rotation."""

import itertools
from typing import Any

import numpy as np

from ..._arrays.frame import Frame
from ..._arrays.intensity import Scale, off_fill
from .constants import SAMPLES, K
from .lattice import Lattice

_LINES = 256  # Along each axis, on which the fill's edge is looked at.
_STRAY = 0.1  # Of a subject: the share that may lie apart from it, or be holes in it.
_PINHOLES = 0.05  # Of the fill: the share that a mask may leave scattered in the subject.
_TRACE = 0.0013  # A share of the pixels, or of the range, that counts as none.


def find_fill(frame: Frame) -> np.ndarray | None:
    """The fill's (C,) value in the image's units, or None if there is none."""
    value = _around(frame)
    return _missing(frame) if value is None else value


def _missing(frame: Frame) -> np.ndarray | None:
    """A value of 0 or less in wide patches, further from the rest than that spans, as a mosaic's gaps."""
    low, high = frame.scale.low, frame.scale.high
    if low[0] > 0:
        return None
    lattice = Lattice.of(frame, SAMPLES[0], alike=True)
    values = frame.data[0].take(lattice.index)
    own = values < frame.scale.to_unit((low[0] + high[0]) / 2)
    if not K.trim < np.count_nonzero(own) / len(own) < 1 / 2 or np.ptp(values[own]):
        return None
    filled = _marked(frame, low)
    if not filled[0, lattice.index[own]].all():
        return None
    rim = (lattice.steps(frame, filled, frame.grid.geometry.plane, 4)[0][0] < 0).any(axis=0)
    return low if np.count_nonzero(rim) < np.count_nonzero(own) / 4 else None


def _marked(frame: Frame, value: np.ndarray) -> np.ndarray:
    """(1, size): 1 where the image has a value."""
    filled = frame.zeros(1)
    frame.grid.view(filled)[0] = ~off_fill(frame.image, tuple(value))
    return filled


def _around(frame: Frame) -> np.ndarray | None:
    """The value in which one subject lies."""
    border = _border(frame)
    length = border.shape[1]
    if length < 8:
        return None
    # Nearly always the first channel shows at once that no value holds a quarter of the border.
    first, quarter = np.sort(border[0]), -(-length // 4)
    if not (first[quarter - 1 :] == first[: length - quarter + 1]).any():
        return None
    # A value that does is one of these three.
    ranked = border[:, np.lexsort(border)[np.arange(1, 4) * length // 4]]
    shares = [np.mean((border == value[:, None]).all(axis=0)) for value in ranked.T]
    value = ranked[:, np.argmax(shares)]
    if max(shares) < 1 / 4:
        return None
    filled, lattice = _marked(frame, value), Lattice.of(frame, 2**15, alike=True)
    own = filled[0, lattice.index] > 0
    if own.all() or not own.any():
        return None
    steps = lattice.steps(frame, filled, frame.grid.geometry.plane, 1)[0][0]
    # Clipped noise and chance leave the value scattered, with other values on opposite sides of it.
    scattered = ((steps[::2] < 0) & (steps[1::2] < 0)).any(axis=0)
    share, holes = (np.average(x, weights=lattice.counts) for x in (own, scattered))
    if holes > min(K.trim * share, _TRACE):
        # So do a mask's pinholes. But they are few, start with a step, and leave no specks far outside.
        far = lattice.steps(frame, filled, frame.grid.geometry.plane, 4)[0][0]
        specks = np.average(((steps > 0) & (far > 0)).all(axis=0), weights=lattice.counts)
        few = holes < _PINHOLES * share and specks < _TRACE * share
        if not (few and _is_abrupt(frame, lattice, filled, own, 1)):
            return None
    abrupt = _is_abrupt(frame, lattice, filled, own, 4)
    return value if abrupt and _is_one_subject(frame, lattice, own) else None


def is_surrounded(frame: Frame) -> bool:
    """Whether one subject lies in a blank that is nearly of one value, as a fill is once it is resampled."""
    border, scale = _border(frame), frame.scale
    if border.shape[1] < 8:
        return False
    border = scale.to_unit(border)
    value = np.sort(border)[:, border.shape[1] // 2, None]
    slack = (_TRACE * (scale.high - scale.low) / scale.span)[:, None]
    if 2 * np.count_nonzero((np.abs(border - value) <= slack).all(axis=0)) < border.shape[1]:
        return False
    lattice = Lattice.of(frame, 2**15, alike=True)
    own = (np.abs(frame.data[:, lattice.index] - value) <= slack).all(axis=0)
    return bool(own.any() and not own.all() and _is_one_subject(frame, lattice, own))


def without_fill(frame: Frame, value: np.ndarray, scale: Scale | None) -> Frame | None:
    """The frame with the fill outside its mask, under `scale` or else its own; None if nothing is left."""
    inside = off_fill(frame.image, tuple(value))
    if frame.inside is not None:
        inside &= frame.inside
    return frame.inside_of(inside, scale) if inside.any() else None


def _border(frame: Frame) -> np.ndarray:
    """The (C, n) valid values on the edges of the image's planes."""
    geometry, depth = frame.grid.geometry, frame.grid.shape[0] // len(frame.origins)
    starts = frame.origins.T.tolist()
    image, inside, found = frame.image, frame.inside, [frame.image[:, :0, 0, 0]]
    for axis in frame.grid.geometry.plane:
        length = frame.grid.shape[axis] if axis else depth
        for end, (tile, start) in itertools.product((0, geometry.shape[axis] - 1), enumerate(starts[axis])):
            if 0 <= end - start < length:
                face: Any = [slice(tile * depth, (tile + 1) * depth), slice(None), slice(None)]
                face[axis] = end - start + (0 if axis else tile * depth)
                values = image[:, *face]
                found.append(values.reshape(len(image), -1) if inside is None else values[:, inside[*face]])
    values = np.concatenate(found, axis=1)
    return values[:, :: values.shape[1] // 4096 + 1]


def _is_abrupt(frame: Frame, lattice: Lattice, filled: np.ndarray, own: np.ndarray, lag: int) -> bool:
    """Whether the subject starts with a step. Objects on a background that was clipped fade out instead."""
    # Along whole lines, since a straight edge can pass between the lattice's nodes.
    data, marks, valid = (
        x.reshape(len(x), len(frame.origins), -1, *x.shape[2:])
        for x in map(frame.grid.view, (frame.data, filled, frame.valid[None]))
    )
    shape, found = marks.shape[2:], [np.zeros((len(data), 0), np.float32)]
    for axis in frame.grid.geometry.plane:
        every = max(round((marks.size / shape[axis] / _LINES) ** (1 / 2 if min(shape) > 1 else 1)), 1)
        here, there = (
            (
                ...,
                *(cut if k == axis else slice(min(every, n) // 2, None, every) for k, n in enumerate(shape)),
            )
            for cut in (slice(lag, None), slice(None, -lag))
        )
        crossing = ((marks[here] != marks[there]) & (valid[here] > 0) & (valid[there] > 0))[0]
        found.append(data[here][:, crossing] - data[there][:, crossing])
    steps = np.abs(np.concatenate(found, axis=1))
    low, high = np.quantile(frame.data[:, lattice.index[~own]], (K.trim, 1 - K.trim), axis=1)
    return bool(steps.size and (np.median(steps, axis=1) >= K.impulse_height * (high - low)).any())


def _is_one_subject(frame: Frame, lattice: Lattice, own: np.ndarray) -> bool:
    """Whether the rest is one solid region on a coarse grid, and not objects with the value between them."""
    from scipy import ndimage

    positions = frame.positions(lattice.index)
    low, high = positions[:, ~own].min(axis=1, keepdims=True), positions[:, ~own].max(axis=1, keepdims=True)
    within = ((positions >= low) & (positions <= high)).all(axis=0)
    sizes = np.minimum(high - low + 1, 16 if (high == low).any() else 8)
    cell = np.ravel_multi_index(((positions - low) * sizes // (high - low + 1))[:, within], sizes.ravel())
    subject, fill = (
        np.bincount(cell, (lattice.counts * part)[within], sizes.prod()).reshape(sizes.ravel())
        for part in (~own, own)
    )
    regions = ndimage.label(subject >= fill)[0]
    if not regions.any():
        return False
    largest = regions == 1 + np.bincount(regions.ravel(), subject.ravel())[1:].argmax()
    core = ndimage.binary_erosion(ndimage.binary_fill_holes(largest), border_value=1)
    stray = subject[~ndimage.binary_dilation(largest)].sum() / subject.sum()
    # A ball, or a square on its corner, still fills half of its box.
    solid = fill.sum() < 2 * subject.sum()
    return bool(solid and core.any() and stray < _STRAY and fill[core].sum() < _STRAY * subject[core].sum())
