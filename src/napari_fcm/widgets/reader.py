"""Opens the formats that napari cannot, with their axes, calibration and channel names."""

import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from napari.components import ViewerModel

from ..engine import units
from ..engine.types import Array
from ..io import list_series, read_image
from ..io.formats import FORMATS, identify, is_dicom, split_name
from ..io.image import UNKNOWN, Axis, ImageFile
from .layers.arrays import is_large
from .layers.file_info import FileInfo
from .layers.grid import LayerGrid
from .nifti import SOURCE, scanner_placement

#: napari's own reader also accepts DICOM, but it fails on most files or returns another file's pixels.
_FORMAT_NAMES = ("NIfTI", "Analyze", "MGH", "DICOM", "CZI", "ND2", "LIF", "OIB", "Imaris", "MRC")
SUFFIXES = [suffix for suffix, known in FORMATS.items() if known.name in _FORMAT_NAMES]

LayerData = tuple[Array | list[Array], dict[str, Any], str]
Paths = str | os.PathLike[str] | Sequence[str]

_LABEL_ENDINGS = ("_labels", "_objects", "_mask", "_seg", "_dseg")
_CHANNEL_COLOURS = ["cyan", "magenta", "yellow", "green", "red", "blue"]
#: A plate would otherwise add thousands of layers.
_MAX_SERIES = 24


def get_reader(path: Paths) -> Callable[[Paths], list[LayerData]] | None:
    """The reader for these files, or None if they are of a format that napari opens itself."""
    paths = _listed(path)
    return _read if paths and all(split_name(each)[1] in SUFFIXES for each in paths) else None


def open_folder(viewer: ViewerModel, path: str | os.PathLike[str]) -> None:
    """Open a folder of DICOM files, or an OME-Zarr with its calibration and channel names.

    napari offers a reader either every folder or none. If this were a reader, napari would ask which one to
    use for each folder that is dropped on it. So it is a command in the File menu.
    """
    for data, options, kind in _open(Path(path)):
        getattr(viewer, f"add_{kind}")(data, **options)


def choose_folder(viewer: ViewerModel) -> None:
    from qtpy.QtWidgets import QFileDialog

    if path := QFileDialog.getExistingDirectory(None, "Open a DICOM folder or an OME-Zarr"):
        open_folder(viewer, path)


def source_of(grid: LayerGrid) -> ImageFile:
    """A layer's axes and its file's header, without pixels. `save_rois` places outlines by these."""
    file = grid.file if grid.file and tuple(grid.file.shape) == grid.shape else None
    letters, axes, shape = file.letters if file else grid.axes, grid.axes, grid.shape
    if file and file.channel is not None and "C" not in axes:  # The layer is one of the file's channels.
        letters, axes, shape = "C" + letters, "C" + axes, (1, *shape)
    header = grid.layer.metadata.get(SOURCE, {}).get("header") if file else None
    return ImageFile(np.broadcast_to(0, shape), tuple(map(Axis, letters)), header=header, meaning=axes)


def _listed(path: Paths) -> list[Path]:
    return [Path(each) for each in ([path] if isinstance(path, str | os.PathLike) else path)]


def _read(path: Paths) -> list[LayerData]:
    paths = _listed(path)
    if len(paths) > 1 and all(is_dicom(identify(each)) for each in paths):  # Opened as a stack.
        return _layers(read_image(paths), paths[0].parent.name, str(paths[0].parent))
    return [layer for each in paths for layer in _open(each)]


def _open(path: Path) -> list[LayerData]:
    """Layers for each position, scene or series. Only the first is shown and loaded at once."""
    stem, names = split_name(path)[0], list_series(path)
    if len(names) > _MAX_SERIES:
        text = f"{path.name} holds {len(names)} images, of which the first {_MAX_SERIES} were opened"
        warnings.warn(f"{text}. A batch processes all of them.", stacklevel=1)
    layers: list[LayerData] = []
    for number, name in enumerate(names[:_MAX_SERIES]):
        several = len(names) > 1
        image = read_image(path, series=number if several else None, lazy=True)
        if number == 0 and not is_large(image.data):
            image = replace(image, data=np.asarray(image.data), levels=())
        title, place = (f"{stem} {name or number}", f"{path}#{number}") if several else (stem, str(path))
        own = _layers(image, title, place)
        layers = [(data, options | {"visible": number == 0}, kind) for data, options, kind in own] + layers
    return layers


def _layers(image: ImageFile, name: str, path: str) -> list[LayerData]:
    image = image.ordered("QCTZYXS")
    levels = [
        level.astype(level.dtype.newbyteorder("="), copy=False) for level in (image.data, *image.levels)
    ]
    file, rgb = FileInfo.of(path, image), image.letters.endswith("S")
    file = file.without(image.data.ndim - 1) if rgb else file
    options = _placement(image, file) if image.affine is None else scanner_placement(image)

    def layer(arrays: list[Array], file: FileInfo, **more: Any) -> LayerData:
        data = arrays if len(arrays) > 1 else arrays[0]
        more = options | more | {"metadata": options.get("metadata", {}) | file.metadata}
        if name.endswith(_LABEL_ENDINGS) and arrays[0].dtype.kind in "iu" and not rgb:
            return data, {key: value for key, value in more.items() if key != "colormap"}, "labels"
        return data, more | {"rgb": rgb}, "image"

    if "C" not in image.letters or image.affine is not None:
        return [layer(levels, file, name=name)]
    axis, found = image.letters.index("C"), []
    options = {key: [*values[:axis], *values[axis + 1 :]] for key, values in options.items()}
    count = image.data.shape[axis]
    for number, colour in zip(range(count), cycle(_CHANNEL_COLOURS if count > 1 else ["gray"])):
        title = file.channel_names[number] if file.channel_names else f"channel {number}"
        arrays = [level[(*[slice(None)] * axis, number)] for level in levels]
        style = {"name": f"{name} {title}", "colormap": colour, "blending": "additive"}
        found.append(layer(arrays, file.without(axis, number), **style))
    return found


def _placement(image: ImageFile, file: FileInfo) -> dict[str, Any]:
    unit = units.full_name(file.unit) if file.unit and units.is_known(file.unit) else "pixel"
    letters = image.letters[: len(file.shape)]
    labels = [str(k - len(letters)) if a == UNKNOWN else a.lower() for k, a in enumerate(letters)]
    steps = file.steps if file.has_every_step else [None] * len(letters)
    return {
        "scale": [step or 1.0 for step in steps],
        "units": [unit if step else "pixel" for step in steps],
        "axis_labels": labels,
    }
