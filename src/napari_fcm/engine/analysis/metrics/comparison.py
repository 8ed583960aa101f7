"""A result beside one reference: what 0 means in each, which labels match, and the scores that follow."""

from typing import Any

import numpy as np

from ..._arrays.inputs import inside_mask, is_lazy
from ..._arrays.slabs import Index, as_array, labels_layout, map_slabs, whole_numbers
from .table import Table


class Comparison:
    """The matched contingency table of `labels` against `truth`. `evaluate` states the rules for 0.

    `segmented` says that the labels come from `segment`, whose 0 always means "outside".

    Attributes
    ----------
    table : Table
        Of the pixels that are scored.
    unlabelled : ndarray of bool
        For each column, whether it is a 0 that means "no label".
    is_class : ndarray of bool
        For each row, whether it is a class, not a 0 that means "outside".
    matched : ndarray of bool
        For each cell, whether its pixels are right.
    masked : bool
        Whether the pixels left out lie outside a mask, so that their outline is no boundary. Otherwise they
        are the background of two sets of objects.
    """

    def __init__(self, labels: Any, truth: Any, mask: Any = None, segmented: bool = False) -> None:
        table = Table.of(labels, truth, mask)
        if not table.count.size:
            raise ValueError("the mask is empty, so there is nothing to compare")
        cells = table.labels[table.column], table.truth[table.row]
        n_labels, n_truth = np.count_nonzero(table.labels), np.count_nonzero(table.truth)
        zeros, shared = (table.count[(cells[0] == 0) & also].sum() for also in (True, cells[1] == 0))
        binary = labels.dtype == bool or (n_labels == 1 and len(table.truth) <= 2)
        if 2 * shared > zeros:
            zero_is_label = (binary and not segmented) or (mask is not None and n_labels > 0)
        else:
            from_zero = n_labels > 0 and np.array_equal(table.labels, np.arange(len(table.truth)))
            zero_is_label = (binary or from_zero) and not segmented
        # Both have the classes 1..c and the result has nothing else, so the truth's 0 cannot be a class.
        self._skips_truth_zero = bool(
            mask is None and n_truth > 1 and np.array_equal(table.truth, np.append(0, table.labels))
        )
        self._skips_shared_zero = bool(mask is None and shared and not zero_is_label)
        scored = self.scored(*cells)
        if not scored.any():
            raise ValueError("labels and truth are 0 everywhere, so there is nothing to compare")
        self.table = table = table.select(scored)
        self.unlabelled = (table.labels == 0) & (not zero_is_label)
        zero_is_class = not self._skips_shared_zero or n_truth <= 1 or n_labels == n_truth + 1
        self.is_class = (table.truth != 0) | zero_is_class
        self.matched = table.best_matching(self.is_class[table.row] & ~self.unlabelled[table.column])
        self.masked = not scored.all() and (segmented or (self.is_class.all() and not self.unlabelled.any()))

    def scored(self, labels: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """Which pairs of values count, rather than lie outside a mask."""
        if self._skips_truth_zero:
            return truth != 0
        return (labels != 0) | (truth != 0) if self._skips_shared_zero else np.ones(labels.shape, bool)

    def scores(self) -> dict[str, Any]:
        """Every score that follows from the table."""
        table = self.table
        n = int(table.count.sum())
        rows, columns, right = table.row[self.matched], table.column[self.matched], table.count[self.matched]
        overlap, found, matches = (
            np.zeros(table.shape[0]),
            np.zeros(table.shape[0]),
            np.full(table.shape[0], -1),
        )
        overlap[rows], found[rows], matches[rows] = right, table.column_sums[columns], table.labels[columns]
        sizes = found + table.row_sums
        return {
            "accuracy": int(right.sum()) / n,
            **self._pair_scores(n),
            "dice": (2 * overlap / sizes)[self.is_class],
            "jaccard": (overlap / (sizes - overlap))[self.is_class],
            "classes": table.truth[self.is_class],
            "matches": matches[self.is_class],
            "confusion": table.matrix(),
            "confusion_rows": table.truth,
            "confusion_columns": table.labels,
            "pixels": n,
            "unlabelled": int(table.column_sums[self.unlabelled].sum()),
        }

    def _pair_scores(self, n: int) -> dict[str, float]:
        table = self.table
        labelled = ~self.unlabelled[table.column]
        n_labelled = int(table.count[labelled].sum())
        # An unlabelled pixel is grouped with no other (ARI), and none of its pairs is right (Rand index).
        both = _pairs(table.count[labelled])
        in_labels, in_truth = _pairs(table.column_sums[~self.unlabelled]), _pairs(table.row_sums)
        total = n * (n - 1) // 2
        excess = 2 * (both * total - in_labels * in_truth)
        room = (in_labels + in_truth) * total - 2 * in_labels * in_truth
        wrong = in_labels + _pairs(np.bincount(table.row, table.count * labelled).astype(np.int64)) - 2 * both
        complete = float(n_labelled == n)
        return {
            "ari": excess / room if room else complete,
            "pri": (n_labelled * (n_labelled - 1) // 2 - wrong) / total if total else complete,
        }

    def wrong(self, labels: np.ndarray, truth: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
        """Which pixels of a piece of the arrays count against the accuracy."""
        table = self.table
        differs = np.ones(labels.size, bool)
        found, expected = (
            whole_numbers(array if mask is None else np.where(inside_mask(mask), array, 0))
            for array in (labels, truth)
        )
        if self.matched.any():
            # Cells are sorted by row, so the matched classes are too.
            classes, partners = table.truth[table.row[self.matched]], table.labels[table.column[self.matched]]
            at = np.searchsorted(classes, expected).clip(max=len(classes) - 1)
            differs = (classes[at] != expected) | (partners[at] != found)
        differs = (differs & self.scored(found, expected)).reshape(labels.shape)
        return (differs if mask is None else differs & inside_mask(mask)).view(np.uint8)


def _pairs(sizes: np.ndarray) -> int:
    """The number of pairs within groups of these sizes, in Python's integers, which cannot overflow."""
    distinct, repeats = np.unique(sizes, return_counts=True)
    return sum(k * n * (n - 1) // 2 for n, k in zip(distinct.tolist(), repeats.tolist(), strict=True))


def is_segmentation(result: Any) -> bool:
    """Whether `result` came from `segment`, found without importing the solvers."""
    return hasattr(result, "labels") and hasattr(result, "centers")


def like_labels(array: Any, labels: Any, name: str) -> Any:
    """View `array` in the labels' shape, from which it may differ by length-1 axes."""
    array = as_array(array.labels if is_segmentation(array) else array, name)
    if [n for n in array.shape if n != 1] != [n for n in labels.shape if n != 1]:
        raise ValueError(f"{name} has shape {array.shape}, but the labels have shape {labels.shape}")
    return array.reshape(labels.shape)


def full_mask(mask: Any, labels: Any, axes: str | None) -> Any:
    """View a mask, of the labels' shape or of one frame's, in the labels' shape."""
    if mask is None:
        return None
    mask = as_array(mask, "mask")
    if axes is None or mask.shape == labels.shape:
        return like_labels(mask, labels, "mask")
    layout = labels_layout(labels, None, axes)
    return layout.restore(layout.mask_frames(mask))


def disagreement(labels: Any, truth: Any, *, mask: Any = None, axes: str | None = None) -> Any:
    """Mark the pixels on which two labellings differ, after the best one-to-one matching of their labels.

    These are exactly the pixels that `evaluate` counts as wrong.

    Parameters
    ----------
    labels, truth : array or Segmentation
        Of one shape. If either is lazy, so is the result.
    mask : array, optional
        Compare only where it is not 0.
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
    if segmented := is_segmentation(labels):
        labels, axes = labels.labels, axes or labels.axes
    labels = as_array(labels, "labels")
    arrays = [labels, like_labels(truth, labels, "truth"), full_mask(mask, labels, axes)]
    comparison = Comparison(arrays[0], arrays[1], arrays[2], segmented)
    if any(map(is_lazy, arrays)):
        import dask.array as da

        chunks = next(filter(is_lazy, arrays)).chunks
        lazy = [da.asarray(array).rechunk(chunks) for array in arrays if array is not None]
        return da.map_blocks(comparison.wrong, *lazy, meta=np.empty((0,) * labels.ndim, np.uint8))
    differs = np.empty(labels.shape, np.uint8)

    def fill(index: Index, *pieces: Any) -> None:
        differs[index] = comparison.wrong(*pieces)

    list(map_slabs(fill, *arrays))
    return differs
