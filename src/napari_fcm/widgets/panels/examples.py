"""Teaches touching objects from a few that the user has corrected in a small box."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from magicgui.widgets import CheckBox, PushButton
from napari.layers import Layer
from napari.utils.events import Event
from qtpy.QtCore import QTimer

from ... import engine
from ...engine.deep.classifier import CLASSIC, DEEP
from ...engine.messages import counted
from ...engine.types import Progress
from ..controls.corrections import CorrectionTools
from ..controls.image_form import is_image
from ..controls.layout import Fold, Note, column, hint, row, with_path
from ..controls.panel import Panel
from ..jobs import Work
from ..layers.arrays import file_values
from ..layers.marks import Marks, marks_in
from ..layers.outputs import origin_of, original_of, uncover
from ..warmup import await_kernels
from .find.step import MODEL_FILES, Find
from .find.strokes_form import source_name
from .split import SplitObjects

Marked = TypeVar("Marked", bound=engine.Strokes)

#: The strokes that add to examples, in the order of their numbers from 1.
_BRUSHES = {
    "Background": "Paint on what was counted but is no object, above all if no box shows such a thing.",
    "Object": "Paint inside an object that was missed.",
    "Boundary": "Paint between two objects that were joined.",
}


class ExamplesForm(Panel):
    """Learn gives its model to `find`, and has `objects` count the chosen image. `fold` holds the fields."""

    def __init__(self, find: Find, objects: SplitObjects) -> None:
        super().__init__(find.viewer, "Learn")
        self._find, self._objects, self._image = find, objects, find.inputs.image
        self.box_button = PushButton(text="Draw a box", tooltip="On any plane of any image. All boxes count.")
        self.from_result = CheckBox(
            value=True,
            text="Start from the result",
            tooltip="A new box holds the objects that were counted. Untick it if they are of no use.",
        )
        self.tools = CorrectionTools(self.viewer)
        self.brushes = {name: PushButton(text=name, tooltip=text) for name, text in _BRUSHES.items()}
        self.save_button = PushButton(text="Save model…", tooltip="With its examples.")
        self.note = Note()
        self._marking = column(
            hint("Correct every object in the box:"), self.tools, self.run_button, labels=False
        )
        more = hint("Still wrong? Draw another box, or paint a stroke, and Learn again:")
        self._improving = column(more, row(*self.brushes.values()), self.save_button, labels=False)
        self.fold = Fold(
            "Cells touch? Mark examples",
            hint("Take about 15 objects, with some background."),
            row(self.box_button, self.from_result),
            self._marking,
            self,
            self._improving,
            self.note,
            summary=str,
        )
        self.as_step(find.inputs.main)
        self._restored_from: engine.Model | None = None
        self._drawn = QTimer(self.native)  # napari reports a box before it has finished it.
        self._drawn.setSingleShot(True)
        self._drawn.timeout.connect(self._start_boxes)
        self.box_button.changed.connect(self.draw_box)
        for number, button in enumerate(self.brushes.values(), 1):
            button.changed.connect(partial(self.paint_with, number), max_args=0)
        for button in self.tools.buttons.values():
            button.changed.connect(self._show_marks, max_args=0)
        with_path(self.save_button, find.save_model, "Save the model", MODEL_FILES, "model.json")
        self._image.changed.connect(self._image_changed)
        find.teach.changed.connect(self._model_changed)
        self.viewer.layers.events.inserted.connect(self._inserted, position="last")
        self.viewer.layers.events.removed.connect(self._update, position="last")
        self._update()

    @property
    def marks(self) -> Marks | None:
        """Those of the chosen image."""
        return marks_in(self.viewer).get(self._image.value)

    def _own_marks(self) -> Marks:
        marks = self.marks or Marks(self.viewer, self._find.inputs.main.grid())
        self._update()
        self._show_marks()
        return marks

    def _result(self) -> Layer | None:
        """The chosen image's objects, if they have been counted."""
        layer = self._objects.layer
        return layer if layer is not None and original_of(layer) is self._image.value else None

    def draw_box(self) -> None:
        """Let the next drag draw a box. The objects to start from are counted first, if need be."""
        if self.from_result.value and (self._result() is None or self._objects.earlier_step()):
            self._objects.run(self._await_box)
        else:
            self._await_box()

    def _await_box(self) -> None:
        with self.reporting_errors():
            boxes = self._own_marks().boxes
            if (result := self._result()) is not None:  # It shows where a box would help.
                result.visible = True
            self.viewer.layers.selection.active, boxes.mode = boxes, "add_rectangle"
            self.status.say("Drag a box on the image.")

    def _box_changed(self, event: Event) -> None:
        if event.action in ("added", "changed"):
            self._drawn.start()

    def _start_boxes(self) -> None:
        if (marks := self.marks) is None:
            return
        with self.reporting_errors():
            result = self._result() if self.from_result.value else None
            marks.start(None if result is None else file_values(result))
            self.status.say("")
            if marks.boxes.mode == "add_rectangle":
                marks.boxes.mode = "pan_zoom"
                self._show_marks()
                self.tools.choose("add" if result is None else "split")

    def paint_with(self, number: int) -> None:
        """Take the brush for one of `_BRUSHES`. The result stays in view, to show its mistakes."""
        with self.reporting_errors():
            strokes = self._own_marks().add_strokes()
            if (result := self._result()) is not None:
                result.visible = True
            self.viewer.layers.selection.active = strokes
            strokes.selected_label, strokes.mode = number, "paint"

    def _show_marks(self) -> None:
        """Show the chosen image with its marks on top, and no result or other image's marks."""
        layers, own = self.viewer.layers, self.marks
        self._find.preview.checkbox.value = False
        uncover(self.viewer, self._image.value)
        for layer in layers:
            if origin_of(layer) and not is_image(layer):
                layer.visible = False
        for marks in marks_in(self.viewer).values():
            for layer in marks.layers:
                layer.visible = marks is own
        if own and list(layers[-len(own.layers) :]) != own.layers:
            layers.move_multiple([layers.index(layer) for layer in own.layers], len(layers))

    def _image_changed(self) -> None:
        for marks in marks_in(self.viewer).values():
            for layer in marks.layers:
                layer.visible = marks.image is self._image.value
        self._update()

    def _absent(self, saved: Sequence[Marked | None]) -> list[Marked]:
        """Those of a model's examples or strokes whose images are not in the viewer."""
        here = {name for k in self.viewer.layers if is_image(k) for name in (k.name, source_name(k))}
        return [each for each in saved if each is not None and each.source not in here]

    def prepare(self) -> Work:
        marks, earlier = marks_in(self.viewer), self._find.teach.examples_model
        names = [source_name(image) for image in marks]
        # Two images of one name must not share their examples in a file.
        sources = [k.name if names.count(name) > 1 else name for k, name in zip(marks, names, strict=True)]
        examples = [own.examples(source) for own, source in zip(marks.values(), sources, strict=True)]
        if not any(each and each.values.max() > 1 for each in examples):
            raise ValueError("no box holds an object: draw a box, and outline its objects with Add")
        strokes = [own.painted(source) for own, source in zip(marks.values(), sources, strict=True)]
        inputs = [self._find.inputs.layers_of(image) for image in marks]
        features = DEEP if self._find.teach.deep.value else CLASSIC
        absent = (self._absent(earlier.examples), self._absent(earlier.strokes)) if earlier else ([], [])
        self.tools.choose(None)

        def work(progress: Progress) -> Iterator[Callable[[], object]]:
            await_kernels(progress, "strokes", "examples")
            images = [each.read_segmented(lambda fraction: progress(0.0)) for each in inputs]
            model = engine.fit(
                images,
                objects=examples,
                strokes=strokes,
                features=features,
                sources=sources,
                progress=progress,
            )
            model = replace(
                model, examples=(*model.examples, *absent[0]), strokes=(*model.strokes, *absent[1])
            )
            yield partial(self._use, model)

        return work

    def _use(self, model: engine.Model) -> None:
        used = [each for each in model.examples if each and not self._absent([each])]
        count = sum(len(set(each.runs[:, 2].tolist()) - {1}) for each in used)
        self._restored_from = model
        self._find.use_model(model)
        self._find.preview.checkbox.value = False  # The whole image is run at once.
        learnt = f"Learnt from {counted(count, 'object')} on {counted(len(used), 'image')}."
        self.status.say("\n".join([learnt, *map(self.worded, model.warnings)]))
        self._objects.classes.value = ""  # The model knows which class the objects are.
        self._objects.parameters.fields["membranes"].value = None
        self._find.run(partial(self._objects.run, self._show_result))

    def _show_result(self) -> None:
        if (marks := self.marks) is not None:
            marks.objects.visible = False
        self.viewer.layers.selection.active = self._result()

    def _model_changed(self) -> None:
        """Put the examples of an opened model back on their images."""
        model, earlier = self._find.teach.examples_model, self._restored_from
        if model and not (earlier and model.examples is earlier.examples):
            self._restored_from, self.fold.expanded = model, True
            for layer in list(self.viewer.layers):
                self._restore(layer)
        self._update()

    def _inserted(self, event: Event) -> None:
        self._restore(event.value)
        self._update()

    def _restore(self, image: Layer) -> None:
        if not (model := self._find.teach.examples_model) or not is_image(image):
            return
        with self.reporting_errors():
            grid, names = self._find.inputs.layers_of(image).grid, (image.name, source_name(image))

            def own(saved: Iterable[Marked | None]) -> Marked | None:
                return next(
                    (k for k in saved if k and k.source in names and k.shape == grid.label_shape), None
                )

            examples, strokes = own(model.examples), own(model.strokes)
            if not (examples or strokes):
                return
            if earlier := marks_in(self.viewer).get(image):
                earlier.give_up()
            marks = Marks(self.viewer, grid)
            if examples:
                marks.restore(examples)
            if strokes:
                marks.add_strokes(strokes.to_array())
            marks.objects.visible = False

    def _update(self) -> None:
        marks, model = self.marks, self._find.teach.examples_model
        self.tools.attach(marks and marks.objects, self._find.inputs.main.grid() if marks else None)
        if marks:
            marks.boxes.events.data.connect(self._box_changed)
        self._marking.native.setVisible(bool(marks_in(self.viewer)))
        self._improving.native.setVisible(model is not None)
        absent = (
            sorted({each.source for each in self._absent([*model.examples, *model.strokes])}) if model else []
        )
        listed = ", ".join(absent[:3]) + ", …" * (len(absent) > 3)
        self.note.say(
            f"The model was also taught on {listed}. Open those before you Learn again." * bool(absent)
        )

    def closed(self) -> None:
        """The marks outlast this panel, which must leave them to the next."""
        super().closed()
        self._image.changed.disconnect(self._image_changed)
        for marks in marks_in(self.viewer).values():
            marks.boxes.events.data.disconnect(self._box_changed)
        self.tools.attach(None)
        self._restored_from = None
