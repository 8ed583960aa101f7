"""The steps from an image and its settings to labels, objects and tables.

The widgets and the batch both call these, and nothing else, so that they give the same numbers.
"""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .. import engine
from ..engine.analysis.frames import Frames
from ..engine.analysis.objects import filters
from ..engine.analysis.objects.polarity import Vote
from ..engine.compute import reporting
from ..engine.image import Image
from ..engine.messages import Message, Remedy
from ..engine.model import EXAMPLES
from ..engine.types import Array, Labels, Progress, Table
from ..io.lazy import in_chunks
from ..io.settings import GEOMETRY, Settings
from .classes import chosen_classes, class_names
from .positives import find_cut, with_objects_for_cut
from .tables import (
    REGIONS,
    class_table,
    for_tiles,
    image_table,
    object_table,
)

#: The parameters of `segment` that also guide the objects.
HINTS = ("find", "diameter")
#: The name by which scripts written for 0.2 know `Image`.
Specimen = Image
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
    regions : dict
        The labels of the ``"cells"`` and ``"spots"`` that were measured, if the objects are in memory.
    """

    result: engine.Segmentation
    objects: Labels
    object_classes: list[int]
    tables: dict[str, Table]
    warnings: list[str]
    vote: Vote = _NO_VOTE
    regions: Mapping[str, np.ndarray] = field(default_factory=dict)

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
        ``filled_pixels`` counts the pixels of other classes that the objects took in as holes.
    regions : dict
        The ``"cells"`` and ``"spots"`` that were measured, if they were asked for.
    removed_labels : dict
        Then also the ``"objects"`` and ``"cells"`` that were filtered out, which `object_table` needs in
        order to measure the others again.
    """

    labels: Labels
    classes: list[int]
    vote: Vote
    warnings: list[str]
    table: Table
    removed: Table
    regions: dict[str, np.ndarray]
    removed_labels: dict[str, np.ndarray]


def analyse(specimen: Image, settings: Settings, progress: Progress | None = None) -> Analysis:
    """Segment an image, find its objects and measure them, as a batch does for each file.

    Examples
    --------
    >>> from napari_fcm.io import Settings
    >>> pixels = np.zeros((2, 40, 40))
    >>> pixels[:, 10:20, 10:20] = [[[90]], [[35]]]
    >>> image = Image(pixels, "CYX", channel_names=["DAPI", "GFP"])
    >>> tables = analyse(image, Settings({"method": "fcm"}, channels=["DAPI"], objects={})).tables
    >>> tables["objects"]["mean_intensity_GFP"].tolist()
    [35.0]
    """
    specimen, settings = with_brain_mask(specimen, settings), with_objects_for_cut(settings)
    result = classify(specimen, settings, part(progress, 0, 0.6))
    analysis = quantify(specimen, settings, result, result.labels, progress=part(progress, 0.6, 1))
    if settings.positive:
        cut = find_cut(settings.positive, [analysis.tables["objects"]])
        analysis.tables.update(cut.applied(analysis.tables))
    return analysis


def with_brain_mask(image: Image, settings: Settings) -> Image:
    """With an extracted mask, if the settings are for a brain and the image has no mask."""
    if not settings.brain or image.mask is not None:
        return image
    return replace(image, mask=engine.extract_brain(image.segmented(settings)))


def classify(image: Image, settings: Settings, progress: Progress | None = None) -> engine.Segmentation:
    """Segment the channels that the settings name."""
    settings = settings.checked()
    chosen = image.segmented(settings)
    arguments = {name: value for name, value in settings.parameters.items() if name not in GEOMETRY}
    if settings.model is None:
        chosen = replace(chosen, spacing=_window_spacing(image, settings))
    return engine.segment(chosen, model=settings.model, brain=settings.brain, progress=progress, **arguments)


def quantify(
    image: Image,
    settings: Settings,
    result: engine.Segmentation,
    labels: Labels,
    shares: Array = None,
    progress: Progress | None = None,
    object_class: int | None = None,
) -> Analysis:
    """The steps after `classify`. `labels` and `shares` are the result's, or stored copies of them.

    `object_class` is as for `find_objects`.
    """
    names = class_names(result)
    if settings.brain and shares is None:
        shares = result.fractions
    tables = {"measurements": class_table(image.named(settings), labels, shares, names)}
    if settings.objects is None:
        return Analysis(result, None, [], tables | {"images": image_table(image, None)}, [])
    to_edit = any(settings.measurements.get(option) is not None for option in REGIONS.values())
    found = find_objects(image, labels, settings, progress, names, object_class, to_edit, result)
    images = image_table(image, found.table, [names[each] for each in found.classes]) | found.removed
    tables |= {"objects": found.table, "images": images}
    return Analysis(result, found.labels, found.classes, tables, found.warnings, found.vote, found.regions)


def object_vote(
    image: Image, labels: Labels, settings: Settings, names: Mapping[int, str] | None = None
) -> Vote:
    """The class that this image takes for its objects, and how clear that is, from 0 to 1.

    The clarity is 1 if the settings, the hint ``find`` or the classes' names decide.
    """
    if (settings.objects or {}).get("membranes"):
        return _NO_VOTE
    if classes := chosen_classes(settings, names):
        return Vote(classes[0], 1.0)
    labels = in_chunks(labels, image.label_axes)
    return engine.vote_object_class(labels, axes=image.label_axes, find=settings.parameters.get("find"))


def find_objects(
    image: Image,
    labels: Labels,
    settings: Settings,
    progress: Progress | None = None,
    names: Mapping[int, str] | None = None,
    object_class: int | None = None,
    to_edit: bool = False,
    result: engine.Segmentation | None = None,
) -> FoundObjects:
    """Split the chosen classes into objects, measure all of them, and only then apply the filters.

    `object_class` is the experiment's decision, which overrules the image's own vote but not the settings: 1
    for the darkest class, and any other number for the brightest. With `to_edit`, objects in memory come with
    their `regions` and `removed_labels`. A model from examples brings its own objects: those of the `result`,
    which is made again if it is not given.
    """
    from ..engine.analysis.objects.split_frames import Split, split_frames

    options = dict(Settings(objects=settings.objects or {}).checked().objects or {})
    limits = filters.Limits(*(options[name] for name in filters.Limits._fields)).checked("split_objects")
    chosen, labels = for_tiles(image).segmented(settings), in_chunks(labels, image.label_axes)
    vote = used = object_vote(image, labels, settings, names)
    if object_class not in (None, vote.object_class) and not settings.parameters.get("find"):
        side = "dark" if object_class == min(names or [1]) else "bright"
        used = engine.vote_object_class(labels, axes=image.label_axes, find=side)
    classes = chosen_classes(settings, names) or ([] if used.object_class is None else [used.object_class])
    foreground = labels == classes[0] if len(classes) == 1 else np.isin(labels, classes)
    if membranes := options["membranes"]:
        if options["classes"]:
            raise ValueError("the objects are either a class or the cells between membranes: choose one")
        classes, foreground = [], np.ones_like(foreground)
    spacing = _window_spacing(image, settings)
    frames = Frames(foreground, chosen.data, chosen.axes, spacing, "mask", chosen.mask)
    shaping = (
        options["neck"],
        options["fill_holes"],
        options["border_axes"],
        settings.parameters.get("diameter"),
    )
    taught = None if membranes else _taught_objects(image, settings, result, part(progress, 0, 0.5))
    if taught is not None:
        if classes != [2]:
            raise ValueError("a model from examples finds its own objects, so their class cannot be chosen")
        split = Split(taught, {name: np.zeros(len(frames), int) for name in filters.FILTERS}, [])
    else:
        with reporting(part(progress, 0, 0.5)):
            split = split_frames(frames, limits, *shaping, specks_only=True, membranes=membranes)
    to_edit &= isinstance(split.objects, np.ndarray)
    with reporting(part(progress, 0.5, 0.5)):
        regions = find_regions(image, split.objects, settings) if to_edit else {}
    table = object_table(image, split.objects, settings, part(progress, 0.5, 1), labels, names, regions)
    notes, removed_labels = list(split.warnings), {}
    chosen_by = {"axes": image.label_axes, **limits._asdict()}
    with reporting(part(progress, 1, 1)):
        kept = engine.filter_objects(split.objects, table, warn=notes.append, **chosen_by)
    if to_edit and kept.objects is not split.objects:
        removed_labels["objects"] = split.objects * (kept.objects == 0)
        if (cells := regions.get("cells")) is not None:
            regions["cells"], *_ = engine.filter_objects(cells, table, warn=lambda note: None, **chosen_by)
            removed_labels["cells"] = cells * (regions["cells"] == 0)
    removed = {f"removed_{name}": n + kept.removed.get(name, 0) for name, n in split.removed.items()}
    if options["fill_holes"] and not membranes:
        spatial = tuple(at for at, letter in enumerate(image.label_axes) if letter != "T")
        removed["filled_pixels"] = np.asarray(((kept.objects != 0) & ~foreground).sum(spatial)).ravel()
    return FoundObjects(kept.objects, classes, vote, notes, kept.table, removed, regions, removed_labels)


def _taught_objects(
    image: Image, settings: Settings, result: engine.Segmentation | None, progress: Progress | None
) -> Labels | None:
    """The objects of a model from examples, if the result or the settings have one."""
    if result is not None and result.objects is not None:
        return result.objects
    if settings.model is None or settings.model.method != EXAMPLES:
        return None
    if image.data is None:
        problem = "a model from examples finds its objects in the image, and not in the labels"
        raise ValueError(Message(problem, Remedy("image")))
    return classify(image, settings, progress).objects


def part(progress: Progress | None, start: float, stop: float) -> Progress | None:
    return None if progress is None else lambda fraction: progress(start + fraction * (stop - start))


def find_regions(image: Image, objects: np.ndarray, settings: Settings) -> dict[str, np.ndarray]:
    """The cells and spots that the settings ask for, as labels."""
    options, regions = Settings(measurements=settings.measurements).checked().measurements, {}
    for kind, option in REGIONS.items():
        if options[option] is not None:
            stain = image.named(settings).with_channels([options[option]])
            if kind == "cells":
                labels = engine.grow_objects(objects, stain, stain=options["cell_stain"])
            else:
                labels = engine.find_spots(stain, spot_size=options["spot_size"])
            regions[kind] = np.asarray(labels)
    return regions


def _window_spacing(image: Image, settings: Settings) -> Sequence[float] | None:
    """Saved spacing shapes the windows of an image that has no calibration. It is not a calibration."""
    return settings.parameters.get("spacing") if image.spacing is None else image.spacing
