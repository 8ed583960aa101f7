"""Tables of sizes and intensities, for each class or object of each frame."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays.axes import Layout
from .._arrays.slabs import (
    Index,
    as_array,
    labels_layout,
    map_slabs,
    membership_frames,
    merge_sums,
    sum_by_label,
    whole_numbers,
)

Sums = tuple[np.ndarray, np.ndarray]


def measure_classes(
    labels: Any,
    image: Any = None,
    *,
    memberships: Any = None,
    axes: str | None = None,
    spacing: Sequence[float] | None = None,
) -> dict[str, np.ndarray]:
    """Measure each class in each frame. Label 0 is left out.

    Parameters
    ----------
    labels : array of int
        NumPy, dask or zarr, as the other arrays may be. Lazy arrays are read chunk by chunk.
    image : array, optional
    memberships : (c, *labels.shape) array, optional
        Row k − 1 belongs to label k.
    axes, spacing : optional
        The image's, as in `segment`.

    Returns
    -------
    dict of ndarray
        Columns with one row for each frame and class, even where a frame lacks the class:

        - ``frame``, counted from 0 (in C order if there are several T axes), and ``label``;
        - ``pixels``, and their ``fraction`` of the frame's labelled pixels;
        - ``area`` in 2-D or ``volume`` in 3-D, in the units of `spacing`;
        - with `memberships`, ``weighted_area`` or ``weighted_volume``;
        - with `image`, ``mean_intensity``, or ``mean_intensity_0`` and so on for several channels.

    Examples
    --------
    >>> table = measure_classes([[1, 1], [1, 2]], [[10, 20], [30, 80]], spacing=(0.5, 0.5))
    >>> table["area"].tolist(), table["mean_intensity"].tolist()
    ([0.75, 0.25], [20.0, 80.0])
    """
    layout, volumes, images = _arrange(labels, image, axes)
    steps = _steps(layout, spacing)
    shares = None if memberships is None else membership_frames(memberships, layout)
    frames, weights = [], []
    for frame in np.ndindex(layout.series_shape):
        parts = list(
            map_slabs(_sum_classes, *(a if a is None else a[frame] for a in (volumes, images, shares)))
        )
        frames.append(merge_sums([sums for sums, _ in parts]))
        weights.append(np.sum([weight for _, weight in parts], axis=0))
    c = len(weights[0])
    classes = np.setdiff1d(np.concatenate([np.arange(c + 1), *(found for found, _ in frames)]), 0)
    if shares is not None and len(classes) > c:
        raise ValueError(
            f"memberships have {c} classes, but the labels run from {classes[0]} to {classes[-1]}"
        )
    sums = np.zeros((len(frames[0][1]), len(frames), len(classes)))
    for number, (found, values) in enumerate(frames):
        sums[:, number, np.searchsorted(classes, found[found != 0])] = values[:, found != 0]
    fraction = sums[0] / np.maximum(sums[0].sum(axis=1, keepdims=True), 1)
    pixels, *intensities = sums.reshape(len(sums), -1)
    table = {
        "frame": np.repeat(np.arange(len(frames)), len(classes)),
        "label": np.tile(classes, len(frames)),
        "pixels": pixels.astype(np.int64),
        "fraction": fraction.ravel(),
        _size_name(steps): pixels * math.prod(steps.values()),
    }
    if shares is not None:
        table["weighted_" + _size_name(steps)] = np.ravel(weights) * math.prod(steps.values())
    return table | _mean_intensities(intensities)


def measure_objects(
    objects: Any, image: Any = None, *, axes: str | None = None, spacing: Sequence[float] | None = None
) -> dict[str, np.ndarray]:
    """Measure each object in each frame. Label 0 is the background.

    Parameters
    ----------
    objects : array of int
        As from `split_objects`. NumPy, dask or zarr.
    image : array, optional
    axes, spacing : optional
        The image's, as in `segment`.

    Returns
    -------
    dict of ndarray
        Columns with one row for each object of each frame:

        - ``frame``, ``label``, ``pixels``, and ``area`` or ``volume``, as in `measure_classes`;
        - ``diameter``, of the disc or ball of that size;
        - ``centroid_z``, ``centroid_y`` and ``centroid_x``, from the first pixel's centre, in the units of
          `spacing`;
        - ``on_border``, whether the edge of the image cuts the object;
        - with `image`, ``mean_intensity``, or ``mean_intensity_0`` and so on for several channels.

    Examples
    --------
    >>> table = measure_objects([[1, 1, 0, 2], [0, 0, 0, 2]], spacing=(1, 10))
    >>> table["area"].tolist(), table["centroid_x"].tolist()
    ([20.0, 20.0], [5.0, 30.0])
    """
    layout, volumes, images = _arrange(objects, image, axes)
    steps = _steps(layout, spacing)
    shape = layout.volume_shape

    def sum_objects(index: Index, labels: np.ndarray, values: np.ndarray | None) -> Sums:
        flat = whole_numbers(labels, "objects")
        at = np.flatnonzero(flat)
        places = [i + cut.start for i, cut in zip(np.unravel_index(at, labels.shape), index, strict=True)]
        border = np.any(
            [((i == 0) | (i == n - 1)) & (n > 1) for i, n in zip(places, shape, strict=True)], axis=0
        )
        return sum_by_label(flat[at], [border, *places, *_intensity_columns(values, at)])

    frames = [
        merge_sums(list(map_slabs(sum_objects, volumes[frame], None if images is None else images[frame])))
        for frame in np.ndindex(layout.series_shape)
    ]
    pixels, border, *sums = np.concatenate([values for _, values in frames], axis=1)
    size = pixels * math.prod(steps.values())
    positions = dict(zip("ZYX", sums, strict=False))
    return {
        "frame": np.repeat(np.arange(len(frames)), [len(found) for found, _ in frames]),
        "label": np.concatenate([found for found, _ in frames]),
        "pixels": pixels.astype(np.int64),
        _size_name(steps): size,
        "diameter": (size / (1, np.pi / 4, np.pi / 6)[len(steps) - 1]) ** (1 / len(steps)),
        **{f"centroid_{letter.lower()}": positions[letter] / pixels * step for letter, step in steps.items()},
        "on_border": border > 0,
        **_mean_intensities(sums[3:]),
    }


def _arrange(labels: Any, image: Any, axes: str | None) -> tuple[Layout, Any, Any]:
    labels = as_array(labels, "labels")
    image = None if image is None else as_array(image, "image")
    layout = labels_layout(labels, image, axes)
    return layout, layout.label_frames(labels), None if image is None else layout.frames(image)


def _steps(layout: Layout, spacing: Sequence[float] | None) -> dict[str, float]:
    """The step along each axis that sizes are measured over. A volume of one plane has areas."""
    steps = dict(zip("ZYX", layout.volume_spacing(spacing), strict=True))
    letters = [letter for letter in "ZYX" if letter in layout.axes]
    if len(letters) == 3 and 1 in layout.volume_shape:
        del letters[layout.volume_shape.index(1)]
    return {letter: steps[letter] for letter in letters}


def _size_name(steps: dict[str, float]) -> str:
    return ("length", "area", "volume")[len(steps) - 1]


def _sum_classes(
    index: Index, labels: np.ndarray, values: np.ndarray | None, shares: np.ndarray | None
) -> tuple[Sums, np.ndarray]:
    weights = np.zeros(0) if shares is None else np.nansum(shares, axis=(1, 2, 3), dtype=float)
    return sum_by_label(whole_numbers(labels), _intensity_columns(values, slice(None))), weights


def _intensity_columns(values: np.ndarray | None, at: np.ndarray | slice) -> list[np.ndarray]:
    """For each channel, the finite values and where they are."""
    columns = []
    for channel in () if values is None else values:
        flat = channel.ravel()[at].astype(float)
        finite = np.isfinite(flat)
        flat[~finite] = 0
        columns += [flat, finite]
    return columns


def _mean_intensities(sums: list[np.ndarray]) -> dict[str, np.ndarray]:
    with np.errstate(invalid="ignore"):
        means = [total / count for total, count in zip(sums[::2], sums[1::2], strict=True)]
    return {
        f"mean_intensity_{k}" if len(means) > 1 else "mean_intensity": mean for k, mean in enumerate(means)
    }
