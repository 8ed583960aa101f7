"""Asks what a stack's leading axes are, and shows what was taken from its file."""

import weakref
from collections.abc import Callable, Sequence

from magicgui.widgets import Container, Widget
from napari.components import ViewerModel
from napari.layers import Layer

from ...batch.reading import PARTIAL_SIZE
from ...engine.messages import counted
from ..layers.file_info import FileInfo, file_info, grid_shape
from ..layers.grid import CHANNELS, DEPTH, ROLES, SLICES, TIME, LayerGrid, axis_names, default_roles
from ..layers.outputs import RECORD
from .fields import Choice
from .layer_fields import AXES, LayerChoice
from .layout import align_labels, hint, sentence

_HELP = (
    "depth: the planes form one volume, and are each other's neighbours.\n"
    "time, slice by slice: each frame or plane is treated on its own.\n"
    "channels: the planes are features of one pixel."
)

#: For each layer, the roles that the user has chosen, and the defaults that they stand in for.
_chosen: weakref.WeakKeyDictionary[Layer, tuple[list[str], list[str]]] = weakref.WeakKeyDictionary()


def _as_chosen(layer: Layer, defaults: list[str]) -> list[str]:
    roles, replaced = _chosen.get(layer, (defaults, defaults))
    return roles if replaced == defaults else defaults


def grid_of(layer: Layer, viewer: ViewerModel) -> LayerGrid:
    """The grid of an image that is not chosen in a form, with the roles that it last had in one."""
    return LayerGrid.of(layer, _as_chosen(layer, default_roles(layer, viewer)))


class LayerAndAxes(Container):
    """A choice of layer, one field for each of its leading axes, and then any other fields.

    For a layer without a file of its own, `other_file` may give one to take the axes and pixel size from.
    """

    def __init__(
        self,
        viewer: ViewerModel,
        choice: LayerChoice,
        *others: Widget,
        other_file: Callable[[Layer], FileInfo | None] = lambda layer: None,
    ) -> None:
        super().__init__(widgets=[choice, *others])
        self._other_file = other_file
        self.note = hint()
        self.native.layout().addWidget(self.note.native)
        self.margins = (0, 0, 0, 0)
        self.native.layout().setSpacing(4)
        self._viewer, self._choice = viewer, choice
        self._layer: Layer | None = None
        self._key: object = None
        self._defaults: list[str] = []
        self.role_fields: dict[int, Choice] = {}
        choice.changed.connect(self._rebuild, priority=AXES)
        self.changed.connect(self._describe)
        viewer.dims.events.axis_labels.connect(self._rebuild)
        self._rebuild()

    def grid(self, roles: Sequence[str] = ()) -> LayerGrid:
        """A snapshot of the chosen layer's grid, with these roles or else those that the fields show."""
        layer = self._choice.required()
        return LayerGrid.of(layer, roles or self._shown_roles(), self._file(layer))

    def _shown_roles(self) -> list[str]:
        fields = self.role_fields
        return [fields[a].value if a in fields else role for a, role in enumerate(self._defaults)]

    def _remember(self) -> None:
        if self._layer is not None:
            _chosen[self._layer] = self._shown_roles(), self._defaults

    def refresh(self) -> None:
        """Call `other_file` again."""
        self._rebuild()

    def _file(self, layer: Layer) -> FileInfo | None:
        return file_info(layer) or self._other_file(layer)

    def _describe(self, *_: object) -> None:
        """Say what the file adds to the layer, since napari's own controls do not show it."""
        try:
            grid = self.grid()
        except ValueError:  # Run says what is wrong.
            self.note.say("")
            return
        facts = []
        if (file := grid.file) is not None:
            if len(file.shape) > 2 and "Q" not in file.letters and grid.layer.axis_labels[-1][-1:].isdigit():
                facts.append(f"axes {file.letters}")
            if grid.length_unit and not grid.layer.units[-1].is_compatible_with("m"):
                facts.append(f"pixels of {' × '.join(f'{step:.4g}' for step in grid.spacing)} {grid.unit}")
        lines = [f"From the file: {', '.join(facts)}."] if facts else []
        notes = file.notes if file and RECORD not in grid.layer.metadata else ()
        if grid.partly_calibrated:
            notes = (*notes, f"{PARTIAL_SIZE} and voxels count as cubes: set the layer's scale and units")
        self.note.say("\n".join(lines + list(map(sentence, notes))))

    def show_axes(self, axes: str) -> None:
        """Show the roles that the engine's `axes` stand for, if they can be this layer's."""
        axes = axes.upper().replace("S", "C")
        if len(axes) == len(self._defaults) + 1:
            axes = axes.removesuffix("C")
        elif len(axes) == len(self._defaults) - 1 and CHANNELS in self._defaults:  # Saved for one channel.
            at = self._defaults.index(CHANNELS)
            axes = f"{axes[:at]}C{axes[at:]}"
        if len(axes) == len(self._defaults):
            for axis, field in self.role_fields.items():
                if axes[axis] != "T" or field.value != SLICES:
                    field.value = {"T": TIME, "C": CHANNELS}.get(axes[axis], DEPTH)

    def _rebuild(self, *_: object) -> None:
        layer = self._choice.value
        if layer is not self._layer:
            self._watch(layer)
        roles, shape = (self._roles(layer), grid_shape(layer)) if layer is not None else ([], ())
        if (key := (id(layer), roles, shape)) != self._key:  # Otherwise keep what the user has chosen.
            self._key, self._defaults = key, roles
            for field in self.role_fields.values():
                self.remove(field)
            self.role_fields = {
                axis: Choice(choices=ROLES, value=_as_chosen(layer, roles)[axis], tooltip=_HELP)
                for axis, role in enumerate(roles)
                if axis < len(roles) - 2 or role != DEPTH
            }
            self._name_fields()
            for position, field in enumerate(self.role_fields.values(), 1):
                field.changed.connect(self._remember, priority=1)
                self.insert(position, field)
            self.changed.emit(self)
        self._name_fields()
        self._describe()
        align_labels(self)

    def _name_fields(self) -> None:
        if (layer := self._layer) is not None:
            names, shape = axis_names(layer, self._viewer), grid_shape(layer)
            for axis, field in self.role_fields.items():
                is_named = len(self.role_fields) > 1 or not names[axis][-1:].isdigit()
                planes = counted(shape[axis], "plane")
                field.label = f"Axis {names[axis][:5]}, {planes}" if is_named else f"Take {planes} as"

    def _roles(self, layer: Layer) -> list[str]:
        """An output inherits the roles that were chosen for its source."""
        recorded = layer.metadata.get(RECORD, {}).get("roles", ())
        if len(recorded) == layer.ndim:
            return list(recorded)
        return default_roles(layer, self._viewer, self._file(layer))

    def _watch(self, layer: Layer | None) -> None:
        for name in ("data", "axis_labels", "units", "scale", "metadata"):
            if self._layer is not None:
                self._layer.events[name].disconnect(self._rebuild)
            if layer is not None:
                layer.events[name].connect(self._rebuild)
        self._layer = layer
