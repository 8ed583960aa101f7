"""The steps from an image and its settings to labels, objects and tables.

The widgets and the batch both call these, and nothing else, so that they give the same numbers.
"""

import math
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import engine
from ..engine.analysis.frames import Frames
from ..engine.analysis.objects import filters
from ..engine.analysis.objects.polarity import Vote
from ..engine.analysis.objects.splitting import split_frames
from ..engine.compute import reporting
from ..engine.parameters import suggest
from ..io.lazy import in_chunks
from ..io.settings import GEOMETRY, Settings
from .specimen import Specimen

Progress = Callable[[float], object] | None
Table = dict[str, np.ndarray]

#: What else can be measured around objects, and the option that names its channel.
REGIONS = {"cells": "cell_channel", "spots": "spot_channel"}
#: The parameters of `segment` that also guide the objects.
HINTS = ("find", "diameter")
_POWERS = {"length": "", "area": "²", "volume": "³"}
_NO_VOTE = Vote(None, 0.0)

# Callers show `result.warnings` beside the image's name. `catch_warnings` would not be safe among threads.
warnings.filterwarnings("ignore", category=engine.SegmentationWarning, module=re.escape(__name__))


@dataclass(frozen=True, eq=False)
class Analysis:
    """What `analyse` returns.

    Attributes
    ----------
    result : Segmentation
    objects : array or None
    object_classes : list of int
        The classes that were split. There is none in an empty image.
    tables : dict
        The columns of ``"measurements"``, ``"images"`` and, if there are objects, ``"objects"``.
    warnings : list of str
        Doubts about the objects. Those about the classes are the result's.
    vote : Vote
        The image's own choice of the objects' class, and its clarity, whichever class was split.
    """

    result: Any
    objects: Any
    object_classes: list[int]
    tables: dict[str, Table]
    warnings: list[str]
    vote: Vote = _NO_VOTE

    @property
    def clarity(self) -> float:
        """How clear the image's own choice of the objects' class is, from 0 to 1."""
        return self.vote.clarity


@dataclass(frozen=True, eq=False)
class FoundObjects:
    """What `find_objects` returns.

    Attributes
    ----------
    labels : array
        The objects that the filters kept.
    classes, vote, warnings
        As in `Analysis`.
    table : dict
        A row for each object.
    removed : dict
        Columns such as ``removed_specks``: how many objects each filter removed from each frame.
    regions : dict
        The ``"cells"`` and ``"spots"`` that were measured, if they were asked for.
    removed_labels : dict
        Then also the ``"objects"`` and ``"cells"`` that were filtered out, which `object_table` needs in
        order to measure the others again.
    """

    labels: Any
    classes: list[int]
    vote: Vote
    warnings: list[str]
    table: Table
    removed: Table
    regions: dict[str, np.ndarray]
    removed_labels: dict[str, np.ndarray]


def analyse(specimen: Specimen, settings: Settings, progress: Progress = None) -> Analysis:
    """Segment an image, find its objects and measure them, as a batch does for each file.

    Examples
    --------
    >>> from napari_fcm.io import Settings
    >>> image = np.zeros((2, 40, 40))
    >>> image[:, 10:20, 10:20] = [[[90]], [[35]]]
    >>> specimen = Specimen(image, "CYX", channel_names=["DAPI", "GFP"])
    >>> tables = analyse(specimen, Settings({"method": "fcm"}, channels=["DAPI"], objects={})).tables
    >>> tables["objects"]["mean_intensity_GFP"].tolist()
    [35.0]
    """
    result = classify(specimen, settings, part(progress, 0, 0.6))
    return quantify(specimen, settings, result, result.labels, progress=part(progress, 0.6, 1))


def classify(specimen: Specimen, settings: Settings, progress: Progress = None) -> Any:
    """Segment the channels that the settings name. Returns a `Segmentation`."""
    settings = settings.checked()
    chosen = specimen.segmented(settings)
    arguments = {name: value for name, value in settings.parameters.items() if name not in GEOMETRY}
    if settings.model is None:
        chosen = replace(chosen, spacing=_window_spacing(specimen, settings))
    return engine.segment(chosen, model=settings.model, progress=progress, **arguments)


def quantify(
    specimen: Specimen,
    settings: Settings,
    result: Any,
    labels: Any,
    shares: Any = None,
    progress: Progress = None,
    object_class: int | None = None,
) -> Analysis:
    """The steps after `classify`. `labels` and `shares` are the result's, or stored copies of them.

    `object_class` is as for `find_objects`.
    """
    names = class_names(result)
    tables = {"measurements": class_table(specimen.named(settings), labels, shares, names)}
    if settings.objects is None:
        return Analysis(result, None, [], tables | {"images": image_table(specimen, None)}, [])
    found = find_objects(specimen, labels, settings, progress, names, object_class)
    images = image_table(specimen, found.table, [names[each] for each in found.classes]) | found.removed
    tables |= {"objects": found.table, "images": images}
    return Analysis(result, found.labels, found.classes, tables, found.warnings, found.vote)


def class_names(result: Any) -> dict[int, str]:
    """The name of each class of a result or a model, by its number."""
    return dict(zip(result.classes, result.names, strict=True))


def are_named(names: Mapping[int, str]) -> bool:
    """Whether any class has a name besides its number."""
    return any(name != f"class {number}" for number, name in names.items())


def object_vote(
    specimen: Specimen, labels: Any, settings: Settings, names: Mapping[int, str] | None = None
) -> Vote:
    """The class that this image takes for its objects, and how clear that is, from 0 to 1.

    The clarity is 1 if the settings, the hint ``find`` or the classes' names decide.
    """
    if classes := _chosen_classes(settings, names):
        return Vote(classes[0], 1.0)
    labels = in_chunks(labels, specimen.label_axes)
    return engine.vote_object_class(labels, axes=specimen.label_axes, find=settings.parameters.get("find"))


def find_objects(
    specimen: Specimen,
    labels: Any,
    settings: Settings,
    progress: Progress = None,
    names: Mapping[int, str] | None = None,
    object_class: int | None = None,
    to_edit: bool = False,
) -> FoundObjects:
    """Split the chosen classes into objects, measure all of them, and only then apply the filters.

    `object_class` is the experiment's decision, which overrules the image's own vote but not the settings: 1
    for the darkest class, and any other number for the brightest. With `to_edit`, objects in memory come with
    their `regions` and `removed_labels`.
    """
    options = dict(Settings(objects=settings.objects or {}).checked().objects or {})
    limits = filters.Limits(*(options[name] for name in filters.Limits._fields)).checked("split_objects")
    chosen, labels = _for_tiles(specimen).segmented(settings), in_chunks(labels, specimen.label_axes)
    vote = used = object_vote(specimen, labels, settings, names)
    if object_class not in (None, vote.object_class) and not settings.parameters.get("find"):
        side = "dark" if object_class == min(names or [1]) else "bright"
        used = engine.vote_object_class(labels, axes=specimen.label_axes, find=side)
    classes = _chosen_classes(settings, names) or ([] if used.object_class is None else [used.object_class])
    foreground = labels == classes[0] if len(classes) == 1 else np.isin(labels, classes)
    spacing = _window_spacing(specimen, settings)
    frames = Frames(foreground, chosen.data, chosen.axes, spacing, "mask", chosen.mask)
    with reporting(part(progress, 0, 0.5)):
        split = split_frames(
            frames, limits, options["neck"], options["fill_holes"], options["border_axes"], specks_only=True
        )
    to_edit &= isinstance(split.objects, np.ndarray)
    with reporting(part(progress, 0.5, 0.5)):
        regions = _regions(specimen.named(settings), split.objects, settings) if to_edit else {}
    table = object_table(specimen, split.objects, settings, part(progress, 0.5, 1), labels, names, regions)
    notes, removed_labels = list(split.warnings), {}
    chosen_by = {"axes": specimen.label_axes, **limits._asdict()}
    with reporting(part(progress, 1, 1)):
        kept = engine.filter_objects(split.objects, table, warn=notes.append, **chosen_by)
    if to_edit and kept.objects is not split.objects:
        removed_labels["objects"] = split.objects * (kept.objects == 0)
        if (cells := regions.get("cells")) is not None:
            regions["cells"] = engine.filter_objects(
                cells, table, warn=lambda note: None, **chosen_by
            ).objects
            removed_labels["cells"] = cells * (regions["cells"] == 0)
    removed = {f"removed_{name}": n + kept.removed.get(name, 0) for name, n in split.removed.items()}
    return FoundObjects(kept.objects, classes, vote, notes, kept.table, removed, regions, removed_labels)


def removed_in_words(images: Mapping[str, Any]) -> str:
    """Such as "5 as specks, 3 at the border", from the ``removed_`` columns. It is empty if all are 0."""
    return filters.removed_in_words({name: images.get(f"removed_{name}", 0) for name in filters.FILTERS})


def class_numbers(wanted: Sequence[int | str], names: Mapping[int, str] | None) -> list[int]:
    """Classes by number, from their numbers or names. Without `names`, any number will do."""
    by_name = {name: number for number, name in (names or {}).items()}
    numbers = []
    for each in wanted:
        if isinstance(each, str) and each not in by_name and not each.isdecimal():
            raise ValueError(f"no class is named {each!r}. {suggest(each, by_name) if names else ''}".strip())
        numbers.append(by_name[each] if isinstance(each, str) and each in by_name else int(each))
        if names and numbers[-1] not in names:
            listed = ", ".join(map(str, names))
            raise ValueError(f"the objects' class is {each}, but there are {len(names)} classes: {listed}")
    return sorted(set(numbers))


def class_table(
    specimen: Specimen, labels: Any, shares: Any = None, names: Mapping[int, str] | None = None
) -> Table:
    """A row for each frame and class. With `names`, also for a class that the image lacks."""
    classes = list(names) if names else None
    table = engine.measure_classes(
        labels, specimen.data, memberships=shares, classes=classes, **_description(specimen)
    )
    if names and are_named(names):
        table = _inserted(table, "label", "class", [names[label] for label in table["label"].tolist()])
    return _with_unit(table, specimen)


def object_table(
    specimen: Specimen,
    objects: Any,
    settings: Settings,
    progress: Progress = None,
    labels: Any = None,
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
        table = object_table(specimen, own.pop("objects"), settings, progress, labels, names, own)
        return {name: column[table["label"] <= highest] for name, column in table.items()}
    specimen, options = _for_tiles(specimen).named(settings), dict(settings.measurements)
    objects, labels = (in_chunks(array, specimen.label_axes) for array in (objects, labels))
    for kind, region in regions.items():
        options |= {REGIONS[kind]: None, kind: region}
    for name, channel in options.items():
        if name.endswith("_channel") and channel is not None:
            number = specimen.channel_number(channel)
            options[name] = specimen.channel_names[number] if specimen.channel_names else str(number)
    options["border_axes"] = (settings.objects or {}).get("border_axes", filters.BORDER_AXES.default)
    table = engine.measure_objects(
        objects, specimen.data, mask=specimen.mask, progress=progress, **_description(specimen), **options
    )
    names = _known_names(settings, names)
    if labels is not None and len(classes := _chosen_classes(settings, names)) > 1:
        commonest = _commonest_class(specimen, objects, labels, classes)
        table = _inserted(table, "label", "class", [(names or {}).get(k, f"class {k}") for k in commonest])
    return _with_unit(table, specimen)


def image_table(specimen: Specimen, objects: Table | None, classes: Sequence[str] = ()) -> Table:
    """A row for each frame, with its time and its count of objects."""
    frames = math.prod(specimen.layout.series_shape)
    table = {"frame": np.arange(frames)}
    if specimen.times is not None:
        table["time"] = np.asarray(specimen.times, float)
    if objects is not None:
        table["objects"] = np.bincount(objects["frame"], minlength=frames)
        for name in classes if "class" in objects else ():
            own = objects["frame"][objects["class"] == name]
            table[f"objects_{name}"] = np.bincount(own, minlength=frames)
    return table


def part(progress: Progress, start: float, stop: float) -> Progress:
    return None if progress is None else lambda fraction: progress(start + fraction * (stop - start))


def _regions(specimen: Specimen, objects: np.ndarray, settings: Settings) -> dict[str, np.ndarray]:
    """The cells and spots that the settings ask for, as labels."""
    options, regions = Settings(measurements=settings.measurements).checked().measurements, {}
    for kind, option in REGIONS.items():
        if options[option] is not None:
            stain = specimen.segmented(Settings(channels=[options[option]]))
            geometry: dict[str, Any] = {"mask": stain.mask, "axes": stain.axes, "spacing": stain.spacing}
            if kind == "cells":
                labels = engine.grow_objects(objects, stain.data, **geometry)
            else:
                labels = engine.find_spots(stain.data, spot_size=options["spot_size"], **geometry)
            regions[kind] = np.asarray(labels)
    return regions


def _known_names(settings: Settings, names: Mapping[int, str] | None) -> Mapping[int, str] | None:
    return class_names(settings.model) if names is None and settings.model is not None else names


def _for_tiles(specimen: Specimen) -> Specimen:
    return replace(specimen, data=in_chunks(specimen.data, specimen.axes))


def _window_spacing(specimen: Specimen, settings: Settings) -> Sequence[float] | None:
    """Saved spacing shapes the windows of an image that has no calibration. It is not a calibration."""
    return settings.parameters.get("spacing") if specimen.spacing is None else specimen.spacing


def _description(specimen: Specimen) -> dict[str, Any]:
    names = specimen.channel_names or None
    return {
        "axes": specimen.axes,
        "spacing": specimen.spacing,
        "channel_names": names,
        "times": specimen.times,
    }


def _chosen_classes(settings: Settings, names: Mapping[int, str] | None) -> list[int]:
    """The objects' classes, as far as the settings or the classes' names say. Otherwise the image must."""
    names = _known_names(settings, names)
    if wanted := (settings.objects or {}).get("classes"):
        return class_numbers(wanted, names)
    others = [number for number, name in (names or {}).items() if name.casefold() != "background"]
    return others if len(others) < len(names or ()) else []


def _commonest_class(specimen: Specimen, objects: Any, labels: Any, classes: list[int]) -> list[int]:
    """For each object, the one of `classes` that most of its pixels have."""
    members = np.stack([labels == number for number in classes]).astype(np.uint8)
    table = engine.measure_objects(
        objects, members, mask=specimen.mask, axes="C" + specimen.label_axes, shape=False
    )
    votes = [table[f"sum_intensity_{index}"] for index in range(len(classes))]
    return [classes[index] for index in np.argmax(votes, axis=0)]


def _inserted(table: Table, after: str, name: str, values: Sequence[str]) -> Table:
    items = list(table.items())
    items.insert(list(table).index(after) + 1, (name, np.array(values, object)))
    return dict(items)


def _with_unit(table: Table, specimen: Specimen) -> Table:
    """The unit of the sizes comes after the size."""
    size = next(name for name in table if name in _POWERS)
    unit = specimen.unit or ("px" if specimen.spacing is None or set(specimen.spacing) == {1} else "unit")
    return _inserted(table, size, "unit", [unit + _POWERS[size]] * len(table[size]))
