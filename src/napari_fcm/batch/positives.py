"""Marks the objects that lie above a cut, and gives their share of each frame.

This needs only the tables. So one cut serves a whole experiment, and another cut needs no new segmentation.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .. import engine
from ..engine.messages import Message, Remedy
from ..engine.types import ArrayLike, Table
from ..io.settings import Settings

Columns = Mapping[str, ArrayLike]

#: The columns that say which object a row is about. They come first, and are no measurements.
IDENTITY = ("frame", "time", "label", "class")


def measured_columns(objects: Columns) -> list[str]:
    """The columns that can have a cut."""
    others = (*IDENTITY, "unit", "positive")
    return [name for name in objects if name not in others and not name.endswith("on_border")]


class Cut(NamedTuple):
    """An object is positive if its number in `column` is above `value`."""

    column: str
    value: float

    @property
    def setting(self) -> dict[str, str | float]:
        """As in `Settings.positive`."""
        return {"column": self.column, "cut": self.value}

    def mark(self, objects: Columns) -> dict[str, ArrayLike]:
        """The table with ``positive``, which comes first, beside the column that it is about."""
        first = {name: objects[name] for name in IDENTITY if name in objects}
        first |= {"positive": self._values(objects) > self.value, self.column: objects[self.column]}
        return first | dict(objects)

    def by_frame(self, objects: Columns, frames: int) -> Table:
        """For each frame, how many objects are positive, and what percentage of those that have a value."""
        values, frame = self._values(objects), np.asarray(objects["frame"], int)
        positive = np.bincount(frame[values > self.value], minlength=frames)
        with np.errstate(invalid="ignore"):
            percent = 100 * positive / np.bincount(frame[~np.isnan(values)], minlength=frames)
        return {"positive_objects": positive, "positive_percent": percent}

    def applied(self, tables: Mapping[str, ArrayLike]) -> dict[str, ArrayLike]:
        """One image's tables, with the columns about positives if its objects have what that needs."""
        if self.column not in tables.get("objects", ()):
            return dict(tables)
        objects, images = tables["objects"], tables["images"]
        counted = {name: images[name] for name in (*IDENTITY, "objects") if name in images}
        counted |= self.by_frame(objects, len(images["frame"]))
        return {**tables, "objects": self.mark(objects), "images": counted | dict(images)}

    def in_words(self, tables: Collection[Columns], title: str = "") -> str:
        """The share of the positives in all these tables of objects. `title` stands for the column's name."""
        values = np.concatenate([self._values(table) for table in tables if self.column in table])
        positive, total = int(np.sum(values > self.value)), int(np.sum(~np.isnan(values)))
        share = f"{positive:,} of {total:,} objects ({positive / max(total, 1):.1%})"
        return f"Positive: {share}, with {title or self.column} above {self.value:.12g}."

    def _values(self, objects: Columns) -> np.ndarray:
        return np.asarray(objects[self.column], float)


def with_objects_for_cut(settings: Settings) -> Settings:
    return replace(settings, objects={}) if settings.positive and settings.objects is None else settings


def find_cut(positive: Mapping[str, ArrayLike], tables: Collection[Columns]) -> Cut:
    """The cut of `Settings.positive`. If that has no value, one is proposed from all these objects."""
    column, value = positive["column"], positive.get("cut")
    having = [table for table in tables if column in measured_columns(table)]
    if not having:
        known = dict.fromkeys(name for table in tables for name in measured_columns(table))
        of_channel = [name for name in known if name.lower().endswith(f"_{column.lower()}")]
        raise ValueError(
            f"the objects have no column {column!r}. Choose from: {', '.join(of_channel or known)}."
        )
    units = sorted({unit for table in having for unit in table.get("unit", ())[:1]})
    if len(units) > 1 and engine.length_power(column):
        problem = f"one cut on {column} cannot serve images in {' and '.join(units)}"
        raise ValueError(Message(problem, Remedy("out", "with another folder for each unit")))
    if value is None:
        value = engine.propose_cut(np.concatenate([np.asarray(table[column], float) for table in having]))
    if value is None:
        problem = f"{column} shows only one population, so no object is called positive or negative"
        raise ValueError(Message(problem, Remedy("cut", "with a value from a control")))
    return Cut(column, value)
