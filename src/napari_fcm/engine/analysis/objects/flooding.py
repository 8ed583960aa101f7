"""A compact watershed from labelled seeds, with the result of ``skimage.segmentation.watershed`` 0.26.

That keeps every seed pixel of the image in one heap, and queues a pixel once for each neighbour. Here each
connected component is flooded on its own. The job from a file to a table of whole cells is then 2.0 to 2.3
times as fast, and 4.6 times for 4096² pixels (benchmarks/object_kernels.py).
"""

from typing import Any

import numpy as np

from ..._compute.jit import kernel

_PIECE = 1 << 16
_CLOSED, _FREE, _OPEN, _SEED = range(4)  # An open pixel is a free one of the piece that is being flooded.


def flood(relief: np.ndarray, seeds: np.ndarray, free: np.ndarray, compactness: float) -> np.ndarray:
    """(Z, Y, X) seeds, spread through the `free` pixels from the lowest of a float32 `relief` upwards.

    A pixel counts as higher by `compactness` for each pixel of its distance from the seed that reaches it.
    """
    pads = [(int(n > 1),) * 2 for n in seeds.shape[:2]] + [(1, 1)]
    state = np.pad(np.where(seeds != 0, np.uint8(_SEED), free.view(np.uint8)), pads)
    strides = [stride for stride, (pad, _) in zip(state.strides, pads, strict=True) if pad]
    offsets = np.array([-stride for stride in strides] + strides[::-1])
    sources = np.zeros(state.size, np.int32)
    _, height, width = state.shape
    _flood(np.pad(relief, pads).ravel(), state.ravel(), offsets, height, width, compactness, sources)
    inner = tuple(slice(pad, n - pad) for (pad, _), n in zip(pads, state.shape, strict=True))
    grown = np.pad(seeds, pads).ravel()
    for start in range(0, grown.size, _PIECE):  # Indexing all at once would take twelve bytes a pixel.
        own = sources[start : start + _PIECE]
        np.copyto(grown[start : start + _PIECE], grown.take(own), where=own > 0)
    return grown.reshape(state.shape)[inner]


@kernel
def _flood(
    relief: np.ndarray,
    state: np.ndarray,
    offsets: np.ndarray,
    height: int,
    width: int,
    compactness: float,
    sources: np.ndarray,
) -> None:
    """Write the seed pixel that reaches each free pixel."""
    # Each piece uses these from their start, so most of their pages are never touched.
    piece, slots = np.empty(len(state), np.int32), np.full(len(state), -1, np.int32)
    levels, ages, pixels = (
        np.empty(len(state)),
        np.empty(len(state), np.int64),
        np.empty(len(state), np.int32),
    )

    def rise(slot: int, level: float, age: int, pixel: Any) -> None:
        """Put an entry in the heap, at `slot` or above it."""
        while slot:
            above = (slot - 1) >> 1
            if levels[above] < level or (levels[above] == level and ages[above] < age):
                break
            levels[slot], ages[slot], pixels[slot] = levels[above], ages[above], pixels[above]
            slots[pixels[slot]] = slot
            slot = above
        levels[slot], ages[slot], pixels[slot], slots[pixel] = level, age, pixel, slot

    for start in range(len(state)):
        if state[start] != _FREE:
            continue
        piece[0], state[start] = start, _OPEN
        seen, found, queued = 0, 1, 0
        while seen < found:
            for offset in offsets:
                pixel = piece[seen] + offset
                if state[pixel] == _FREE:
                    piece[found], state[pixel] = pixel, _OPEN
                    found += 1
                elif state[pixel] == _SEED and slots[pixel] < 0:
                    sources[pixel] = pixel
                    rise(queued, np.float64(relief[pixel]), pixel - len(state), pixel)
                    queued += 1
            seen += 1
        age = 0
        while queued:
            level, here = levels[0], pixels[0]
            queued -= 1
            slot = 0  # The hole at the top sinks to a leaf, and the last entry rises from there.
            while 2 * slot + 1 < queued:
                below = 2 * slot + 1
                if below + 1 < queued:
                    left, right = levels[below], levels[below + 1]
                    below += (right < left) | ((right == left) & (ages[below + 1] < ages[below]))
                levels[slot], ages[slot], pixels[slot] = levels[below], ages[below], pixels[below]
                slots[pixels[slot]] = slot
                slot = below
            rise(slot, levels[queued], ages[queued], np.int64(pixels[queued]))
            slots[here] = -1
            if state[here] == _OPEN:
                state[here] = _CLOSED
            source = sources[here]
            z, y, x = _place(here, height, width)
            seed_z, seed_y, seed_x = _place(source, height, width)
            z, y, x = z - seed_z, y - seed_y, x - seed_x
            for offset in offsets:
                pixel = here + offset
                if state[pixel] == _OPEN:
                    along = x if abs(offset) == 1 else y if abs(offset) == width and height > 1 else z
                    squared = z * z + y * y + x * x + 1 + 2 * (along if offset > 0 else -along)
                    offer = max(relief[pixel] + compactness * np.sqrt(np.float64(squared)), level)
                    slot = slots[pixel]
                    if slot < 0:
                        slot = queued
                        queued += 1
                    elif offer >= levels[slot]:
                        continue
                    age += 1
                    sources[pixel] = source
                    rise(slot, offer, age, pixel)
        if not age:  # No seed touches the piece.
            for n in range(found):
                state[piece[n]] = _CLOSED


@kernel
def _place(pixel: np.int32, height: int, width: int) -> tuple[np.int64, np.int64, np.int64]:
    row = np.uint32(pixel) // np.uint32(width)
    plane = np.uint32(row) // np.uint32(height)
    return np.int64(plane), np.int64(row) - np.int64(plane) * height, pixel - np.int64(row) * width
