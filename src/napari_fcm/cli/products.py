"""Segments one image, and writes its outputs into a staging folder."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from .. import engine
from ..engine._arrays.inputs import is_lazy
from ..io import lazy
from ..io.figure import save_figure
from ..io.formats import write_drafts
from ..io.image import CHANNELS, ImageFile
from ..io.settings import Settings, write_json
from ..io.sources import Source
from .request import Loaded, Request

KINDS = ("settings", "memberships", "objects", "overlay", "labels")  # In the order of their publication.

_POWERS = {"length": "", "area": "²", "volume": "³"}


def extension_of(kind: str, source: Source) -> str:
    return {"settings": ".json", "overlay": ".png"}.get(kind, source.result_extension)


@dataclass(frozen=True)
class Products:
    """Drafts by kind of output, and columns by name of table."""

    drafts: dict[str, Path]
    tables: dict[str, dict[str, list[Any]]]
    warnings: list[str]


def produce(
    source: Source, loaded: Loaded, request: Request, stage: Path, progress: Callable[[float], object]
) -> Products:
    image = loaded.image
    # No draft is named like a result, so nothing takes it for one.
    kinds = [kind for kind in KINDS if kind in ("settings", "labels", *request.extras)]
    drafts = {
        kind: stage / f"partial-{index}{extension_of(kind, source)}" for index, kind in enumerate(kinds)
    }
    if "objects" in drafts and is_lazy(image.data):
        lazy.require_room(12 * math.prod(image.data.shape), "--objects")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", engine.SegmentationWarning)  # They are reported with the file's name.
        result = engine.segment(image.data, mask=loaded.mask, progress=progress, **loaded.arguments)

    outputs = {drafts["labels"]: image.like(result.labels)}
    if "memberships" in drafts:
        outputs[drafts["memberships"]] = image.like_channels(result.memberships)
    # A lazy volume is labelled once, as it is written. What follows reads those labels back.
    written = write_drafts(outputs, stage)
    labels, memberships = written[drafts["labels"]], None
    if "memberships" in drafts:
        memberships = np.moveaxis(
            written[drafts["memberships"]], outputs[drafts["memberships"]].axes.index("C"), 0
        )
    geometry: dict[str, Any] = {"axes": image.axes, "spacing": image.spacing}
    values = image.data
    if is_lazy(values) and is_lazy(labels):
        sizes = iter(labels.chunksize)
        values = lazy.in_blocks(values, [-1 if letter in CHANNELS else next(sizes) for letter in image.axes])
    classes = engine.measure_classes(labels, values, memberships=memberships, **geometry)
    tables = {"measurements": _with_unit(classes, image)}

    if "objects" in drafts:
        chosen = request.object_class or result.n_clusters
        if chosen > result.n_clusters:
            raise ValueError(f"--object-class is {chosen}, but there are {result.n_clusters} classes")
        objects = engine.split_objects(labels == chosen, axes=image.label_axes, spacing=image.spacing)
        tables["objects"] = _with_unit(engine.measure_objects(objects, image.data, **geometry), image)
        narrow = objects.astype(np.uint16 if objects.max() < 2**16 else np.uint32)
        write_drafts({drafts["objects"]: image.like(narrow)}, stage)
    if "overlay" in drafts:
        caption = f"{result.parameters['method']}, {result.n_clusters} classes"
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # The font lacks some scripts; the file name has them.
            save_figure(drafts["overlay"], image, {caption: labels}, result.n_clusters, source.stem)

    notes = [*loaded.warnings, *result.warnings]
    run = {
        "napari_fcm": version("napari-fcm"),
        "image": source.name,
        "centers": np.where(np.isfinite(result.centers), result.centers, np.array(None)),
        "n_iter": result.n_iter,
        "converged": result.converged,
        "estimates": result.estimates,
        "warnings": notes,
    }
    write_json(drafts["settings"], Settings(result.parameters).document() | {"run": run})
    return Products(drafts, tables, notes)


def _with_unit(table: Mapping[str, np.ndarray], image: ImageFile) -> dict[str, list[Any]]:
    """Plain columns, with the unit of the sizes after the size."""
    columns: dict[str, list[Any]] = {}
    for name, column in table.items():
        columns[name] = column.tolist()
        if name in _POWERS:
            unit = image.unit or ("px" if set(image.spacing or [1]) == {1} else "unit")
            columns["unit"] = [unit + _POWERS[name]] * len(column)
    return columns
