"""Tables as CSV that spreadsheets open correctly.

The cells are formatted here, and not by the `csv` module. That makes the whole of ``napari-fcm measure`` 1.7
times as fast on an image of 10,000 small objects. With 800 objects it makes no difference.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .atomic import PathLike, atomic

Columns = Mapping[str, Iterable[Any]]

_ROWS = 1 << 16  # Formatted at once, so that a long table's text is never all in memory.
_NEGATIVE = re.compile(r"-([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")  # A number, and so no formula.
_NEEDS_QUOTES = re.compile('[,"\r\n]')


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
        file.write(_lines([[_cell(name)] for name in values]))
        for start in range(0, max(lengths.values(), default=0), _ROWS):
            file.write(_lines([_cells(column[start : start + _ROWS]) for column in values.values()]))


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
    """One image's rows, with the values that all of them share: before them, from its path, and after."""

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
    # A field of a pattern may be named like a measurement, as a folder of time points is.
    return first | {"path_" * (k in first or k in rest) + k: column for k, column in middle.items()} | rest


def _lines(columns: list[list[str]]) -> str:
    """As `csv.writer` gives them. That looks at every character twice, and takes five times as long."""
    if len(columns) == 1:  # Readers skip a blank line.
        columns = [[cell or '""' for cell in columns[0]]]
    return "\r\n".join(map(",".join, zip(*columns, strict=True))) + "\r\n"


def _cells(column: Any) -> list[str]:
    """`_cell` of each value. Measurements on a pixel grid repeat, so each distinct one is formatted once."""
    if isinstance(column, np.ndarray) and column.ndim == 1:
        if column.dtype.kind in "buif" and column.dtype.type is not np.longdouble:
            return _numbers(column)
        column = column.tolist() if column.dtype.kind == "U" else column
    kinds = set(map(type, column)) - {type(None)}
    if kinds == {float}:
        return _numbers(np.array(column, float))
    if kinds in ({str}, {int}, {bool}, set()):  # One kind at a time, since 1 == True.
        return list(map({value: _cell(value) for value in set(column)}.__getitem__, column))
    return list(map(_cell, column))


def _numbers(column: np.ndarray) -> list[str]:
    bits, index = np.unique(column.view(f"u{column.itemsize}"), return_inverse=True)  # -0.0 is not 0.0.
    distinct = bits.view(column.dtype)
    is_short = column.dtype.kind == "f" and column.itemsize < 8  # As Python's floats they would gain digits.
    texts = np.array(list(map(str, distinct) if is_short else map(repr, distinct.tolist())), object)
    texts[distinct != distinct] = ""
    return texts[index].tolist()


def _cell(value: object) -> str:
    if value is None or (isinstance(value, float | np.floating) and math.isnan(value)):
        return ""
    text = str(value)
    if isinstance(value, int | float | np.number) or _NEGATIVE.fullmatch(text):
        return text
    runs = text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(tuple("=+-@＝＋－＠"))
    text = "'" + text if runs else text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
