"""A layer's pixel grid: what its axes mean, how far apart its pixels are, and where it sits in the world."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer

from ...batch import Reading
from ...engine import units
from .file_info import FileInfo, file_info, grid_shape

DEPTH, TIME, SLICES, CHANNELS = ROLES = ("depth", "time", "slice by slice", "channels")

_NAMED = {
    **dict.fromkeys(["t", "time", "times", "timepoint", "frame", "frames"], TIME),
    **dict.fromkeys(["c", "ch", "channel", "channels"], CHANNELS),
    **dict.fromkeys(["z", "y", "x", "depth", "plane", "planes", "slice", "slices"], DEPTH),
}


def axis_names(layer: Layer, viewer: ViewerModel) -> list[str]:
    """The layer's axis labels, or where it has only numbers, those that the user typed in the viewer."""
    borrowed = {label for other in viewer.layers for label in other.axis_labels}
    shown = (*layer.axis_labels, *viewer.dims.axis_labels)[-layer.ndim :]  # The viewer may have fewer axes.
    pairs = zip(layer.axis_labels, shown, strict=True)
    return [other if own.lstrip("-").isdigit() and other not in borrowed else own for own, other in pairs]


def default_roles(layer: Layer, viewer: ViewerModel, file: FileInfo | None = None) -> list[str]:
    """The roles that a layer's axes have until the user chooses others."""
    return roles_of(axis_names(layer, viewer), layer.units, grid_shape(layer), file or file_info(layer))


def roles_of(
    names: Sequence[str], own_units: Sequence[Any], shape: Sequence[int], file: FileInfo | None
) -> list[str]:
    """Each axis's role, from its unit, label or file. Of the others, the last three at most are spatial."""
    ndim = len(shape)
    letters = (file.letters if file else "").lower().replace("s", "c").rjust(ndim)
    roles = [
        TIME
        if unit.is_compatible_with("s")
        else _NAMED.get((name.lower().split() or [""])[0]) or _NAMED.get(letter, "")
        for name, unit, letter in zip(names, own_units, letters, strict=True)
    ]
    # A leading axis of length 1 must not take the place of the real depth axis.
    for axis in sorted(range(ndim), key=lambda a: (a < ndim - 2 and shape[a] == 1, -a)):
        roles[axis] = roles[axis] or (DEPTH if roles.count(DEPTH) < 3 else TIME)
    return roles


def placement(layer: Layer) -> dict[str, Any]:
    """The keyword arguments that put a new layer exactly on `layer`. They share no state with it."""
    return {
        "scale": np.array(layer.scale),
        "translate": np.array(layer.translate),
        "rotate": np.array(layer.rotate),
        "shear": np.array(layer.shear),
        "affine": np.array(layer.affine.affine_matrix),
        "units": tuple(layer.units),
        "axis_labels": tuple(layer.axis_labels),
    }


def move_to(layer: Layer, place: dict[str, Any]) -> None:
    """Give a layer a `placement`. Each part that is set redraws it, so only those that differ are."""
    current = placement(layer)
    for name, value in place.items():
        if not np.array_equal(value, current[name]):
            setattr(layer, name, value)


def with_leading_axis(place: dict[str, Any], label: str) -> dict[str, Any]:
    """A `placement` for data with one more axis in front."""

    def padded(matrix: np.ndarray) -> np.ndarray:
        larger = np.eye(len(matrix) + 1)
        larger[1:, 1:] = matrix
        return larger

    shear = place["shear"]  # A matrix, or its upper triangle row by row.
    return {
        "scale": np.r_[1, place["scale"]],
        "translate": np.r_[0, place["translate"]],
        "rotate": padded(place["rotate"]),
        "shear": padded(shear) if shear.ndim == 2 else np.r_[np.zeros(len(place["scale"])), shear],
        "affine": padded(place["affine"]),
        "units": ("pixel", *place["units"]),
        "axis_labels": (label, *place["axis_labels"]),
    }


def to_world(layer: Layer) -> np.ndarray:
    """The homogeneous matrix from pixel indices to world coordinates, all transforms included."""
    origin = np.array(layer.data_to_world(np.zeros(layer.ndim)))
    matrix = np.eye(layer.ndim + 1)
    matrix[:-1, :-1] = np.transpose([layer.data_to_world(step) - origin for step in np.eye(layer.ndim)])
    matrix[:-1, -1] = origin
    return matrix


def conversion(source: Any, target: Any) -> float:
    """How many `target` units make a `source` unit, or 1 if they measure different things."""
    return float((1 * source).to(target).magnitude) if source.is_compatible_with(target) else 1.0


def _lacks_a_step(layer: Layer, spatial: Sequence[int], spacing: Sequence[float]) -> bool:
    """Whether some axes are in a unit of length, while another is in one of time or has no scale."""
    shape = grid_shape(layer)
    axes = [(layer.units[axis], step) for axis, step in zip(spatial, spacing, strict=True) if shape[axis] > 1]
    others = [(unit, step) for unit, step in axes if not unit.is_compatible_with("m")]
    return len(others) < len(axes) and any(step == 1 or unit.is_compatible_with("s") for unit, step in others)


@dataclass(frozen=True)
class LayerGrid:
    """A snapshot of a layer's grid, which a job can use whatever then happens to the layer.

    Attributes
    ----------
    axes : str
        The engine's letter for each of the layer's axes.
    spacing : tuple of float
        One step for each of Z, Y and X, in `unit`.
    file : FileInfo, optional
        What the layer's file says. It gives the spacing of a layer that has none.
    partly_calibrated : bool
        Whether only part of the voxel size is known. As in a batch, none of it is then used.
    """

    layer: Layer
    name: str
    shape: tuple[int, ...]
    roles: tuple[str, ...]
    axes: str
    spacing: tuple[float, ...]
    unit: str
    place: dict[str, Any]
    file: FileInfo | None = None
    partly_calibrated: bool = False

    @classmethod
    def of(cls, layer: Layer, roles: Sequence[str], file: FileInfo | None = None) -> "LayerGrid":
        spatial = [axis for axis, role in enumerate(roles) if role == DEPTH]
        if len(spatial) > 3:
            raise ValueError("only one leading axis can be depth: set the others to time or slice by slice")
        if not spatial or roles.count(CHANNELS) > 1:
            raise ValueError("an image needs a spatial axis, and only one axis can hold channels")
        letters = dict(zip(reversed(spatial), "XYZ", strict=False))
        axes = "".join(letters.get(axis, "C" if role == CHANNELS else "T") for axis, role in enumerate(roles))
        unit = layer.units[spatial[-1]]
        steps = to_world(layer)[:-1, spatial] * [[conversion(own, unit)] for own in layer.units]
        # The distances between columns, rows and planes: their product is a voxel's volume even under shear.
        distances = np.abs(np.linalg.qr(steps[:, ::-1]).R.diagonal())[::-1]
        spacing = tuple(float(f"{distance:.9g}") for distance in distances)
        symbol, file = units.symbol(f"{unit:~}") or "", file or file_info(layer)
        if unit.dimensionless or str(unit) == "pixel":  # napari's default, even with a scale.
            symbol = "px" if set(spacing) == {1} else "unit"
        if incomplete := _lacks_a_step(layer, spatial, spacing):
            spacing, symbol = (1.0,) * len(spatial), "px"
        if symbol == "px" and file and (stored := file.spacing(spatial, layer.ndim)):
            spacing, symbol = stored, file.unit or ("px" if set(stored) == {1} else "unit")
        partly = symbol == "px" and (incomplete or (file is not None and file.calibrated))
        shape, place = grid_shape(layer), placement(layer)
        return cls(layer, layer.name, shape, tuple(roles), axes, spacing, symbol, place, file, partly)

    @property
    def spatial(self) -> list[int]:
        """The places of the spatial axes."""
        return [axis for axis, role in enumerate(self.roles) if role == DEPTH]

    @property
    def length_unit(self) -> str | None:
        return None if self.unit in ("px", "unit") else self.unit

    @property
    def times(self) -> Sequence[float] | None:
        """Each frame's time in seconds, from the file or else from the layer's scale."""
        if self.axes.count("T") != 1:
            return None
        axis = self.axes.index("T")
        if self.file and self.file.times and len(self.file.times) == self.shape[axis]:
            return self.file.times
        if (unit := self.place["units"][axis]).is_compatible_with("s"):
            return np.arange(self.shape[axis]) * self.place["scale"][axis] * (1 * unit).to("s").magnitude
        return None

    @property
    def affine(self) -> np.ndarray | None:
        """As in `Image`, if the layer is a whole volume whose file says how it lies in the scanner."""
        file = self.file
        if file is None or file.affine is None or tuple(file.shape) != self.shape:
            return None
        stored, meant = ([a for a in axes if a in "ZYX"] for axes in (file.letters, self.axes))
        return np.array(file.affine) if stored == meant else None

    @property
    def label_axes(self) -> str:
        return self.axes.replace("C", "")

    @property
    def label_shape(self) -> tuple[int, ...]:
        return tuple(n for n, letter in zip(self.shape, self.axes, strict=True) if letter != "C")

    @property
    def reading(self) -> Reading:
        """The axes and pixel size that a batch must be told, to take the layer's file as this grid does."""
        file = self.file
        if file is None or not (file.steps or Path(file.path).exists()):  # Split Stack leaves only a name.
            return Reading()
        is_whole = bool(file.steps) and len(file.letters) == len(self.axes)
        moved = is_whole and ("C" in self.axes) != bool(set("CS") & set(file.letters))
        axes = self.axes if moved else None
        spatial = self.spatial
        if not units.is_known(self.length_unit):
            return Reading(axes)
        stored = file.spacing(spatial, len(self.axes)) if units.is_known(file.unit) else ()
        if stored and np.allclose(
            np.multiply(stored, units.factor(file.unit, self.unit)), self.spacing, 1e-4, 0
        ):
            return Reading(axes)
        return Reading(
            axes, dict(zip((self.axes[axis] for axis in spatial), self.spacing, strict=True)), self.unit
        )

    @property
    def length_in_batch(self) -> float:
        """How long one of this grid's units is in the unit that a batch takes from the layer's file."""
        if self.file is None or not self.file.steps or self.reading.spacing:
            return 1.0
        stored = self.file.spacing(self.spatial, len(self.axes)) or (1.0,)
        return stored[-1] / self.spacing[-1]

    def check(self, other: Layer) -> None:
        """Refuse a layer whose pixels are not this grid's. One without a transform is taken as is."""
        spatial = self.spatial
        shape = grid_shape(other)
        if shape == self.shape:
            kept = list(range(len(shape)))
        elif shape == tuple(self.shape[axis] for axis in spatial):
            kept = spatial
        else:
            raise ValueError(f"'{other.name}' has shape {shape}, but '{self.name}' has {self.shape}")
        ours, theirs = to_world(self.layer)[np.ix_([*kept, -1], [*kept, -1])], to_world(other)
        if np.array_equal(theirs, np.eye(len(theirs))) or np.array_equal(ours, np.eye(len(ours))):
            return
        theirs[:-1] *= [[conversion(a, self.layer.units[b])] for a, b in zip(other.units, kept, strict=True)]
        corners = np.c_[np.diag(shape), np.zeros(len(shape))]
        drift = np.linalg.solve(ours, theirs @ np.r_[corners, np.ones((1, len(ours)))])[:-1] - corners
        if np.abs(drift).max() > 0.25:
            raise ValueError(f"'{other.name}' does not lie on '{self.name}': their scale or position differs")
