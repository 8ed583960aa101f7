"""Turns strokes on any number of images into a model. Everything here computes, so it belongs in a job."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .... import engine
from ....batch import classify
from ....engine.compute import reporting
from ....io import Settings
from ...jobs import Progress, part
from ...layers.arrays import Pixels, load
from ...layers.outputs import checksum
from ...layers.plane import Plane
from ...layers.subject import Subject
from .preview import Previewed

_PRIORS = "This preview is without the prior maps. Run uses them."


@dataclass(frozen=True)
class PaintedImage:
    """An image and its strokes. `source` is the name under which a model file keeps them."""

    source: str
    subject: Subject
    strokes: Pixels


class Memory:
    """What the last stroke's job worked out, and the next can use again."""

    def __init__(self) -> None:
        self.lock = threading.RLock()  # The preview and Run share it.
        self._slots: dict[Any, tuple[Any, Any, Any]] = {}

    def recall(self, slot: Any, key: Any, make: Any, hold: Any = None) -> Any:
        """`make()`, unless `slot` has it for this `key`. `hold` keeps alive what the key has ids of."""
        if slot not in self._slots or self._slots[slot][0] != key:
            self._slots[slot] = key, make(), hold
        return self._slots[slot][1]

    def forget(self, *slots: Any) -> None:
        """Drop all but these."""
        self._slots = {slot: kept for slot, kept in self._slots.items() if slot in slots}


def _key(subject: Subject) -> Any:
    """Changes with anything that changes the pixels. A mask is painted in place, so it is read."""
    mask = subject.mask and (getattr(subject.mask.data, "name", None) or checksum(subject.mask.data))
    arrays = [id(layer.data) for layer in (*subject.channels, *subject.priors)]
    grid = subject.grid
    return arrays, subject.picked, grid.axes, grid.spacing, grid.unit, mask


@dataclass(frozen=True)
class Course:
    """A snapshot of all that has been taught.

    Attributes
    ----------
    start : Settings, optional
        Their result on the first image stands wherever the strokes do not contradict it.
    opened : Model, optional
        It is used as it is until the strokes differ from its own.
    absent : tuple of Strokes
        Those of `opened` whose images are not in the viewer. They are kept for later, but teach nothing.
    """

    lessons: tuple[PaintedImage, ...]
    names: Mapping[int, str]
    start: Settings | None
    opened: Any = None
    absent: tuple[Any, ...] = ()
    memory: Memory = field(default_factory=Memory)

    def model(self, progress: Progress) -> Any:
        """The model, or None while nothing is painted or opened."""
        with self.memory.lock:
            painted = [
                engine.Strokes.of(lesson.strokes.labels(lesson.subject.grid), lesson.source)
                for lesson in self.lessons
            ]
            marks = _marks(painted)
            if not marks or (self.opened and _marks([*painted, *self.absent]) == _marks(self.opened.strokes)):
                model = self.opened
            else:
                key = marks, [_key(lesson.subject) for lesson in self.lessons], self.start
                model = self.memory.recall("model", key, lambda: self._fit(painted, progress), self.lessons)
        return model and model.named({k: name for k, name in self.names.items() if k in model.classes})

    def _fit(self, painted: list[Any], progress: Progress) -> Any:
        canvases = [self._canvas(lesson.subject, progress) for lesson in self.lessons]
        start = [None] * len(canvases)
        if self.start is not None:
            start[0] = self._start(part(progress, 0, 2))
        sources = [lesson.source for lesson in self.lessons]
        model = engine.fit(
            canvases, strokes=painted, start=start, sources=sources, progress=part(progress, 1, 2)
        )
        return replace(model, strokes=(*model.strokes, *self.absent))

    def _start(self, progress: Progress) -> Any:
        subject, settings = self.lessons[0].subject, self.start
        assert settings is not None

        def make() -> Any:
            own = replace(settings, channels=subject.picked)
            return classify(subject.specimen(progress), own, progress).labels

        return self.memory.recall("start", (_key(subject), settings), make, subject)

    def _canvas(self, subject: Subject, progress: Progress) -> Any:
        def make() -> Any:
            return engine.Canvas(subject.segmented(progress))

        taught = any(lesson.subject.grid.layer is subject.grid.layer for lesson in self.lessons)
        slot = id(subject.grid.layer) if taught else "other"
        return self.memory.recall(slot, (_key(subject), subject.names), make, subject)

    def preview(self, plane: Plane, uncertainty: bool, progress: Progress) -> Previewed | None:
        """What the model makes of a plane. None if there is neither a model nor a start for it."""
        with self.memory.lock:
            self.memory.forget("model", "start", "other", *(id(k.subject.grid.layer) for k in self.lessons))
            if (model := self.model(progress)) is None:
                if self.start is None or self.lessons[0].subject.grid.layer is not plane.whole.grid.layer:
                    return None
                return Previewed(load(self._start(progress)[plane.region], progress))
            canvas = self._canvas(plane.whole, progress)
            with reporting(progress):  # So that the next stroke need not wait for this one.
                labels, memberships = canvas.preview(model, plane.region)
        doubt = np.asarray(engine.uncertainty(memberships)) if uncertainty else None
        return Previewed(labels, doubt, notes=(*model.warnings, *[_PRIORS] * bool(plane.whole.priors)))


def _marks(strokes: Any) -> dict[str, tuple[bytes, bytes]]:
    """What is painted, in a form that can be compared."""
    return {
        each.source: (each.index.astype(np.int64).tobytes(), each.values.astype(np.int64).tobytes())
        for each in strokes
        if each is not None and each.values.size
    }
