"""`measure_classes`: the size and mean intensity of each class."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._arrays.slabs import Index, map_slabs, membership_frames, merge_sums, sum_by_label, whole_numbers
from ..frames import Frames
from .columns import channel_suffixes, check_times, frame_columns

Sums = tuple[np.ndarray, np.ndarray]


def measure_classes(
    labels: Any,
    image: Any = None,
    *,
    memberships: Any = None,
    axes: str | None = None,
    channel_axis: int | None = None,
    spacing: Sequence[float] | None = None,
    classes: Sequence[int] | None = None,
    channel_names: Sequence[str] | None = None,
    times: Sequence[float] | None = None,
) -> dict[str, np.ndarray]:
    """Measure each class in each frame. Label 0 is left out.

    Parameters
    ----------
    labels : array of int
        NumPy, dask or zarr, as the other arrays may be. Lazy arrays are read chunk by chunk.
    image : array, optional
    memberships : (c, *labels.shape) array, optional
        Each class's share of each pixel, in the order of `classes`. A result's ``fractions`` suit best.
    axes, channel_axis, spacing : optional
        The image's, as in `segment`.
    classes : sequence of int, optional
        The labels to report, rising, even where they are absent: a result's ``classes``. The default is those
        that occur, or 1..c with `memberships`.
    channel_names : sequence of str, optional
    times : sequence of float, optional
        One for each frame.

    Returns
    -------
    dict of ndarray
        Columns with one row for each frame and class, even where a frame lacks the class:

        - ``frame``, counted from 0 (in C order if there are several T axes), its ``time``, and ``label``;
        - ``pixels``, and their ``fraction`` of the frame's labelled pixels;
        - ``area`` in 2-D or ``volume`` in 3-D, in the units of `spacing`;
        - with `memberships`, ``weighted_area`` or ``weighted_volume``;
        - with `image`, ``mean_intensity``, which ends in the channel's name or, among several, its number.

    Examples
    --------
    >>> table = measure_classes([[1, 1], [1, 2]], [[10, 20], [30, 80]], spacing=(0.5, 0.5))
    >>> table["area"].tolist(), table["mean_intensity"].tolist()
    ([0.75, 0.25], [20.0, 80.0])
    """
    frames = Frames(
        labels, image, axes, spacing, keep_colour=channel_names is not None, channel_axis=channel_axis
    )
    suffixes, moments = channel_suffixes(frames, channel_names), check_times(frames, times)
    shares = None if memberships is None else membership_frames(memberships, frames.layout)
    each, weights = [], []
    for frame in np.ndindex(frames.layout.series_shape):
        arrays = (a if a is None else a[frame] for a in (frames.labels, frames.image, shares))
        parts = list(map_slabs(_sum_classes, *arrays))
        each.append(merge_sums([sums for sums, _ in parts]))
        weights.append(np.sum([weight for _, weight in parts], axis=0))
    c = len(weights[0])
    if classes is None and c:
        _check_numbering(merge_sums(each), np.sum(weights, axis=0))
    expected = np.arange(1, c + 1) if classes is None else np.asarray(classes, np.int64)
    if not (np.diff(expected) > 0).all() or 0 in expected or (shares is not None and len(expected) != c):
        raise ValueError(f"classes must rise, without 0, and suit the memberships; they are {classes}")
    rows = np.setdiff1d(np.concatenate([expected, *(found for found, _ in each)]), 0)
    if shares is not None and len(rows) > c:
        raise ValueError(f"memberships have {c} classes, but the labels run from {rows[0]} to {rows[-1]}")
    sums = np.zeros((len(each[0][1]), len(each), len(rows)))
    for number, (found, values) in enumerate(each):
        sums[:, number, np.searchsorted(rows, found[found != 0])] = values[:, found != 0]
    fraction = sums[0] / np.maximum(sums[0].sum(axis=1, keepdims=True), 1)
    pixels, *intensities = sums.reshape(len(sums), -1)
    table = frame_columns([len(rows)] * len(each), moments) | {
        "label": np.tile(rows, len(each)),
        "pixels": pixels.astype(np.int64),
        "fraction": fraction.ravel(),
        frames.size_name: pixels * frames.pixel_size,
    }
    if shares is not None:
        table["weighted_" + frames.size_name] = np.ravel(weights) * frames.pixel_size
    with np.errstate(invalid="ignore"):
        for suffix, total, count in zip(suffixes, intensities[::2], intensities[1::2], strict=True):
            table["mean_intensity" + suffix] = total / count
    return table


def _check_numbering(sums: Sums, weights: np.ndarray) -> None:
    """Raise unless map k − 1 of the memberships can be that of label k."""
    labels, sizes, c = sums[0][sums[0] != 0], sums[1][0, sums[0] != 0], len(weights)
    # A class has at least an even share of its own pixels, so a map with far less is another's.
    if np.any((labels < 1) | (labels > c)) or (
        len(labels) < c and np.any(2 * c * weights[labels - 1] < sizes)
    ):
        raise ValueError(
            f"memberships have {c} classes, and the labels run from {labels[0]} to {labels[-1]}: "
            "give classes, the label of each"
        )


def _sum_classes(
    index: Index, labels: np.ndarray, values: np.ndarray | None, shares: np.ndarray | None
) -> tuple[Sums, np.ndarray]:
    weights = np.zeros(0)
    if shares is not None:
        weights = np.where((labels != 0) & (shares == shares), shares, 0).sum(axis=(1, 2, 3), dtype=float)
    # Neighbours mostly share their class. Summing each run of one label first is several times as fast.
    flat = labels.ravel()
    starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
    lengths = np.diff(starts, append=flat.size)
    columns = [lengths]
    for channel in () if values is None else values:
        own, counts = channel.ravel(), lengths
        if own.dtype.kind == "f" and not (finite := np.isfinite(own)).all():
            own, counts = np.where(finite, own, 0), np.add.reduceat(finite, starts, dtype=float)
        columns += [np.add.reduceat(own, starts, dtype=float), counts]
    found, sums = sum_by_label(whole_numbers(flat[starts]), columns)
    return (found, sums[1:]), weights
