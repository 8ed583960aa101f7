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
from ..engine.parameters import suggest
from ..io.lazy import in_chunks
from ..io.settings import GEOMETRY, Settings
from .specimen import Specimen

Progress = Callable[[float], object] | None
Table = dict[str, np.ndarray]

#: What else can be measured around objects, and the option that names its channel.
REGIONS = {"cells": "cell_channel", "spots": "spot_channel"}
_POWERS = {"length": "", "area": "²", "volume": "³"}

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
    """

    result: Any
    objects: Any
    object_classes: list[int]
    tables: dict[str, Table]
    warnings: list[str]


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
    spacing = _window_spacing(specimen, settings)
    if settings.model is not None:
        arguments["model"], spacing = settings.model, specimen.model_spacing
    if specimen.priors is not None:
        arguments["priors"] = specimen.priors
    return engine.segment(
        chosen.data, mask=specimen.mask, axes=chosen.axes, spacing=spacing, progress=progress, **arguments
    )


def quantify(
    specimen: Specimen,
    settings: Settings,
    result: Any,
    labels: Any,
    shares: Any = None,
    progress: Progress = None,
) -> Analysis:
    """The steps after `classify`. `labels` and `shares` are the result's, or stored copies of them."""
    names = class_names(result)
    tables = {"measurements": class_table(specimen.named(settings), labels, shares, names)}
    objects, classes, notes = None, list[int](), list[str]()
    if settings.objects is not None:
        objects, classes = find_objects(
            specimen, labels, settings, part(progress, 0, 0.5), names, notes.append
        )
        tables["objects"] = object_table(specimen, objects, settings, part(progress, 0.5, 1), labels, names)
    tables["images"] = image_table(specimen, tables.get("objects"), [names[each] for each in classes])
    return Analysis(result, objects, classes, tables, notes)


def class_names(result: Any) -> dict[int, str]:
    """The name of each class of a result or a model, by its number."""
    return dict(zip(result.classes, result.names, strict=True))


def are_named(names: Mapping[int, str]) -> bool:
    """Whether any class has a name besides its number."""
    return any(name != f"class {number}" for number, name in names.items())


def find_objects(
    specimen: Specimen,
    labels: Any,
    settings: Settings,
    progress: Progress = None,
    names: Mapping[int, str] | None = None,
    warn: Callable[[str], object] | None = None,
) -> tuple[Any, list[int]]:
    """Split the chosen classes into objects. Returns the objects, and the classes' numbers."""
    options = dict(Settings(objects=settings.objects or {}).checked().objects or {})
    chosen, labels = _for_tiles(specimen).segmented(settings), in_chunks(labels, specimen.label_axes)
    if names is None and settings.model is not None:
        names = class_names(settings.model)
    del options["classes"]
    if not (classes := _chosen_classes(settings, names)):
        found = engine.object_class(labels, axes=specimen.label_axes)
        classes = [] if found is None else [found]
    mask = labels == classes[0] if len(classes) == 1 else np.isin(labels, classes)
    spacing = _window_spacing(specimen, settings)
    objects = engine.split_objects(
        mask, chosen.data, axes=chosen.axes, spacing=spacing, progress=progress, warn=warn, **options
    )
    return objects, classes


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
) -> Table:
    """A row for each object. Where classes were joined, `labels` tell each object's own.

    `regions` are the ``"cells"`` and ``"spots"`` of the settings' channels, if they have been found already.
    """
    specimen, options = _for_tiles(specimen).named(settings), dict(settings.measurements)
    objects, labels = (in_chunks(array, specimen.label_axes) for array in (objects, labels))
    for kind, region in regions.items():
        options |= {REGIONS[kind]: None, kind: region}
    for name, channel in options.items():
        if name.endswith("_channel") and channel is not None:
            number = specimen.channel_number(channel)
            options[name] = specimen.channel_names[number] if specimen.channel_names else str(number)
    table = engine.measure_objects(
        objects, specimen.data, progress=progress, **_description(specimen), **options
    )
    if names is None and settings.model is not None:
        names = class_names(settings.model)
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
    if wanted := (settings.objects or {}).get("classes"):
        return class_numbers(wanted, names)
    others = [number for number, name in (names or {}).items() if name.casefold() != "background"]
    return others if len(others) < len(names or ()) else []


def _commonest_class(specimen: Specimen, objects: Any, labels: Any, classes: list[int]) -> list[int]:
    """For each object, the one of `classes` that most of its pixels have."""
    members = np.stack([labels == number for number in classes]).astype(np.uint8)
    table = engine.measure_objects(objects, members, axes="C" + specimen.label_axes, shape=False)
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
