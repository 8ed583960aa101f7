"""Views of fuzzy memberships: how they depend on intensity, and where they are in doubt."""

import numpy as np

from .._arrays.slabs import as_array
from ..parameters import Parameter
from ..types import Array, ArrayLike

_FUZZINESS = Parameter("m", float, 2.0, "Fuzziness.", 1, above=True)


def uncertainty(memberships: ArrayLike) -> Array:
    """How undecided each pixel is: (1 − largest membership) · c / (c − 1).

    Parameters
    ----------
    memberships : (c, ...) array
        NumPy or dask. A lazy array gives a lazy result.

    Returns
    -------
    (...) array of float32
        0 where one class has the whole pixel, 1 where all have equal shares, and 0 outside the mask.

    Examples
    --------
    >>> uncertainty([[1.0, 0.75, 0.5, 0.0], [0.0, 0.25, 0.5, 0.0]]).tolist()
    [0.0, 0.5, 1.0, 0.0]
    """
    memberships = as_array(memberships, "memberships")
    if memberships.ndim < 2:
        raise ValueError(f"memberships must have shape (classes, *labels.shape), not {memberships.shape}")
    c = len(memberships)
    largest = memberships.max(axis=0).astype(np.float32, copy=False)
    doubt = ((1 - largest) * np.float32(c / max(c - 1, 1))).clip(0, 1)
    return np.where(largest > 0, doubt, np.float32(0))


def membership_curves(values: ArrayLike, centers: ArrayLike, m: float = 2.0) -> np.ndarray:
    """The membership that plain fuzzy c-means gives each intensity, for drawing over a histogram.

    Parameters
    ----------
    values : (n,) or (n, channels) array
    centers : (c,) or (c, channels) array
    m : float
        The fuzziness, greater than 1.

    Returns
    -------
    (c, n) ndarray
        Each column sums to 1.

    Examples
    --------
    >>> membership_curves([0, 5, 10], [0, 10]).tolist()
    [[1.0, 0.5, 0.0], [0.0, 0.5, 1.0]]
    """
    m = _FUZZINESS.check(m)
    values, centers = (
        np.asarray(as_array(array, name), float).reshape(len(array), -1)
        for array, name in ((values, "values"), (centers, "centers"))
    )
    if values.shape[1] != centers.shape[1]:
        raise ValueError(f"values have {values.shape[1]} channels, but centers have {centers.shape[1]}")
    # A class that a frame lacks has no centre, and gets no membership.
    distance = np.nan_to_num(np.linalg.norm(values - centers[:, None], axis=2), nan=np.inf, posinf=np.inf)
    nearest = distance.min(axis=0)
    # Ratios to the nearest centre lie in 0..1, so no power of them overflows.
    weights = np.divide(nearest, distance, out=np.ones_like(distance), where=distance > nearest) ** (
        2 / (m - 1)
    )
    return weights / weights.sum(axis=0)
