"""A result beside one reference: which labels match, and the scores that follow."""

from typing import Any

import numpy as np

from ..._arrays.inputs import inside_mask, is_lazy, is_masked
from ..._arrays.named import aligned, described
from ..._arrays.slabs import Index, as_array, labels_layout, map_slabs, whole_numbers
from ...parameters import Parameter
from ...types import Array, ArrayLike, Labels, Mask
from .contingency import Contingency

IGNORE = Parameter(
    "ignore", int, None, "Leave out the pixels where the reference has this value, as 0 outside a brain."
)


class Comparison:
    """The matched contingency table of `labels` against `truth`.

    Attributes
    ----------
    table : Contingency
        Of the pixels that are scored.
    matched : ndarray of bool
        For each cell, whether its pixels are right.
    """

    def __init__(self, labels: Labels, truth: Labels, mask: Mask = None, ignore: int | None = None) -> None:
        table = Contingency.of(labels, truth, mask)
        if not table.count.size:
            raise ValueError("the mask is empty, so there is nothing to compare")
        self.ignore, self.table = ignore, table.without(ignore)
        if not self.table.count.size:
            raise ValueError(f"truth is {ignore} everywhere, so ignore={ignore} leaves nothing to compare")
        self.matched = self.table.best_matching()

    def scores(self) -> dict[str, Any]:
        """Every score that follows from the table."""
        table = self.table
        n = int(table.count.sum())
        rows, columns, right = table.row[self.matched], table.column[self.matched], table.count[self.matched]
        overlap = np.zeros(table.shape[0])
        found = np.zeros(table.shape[0])
        matches = np.full(table.shape[0], -1)
        overlap[rows], found[rows], matches[rows] = right, table.column_sums[columns], table.labels[columns]
        sizes = found + table.row_sums
        unlabelled = (table.labels[table.column] == 0) & (table.truth[table.row] != 0)
        return {
            "accuracy": int(right.sum()) / n,
            **self._pair_scores(n),
            "dice": 2 * overlap / sizes,
            "jaccard": overlap / (sizes - overlap),
            "sensitivity": overlap / table.row_sums,
            "classes": table.truth,
            "matches": matches,
            "confusion": table.matrix(),
            "confusion_rows": table.truth,
            "confusion_columns": table.labels,
            "pixels": n,
            "unlabelled": int(table.count[unlabelled].sum()),
        }

    def _pair_scores(self, n: int) -> dict[str, float]:
        table = self.table
        both, in_labels, in_truth = map(_pairs, (table.count, table.column_sums, table.row_sums))
        total = n * (n - 1) // 2
        excess = 2 * (both * total - in_labels * in_truth)
        room = (in_labels + in_truth) * total - 2 * in_labels * in_truth
        wrong = in_labels + in_truth - 2 * both
        return {"ari": excess / room if room else 1.0, "pri": (total - wrong) / total if total else 1.0}

    def wrong(self, labels: np.ndarray, truth: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """Which pixels of a piece of the arrays count against the accuracy."""
        table = self.table
        found, expected = (
            whole_numbers(array if mask is None else np.where(inside_mask(mask), array, 0))
            for array in (labels, truth)
        )
        # Cells are sorted by row, so the matched classes are too.
        classes, partners = table.truth[table.row[self.matched]], table.labels[table.column[self.matched]]
        at = np.searchsorted(classes, expected).clip(max=len(classes) - 1)
        differs = (classes[at] != expected) | (partners[at] != found)
        if self.ignore is not None:
            differs &= expected != self.ignore
        differs = differs.reshape(labels.shape)
        return (differs if mask is None else differs & inside_mask(mask)).view(np.uint8)


def _pairs(sizes: np.ndarray) -> int:
    """The number of pairs within groups of these sizes, in Python's integers, which cannot overflow."""
    distinct, repeats = np.unique(sizes, return_counts=True)
    return sum(k * n * (n - 1) // 2 for n, k in zip(distinct.tolist(), repeats.tolist(), strict=True))


def is_segmentation(result: ArrayLike) -> bool:
    """Whether `result` came from `segment`, found without importing the solvers."""
    return hasattr(result, "labels") and hasattr(result, "centers")


def like_labels(array: ArrayLike, labels: Labels, name: str) -> Labels:
    """View `array` in the labels' shape, from which it may differ by length-1 axes."""
    if name == "truth" and is_masked(array):
        raise ValueError(
            "truth is a masked array: give truth.filled(0), and mask= if pixels are to be left out"
        )
    array = as_array(array.labels if is_segmentation(array) else array, name)
    if [n for n in array.shape if n != 1] != [n for n in labels.shape if n != 1]:
        raise ValueError(f"{name} has shape {array.shape}, but the labels have shape {labels.shape}")
    return array.reshape(labels.shape)


def full_mask(mask: ArrayLike, labels: Labels, axes: str | None) -> Mask:
    """View a mask, of the labels' shape or of one frame's, in the labels' shape."""
    if mask is None:
        return None
    mask = as_array(mask, "mask")
    if axes is None or mask.shape == labels.shape:
        return like_labels(mask, labels, "mask")
    layout = labels_layout(labels, None, axes)
    return layout.restore(layout.mask_frames(mask))


def disagreement(
    labels: ArrayLike,
    truth: ArrayLike,
    *,
    mask: ArrayLike = None,
    ignore: int | None = None,
    axes: str | None = None,
) -> Array:
    """Mark the pixels on which two labellings differ, after the best one-to-one matching of their labels.

    These are exactly the pixels that `evaluate` counts as wrong.

    Parameters
    ----------
    labels, truth : array or Segmentation
        Of one shape. If either is lazy, so is the result.
    mask : array, optional
        Compare only where it is not 0.
    ignore : int, optional
        Leave out the pixels where `truth` has this value.
    axes : str, optional
        Needed only to apply one frame's mask to a series.

    Returns
    -------
    array of uint8
        1 where they differ, else 0.

    Examples
    --------
    >>> disagreement([[2, 2, 1, 1, 1]], [[1, 1, 1, 2, 2]]).tolist()
    [[0, 0, 1, 0, 0]]
    """
    leader = labels
    if is_segmentation(labels):
        leader, labels, axes = getattr(labels, "_named", None), labels.labels, axes or labels.axes
    axes = described(labels, axes, spacing=())[0]
    truth, mask = aligned(truth, leader, "truth"), aligned(mask, leader, "mask")
    labels = as_array(labels, "labels")
    arrays = [labels, like_labels(truth, labels, "truth"), full_mask(mask, labels, axes)]
    comparison = Comparison(arrays[0], arrays[1], arrays[2], IGNORE.check(ignore))
    if any(map(is_lazy, arrays)):
        import dask.array as da

        chunks = next(filter(is_lazy, arrays)).chunks
        lazy = [da.asarray(array).rechunk(chunks) for array in arrays if array is not None]
        return da.map_blocks(comparison.wrong, *lazy, meta=np.empty((0,) * labels.ndim, np.uint8))
    differs = np.empty(labels.shape, np.uint8)

    def fill(index: Index, *pieces: Array) -> None:
        differs[index] = comparison.wrong(*pieces)

    list(map_slabs(fill, *arrays))
    return differs
