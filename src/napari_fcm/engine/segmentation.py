"""`segment`: checks a request, runs it in memory or lazily, and reports on it."""

import functools
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from ._arrays.axes import Layout
from ._arrays.inputs import check_centers, is_lazy
from ._arrays.named import aligned
from ._arrays.priors import check_priors
from ._compute.progress import Callback, reporting, stage
from .canvas import Canvas
from .methods import DEFAULT_METHOD, get_method
from .methods.base import Method
from .model import STROKES, Model, Names, class_names
from .options import MethodName, Options
from .parameters import N_CLUSTERS, check_parameters
from .result import Segmentation, SegmentationWarning

if TYPE_CHECKING:
    from ._run.base import Outputs
    from .solvers.base import Fit

_FAINT = (
    "the image has far less contrast than the model's, so dim objects may be missed; "
    "unless it is empty, segment it without the model"
)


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
    *,
    model: Model | None = None,
    strokes: Any = None,
    names: Names = None,
    start: Any = None,
    priors: Any = None,
    **parameters: Unpack[Options],
) -> Segmentation:
    """Divide an image into classes by fuzzy c-means: unaided, from strokes, or by a model.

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
        nothing. So does a solid fill around the subject, as from skull stripping, with ``"auto"`` and with
        strokes that leave it unpainted.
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
    model : Model, optional
        From `fit`, `load_model` or another result. Its classes keep their numbers and meaning; this image's
        scale, noise and shading are still estimated here.
    strokes : array of int, optional
        Of the labels' shape: 0 is unpainted, and 1 to 255 are classes, which are learned as by `fit`. With
        `n_clusters` or `start`, the strokes correct that unaided result.
    names : sequence of str or mapping, optional
        The classes' names, in the order of their numbers or by those numbers.
    start : array of int, optional
        The labels of an earlier result, for `strokes` to correct.
    priors : array or list of array, optional
        A map of prior probabilities for each class, of the labels' shape or one frame's, on any common scale.
        Without strokes or a model, they give the number of classes and their order.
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
    canvas, counted = Canvas(image, mask, axes, spacing), not isinstance(n_clusters, _Default)
    if model is not None:
        if not isinstance(model, Model):
            raise TypeError(
                f"model must be a Model, as fit and load_model return, not {type(model).__name__}"
            )
        others = {"n_clusters": counted, "method": method != DEFAULT_METHOD}
        others |= {"centers": centers is not None, "strokes": strokes is not None, "start": start is not None}
        if given := [name for name, used in others.items() if used] + list(parameters):
            raise ValueError(
                f"a model has its own classes and settings, so {given[0]} cannot be given with it"
            )
    elif strokes is not None and centers is not None:
        raise ValueError("give strokes or centers, not both")
    elif strokes is None and start is not None:
        raise ValueError("start is a result for strokes to correct, but there are no strokes")
    priors = None if priors is None else check_priors(_matched(priors, canvas.given), canvas.layout)
    request = {
        "axes": canvas.axes,
        "spacing": None if canvas.spacing is None else np.asarray(canvas.spacing, float).tolist(),
    }

    with reporting(progress):
        notes: tuple[str, ...] = ()
        if strokes is not None:
            from .fitting import Lot, fit_model

            with stage(0, 0.5):
                starts = None if start is None else [start]
                model = fit_model(
                    Lot([canvas]), n_clusters if counted else None, [strokes], starts, method, parameters
                )
            notes = model.warnings
        with stage(0.5 * (strokes is not None), 1):
            if model is None:
                result = segment_unaided(
                    canvas, n_clusters, method, parameters, centers, names, priors, request
                )
            else:
                result = apply_model(canvas, model.named(names), priors, request, notes)
    for note in result.warnings:
        warnings.warn(note, SegmentationWarning, stacklevel=2)
    return result


def check_request(
    n_clusters: int | str, method: str, parameters: Any
) -> tuple[Method, dict[str, Any], int | None]:
    """The method, all of its parameters, and the number of classes, or None if they are to be counted."""
    declared = get_method(method)
    settings = check_parameters(declared.parameters, parameters, f"method {method!r}")
    if isinstance(n_clusters, str) and n_clusters != "auto":
        raise ValueError(f"n_clusters must be an integer or 'auto', not {n_clusters!r}")
    return declared, settings, None if isinstance(n_clusters, str) else N_CLUSTERS.check(n_clusters)


def segment_unaided(
    canvas: Canvas,
    n_clusters: int | str,
    method: str,
    parameters: Any,
    centers: Any = None,
    names: Names = None,
    priors: Any = None,
    request: dict[str, Any] | None = None,
) -> Segmentation:
    from ._run.opening import open_run
    from ._run.pipeline import Plan
    from ._run.pooling import model_of_run

    declared, settings, count = check_request(n_clusters, method, parameters)
    count, layout = None if isinstance(n_clusters, _Default) else count, canvas.layout
    starts = None if centers is None else check_centers(centers, layout)
    for name, given in {
        "centers": starts is not None and starts.shape[-2],
        "priors": priors is not None and priors.shape[0],
    }.items():
        if given and count and given != count:
            raise ValueError(f"{name} has {given} classes, but n_clusters is {count}")
        count = replace(N_CLUSTERS, name=f"the number of {name}").check(given) if given else count
    counting = count is None and isinstance(n_clusters, str)
    plan = Plan(declared, settings, count or N_CLUSTERS.default, canvas.geometry, layout.is_colour)
    run = open_run(canvas, plan.n_clusters, priors)
    if counting:
        from ._run.class_count import count_classes

        with stage(0, 0.2):
            plan = replace(plan, n_clusters=count_classes(run, plan))
    classes = tuple(range(1, plan.n_clusters + 1))
    names = class_names(names, classes)
    with stage(0.2 * counting, 1):
        run.fit(plan, starts)
    notes = _review(run.fits, plan.n_clusters, settings, layout)
    request = {
        "n_clusters": "auto" if counting else plan.n_clusters,
        "method": method,
        **(request or {}),
        "centers": None if centers is None else np.asarray(centers, float).tolist(),
    }
    model = functools.partial(model_of_run, canvas, plan, run.fits, notes)
    return Segmentation(
        layout,
        run,
        classes,
        names,
        model,
        request | settings,
        notes,
        lazy=is_lazy(canvas.image),
        named=canvas.given,
    )


def apply_model(
    canvas: Canvas, model: Model, priors: Any, request: dict[str, Any], notes: tuple[str, ...]
) -> Segmentation:
    layout = canvas.layout
    model.steps(canvas)
    if priors is not None and priors.shape[0] != model.n_clusters:
        raise ValueError(f"priors has {priors.shape[0]} maps, but the classes are {list(model.classes)}")
    run: Outputs
    if model.method == STROKES:
        from ._run.taught import TaughtRun

        run = TaughtRun(canvas, model, priors)
        fits = run.fits
    else:
        from ._run.opening import open_run
        from ._run.pipeline import Plan
        from ._run.pooling import carried_centers

        method = get_method(model.method)
        plan = Plan(
            method, model.parameters, model.n_clusters, canvas.geometry, layout.is_colour, model.described
        )
        run = open_run(canvas, model.n_clusters, priors)
        centers, faint = carried_centers(canvas, model)
        run.fit(plan, centers)
        fits = [
            replace(fit, warnings=(*fit.warnings, _FAINT)) if fit and dim else fit
            for fit, dim in zip(run.fits, faint, strict=True)
        ]
    notes += _review(fits, 0, model.parameters, layout)
    request = {
        "n_clusters": model.n_clusters,
        "method": model.method,
        **request,
        "centers": None,
    } | model.parameters
    return Segmentation(
        layout,
        run,
        model.classes,
        model.names,
        model,
        request,
        notes,
        lazy=is_lazy(canvas.image),
        named=canvas.given,
    )


def _review(
    fits: "list[Fit | None]", n_clusters: int, settings: dict[str, Any], layout: Layout
) -> tuple[str, ...]:
    """Raise if no frame could be divided as asked; otherwise list what the user should know."""
    most = max(fit.distinct if fit else 0 for fit in fits)
    if most == 0:
        raise ValueError("the mask is empty, or the image holds only NaN and infinity inside it")
    if most == 1 and n_clusters:
        raise ValueError("the image is constant (inside the mask), so it has no classes to find")
    if most < n_clusters:
        raise ValueError(f"the image has only {most} distinct values, fewer than n_clusters={n_clusters}")
    frames: dict[str, list[int]] = {}
    for number, fit in enumerate(fits):
        if fit is None:
            notes = ["no pixel is finite and inside the mask, so every label is 0"]
        elif fit.distinct == 1:
            notes = ["the frame is blank (constant), so it has one class"]
        else:
            notes = list(fit.warnings)
            if fit.distinct < n_clusters:
                notes.append(f"only {fit.distinct} distinct values, so as many classes")
            if not fit.converged:
                notes.append(f"the centres did not converge in max_iter={settings['max_iter']} iterations")
        for note in notes:
            frames.setdefault(note, []).append(number)
    if not layout.is_series:
        return tuple(frames)
    return tuple(f"{_name_frames(numbers)}: {note}" for note, numbers in frames.items())


def _name_frames(numbers: list[int]) -> str:
    more = f" and {len(numbers) - 5} more" if len(numbers) > 5 else ""
    return f"frame{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:5]))}{more}"


def _matched(priors: Any, image: Any) -> Any:
    """Prior maps that are xarrays, with their dimensions in the image's order."""
    if isinstance(priors, list | tuple) or hasattr(priors, "dims"):
        return [aligned(each, image, "each map of priors") for each in priors]
    return priors
