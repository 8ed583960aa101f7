"""`filter_objects`: removes objects by size or at the border, and counts what each filter removed."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...messages import Message, Remedy
from ...parameters import Parameter, check_parameters
from ..frames import Frames
from ..tiles import apply_tiled, materialised, stack_frames

FILTER_PARAMETERS = (
    Parameter(
        "min_size",
        int,
        None,
        "Objects of fewer pixels are removed. By default only specks are.",
        0,
        empty="all but specks",
        label="Smallest object",
        unit="size",
    ),
    Parameter(
        "max_size",
        int,
        None,
        "Objects of more pixels are removed. By default none are.",
        1,
        empty="no limit",
        label="Largest object",
        unit="size",
    ),
    Parameter(
        "exclude_border",
        bool,
        False,
        "Remove objects and cells that the edge of the image or mask cuts.",
        label="Leave out objects at the border",
    ),
)
BORDER_AXES = Parameter(
    "border_axes",
    str,
    "ZYX",
    "The axes whose ends count as the border. With YX, the first and last plane of a stack do not.",
    choices=("ZYX", "YX", "ZY", "ZX", "Z", "Y", "X"),
    label="Border along",
)
#: The filters in the order in which they act. An object counts for the first one that removes it.
FILTERS = {
    "specks": "as specks",
    "min_size": "as too small",
    "max_size": "as too large",
    "border": "at the border",
}
Warn = Callable[[str], object]


class Filtered(NamedTuple):
    """What `filter_objects` returns.

    Attributes
    ----------
    objects : array
        The objects that stay. They are numbered again from 1 if any was removed.
    table : dict of ndarray
        Their rows, with those numbers.
    removed : dict of ndarray
        For each filter, the number of objects that it removed from each frame.
    """

    objects: Any
    table: dict[str, np.ndarray]
    removed: dict[str, np.ndarray]


class Limits(NamedTuple):
    """The user's filters."""

    min_size: int | None = None
    max_size: int | None = None
    exclude_border: bool = False

    def checked(self, owner: str) -> "Limits":
        check_parameters(FILTER_PARAMETERS, self._asdict(), owner)
        if self.min_size and self.max_size and self.min_size > self.max_size:
            raise ValueError(
                f"min_size is {self.min_size}, above the max_size of {self.max_size}, so no object could pass"
            )
        return self

    def removes(self, sizes: np.ndarray, on_border: np.ndarray) -> dict[str, np.ndarray]:
        """For each filter, the objects that it is the first to remove."""
        small, large = sizes < (self.min_size or 0), sizes > (self.max_size or np.inf)
        cut = on_border & self.exclude_border & ~small & ~large
        return {"min_size": small, "max_size": large, "border": cut}


def filter_objects(
    objects: Any,
    table: Mapping[str, np.ndarray],
    *,
    min_size: int | None = None,
    max_size: int | None = None,
    exclude_border: bool = False,
    axes: str | None = None,
    warn: Warn | None = None,
) -> Filtered:
    """Remove objects after they have been measured, so that the others keep their cells, rings and values.

    Parameters
    ----------
    objects : array of int
        As from `split_objects`. NumPy, dask or zarr.
    table : dict of ndarray
        What `measure_objects` gave for them.
    min_size, max_size : int, optional
        Objects of fewer pixels, or of more, are removed.
    exclude_border : bool
        Whether to remove the objects whose ``on_border`` or ``cell_on_border`` is true.
    axes : str, optional
        As in `segment`.
    warn : callable, optional
        Called with the text of a warning, which is then not issued.

    Returns
    -------
    Filtered
        The ``objects`` that stay, their ``table``, and how many objects each filter ``removed``.

    Warns
    -----
    SegmentationWarning
        If the filters remove every object of a frame.

    Examples
    --------
    >>> from napari_fcm.engine import measure_objects
    >>> objects = np.array([[1, 0, 2, 2, 0, 3, 0]])
    >>> kept = filter_objects(objects, measure_objects(objects), exclude_border=True)
    >>> kept.objects.tolist(), kept.table["pixels"].tolist(), kept.removed["border"].tolist()
    ([[0, 0, 1, 1, 0, 2, 0]], [2, 1], [1])
    """
    limits = Limits(min_size, max_size, exclude_border).checked("filter_objects")
    frames, frame = Frames(objects, None, axes, None, "objects"), table["frame"]
    removes = limits.removes(table["pixels"], table["on_border"] | table.get("cell_on_border", False))
    removed = {name: np.bincount(frame[rows], minlength=len(frames)) for name, rows in removes.items()}
    kept = ~np.any(list(removes.values()), axis=0)
    if kept.all():
        return Filtered(objects, dict(table), removed)
    numbers = (np.cumsum(kept) * kept).astype(np.int32)

    def renumbered(number: int, index: tuple[int, ...]) -> Any:
        rows = np.flatnonzero(frame == number)
        rows = rows[np.argsort(table["label"][rows])]
        look_up = partial(_look_up, table["label"][rows], numbers[rows])
        return apply_tiled(look_up, [materialised(frames.labels[index])], (0, 0, 0), np.int32)

    each = (renumbered(number, index) for number, index in enumerate(frames))
    objects = stack_frames(each, frames.labels, np.int32, frames.layout)
    rows = {name: column[kept] for name, column in table.items()} | {"label": np.arange(1, kept.sum() + 1)}
    if note := all_removed(removed, np.bincount(frame[kept], minlength=len(frames)), frames):
        give_warning(note, warn)
    return Filtered(objects, rows, removed)


def axis_flags(letters: str) -> np.ndarray:
    """Whether each of Z, Y and X is among the `letters`."""
    return np.array([letter in letters for letter in "ZYX"])


def _look_up(old: np.ndarray, new: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The `new` number of each of the rising `old` labels, and 0 for any other."""
    found, values = np.zeros(labels.shape, np.int32), labels[labels != 0]
    at = np.searchsorted(old, values)
    found[labels != 0] = np.append(new, 0)[at] * (np.append(old, 0)[at] == values)
    return found


def removed_in_words(removed: Mapping[str, Any]) -> str:
    """Such as "5 as specks, 3 at the border", from each filter's counts. It is empty if all are 0."""
    totals = {name: int(np.sum(removed.get(name, 0))) for name in FILTERS}
    return ", ".join(f"{total} {FILTERS[name]}" for name, total in totals.items() if total)


def all_removed(removed: Mapping[str, np.ndarray], kept: np.ndarray, frames: Frames) -> Message | None:
    """A warning, if the filters left no object in a frame. The arguments are counts for each frame."""
    emptied = (kept == 0) & (sum(removed.values()) > 0)
    if not emptied.any():
        return None
    where = f" in {emptied.sum()} of {len(kept)} frames" if len(kept) > 1 else ""
    counts = {name: each[emptied] for name, each in removed.items()}
    problem = f"the filters removed every object{where} ({removed_in_words(counts)})"
    if counts["border"].any() and len(frames.measured_axes) == 3:
        purpose = "to keep objects that touch only the first or last plane"
        return Message(problem, Remedy("border_axes", purpose, value="YX"))
    return Message(problem)


def give_warning(note: str, warn: Warn | None) -> None:
    """Pass a warning to `warn` or, without that, issue it at the line that called the public function."""
    from ...result import SegmentationWarning

    if warn is None:
        warnings.warn(note, SegmentationWarning, stacklevel=3)
    else:
        warn(note)
