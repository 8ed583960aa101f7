"""A block of an image at every scale, from which the features of any of its pixels are quickly read."""

from typing import Any

import numpy as np

from .._compute.fastmath import f32
from .bank import ENVELOPE_SIGMA, FIRST_ENVELOPE, TEXTURES, Bank, Level
from .derivatives import DERIVED, write_level
from .separable import blur, maximum, minimum

_NOWHERE = f32(1e30)  # What a pixel outside the mask holds for a minimum; negated for a maximum.


class Pyramid:
    """Holds about seven floats for each pixel and channel, however many features there are.

    `image` is (C, Z, Y, X) float32, and 0 outside `inside`. Pixels outside influence nothing: each average is
    over the pixels inside (normalised convolution), and each extreme too.
    """

    def __init__(self, bank: Bank, image: np.ndarray, inside: np.ndarray | None) -> None:
        self.bank, self.image, self.inside = bank, image, inside
        self._levels: list[tuple[np.ndarray, np.ndarray]] = []
        rim = [(0, 0), *((1, 1) if scale else (0, 0) for scale in bank.levels[0].scales)]
        weight = None if inside is None else inside.astype(f32)
        total, smooth, details = image, image, dict[int, np.ndarray]()
        for number, level in enumerate(bank.levels):
            kept: Any = (..., *(slice(None, None, stride) for stride in level.strides))
            finer = smooth[kept]
            total = blur(total, level.sigmas, level.strides)
            details = {k: blur(detail, level.sigmas, level.strides) for k, detail in details.items()}
            if weight is not None and inside is not None:
                weight, inside = blur(weight, level.sigmas, level.strides), inside[kept]
            smooth = _mean(total, weight)
            extras = [_mean(details[k], weight) for k in TEXTURES.get(number, ())]
            if number == FIRST_ENVELOPE - 1:
                least, most = (
                    smooth if inside is None else np.where(inside, smooth, s * _NOWHERE) for s in (1, -1)
                )
            elif number >= FIRST_ENVELOPE:
                pooled = [stride - 1 for stride in level.strides]
                least, most = minimum(least, pooled, level.strides), maximum(most, pooled, level.strides)
                extras[:0] = _opening(least, smooth, level), -_opening(-most, -smooth, level)
            wanted = {k for later in range(number + 1, len(bank.levels)) for k in TEXTURES.get(later, ())}
            details = {k: detail for k, detail in details.items() if k in wanted}
            if number in wanted:
                details[number] = detail = finer - smooth
                np.abs(detail, out=detail)
                if inside is not None:
                    detail *= inside
            stacked = np.stack(extras, 1) if extras else np.empty((len(image), 0, *smooth.shape[1:]), f32)
            self._levels.append((np.pad(smooth, rim, "edge"), stacked))

    def in_box(self, box: tuple[slice, ...]) -> np.ndarray:
        """The (C, features, pixels) features of a box."""
        boxes = np.array([[[part.start for part in box], [part.stop - part.start for part in box]]])
        return self._features(boxes, self.image[:, *box].reshape(len(self.image), -1))

    def at(self, points: np.ndarray) -> np.ndarray:
        """The (C, features, n) features at (3, n) pixels."""
        boxes = np.ones((points.shape[1], 2, 3), np.int64)
        boxes[:, 0] = points.T
        return self._features(boxes, self.image[:, *points])

    def _features(self, boxes: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        out = np.empty((len(pixels), len(self.bank.features), pixels.shape[1]), f32)
        out[:, 0], row = pixels, 1
        for level, (padded, extras) in zip(self.bank.levels, self._levels, strict=True):
            rows = slice(row, row + len(DERIVED) + extras.shape[1])
            scales, shifts, row = np.array(level.scales, f32), np.array(level.shifts), rows.stop
            for channel in range(len(out)):
                write_level(padded[channel], extras[channel], scales, shifts, boxes, out[channel, rows])
        centre, contrasts = self.bank.contrasts
        for row in contrasts:
            np.subtract(out[:, centre], out[:, row], out=out[:, row])
        return out


def _mean(total: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    return total if weight is None else total / np.maximum(weight, f32(1e-12))


def _opening(least: np.ndarray, smooth: np.ndarray, level: Level) -> np.ndarray:
    """The floor under bright things that are smaller than the level's box, or `smooth` far from any pixel."""
    eroded = minimum(least, level.radii)
    opened = maximum(np.where(eroded < _NOWHERE, eroded, -_NOWHERE), level.radii)
    opened = np.where(opened > -_NOWHERE, opened, smooth)
    return blur(opened, [ENVELOPE_SIGMA * (radius > 0) for radius in level.radii])
