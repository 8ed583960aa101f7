"""Steps that rework a finished partition from its neighbourhoods, a stretch of pixels at a time."""

from abc import abstractmethod

import numpy as np

from .._arrays.frame import Frame
from .._arrays.geometry import Grid
from .._compute.blocks import BLOCK, clip_blocks
from .._compute.fastmath import f32
from .._compute.jit import kernel
from .._compute.threads import map_threads
from ..filters.boxsum import box_sum
from ..filters.median import median_network, write_medians
from .base import Fit
from .partition import Partition
from .pointwise import Pointwise
from .updates import write_labels


def stretch_length(grid: Grid, reach: int) -> int:
    """How many pixels to work on at once: few enough for the cache, yet many beside a halo of `reach`."""
    return max(2**16, min(8 * reach, (grid.stop - grid.start) // 8), 2 * reach)


class _Refined(Partition):
    """A partition computed from the memberships of another, within a window."""

    def __init__(self, frame: Frame, inner: Partition, radius: int) -> None:
        self.grid, self.valid, self.blocks, self.inner = frame.grid, frame.valid, frame.blocks, inner
        self.window = frame.grid.window(radius)
        self.labels = np.zeros_like(frame.valid)
        length, stop = stretch_length(self.grid, self.window.reach), self.grid.stop

        def label(start: int) -> None:
            self._compute(start, min(start + length, stop), labelling=True)

        map_threads(label, range(self.grid.start, stop, length))

    def memberships(self, start: int, stop: int) -> np.ndarray:
        first, last = max(start, self.grid.start), min(stop, self.grid.stop)
        u = self._compute(first, last, labelling=False)
        return u if (first, last) == (start, stop) else np.pad(u, ((0, 0), (first - start, stop - last)))

    def _compute(self, start: int, stop: int, *, labelling: bool) -> np.ndarray:
        reach = self.window.reach
        around = slice(start - reach, stop + reach)
        blocks = clip_blocks(self.blocks, start, stop) - (around.start, 0)
        u = np.ascontiguousarray(self.inner.memberships(around.start, around.stop))
        return self._refine(blocks, around, u, labelling)[:, reach : reach + stop - start]

    @abstractmethod
    def _refine(self, blocks: np.ndarray, around: slice, u: np.ndarray, labelling: bool) -> np.ndarray:
        """Write the labels of `blocks`, or else return their memberships. All is relative to `around`."""


class Corrected(_Refined):
    """Zhu & Wang's correction: a pixel beside another label takes the neighbouring label of greatest mean u².

    A pixel whose label changes takes those means, normalised, as its memberships, so the two always agree.
    """

    def _refine(self, blocks: np.ndarray, around: slice, u: np.ndarray, labelling: bool) -> np.ndarray:
        old, near = self.inner.labels[around], self.grid.window(1).with_centre
        scores = _scores(blocks, u, old, near, self.grid.strides, self.window.radii, self.window.reach)
        if labelling:
            _label_greatest(blocks, scores, self.valid[around], self.labels[around])
            return scores
        changed = np.flatnonzero(self.labels[around] != old)
        changed = changed[(changed >= self.window.reach) & (changed < len(old) - self.window.reach)]
        u = u if u.base is None else u.copy()
        u[:, changed] = scores[:, changed] / np.maximum(scores[:, changed].sum(axis=0), f32(1e-30))
        return u


class _MedianPartition(_Refined):
    def _refine(self, blocks: np.ndarray, around: slice, u: np.ndarray, labelling: bool) -> np.ndarray:
        offsets, valid, medians = self.window.with_centre, self.valid[around], np.zeros_like(u)
        write_medians(blocks, u, valid, offsets, median_network(len(offsets)), medians)
        medians += f32(1e-6) * u  # Where no class holds half the window, every median can be 0.
        if labelling:
            _label_greatest(blocks, medians, valid, self.labels[around])
        else:
            medians /= np.maximum(medians.sum(axis=0), f32(1e-30))
        return medians


class PriorWeighted(_Refined):
    """Bayes' rule: memberships times the frame's prior probabilities, renormalised."""

    def __init__(self, frame: Frame, inner: Partition) -> None:
        self.log_priors = frame.log_priors
        super().__init__(frame, inner, 0)

    def _refine(self, blocks: np.ndarray, around: slice, u: np.ndarray, labelling: bool) -> np.ndarray:
        weighted = u * np.exp(self.log_priors[: len(u), around])
        if labelling:
            _label_greatest(blocks, weighted, self.valid[around], self.labels[around])
        return weighted / np.maximum(weighted.sum(axis=0), f32(1e-30))


class MedianFiltered(Pointwise):
    """FCM on a histogram, with the membership maps then median-filtered and renormalised."""

    def __init__(self, frame: Frame, features: np.ndarray, *, m: float, radius: int) -> None:
        super().__init__(frame, features, m=m, on_histogram=True)
        self.radius = radius

    def apply(self, fit: Fit) -> Partition:
        return _MedianPartition(self.frame, super().apply(fit), self.radius)


@kernel
def _scores(
    blocks: np.ndarray,
    u: np.ndarray,
    labels: np.ndarray,
    near: np.ndarray,
    strides: np.ndarray,
    radii: np.ndarray,
    reach: int,
) -> np.ndarray:
    """Each class's Σu² over the window, or 0 where its label is not among the `near` pixels."""
    size = u.shape[1]
    scores, squares, scratch = np.empty((len(u), size), f32), np.empty(size, f32), np.empty(size, f32)
    present = np.empty(BLOCK, np.uint8)
    for k in range(len(u)):
        row, label = u[k], np.uint8(k + 1)
        for i in range(size):
            squares[i] = row[i] * row[i]
        box_sum(squares, reach, size - reach, strides, radii, scratch, scores[k])
        for b in range(len(blocks)):
            start, n = blocks[b, 0], blocks[b, 1]
            for i in range(n):
                present[i] = 0
            for offset in near:
                neighbour = labels[start + offset : start + offset + n]
                for i in range(n):
                    present[i] |= np.uint8(neighbour[i] == label)
            score = scores[k, start : start + n]
            for i in range(n):
                score[i] *= f32(present[i])
    return scores


@kernel
def _label_greatest(blocks: np.ndarray, scores: np.ndarray, valid: np.ndarray, labels: np.ndarray) -> None:
    cost = np.empty((len(scores), BLOCK), f32)
    for b in range(len(blocks)):
        start, n = blocks[b, 0], blocks[b, 1]
        for k in range(len(scores)):
            row, score = cost[k], scores[k, start : start + n]
            for i in range(n):
                row[i] = -score[i]
        write_labels(cost, start, n, valid, labels)
