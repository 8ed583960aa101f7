"""The layers that together are one image, and how they become the engine's `Image`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from napari.layers import Layer

from ... import engine
from ...batch.errors import about
from ...engine.types import Array, Progress
from ...io import Settings
from ...io.resampling import RESAMPLED, check_definite
from .arrays import array_on, as_array, file_values, is_large, load_if_small, read_labels, read_mask
from .channels import in_one_file, in_order, layer_names
from .file_info import file_info, grid_shape
from .grid import LayerGrid
from .scans import needs_resampling, resampled

#: Takes a part of an array. It is also given the array's layer, if all of that layer is meant.
Crop = Callable[[Array, Layer | None], Array]


def _is_rgb(layer: Layer) -> bool:
    return getattr(layer, "rgb", False)


def with_diameter_scaled(parameters: Mapping[str, Any], factor: float) -> dict[str, Any]:
    """The parameters for the same image in another unit of length."""
    if parameters.get("diameter") is None or factor == 1:
        return dict(parameters)
    return {**parameters, "diameter": float(f"{parameters['diameter'] * factor:.9g}")}


@dataclass(frozen=True, eq=False)
class ImageLayers:
    """Which layers a job works on. Make it on the GUI thread, and `read` it in the job.

    Attributes
    ----------
    channels : tuple of Layer
        Together they hold every channel that is measured, in the order that a batch would have.
    arrays : mapping
        Each layer's array, as it was when the job started.
    picked : tuple of int
        The channels that are segmented. If there are none, all are.
    priors : tuple of Layer
        A map for each class, or one layer with the classes on its first axis.
    given_names : tuple of str
        The user's names for the channels.
    off_grid : tuple of Layer
        The scans among the channels and the mask that `read` resamples.
    """

    grid: LayerGrid
    channels: tuple[Layer, ...]
    arrays: Mapping[Layer, Array]
    mask: Layer | None = None
    priors: tuple[Layer, ...] = ()
    picked: tuple[int, ...] = ()
    given_names: tuple[str, ...] = ()
    off_grid: tuple[Layer, ...] = ()

    @classmethod
    def of(
        cls,
        grid: LayerGrid,
        segmented: Sequence[Layer],
        channel: int | None = None,
        *,
        measured: Sequence[Layer] = (),
        mask: Layer | None = None,
        priors: Sequence[Layer] = (),
        array_of: Callable[[Layer, LayerGrid], Array] = array_on,
    ) -> "ImageLayers":
        """Check that the layers lie on `grid`.

        `channel` takes only one channel of the first layer. The `measured` layers are not segmented.
        """
        channels = in_order([*segmented, *measured])
        if "C" in grid.axes and any(map(_is_rgb, channels)):
            raise ValueError("an RGB layer has its channels already: set its leading axes to something else")
        off_grid = tuple(k for k in (*channels, mask) if k is not None and needs_resampling(k, grid.layer))
        arrays = {layer: file_values(layer) for layer in off_grid}
        arrays |= {} if mask is None or mask in off_grid else {mask: array_on(mask, grid, one_frame=True)}
        arrays |= {layer: array_of(layer, grid) for layer in channels if layer not in off_grid}
        if len(priors) == 1 and grid_shape(priors[0])[1:] != grid.shape:
            shape = ", ".join(map(str, grid.shape))
            raise ValueError(f"choose a prior map for each class, or one layer of shape (classes, {shape})")
        arrays |= {layer: array_on(layer, grid) if priors[1:] else file_values(layer) for layer in priors}
        layers = cls(grid, tuple(channels), arrays, mask, tuple(priors), off_grid=off_grid)
        owners = [layer for layer in channels for _ in range(layers._count(layer))]
        numbers = [[k for k, owner in enumerate(owners) if owner is layer] for layer in segmented]
        if channel is not None:
            numbers[0] = [numbers[0][channel]]
        picked = tuple(number for own in numbers for number in own)
        return layers if picked == tuple(range(len(owners))) else replace(layers, picked=picked)

    def _count(self, layer: Layer) -> int:
        """How many channels a layer has, without alpha."""
        shape, axes = self.arrays[layer].shape, self.grid.axes
        if len(shape) > len(axes):
            return 3 if _is_rgb(layer) else shape[-1]
        return shape[axes.index("C")] if "C" in axes else 1

    @property
    def n_channels(self) -> int:
        return sum(map(self._count, self.channels))

    @property
    def axes(self) -> str:
        """The axes of the image with all its channels. S is colour."""
        axes, (first, *others) = self.grid.axes, self.channels
        if "C" in axes or not (others or self.arrays[first].ndim > len(axes)):
            return axes
        return axes + ("S" if _is_rgb(first) and not others else "C")

    @property
    def names(self) -> list[str] | None:
        """A name for each channel, if they have names."""
        if self.given_names:
            return list(self.given_names)
        if len(self.channels) == self.n_channels > 1 or in_one_file(self.channels):
            return layer_names(self.channels)
        file = file_info(self.channels[0])
        return list(file.channel_names) if file and len(file.channel_names) == self.n_channels else None

    @property
    def warnings(self) -> list[str]:
        return [f"'{layer.name}' {RESAMPLED}" for layer in self.off_grid]

    @property
    def geometry(self) -> dict[str, Any]:
        """The engine's `axes` and `spacing`, for the channels that are segmented."""
        axes = self.axes
        if self.picked:
            axes = axes.replace("S", "C").replace("C", "C" * (len(self.picked) > 1))
        return {"axes": axes, "spacing": self.grid.spacing}

    def settings(self, **sections: Any) -> Settings:
        """Settings for the image that `read` gives, with its geometry and channels."""
        parameters = dict(sections.pop("parameters", {})) | self.geometry
        sections |= {"masked": self.mask is not None, "with_priors": bool(self.priors)}
        return Settings(parameters, channels=self.picked, **sections)

    def for_files(self, settings: Settings) -> Settings:
        """The same settings for this image as its files hold it, where channels may have other numbers."""
        names, layers = self.names, self.channels
        if len(layers) == 1 and (axes := self.grid.reading.axes):  # Nothing else says where the channels are.
            settings = replace(settings, parameters={**settings.parameters, "axes": axes})
        if in_one_file(layers) and not self.given_names:
            files = (file_info(layers[k]) for k in self.picked or range(len(layers)))
            return replace(settings, channels=tuple(file.channel_key for file in files if file))
        channels = tuple(names[number] for number in self.picked) if names else self.picked
        from_layers = self.given_names or len(layers) > 1
        return replace(settings, channels=channels, channel_names=tuple(names or ()) if from_layers else ())

    def read(self, progress: Progress, crop: Crop = lambda array, layer: array) -> engine.Image:
        """The image with all its channels. Large lazy layers stay lazy, and take the engine's dask path."""
        grid, axes = self.grid, self.axes
        arrays = {layer: as_array(array) for layer, array in self.arrays.items()}
        if (mask := self.mask) is not None and not is_large(arrays[mask]):
            with about(f"the mask '{mask.name}'"):
                check_definite(arrays[mask])
        arrays |= {k: resampled(k, grid.layer, arrays[k], k is mask) for k in self.off_grid}
        parts = [crop(arrays[layer], layer) for layer in self.channels]
        parts = [k[..., :3] if _is_rgb(layer) else k for k, layer in zip(parts, self.channels, strict=True)]
        if len(parts) > 1:
            parts = [
                np.concatenate([k if k.ndim == len(axes) else k[..., None] for k in parts], axes.index("C"))
            ]
        if len(self.priors) == 1:
            maps = [crop(each, None) for each in arrays[self.priors[0]]]
        else:
            maps = [crop(arrays[layer], layer) for layer in self.priors]
        return engine.Image(
            load_if_small(parts[0], progress),
            axes,
            grid.spacing,
            self.names,
            grid.times,
            None if mask is None else read_mask(crop(arrays[mask], mask), grid, progress),
            [read_labels(each, grid, progress) for each in maps] or None,
            grid.length_unit,
            modality=grid.file.modality if grid.file else "",
            affine=grid.affine,
        )

    def read_segmented(self, progress: Progress) -> engine.Image:
        """The image with only the channels that are segmented."""
        return self.read(progress).with_channels(self.picked)
