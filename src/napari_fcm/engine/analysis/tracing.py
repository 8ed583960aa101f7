"""The outlines of objects along their pixels' edges, traced from their runs.

scikit-image's ``find_contours`` cuts the pixels' corners, so its outlines would not give the objects back.

Span n has two edges: 2n, up its left end, and 2n + 1, down its right end. A ring is a cycle of edges.
"""

from typing import NamedTuple

import numpy as np

from .._compute.jit import kernel
from .runs import Runs


class Rings(NamedTuple):
    """Closed rings, in the order of label, plane and piece. A piece's edge comes before its holes.

    Ring k has the (x, y) corners ``corners[starts[k] : starts[k + 1]]``, of which the last repeats the first.
    """

    labels: np.ndarray
    planes: np.ndarray
    are_holes: np.ndarray
    starts: np.ndarray
    corners: np.ndarray


def trace(runs: Runs, simple: bool) -> Rings:
    """Pixels that share only a corner are not joined, so a ring may touch itself there, unless `simple`."""
    spans, owners = runs.spans, runs.owners
    new = np.ones(len(spans), bool)
    new[1:] = (owners[1:] != owners[:-1]) | (spans[1:, :2] != spans[:-1, :2]).any(axis=1)
    rows = np.append(np.flatnonzero(new), len(spans))
    # Which rows lie right below the row before.
    follows = np.zeros(len(rows), bool)
    places = np.column_stack([owners[new], spans[new, :2]])
    follows[1:-1] = (np.diff(places, axis=0) == (0, 0, 1)).all(axis=1)
    following, pieces = np.empty(2 * len(spans), np.int64), -1 - np.arange(len(spans))
    for _ in range(1 + simple):  # The second round knows the pieces.
        _link(spans, rows, follows, pieces, following)
        firsts = _find_rings(following, pieces)
    firsts = firsts[np.argsort(pieces[firsts // 2], kind="stable")]
    starts, corners = np.zeros(len(firsts) + 1, np.int64), np.empty((5 * len(spans), 2), np.int32)
    _walk(spans, following, firsts, starts, corners)
    return Rings(owners[firsts // 2], spans[firsts // 2, 0], firsts % 2 == 1, starts, corners[: starts[-1]])


@kernel
def _link(
    spans: np.ndarray, rows: np.ndarray, follows: np.ndarray, pieces: np.ndarray, following: np.ndarray
) -> None:
    """For each edge, the next. Along the line between two rows, the edges that end on it pair off in turn."""

    def sweep(upper: int, upper_stop: int, lower: int, lower_stop: int) -> None:
        waiting, leaves = -1, False
        while upper < upper_stop or lower < lower_stop:
            is_upper = lower == lower_stop
            if upper < upper_stop and not is_upper:
                lead = spans[lower >> 1, 2 + (lower & 1)] - spans[upper >> 1, 2 + (upper & 1)]
                # At a shared corner each span closes by itself, unless both are of one piece.
                same = pieces[upper >> 1] == pieces[lower >> 1]
                is_upper = lead > 0 if lead else (upper & 1 == 1) != same
            edge = upper if is_upper else lower
            upper, lower = upper + is_upper, lower + (not is_upper)
            if waiting < 0:
                waiting, leaves = edge, is_upper != (edge & 1 == 1)
            else:
                following[edge if leaves else waiting] = waiting if leaves else edge
                waiting = -1

    for row in range(len(rows) - 1):
        first, stop = 2 * rows[row], 2 * rows[row + 1]
        sweep(2 * rows[row - 1] if follows[row] else first, first, first, stop)
        if not follows[row + 1]:
            sweep(first, stop, stop, stop)


@kernel
def _find_rings(following: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    """The first edge of each ring: a left one for a piece and a right one for a hole. Numbers the pieces."""
    firsts, seen, count = np.empty(len(pieces), np.int64), np.zeros(len(following), np.bool_), 0
    for first in range(len(following)):
        if not seen[first]:
            firsts[count], edge, piece = first, first, pieces[first >> 1] if first & 1 else count
            count += 1
            while not seen[edge]:
                seen[edge], pieces[edge >> 1] = True, piece
                edge = following[edge]
    return firsts[:count]


@kernel
def _walk(
    spans: np.ndarray, following: np.ndarray, firsts: np.ndarray, starts: np.ndarray, corners: np.ndarray
) -> None:
    n = 0
    for ring in range(len(firsts)):
        edge = firsts[ring]
        while True:
            after = following[edge]
            x, next_x = spans[edge >> 1, 2 + (edge & 1)], spans[after >> 1, 2 + (after & 1)]
            if x != next_x:
                corners[n, 0], corners[n + 1, 0] = x, next_x
                corners[n, 1] = corners[n + 1, 1] = spans[edge >> 1, 1] + (edge & 1)
                n += 2
            edge = after
            if edge == firsts[ring]:
                break
        corners[n, 0], corners[n, 1] = corners[starts[ring], 0], corners[starts[ring], 1]
        n += 1
        starts[ring + 1] = n
