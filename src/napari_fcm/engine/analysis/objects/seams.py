"""Splits a frame tile by tile, and joins the objects that cross from one tile into the next.

Each tile is split with a margin, so both tiles at a seam see the objects on it. The tiles depend on the
frame's shape alone, so a lazy array gives exactly the objects that it would give in memory.
"""

import math
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._arrays.geometry import Box, grow, relative, tile_boxes
from ..._compute.threads import map_threads
from ..runs import Moments, Runs, on_border, place_moments, span_origin
from ..tiles import halved

WHOLE_PIXELS = 1 << 24
# In a plane and in a volume, where margins cost more: the pixels of a tile, and the width of its margin.
TILE_PIXELS, MARGINS = (1 << 22, 1 << 24), (128, 40)


class Parts(NamedTuple):
    """The parts of objects in one tile. Its labels run up to `highest`, but some lie only in the margin."""

    highest: int
    labels: np.ndarray
    moments: Moments
    on_border: np.ndarray


def split_tile_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape if math.prod(shape) <= WHOLE_PIXELS else halved(shape, TILE_PIXELS[1 not in shape])


def split_frame(
    split: Callable[[Box], np.ndarray],
    select: Callable[[Moments, np.ndarray], np.ndarray],
    steps: np.ndarray,
    out: Any,
    frame: tuple[int, ...],
    before: int,
) -> int:
    """Write one frame's objects to ``out[frame]``, numbered from `before` + 1, and count them.

    ``split(box)`` numbers the objects of a box, and ``select(moments, on_border)`` says which to keep.
    """
    shape = out.shape[-3:]
    boxes = tile_boxes(shape, split_tile_shape(shape))
    margin = tuple(math.ceil(MARGINS[1 not in shape] / step) for step in steps)
    waiting: dict[Any, tuple[int, np.ndarray]] = {}
    links: list[tuple[int, int, np.ndarray]] = []
    lock, held = threading.Lock(), []

    def label(number: int) -> Parts:
        box = boxes[number]
        window, core = grow(box, margin, shape)
        objects = split(window)
        for strip in _strips(box, shape):
            key, ours = (
                tuple((cut.start, cut.stop) for cut in strip),
                objects[relative(strip, window)].flatten(),
            )
            with lock:
                if (theirs := waiting.pop(key, None)) is None:
                    waiting[key] = number, ours
            if theirs:
                links.append((number, theirs[0], _same_objects(ours, theirs[1])))
        own = np.ascontiguousarray(objects[core])
        if len(boxes) == 1:
            held.append(own)
        else:
            out[(*frame, *box)] = own
        runs = Runs.of(own)
        runs.spans[...] += span_origin(box)
        return Parts(int(objects.max()), runs.labels, place_moments(runs), on_border(runs, shape))

    parts = map_threads(label, range(len(boxes)))
    # Label k of a tile is the node firsts[tile] + k.
    firsts = np.cumsum([0] + [part.highest + 1 for part in parts])
    nodes = np.concatenate([first + part.labels for first, part in zip(firsts, parts, strict=False)])
    if not nodes.size:
        return 0
    moments = Moments.concatenate([part.moments for part in parts])
    cut, index = np.concatenate([part.on_border for part in parts]), np.arange(len(nodes))
    if links:
        edges = np.concatenate([pairs + firsts[[one, other]] for one, other, pairs in links])
        groups, index = np.unique(_components(edges, firsts[-1])[nodes], return_inverse=True)
        moments, cut = moments.pooled(index, len(groups)), np.bincount(index, cut) > 0
    kept = select(moments, cut)
    numbers = np.zeros(firsts[-1], np.int32)
    numbers[nodes] = ((before + np.cumsum(kept)) * kept)[index]

    def renumber(number: int) -> None:
        if len(parts[number].labels):
            at = (*frame, *boxes[number])
            out[at] = numbers[firsts[number] :][held[0] if held else out[at]]

    map_threads(renumber, range(len(boxes)))
    return int(kept.sum())


def _strips(box: Box, shape: tuple[int, ...]) -> Iterator[Box]:
    """For each seam of a tile, the pixels on both sides of it. The tile beyond gives the same box."""
    wide, _ = grow(box, (1, 1, 1), shape)
    for axis, cut in enumerate(box):
        for seam in (cut.start, cut.stop):
            if 0 < seam < shape[axis]:
                yield (*wide[:axis], slice(seam - 1, seam + 1), *wide[axis + 1 :])


def _same_objects(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """The pairs of labels, from two views of one strip, that share over half of the smaller one."""
    both, base = (ours > 0) & (theirs > 0), int(theirs.max()) + 1
    keys, shared = np.unique(ours[both].astype(np.int64) * base + theirs[both], return_counts=True)
    a, b = np.divmod(keys, base)
    return np.stack([a, b], axis=1)[2 * shared > np.minimum(np.bincount(ours)[a], np.bincount(theirs)[b])]


def _components(edges: np.ndarray, count: int) -> np.ndarray:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(edges), bool), tuple(edges.T.astype(np.int32))), (count, count))
    return connected_components(graph, directed=False)[1]
