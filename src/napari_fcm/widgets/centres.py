"""Class centres that the user gives: painted as strokes, or typed."""

import json
from collections.abc import Callable
from typing import Any

from magicgui.widgets import CheckBox, Container, LineEdit
from napari.components import ViewerModel
from napari.layers import Layer

from .. import engine
from .arrays import Pixels, load_if_small
from .fields import LayerChoice
from .jobs import Progress
from .outputs import origin_of
from .panel import column
from .subject import Subject, is_labels


class CentresForm(Container):
    """Emits `changed` on every stroke too."""

    def __init__(self, viewer: ViewerModel) -> None:
        self.strokes = LayerChoice(
            viewer,
            lambda layer: is_labels(layer) and origin_of(layer) is None,
            "Strokes",
            "Select the image, add a labels layer, and paint over each class with a label of its own.\n"
            "The strokes set the number of classes too.",
            "none",
        )
        self.typed = LineEdit(label="Values", tooltip="One intensity per class, such as: 120, 800, 2400")
        self.typed.native.setPlaceholderText("from the image")
        self.fixed = CheckBox(
            value=True, text="Keep these centres fixed", tooltip="Otherwise the fit only starts from them."
        )
        super().__init__(widgets=[column(self.strokes, self.typed), self.fixed], labels=False)
        self.margins = (0, 0, 0, 0)
        self._layer: Layer | None = None
        self._found: dict[Any, Any] = {}
        self.strokes.changed.connect(self._watch, priority=1)

    def request(self, subject: Subject) -> Callable[[Progress], dict[str, Any]]:
        """Read the fields now. The returned function, for a job, gives their arguments of `segment`."""
        fixed = {"max_iter": 0} if self.fixed.value else {}

        def arguments(centers: list[Any]) -> dict[str, Any]:
            return {"centers": centers, "n_clusters": len(centers), **fixed} if centers else {}

        if self.strokes.value is None:
            typed = self._parse()
            return lambda progress: arguments(typed)
        strokes, found = Pixels.of(self.strokes.value, subject.grid), self._found
        key = (subject.grid.axes, *(id(channel.data) for channel in subject.channels))

        def measure(progress: Progress) -> dict[str, Any]:
            if key not in found:  # The preview asks at every plane, and this reads the whole image.
                painted = load_if_small(strokes.labels(subject.grid), progress)
                image, _ = subject.read(progress)
                centers = engine.centers_from_strokes(image, painted, axes=subject.geometry["axes"])
                found.clear()
                found[key] = centers.tolist(), subject  # Holding the arrays keeps their ids unique.
            return arguments(found[key][0])

        return measure

    def fill(self, centers: Any) -> None:
        """Show loaded centres. The loaded `max_iter` says whether they move."""
        self.strokes.value = None
        self.typed.value = "" if centers is None else json.dumps(centers)[1:-1]
        self.fixed.value = centers is None

    def forget(self) -> None:
        """Measure the strokes again when they are next needed."""
        self._found = {}

    def _parse(self) -> list[Any]:
        try:
            return list(json.loads(f"[{self.typed.value}]"))
        except ValueError:
            raise ValueError("type the centres as numbers with commas between, such as: 120, 800") from None

    def _painted(self, *_: Any) -> None:
        self.forget()
        self.changed.emit(self)

    def _watch(self, layer: Layer | None) -> None:
        for name in ("paint", "data"):
            if self._layer is not None:
                self._layer.events[name].disconnect(self._painted)
            if layer is not None:
                layer.events[name].connect(self._painted)
        self._layer = layer
        self.typed.enabled = layer is None
        self.forget()
