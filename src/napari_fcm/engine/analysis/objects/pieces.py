"""Cuts a mask at every neck, then joins the pieces that make a better object together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._compute.progress import report
from ...features.separable import blur
from ..runs import Moments, Runs, at_edges, paint, place_moments
from .basins import find_basins, merge_basins
from .constants import BEND, BLUR, CLEAR_NECK, DEPTH, WEIGHTS
from .contrast import Contrast
from .dips import find_dips
from .distance import distance_map
from .holes import fill_enclosed, fill_pores, find_holes
from .junctions import are_junctions, dissolve
from .shapes import SizeRange, are_smooth, ball_sizes, bulks, ellipse_sizes, fills, typical

_SLOPE = 0.02  # The share of the mask's own distance map that leads the pixels of a dip to its nearer bank.
_SMALLEST = 0.5  # Two well-formed pieces count as no less than this share of the typical size: no fragments.
_CRUMB = 0.05  # A piece under this share of its neighbour hardly changes it, so many can join in one round.


class Pieces(NamedTuple):
    """A mask's pieces, numbered from 0.

    Attributes
    ----------
    runs : Runs
        Of the basins, of which `owner` gives each one's piece.
    moments, peaks
        For each piece, its moments and its greatest distance to the background.
    pairs, saddles : ndarray
        Pieces that touch, (n, 2), and that distance at the widest place where they do, falling.
    usual : float
        The typical object's size.
    """

    runs: Runs
    owner: np.ndarray
    moments: Moments
    peaks: np.ndarray
    pairs: np.ndarray
    saddles: np.ndarray
    usual: float


def split_mask(
    mask: np.ndarray,
    contrasts: Sequence[Contrast],
    steps: np.ndarray,
    neck: float,
    fill: bool,
    expected: SizeRange,
) -> np.ndarray:
    """Number the objects of a (Z, Y, X) mask that is not empty, specks and all. Numbers may be skipped."""
    holes = find_holes(mask)
    solid = fill_pores(mask, holes)
    report(0.2)
    if solid.all():
        objects = np.ones(mask.shape, np.int32)
    else:
        pieces = cut(solid, contrasts, steps, neck)
        objects = join(pieces._replace(usual=float(np.clip(pieces.usual, *expected))), mask.shape, steps)
    if fill:
        fill_enclosed(objects, holes)
    else:
        paint(objects, holes, 0)
    return objects


def cut(solid: np.ndarray, contrasts: Sequence[Contrast], steps: np.ndarray, neck: float) -> Pieces:
    long = np.array(solid.shape) > 1
    dips = find_dips(contrasts, solid, steps) if contrasts else None
    height = distance_map(solid, steps.tolist())
    if dips is not None:
        height *= _SLOPE
        height += distance_map(np.logical_xor(solid, dips, out=dips), steps.tolist())
    del dips
    report(0.5)
    for sigmas in np.diag(BLUR * long / steps).tolist():  # One axis at a time holds one array less.
        height = blur(height, sigmas)
    height *= solid
    height = np.pad(height, [(int(pad), int(pad)) for pad in long])
    basins = find_basins(height, steps.tolist())
    report(0.9)
    runs = Runs.of(basins.labels)
    runs.spans[...] -= long[[0, 1, 2, 2]]
    own = place_moments(runs)

    def grouped(share: float) -> tuple[np.ndarray, np.ndarray, Moments]:
        merged = merge_basins(basins, share, DEPTH * np.sqrt(steps.max()))
        tops, owner = np.unique(merged[1:], return_inverse=True)
        return tops, owner, own.pooled(owner, len(tops))

    (tops, owner, moments), coarse = grouped(neck), grouped(max(neck, CLEAR_NECK))[2]
    usual = typical(coarse.n, bulks(coarse.n, fills(coarse, long)))
    return Pieces(runs, owner, moments, basins.peaks[tops], owner[basins.pairs - 1], basins.saddles, usual)


def join(pieces: Pieces, shape: tuple[int, ...], steps: np.ndarray) -> np.ndarray:
    """The objects that the pieces make, as labels."""
    long = np.array(shape) > 1
    junctions = are_junctions(pieces.moments.n, pieces.peaks, pieces.pairs, steps, long)
    if junctions.any():  # A piece that the image's edge cuts lacks part of its ball for that reason alone.
        junctions[pieces.owner[at_edges(pieces.runs, shape).any(axis=1)]] = False
    real = ~junctions[pieces.pairs].any(axis=1)
    numbers = 1 + _parents(
        pieces._replace(pairs=pieces.pairs[real], saddles=pieces.saddles[real]), long, steps
    )
    numbers[junctions] = -1 - np.arange(junctions.sum())
    objects = paint(np.zeros(shape, np.int32), pieces.runs, numbers[pieces.owner])
    if junctions.any():
        dissolve(objects, steps)
    return objects


def _parents(pieces: Pieces, long: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """For each piece, the piece that stands for its object.

    In each round, pieces join the neighbour that they are least worth cutting from, if it agrees.
    """
    count = len(pieces.peaks)
    moments, peaks = Moments(*map(np.copy, pieces.moments)), pieces.peaks.copy()
    parent, pairs, saddles = np.arange(count), pieces.pairs, pieces.saddles
    while True:
        report()
        pairs = np.sort(parent[pairs], axis=1)
        first = np.sort(np.unique(pairs @ [count, 1], return_index=True)[1])  # Each pair's highest saddle.
        first = first[pairs[first, 0] != pairs[first, 1]]
        pairs, saddles = pairs[first], saddles[first]
        small, large = np.where((moments.n[pairs[:, 0]] < moments.n[pairs[:, 1]]), pairs.T, pairs.T[::-1])
        one, other = moments.take(small), moments.take(large)
        both, apart = one.plus(other), ellipse_sizes(one, long) + ellipse_sizes(other, long)
        balls = ball_sizes(peaks[small], long, steps) + ball_sizes(peaks[large], long, steps)
        smooth = are_smooth(one.n, fills(one, long), long) & are_smooth(other.n, fills(other, long), long)
        evidence = (
            WEIGHTS.neck * (1 - (saddles + DEPTH) / np.minimum(peaks[small], peaks[large])).clip(0)
            + WEIGHTS.ellipses * np.log(ellipse_sizes(both, long) / apart).clip(max=BEND)
            + WEIGHTS.size * np.log(np.maximum(both.n / pieces.usual, _SMALLEST * smooth))
            - WEIGHTS.slender * np.log(both.n / balls)
        )
        order = np.flatnonzero(evidence < WEIGHTS.threshold)
        if not order.size:
            return parent
        order = order[np.argsort(evidence[order], kind="stable")]
        small, large, rank = small[order], large[order], np.arange(len(order))
        choice = np.full(count, len(order))
        np.minimum.at(choice, np.append(small, large), np.append(rank, rank))
        joins = (choice[small] == rank) & ((choice[large] == rank) | (one.n < _CRUMB * other.n)[order])
        joins &= ~np.isin(large, small[joins])  # No piece both joins and is joined.
        members = np.union1d(small[joins], large[joins])
        target = np.arange(count)
        target[small[joins]] = large[joins]
        heads, index = np.unique(target[members], return_inverse=True)
        for column, pooled in zip(moments, moments.take(members).pooled(index, len(heads)), strict=True):
            column[heads] = pooled
        np.maximum.at(peaks, large[joins], peaks[small[joins]])
        parent = target[parent]
