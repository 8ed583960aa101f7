"""Tables as CSV that spreadsheets open correctly."""

import csv
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .atomic import PathLike, atomic

Columns = Mapping[str, Iterable[Any]]


def write_csv(path: PathLike, columns: Columns) -> None:
    """Write a table, whole or not at all.

    The file is UTF-8 with a byte-order mark, which Excel needs to read ``µm``. Text that a spreadsheet would
    run as a formula gets a leading apostrophe. ``None`` and NaN are empty cells.

    Parameters
    ----------
    path : path-like
    columns : mapping of str to sequence
        Columns of one length.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "table.csv")
    ...     write_csv(path, {"layer": ["=1+1"], "mean": [-2.5]})
    ...     path.read_text("utf-8-sig").split()
    ['layer,mean', "'=1+1,-2.5"]
    """
    cells = {name: [_cell(value) for value in column] for name, column in columns.items()}
    lengths = {name: len(column) for name, column in cells.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"the columns differ in length: {lengths}")
    with atomic(path) as draft, draft.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        csv.writer(file).writerows([map(_cell, cells), *zip(*cells.values(), strict=True)])


def stack_tables(tables: Iterable[Mapping[str, list[Any]]]) -> dict[str, list[Any]]:
    """The rows of several tables under the union of their columns, with ``None`` where one lacks a column."""
    tables = [table for table in tables if table]
    stacked: dict[str, list[Any]] = {name: [] for table in tables for name in table}
    for table in tables:
        blank = [None] * len(next(iter(table.values())))
        for name, column in stacked.items():
            column.extend(table.get(name, blank))
    return stacked


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float | np.floating) and math.isnan(value)):
        return ""
    text = str(value)
    if isinstance(value, int | float | np.number):
        return text
    runs = text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(tuple("=+-@＝＋－＠"))
    return "'" + text if runs else text
