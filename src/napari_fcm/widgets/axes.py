"""Asks what a stack's leading axes are."""

from typing import Any

from magicgui.widgets import ComboBox, Container
from napari.components import ViewerModel
from napari.layers import Layer

from .fields import LayerChoice, narrow
from .grid import CHANNELS, DEPTH, ROLES, SLICES, TIME, LayerGrid, axis_names, default_roles, grid_shape
from .outputs import RECORD
from .panel import align_labels

_HELP = (
    "depth: the planes form one volume, and are each other's neighbours.\n"
    "time, slice by slice: each frame or plane is treated on its own.\n"
    "channels: the planes are features of one pixel."
)


class LayerAndAxes(Container):
    """A choice of layer, one field for each of its leading axes, and then any other fields."""

    def __init__(self, viewer: ViewerModel, choice: LayerChoice, *others: Any) -> None:
        super().__init__(widgets=[choice, *others])
        self.margins = (0, 0, 0, 0)
        self.native.layout().setSpacing(4)
        self._viewer, self._choice = viewer, choice
        self._layer: Layer | None = None
        self._key: Any = None
        self._defaults: list[str] = []
        self.role_fields: dict[int, ComboBox] = {}
        choice.changed.connect(self._rebuild, priority=1)
        viewer.dims.events.axis_labels.connect(self._rebuild)
        self._rebuild()

    def grid(self) -> LayerGrid:
        """A snapshot of the chosen layer's grid, with the roles on show."""
        layer = self._choice.required()
        fields = self.role_fields
        return LayerGrid.of(
            layer, [fields[a].value if a in fields else r for a, r in enumerate(self._defaults)]
        )

    def show_axes(self, axes: str) -> None:
        """Show the roles that the engine's `axes` stand for, if they can be this layer's."""
        if len(axes) == len(self._defaults) + 1:
            axes = axes.removesuffix("C")
        if len(axes) == len(self._defaults):
            for axis, field in self.role_fields.items():
                if axes[axis] != "T" or field.value != SLICES:
                    field.value = {"T": TIME, "C": CHANNELS}.get(axes[axis], DEPTH)

    def _rebuild(self, *_: Any) -> None:
        layer = self._choice.value
        if layer is not self._layer:
            self._watch(layer)
        roles, shape = (self._roles(layer), grid_shape(layer)) if layer is not None else ([], ())
        if (key := (id(layer), roles, shape)) != self._key:  # Otherwise keep what the user has chosen.
            self._key, self._defaults = key, roles
            for field in self.role_fields.values():
                self.remove(field)
            self.role_fields = {
                axis: narrow(ComboBox(choices=ROLES, value=role, tooltip=_HELP))
                for axis, role in enumerate(roles)
                if axis < len(roles) - 2 or role != DEPTH
            }
            self._name_fields()
            for position, field in enumerate(self.role_fields.values(), 1):
                self.insert(position, field)
        self._name_fields()
        align_labels(self)

    def _name_fields(self) -> None:
        if (layer := self._layer) is not None:
            names, shape = axis_names(layer, self._viewer), grid_shape(layer)
            for axis, field in self.role_fields.items():
                field.label = f"Axis {names[axis][:5]} ({shape[axis]})"

    def _roles(self, layer: Layer) -> list[str]:
        """An output inherits the roles that were chosen for its source."""
        recorded = layer.metadata.get(RECORD, {}).get("roles", ())
        return list(recorded) if len(recorded) == layer.ndim else default_roles(layer, self._viewer)

    def _watch(self, layer: Layer | None) -> None:
        for name in ("data", "axis_labels", "units", "metadata"):
            if self._layer is not None:
                self._layer.events[name].disconnect(self._rebuild)
            if layer is not None:
                layer.events[name].connect(self._rebuild)
        self._layer = layer
