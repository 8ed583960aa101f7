"""The silhouette without the quadratic cost: by sorting for grey values, by sampling otherwise."""

import numpy as np

from ..._compute.progress import report

EXACT_GREY = 1 << 24
EXACT_COLOUR = 10_000
_FEWEST = 32  # Members sampled from a class, however many classes there are.
_BUDGET = 10**8  # Distances, or binary searches for grey values.
_STEP = 1 << 20


def sampling_rates(sizes: np.ndarray, n_channels: int) -> np.ndarray:
    """The share of each class to sample. Each gets the same number of members, so that none is lost."""
    if sizes.sum() <= (EXACT_GREY if n_channels == 1 else EXACT_COLOUR):
        return np.ones(len(sizes))
    members = (_STEP if n_channels == 1 else EXACT_COLOUR) / len(sizes)
    return np.minimum(1, max(members, _FEWEST) / sizes)


def silhouette(groups: list[np.ndarray], sizes: np.ndarray) -> float:
    """The mean silhouette, from (n, channels) members of each class and the classes' full sizes."""
    grey = groups[0].shape[1] == 1
    if grey:
        distinct = [np.unique(group, return_counts=True) for group in groups]
        members = [(values[:, None], counts) for values, counts in distinct]
    else:
        members = [(group, np.ones(len(group), int)) for group in groups]
    points = np.concatenate([values for values, _ in members])
    weights = np.concatenate(
        [counts * (n / counts.sum()) for (_, counts), n in zip(members, sizes, strict=True)]
    )
    owner = np.repeat(np.arange(len(groups)), [len(counts) for _, counts in members])
    affordable = max(_BUDGET // (len(groups) if grey else len(points)), 1000)
    if len(points) > affordable:
        draws = np.random.default_rng(0).multinomial(affordable, weights / weights.sum())
        points, owner, weights = points[draws > 0], owner[draws > 0], draws[draws > 0]
    own, nearest = np.zeros(len(points)), np.full(len(points), np.inf)
    for k, (values, counts) in enumerate(members):
        report()
        total = _grey_distances(points[:, 0], values[:, 0], counts) if grey else _distances(points, values)
        inside, n = owner == k, counts.sum()
        own[inside] = total[inside] / (n - 1) if n > 1 else np.nan
        np.minimum(nearest, total / n, out=nearest, where=~inside)
    with np.errstate(invalid="ignore"):  # A class of one pixel scores 0, as in scikit-learn.
        return float(np.average(np.nan_to_num((nearest - own) / np.maximum(nearest, own)), weights=weights))


def _grey_distances(points: np.ndarray, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For each point, Σ counts · |point − values|, where `values` are sorted."""
    below, sums = np.append(0, np.cumsum(counts)), np.append(0, np.cumsum((values - values[0]) * counts))
    at = np.searchsorted(values, points)
    return (points - values[0]) * (2 * below[at] - below[-1]) + sums[-1] - 2 * sums[at]


def _distances(points: np.ndarray, values: np.ndarray) -> np.ndarray:
    from scipy.spatial.distance import cdist

    step = max(1, _STEP // len(values))
    return np.concatenate(
        [cdist(points[i : i + step], values).sum(axis=1) for i in range(0, len(points), step)]
    )
