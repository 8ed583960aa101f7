"""The main figures of a batch, plotted over time and by each thing that its images differ in."""

import itertools
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..io.charts import Chart, Series
from ..io.report import anchor
from .records import Record

_MOST_FIGURES = 6
_MOST_POINTS = 24_000  # A browser is slow with more, so a large batch has fewer figures.
_MOST_GROUPINGS = 12  # A table of participants can have hundreds of columns.
_MOST_LEVELS = (
    12  # A column with more different numbers than this, such as an age, is an axis and not groups.
)


def charts(records: Mapping[str, Record]) -> dict[str, list[Chart]]:
    """For each way to plot, such as "time" or "well", a chart of each main figure."""
    figures: dict[str, dict[str, np.ndarray]] = {}
    for stem, record in records.items():
        for title, values in _by_frame(record).items():
            if np.isfinite(values).any():
                figures.setdefault(title, {})[stem] = values
    groupings = _groupings(records)
    count = np.clip(_MOST_POINTS // max(len(records) * len(groupings), 1), 1, _MOST_FIGURES)
    figures = dict(list(figures.items())[:count])
    has_frames = any(len(record.tables["images"]["frame"]) > 1 for record in records.values())
    found = (
        {"time": [_over_time(title, own, records) for title, own in figures.items()]} if has_frames else {}
    )
    means = {
        title + ", mean of the frames" * has_frames: {
            stem: np.nanmean(values) for stem, values in own.items()
        }
        for title, own in figures.items()
    }
    for name, places in groupings.items():
        found[name] = [
            Chart(title, name, [Series(k, anchor(k), places[k], [y]) for k, y in own.items() if k in places])
            for title, own in means.items()
            if not own.keys().isdisjoint(places)
        ]
    return {name: own for name, own in found.items() if own}


def _by_frame(record: Record) -> dict[str, np.ndarray]:
    """An image's main figures, by title, each with a value for every frame."""
    classes, images, objects = map(record.tables.get, ("measurements", "images", "objects"))
    assert classes is not None and images is not None
    figures, frames = {}, len(images["frame"])
    if "positive_percent" in images:
        figures["positive objects, %"] = np.array(images["positive_percent"], float)
    for name in images:
        if name.startswith("objects"):
            figures[name.replace("_", ", ", 1)] = np.array(images[name], float)
    if objects and objects["label"]:
        size = next(name for name in ("volume", "area", "length") if name in objects)
        parts = np.split(np.array(objects[size]), np.searchsorted(objects["frame"], range(1, frames)))
        medians = [np.median(part) if len(part) else np.nan for part in parts]
        figures[f"median {size}, {classes['unit'][0]}"] = np.array(medians)
    column, factor, unit = (
        ("volume_ml", 1, "mL") if "volume_ml" in classes else ("fraction", 100, "% of the pixels")
    )
    for row, (frame, label) in enumerate(zip(classes["frame"], classes["label"], strict=True)):
        if objects is None or label in record.object_classes:
            name = classes["class"][row] if "class" in classes else f"class {label}"
            figures.setdefault(f"{name}, {unit}", np.zeros(frames))[frame] = factor * classes[column][row]
    return figures


def _over_time(title: str, values: Mapping[str, np.ndarray], records: Mapping[str, Record]) -> Chart:
    tables = {stem: records[stem].tables["images"] for stem in values}
    is_timed = all("time" in table and np.isfinite(table["time"]).all() for table in tables.values())
    series = []
    for stem, own in values.items():
        x, known = np.array(tables[stem]["time" if is_timed else "frame"], float), np.isfinite(own)
        series.append(Series(stem, anchor(stem), x[known].tolist(), own[known].tolist()))
    return Chart(title, "time, s" if is_timed else "frame", series)


def _groupings(records: Mapping[str, Record]) -> dict[str, dict[str, str | list[float]]]:
    """Each image's place along the axis, for the columns that come from its path or from participants.tsv."""
    columns: dict[str, dict[str, str]] = {}
    for stem, record in records.items():
        for name, value in record.columns.items():
            if value is not None:
                columns.setdefault(name + " (column)" * (name in ("time", "name")), {})[stem] = value
    if not columns:
        folders = {stem: Path(record.key).parent.parts for stem, record in records.items()}
        levels = zip(*folders.values(), strict=False)
        shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))
        columns["folder"] = {stem: "/".join(parts[shared:]) or "." for stem, parts in folders.items()}
    columns = {name: own for name, own in columns.items() if len(set(own.values())) > 1}
    # Columns that form groups say more than those that only name each image.
    names = sorted(columns, key=lambda name: len(set(columns[name].values())) == len(columns[name]))
    groupings = {name: _places(columns[name]) for name in names[:_MOST_GROUPINGS]}
    return groupings | ({"name": {stem: stem for stem in records}} if len(records) > 1 else {})


def _places(values: Mapping[str, str]) -> dict[str, str | list[float]]:
    try:
        numbers = np.array(list(values.values()), float)
    except ValueError:
        return dict(values)
    if len(np.unique(numbers)) <= _MOST_LEVELS or not np.isfinite(numbers).all():
        return dict(values)
    return {stem: [number] for stem, number in zip(values, numbers.tolist(), strict=True)}
