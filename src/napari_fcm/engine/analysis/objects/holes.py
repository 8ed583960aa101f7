"""Tells the holes within objects, which would give them false peaks, from the gaps between them."""

import numpy as np

from ..runs import Runs, at_edges, paint, place_moments
from .constants import (
    CLUMP_SHARE,
    FEW_PORES,
    FEW_PORES_FILL,
    LOBED_PORE_FILL,
    PIECE_FILL,
    PINHOLE_SHARE,
    PORE_FILL,
    PORE_SHARE,
    SMOOTH_FILL,
)
from .morphology import connected_runs
from .shapes import fills


def find_holes(mask: np.ndarray) -> Runs:
    """The parts of the background of a (Z, Y, X) mask that it encloses within a plane.

    In a volume, a pinhole often opens into the first or last plane, or tunnels through a flat nucleus.
    """
    flat = 1 in mask.shape
    regions = connected_runs(~mask, diagonal=False, by_plane=not flat)
    return regions.select(~at_edges(regions, mask.shape if flat else (1, *mask.shape[1:])).max(axis=1))


def fill_pores(mask: np.ndarray, holes: Runs) -> np.ndarray:
    """The mask with those holes filled that lie within an object, such as nucleoli and pinholes."""
    if not len(holes.labels):
        return mask
    long = np.array(mask.shape) > 1
    plane = long & [not long.all(), True, True]
    whole = paint(mask.copy(), holes, True)
    pieces = connected_runs(whole, diagonal=True)
    numbered = paint(np.zeros(mask.shape, np.int32), pieces, pieces.labels)
    around = numbered[tuple(holes.spans[holes.starts[:-1], :3].T)] - 1
    outer, inner = place_moments(pieces), place_moments(holes)

    def total(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(around, values, len(pieces.labels))

    width = np.sqrt(inner.n)
    fill, share = fills(outer, long), total(inner.n) / outer.n
    least = np.where((fill > SMOOTH_FILL) | (share < PINHOLE_SHARE), PORE_FILL, LOBED_PORE_FILL)
    rounded = total(width * fills(inner, plane)) > least * total(width)
    tidy = fill > np.where(total(None) <= FEW_PORES, FEW_PORES_FILL, PIECE_FILL)
    porous = rounded & (share < np.where(tidy, PORE_SHARE, CLUMP_SHARE))
    # A piece that reaches every side is a sheet of objects, and owes its tidy outline to the frame.
    sides = [numbered.take(side, axis) for axis in np.flatnonzero(long)[-2:] for side in (0, -1)]
    for sheet in set(np.unique(sides[0]).tolist()) - {0}:
        porous[sheet - 1] &= not all(sheet in side for side in sides)
    return paint(whole, holes.select(~porous[around]), False)


def fill_enclosed(objects: np.ndarray, holes: Runs) -> None:
    """Give each hole that has one object at both ends of all its runs to that object."""
    if len(holes.labels):
        z, y, first, stop = holes.spans.T
        # In a single column, holes have no ends along X.
        ends = objects[z, y, first - 1], objects[z, y, stop % objects.shape[2]]
        lowest = np.minimum.reduceat(np.minimum(*ends), holes.starts[:-1])
        alone = (lowest == np.maximum.reduceat(np.maximum(*ends), holes.starts[:-1])) & (lowest > 0)
        paint(objects, holes.select(alone), lowest[alone])
