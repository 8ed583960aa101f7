"""Prior probability maps: one for each class, on the image's grid."""

import numpy as np

from ..types import Array, ArrayLike
from .axes import Layout
from .inputs import check_array, is_lazy

# A registered atlas is never exact, so a prior of 0 makes a class 1,000 times less likely, not impossible.
_LEAST = 1e-3


def check_priors(priors: ArrayLike, layout: Layout) -> Array:
    """A (c, ...) array or a list of c maps, each of the labels' shape or one frame's, as one array."""
    if isinstance(priors, list | tuple):
        maps = [check_array(each, "each map of priors") for each in priors]
        if len(shapes := {tuple(each.shape) for each in maps}) != 1:
            raise ValueError(f"priors must be maps of one shape, not of {sorted(shapes)}")
        if any(map(is_lazy, maps)):
            import dask.array

            priors = dask.array.stack([dask.array.asarray(each) for each in maps])
        else:
            priors = np.stack(maps)
    priors = check_array(priors, "priors")
    try:
        if tuple(priors.shape[1:]) != layout.label_shape:
            layout.frame_mask_layout(priors.shape[1:])
    except ValueError:
        raise ValueError(
            f"priors have shape {priors.shape}, but this image needs one map of {layout.label_shape} "
            "for each class, with the classes first"
        ) from None
    return priors


def priors_layout(priors: Array, layout: Layout) -> tuple[Array, Layout]:
    """Checked `priors` as an image whose channels are the classes. Without T, it serves every frame."""
    axes = layout.label_axes
    if tuple(priors.shape[1:]) != layout.label_shape:
        axes, shape = layout.frame_mask_layout(priors.shape[1:])
        priors = priors if tuple(priors.shape[1:]) == shape else priors.reshape(priors.shape[0], *shape)
    return priors, Layout(tuple(priors.shape), "C" + axes)


def prior_frames(priors: Array, layout: Layout) -> np.ndarray:
    """Checked `priors`, in memory, as (T..., c, Z, Y, X)."""
    priors, own = priors_layout(np.asarray(priors), layout)
    return np.broadcast_to(own.frames(priors), (*layout.series_shape, len(priors), *layout.volume_shape))


def shares(priors: np.ndarray) -> np.ndarray:
    """Maps on any common scale as float32 that sum to 1. Where all are 0 or NaN, the classes are even."""
    values = np.nan_to_num(np.asarray(priors, np.float32), nan=0, posinf=np.inf, neginf=-np.inf)
    # Interpolation leaves values a little below 0.
    if values.size and not (np.isfinite(values).all() and values.min() >= -0.2 * max(values.max(), 1)):
        raise ValueError("priors must be probabilities, but hold negative or infinite values")
    total = np.maximum(values, 0, out=values).sum(axis=0)
    return np.divide(values, total, out=np.full_like(values, 1 / len(values)), where=total > 0)


def log_priors(priors: np.ndarray) -> np.ndarray:
    """The logarithm of `shares`."""
    return np.log(shares(priors) + np.float32(_LEAST))
