"""Cuts flat arrays into blocks that stay in the first-level cache, and runs kernels over them.

A list of blocks is an int64 array of (start, length) rows. A kernel takes one as its first argument.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from .threads import map_threads

R = TypeVar("R")

# Not a power of two, so that the rows of a scratch array fall in different cache sets.
BLOCK = 960
# The fewest and the most pixels in one call: enough to be worth a thread, and few enough to cancel soon.
_TASK_PIXELS = 2**15, 2**18


def cut_blocks(start: int, stop: int) -> np.ndarray:
    """Blocks that cover ``start:stop``."""
    blocks = np.empty((-((start - stop) // BLOCK), 2), np.int64)
    blocks[:, 0], blocks[:, 1] = np.arange(start, stop, BLOCK), BLOCK
    blocks[-1:, 1] = stop - blocks[-1:, 0]
    return blocks


def clip_blocks(blocks: np.ndarray, start: int, stop: int) -> np.ndarray:
    """The parts of sorted `blocks` that lie in ``start:stop``."""
    first, last = np.searchsorted(blocks[:, 0], (start - BLOCK, stop))
    starts = np.maximum(blocks[first:last, 0], start)
    lengths = np.minimum(blocks[first:last].sum(axis=1), stop) - starts
    return np.column_stack([starts, lengths])[lengths > 0]


def run_blocks(function: Callable[..., R], blocks: np.ndarray, *arguments: Any) -> list[R]:
    """Call ``function(some_blocks, *arguments)`` on all cores, and list the results in order.

    The groups of blocks do not depend on the number of threads, so neither do sums over the results.
    """
    length = blocks.item(len(blocks) // 2, 1) if len(blocks) else BLOCK
    pixels = min(max(len(blocks) * length // 8, _TASK_PIXELS[0]), _TASK_PIXELS[1])
    step = max(pixels // length, 1)
    if len(blocks) <= step:
        return [function(blocks, *arguments)]
    return map_threads(
        lambda first: function(blocks[first : first + step], *arguments), range(0, len(blocks), step)
    )
