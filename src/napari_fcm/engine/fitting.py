"""`fit`: one set of classes for many images, unaided, from strokes or from outlined objects."""

import warnings
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from ._arrays.wrappers import is_wrapper
from ._compute.progress import reporting
from .cache import Cache
from .canvas import Canvas
from .deep.classifier import CLASSIC
from .image import Image
from .methods import DEFAULT_METHOD
from .model import Model, Names
from .options import MethodName, Options
from .result import SegmentationWarning
from .types import ArrayLike, ImageLike, Progress, Spacing


def fit(
    images: ImageLike,
    n_clusters: int | str | None = None,
    *,
    strokes: ArrayLike = None,
    objects: ArrayLike = None,
    names: Names = None,
    start: ArrayLike = None,
    features: str = CLASSIC,
    mask: ArrayLike = None,
    masks: ArrayLike = None,
    axes: str | Sequence[str | None] | None = None,
    spacing: Spacing | Sequence[Spacing | None] | None = None,
    channel_axis: int | None = None,
    method: MethodName | str = DEFAULT_METHOD,
    sources: Sequence[str] | None = None,
    progress: Progress | None = None,
    **parameters: Unpack[Options],
) -> Model:
    """Find one set of classes for many images, for ``segment(image, model=model)`` to apply.

    Parameters
    ----------
    images : sequence of images or Canvas
        Each is an image as `segment` takes it. A single image needs no list, and then `strokes`, `objects`
        and `start` need none either.
        The images may differ in size and exposure. They must have the same channels, which
        are matched by their names if they have any. They are taken from the sequence one at a time.
    n_clusters : int or "auto", optional
        The number of classes; 3 by default. Together with `strokes`, the images are first segmented unaided,
        and that is the `start`.
    strokes : sequence of array, Strokes or None
        For each image, an array of its labels' shape in which 0 is unpainted and 1 to 255 are classes.
    objects : sequence of array, Examples or None
        For each image, outlined examples: an array of its labels' shape in which -1 is not marked, 0 is
        background, and each higher number is an object. The results of the model then have ``objects``.
        Any `strokes` add to them, with 1 for background, 2 inside an object, and 3 on a boundary between two.
    names : sequence of str or mapping, optional
        In the order of the rising class numbers, or by those numbers.
    start : sequence of array or None
        For each image, the labels of an earlier result. They are kept wherever the strokes do not correct
        them, so that one stroke of one class is enough.
    features : str
        ``"classic"``, or ``"deep"`` to learn from a pretrained network's features too. That needs strokes or
        objects, and the `deep` extra, and the first time it downloads the network (88 MB).
    mask : array, optional
        As in `segment`, for a single image.
    masks : sequence of array or None
        A mask for each image.
    axes, spacing : optional
        As in `segment`: one for all images, or a list with one for each. Spacings must share a unit.
    channel_axis : int, optional
        As in `segment`, for all images.
    method : str
        The unaided method; a key of `METHODS`.
    sources : sequence of str, optional
        A name for each image, used in errors and kept with its strokes.
    progress : callable, optional
        As in `segment`.
    **parameters
        The unaided method's own. Strokes without `n_clusters` take ``sensitivity``, as in `segment`.

    Returns
    -------
    Model

    Warns
    -----
    SegmentationWarning
        If the strokes of two classes cannot be told apart.

    See Also
    --------
    segment, Canvas, napari_fcm.io.save_model

    Examples
    --------
    >>> from napari_fcm import segment
    >>> full, empty = np.random.default_rng(0).normal(100, 10, (2, 64, 64))
    >>> full[20:40, 20:40] += 100
    >>> painted = np.zeros((64, 64), int)
    >>> painted[5:60, 8], painted[22:38, 30] = 1, 5
    >>> model = fit([full], strokes=[painted], names=["medium", "cell"])
    >>> model
    Model(method='strokes', classes={1: 'medium', 5: 'cell'})
    >>> np.unique(segment(empty, model=model).labels).tolist()
    [1]
    """
    if mask is not None and masks is not None:
        raise ValueError("give mask or masks, not both")
    if isinstance(images, Canvas) or hasattr(images, "shape") or is_wrapper(images):
        images, strokes, objects, start, masks = (
            [each] if each is not None and not _is_list_of_one(each) else each
            for each in (images, strokes, objects, start, masks)
        )
    if isinstance(images, str) or not hasattr(images, "__getitem__") or not len(images):
        raise ValueError("images must be an array, or a list that holds at least one")
    # These modules load numba, which is slow, so they are imported only when they are needed.
    from ._models.fitting import fit_model
    from ._models.image_set import ImageSet, one_for_each

    count = len(images)
    if mask is not None and count > 1:
        raise ValueError(f"mask is for a single image: give masks, with one for each of the {count} images")
    masks = one_for_each(masks, "masks", count) if mask is None else [mask]
    each_axes: Sequence[Any] = (
        one_for_each(axes, "axes", count) if isinstance(axes, list | tuple) else [axes] * count
    )
    several = isinstance(spacing, list | tuple) and any(each is None or np.ndim(each) for each in spacing)
    each_spacing: Sequence[Any] = one_for_each(spacing, "spacing", count) if several else [spacing] * count

    def load(number: int) -> tuple[Image, Cache]:
        canvas, given = images[number], (masks[number], each_axes[number], each_spacing[number])
        if not isinstance(canvas, Canvas):
            canvas = Canvas(canvas, *given, channel_axis=channel_axis)
        elif any(each is not None for each in (*given, channel_axis)):
            raise ValueError("a Canvas has its own mask, axes and spacing")
        return canvas.image, canvas.cache

    image_set = ImageSet(load, one_for_each(sources, "sources", count))
    with reporting(progress):
        if objects is None:
            model = fit_model(image_set, n_clusters, strokes, start, method, parameters, features)
        else:
            from .examples.fitting import fit_examples

            unaided = {
                "n_clusters": n_clusters,
                "start": start,
                "method": None if method == DEFAULT_METHOD else method,
            }
            given = {name: value for name, value in unaided.items() if value is not None}
            model = fit_examples(image_set, objects, strokes, given | parameters, features)
    model = model.named(names)
    for note in model.warnings:
        warnings.warn(note, SegmentationWarning, stacklevel=2)
    return model


def _is_list_of_one(value: object) -> bool:
    """Whether it is a list that holds one image's array, and not the nested lists of the array itself."""
    return isinstance(value, list | tuple) and len(value) == 1 and not isinstance(value[0], list | tuple)
