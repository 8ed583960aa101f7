"""Takes one image through the steps, and writes its outputs into a staging folder."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__, io
from ..engine import DEFAULT_METHOD, Segmentation
from ..engine.arrays import inside_mask, is_lazy
from ..engine.compute import reporting
from ..engine.image import Image
from ..engine.messages import counted
from ..engine.types import Array, Labels, Progress, Table
from ..io import lazy
from ..io.atomic import staging
from ..io.documents import as_json
from ..io.figure import save_figure
from ..io.formats import write_drafts
from ..io.image import CHANNELS, ImageFile
from ..io.preview import draw_preview
from ..io.settings import Settings
from .classes import class_names
from .derivatives import sidecars
from .items import Item
from .naming import KINDS, output_name
from .records import Columns
from .steps import Analysis, classify, part, quantify, with_brain_mask
from .tables import REGIONS


@dataclass(frozen=True)
class Outputs:
    """Drafts by kind of output, columns by name of table, and the picture for the page."""

    drafts: dict[str, Path]
    tables: dict[str, Columns]
    object_classes: list[int]
    vote: tuple[int, float] | None
    warnings: list[str]
    preview: str


def produce(
    item: Item,
    image: Image,
    settings: Settings,
    kinds: Collection[str],
    stage: Path,
    progress: Progress,
    object_class: int | None = None,
) -> Outputs:
    grid: ImageFile = image.source
    # No draft is named like a result, so nothing takes it for one.
    drafts = {
        kind: stage / output_name(f"partial-{index}", kind, item.first.result_extension).replace("_", "-")
        for index, kind in enumerate(KINDS)
    }
    chunked = is_lazy(image.data)
    fitted = 0.2 if chunked else 0.6
    image = with_brain_mask(image, settings)
    result = classify(image, settings, part(progress, 0, fitted))
    chosen, notes = image.segmented(settings), [*grid.notes, *result.warnings]

    weighted = "memberships" in kinds or "fractions" in kinds or settings.brain
    wanted = {*kinds, *["fractions"] * (weighted and chunked)}
    images = _images(result, chosen, grid, wanted, notes)
    if "mask" in kinds:
        images["mask"] = grid.like(inside_mask(image.mask).astype(np.uint8)).as_labels()
    # A lazy volume is labelled once, as it is written. What follows reads those labels back.
    with reporting(part(progress, fitted, 0.7)):
        written = write_drafts({drafts[kind]: file for kind, file in images.items()}, stage)
    labels, shares = written[drafts["labels"]], None
    if weighted and chunked:
        shares = np.moveaxis(written[drafts["fractions"]], images["fractions"].axes.index("C"), 0)
    elif weighted:
        shares = result.fractions
    if chunked and "objects" in kinds and is_lazy(result.labels) and not is_lazy(labels):
        labels = lazy.as_dask(labels, result.labels.chunksize)  # They are mapped from a file.
    if chunked and is_lazy(labels):
        sizes = iter(labels.chunksize)
        blocks = [-1 if letter in CHANNELS else next(sizes) for letter in image.axes]
        image = replace(image, data=lazy.in_blocks(image.data, blocks))
    analysis = quantify(image, settings, result, labels, shares, part(progress, 0.7, 0.95), object_class)
    notes += analysis.warnings
    own, clarity = analysis.vote
    if own is not None and analysis.object_classes[:1] != [own]:
        notes.append(
            f"by itself this image would take class {own} for its objects, "
            f"but clearer images take class {analysis.object_classes[0]}, so that was used"
        )

    if analysis.objects is not None:
        write_objects(
            analysis.objects, analysis.tables["objects"], grid, {k: drafts[k] for k in KINDS if k in kinds}
        )
    labels, names = lazy.in_chunks(labels, image.label_axes), class_names(result)
    shown = replace(chosen, data=lazy.in_chunks(chosen.data, chosen.axes), affine=grid.affine)
    if "overlay" in kinds:
        caption = f"{result.parameters['method']}, {counted(result.n_clusters, 'class', 'classes')}"
        save_figure(drafts["overlay"], shown, {caption: labels}, names, item.stem)
    outlined, name_of, kinds_shown = labels, names, list(result.names)
    if analysis.objects is not None:
        table = analysis.tables["objects"]
        split = [names[k] for k in analysis.object_classes]
        if not split:  # Cells between membranes are of no class.
            kinds_shown = split = ["cell"]
        classes = table.get("class", split * len(table["label"]))
        outlined, name_of = analysis.objects, dict(zip(table["label"].tolist(), classes, strict=True))
    brain = inside_mask(image.mask) if settings.brain else None
    others = {
        kind: (image.named(settings).with_channels([settings.measurements[REGIONS[kind]]]), found)
        for kind, found in analysis.regions.items()
    }
    preview = draw_preview(shown, outlined, kinds_shown, name_of, outlined is not labels, brain, others)
    drafts["settings"].write_text(as_json(_document(item, settings, analysis, notes)), "utf-8")
    for kind, text in sidecars(names, is_stripped=image.mask is None).items():
        if kind in kinds:
            drafts[kind] = stage / f"partial-{kind}"
            drafts[kind].write_text(text, "utf-8", newline="")
    tables = {name: {k: v.tolist() for k, v in table.items()} for name, table in analysis.tables.items()}
    vote = None if own is None else (int(own), float(clarity))
    drafts = {kind: drafts[kind] for kind in kinds}
    return Outputs(drafts, tables, analysis.object_classes, vote, notes, preview)


def _images(
    result: Segmentation, chosen: Image, grid: ImageFile, kinds: Collection[str], notes: list[str]
) -> dict[str, ImageFile]:
    """The outputs of `classify` that are images, by kind."""
    images = {"labels": grid.like(result.labels).as_labels()}
    for kind in "memberships", "fractions":
        if kind in kinds:
            images[kind] = _stacked(grid, getattr(result, kind), result.names, shares=True)
    names = chosen.channel_names or ()
    looked = result.parameters["method"] == DEFAULT_METHOD  # For it, to find no shading is a finding.
    if result.bias_kind is None and not looked and {"bias", "corrected"} & set(kinds):
        notes.append("no bias field was estimated, so the field is 1 and the corrected image is unchanged")
    if "bias" in kinds:
        fields = result.bias_fields
        if fields is None:  # In the same shape as the other images' fields.
            fields = np.stack([np.ones_like(result.labels, np.float32)] * chosen.layout.n_channels)
        images["bias"] = _stacked(grid, fields, names)
    if "corrected" in kinds:
        corrected, axes = result.corrected(chosen.data), chosen.layout.axes
        channels = np.moveaxis(corrected, axes.index("C"), 0) if "C" in axes else corrected[None]
        images["corrected"] = _stacked(grid, channels[: chosen.layout.n_channels], names)
    return images


def _stacked(grid: ImageFile, stack: Array, names: Collection[str], shares: bool = False) -> ImageFile:
    if len(stack) == 1:
        return grid.like(stack[0])
    named = replace(grid.like_channels(stack), channel_names=tuple(names) if len(names) == len(stack) else ())
    return named if shares else replace(named, kind="image")


def write_objects(objects: Labels, table: Table, grid: ImageFile, drafts: dict[str, Path]) -> None:
    """Write objects as an image, as ROIs and as GeoJSON, as far as `drafts` has a path for that kind."""
    if "objects" in drafts:
        highest = int(table["label"].max(initial=0))
        narrow = objects.astype(np.uint16 if highest < 2**16 else np.uint32)
        with staging(drafts["objects"].parent) as scratch:  # Apart from that of the labels, which is in use.
            write_drafts({drafts["objects"]: grid.like(narrow).as_labels()}, scratch)
    if "rois" in drafts:
        io.save_rois(drafts["rois"], objects, like=grid)
    if "geojson" in drafts:
        numbers = {name: column for name, column in table.items() if column.dtype.kind != "O"}
        io.save_geojson(drafts["geojson"], objects, like=grid, measurements=numbers)


def _document(item: Item, settings: Settings, analysis: Analysis, notes: list[str]) -> dict[str, Any]:
    """The settings that repeat this image's result, and what was found."""
    result = analysis.result
    geometry = {name: result.parameters[name] for name in ("axes", "spacing")}
    repeat = replace(settings, parameters={**settings.parameters, **geometry}, model=None, positive=None)
    run = {
        "napari_fcm": __version__,
        "image": item.name,
        "classes": class_names(result),
        "object_classes": analysis.object_classes,
        "centers": np.where(np.isfinite(result.centers), result.centers, np.array(None)),
        "n_iter": result.n_iter,
        "converged": result.converged,
        "bias_kind": result.bias_kind,
        "estimates": result.estimates,
        "warnings": notes,
    }
    # A model is too large to repeat beside each image.
    return repeat.document() | ({"model": "settings.json"} if settings.model else {}) | {"run": run}
