"""How large a block one task reads, and how much of it is worked on at a time."""

import math

from ..._arrays.geometry import Box, Geometry, halve_longest, parts_within
from ..memory import working_bytes
from ..pipeline import Plan
from ..tile_statistics import tile_shape

_THINNEST = 64  # A thinner block would be mostly halo.
_BLOCK_BYTES = 2**27, 2**28  # What a task reads and returns: grown up to the first, cut down to the second.
_CELL_PIXELS = 2**20, 2**25  # The same two limits, for a task that only reads.
_FEW_TASKS = 256  # Up to here, dask's cost for each is not worth reading further chunks.
_WORKING_BYTES = 512 * 2**20


def block_shape(geometry: Geometry, chunks: tuple[int, ...], bytes_per_pixel: int) -> tuple[int, ...]:
    """Blocks of whole tiles that follow the stored `chunks`, so that few are decoded more than once."""
    shape = geometry.shape
    block = [min(chunk * -(-_THINNEST // chunk), length) for chunk, length in zip(chunks, shape, strict=True)]
    block = _doubled(block, shape, _BLOCK_BYTES[0] // bytes_per_pixel)
    while math.prod(block) * bytes_per_pixel > _BLOCK_BYTES[1]:
        halve_longest(block)
    return tuple(-(-length // tile) * tile for length, tile in zip(block, tile_shape(geometry), strict=True))


def cell_shape(shape: tuple[int, ...], chunks: tuple[int, ...], boxes: list[Box]) -> tuple[int, ...]:
    """What one task reads `boxes` from: a stored chunk or, if they touch many, the fewest worth a task."""
    cell = list(map(min, chunks, shape))
    spans = ([-(-b.stop // n) - b.start // n for b, n in zip(box, cell, strict=True)] for box in boxes)
    if sum(map(math.prod, spans)) > _FEW_TASKS:
        cell = _doubled(cell, shape, _CELL_PIXELS[0])
    while math.prod(cell) > _CELL_PIXELS[1]:
        halve_longest(cell)
    return tuple(cell)


def _doubled(block: list[int], shape: tuple[int, ...], pixels: int) -> list[int]:
    """Double the shortest side, for as long as the block stays within `pixels`."""
    while 2 * math.prod(block) <= pixels and tuple(block) != shape:
        axis = min((axis for axis in (2, 1, 0) if block[axis] < shape[axis]), key=block.__getitem__)
        block[axis] = min(2 * block[axis], shape[axis])
    return block


def working_boxes(plan: Plan, halo: tuple[int, ...], box: Box, channels: int) -> list[Box]:
    """Parts of `box` whose working arrays, halo included, stay within a fixed budget."""
    pixels = int(_WORKING_BYTES / (plan.method.memory * working_bytes(1, channels, plan.n_clusters)))
    return parts_within(box, halo, plan.geometry.shape, pixels)
