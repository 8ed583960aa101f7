"""Splits a frame tile by tile, and joins the objects that cross from one tile into the next.

Each tile is split with a margin, so both tiles at a seam see the objects on it. The tiles depend on the
frame alone, so a lazy array gives exactly the objects that it would give in memory. The noise, the contrast
and the size that guides joining are judged in each tile, and specks over the whole frame.

A tile cannot judge a neck between objects wider than its margin, and may leave them joined. A coarse view
of the whole frame shows where that happened, and the frame is then split again with wider margins.
"""

import math
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._arrays.geometry import Box, grow, relative, tile_boxes
from ..._compute.threads import map_threads
from ..._run.memory import available_bytes
from ..border import cut_axes
from ..runs import Moments, Runs, place_moments
from ..tiles import halved, map_tiles, working_bytes
from .lobes import sampled, widest_lobe
from .shapes import fills
from .specks import Candidates

WHOLE_PIXELS = 1 << 24
# In a plane and in a volume, where margins cost more: the pixels of a tile, and the width of its margin.
TILE_PIXELS, MARGINS = (1 << 22, 1 << 24), (128, 40)
_SAMPLES = 8  # Of the coarse view, across a margin.


class Parts(NamedTuple):
    """The parts of objects in one tile. Its labels run up to `highest`, but some lie only in the margin."""

    highest: int
    labels: np.ndarray
    described: Candidates
    at_seam: np.ndarray
    moments: Moments  # Only of those at a seam, since they are five times the size of all the rest.
    coarse: Runs  # Of those at a seam too, on a lattice.


class Tiling(NamedTuple):
    """How a frame is cut. `reach` is the margin in pixels of the finest axis."""

    tile: tuple[int, ...]
    margin: tuple[int, ...]
    reach: int

    @classmethod
    def of(cls, shape: tuple[int, ...], steps: np.ndarray, reach: int = 0) -> "Tiling":
        """With a margin of at least `reach`. Its tiles are made of whole tiles of the default's."""
        pixels, least = TILE_PIXELS[1 not in shape], MARGINS[1 not in shape]
        margin = tuple(math.ceil(max(reach, least) / step) for step in steps)
        if reach:  # Or most of the work would be on margins.
            pixels = max(pixels, math.prod(min(4 * m, n) for m, n in zip(margin, shape, strict=True)))
        tile = shape if math.prod(shape) <= WHOLE_PIXELS else halved(shape, pixels)
        return cls(tile, margin, max(reach, least))


def split_frame(
    split: Callable[[Box], tuple[np.ndarray, np.ndarray]],
    select: Callable[[Candidates], np.ndarray],
    steps: np.ndarray,
    neck: float,
    mask: Any,
    out: Any,
    frame: tuple[int, ...],
    before: int,
    reach: int = 0,
) -> int:
    """Write one frame's objects to ``out[frame]``, numbered from `before` + 1, and count them.

    ``split(box)`` numbers the objects of a box, and gives each number's height. `select` says which objects
    to keep. The `mask` is the frame's, or None.
    """
    shape = out.shape[-3:]
    long = np.array(shape) > 1
    tiling = Tiling.of(shape, steps, reach)
    boxes, margin = tile_boxes(shape, tiling.tile), tiling.margin
    n_bytes = working_bytes(tiling.tile, margin, shape)
    if reach and n_bytes > available_bytes():
        raise MemoryError(
            f"objects about {reach} pixels wide touch, and parting them needs {n_bytes / 2**30:.1f} GiB of "
            "free memory: split a smaller copy of the image, or set neck to 1 to leave what touches joined"
        )
    strides = np.where(long, np.maximum(np.array(margin) // _SAMPLES, 1), 1)
    waiting: dict[Any, tuple[int, np.ndarray]] = {}
    links: list[tuple[int, int, np.ndarray]] = []
    lock, held = threading.Lock(), []

    def label(number: int) -> Parts:
        box = boxes[number]
        window, core = grow(box, margin, shape)
        objects, heights = split(window)
        at_seam = np.zeros(int(objects.max()) + 1, bool)
        for strip in _strips(box, shape):
            key = tuple((cut.start, cut.stop) for cut in strip)
            ours = objects[relative(strip, window)].flatten()
            at_seam[ours] = True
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
        moments, shared = place_moments(runs.moved(box)), at_seam[runs.labels]
        described = Candidates(
            moments.n, fills(moments, long), cut_axes(runs, box, shape, mask), heights[runs.labels]
        )
        labels, coarse = runs.labels.astype(np.int32), sampled(own, box, strides, at_seam)
        return Parts(len(at_seam) - 1, labels, described, shared, moments.take(shared), coarse)

    parts = map_tiles(label, range(len(boxes)), n_bytes)
    # Label k of a tile is the node firsts[tile] + k.
    firsts = np.cumsum([0] + [part.highest + 1 for part in parts]).tolist()
    used = [number for number, part in enumerate(parts) if len(part.labels)]
    if not used:
        return 0
    nodes = np.concatenate([firsts[number] + parts[number].labels for number in used])
    index = np.arange(len(nodes), dtype=np.int32)
    if links:
        edges = np.concatenate([np.add(pairs, (firsts[one], firsts[other])) for one, other, pairs in links])
        groups = _components(edges, firsts[-1])[nodes]
        index = (np.cumsum(np.bincount(groups) > 0, dtype=np.int32) - 1)[groups]
    if links and neck < 1:
        owners = np.zeros(firsts[-1], np.int32)
        owners[nodes] = index + 1
        view = Runs.joined(
            part.coarse._replace(labels=owners[first + part.coarse.labels])
            for part, first in zip(parts, firsts, strict=False)
        )
        # Once the margin is as wide as the lobes, only far wider ones are a reason to go on.
        if width := widest_lobe(
            view, -(-np.array(shape) // strides), steps * strides, neck, reach or tiling.reach / 2
        ):
            del parts, view, owners
            return split_frame(
                split, select, steps, neck, mask, out, frame, before, max(width, 2 * tiling.reach)
            )
    wholes = _wholes(parts, index, long)
    del parts
    kept = select(wholes)
    numbers = np.zeros(firsts[-1], np.int32)
    numbers[nodes] = ((before + np.cumsum(kept)) * kept)[index]

    def renumber(number: int) -> None:
        at = (*frame, *boxes[number])
        out[at] = numbers[firsts[number] :][held[0] if held else out[at]]

    map_threads(renumber, used)
    return int(kept.sum())


def _wholes(parts: list[Parts], index: np.ndarray, long: np.ndarray) -> Candidates:
    """Describe the whole objects. Part i belongs to object ``index[i]``."""
    own = Candidates(*map(np.concatenate, zip(*(part.described for part in parts), strict=True)))
    sizes = np.bincount(index, own.sizes)
    fill, cut = np.empty(len(sizes)), np.zeros((len(sizes), 3), bool)
    fill[index] = own.fills
    rows, axes = np.nonzero(own.cut)
    cut[index[rows], axes] = True
    if (at_seam := np.concatenate([part.at_seam for part in parts])).any():
        joined, whole = np.unique(index[at_seam], return_inverse=True)
        moments = Moments.concatenate(part.moments for part in parts)
        fill[joined] = fills(moments.pooled(whole, len(joined)), long)
    return Candidates(sizes, fill, cut, np.bincount(index, own.sizes * own.heights) / sizes)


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
