"""Class centres from strokes painted on an image."""

import numpy as np

from .._arrays.inputs import image_layout
from .._arrays.named import aligned, described
from .._arrays.slabs import as_array, whole_numbers
from ..parameters import MAX_CLUSTERS
from ..types import ArrayLike, ImageLike


def centers_from_strokes(image: ImageLike, strokes: ArrayLike, *, axes: str | None = None) -> np.ndarray:
    """The median of the image under each painted label, as `centers` for `segment`.

    The median ignores impulses and a stroke that strays over an edge. Of a lazy image, only the painted
    parts are read.

    Parameters
    ----------
    image : array
    strokes : array of int
        The image's shape without C, or one frame's shape, which stands for every frame. 0 is unpainted, and
        each other value is a class. Strokes on different frames are pooled.
    axes : str, optional
        The image's, as in `segment`.

    Returns
    -------
    (c,) or (c, channels) ndarray
        In the image's units, by rising intensity.

    Examples
    --------
    >>> centers_from_strokes([[90, 92, 50, 10, 12]], [[1, 1, 0, 2, 2]]).tolist()
    [11.0, 91.0]
    """
    axes, strokes = described(image, axes, spacing=())[0], aligned(strokes, image, "strokes")
    image = as_array(image, "image")
    layout = image_layout(image, axes)
    strokes = as_array(strokes, "strokes")
    try:
        painted = layout.mask_frames(strokes)
    except ValueError:
        raise ValueError(
            f"strokes have shape {strokes.shape}, but this image needs {layout.label_shape}"
        ) from None
    frames = layout.frames(image)
    labels, values = [np.empty(0, np.int64)], [np.empty((layout.n_channels, 0))]
    for *frame, z in np.argwhere(np.asarray(painted.any(axis=(-2, -1)))).tolist():
        plane = np.asarray(painted[(*frame, z)])
        y, x = np.nonzero(plane)
        box = frames[tuple(frame)][:, z, y.min() : y.max() + 1, x.min() : x.max() + 1]
        labels.append(whole_numbers(plane[y, x], "strokes"))
        values.append(np.asarray(box)[:, y - y.min(), x - x.min()])
    label, value = np.concatenate(labels), np.concatenate(values, axis=1)
    classes = np.unique(label)
    if not 2 <= len(classes) <= MAX_CLUSTERS:
        raise ValueError(
            f"paint strokes with 2 to {MAX_CLUSTERS} labels, one for each class, not {len(classes)}"
        )
    finite = np.isfinite(value).all(axis=0)
    if (lost := np.setdiff1d(classes, label[finite])).size:
        raise ValueError(f"the strokes of label {lost[0]} cover only NaN or infinite pixels")
    centers = np.array([np.median(value[:, finite & (label == k)], axis=1) for k in classes])
    same = np.argwhere(np.triu((centers == centers[:, None]).all(axis=2), 1))
    if same.size:
        raise ValueError("the strokes of labels {} and {} cover the same intensity".format(*classes[same[0]]))
    centers = centers[np.argsort(centers.mean(axis=1), kind="stable")]
    return centers if "C" in layout.axes else centers[:, 0]
