"""Removes lone pixels that lie so far out that every feature near them would see nothing else."""

import numpy as np

_FAR = 3  # Beyond all of its neighbours by this many times the image's range, and theirs.
_NEIGHBOURS = np.delete(np.indices((3, 3, 3)).reshape(3, -1) - 1, 13, axis=1)


def usual_range(values: np.ndarray) -> np.ndarray:
    """(2, C): where nearly all of (C, n) pixel values lie."""
    return np.percentile(values.astype(float), [2, 98], axis=1)


def without_hot_pixels(image: np.ndarray, inside: np.ndarray | None, usual: np.ndarray) -> np.ndarray:
    """A (C, Z, Y, X) image whose hot and dead pixels have their nearest neighbour's value, or itself."""
    cleaned, moves = image, _NEIGHBOURS[:, ~_NEIGHBOURS[np.equal(image.shape[1:], 1)].any(axis=0)]
    for channel, (plane, (low, high)) in enumerate(zip(image, usual.T, strict=True)):
        if not (reach := _FAR * (high - low)):
            continue
        far = (plane > high + reach) | (plane < low - reach)
        points = np.array(
            np.unravel_index(np.flatnonzero(far if inside is None else far & inside), far.shape)
        )
        own = plane[*points].astype(float)
        least, most = np.full(len(own), np.inf), np.full(len(own), -np.inf)
        for move in moves.T if own.size else ():
            near = np.clip(points + move[:, None], 0, np.array(far.shape)[:, None] - 1)
            usable = (near != points).any(axis=0) & (True if inside is None else inside[*near])
            values = np.where(usable, plane[*near], np.nan)
            least, most = np.fmin(least, values), np.fmax(most, values)
        nearest = np.clip(own, least, most)
        hot = (least <= most) & (abs(own - nearest) > np.maximum(reach, _FAR * (most - least)))
        if hot.any():
            cleaned = image.copy() if cleaned is image else cleaned
            cleaned[channel, *points[:, hot]] = nearest[hot]
    return cleaned
