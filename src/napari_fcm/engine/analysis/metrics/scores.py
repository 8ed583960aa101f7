"""`evaluate`: works out which scores are wanted and possible, and gathers them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..._arrays.axes import Layout
from ..._arrays.named import aligned, described
from ..._arrays.slabs import as_array, labels_layout, membership_frames
from ..._arrays.wrappers import is_wrapper, pixels_of
from ...parameters import MAX_CLUSTERS, suggest
from ...types import Array, ArrayLike, ImageLike, Labels, Mask, Spacing
from .boundaries import Boundaries
from .comparison import IGNORE, Comparison, full_mask, is_segmentation, like_labels
from .objects import OBJECT_SCORES, object_scores
from .validity import Validity

METRICS = {
    "accuracy": ("truth",),
    "ari": ("truth",),
    "dice": ("truth",),
    "jaccard": ("truth",),
    "sensitivity": ("truth",),
    "hd95": ("truth",),
    "confusion": ("truth",),
    "pri": ("truth",),
    "bde": ("truth",),
    "mae": ("clean", "centers or image"),
    "partition_coefficient": ("memberships",),
    "partition_entropy": ("memberships",),
    "xie_beni": ("memberships", "image"),
    "calinski_harabasz": ("image",),
    "davies_bouldin": ("image",),
    "silhouette": ("image",),
}
"""Each metric's name, and the arguments of `evaluate` that it needs."""

CLASS_SCORES = ("dice", "jaccard", "sensitivity", "hd95")
"""The metrics that have a value for each class of the reference."""

DISTANCES = ("hd95", "bde")
"""The metrics that are lengths, in the unit of the spacing."""

_NEEDS = METRICS | dict.fromkeys(OBJECT_SCORES, ("truth",))
_COSTLY = (*DISTANCES, "silhouette")


class Scores(dict[str, Any]):
    """A dict that explains how to get a metric which it lacks."""

    def __missing__(self, name: str) -> Any:
        if name not in _NEEDS:
            raise KeyError(f"there is no score {name!r}. {suggest(name, self)}")
        raise KeyError(f"{name} was not computed: give {' and '.join(_NEEDS[name])}, and metrics=[{name!r}]")


def evaluate(
    labels: ArrayLike,
    truth: ArrayLike = None,
    *,
    mask: ArrayLike = None,
    ignore: int | None = None,
    objects: bool | None = None,
    image: ImageLike = None,
    memberships: ArrayLike = None,
    centers: ArrayLike = None,
    clean: ImageLike = None,
    axes: str | None = None,
    spacing: Spacing | None = None,
    metrics: str | Iterable[str] | None = None,
) -> dict[str, Any]:
    """Score a segmentation against a reference, against its image, or both.

    Parameters
    ----------
    labels : array or Segmentation
        NumPy, dask or zarr. A `Segmentation` also supplies `memberships`, `centers`, `axes` and `spacing`.
    truth : array, or a list or stack of arrays, optional
        Reference labels. With several, accuracy, ARI, PRI and BDE are means, and the rest describe the first.
    mask : array, optional
        Score exactly the pixels where it is not 0. It has the labels' shape, or one frame's.
    ignore : int, optional
        Leave out the pixels where the reference has this value, as 0 outside a brain or where nobody painted.
    objects : bool, optional
        Whether the labels number objects on a background of 0, which adds the `OBJECT_SCORES`. By default
        they are added when either side has over 64 labels, unless `metrics` names what is wanted.
    image : array, optional
        The image that was segmented.
    memberships : (c, *labels.shape) array, optional
    centers : (c,) or (c, channels) array, optional
        With leading T axes for a series. The default is each class's mean in `image`.
    clean : array, optional
        The image without noise, for ``"mae"``.
    axes, spacing : optional
        The image's, as in `segment`.
    metrics : list of str or "all", optional
        Names from `METRICS` or `OBJECT_SCORES`. ``"all"`` is each of `METRICS` that the arguments allow, and
        the default is all of those but the costly ``"hd95"``, ``"bde"`` and ``"silhouette"``.

    Returns
    -------
    dict
        Most scores are floats. ``"dice"``, ``"jaccard"``, ``"sensitivity"``, ``"hd95"`` and ``"matches"`` are
        arrays along ``"classes"``, the reference's values. ``"hd95"`` and ``"bde"`` are in the unit of
        `spacing`. ``"confusion"`` is a table of ``"confusion_rows"`` (reference) by ``"confusion_columns"``
        (result). ``"pixels"`` counts what was scored, and ``"unlabelled"`` the pixels that are 0 in the
        result alone. ``"splits"``, ``"merges"``, ``"true_objects"`` and ``"found_objects"`` count objects.

    Notes
    -----
    Against a reference, every pixel is scored and 0 is a label like any other, as in scikit-learn. Only
    `mask` and `ignore` leave pixels out.

    The scores that need no reference describe the classes 1..c, or the two values of a binary image.

    Examples
    --------
    >>> scores = evaluate([[1, 1, 2, 2, 2]], [[False, False, False, True, True]])
    >>> scores["accuracy"], scores["dice"].tolist()
    (0.8, [0.8, 0.8])
    """
    result = labels if is_segmentation(labels) else None
    segmented = getattr(result, "_named", None)
    leader: ImageLike = next((each for each in (segmented, image, clean) if is_wrapper(each)), labels)
    image = aligned(image, leader, "image")
    if (
        segmented is None
        and is_wrapper(leader)
        and (
            leader is not labels
            or all(a is None or np.ndim(a) == pixels_of(labels).ndim for a in (image, clean))
        )
    ):
        axes, spacing = described(leader, axes, spacing)  # The labels do not say where channels are.
    if result is not None:
        labels = result.labels
        axes = axes or result.parameters.get("axes", result.axes)
        spacing = result.parameters.get("spacing") if spacing is None else spacing
        centers = result.centers if centers is None else centers
    if isinstance(truth, list | tuple):
        truth = [aligned(each, leader, "truth") for each in truth]
    labels, truth, mask, clean = (
        aligned(a, leader, name)
        for a, name in ((labels, "labels"), (truth, "truth"), (mask, "mask"), (clean, "clean"))
    )
    labels = as_array(labels, "labels")
    mask, ignore = full_mask(mask, labels, axes), IGNORE.check(ignore)
    # A result builds its memberships on first use, which comparing it with a reference need not cause.
    fuzzy = result is not None and (truth is None or image is not None or metrics is not None)
    given = {
        "truth": truth is not None,
        "image": image is not None,
        "clean": clean is not None,
        "memberships": memberships is not None or fuzzy,
        "centers or image": centers is not None or image is not None,
    }
    named = not (metrics is None or (isinstance(metrics, str) and metrics == "all"))
    wanted = _choose(metrics, {name for name, present in given.items() if present})
    image, clean = (
        None if a is None else as_array(a, name) for a, name in ((image, "image"), (clean, "clean"))
    )
    scores = Scores()
    if compared := [name for name in wanted if "truth" in _NEEDS[name]]:
        references = _references(truth, labels)
        each = [Comparison(labels, reference, mask, ignore).scores() for reference in references]
        if not set(DISTANCES).isdisjoint(compared):
            layout = labels_layout(labels, image, axes)
            pairs = [Boundaries(labels, reference, mask, layout, spacing, ignore) for reference in references]
            if "bde" in compared:
                for one, pair in zip(each, pairs, strict=True):
                    one["bde"] = pair.displacement()
            if "hd95" in compared:
                first = each[0]
                first["hd95"] = pairs[0].hd95(first["classes"], first["matches"], first["dice"] > 0)
        if objects is None:
            objects = not named and max(each[0]["confusion"].shape) > MAX_CLUSTERS + 1
        if objects or not set(OBJECT_SCORES).isdisjoint(wanted):
            each[0] |= object_scores(labels, references[0], mask, ignore, labels_layout(labels, image, axes))
        scores.update(
            {name: value for name, value in each[0].items() if name in wanted or name not in METRICS}
        )
        for name in {"accuracy", "ari", "pri", "bde"}.intersection(wanted):
            scores[name] = float(np.mean([one[name] for one in each]))
    if internal := [name for name in wanted if name not in compared]:
        if memberships is None and result is not None and any("memberships" in _NEEDS[n] for n in internal):
            memberships = result.memberships
        layout = labels_layout(labels, clean if image is None else image, axes)
        classes = None if result is None else result.classes
        frames = _frames(layout, labels, mask, image, clean, memberships, centers, classes)
        values = np.array([[getattr(frame, name)() for name in internal] for frame in frames])
        for name, column in zip(internal, values.T, strict=True):
            scores[name] = np.nan if np.isnan(column).all() else float(np.nanmean(column))
    return scores


def _choose(metrics: str | Iterable[str] | None, given: set[str]) -> list[str]:
    """The names that the argument `metrics` stands for, when the arguments named in `given` are there."""
    if metrics is None or (isinstance(metrics, str) and metrics == "all"):
        wanted = [
            n for n, needs in METRICS.items() if given.issuperset(needs) and (metrics or n not in _COSTLY)
        ]
        if not wanted:
            raise ValueError("there is nothing to score the labels against: give truth, image or memberships")
        return wanted
    wanted = [metrics] if isinstance(metrics, str) else list(metrics)
    for name in wanted:
        if name not in _NEEDS:
            raise ValueError(f"there is no metric {name!r}. {suggest(name, _NEEDS)}")
        if missing := [need for need in _NEEDS[name] if need not in given]:
            raise ValueError(f"the metric {name!r} needs {' and '.join(missing)}")
    return wanted


def _references(truth: ArrayLike, labels: Labels) -> list[Labels]:
    if isinstance(truth, list | tuple):
        if not truth:
            raise ValueError("truth is an empty list")
        several = is_segmentation(truth[0]) or np.ndim(truth[0]) >= labels.ndim
    else:
        several = np.shape(truth)[1:] == labels.shape
    return [like_labels(reference, labels, "truth") for reference in (truth if several else [truth])]


def _frames(
    layout: Layout,
    labels: Labels,
    mask: Mask,
    image: Array,
    clean: Array,
    memberships: Array,
    centers: ArrayLike,
    classes: Sequence[int] | None,
) -> list[Validity]:
    if clean is not None and clean.shape != layout.shape:
        raise ValueError(f"clean has shape {clean.shape}, but the image has shape {layout.shape}")
    if memberships is not None:
        memberships = membership_frames(memberships, layout)
    if centers is not None and (image is not None or clean is not None):
        centers = _center_frames(centers, layout)
    else:
        centers = None
    if centers is not None and memberships is not None and centers.shape[-2] != memberships.shape[-4]:
        raise ValueError(f"centers have {centers.shape[-2]} classes, but memberships {memberships.shape[-4]}")
    if mask is not None and not mask.any():
        raise ValueError("the mask is empty, so there is nothing to score")
    binary = (
        classes is None and bool(labels.min() == 0) and not ((labels != 0) & (labels != labels.max())).any()
    )
    count = centers.shape[-2] if centers is not None else 0 if memberships is None else memberships.shape[-4]
    numbers = np.array(classes) if classes and len(classes) == count else np.arange(count) + (not binary)
    arrays = (
        layout.label_frames(labels),
        None if mask is None else layout.label_frames(mask),
        None if image is None else layout.frames(image),
        None if clean is None else layout.frames(clean),
        memberships,
        centers,
    )
    frames = ([a if a is None else a[frame] for a in arrays] for frame in np.ndindex(layout.series_shape))
    return [Validity(binary, numbers, *frame) for frame in frames]


def _center_frames(centers: ArrayLike, layout: Layout) -> np.ndarray:
    """Centres as (T..., c, channels)."""
    given = np.asarray(as_array(centers, "centers"), float)
    series = layout.series_shape
    for table in (given[..., None], given) if layout.n_channels == 1 else (given,):
        if table.ndim > 1 and table.shape[-1] == layout.n_channels and table.shape[-2] > 1:
            own = [n for n in table.shape[:-2] if n != 1]
            if own == [n for n in series if n != 1]:
                return table.reshape(series + table.shape[-2:])
            if not own:
                return np.broadcast_to(table.reshape(table.shape[-2:]), series + table.shape[-2:])
    raise ValueError(
        f"centers have shape {given.shape}, which does not suit an image of shape {layout.shape} "
        f"and axes {layout.axes}"
    )
