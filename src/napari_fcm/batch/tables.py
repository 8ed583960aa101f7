"""The tables of one image: a row for each class, for each object, or for each frame."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .. import engine
from ..engine import units
from ..engine.analysis.objects import filters
from ..engine.brain.names import WHITE_MATTER
from ..engine.image import Image
from ..engine.messages import counted
from ..engine.types import Array, Labels, Progress, Table
from ..io.lazy import in_chunks
from ..io.settings import Settings
from .classes import are_named, chosen_classes, known_names

#: What else can be measured around objects, and the option that names its channel.
REGIONS = {"cells": "cell_channel", "spots": "spot_channel"}
_POWERS = {"length": "", "area": "²", "volume": "³"}


def class_table(
    image: Image, labels: Labels, shares: Array = None, names: Mapping[int, str] | None = None
) -> Table:
    """A row for each frame and class. With `names`, also for a class that the image lacks."""
    classes = list(names) if names else None
    table = engine.measure_classes(
        labels, image.data, memberships=shares, classes=classes, **_description(image)
    )
    if names and are_named(names):
        table = _inserted(table, "label", "class", [names[label] for label in table["label"].tolist()])
    if names and WHITE_MATTER in names.values() and "volume" in table and units.is_length(image.unit):
        size = "weighted_volume" if shares is not None else "volume"
        millilitres = table[size] * units.factor(image.unit, "mm") ** 3 / 1000
        table = _inserted(table, "class", "volume_ml", millilitres)
    return _with_unit(table, image)


def tissues_in_words(classes: Mapping[str, Any]) -> dict[str, str]:
    """Each tissue's volume, such as "612 mL", if the table of the classes is that of a brain."""
    volumes = zip(classes.get("class", ()), classes.get("volume_ml", ()), strict=False)
    return {name: f"{volume:,.0f} mL" for name, volume in volumes}


def object_table(
    image: Image,
    objects: Labels,
    settings: Settings,
    progress: Progress | None = None,
    labels: Labels = None,
    names: Mapping[int, str] | None = None,
    regions: Mapping[str, Any] = {},
    removed_labels: Mapping[str, np.ndarray] = {},
) -> Table:
    """A row for each object. Where classes were joined, `labels` tell each object's own.

    `regions` are the ``"cells"`` and ``"spots"`` of the settings' channels, if they have been found already.
    `removed_labels`, from `find_objects`, have no rows, but keep their share of the rings and cells.
    """
    if removed_labels:
        own = {**regions, "objects": objects}
        highest = max(int(array.max()) for array in own.values())
        for kind in own.keys() & removed_labels.keys():
            others = np.where(removed_labels[kind], removed_labels[kind] + highest, 0)
            own[kind] = np.where(own[kind], own[kind], others)
        table = object_table(image, own.pop("objects"), settings, progress, labels, names, own)
        return {name: column[table["label"] <= highest] for name, column in table.items()}
    image, options = for_tiles(image).named(settings), dict(settings.measurements)
    objects, labels = (in_chunks(array, image.label_axes) for array in (objects, labels))
    for kind, region in regions.items():
        options |= {REGIONS[kind]: None, kind: region}
    for name, channel in options.items():
        if name.endswith("_channel") and channel is not None:
            number = image.channel_number(channel)
            options[name] = image.channel_names[number] if image.channel_names else str(number)
    options["border_axes"] = (settings.objects or {}).get("border_axes", filters.BORDER_AXES.default)
    table = engine.measure_objects(
        objects, image.data, mask=image.mask, progress=progress, **_description(image), **options
    )
    names = known_names(settings, names)
    if labels is not None and len(classes := chosen_classes(settings, names)) > 1:
        commonest = _commonest_class(image, objects, labels, classes)
        table = _inserted(table, "label", "class", [(names or {}).get(k, f"class {k}") for k in commonest])
    return _with_unit(_asked_for_first(table, image, settings), image)


def _asked_for_first(table: Table, image: Image, settings: Settings) -> Table:
    """A screen shows only a few columns, so spots, cells, rings and further channels come first."""
    size = next(name for name in table if name in _POWERS)
    means = [name for name in table if name.startswith("mean_intensity")]
    segmented = [image.channel_number(channel) for channel in settings.some_channels]
    further = [name for number, name in enumerate(means) if segmented and number not in segmented]
    first = ["frame", "time", "label", "class", "spots", "cell_spots", "ring_spots", "cell_" + size]
    first += [kind + name for kind in ("", "cell_", "ring_") for name in further]
    first += [size, *(kind + name for kind in ("", "cell_", "ring_") for name in means), "on_border"]
    last = [name for name in table if name.startswith("centroid_")] + ["pixels"]
    names = dict.fromkeys([*first, *(name for name in table if name not in last), *last])
    return {name: table[name] for name in names if name in table}


def image_table(image: Image, objects: Table | None, classes: Sequence[str] = ()) -> Table:
    """A row for each frame, with its time and its count of objects."""
    frames = math.prod(image.layout.series_shape)
    table = {"frame": np.arange(frames)}
    if image.times is not None:
        table["time"] = np.asarray(image.times, float)
    if objects is not None:
        table["objects"] = np.bincount(objects["frame"], minlength=frames)
        for name in classes if "class" in objects else ():
            own = objects["frame"][objects["class"] == name]
            table[f"objects_{name}"] = np.bincount(own, minlength=frames)
    return table


def removed_in_words(images: Mapping[str, Any]) -> str:
    """Such as "5 as specks, 3 at the border", from the ``removed_`` columns. It is empty if all are 0."""
    return filters.removed_in_words({name: images.get(f"removed_{name}", 0) for name in filters.FILTERS})


def changes_in_words(images: Mapping[str, Any]) -> str:
    """How the objects differ from their class, as in "removed 5 as specks; filled 80 pixels of holes"."""
    removed, filled = removed_in_words(images), int(np.sum(images.get("filled_pixels", 0)))
    changes = [removed and f"removed {removed}", filled and f"filled {counted(filled, 'pixel')} of holes"]
    return "; ".join(change for change in changes if change)


def for_tiles(image: Image) -> Image:
    return replace(image, data=in_chunks(image.data, image.axes))


def _description(image: Image) -> dict[str, Any]:
    names = image.channel_names or None
    return {"axes": image.axes, "spacing": image.spacing, "channel_names": names, "times": image.times}


def _commonest_class(image: Image, objects: Labels, labels: Labels, classes: list[int]) -> list[int]:
    """For each object, the one of `classes` that most of its pixels have."""
    members = np.stack([labels == number for number in classes]).astype(np.uint8)
    table = engine.measure_objects(
        objects, members, mask=image.mask, axes="C" + image.label_axes, shape=False
    )
    votes = [table[f"sum_intensity_{index}"] for index in range(len(classes))]
    return [classes[index] for index in np.argmax(votes, axis=0)]


def _inserted(table: Table, after: str, name: str, values: Sequence[str] | np.ndarray) -> Table:
    items = list(table.items())
    items.insert(
        list(table).index(after) + 1,
        (name, values if isinstance(values, np.ndarray) else np.array(values, object)),
    )
    return dict(items)


def _with_unit(table: Table, image: Image) -> Table:
    """The unit of the sizes comes after the size."""
    size = next(name for name in table if name in _POWERS)
    unit = image.unit or ("px" if image.spacing is None or set(image.spacing) == {1} else "unit")
    return _inserted(table, size, "unit", [unit + _POWERS[size]] * len(table[size]))
