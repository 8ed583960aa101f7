"""Reads the table of a BIDS dataset's participants."""

import csv
from pathlib import Path

Participants = dict[str, dict[str, str | None]]


def read_participants(path: Path) -> Participants:
    """The columns of participants.tsv for each subject, by the subject's label without ``sub-``."""
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8, as BIDS requires: {error}") from None
    rows = {number: _cells(line, f"line {number} of {path}") for number, line in enumerate(lines, 1)}
    rows = {number: cells for number, cells in rows.items() if any(cells)}
    if not rows:
        return {}
    first = rows.pop(min(rows))
    header, width = _without_empty_end(first), len(first)
    if "participant_id" not in header:
        raise ValueError(f"{path} has no column participant_id; are its columns separated by tabs?")
    if "" in header or len(set(header)) < len(header):
        raise ValueError(f"each column of {path} needs a name of its own; is there an extra tab?")
    participants: Participants = {}
    for number, cells in rows.items():
        # A tab at the end of a line is harmless, unless an empty cell may have pushed the others along.
        is_full = len(_without_empty_end(cells)) == len(header) and all(cells[: len(header)])
        if (len(cells) not in (len(header), width) and not is_full) or any(cells[len(header) :]):
            raise ValueError(
                f"line {number} of {path} has {len(cells)} cells for {len(header)} columns: "
                "look for an extra or a missing tab, and write n/a for a missing value"
            )
        row = {name: None if cell in ("n/a", "") else cell for name, cell in zip(header, cells, strict=False)}
        if not (label := (row.pop("participant_id") or "").removeprefix("sub-")):
            raise ValueError(f"line {number} of {path} has no participant_id")
        if participants.setdefault(label, row) != row:
            raise ValueError(f"{path} has two different rows for sub-{label}")
    return participants


def _cells(line: str, place: str) -> list[str]:
    """Each line is parsed alone, so that a stray quote cannot swallow the lines after it."""
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter="\t", strict=True), [])]
    except csv.Error as error:
        raise ValueError(f"{place} has a stray quote ({error})") from None


def _without_empty_end(cells: list[str]) -> list[str]:
    return cells if cells[-1] else _without_empty_end(cells[:-1])
