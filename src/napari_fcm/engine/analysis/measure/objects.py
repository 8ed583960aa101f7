"""`measure_objects`: a row for each object, with its size, shape and intensities, and its surroundings'."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._compute.progress import reporting
from ...parameters import Parameter, check_parameters
from ..frames import Frames
from ..objects.filters import BORDER_AXES, axis_flags
from ..objects.growing import CELL_STAIN, expanded, flooded
from ..objects.spots import SPOT_SIZE, spot_peaks
from ..tiles import apply_tiled, has_pieces, rechunked, tile_shape, within
from .columns import Columns, channel_number, channel_suffixes, check_times, frame_columns

if TYPE_CHECKING:
    from ..metrics.contingency import Contingency
    from .sums import ObjectSums

MEASURE_PARAMETERS = (
    Parameter(
        "shape",
        bool,
        True,
        "Measure the circularity, Feret diameters, perimeter, axes, eccentricity and solidity.",
        label="Measure shapes",
    ),
    Parameter(
        "ring",
        int,
        0,
        "Also measure a ring this many pixels wide around each object.",
        0,
        256,
        label="Ring width, px",
    ),
    Parameter(
        "cell_channel",
        str,
        None,
        "Grow each object into a whole cell along the stain in this channel.",
        empty="none",
        label="Cell stain",
    ),
    CELL_STAIN,
    Parameter(
        "spot_channel",
        str,
        None,
        "Count the bright spots of this channel in each object.",
        empty="none",
        label="Count spots in",
    ),
    SPOT_SIZE,
)


def measure_objects(
    objects: Any,
    image: Any = None,
    *,
    mask: Any = None,
    axes: str | None = None,
    channel_axis: int | None = None,
    spacing: Sequence[float] | None = None,
    channel_names: Sequence[str] | None = None,
    times: Sequence[float] | None = None,
    shape: bool = True,
    ring: int = 0,
    cell_channel: str | int | None = None,
    cell_stain: str = CELL_STAIN.default,
    spot_channel: str | int | None = None,
    spot_size: float = SPOT_SIZE.default,
    cells: Any = None,
    spots: Any = None,
    border_axes: str = BORDER_AXES.default,
    progress: Callable[[float], object] | None = None,
) -> Columns:
    """Measure each object in each frame. Label 0 is the background.

    Parameters
    ----------
    objects : array of int
        As from `split_objects`. NumPy, dask or zarr; lazy arrays are read tile by tile.
    image : array, optional
        With every channel that is to be measured. NaN and infinite values are left out.
    mask : array, optional
        As in `segment`. No object, ring, cell, spot or background has a pixel where it is 0.
    axes, channel_axis, spacing : optional
        The image's, as in `segment`.
    channel_names : sequence of str, optional
        They end the intensity columns' names, as in ``mean_intensity_GFP``. Otherwise numbers do, if there
        are several channels.
    times : sequence of float, optional
        One for each frame.
    shape : bool
        Whether to measure shapes.
    ring : int
        The width in pixels of a ring around each object. Rings stop at each other, and at the cell's edge.
    cell_channel, spot_channel : str or int, optional
        A channel's name, or its number from 0, in which to grow whole cells as `grow_objects` does, or to
        find spots as `find_spots` does.
    cell_stain : str
        As `stain` in `grow_objects`.
    spot_size : float
        As in `find_spots`.
    cells, spots : array of int, optional
        Labels made elsewhere, in place of those channels. A cell has the number of its object, and
        includes it even if `cells` holds only the cytoplasm.
    border_axes : str
        The axes along which an edge counts for ``on_border``. With ``"YX"``, the ends of a stack do not.
    progress : callable, optional
        Called with the fraction done. It may raise to cancel.

    Returns
    -------
    dict of ndarray
        Columns with one row for each object of each frame. Lengths are in the units of `spacing`.

        - ``frame``, ``time``, ``label``, ``pixels``, and ``area`` or ``volume``, as in `measure_classes`;
        - ``diameter``, of the disc or ball of that size;
        - ``centroid_z``, ``centroid_y`` and ``centroid_x``, from the first pixel's centre;
        - ``on_border``, whether the edge of the image or of the mask cuts the object;
        - ``mean_intensity``, ``median_intensity``, ``sum_intensity``, ``max_intensity``, ``std_intensity``,
          and ``net_intensity``, the mean less the median outside all objects, rings and cells, which above
          2¹⁸ pixels is sampled;
        - ``circularity`` or ``sphericity``, which is 1 for a disc or a ball, from Crofton's perimeter;
        - ``feret_diameter_max`` and ``feret_diameter_min``, as a caliper would measure the object;
        - ``perimeter`` or ``surface``, ``axis_major_length``, ``axis_minor_length``, ``eccentricity`` (in
          2-D) and ``solidity``, as in scikit-image;
        - ``ring_area`` or ``ring_volume``, ``ring_mean_intensity``, ``ring_sum_intensity`` and
          ``ring_on_border``; the same with ``cell_``, for the whole cell with its object;
        - ``spots``, ``ring_spots`` and ``cell_spots``. A labelled spot counts where most of it lies.

    See Also
    --------
    skimage.measure.regionprops

    Examples
    --------
    >>> table = measure_objects([[1, 1, 0, 2], [0, 0, 0, 2]], spacing=(1, 10))
    >>> table["area"].tolist(), table["centroid_x"].tolist()
    ([20.0, 20.0], [5.0, 30.0])
    """
    named = {"cell_channel": cell_channel, "spot_channel": spot_channel}
    options = {"shape": shape, "ring": ring, "cell_stain": cell_stain, "spot_size": spot_size}
    check_parameters(MEASURE_PARAMETERS, options, "measure_objects")
    border = axis_flags(BORDER_AXES.check(border_axes))
    by_channel = any(each not in (None, "") for each in named.values()) or channel_names is not None
    frames = Frames(
        objects, image, axes, spacing, "objects", mask, keep_colour=by_channel, channel_axis=channel_axis
    )
    suffixes, moments = channel_suffixes(frames, channel_names), check_times(frames, times)
    stains = {
        option[:4]: channel_number(channel, suffixes, option)
        for option, channel in named.items()
        if channel is not None and channel != ""
    }
    given = {k: frames.beside(a, k + "s") for k, a in (("cell", cells), ("spot", spots)) if a is not None}
    for kind in given.keys() & stains.keys():
        raise ValueError(f"give {kind}s or {kind}_channel, not both")
    tables = []
    with reporting(progress):
        for frame in frames:
            inside = frames.mask(frame)
            labels = within(frames.labels[frame], inside)
            values = None if frames.image is None else rechunked(frames.image[frame], tile_shape(labels))
            extras = {kind: within(array[frame], inside) for kind, array in given.items()}
            if "cell" in extras:
                extras["cell"], extras["cellless"] = _whole_cells(extras["cell"], labels)
            if values is not None and "cell" in stains:
                extras["cell"] = flooded(labels, values[stains["cell"]], frames.steps, inside, cell_stain)
            if values is not None and "spot" in stains:
                extras["peak"] = spot_peaks(values[stains["spot"]], frames.steps, spot_size, inside)
            tables.append(
                _measure_frame(frames, labels, values, inside, border, suffixes, extras, shape, ring)
            )
    whole = frame_columns([len(table["label"]) for table in tables], moments)
    for name in list(tables[0]):  # A column at a time, so that the table is never held twice.
        whole[name] = np.concatenate([table.pop(name) for table in tables]) if tables[1:] else tables[0][name]
    return whole


def _measure_frame(
    frames: Frames,
    labels: Any,
    image: Any,
    mask: Any,
    border: np.ndarray,
    suffixes: list[str],
    extras: Columns,
    shape: bool,
    ring: int,
) -> Columns:
    from .sums import tabulate

    regions = {"": labels}
    if ring:
        bounds = [extras["cell"]] if "cell" in extras else []
        grown = within(expanded(labels, ring, frames.steps), mask)
        regions["ring_"] = apply_tiled(_ring, [labels, grown, *bounds], (0, 0, 0), labels.dtype)
    if "cell" in extras:
        regions["cell_"] = extras["cell"]
    axes = frames.measured_axes
    spacing = frames.spacing[axes]
    shaped = tuple(spacing.tolist()) if shape and len(axes) > 1 else None
    # The measured axes go last, so that a plane is (1, Y, X) however it lies in the volume.
    order = [axis for axis in range(3) if axis not in axes] + axes
    values = None if image is None else image.transpose([0, *(axis + 1 for axis in order)])

    def turned(frame: Any) -> Any:
        return frame if frame is None or order == [0, 1, 2] else frame.transpose(order)

    def on_border(sums: "ObjectSums") -> np.ndarray:
        return sums.cut @ border[order]

    def describe(own: "ObjectSums") -> Columns:
        size, centroids = own.places.n * frames.pixel_size, own.places.mean[:, -len(axes) :] * spacing
        columns = {
            "pixels": own.places.n.astype(np.int64),
            frames.size_name: size,
            "diameter": (size / (1, np.pi / 4, np.pi / 6)[len(axes) - 1]) ** (1 / len(axes)),
            **{f"centroid_{'zyx'[axis]}": column for axis, column in zip(axes, centroids.T, strict=True)},
            "on_border": on_border(own),
        }
        return columns | _intensities(own, suffixes) | (_shapes(own, spacing) if shaped else {})

    def describe_region(region: "ObjectSums") -> Columns:
        columns = {frames.size_name: region.places.n * frames.pixel_size}
        for suffix, sums in zip(suffixes, region.values, strict=True):
            columns |= {
                "mean_intensity" + suffix: sums.mean[:, 0],
                "sum_intensity" + suffix: sums.total[:, 0],
            }
        return columns | {"on_border": on_border(region)}

    table, background = tabulate(turned(labels), values, describe, shaped, turned(mask), medians=True)
    for kind, region in list(regions.items())[1:]:
        other, outside = tabulate(turned(region), values, describe_region, mask=turned(mask))
        for name in list(other)[1:]:
            table[kind + name] = _along(table, other, name, np.nan if name.startswith("mean") else False)
        if kind == "cell_":  # Cells hold their objects and rings.
            background = outside
    if suffixes and ring and "cell" not in extras:
        background = tabulate(turned(grown), values, lambda _: {}, mask=turned(mask))[1]
    for suffix, sample in zip(suffixes, background, strict=True):
        finite = sample[np.isfinite(sample)]
        table["net_intensity" + suffix] -= np.median(finite.astype(float)) if finite.size else np.nan
    for kind, region in regions.items():
        if "peak" in extras:
            found, _ = tabulate(region, extras["peak"][None], lambda t: {"spots": t.values[0].total[:, 0]})
            table[kind + "spots"] = _along(table, found, "spots", 0).astype(np.int64)
        elif "spot" in extras:
            table[kind + "spots"] = _count_children(extras["spot"], region, table["label"])
    if "cellless" in extras:
        for name in [name for name in table if name.startswith("cell_")]:
            table[name][np.isin(table["label"], extras["cellless"])] = (
                np.nan if name.startswith("cell_mean") else 0
            )
    return table


def _whole_cells(cells: Any, objects: Any) -> tuple[Any, np.ndarray]:
    """The cells with any part of an object that lies in none, and the objects that have no cell."""
    from ..metrics.contingency import Contingency

    table = Contingency.of(cells, objects)
    inside = table.without(0)
    homes = _homes(inside)
    touching = inside.truth[inside.row][inside.truth[inside.row] == inside.labels[inside.column]]
    # Two objects may share a cell, so one that lies in another's proves nothing unless its own is elsewhere.
    astray = (homes != 0) & ~np.isin(inside.truth, touching)
    if 2 * astray.sum() > len(astray) or np.isin(inside.truth[astray], table.labels).any():
        raise ValueError(
            f"each of cells must have its object's number, but object {inside.truth[astray][0]} lies in cell "
            f"{homes[astray][0]}"
        )
    if 0 in inside.labels:
        cells = apply_tiled(_either, [cells, objects], (0, 0, 0), np.int64)
    return cells, np.setdiff1d(inside.truth, table.labels)


def _either(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.where(first, first.astype(np.int64), second.astype(np.int64))


def _homes(table: "Contingency") -> np.ndarray:
    """For each row, the label of the column that holds most of it."""
    order = np.lexsort((table.count, table.row))
    return table.labels[table.column[order[np.diff(table.row[order], append=-1) != 0]]]


def _along(table: Columns, other: Columns, name: str, absent: float) -> np.ndarray:
    """A column of `other`, for the rows of `table`."""
    at = np.searchsorted(other["label"], table["label"])
    present = np.append(other["label"], 0)[at] == table["label"]
    return np.where(present, np.append(other[name], absent)[at], absent)


def _ring(labels: np.ndarray, grown: np.ndarray, cells: np.ndarray | None = None) -> np.ndarray:
    return grown * ((labels == 0) if cells is None else (labels == 0) & (cells == grown))


def _intensities(own: "ObjectSums", suffixes: list[str]) -> Columns:
    kinds = {
        "mean": [sums.mean[:, 0] for sums in own.values],
        "median": list(own.medians.T),
        "sum": [sums.total[:, 0] for sums in own.values],
        "max": own.peaks,
        "std": [np.sqrt(sums.covariance[:, 0, 0]) for sums in own.values],
        "net": [sums.mean[:, 0] for sums in own.values],  # The background is known only after the last tile.
    }
    return {
        f"{kind}_intensity{suffix}": column
        for kind, columns in kinds.items()
        for suffix, column in zip(suffixes, columns, strict=True)
    }


def _shapes(own: "ObjectSums", spacing: np.ndarray) -> Columns:
    from .hull import hull_sizes

    ndim = len(spacing)
    covariance = own.places.covariance[:, -ndim:, -ndim:] * np.outer(spacing, spacing)
    least, *_, most = np.linalg.eigvalsh(covariance).T.clip(0)
    # A solid ellipse or ellipsoid has a variance of (half its axis)² / (ndim + 2) along that axis.
    hull, longest, shortest = hull_sizes(own.runs, spacing).T
    size, (outline, crofton) = own.places.n * spacing.prod(), own.outline.T
    roundness = 4 * np.pi * size / crofton**2 if ndim == 2 else np.cbrt(36 * np.pi * size**2) / crofton
    table = {
        "circularity" if ndim == 2 else "sphericity": roundness.clip(max=1),
        "feret_diameter_max": longest,
        "feret_diameter_min": shortest,
        "perimeter" if ndim == 2 else "surface": outline,
        "axis_major_length": 2 * np.sqrt((ndim + 2) * most),
        "axis_minor_length": 2 * np.sqrt((ndim + 2) * least),
    }
    if ndim == 2:
        table["eccentricity"] = np.sqrt(1 - np.divide(least, most, out=np.ones_like(most), where=most > 0))
    return table | {"solidity": own.places.n / hull}


def _count_children(spots: Any, parents: Any, labels: np.ndarray) -> np.ndarray:
    """For each of `labels`, the spots of which it holds more than any other parent, or the background."""
    from ..metrics.contingency import Contingency

    table = Contingency.of(parents, spots).without(0)
    if spots.dtype == bool or (len(table.truth) == 1 and has_pieces(spots, 2)):
        raise ValueError("spots must number each spot, but is a mask: pass split_objects(spots, min_size=0)")
    homes = np.sort(_homes(table))
    return np.searchsorted(homes, labels, "right") - np.searchsorted(homes, labels)
