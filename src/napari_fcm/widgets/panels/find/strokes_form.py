"""The fields for teaching with strokes, and the strokes layers that go with them."""

import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np
from magicgui.widgets import CheckBox, Container, PushButton
from napari.layers import Labels, Layer
from napari.utils.events import Event
from psygnal import SignalInstance

from .... import engine
from ....batch.classes import class_names
from ....engine.cache import Cache
from ....engine.messages import counted
from ....engine.parameters import TAUGHT_SENSITIVITY
from ....io import Settings
from ...controls.axes import grid_of
from ...controls.edits import EditWatcher
from ...controls.fields import parameter_field
from ...controls.image_form import ImageForm, is_image, is_labels
from ...controls.layer_fields import LayerChoice
from ...controls.layout import Fold, Note, changed_fields, column, row
from ...controls.panel import Panel
from ...layers.arrays import array_on, blank_labels, over_channels
from ...layers.colours import class_colormap, recolour
from ...layers.file_info import file_info, grid_shape
from ...layers.grid import LayerGrid, move_to, placement
from ...layers.image_layers import ImageLayers
from ...layers.outputs import RECORD, origin_of, uncover
from .class_list import ClassList
from .training import PaintedImage, Training

_FROM_UNAIDED = "Start from the unaided result"
#: The image of each strokes layer that was made here, so that a widget that is opened later finds it.
_images: weakref.WeakKeyDictionary[Layer, weakref.ref[Layer]] = weakref.WeakKeyDictionary()


def source_name(image: Layer) -> str:
    """What a model file calls an image. The file's name stays the same if the layer is renamed."""
    file = file_info(image)
    return Path(file.path).name if file and origin_of(image) is None else image.name


class TeachForm(Container):
    """Emits `changed` with a setting, and `painted` with each stroke, undo and redo."""

    def __init__(self, panel: Panel, inputs: ImageForm) -> None:
        self._panel, self._viewer, self._inputs = panel, panel.viewer, inputs
        self.add_button = PushButton(
            text="Paint strokes on this image",
            tooltip="Adds a strokes layer. Paint where the result is wrong, and it follows.",
        )
        self.layer = LayerChoice(
            self._viewer,
            lambda layer: is_labels(layer) and origin_of(layer) is None,
            "Strokes",
            "This image's strokes. It can be any labels layer, in which 0 means not painted.",
            "none",
        )
        self.classes = ClassList()
        self.class_button = PushButton(text="Add a class")
        self.colour_button = PushButton(text="Colour…", tooltip="Of the class that is highlighted.")
        self.enabled_box = CheckBox(
            value=True, text="Use what was taught", tooltip="Untick it to segment without the strokes."
        )
        self.keep = CheckBox(
            value=True,
            text=_FROM_UNAIDED,
            tooltip="That result is kept wherever your strokes do not correct it, so one stroke is enough.\n"
            "Untick it if that result is of no use, as for classes that differ in texture.",
        )
        self.deep = CheckBox(
            text="Use deep features",
            tooltip="A pretrained network helps with classes that differ in texture or shape.\n"
            "It takes a few seconds for each image, and the first time it is downloaded (88 MB).",
        )
        self.uncertainty = CheckBox(
            text="Show where to paint next", tooltip="Bright where the model is unsure."
        )
        self.sensitivity = parameter_field(TAUGHT_SENSITIVITY)
        self.note = Note()
        self.save_button = PushButton(text="Save model…", tooltip="With its strokes and the classes' names.")
        self.open_button = PushButton(text="Open model…")
        self._details = column(row(self.class_button, self.colour_button), self.keep, labels=False)
        files = row(self.save_button, self.open_button)
        options = column(self.layer), self.uncertainty, self.deep, self.enabled_box, files
        self.more = Fold("Model and options", *options, summary=changed_fields(self.deep, self.enabled_box))
        self._details.native.layout().insertWidget(0, self.classes.native)
        widgets = [self.add_button, self._details, self.note, self.more]
        super().__init__(widgets=widgets, labels=False)
        self.margins = (0, 0, 0, 0)
        self.native.layout().setSpacing(4)
        self.painted = SignalInstance()
        self.opened: engine.Model | None = None
        self._absent: list[engine.Strokes] = []
        self._restored: dict[Layer, engine.Strokes] = {}
        self._strokes: dict[Layer, Labels] = {}
        self._cache = Cache()
        self._is_painted = False
        self._watcher = EditWatcher(panel.native, self._edited)
        self.add_button.changed.connect(self.add_strokes)
        self.class_button.changed.connect(self.add_class)
        self.enabled_box.changed.connect(self._update)
        self.classes.chosen.connect(self.paint_with)
        self.colour_button.changed.connect(self.classes.pick_colour)
        self.classes.edited.connect(self._name_classes)
        self.layer.changed.connect(self._assign, priority=1)
        inputs.image.changed.connect(self._image_changed, priority=1)
        self._viewer.layers.events.removed.connect(self._removed, position="first")
        self._viewer.layers.events.inserted.connect(self._inserted, position="last")
        self._viewer.layers.selection.events.active.connect(self._selected)
        layers = self._viewer.layers
        for layer in [each for each in layers if each in _images]:  # From before the widget was last closed.
            if (image := _images[layer]()) in layers and grid_shape(image) == grid_shape(layer):
                self._attach(image, layer)
        self._update()

    def release(self) -> None:
        """Forget the strokes and any opened model. The layers stay in the viewer."""
        self.opened, self._strokes, self._restored, self._absent, self._cache = None, {}, {}, [], Cache()
        self._image_changed()

    def summary(self) -> str:
        """What decides the classes, if it is not the method alone."""
        used = ["a model from examples" if self.examples_model else "an opened model"] * bool(self.opened)
        used += [f"strokes on {counted(len(self._strokes), 'image')}"] * bool(self._strokes)
        return f"In use: {' and '.join(used)}" if self.active else ""

    @property
    def active(self) -> bool:
        """Whether strokes or a model decide the classes."""
        return self.enabled_box.value and bool(self._strokes or self.opened)

    @property
    def examples_model(self) -> engine.Model | None:
        """The opened model, if it is from examples. Strokes alone would make it forget its objects."""
        return self.opened if self.opened and self.opened.examples else None

    @property
    def is_started_unaided(self) -> bool:
        return self.keep.value and bool(self._strokes) and not self.opened

    @property
    def has_sensitivity(self) -> bool:
        """Whether strokes decide the classes, so that `sensitivity` acts in place of the method's."""
        if self.opened and not self._is_painted:
            return self.active and (self.opened.pixels or self.opened).classifier is not None
        return self.active and (self._is_painted or not self.keep.value)

    def training(self, inputs: ImageLayers, unaided: Settings) -> Training:
        """All that has been painted, for a job. `inputs` is the chosen image."""
        examples = []
        for image, strokes in self._strokes.items():
            own = self._inputs.layers_of(image)
            examples.append(PaintedImage(source_name(image), own, array_on(strokes, own.grid)))
        sources = [example.source for example in examples]
        examples = [  # Two images of one name must not share their strokes in a file.
            replace(k, source=k.inputs.grid.name) if sources.count(k.source) > 1 else k for k in examples
        ]
        earlier = inputs.settings(model=self.opened) if self.opened else unaided
        start = earlier if self.keep.value and examples else None
        return Training(
            tuple(examples),
            self.classes.names,
            start,
            self.opened,
            tuple(self._absent),
            self._cache,
            self.sensitivity.value,
            self.deep.value,
            self.classes.colours,
        )

    def add_strokes(self) -> None:
        """Give the chosen image a strokes layer, unless it has one, and select the brush."""
        with self._panel.reporting_errors():
            grid = self._inputs.main.grid()
            if self.opened and not self.enabled_box.value and not self._strokes:  # A fresh start.
                self.release()
            if grid.layer not in self._strokes:
                layer = self._new_layer(grid)
                if not (self._strokes or self.opened):
                    self.classes.include(*range(1, self._inputs.classes.value + 1))
                self._attach(grid.layer, layer)
            self.enabled_box.value = True
            self.paint_with(min(self.classes.names, default=1))
            self.changed.emit(self)
            self.painted.emit()

    def _new_layer(self, grid: LayerGrid, painted: np.ndarray | None = None) -> Labels:
        if painted is None:
            painted = blank_labels(grid, np.uint8)
        record = {RECORD: {"output": "strokes", "source": grid.name, "roles": list(grid.roles)}}
        layer = Labels(
            over_channels(painted, grid),
            name=f"{grid.name} strokes",
            colormap=class_colormap(),
            opacity=1,
            metadata=grid.layer.metadata | record,
            **placement(grid.layer),
        )
        layer.brush_size = min(max(3, max(grid.shape[-2:]) // 150), 15)
        _images[layer] = weakref.ref(grid.layer)
        return self._viewer.add_layer(layer)

    def _attach(self, image: Layer, strokes: Labels) -> None:
        self._strokes[image] = strokes
        self._is_painted |= strokes not in _images or bool(strokes.data.any())
        if strokes in _images:
            _images[strokes] = weakref.ref(image)
            for name in placement(image):
                image.events[name].connect(self._realign)
            self._realign()
        if {"index", "class"} <= set(strokes.features):
            self.classes.names = self.classes.names | dict(
                strokes.features[["index", "class"]].to_numpy().tolist()
            )
        self._name_classes()
        self._image_changed()

    def _realign(self, *_: object) -> None:
        """Keep the strokes on their image when it is calibrated or moved, or the brush would miss."""
        for image, strokes in self._strokes.items():
            if strokes in _images and strokes.ndim == image.ndim:
                move_to(strokes, placement(image))

    def add_class(self) -> None:
        number = max(self.classes.names, default=0) + 1
        self.classes.include(number)
        self._name_classes()
        self.paint_with(number)

    def paint_with(self, number: int) -> None:
        if (layer := self.layer.value) is not None:
            self._viewer.layers.selection.active = layer
            layer.selected_label, layer.mode = number, "paint"
        self.classes.highlight(number)

    def _name_classes(self) -> None:
        names = self.classes.names
        for layer in self._strokes.values():
            if layer in _images:
                recolour(layer, self.classes.colours)
            # Features that the user has given a layer are not replaced.
            if layer in _images and set(layer.features) <= {"index", "class"}:
                layer.features = {"index": list(names), "class": list(names.values())}

    def use_model(self, model: engine.Model) -> None:
        """Work with a saved model. Its strokes go back onto their images, now or when those are opened."""
        # The sensitivity is the slider's from here on. Left in the model, it would also shift the start.
        is_taught = (model.pixels or model).classifier is not None
        self.opened = model.with_sensitivity(0) if is_taught else model
        self._strokes, self._restored = {}, {}
        self.sensitivity.value = model.parameters["sensitivity"] if is_taught else 0
        strokes = () if model.examples else model.strokes  # `ExamplesForm` has those that go with examples.
        self._absent = [each for each in strokes if each is not None and each.values.size]
        self.classes.picked = model.colours
        self.classes.names = class_names(model)
        self.keep.text = "Start from the opened model"
        self.deep.value = model.deep is not None
        self.keep.value = self.enabled_box.value = True
        for layer in [self._inputs.image.value, *self._viewer.layers]:
            self._restore(layer)
        self._image_changed()
        self.changed.emit(self)

    def _restore(self, image: Layer | None) -> None:
        if image is None or not self._absent or not is_image(image) or image in self._strokes:
            return
        chosen = image is self._inputs.image.value
        grid = self._inputs.main.grid() if chosen else grid_of(image, self._viewer)
        for each in self._absent:
            if each.source in (source_name(image), image.name) and tuple(each.shape) == grid.label_shape:
                self._absent = [other for other in self._absent if other is not each]
                self._restored[image] = each
                self._attach(image, self._new_layer(grid, each.to_array()))
                return

    def _inserted(self, event: Event) -> None:
        with self._panel.reporting_errors():
            self._restore(event.value)
        self._update()

    def _removed(self, event: Event) -> None:
        if is_image(event.value):
            self._cache = Cache()  # It may hold that image, and its features.
        if event.value in self._restored:  # Closing an image takes nothing from the opened model.
            self._absent.append(self._restored.pop(event.value))
            self._update()
        for image, strokes in list(self._strokes.items()):
            if event.value in (image, strokes):
                del self._strokes[image]
                if strokes in self._watcher.layers:
                    self._watch(None)
                self._update()
                self.changed.emit(self)

    def _selected(self, event: Event) -> None:
        for image, strokes in self._strokes.items():
            if event.value is strokes:
                self._inputs.image.suggest(image)

    def _assign(self, strokes: Labels | None) -> None:
        if (image := self._inputs.image.value) is None or strokes is self._strokes.get(image):
            return
        self._strokes.pop(image, None)
        if strokes is not None and grid_shape(strokes) != grid_shape(image):
            self._panel.show_error(ValueError(f"'{strokes.name}' has another shape than '{image.name}'"))
        elif strokes is not None:
            self.classes.include(*np.unique(np.asarray(strokes.data)).tolist())
            self._attach(image, strokes)
        self._image_changed()

    def _image_changed(self) -> None:
        image = self._inputs.image.value
        own = self._strokes.get(image)
        with self.layer.changed.blocked():
            self.layer.suggest(own)
        self._watch(own)
        if self._strokes and image is not None and image in self._viewer.layers:
            self._bring_forward(image, own)
        self._update()

    def _watch(self, strokes: Labels | None) -> None:
        self._watcher.stop()
        for before in self._watcher.layers:
            before.events.selected_label.disconnect(self._label_changed)
        if strokes is not None:
            strokes.events.selected_label.connect(self._label_changed)
        self._watcher.watch(strokes)

    def _bring_forward(self, image: Layer, own: Labels | None) -> None:
        """Show this image with its own strokes, so that none is painted while another image covers it."""
        uncover(self._viewer, image)
        for strokes in self._strokes.values():
            strokes.visible = strokes is own

    def raise_strokes(self) -> None:
        layers = self._viewer.layers
        if (own := self.layer.value) is not None and layers[-1] is not own:
            layers.move(layers.index(own), len(layers))

    def _label_changed(self, event: Event) -> None:
        self.classes.highlight(event.source.selected_label)

    def _edited(self) -> None:
        self._is_painted = True
        for layer in self._watcher.layers:
            if layer.selected_label not in (0, *self.classes.names):
                self.classes.include(layer.selected_label)
                self._name_classes()
        self.painted.emit()

    def _update(self) -> None:
        if self.classes.names and not (
            self._strokes or self.opened
        ):  # The classes went with the last strokes.
            self.classes.names, self.classes.picked, self.keep.text = {}, {}, _FROM_UNAIDED
            self._is_painted = False
            self.sensitivity.value = 0
            self.keep.value = self.enabled_box.value = True
        self._details.native.setVisible(bool(self._strokes or self.opened) and not self.examples_model)
        self.add_button.native.setVisible(self._inputs.image.value not in self._strokes or not self.active)
        self.add_button.enabled = not (self.examples_model and self.active)
        self.save_button.enabled = self._inputs.image.value is not None
        lines = [f"Strokes on {len(self._strokes)} images are used together."] * (len(self._strokes) > 1)
        lines += ["Paint under Cells touch? Mark examples."] * (not self.add_button.enabled)
        if self._absent:
            sources = ", ".join(each.source for each in self._absent[:3]) + ", …" * (len(self._absent) > 3)
            lines.append(f"The model was also painted on {sources}. Open those to use their strokes.")
        self.note.say("\n".join(lines))
