"""Tells the holes within objects, which would give them false peaks, from the gaps between them."""

import numpy as np
from scipy import ndimage

from ..runs import Runs, on_border, paint, place_moments
from .constants import CLUMP_SHARE, FEW_PORES, FEW_PORES_FILL, PIECE_FILL, PORE_FILL, PORE_SHARE
from .shapes import fills


def connected(mask: np.ndarray, diagonal: bool) -> np.ndarray:
    """The pieces of a (Z, Y, X) mask, numbered. SciPy is quicker on a plane without its Z."""
    plain = mask[0] if len(mask) == 1 else mask
    structure = ndimage.generate_binary_structure(plain.ndim, plain.ndim if diagonal else 1)
    return ndimage.label(plain, structure)[0].reshape(mask.shape)


def find_holes(mask: np.ndarray) -> Runs:
    """The parts of the background of a (Z, Y, X) mask that it encloses within a plane.

    In a volume, a pinhole often opens into the first or last plane, or tunnels through a flat nucleus.
    """
    if 1 in mask.shape:
        regions = Runs.of(connected(~mask, diagonal=False))
        return regions.select(~on_border(regions, mask.shape))
    in_plane = np.pad(ndimage.generate_binary_structure(2, 1)[None], [(1, 1), (0, 0), (0, 0)])
    regions = Runs.of(ndimage.label(~mask, in_plane)[0])
    return regions.select(~on_border(regions, (1, *mask.shape[1:])))


def fill_pores(mask: np.ndarray, holes: Runs) -> np.ndarray:
    """The mask with those holes filled that lie within an object, such as nucleoli and pinholes."""
    if not len(holes.labels):
        return mask
    long = np.array(mask.shape) > 1
    plane = long & [not long.all(), True, True]
    whole = paint(mask.copy(), holes, True)
    numbered = connected(whole, diagonal=True)
    pieces = Runs.of(numbered)
    around = numbered[tuple(holes.spans[holes.starts[:-1], :3].T)] - 1
    outer, inner = place_moments(pieces), place_moments(holes)

    def total(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(around, values, len(pieces.labels))

    width = np.sqrt(inner.n)
    rounded, share = total(width * fills(inner, plane)) > PORE_FILL * total(width), total(inner.n) / outer.n
    tidy = fills(outer, long) > np.where(total(None) <= FEW_PORES, FEW_PORES_FILL, PIECE_FILL)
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
