"""A constant that was filled in around the subject, as by skull stripping: a class that is really a mask."""

from dataclasses import dataclass

import numpy as np

from ..._arrays.frame import Frame
from ..base import Fit
from ..partition import Partition

_LEAST_SHARE = 0.05
_SOLID = 0.8  # The share of its pixels with no other value beside them. Clipped noise is far more scattered.
_ABRUPT = 0.1  # The step at its edge, over the subject's median. A blurred object fades out instead.


@dataclass(frozen=True)
class Filled:
    """The fill's (C,) value, and the fit of everything else."""

    value: np.ndarray
    subject: Fit


def find_fill(frame: Frame) -> np.ndarray | None:
    """The darkest (C,) value, if it covers solid areas that end abruptly."""
    value = frame.scale.to_unit(frame.scale.low).astype(np.float32)
    index, weights = frame.sample(2**13)
    heights = _height(frame.data[:, index], value)
    filled = heights == 0
    if np.average(filled, weights=weights) < _LEAST_SHARE or filled.all():
        return None
    around = index[filled] + frame.grid.window(1).offsets[:, None]
    beside = _height(frame.data[:, around], value) * frame.valid[around]
    if not beside.any() or np.average(~beside.any(axis=0), weights=weights[filled]) < _SOLID:
        return None
    return value if np.median(beside[beside > 0]) > _ABRUPT * np.median(heights[~filled]) else None


def _height(values: np.ndarray, fill: np.ndarray) -> np.ndarray:
    """How far (C, ...) values lie above the fill; exactly 0 within rounding."""
    height = sum(np.abs(channel - level) for channel, level in zip(values, fill, strict=True))
    return np.where(height < 1e-6, np.float32(0), height)


def without_fill(frame: Frame, value: np.ndarray) -> Frame:
    """The frame with the fill outside its mask."""
    return frame.within(_height(frame.data, value) > 0)


class FilledPartition(Partition):
    """The fill as the first class, before the `count` classes of the `subject`, if it has any pixel."""

    def __init__(self, frame: Frame, subject: Partition | None, count: int) -> None:
        self.subject, self.count = subject, count
        self.labels = frame.valid + subject.labels if subject else frame.valid

    def memberships(self, start: int, stop: int) -> np.ndarray:
        u = np.zeros((1 + self.count, stop - start), np.float32)
        u[0] = self.labels[start:stop] == 1
        if self.subject:
            u[1:] = self.subject.memberships(start, stop)
        return u
