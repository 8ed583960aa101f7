"""Applies what was learned to a block of an image, in memory that does not depend on the image's size."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from .._arrays.geometry import Box, grow, parts_within, relative, tile_boxes
from .._arrays.intensity import Fill, usable_pixels
from .._arrays.priors import log_priors
from .._compute.fastmath import f32
from .._compute.progress import stage
from .._compute.threads import map_threads
from .._run.mosaic import Piece
from ..features.bank import Bank
from ..features.pyramid import Pyramid
from ..features.separable import blur, blur_radius
from ..filters.hot_pixels import without_hot_pixels
from .classifier import Classifier
from .local_statistics import Scaling
from .training import softmax
from .voting import voters, votes

# The Potts prior: one mean-field sweep, in which neighbours within about a pixel add this much evidence.
_NEIGHBOUR_WEIGHT, _NEIGHBOURS = 2.0, 0.8
_WORKING_BYTES = 300 * 2**20  # For a block of a plane. A volume, which is mostly halo, gets twice as much.
_TILE = 2**14  # Pixels whose features exist at a time, on each thread.


@dataclass(frozen=True, eq=False)
class Extractor:
    """How one frame is turned into features. It depends on no model, so its pyramids can be kept."""

    shape: tuple[int, ...]
    bank: Bank
    scaling: Scaling  # The frame's own, which keeps an offset or a huge range out of float32.
    usual: np.ndarray  # Its `usual_range`.
    fill: Fill = None  # It counts as outside the mask.

    @property
    def sigmas(self) -> list[float]:
        return [_NEIGHBOURS / step for step in self.bank.steps]

    @property
    def margin(self) -> tuple[int, ...]:
        """How far away the neighbours are that pull on a pixel's class."""
        farthest = voters(self.bank.steps).max(axis=0, initial=0).tolist()
        return tuple(map(max, farthest, map(blur_radius, self.sigmas)))

    @property
    def halo(self) -> tuple[int, ...]:
        """The most by which `around` grows a box. One pixel of it is for finding hot pixels."""
        return tuple(map(sum, zip(self.bank.halo, self.margin, self.bank.grid, strict=True)))

    def around(self, box: Box) -> Box:
        """The pixels on which the labels of `box` depend, from a corner that lies on the pyramid's grid."""
        outer = grow(box, self.halo, self.shape)[0]
        return tuple(slice(-(-o.start // n) * n, o.stop) for o, n in zip(outer, self.bank.grid, strict=True))

    def parts(self, box: Box, classes: int) -> list[Box]:
        """Parts of `box` that are small enough to work on."""
        pixels = _WORKING_BYTES * (self.bank.ndim - 1) // (32 * len(self.scaling.gain) + 8 * classes)
        return parts_within(box, self.halo, self.shape, pixels)

    @property
    def blocks(self) -> list[Box]:
        """The parts in which a fit reads the frame."""
        return self.parts(tuple(slice(0, length) for length in self.shape), 2)

    def pyramid(self, image: np.ndarray, mask: np.ndarray | None) -> Pyramid:
        """Of a block that `around` gave."""
        return Pyramid(self.bank, *self.scaled(image, mask))

    def scaled(self, image: np.ndarray, mask: np.ndarray | None) -> Piece:
        """A block in the frame's own scaling, without hot pixels, and which of its pixels are usable."""
        inside, data = usable_pixels(image, mask, self.fill), np.empty(image.shape, f32)
        image = without_hot_pixels(image, inside, self.usual)
        real = f32 if np.can_cast(image.dtype, f32) and min(self.scaling.gain) > 1e-30 else np.float64
        with np.errstate(all="ignore"):  # Whatever lies outside the mask.
            for channel, gain, offset, out in zip(image, *self.scaling, data, strict=True):
                values = np.subtract(channel, real(-offset / gain), dtype=real)
                values *= real(gain)
                np.clip(values, -1e6, 1e6, out=out, casting="same_kind")
        if inside is not None:
            np.copyto(data, 0, where=~inside)
        return data, inside

    def conversion(self, scaling: Scaling) -> tuple[np.ndarray, np.ndarray]:
        """The gain and offset of each feature, from the pyramid's units to those that `scaling` leads to."""
        gain = scaling.gain / self.scaling.gain
        offset = scaling.offset - gain * self.scaling.offset
        intensity = [feature.is_intensity for feature in self.bank.features]
        return np.repeat(gain, len(intensity)), np.outer(offset, intensity).ravel()


class FurtherEvidence(Protocol):
    """Evidence from other features than the pyramid's."""

    @property
    def halo(self) -> tuple[int, ...]:
        """How far beyond a box it reads."""

    def within(self, box: Box, read: Callable[[Box], Piece]) -> Callable[[Box, np.ndarray], None]:
        """A function that adds the evidence of a part of `box` to an array. `read` gives scaled pixels."""


@dataclass(frozen=True, eq=False)
class TaughtLabeller:
    """All that is needed to label any block of one frame: small, and picklable."""

    extractor: Extractor
    classifier: Classifier
    scaling: Scaling  # From the image to the model.
    further: FurtherEvidence | None = None

    @property
    def halo(self) -> tuple[int, ...]:
        """How far beyond a box `write` reads."""
        if not self.further:
            return self.extractor.halo
        along = zip(self.extractor.halo, self.further.halo, self.extractor.margin, strict=True)
        return tuple(max(own, further + margin) for own, further, margin in along)

    def write(
        self,
        box: Box,
        read: Callable[[Box], Piece],
        pyramid: Callable[[Box], tuple[Pyramid, Box]],
        priors: Callable[[Box], np.ndarray] | None,
        labels: np.ndarray | None,
        memberships: np.ndarray | None,
    ) -> None:
        """Fill `labels` (1..c) and (c, Z, Y, X) `memberships`, which have the shape of `box`.

        `read` gives the image and the mask in a box. ``pyramid(part)`` gives a pyramid that serves a part,
        and where it lies. `priors` gives log priors.
        """
        parts = self.extractor.parts(box, len(self.classifier.coefficients))
        margin = self.extractor.margin
        add_further, done = None, 0.0
        if self.further:
            with stage(0, done := 0.9):
                whole = grow(box, margin, self.extractor.shape)[0]
                add_further = self.further.within(whole, lambda part: self.extractor.scaled(*read(part)))
        marks = np.linspace(done, 1, len(parts) + 1).tolist()
        for number, part in enumerate(parts):
            with stage(marks[number], marks[number + 1]):
                wider, core = grow(part, margin, self.extractor.shape)
                evidence, piece = self._evidence(*pyramid(part), wider)
                if add_further:
                    add_further(wider, evidence)
                if priors:
                    evidence += priors(wider)
                place: Any = (..., *relative(part, box))
                outputs = (
                    None if labels is None else labels[place],
                    None if memberships is None else memberships[place],
                )
                write_tile = functools.partial(self._write_tile, evidence, piece, core, *outputs)
                map_threads(write_tile, _tiles(core, 8 * _TILE))

    def _evidence(self, pyramid: Pyramid, held: Box, box: Box) -> tuple[np.ndarray, Piece]:
        """The (c, Z, Y, X) evidence in `box`, with its pixels and which of them are usable."""
        evidence_of, box = (
            self.classifier.bound(*self.extractor.conversion(self.scaling)),
            relative(box, held),
        )
        out = np.zeros((len(self.classifier.coefficients), *(part.stop - part.start for part in box)), f32)

        def fill(tile: Box) -> None:
            if pyramid.inside is None or pyramid.inside[tile].any():
                features, target = pyramid.in_box(tile), out[:, *relative(tile, box)]
                target[...] = evidence_of(features.reshape(-1, features.shape[2])).reshape(target.shape)

        map_threads(fill, _tiles(box, max(_TILE // len(pyramid.image), 2**11)))
        return out, (pyramid.image[:, *box], None if pyramid.inside is None else pyramid.inside[box])

    def _write_tile(
        self,
        evidence: np.ndarray,
        piece: Piece,
        core: Box,
        labels: np.ndarray | None,
        memberships: np.ndarray | None,
        tile: Box,
    ) -> None:
        """Add the neighbours' evidence to one tile of `core`, and write it out."""
        image, inside = piece
        outer, inner = grow(tile, self.extractor.margin, evidence.shape[1:])
        u = softmax(evidence[:, *outer])
        if inside is not None:
            u *= inside[outer]
        total = evidence[:, *tile] + f32(_NEIGHBOUR_WEIGHT) * blur(u, self.extractor.sigmas)[:, *inner]
        if weight := self.classifier.voting.item():
            near = image[:, *outer], None if inside is None else inside[outer]
            total += f32(weight) * votes(u, *near, self.extractor.bank.steps, inner)
        place, usable = relative(tile, core), np.uint8(1) if inside is None else inside[tile]
        if memberships is not None:
            np.multiply(softmax(total), usable, out=memberships[:, *place])
        if labels is not None:
            np.multiply(greatest(total), usable, out=labels[place])


def greatest(scores: np.ndarray) -> np.ndarray:
    """``1 + scores.argmax(axis=0)`` as uint8, which NumPy takes ten times as long over."""
    best, labels = scores[0], np.ones(scores.shape[1:], np.uint8)
    for number, score in enumerate(scores[1:], 2):
        labels = np.maximum(labels, (score > best) * np.uint8(number))
        best = np.maximum(best, score)
    return labels


def _tiles(box: Box, pixels: int) -> list[Box]:
    """Tiles of `box`: rows long enough to vectorise, and otherwise compact, to share coarse pixels."""
    depth, height, width = (part.stop - part.start for part in box)
    width = -(-width // -(-width // max(256, pixels // (depth * height))))
    depth = min(depth, max(math.isqrt(pixels // width), pixels // (width * height)))
    tiles = tile_boxes(
        tuple(p.stop - p.start for p in box), (depth, max(1, pixels // (width * depth)), width)
    )
    return [relative(tile, tuple(slice(-part.start, None) for part in box)) for tile in tiles]


def taught_block(
    image: np.ndarray,
    mask: np.ndarray | None,
    box: Box,
    read: Box,
    leading: int,
    labeller: TaughtLabeller | None,
    classes: int | None,
    priors: np.ndarray | None = None,
) -> np.ndarray:
    """A task for dask: the labels of `box` or, given the number of `classes`, its memberships."""
    shape = tuple(part.stop - part.start for part in box)
    out: np.ndarray = np.zeros((classes, *shape), f32) if classes else np.zeros(shape, np.uint8)
    if labeller:
        extractor = labeller.extractor

        def piece(part: Box) -> Piece:
            within = relative(part, read)
            return image[:, *within], None if mask is None else mask[within]

        def pyramid(part: Box) -> tuple[Pyramid, Box]:
            outer = extractor.around(part)
            return extractor.pyramid(*piece(outer)), outer

        given = None if priors is None else lambda part: log_priors(priors[:, *relative(part, read)])
        labeller.write(box, piece, pyramid, given, None if classes else out, out if classes else None)
    return out.reshape(out.shape[:-3] + (1,) * leading + shape)
