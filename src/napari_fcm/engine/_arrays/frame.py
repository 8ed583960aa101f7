"""One image, or one block of it, in the form that every kernel reads."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from .._compute.blocks import BLOCK, cut_blocks, run_blocks
from .._compute.threads import map_threads
from .geometry import Box, Geometry, Grid, Origin, bounding_box, slabs
from .intensity import Scale, measure_scale, spread_indices, usable_pixels
from .priors import log_priors

R = TypeVar("R")

ABSENT = np.zeros(0, np.float32)  # Stands for an optional array, so that a kernel needs one signature only.


class Field(Protocol):
    """A smooth function of position: a gain about ``Scale.zero``, or a background in scaled units."""

    @property
    def kind(self) -> str:
        """``"gain"`` or ``"background"``."""

    def on_grid(self, z: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Its (len(z), len(y), len(x)) float32 values at these pixel coordinates of the whole image."""


class Frame:
    """A (C, Z, Y, X) image, a block of one or a mosaic, as scaled intensities in the flat layout of `grid`.

    A mosaic, which stands in for an image too large to fit on whole, is a frame of equal tiles stacked along
    Z with gutters between them. It has one origin per tile, and `counts`: how many pixels each stands for.
    `inside` says which pixels are usable, None meaning all. `radius` is that of the widest window to come.
    Without a `scale`, the frame's own is measured.
    """

    data: np.ndarray  # (C, size) float32, about 0..1; 0 where not valid.
    valid: np.ndarray  # (size,) uint8: 1 inside the mask.
    origins: np.ndarray  # (tiles, 3): where each tile starts in the whole image.
    weights: np.ndarray  # (size,) float32: the counts; ABSENT means `valid`.
    log_priors = ABSENT  # (c, size) float32, if the user gave prior probabilities.

    def __init__(
        self,
        image: np.ndarray,
        inside: np.ndarray | None,
        geometry: Geometry,
        radius: int,
        scale: Scale | None = None,
        origins: Sequence[Sequence[int]] | Origin = (0, 0, 0),
        counts: np.ndarray | None = None,
    ) -> None:
        self.image, self.inside, self.origins = image, inside, np.asarray(origins).reshape(-1, 3)
        self.grid = grid = Grid(image.shape[1:], geometry, radius)
        self.valid, self.weights = grid.zeros(np.uint8), ABSENT
        grid.view(self.valid)[...] = 1 if inside is None else inside
        if counts is not None:
            self.weights = self.zeros()
            grid.view(self.weights)[...] = counts * grid.view(self.valid)
        self.rescale(scale or measure_scale(image, inside))

    @classmethod
    def cropped(
        cls,
        image: np.ndarray,
        mask: np.ndarray | None,
        geometry: Geometry,
        radius: int,
        scale: Scale | None = None,
        origin: Origin = (0, 0, 0),
    ) -> "Frame | None":
        """The smallest box around the usable pixels, or None if there are none."""
        inside = usable_pixels(image, mask)
        if inside is not None:
            if not inside.any():
                return None
            box = bounding_box(inside)
            image, inside, origin = image[:, *box], inside[box], np.add(origin, [b.start for b in box])
        return cls(image, inside, geometry, radius, scale, origin)

    def rescale(self, scale: Scale) -> None:
        """Write `data` anew, under `scale`."""
        self.scale, self.data = scale, self.zeros(len(self.image))
        view = self.grid.view(self.data)

        def fill(box: Box) -> None:
            scale.write(self.image[:, *box], view[:, *box])
            if self.inside is not None:
                np.copyto(view[:, *box], 0, where=~self.inside[box])

        map_threads(fill, slabs(self.grid.shape))

    def set_priors(self, read: Callable[[list[Box]], list[np.ndarray]]) -> None:
        """Fill `log_priors`. `read` gives the (c, Z, Y, X) priors in boxes of the whole image."""
        depth = self.grid.shape[0] // len(self.origins)
        size, whole = (depth, *self.grid.shape[1:]), self.grid.geometry.shape
        boxes = [
            tuple(slice(o, min(o + n, length)) for o, n, length in zip(origin, size, whole, strict=True))
            for origin in self.origins.tolist()
        ]
        pieces = read(boxes)
        self.log_priors = self.zeros(len(pieces[0]))
        for tile, piece in enumerate(pieces):
            _, z, y, x = piece.shape
            self.grid.view(self.log_priors)[:, tile * depth : tile * depth + z, :y, :x] = log_priors(piece)

    def inside_of(self, inside: np.ndarray, scale: Scale | None) -> "Frame":
        """The same frame with fewer usable pixels, under `scale` or else its own."""
        counts = self.grid.view(self.weights) if self.weights.size else None
        other = Frame(self.image, inside, self.grid.geometry, self.grid.radius, scale, self.origins, counts)
        other.log_priors = self.log_priors
        return other

    @property
    def box(self) -> Box:
        """Where it lies in the whole image."""
        return tuple(slice(o, o + n) for o, n in zip(self.origins[0].tolist(), self.grid.shape, strict=True))

    @property
    def quantum(self) -> float:
        """The scaled step between the values that the image could hold; 0 for floats."""
        return (self.image.dtype.kind != "f") / self.scale.span

    @functools.cached_property
    def pixels(self) -> int:
        """How many are valid."""
        return math.prod(self.grid.shape) if self.inside is None else int(np.count_nonzero(self.valid))

    @functools.cached_property
    def blocks(self) -> np.ndarray:
        """The blocks that hold a valid pixel."""
        blocks = cut_blocks(self.grid.start, self.grid.stop)
        if self.inside is None and self.grid.start < BLOCK // 2:  # No gutter can fill a block.
            return blocks
        used = np.maximum.reduceat(self.valid, blocks[:, 0]) > 0
        used[-1] = True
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
        return self.grid.zeros(np.float32, *leading)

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

    def typical(self, count: int) -> np.ndarray:
        """`count` flat indices in a mosaic, drawn by weight, so that they stand for the image as they are."""
        index, weights = self.sample(8 * count)
        totals = np.cumsum(weights, dtype=float)
        return index[np.searchsorted(totals, (np.arange(count) + 0.5) * (totals[-1] / count))]

    def distinct_values(self, enough: int) -> np.ndarray:
        """Up to `enough` different (n, C) values. Nearly every image shows them in a small sample."""
        start, length = self.blocks[len(self.blocks) // 2].tolist()
        few = slice(start, start + min(length, 8 * enough))
        columns = zip(*self.data[:, few].tolist(), strict=True)
        if len(seen := dict.fromkeys(itertools.compress(columns, self.valid[few].tolist()))) >= enough:
            return np.array(list(seen)[:enough], np.float32)
        found: list[np.ndarray] = []
        for where in (slice(start, start + length), slice(None)):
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

    def over_slabs(self, function: Callable[[slice, list[np.ndarray]], object]) -> None:
        """On all cores, call `function` with flat ranges and their Z, Y and X coordinates in the image.

        The ranges include the gutters between rows and planes.
        """
        grid = self.grid
        shape, (plane, row, _) = (grid.shape[0] // len(self.origins), *grid.padded[1:]), grid.strides.tolist()

        def run(job: tuple[int, Box]) -> None:
            tile, (z, y, x) = job
            start = grid.start + (tile * shape[0] + z.start) * plane + y.start * row + x.start
            origin = self.origins[tile].tolist()
            axes = [np.arange(b.start + o, b.stop + o) for b, o in zip((z, y, x), origin, strict=True)]
            function(slice(start, start + math.prod(map(len, axes))), axes)

        map_threads(run, list(itertools.product(range(len(self.origins)), slabs(shape))))

    def evaluate(self, field: Field) -> np.ndarray:
        """A field's (size,) values, which mean nothing in the gutters."""
        out = self.zeros()
        self.over_slabs(lambda flat, axes: np.copyto(out[flat], field.on_grid(*axes).ravel()))
        return out
