"""A Shapes layer as a mask."""

from functools import partial
from typing import Any

import numpy as np
from napari.layers import Layer, Shapes

from ...engine.types import Array
from .file_info import grid_shape
from .grid import conversion, to_world

BLOCK = 2048


def shapes_mask(shapes: Shapes, image: Layer) -> Array:
    """A lazy boolean array of `image`'s shape, true where a pixel's centre is inside a closed shape.

    Shapes that were all drawn at one position of a slider hold for every position of it, as an ROI does in
    ImageJ. Drawn at several, each holds for its own.
    """
    import dask.array as da

    shape = grid_shape(image)
    outlines = [
        (kind, _in_pixels(np.asarray(vertices, float), shapes, image))
        for kind, vertices in zip(shapes.shape_type, shapes.data, strict=True)
        if kind in ("rectangle", "ellipse", "polygon")
    ]
    if not outlines:
        raise ValueError(f"'{shapes.name}' has no rectangle, ellipse or polygon to use as a mask")
    spans = np.max([np.ptp(points, axis=0) for _, points in outlines], axis=0)
    plane = np.flatnonzero(spans > 1e-3).tolist()
    if len(plane) != 2:
        raise ValueError(f"the shapes of '{shapes.name}' must all be drawn in one view of '{image.name}'")
    planes = np.ptp([np.rint(points[0]) for _, points in outlines], axis=0) > 0
    compact = [length if axis in plane or planes[axis] else 1 for axis, length in enumerate(shape)]
    blank = da.zeros(compact, dtype=bool, chunks=[BLOCK if a in plane else 1 for a in range(len(shape))])
    own = [axis for axis in range(len(shape)) if planes[axis] and axis not in plane]
    drawn = blank.map_blocks(partial(_draw, outlines, plane, own), dtype=bool, meta=blank._meta)
    return da.broadcast_to(drawn, shape)


def _in_pixels(vertices: np.ndarray, shapes: Shapes, image: Layer) -> np.ndarray:
    """Vertices as indices of `image`. The last axes of the two are the same axes, as in the viewer."""
    shared = min(shapes.ndim, image.ndim)
    matrix = to_world(shapes)
    world = np.zeros((len(vertices), image.ndim))
    factors = list(map(conversion, shapes.units[-shared:], image.units[-shared:]))
    world[:, -shared:] = (vertices @ matrix[:-1, :-1].T + matrix[:-1, -1])[:, -shared:] * factors
    inverse = np.linalg.inv(to_world(image))
    return world @ inverse[:-1, :-1].T + inverse[:-1, -1]


def _draw(
    outlines: list[tuple[str, np.ndarray]],
    plane: list[int],
    own: list[int],
    block: np.ndarray,
    block_info: Any = None,
) -> np.ndarray:
    from skimage.measure import grid_points_in_poly

    start = np.array([first for first, _ in block_info[0]["array-location"]])
    inside = np.zeros(np.take(block.shape, plane), bool)
    for kind, vertices in outlines:
        if np.any(np.rint(vertices[0, own]) != start[own]):
            continue
        points = (vertices - start)[:, plane]
        low = np.clip(np.ceil(points.min(axis=0)), 0, inside.shape).astype(int)
        high = np.clip(np.floor(points.max(axis=0)) + 1, low, inside.shape).astype(int)
        box, points = inside[low[0] : high[0], low[1] : high[1]], points - low
        if kind != "ellipse":
            box |= grid_points_in_poly(box.shape, points)
        elif np.linalg.det(radii := (points[[1, 3]] - points[0]) / 2):  # The vertices are its box's corners.
            offsets = np.moveaxis(np.indices(box.shape), 0, -1) - points.mean(axis=0)
            box |= np.square(offsets @ np.linalg.inv(radii)).sum(axis=-1) <= 1
    return inside.reshape(block.shape)
