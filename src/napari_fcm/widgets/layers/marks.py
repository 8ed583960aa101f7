"""The layers on which the examples of one image are marked."""

from collections.abc import Iterator

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Layer, Shapes
from scipy import ndimage

from ... import engine
from ...engine.types import Array
from .arrays import blank_labels, over_channels, without_channels
from .colours import class_colormap
from .grid import LayerGrid, move_to, placement
from .outputs import RECORD

_BOX_STYLE = {"face_color": "transparent", "edge_color": "yellow", "opacity": 1}


class Marks:
    """An image's boxes, the objects in them, and any strokes. Only what lies in a box is an example."""

    def __init__(self, viewer: ViewerModel, grid: LayerGrid) -> None:
        self._viewer, self._grid, self.image = viewer, grid, grid.layer
        self._marked = blank_labels(grid, np.uint16)
        self.objects = self._labels("examples", self._marked, opacity=0.6)
        width = max(1, max(grid.shape[-2:]) // 400)
        self.boxes = Shapes(ndim=len(grid.shape), name=f"{grid.name} boxes", edge_width=width, **_BOX_STYLE)
        self.strokes: Labels | None = None
        self._started = np.empty(0, np.intp)  # The flat indices of all pixels that were ever in a box.
        self._unmarked = np.empty(0, np.intp)  # Those in a box that a model's own examples left out.
        self._numbers: tuple[int, dict[int, int]] = 0, {}  # A result's id, and our numbers for its objects.
        for name in placement(grid.layer):
            grid.layer.events[name].connect(self._realign)
        self._realign()
        self.boxes.fcm_marks = self  # Not in its metadata, which napari copies and saves.
        viewer.add_layer(self.boxes)

    @property
    def layers(self) -> list[Layer]:
        """Those that are in the viewer, from the bottom up."""
        return [k for k in (self.objects, self.strokes, self.boxes) if k in self._viewer.layers]

    @property
    def is_whole(self) -> bool:
        """Whether neither the image, the objects nor the boxes were deleted."""
        return all(layer in self._viewer.layers for layer in (self._grid.layer, self.objects, self.boxes))

    def give_up(self) -> None:
        """Let the layers be ordinary ones from now on."""
        del self.boxes.fcm_marks

    def _labels(self, kind: str, data: np.ndarray, **style: object) -> Labels:
        grid = self._grid
        metadata = grid.layer.metadata | {RECORD: {"output": kind, "roles": list(grid.roles)}}
        layer = Labels(over_channels(data, grid), name=f"{grid.name} {kind}", metadata=metadata, **style)
        layer.brush_size = 3
        move_to(layer, placement(grid.layer))
        return self._viewer.add_layer(layer)

    def _realign(self) -> None:
        """Keep the marks on their image when it is calibrated or moved."""
        for layer in (self.objects, self.strokes, self.boxes):
            if layer is not None:
                move_to(layer, placement(self._grid.layer))

    def add_strokes(self, painted: np.ndarray | None = None) -> Labels:
        """The strokes layer, which is made if there is none."""
        if self.strokes is None or self.strokes not in self._viewer.layers:
            data = blank_labels(self._grid, np.uint8) if painted is None else painted
            self.strokes = self._labels("example strokes", data, colormap=class_colormap(), opacity=1)
        return self.strokes

    def _insides(self) -> Iterator[np.ndarray]:
        """For each box, the indices of its pixels along the labels' axes."""
        from skimage.draw import polygon

        kept = [axis for axis, letter in enumerate(self._grid.axes) if letter != "C"]
        last = np.c_[list(self._grid.shape)] - 1
        for kind, corners in zip(self.boxes.shape_type, self.boxes.data, strict=True):
            if kind not in ("rectangle", "polygon"):
                raise ValueError(
                    f"'{self.boxes.name}' may hold only rectangles and polygons: delete the {kind}"
                )
            plane, place = np.flatnonzero(np.ptp(corners, axis=0) > 1e-3), np.rint(corners[0]).astype(int)
            if len(plane) == 2:
                pixels = polygon(corners[:, plane[0]], corners[:, plane[1]], np.take(self._grid.shape, plane))
                index = np.repeat(place[:, None], len(pixels[0]), axis=1)
                index[plane] = pixels
                yield index[kept][:, (index == index.clip(0, last)).all(axis=0)]

    def _flat(self, index: np.ndarray) -> np.ndarray:
        return np.ravel_multi_index(tuple(index), self._marked.shape)

    def start(self, result: Array | None) -> None:
        """Copy a result's objects, or nothing, to the pixels that are in a box for the first time."""
        if self._numbers[0] != id(result):
            self._numbers = id(result), {}
        numbers = self._numbers[1]
        for index in self._insides():
            index = index[:, ~np.isin(self._flat(index), self._started)]
            self._started = np.append(self._started, self._flat(index))
            if result is not None and index.size:
                low = index.min(axis=1)
                box = tuple(map(slice, low, index.max(axis=1) + 1))
                window = np.asarray(without_channels(result[self._with_channels(box)], self._grid))
                found, which = np.unique(window[tuple(index - low[:, None])], return_inverse=True)
                new = [label for label in found.tolist() if label and label not in numbers]
                first = max([int(self._marked.max()), *numbers.values()]) + 1
                numbers |= {label: first + n for n, label in enumerate(new)}
                copied = np.array([numbers.get(label, 0) for label in found.tolist()], np.uint16)[which]
                self._marked[tuple(index)] = np.where(own := self._marked[tuple(index)], own, copied)
        self.objects.refresh()

    def _with_channels(self, box: tuple[slice, ...]) -> tuple[slice, ...]:
        parts = iter(box)
        return tuple(slice(0, 1) if letter == "C" else next(parts) for letter in self._grid.axes)

    def examples(self, source: str) -> engine.Examples | None:
        """What the boxes hold now, or None if there is no box."""
        flat = np.concatenate([self._unmarked, *map(self._flat, self._insides())])
        if not len(flat := np.setdiff1d(flat, self._unmarked)):
            return None
        return engine.Examples.at(self._marked.shape, flat, self._marked.flat[flat].astype(int) + 1, source)

    def painted(self, source: str) -> engine.Strokes | None:
        if self.strokes is None or self.strokes not in self._viewer.layers:
            return None
        return engine.Strokes.of(without_channels(self.strokes.data, self._grid), source)

    def restore(self, examples: engine.Examples) -> None:
        """Show a model's examples, with a box around each marked part of each plane."""
        index, rectangles = examples.index, []
        self._marked[tuple(index)] = np.unique(np.append(1, examples.values), return_inverse=True)[1][1:]
        labelled = [axis for axis, letter in enumerate(self._grid.axes) if letter != "C"]
        shown = [self._grid.label_axes.index(letter) for letter in "YX"]
        others = np.delete(index, shown, axis=0)
        for first in np.unique(others, axis=1, return_index=True)[1] if len(others) else [0]:
            pixels = index[shown][:, (others == others[:, [first]]).all(axis=0)]
            inside = np.zeros(np.ptp(pixels, axis=1) + 1, bool)
            inside[tuple(pixels - (low := pixels.min(axis=1))[:, None])] = True
            for rows, columns in ndimage.find_objects(ndimage.label(inside)[0]):
                top, bottom, left, right = rows.start, rows.stop, columns.start, columns.stop
                corners = np.zeros((4, len(self._grid.axes)))
                corners[:, labelled] = index[:, first]
                outline = np.array([(top, left), (top, right), (bottom, right), (bottom, left)]) + low - 0.5
                corners[:, np.take(labelled, shown)] = outline
                rectangles.append(corners)
        with self.boxes.events.data.blocker():
            self.boxes.add_rectangles(rectangles)
        self.start(None)
        self._unmarked = np.setdiff1d(self._started, self._flat(index))


def marks_in(viewer: ViewerModel) -> dict[Layer, Marks]:
    """The marks of each image. They outlast the panel, and go with their layers."""
    found = [marks for layer in viewer.layers if (marks := getattr(layer, "fcm_marks", None))]
    return {marks.image: marks for marks in found if marks.is_whole}
