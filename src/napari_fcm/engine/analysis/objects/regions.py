"""The connected pieces of a mask, and its surroundings.

``ndimage.label`` finds the same pieces in the same order, but visits every pixel's neighbours and writes four
bytes for each. Here only runs are compared.
"""

from collections.abc import Sequence

import numpy as np

from ..._compute.jit import kernel
from ..runs import Runs


def connected_runs(mask: np.ndarray, diagonal: bool, by_plane: bool = False) -> Runs:
    """The pieces of a (Z, Y, X) mask, numbered from 1. With `by_plane`, none reaches along Z."""
    spans = Runs.of(np.ascontiguousarray(mask)).spans
    rows = [(0, 1)] if by_plane else [(0, 1), (1, 0), *([(1, -1), (1, 1)] if diagonal else [])]
    pieces = np.arange(len(spans), dtype=np.int32)
    _number_pieces(spans, np.array(rows), int(diagonal), pieces)
    return Runs.grouped(pieces.astype(np.int64), spans)


@kernel
def _number_pieces(spans: np.ndarray, rows: np.ndarray, slack: int, parent: np.ndarray) -> None:
    """Join each span to those that it touches in the row that lies each of `rows` further on."""
    for row in range(len(rows)):
        a = b = 0
        while a < len(spans) and b < len(spans):
            ahead = spans[a, 0] + rows[row, 0] - spans[b, 0]
            if ahead == 0:
                ahead = spans[a, 1] + rows[row, 1] - spans[b, 1]
            if ahead == 0:
                if spans[a, 2] < spans[b, 3] + slack and spans[b, 2] < spans[a, 3] + slack:
                    one, other = find_root(parent, np.int32(a)), find_root(parent, np.int32(b))
                    parent[max(one, other)] = min(one, other)
                ahead = spans[a, 3] - spans[b, 3]
            if ahead > 0:
                b += 1
            else:
                a += 1
    count = 0
    for n in range(len(parent)):  # A parent comes before its children, and so already has its number.
        count += parent[n] == n
        parent[n] = count if parent[n] == n else parent[parent[n]]


@kernel
def find_root(parent: np.ndarray, node: np.int32) -> np.int32:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


def dilated(mask: np.ndarray, radii: Sequence[int]) -> np.ndarray:
    """The pixels that have some of the mask in the box around them."""
    for axis, radius in enumerate(radii):
        done = 0
        while done < radius:
            shift = min(done + 1, radius - done)
            low, high = ((slice(None),) * axis + (cut,) for cut in (slice(-shift), slice(shift, None)))
            narrow, mask = mask, mask.copy()
            mask[low] |= narrow[high]
            mask[high] |= narrow[low]
            done += shift
    return mask
