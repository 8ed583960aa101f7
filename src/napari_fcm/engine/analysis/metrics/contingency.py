"""The contingency table of two labellings: counting it in one pass, and matching its rows to its columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..._arrays.inputs import inside_mask
from ..._arrays.slabs import Index, map_slabs, number_values, whole_numbers
from ...types import Labels, Mask

DENSE_CELLS = 1 << 20
Cells = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Contingency:
    """The non-empty cells of a contingency table. Rows are the truth's values and columns the result's.

    Attributes
    ----------
    truth, labels : ndarray
        The sorted values that name the rows and the columns.
    row, column, count : ndarray
        For each cell, its place and its number of pixels.
    """

    truth: np.ndarray
    labels: np.ndarray
    row: np.ndarray
    column: np.ndarray
    count: np.ndarray

    @classmethod
    def from_cells(cls, truth: np.ndarray, labels: np.ndarray, count: np.ndarray) -> "Contingency":
        """From one entry for each distinct pair of values."""
        (rows, row), (columns, column) = number_values(truth), number_values(labels)
        return cls(rows, columns, row, column, count)

    @classmethod
    def of(cls, labels: Labels, truth: Labels, mask: Mask = None) -> "Contingency":
        """Count the pixels inside `mask`."""
        parts: list[Cells] = []
        merged = pending = 0
        for cells in map_slabs(_count_slab, labels, truth, mask):
            parts.append(cells)
            pending += len(cells[0])
            if pending > max(merged, DENSE_CELLS):
                parts = [_merge(parts)]
                merged, pending = len(parts[0][0]), 0
        return cls.from_cells(*_merge(parts))

    def select(self, cells: np.ndarray) -> "Contingency":
        """The table of some of the cells."""
        return self.from_cells(
            self.truth[self.row[cells]], self.labels[self.column[cells]], self.count[cells]
        )

    def without(self, value: int | None) -> "Contingency":
        """The table less the row of one of the truth's values."""
        return self if value is None else self.select(self.truth[self.row] != value)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.truth), len(self.labels)

    @cached_property
    def row_sums(self) -> np.ndarray:
        return np.bincount(self.row, self.count).astype(np.int64)

    @cached_property
    def column_sums(self) -> np.ndarray:
        return np.bincount(self.column, self.count).astype(np.int64)

    def matrix(self) -> Any:
        """The table as an ndarray, or as a sparse array if it has over `DENSE_CELLS` cells."""
        if self.shape[0] * self.shape[1] > DENSE_CELLS:
            from scipy.sparse import csr_array

            return csr_array((self.count, (self.row, self.column)), self.shape)
        table = np.zeros(self.shape, np.int64)
        table[self.row, self.column] = self.count
        return table

    def best_matching(self) -> np.ndarray:
        """Which cells, at most one in each row and column, together hold the most pixels."""
        # A cell that outweighs the rest of its row and column is in every best matching. Nearly all are.
        matched = 3 * self.count > self.row_sums[self.row] + self.column_sums[self.column]
        left = ~np.isin(self.row, self.row[matched]) & ~np.isin(self.column, self.column[matched])
        if left.any():
            rest = self.select(left)
            matched[left] = rest._assign()[rest.row] == rest.column
        return matched

    def _assign(self) -> np.ndarray:
        """The column of each row. A row without one gets an index that is no column's."""
        from scipy import sparse
        from scipy.optimize import linear_sum_assignment
        from scipy.sparse.csgraph import min_weight_full_bipartite_matching

        weights = self.matrix()
        if isinstance(weights, np.ndarray):
            rows, columns = linear_sum_assignment(weights, maximize=True)
        else:
            # The sparse solver must match every row, so each gets a spare column that is worth one pixel less
            # than the least of the real cells.
            weights.data += 1
            weights = sparse.hstack([weights, sparse.eye_array(self.shape[0])], format="csr")
            rows, columns = min_weight_full_bipartite_matching(weights, maximize=True)
        assigned = np.full(self.shape[0], -1)
        assigned[rows] = columns
        return assigned


def _count_slab(index: Index, labels: np.ndarray, truth: np.ndarray, mask: np.ndarray | None) -> Cells:
    if mask is not None:
        inside = inside_mask(mask)
        labels, truth = labels[inside], truth[inside]
    if labels.dtype.kind == "f" or truth.dtype.kind == "f":
        labels, truth = whole_numbers(labels), whole_numbers(truth, "truth")
    if _fits_a_byte(labels) and _fits_a_byte(truth):
        count = np.bincount((truth.astype(np.uint16) << 8 | labels.astype(np.uint8, copy=False)).ravel())
        keys = np.flatnonzero(count)
        return keys >> 8, keys & 255, count[keys]
    # Counting sorts, so each run of pixels with one pair of values goes in once.
    truth, labels, new = truth.ravel(), labels.ravel(), np.ones(labels.size, bool)
    new[1:] = (truth[1:] != truth[:-1]) | (labels[1:] != labels[:-1])
    starts = np.flatnonzero(new)
    return _count(
        whole_numbers(truth[starts]), whole_numbers(labels[starts]), np.diff(starts, append=len(new))
    )


def _fits_a_byte(values: np.ndarray) -> bool:
    return values.dtype.char in "B?" or 0 <= np.bitwise_or.reduce(values, axis=None) < 256


def _merge(parts: list[Cells]) -> Cells:
    return _count(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def _count(truth: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Cells:
    (rows, row), (columns, column) = number_values(truth), number_values(labels)
    keys, cell = number_values(row * len(columns) + column)
    return (
        rows[keys // len(columns)],
        columns[keys % len(columns)],
        np.bincount(cell, weights).astype(np.int64),
    )
