"""Objects as outlines for other programs: ImageJ's ROIs, and GeoJSON as QuPath reads it.

Outlines follow the pixels' edges, with (0, 0) at the outer corner of the first pixel, as in both programs.
"""

import json
import math
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..engine.analysis.frames import Frames
from ..engine.analysis.label_tiles import whole_objects
from ..engine.analysis.tracing import trace
from ..engine.compute import report
from ..engine.types import ArrayLike
from .atomic import PathLike, atomic
from .formats._shown import Program, as_shown
from .image import ImageFile

_IMAGEJ_LIMIT = 60535  # A ROI's position is stored in 16 bits, from -5000.
_MOVE, _LINE, _CLOSE = 0, 1, 4  # Steps of a Java path.


class Outline(NamedTuple):
    """One object in one plane. Each piece is a list of closed rings of (x, y): its edge, then its holes."""

    label: int
    frame: int
    t: int  # Where the other program shows the plane.
    z: int
    pieces: list[list[np.ndarray]]
    bounds: np.ndarray  # Left, top, right and bottom.


def save_rois(
    path: PathLike, objects: ArrayLike, *, axes: str | None = None, like: ImageFile | None = None
) -> None:
    """Write a ZIP file for ImageJ's ROI Manager, with a ROI for each object in each plane and frame.

    A ROI is named by its object's label, then ``-t`` and ``-z`` with its frame and plane, from 1.

    Parameters
    ----------
    path : path
        Ending in ``.zip``. A file that is there is replaced.
    objects : array of int
        As from `split_objects`. NumPy, dask or zarr.
    axes : str, optional
        The image's, with its ``C``: ImageJ places the ROIs of a series differently if it has channels.
    like : ImageFile, optional
        The image that the objects were found in, in place of `axes`. The ROIs then lie on its file as ImageJ
        shows it, which for DICOM and for rotated pictures is not the order of the array.
    """
    import roifile

    frames, places = _arranged(objects, axes, like, "imagej")
    has_time, has_depth = places[..., 0].any(), places[..., 1].any()
    has_channels = "C" in (like.letters if like else axes or "").upper()
    sides = frames.layout.volume_shape[1:]
    if not str(path).lower().endswith(".zip"):
        raise ValueError(f"ImageJ opens a set of ROIs only if its name ends in .zip, unlike {path}")
    if max(sides) > _IMAGEJ_LIMIT:
        raise ValueError(f"ImageJ's ROIs reach {_IMAGEJ_LIMIT} pixels, not {max(sides)}: use GeoJSON")

    def roi(outline: Outline) -> Any:
        rings = [ring[:-1] for piece in outline.pieces for ring in piece]
        roi = roifile.ImagejRoi(name=str(outline.label))
        roi.left, roi.top, roi.right, roi.bottom = outline.bounds.tolist()
        if len(rings) == 1:
            roi.roitype, roi.n_coordinates = roifile.ROI_TYPE.TRACED, len(rings[0])
            roi.integer_coordinates = rings[0] - outline.bounds[:2]
        else:
            steps = [np.append(np.c_[[_MOVE] + [_LINE] * (len(r) - 1), r], _CLOSE) for r in rings]
            roi.roitype = roifile.ROI_TYPE.RECT
            roi.multi_coordinates = np.concatenate(steps, dtype=np.float32)
            roi.shape_roi_size = len(roi.multi_coordinates)
        if has_time:
            roi.name += f"-t{outline.t + 1}"
        if has_depth:
            roi.name += f"-z{outline.z + 1}"
        if has_time and not has_depth and not has_channels:
            roi.position = outline.t + 1  # ImageJ uses a frame's number only in a hyperstack.
        elif has_time or has_depth:
            roi.z_position, roi.t_position = outline.z + 1, outline.t + 1
        return roi

    with atomic(path) as draft:
        roifile.roiwrite(draft, map(roi, _outlines(frames, places, simple=False)), mode="w")


def save_geojson(
    path: PathLike,
    objects: ArrayLike,
    *,
    axes: str | None = None,
    like: ImageFile | None = None,
    measurements: Mapping[str, ArrayLike] | None = None,
) -> None:
    """Write a GeoJSON feature collection in pixels, which QuPath opens as detections named by their labels.

    Parameters
    ----------
    path : path
        A file that is there is replaced.
    objects : array of int
        As from `split_objects`. NumPy, dask or zarr. A 3-D object gives a feature in each of its planes.
    axes : str, optional
        As in `segment`.
    like : ImageFile, optional
        As in `save_rois`. The outlines then lie on the file as QuPath shows it.
    measurements : dict of columns, optional
        From `measure_objects`. Each feature gets the finite numbers of its object's row.
    """
    frames, places = _arranged(objects, axes, like, "qupath")
    columns = {name: np.asarray(column) for name, column in (measurements or {}).items()}
    if columns and not {"frame", "label"} <= set(columns):
        raise ValueError("measurements needs the columns frame and label, as from measure_objects")
    keys = zip(*(columns[name].tolist() for name in ("frame", "label") if columns), strict=True)
    rows = {key: row for row, key in enumerate(keys)}
    names = [name for name, column in columns.items() if column.dtype.kind in "buif"]
    numbers = np.column_stack([columns[name].astype(float) for name in names]) if names else np.empty((0, 0))

    def feature(outline: Outline) -> dict[str, Any]:
        geometry: dict[str, Any] = {"type": "MultiPolygon", "coordinates": outline.pieces}
        if len(outline.pieces) == 1:
            geometry = {"type": "Polygon", "coordinates": outline.pieces[0]}
        if outline.t or outline.z:
            geometry["plane"] = {"c": -1, "z": outline.z, "t": outline.t}
        properties: dict[str, Any] = {"objectType": "detection", "name": str(outline.label)}
        if (row := rows.get((outline.frame, outline.label))) is not None:
            values = zip(names, numbers[row].tolist(), strict=True)
            properties["measurements"] = {name: value for name, value in values if math.isfinite(value)}
        return {"type": "Feature", "geometry": geometry, "properties": properties}

    encode = json.JSONEncoder(check_circular=False, default=np.ndarray.tolist).encode
    with atomic(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for number, outline in enumerate(_outlines(frames, places, simple=True)):
            file.write(",\n"[not number :] + encode(feature(outline)))
        file.write("\n]}\n")


def _arranged(
    objects: ArrayLike, axes: str | None, like: ImageFile | None, program: Program
) -> tuple[Frames, np.ndarray]:
    """The objects' frames, and where the program shows each plane, as in `Shown.places`."""
    if like is not None:
        shown = as_shown(like.like(objects), program)
        return Frames(shown.image.data, None, shown.image.axes, None, "objects"), shown.places
    frames = Frames(objects, None, axes, None, "objects")
    t, z = np.indices((len(frames), frames.layout.volume_shape[0]))
    return frames, np.stack([t, z, 0 * t, 0 * t], axis=-1)


def _outlines(frames: Frames, places: np.ndarray, simple: bool) -> Iterator[Outline]:
    """With `simple`, no ring touches itself, as a valid polygon's may not."""
    for number, frame in enumerate(frames):
        for runs in whole_objects(frames.labels[frame]):
            rings = trace(runs, simple)
            if not len(rings.labels):
                continue
            corners = rings.corners
            if places[..., 2:].any():  # The tiles of a mosaic.
                corners = corners + places[number, rings.planes, 2:].repeat(np.diff(rings.starts), axis=0)
            changes = np.flatnonzero((np.diff(rings.labels) != 0) | (np.diff(rings.planes) != 0))
            firsts = np.append(0, changes + 1)
            ends = [end.reduceat(corners, rings.starts[firsts]) for end in (np.minimum, np.maximum)]
            starts, are_holes = rings.starts.tolist(), rings.are_holes.tolist()
            for label, (t, z), bounds, (first, stop) in zip(
                rings.labels[firsts].tolist(),
                places[number, rings.planes[firsts], :2].tolist(),
                np.hstack(ends),
                pairwise([*firsts.tolist(), len(are_holes)]),
                strict=True,
            ):
                pieces: list[list[np.ndarray]] = []
                for ring in range(first, stop):
                    if not are_holes[ring]:
                        pieces.append([])
                    pieces[-1].append(corners[starts[ring] : starts[ring + 1]])
                report(stop / len(are_holes))
                yield Outline(label, number, t, z, pieces, bounds)
