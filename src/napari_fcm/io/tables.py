"""Tables as CSV that spreadsheets open correctly."""

import csv
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .atomic import PathLike, atomic

Columns = Mapping[str, Iterable[Any]]

_NEGATIVE_NUMBER = re.compile(r"-([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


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
    values: dict[str, Any] = {k: c if type(c) in (list, np.ndarray) else list(c) for k, c in columns.items()}
    lengths = {name: len(column) for name, column in values.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"the columns differ in length: {lengths}")
    with atomic(path) as draft, draft.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, values))
        writer.writerows(zip(*(map(_cell, column) for column in values.values()), strict=True))


def stack_tables(tables: Iterable[Mapping[str, list[Any]]]) -> dict[str, list[Any]]:
    """The rows of several tables under the union of their columns, with ``None`` where one lacks a column."""
    tables = [table for table in tables if table]
    stacked: dict[str, list[Any]] = {name: [] for table in tables for name in table}
    for table in tables:
        blank = [None] * len(next(iter(table.values())))
        for name, column in stacked.items():
            column.extend(table.get(name, blank))
    return stacked


class Part(NamedTuple):
    """One image's table, and the values that are the same in all of its rows.

    The columns are written in the order of these fields.
    """

    before: Mapping[str, Any]
    from_path: Mapping[str, Any]
    table: Mapping[str, list[Any]]
    after: Mapping[str, Any]


def join_parts(parts: Sequence[Part]) -> dict[str, list[Any]]:
    """The rows of many images as one table."""
    lengths = [len(next(iter(part.table.values()))) for part in parts]

    def repeated(values: list[Mapping[str, Any]]) -> dict[str, list[Any]]:
        columns: dict[str, list[Any]] = {name: [] for each in values for name in each}
        for name, column in columns.items():
            for each, length in zip(values, lengths, strict=True):
                column += [each.get(name)] * length
        return columns

    first, middle = repeated([part.before for part in parts]), repeated([part.from_path for part in parts])
    rest = stack_tables(part.table for part in parts) | repeated([part.after for part in parts])
    # A field of a file name pattern gets a prefix if a measurement has the same name, such as "time".
    return first | {"path_" * (k in first or k in rest) + k: column for k, column in middle.items()} | rest


def _cell(value: Any) -> Any:
    if isinstance(value, float | np.floating):
        return None if math.isnan(value) else value
    if value is None or isinstance(value, int | np.number):
        return value
    text = str(value)
    is_formula = text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(tuple("=+-@＝＋－＠"))
    return "'" + text if is_formula and not _NEGATIVE_NUMBER.fullmatch(text) else text
