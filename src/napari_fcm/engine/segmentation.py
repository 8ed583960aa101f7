"""`segment`: checks a request, runs it in memory or lazily, and reports on it."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from ._arrays.axes import Layout
from ._arrays.geometry import Geometry
from ._arrays.inputs import check_array, check_centers, check_channels, is_lazy
from ._arrays.named import aligned, described
from ._compute.progress import Callback, reporting, stage
from .methods import DEFAULT_METHOD, get_method
from .options import MethodName, Options
from .parameters import N_CLUSTERS, check_parameters
from .result import Segmentation, SegmentationWarning

if TYPE_CHECKING:
    from ._run.base import Run
    from ._run.pipeline import Plan
    from .solvers.base import Fit


class _Default(int):
    """The default number of classes, which `centers` override without complaint."""


def segment(
    image: Any,
    n_clusters: int | str = _Default(N_CLUSTERS.default),
    method: MethodName | str = DEFAULT_METHOD,
    mask: Any = None,
    axes: str | None = None,
    spacing: Sequence[float] | None = None,
    centers: Any = None,
    progress: Callback | None = None,
    **parameters: Unpack[Options],
) -> Segmentation:
    """Divide an image into classes of intensity by fuzzy c-means.

    Parameters
    ----------
    image : array
        Any real dtype; it is never modified. NaN and infinity count as outside the mask. A dask or zarr array
        gives dask arrays, labelled block by block, and any other gives NumPy arrays. An xarray's dimension
        names and coordinates are the defaults of `axes` and `spacing`.
    n_clusters : int or "auto"
        The number of classes, 2 to 64. ``"auto"`` counts the peaks of the denoised histogram.
    method : str
        A key of `METHODS`.
    mask : array, optional
        Of the labels' shape, or of one frame's. Pixels where it is 0 or NaN get label 0 and influence
        nothing.
    axes : str, optional
        Such as ``"ZYX"``, ``"TYX"`` or ``"YXC"``. Each T frame is segmented on its own, and C is a feature
        vector. See `resolve_axes` for the default.
    spacing : sequence of float, optional
        The step along each of Z, Y and X, in the image's order. Windows span equal distances along each axis.
    centers : array, optional
        Starting centres in the image's units: (c,) or (c, channels), or one such set for each frame. With
        ``max_iter=0`` they are applied as they are.
    progress : callable, optional
        Called often, on the calling thread, with the fraction done. Raise any exception in it to cancel.
    **parameters
        The method's own; ``get_method(method).parameters`` lists them.

    Returns
    -------
    Segmentation

    Raises
    ------
    ValueError, TypeError
        For an argument that is not allowed, or an image with fewer distinct values than classes.

    Warns
    -----
    SegmentationWarning
        If the centres did not converge, or a frame of a series is blank.

    Examples
    --------
    >>> import numpy as np
    >>> image = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> image[:, 32:] += 100
    >>> result = segment(image, 2)
    >>> result.labels[0, [0, -1]], result.centers.round(-1)
    (array([1, 2], dtype=uint8), array([100., 200.]))
    """
    declared = get_method(method)
    settings = check_parameters(declared.parameters, parameters, f"method {method!r}")
    counting = isinstance(n_clusters, str)
    if counting and n_clusters != "auto":
        raise ValueError(f"n_clusters must be an integer or 'auto', not {n_clusters!r}")
    count = N_CLUSTERS.default if counting else N_CLUSTERS.check(n_clusters)
    axes, spacing = described(image, axes, spacing)
    mask = aligned(mask, image, "mask")
    if np.ma.is_masked(image):
        image = image.astype(np.result_type(image.dtype, np.float32)).filled(np.nan)
    image = check_array(image, "image")
    mask = None if mask is None else check_array(mask, "mask")
    layout = Layout.of(image.shape, axes)
    check_channels(layout)
    geometry = Geometry(layout.volume_shape, layout.volume_spacing(spacing))
    starts = None if centers is None else check_centers(centers, layout)
    if starts is not None:
        if not counting and not isinstance(n_clusters, _Default) and count != starts.shape[-2]:
            raise ValueError(f"centers has {starts.shape[-2]} classes, but n_clusters is {count}")
        counting, count = False, replace(N_CLUSTERS, name="the number of centers").check(starts.shape[-2])

    from ._run.pipeline import Plan

    plan = Plan(declared, settings, count, geometry, layout.is_colour)
    request = {
        "n_clusters": "auto" if counting else count,
        "method": method,
        "axes": axes,
        "spacing": None if spacing is None else np.asarray(spacing, float).tolist(),
        "centers": None if centers is None else np.asarray(centers, float).tolist(),
    }
    with reporting(progress):
        run = _open_run(image, mask, layout, count)
        if counting:
            from ._run.class_count import count_classes

            with stage(0, 0.2):
                plan = replace(plan, n_clusters=count_classes(run, plan))
        with stage(0.2 * counting, 1):
            run.fit(plan, starts)
        notes = _review(run.fits, plan, layout)
        result = Segmentation(layout, run, plan.n_clusters, request | settings, notes, lazy=is_lazy(image))
    for note in notes:
        warnings.warn(note, SegmentationWarning, stacklevel=2)
    return result


def _open_run(image: Any, mask: Any, layout: Layout, n_clusters: int) -> "Run":
    """In memory if the image is there and its working arrays fit, else block by block."""
    from ._run.memory import fits_in_memory

    if is_lazy(image) or not fits_in_memory(layout, n_clusters):
        from ._run.lazy import LazyRun

        return LazyRun(image, mask, layout)
    from ._run.in_memory import MemoryRun

    return MemoryRun(image, mask, layout)


def _review(fits: "list[Fit | None]", plan: "Plan", layout: Layout) -> tuple[str, ...]:
    """Raise if no frame could be divided as asked; otherwise list what the user should know."""
    most = max(fit.distinct if fit else 0 for fit in fits)
    if most == 0:
        raise ValueError("the mask is empty, or the image holds only NaN and infinity inside it")
    if most == 1:
        raise ValueError("the image is constant (inside the mask), so it has no classes to find")
    if most < plan.n_clusters:
        raise ValueError(
            f"the image has only {most} distinct values, fewer than n_clusters={plan.n_clusters}"
        )
    frames: dict[str, list[int]] = {}
    for number, fit in enumerate(fits):
        if fit is None:
            notes = ["no pixel is finite and inside the mask, so every label is 0"]
        elif fit.distinct == 1:
            notes = ["the frame is blank (constant), so it has one class"]
        else:
            notes = list(fit.warnings)
            if fit.distinct < plan.n_clusters:
                notes.append(f"only {fit.distinct} distinct values, so as many classes")
            if not fit.converged:
                notes.append(
                    f"the centres did not converge in max_iter={plan.parameters['max_iter']} iterations"
                )
        for note in notes:
            frames.setdefault(note, []).append(number)
    if not layout.is_series:
        return tuple(frames)
    return tuple(f"{_name_frames(numbers)}: {note}" for note, numbers in frames.items())


def _name_frames(numbers: list[int]) -> str:
    more = f" and {len(numbers) - 5} more" if len(numbers) > 5 else ""
    return f"frame{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:5]))}{more}"
