"""Tells specks of noise and debris from the objects of a frame."""

from typing import NamedTuple

import numpy as np

from .constants import BORDER_SHARE, LEAST_HEIGHT, LIKE_COUNT, LIKE_HEIGHTS, SIZE_GAP, SPECK_SHARE
from .shapes import SizeRange, are_smooth, bulks, typical


class Candidates(NamedTuple):
    """For each object: its pixels, its fill, the axes along which it is cut, and its height in the image."""

    sizes: np.ndarray
    fills: np.ndarray
    cut: np.ndarray
    heights: np.ndarray

    def take(self, rows: np.ndarray) -> "Candidates":
        return Candidates(*(column[rows] for column in self))

    def are_well_formed(self, long: np.ndarray) -> np.ndarray:
        """Which are whole, near an ellipse, and too wide for noise to have made them so."""
        return are_smooth(self.sizes, self.fills, long) & ~self.cut.max(axis=1)


def are_specks(objects: Candidates, long: np.ndarray, expected: SizeRange) -> np.ndarray:
    """Which objects are far smaller than the typical one. Ragged and faint ones count as smaller still."""
    bulk, smooth = bulks(objects.sizes, objects.fills), are_smooth(objects.sizes, objects.fills, long)
    # One giant, such as a clump or a bubble, does not make specks of well-formed objects.
    capped = bulk.clip(max=np.sort(bulk)[-2:][0])
    usual = np.where(smooth, typical(capped, capped), typical(bulk, bulk)).clip(*expected)
    with np.errstate(divide="ignore", invalid="ignore"):
        heights = objects.heights / typical(objects.heights, capped)
    bulk = bulk * np.nan_to_num(heights, nan=1).clip(LEAST_HEIGHT, 1)
    specks = bulk < SPECK_SHARE * usual * np.where(objects.cut.max(axis=1), BORDER_SHARE, 1)
    whole = objects.are_well_formed(long)
    if (whole & specks).any() and (whole & ~specks).any():
        # Where sizes run on without a gap, as those of droplets do, the median object is the measure.
        falling = np.append(bulk[whole & ~specks].min(), np.sort(bulk[whole & specks])[::-1])
        least = falling[np.argmax(falling > SIZE_GAP * np.append(falling[1:], 0))]
        specks &= ~smooth | (bulk < max(least, SPECK_SHARE * np.median(bulk[smooth | ~specks])))
    # Several that look just like the objects, only smaller, are a second kind of object.
    alike = specks & whole & (heights > LIKE_HEIGHTS[0]) & (heights < LIKE_HEIGHTS[1])
    if alike.sum() >= LIKE_COUNT:
        specks &= ~alike
    return specks & (bulk < (expected.least / 2 or np.inf))  # Half of the user's diameter is no speck.
