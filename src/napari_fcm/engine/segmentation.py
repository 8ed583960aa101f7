"""`segment`: checks a request, and runs it unaided or with a model."""

import warnings
from typing import Unpack

from ._compute.progress import reporting, stage
from .cache import Cache
from .image import as_image
from .methods import DEFAULT_METHOD
from .model import EXAMPLES, Model, Names
from .options import MethodName, Options
from .parameters import N_CLUSTERS
from .result import Segmentation, SegmentationWarning
from .types import ArrayLike, ImageLike, Progress, Spacing


class _Default(int):
    """The default number of classes, which `centers` override without complaint."""


def segment(
    image: ImageLike,
    n_clusters: int | str = _Default(N_CLUSTERS.default),
    method: MethodName | str = DEFAULT_METHOD,
    mask: ArrayLike = None,
    axes: str | None = None,
    spacing: Spacing | None = None,
    centers: ArrayLike = None,
    progress: Progress | None = None,
    *,
    model: Model | None = None,
    strokes: ArrayLike = None,
    names: Names = None,
    start: ArrayLike = None,
    priors: ArrayLike = None,
    channel_axis: int | None = None,
    brain: bool = False,
    **parameters: Unpack[Options],
) -> Segmentation:
    """Divide an image into classes by fuzzy c-means: unaided, from strokes, or by a model.

    Parameters
    ----------
    image : array, Image or ImageFile
        Any real dtype; it is never modified. NaN and infinity count as outside the mask. A dask or zarr array
        gives dask arrays, labelled block by block, and any other gives NumPy arrays. An xarray, or a nibabel
        or SimpleITK image, will do too. What an image says about itself, such as its axes and spacing, is the
        default of those arguments.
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
    channel_axis : int, optional
        The axis that holds the channels, as in scikit-image. It is another way to give `axes`.
    brain : bool
        Take the image as an MR scan of a head. Without a `mask`, `extract_brain` makes one. A gain is fitted,
        and three classes are found in the T1-weighted contrast alone and named after their tissues.
    **parameters
        The method's own; ``get_method(method).parameters`` lists them. Strokes and their models take
        ``sensitivity``, from -1 to 1: above 0 the other classes grow at the cost of the first.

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
        If the centres did not converge, a frame of a series is blank, or a whole head has no mask.

    Examples
    --------
    >>> import numpy as np
    >>> image = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> image[:, 32:] += 100
    >>> result = segment(image, 2)
    >>> result.labels[0, [0, -1]], result.centers.round(-1)
    (array([1, 2], dtype=uint8), array([100., 200.]))
    """
    image = as_image(image, axes=axes, spacing=spacing, channel_axis=channel_axis, mask=mask, priors=priors)
    if n_clusters is None:
        N_CLUSTERS.check(n_clusters)  # Raises. Below, None stands for the default.
    count = None if isinstance(n_clusters, _Default) else n_clusters
    if model is not None:
        if not isinstance(model, Model):
            raise TypeError(
                f"model must be a Model, as fit and load_model return, not {type(model).__name__}"
            )
        if "sensitivity" in parameters:
            model = model.with_sensitivity(parameters.pop("sensitivity"))
        others = {"n_clusters": count is not None, "method": method != DEFAULT_METHOD}
        others |= {"centers": centers is not None, "strokes": strokes is not None, "start": start is not None}
        if given := [name for name, used in others.items() if used] + list(parameters):
            raise ValueError(
                f"a model has its own classes and settings, so {given[0]} cannot be given with it"
            )
    elif strokes is not None and centers is not None:
        raise ValueError("give strokes or centers, not both")
    elif strokes is None and start is not None:
        raise ValueError("start is a result for strokes to correct, but there are no strokes")
    from .brain import tissues

    with reporting(progress):
        if brain:
            if count not in (None, 3):
                raise ValueError(f"a brain has three tissues, so n_clusters cannot be {count}")
            image = tissues.with_brain_mask(image if model else image.t1_weighted())
        # These modules load numba, which is slow, so they are imported only when they are needed.
        if brain and model is None and strokes is None:
            result = tissues.segment_tissues(image, method, parameters, centers, names)
        elif model is None and strokes is None:
            from ._models.unaided import segment_unaided

            result = segment_unaided(image, count, method, parameters, centers, names)
            result.warnings = (*tissues.head_warnings(image), *result.warnings)
        else:
            from ._models.applying import apply_model
            from ._models.fitting import fit_model
            from ._models.image_set import ImageSet

            notes: tuple[str, ...] = ()
            if model is None:
                images = ImageSet(lambda number: (image, Cache()), [None])
                with stage(0, 0.5):
                    model = fit_model(
                        images, count, [strokes], None if start is None else [start], method, parameters
                    )
                notes = model.warnings
            with stage(0.5 * (strokes is not None), 1):
                if model.method == EXAMPLES:
                    from .examples.run import ObjectRun

                    result = apply_model(image, model.named(names), notes, ObjectRun)
                else:
                    result = apply_model(image, model.named(names), notes)
        if brain:
            tissues.name_tissues(result, image)
    for note in result.warnings:
        warnings.warn(note, SegmentationWarning, stacklevel=2)
    return result
