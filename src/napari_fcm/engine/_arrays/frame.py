"""One image, or one block of it, in the form that every kernel reads."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from .._compute.blocks import BLOCK, cut_blocks, run_blocks
from .._compute.threads import map_threads
from ..model import Field
from .geometry import Box, Geometry, Grid, slabs
from .intensity import Scale, spread_indices

R = TypeVar("R")

ABSENT = np.zeros(0, np.float32)  # Stands for an optional array, so that a kernel needs one signature only.


@dataclass
class Frame:
    """Scaled intensities in the flat layout of `grid`.

    A mosaic, which stands in for an image too large to fit on whole, is a frame of equal tiles stacked along
    Z with gutters between them. It has one origin per tile, and weights.
    """

    grid: Grid
    scale: Scale
    data: np.ndarray  # (C, size) float32, about 0..1; 0 where not valid.
    valid: np.ndarray  # (size,) uint8: 1 inside the mask.
    origins: np.ndarray  # (tiles, 3): where each tile starts in the whole image.
    weights: np.ndarray  # (size,) float32: how many pixels each stands for in a fit; ABSENT means `valid`.

    @classmethod
    def build(
        cls,
        image: np.ndarray,
        valid: np.ndarray | None,
        scale: Scale,
        geometry: Geometry,
        radius: int,
        origins: Any = (0, 0, 0),
        weights: np.ndarray | None = None,
    ) -> "Frame":
        """Lay out a (C, Z, Y, X) image, for windows up to `radius`."""
        grid = Grid(image.shape[1:], geometry, radius)
        data, inside = grid.blank(np.float32, len(image)), grid.blank(np.uint8)
        data_view, inside_view = grid.view(data), grid.view(inside)

        def fill(box: Box) -> None:
            out = data_view[:, *box]
            scale.write(image[:, *box], out)
            inside_view[box] = 1 if valid is None else valid[box]
            if valid is not None:
                np.copyto(out, 0, where=~valid[box])

        map_threads(fill, slabs(grid.shape))
        flat_weights = ABSENT
        if weights is not None:
            flat_weights = np.zeros(grid.size, np.float32)
            grid.view(flat_weights)[...] = weights * inside_view
        return cls(grid, scale, data, inside, np.reshape(origins, (-1, 3)), flat_weights)

    @functools.cached_property
    def blocks(self) -> np.ndarray:
        """The blocks that hold a valid pixel."""
        blocks = cut_blocks(self.grid.start, self.grid.stop)
        # Most blocks show a valid pixel at once, so only the others are searched.
        used = self.valid[blocks[:, 0] + blocks[:, 1] // 2] > 0
        used[-1] = True
        whole = self.valid[self.grid.start : blocks[-1, 0]].view(np.uint64).reshape(-1, BLOCK // 8)
        doubtful = np.flatnonzero(~used[:-1])
        used[doubtful] = whole[doubtful].any(axis=1)
        return blocks[used]

    @functools.cached_property
    def rows(self) -> np.ndarray:
        """One block for each row along X that holds a valid pixel."""
        z, y = np.nonzero(self.grid.view(self.valid).max(axis=2))
        starts = self.grid.start + z * self.grid.strides[0] + y * self.grid.strides[1]
        return np.column_stack([starts, np.full_like(starts, self.grid.shape[2])])

    def run(self, kernel: Callable[..., R], *arguments: Any) -> list[R]:
        """Call ``kernel(blocks, *arguments)`` over the frame on all cores."""
        return run_blocks(kernel, self.blocks, *arguments)

    def zeros(self, *leading: int) -> np.ndarray:
        """A float32 array of shape (*leading, size)."""
        return np.zeros((*leading, self.grid.size), np.float32)

    def sample(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Flat indices of about `count` evenly spread valid pixels, or all of fewer, and their weights."""
        present = self.weights if self.weights.size else self.valid
        covered = len(self.blocks) * BLOCK
        wanted = count * covered // max(int(np.count_nonzero(present)), 1)
        block, within = np.divmod(spread_indices(covered, wanted), BLOCK)
        index = self.blocks[block, 0] + within
        index = index[index < self.grid.stop]
        index = index[present[index] > 0]
        return index, present[index].astype(np.float32)

    def distinct_values(self, enough: int) -> np.ndarray:
        """Up to `enough` different (n, C) values. Nearly every image shows them in a small sample."""
        middle = self.blocks[len(self.blocks) // 2]
        found: list[np.ndarray] = []
        for where in (slice(middle[0], middle.sum()), slice(None)):
            data, unseen = self.data[:, where], self.valid[where] > 0
            for value in found:
                unseen &= (data != value[:, None]).any(axis=0)
            while len(found) < enough and unseen[first := unseen.argmax()]:
                found.append(data[:, first])
                unseen &= (data != found[-1][:, None]).any(axis=0)
            if len(found) == enough:
                break
        return np.array(found)

    def positions(self, index: np.ndarray) -> np.ndarray:
        """The (3, n) pixel coordinates in the whole image of flat indices."""
        coordinates = self.grid.coordinates(index)
        tile, coordinates[0] = np.divmod(coordinates[0], self.grid.shape[0] // len(self.origins))
        return coordinates + self.origins[tile].T

    def evaluate(self, field: Field) -> np.ndarray:
        """A field's (size,) values; 0 in the gutters."""
        out = self.zeros()
        tiles = self.grid.view(out)
        depth = self.grid.shape[0] // len(self.origins)

        def fill(job: tuple[int, Box]) -> None:
            tile, box = job
            axes = (np.arange(b.start, b.stop) + o for b, o in zip(box, self.origins[tile], strict=True))
            tiles[tile * depth :][box] = field.on_grid(*axes)

        boxes = slabs((depth, *self.grid.shape[1:]))
        map_threads(fill, [(tile, box) for tile in range(len(self.origins)) for box in boxes])
        return out
