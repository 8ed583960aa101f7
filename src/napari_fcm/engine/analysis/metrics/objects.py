"""How many of the reference's objects a result finds, and how many it cuts or joins."""

from typing import Any

import numpy as np

from ..._arrays.axes import Layout
from ...types import Array, Labels, Mask
from ..tiles import has_pieces
from .contingency import Contingency

OBJECT_SCORES = ("object_precision", "object_recall", "object_f1", "splits", "merges")


def object_scores(
    labels: Labels, truth: Labels, mask: Mask, ignore: int | None, layout: Layout
) -> dict[str, Any]:
    """`OBJECT_SCORES` and the two counts. Each frame has its own objects, since numbers may repeat."""
    arrays: list[Array] = [
        None if array is None else layout.label_frames(array) for array in (labels, truth, mask)
    ]
    frames = ([None if a is None else a[frame] for a in arrays] for frame in np.ndindex(layout.series_shape))
    tables = [Contingency.of(*frame).without(ignore) for frame in frames]
    for name, array in zip(("labels", "truth"), arrays, strict=False):
        numbers = np.setdiff1d(np.concatenate([getattr(table, name) for table in tables]), 0)
        # One object may well be cut in two.
        if len(numbers) == 1 and any(has_pieces(array[t], 3) for t in np.ndindex(layout.series_shape)):
            raise ValueError(
                f"{name} is a mask, and does not number its objects: pass it through split_objects, "
                "or score both sides as masks, with objects=False"
            )
    counts = np.sum([_count(table) for table in tables], axis=0)
    true, found, hits, splits, merges = counts.tolist()
    return {
        "object_precision": hits / found if found else np.nan,
        "object_recall": hits / true if true else np.nan,
        "object_f1": 2 * hits / (true + found) if true + found else np.nan,
        "splits": splits,
        "merges": merges,
        "true_objects": true,
        "found_objects": found,
    }


def _count(table: Contingency) -> list[int]:
    both = (table.truth[table.row] != 0) & (table.labels[table.column] != 0)
    row, column, overlap = table.row[both], table.column[both], table.count[both]
    true_size, found_size = table.row_sums[row], table.column_sums[column]
    # An overlap of over half the union can hold for only one partner, so there is nothing to assign.
    hits = 2 * overlap > true_size + found_size - overlap
    splits = np.bincount(row[2 * overlap > found_size]) > 1
    merges = np.bincount(column[2 * overlap > true_size]) > 1
    return [int(np.count_nonzero(flags)) for flags in (table.truth, table.labels, hits, splits, merges)]
