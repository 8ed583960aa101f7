"""`fit`: one set of classes for many images, with or without strokes."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from ._arrays.inputs import check_array, is_lazy
from ._arrays.intensity import spread_indices
from ._arrays.named import aligned
from ._compute.progress import Callback, reporting, stage
from .canvas import Canvas
from .methods import DEFAULT_METHOD
from .model import STROKES, Extent, Model, Names, class_names, feature_steps
from .options import MethodName, Options
from .parameters import N_CLUSTERS
from .result import SegmentationWarning
from .segmentation import apply_model, check_request, segment_unaided
from .strokes import Strokes

MAX_PAINTED_CHANNELS = 32  # Each has some 45 features, and a fit solves for all of them at once.
_UNPAINTED_IMAGES = 4  # Images without strokes that lend a fit their pixels.


def fit(
    images: Any,
    n_clusters: int | str | None = None,
    *,
    strokes: Any = None,
    names: Names = None,
    start: Any = None,
    masks: Any = None,
    axes: Any = None,
    spacing: Any = None,
    method: MethodName | str = DEFAULT_METHOD,
    sources: Sequence[str] | None = None,
    progress: Callback | None = None,
    **parameters: Unpack[Options],
) -> Model:
    """Find one set of classes for many images, for ``segment(image, model=model)`` to apply.

    Parameters
    ----------
    images : sequence of array or Canvas
        Or one array, in which case `strokes`, `start` and `masks` are one array too. The images may differ in
        size and exposure, but not in their channels. They are taken from the sequence one at a time.
    n_clusters : int or "auto", optional
        The number of classes; 3 by default. Together with `strokes`, the images are first segmented unaided,
        and that is the `start`.
    strokes : sequence of array, Strokes or None
        For each image, an array of its labels' shape in which 0 is unpainted and 1 to 255 are classes.
    names : sequence of str or mapping, optional
        In the order of the rising class numbers, or by those numbers.
    start : sequence of array or None
        For each image, the labels of an earlier result. They stand wherever the strokes do not overrule
        them, so that one stroke of one class is enough.
    masks : sequence of array or None
    axes, spacing : optional
        As in `segment`: one for all images, or a list with one for each. Spacings must share a unit.
    method : str
        The unaided method; a key of `METHODS`.
    sources : sequence of str, optional
        A name for each image, used in errors and kept with its strokes.
    progress : callable, optional
        As in `segment`.
    **parameters
        The unaided method's own.

    Returns
    -------
    Model

    Warns
    -----
    SegmentationWarning
        If the strokes of two classes cannot be told apart.

    See Also
    --------
    segment, Canvas, napari_fcm.io.save_model

    Examples
    --------
    >>> from napari_fcm.engine import segment
    >>> full, empty = np.random.default_rng(0).normal(100, 10, (2, 64, 64))
    >>> full[20:40, 20:40] += 100
    >>> painted = np.zeros((64, 64), int)
    >>> painted[5:60, 8], painted[22:38, 30] = 1, 5
    >>> model = fit([full], strokes=[painted], names=["medium", "cell"])
    >>> model
    Model(method='strokes', classes={1: 'medium', 5: 'cell'})
    >>> np.unique(segment(empty, model=model).labels).tolist()
    [1]
    """
    if isinstance(images, Canvas) or hasattr(images, "shape"):
        images, strokes, start, masks = (
            [each] if each is not None and not _is_one_each(each) else each
            for each in (images, strokes, start, masks)
        )
    if isinstance(images, str) or not hasattr(images, "__getitem__") or not len(images):
        raise ValueError("images must be an array, or a list that holds at least one")
    lot = Lot(images, masks, axes, spacing, sources)
    with reporting(progress):
        model = fit_model(lot, n_clusters, strokes, start, method, parameters).named(names)
    for note in model.warnings:
        warnings.warn(note, SegmentationWarning, stacklevel=2)
    return model


def fit_model(
    lot: "Lot", n_clusters: int | str | None, strokes: Any, start: Any, method: str, parameters: Any
) -> Model:
    """`fit`, once its images are gathered."""
    painted, earlier = lot.each(strokes, "strokes"), lot.each(start, "start")
    if strokes is None:
        if start is not None:
            raise ValueError("start is a result for strokes to correct, but there are no strokes")
        return _unaided(lot, N_CLUSTERS.default if n_clusters is None else n_clusters, method, parameters)
    if n_clusters is not None and start is None:
        with stage(0, 0.4):
            unaided = _unaided(lot, n_clusters, method, parameters)
        with stage(0.4, 1):
            return _taught(
                lot, painted, lambda number, canvas: apply_model(canvas, unaided, None, {}, ()).labels
            )
    if parameters or method != DEFAULT_METHOD or n_clusters is not None:
        given = next(iter(parameters), "method" if n_clusters is None else "n_clusters")
        raise ValueError(
            f"{given} is for an unaided run, which strokes need only with n_clusters and no start"
        )
    return _taught(lot, painted, lambda number, canvas: earlier[number])


def _is_one_each(value: Any) -> bool:
    """Whether it is a list that holds one image's array, and not the nested lists of the array itself."""
    return isinstance(value, list | tuple) and len(value) == 1 and not isinstance(value[0], list | tuple)


class Lot:
    """The images of a fit, opened one at a time."""

    def __init__(
        self,
        images: Any,
        masks: Any = None,
        axes: Any = None,
        spacing: Any = None,
        sources: Sequence[str] | None = None,
    ) -> None:
        self.images, self.count = images, len(images)
        self.masks, self.sources = self.each(masks, "masks"), self.each(sources, "sources")
        self.axes = self.each(axes, "axes") if isinstance(axes, list | tuple) else [axes] * self.count
        several = isinstance(spacing, list | tuple) and any(each is None or np.ndim(each) for each in spacing)
        self.spacing = self.each(spacing, "spacing") if several else [spacing] * self.count
        self.channels: int | None = None

    def each(self, values: Any, name: str) -> Any:
        if values is None:
            return [None] * self.count
        if hasattr(values, "shape") or isinstance(values, str) or not hasattr(values, "__len__"):
            raise TypeError(f"{name} must be a list with one entry, or None, for each image")
        if len(values) != self.count:
            raise ValueError(f"{name} has {len(values)} entries for {self.count} images")
        return values

    @contextmanager
    def open(self, number: int) -> Iterator[Canvas]:
        """An error about the image says which it is."""
        canvas, described = self.images[number], (self.masks[number], self.axes[number], self.spacing[number])
        try:
            if not isinstance(canvas, Canvas):
                canvas = Canvas(canvas, *described)
            elif any(each is not None for each in described):
                raise ValueError("a Canvas has its own mask, axes and spacing")
            self.channels = self.channels or canvas.layout.n_channels
            if canvas.layout.n_channels != self.channels:
                raise ValueError(
                    f"it has {canvas.layout.n_channels} channels, and the others {self.channels}"
                )
            yield canvas
        except (TypeError, ValueError) as error:
            if type(error) not in (TypeError, ValueError) or not (self.sources[number] or self.count > 1):
                raise
            raise type(error)(f"{self.sources[number] or f'image {number}'}: {error}") from None


def _unaided(lot: Lot, n_clusters: int | str, method: str, parameters: Any) -> Model:
    from ._run.pooling import Pool

    pool = Pool(*check_request(n_clusters, method, parameters), lot.count)
    for number in range(lot.count):
        with stage(0.8 * number / lot.count, 0.8 * (number + 1) / lot.count), lot.open(number) as c:
            if lot.count == 1 and len(c.frames) == 1:
                return segment_unaided(c, n_clusters, method, parameters).model
            pool.add(c)
    with stage(0.8, 1):
        return pool.model()


def _taught(
    lot: Lot, painted: Sequence[Any], earlier: Callable[[int, Canvas], Any], fills: bool = True
) -> Model:
    """`fills` is whether solid fills count as outside the mask."""
    from .features.bank import Bank
    from .learning.fills import fill_of, is_flat_taught
    from .learning.lessons import lesson_of, strokes_by_frame
    from .learning.teaching import teach

    bare = [number for number in range(lot.count) if painted[number] is None]
    used = [number for number in range(lot.count) if painted[number] is not None]
    used += [bare[i] for i in spread_indices(len(bare), _UNPAINTED_IMAGES)]
    kept: list[Strokes | None] = [None] * lot.count
    lessons, size, has_outside = [], None, False
    for place, number in enumerate(used):
        with stage(0.6 * place / len(used), 0.6 * (place + 1) / len(used)), lot.open(number) as canvas:
            if canvas.layout.n_channels > MAX_PAINTED_CHANNELS:
                raise ValueError(f"strokes take at most {MAX_PAINTED_CHANNELS} channels, not {lot.channels}")
            size = size or Extent.of(canvas)
            bank, frames = Bank(feature_steps(canvas, size)), {}
            if painted[number] is not None:
                strokes = Strokes.of(
                    aligned(painted[number], canvas.given, "strokes"), lot.sources[number] or ""
                )
                kept[number] = strokes = replace(
                    strokes, shape=_labels_shape(canvas, strokes.shape, "strokes")
                )
                frames = strokes_by_frame(canvas, strokes)
            start = _start_frames(canvas, earlier(number, canvas))
            for t in frames or canvas.frames[len(canvas.frames) // 2 :][:1]:
                given = frames.get(t), None if start is None else start[t]
                fills = fills and not is_flat_taught(canvas, t, bank.steps, *given)
                fill = fill_of(canvas, t, bank.steps) if fills else None
                has_outside |= fill is not None or canvas.mask is not None
                lessons.append(lesson_of(canvas, t, bank, *given, fill))
        if not fills and any(each and each.extractor.fill for each in lessons):
            return _taught(lot, painted, earlier, fills=False)
    if not any(lessons) or size is None:
        raise ValueError("the mask is empty, or the images hold only NaN and infinity inside it")
    with stage(0.6, 1):
        classes, classifier, reference, centers, confused = teach([each for each in lessons if each])
    numbers = {int(number) for strokes in kept if strokes for number in np.unique(strokes.runs[:, 2])}
    if lost := sorted(numbers - set(classes)):
        raise ValueError(f"the strokes of class {lost[0]} lie outside the mask, or on NaN")
    notes = tuple(
        f"the strokes of classes {a} and {b} cannot be told apart: they look alike in intensity, edges and "
        "texture. Check them for slips, paint more, or join the two classes"
        for a, b in confused
    )
    return Model(
        STROKES,
        classes,
        class_names(None, classes),
        centers,
        reference,
        **size._asdict(),
        strokes=tuple(kept),
        warnings=notes,
        classifier=classifier,
        described={"fill": "class" if not fills else "outside" if has_outside else "unseen"},
    )


def _labels_shape(canvas: Canvas, shape: tuple[int, ...], name: str) -> tuple[int, ...]:
    """The labels' shape, from which `shape` may differ only by axes of length 1."""
    wanted = canvas.layout.label_shape
    if [length for length in shape if length != 1] != [length for length in wanted if length != 1]:
        raise ValueError(f"the shape of {name} is {shape}, but this image needs {wanted}")
    return wanted


def _start_frames(canvas: Canvas, start: Any) -> Any:
    """Earlier labels as (T..., Z, Y, X)."""
    if start is None:
        return None
    start = check_array(aligned(start, canvas.given, "start"), "start")
    if is_lazy(start):
        import dask.array

        start = dask.array.asarray(start)
    return canvas.layout.label_frames(start.reshape(_labels_shape(canvas, start.shape, "start")))
