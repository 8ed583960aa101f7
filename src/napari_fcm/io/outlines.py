"""Objects as outlines for other programs: ImageJ's ROIs, and GeoJSON as QuPath reads it.

Outlines follow the pixels' edges, with (0, 0) at the outer corner of the first pixel, as in both programs.
"""

import json
import math
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..engine._compute.progress import report
from ..engine.analysis.frames import Frames
from ..engine.analysis.runs import Runs, plain_labels, span_origin
from ..engine.analysis.tiles import read, tiles
from .atomic import PathLike, atomic

_IMAGEJ_LIMIT = 60535  # A ROI's position is stored in 16 bits, from -5000.
_MOVE, _LINE, _CLOSE = 0, 1, 4  # Steps of a Java path.


class Outline(NamedTuple):
    """One object in one plane. Each piece is a list of closed rings of (x, y): its edge, then its holes."""

    label: int
    frame: int
    plane: int
    pieces: list[list[np.ndarray]]


def save_rois(path: PathLike, objects: Any, *, axes: str | None = None) -> None:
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
    """
    import roifile

    frames = Frames(objects, None, axes, None, "objects")
    depth, *sides = frames.layout.volume_shape
    if not str(path).lower().endswith(".zip"):
        raise ValueError(f"ImageJ opens a set of ROIs only if its name ends in .zip, unlike {path}")
    if max(sides) > _IMAGEJ_LIMIT:
        raise ValueError(f"ImageJ's ROIs reach {_IMAGEJ_LIMIT} pixels, not {max(sides)}: use GeoJSON")

    def roi(outline: Outline) -> Any:
        rings = [ring[:-1] for piece in outline.pieces for ring in piece]
        roi = roifile.ImagejRoi(name=str(outline.label))
        corners = np.concatenate(rings)
        roi.left, roi.top, roi.right, roi.bottom = np.append(corners.min(0), corners.max(0)).tolist()
        if len(rings) == 1:
            roi.roitype, roi.n_coordinates = roifile.ROI_TYPE.TRACED, len(corners)
            roi.integer_coordinates = corners - [roi.left, roi.top]
        else:
            steps = [np.append(np.c_[[_MOVE] + [_LINE] * (len(r) - 1), r], _CLOSE) for r in rings]
            roi.roitype, roi.multi_coordinates = (
                roifile.ROI_TYPE.RECT,
                np.concatenate(steps, dtype=np.float32),
            )
            roi.shape_roi_size = len(roi.multi_coordinates)
        if len(frames) > 1:
            roi.name += f"-t{outline.frame + 1}"
        if depth > 1:
            roi.name += f"-z{outline.plane + 1}"
        if depth == 1 < len(frames) and "C" not in (axes or "").upper():
            roi.position = outline.frame + 1  # ImageJ heeds a frame's number only in a hyperstack.
        elif len(frames) * depth > 1:
            roi.z_position, roi.t_position = outline.plane + 1, outline.frame + 1
        return roi

    with atomic(path) as draft:
        roifile.roiwrite(draft, map(roi, _outlines(frames)), mode="w")


def save_geojson(
    path: PathLike, objects: Any, *, axes: str | None = None, measurements: Mapping[str, Any] | None = None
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
    measurements : dict of columns, optional
        From `measure_objects`. Each feature gets the finite numbers of its object's row.
    """
    import shapely
    from shapely.geometry import mapping

    frames = Frames(objects, None, axes, None, "objects")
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
        if any(map(_touches_itself, outline.pieces)):  # Which a valid polygon may not.
            shape = shapely.MultiPolygon([(piece[0], piece[1:]) for piece in outline.pieces])
            geometry = mapping(shapely.orient_polygons(shapely.make_valid(shape)))
        if outline.frame or outline.plane:
            geometry["plane"] = {"c": -1, "z": outline.plane, "t": outline.frame}
        properties: dict[str, Any] = {"objectType": "detection", "name": str(outline.label)}
        if (row := rows.get((outline.frame, outline.label))) is not None:
            values = zip(names, numbers[row].tolist(), strict=True)
            properties["measurements"] = {name: value for name, value in values if math.isfinite(value)}
        return {"type": "Feature", "geometry": geometry, "properties": properties}

    with atomic(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for number, outline in enumerate(_outlines(frames)):
            file.write(",\n"[not number :] + json.dumps(feature(outline), default=np.ndarray.tolist))
        file.write("\n]}\n")


def _touches_itself(rings: list[np.ndarray]) -> bool:
    corners = [tuple(corner) for ring in rings for corner in ring[1:].tolist()]
    return len(set(corners)) < len(corners)


def _outlines(frames: Frames) -> Iterator[Outline]:
    for number, frame in enumerate(frames):
        labels, parts = frames.labels[frame], []
        for box in tiles(labels):
            runs = Runs.of(plain_labels(read(labels, box)))
            parts.append((runs.owners, runs.spans + span_origin(box)))
        runs = Runs.joined(parts)
        owners, planes = runs.owners, runs.spans[:, 0]
        cuts = np.flatnonzero(np.diff(owners, prepend=0, append=0) | np.diff(planes, prepend=0, append=0))
        for start, stop in pairwise(cuts.tolist()):
            report(start / len(owners))
            yield Outline(int(owners[start]), number, int(planes[start]), _trace(runs.spans[start:stop]))


def _trace(spans: np.ndarray) -> list[list[np.ndarray]]:
    """The pieces of the spans of one plane. Pixels that share only a corner are not joined."""
    from contourpy import contour_generator

    _, rows, firsts, stops = spans.T
    top, left = rows[0] - 1, firsts.min() - 1
    steps = np.zeros((rows[-1] - top + 2, stops.max() - left + 1), np.int8)
    steps[rows - top, firsts - left] = 1
    steps[rows - top, stops - left] -= 1
    inside = steps.cumsum(axis=1, dtype=float)
    # Just above a half, so that contours cross the middles of the pixels' edges and part at saddles.
    contours: Any = contour_generator(z=inside, fill_type="OuterOffset").filled(0.501, 2)
    pieces = []
    for crossings, ends in zip(*contours, strict=True):
        doubled = np.rint(2 * crossings).astype(np.int64)
        rings = []
        for start, stop in pairwise(ends.tolist()):
            here, there = doubled[start : stop - 1], doubled[start + 1 : stop]
            # The outline turns where it goes from a vertical edge to a horizontal one, or back.
            turns = (here[:, 0] + there[:, 0]) % 2 == 1
            corners = (np.where(here % 2, here, there)[turns] + 1) // 2 + (left, top)
            rings.append(np.concatenate([corners, corners[:1]]))
        pieces.append(rings)
    return pieces
