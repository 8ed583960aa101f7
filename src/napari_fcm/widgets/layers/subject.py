"""A snapshot of what to segment and measure: an image's channels, its mask and its prior maps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...batch import Specimen
from ...engine.arrays import inside_mask
from ...io import Settings
from ..jobs import Progress
from .arrays import Pixels, as_array, image_axes, join_channels, load_if_small
from .channels import in_one_file, in_order, layer_names
from .grid import LayerGrid


def read_mask(mask: Pixels | None, grid: LayerGrid, progress: Progress) -> Any:
    """The pixels that a mask includes, on any of its channels."""
    if mask is None:
        return None
    inside = replace(mask, data=inside_mask(as_array(mask.data)))
    return load_if_small(inside.labels(grid), progress)


@dataclass(frozen=True)
class Subject:
    """The layers of one job.

    Attributes
    ----------
    channels : tuple of Pixels
        Joined, they are the image with every channel that is measured.
    picked : tuple of int
        The channels of that image that are segmented. If there are none, all are.
    priors : tuple of Pixels
        A map for each class, or one layer with the classes on its first axis.
    given_names : tuple of str
        The user's names for the channels.
    """

    grid: LayerGrid
    channels: tuple[Pixels, ...]
    mask: Pixels | None = None
    picked: tuple[int, ...] = ()
    priors: tuple[Pixels, ...] = ()
    given_names: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        grid: LayerGrid,
        segmented: Sequence[Pixels],
        channel: int | None = None,
        measured: Sequence[Pixels] = (),
    ) -> "Subject":
        """`channel` takes only one channel of the first layer. The `measured` layers are not segmented."""
        layers = in_order([*segmented, *measured])
        counts = [_count(layer, grid) for layer in layers]
        places = {id(layer): range(sum(counts[:k]), sum(counts[: k + 1])) for k, layer in enumerate(layers)}
        picked = [list(places[id(layer)]) for layer in segmented]
        if channel is not None:
            picked[0] = [picked[0][channel]]
        flat = tuple(number for numbers in picked for number in numbers)
        return cls(grid, tuple(layers), picked=() if flat == tuple(range(sum(counts))) else flat)

    @property
    def n_channels(self) -> int:
        return sum(_count(layer, self.grid) for layer in self.channels)

    @property
    def names(self) -> list[str] | None:
        """A name for each channel, if they have names."""
        if self.given_names:
            return list(self.given_names)
        if len(self.channels) == self.n_channels > 1 or in_one_file(self.channels):
            return layer_names(self.channels)
        file = self.channels[0].file
        return list(file.channel_names) if file and len(file.channel_names) == self.n_channels else None

    @property
    def geometry(self) -> dict[str, Any]:
        """The engine's `axes` and `spacing`, for the channels that are segmented."""
        axes = image_axes(self.channels, self.grid)
        if self.picked:
            axes = axes.replace("S", "C").replace("C", "C" * (len(self.picked) > 1))
        return {"axes": axes, "spacing": self.grid.spacing}

    def settings(self, **sections: Any) -> Settings:
        """Settings for `specimen`, with its geometry and channels."""
        parameters = dict(sections.pop("parameters", {})) | self.geometry
        sections |= {"masked": self.mask is not None, "with_priors": bool(self.priors)}
        return Settings(parameters, channels=self.picked, **sections)

    def for_files(self, settings: Settings) -> Settings:
        """The same settings for this image as its files hold it, where channels may have other numbers."""
        names, layers = self.names, self.channels
        if len(layers) == 1 and (axes := self.grid.reading.axes):  # Nothing else says where the channels are.
            settings = replace(settings, parameters={**settings.parameters, "axes": axes})
        if in_one_file(layers) and not self.given_names:
            files = (layers[k].file for k in self.picked or range(len(layers)))
            return replace(settings, channels=tuple(file.channel_key for file in files if file))
        channels = tuple(names[number] for number in self.picked) if names else self.picked
        from_layers = self.given_names or len(layers) > 1
        return replace(settings, channels=channels, channel_names=tuple(names or ()) if from_layers else ())

    def specimen(self, progress: Progress) -> Specimen:
        """Read the layers. Large lazy ones stay lazy, and so take the engine's dask path."""
        grid, axes = self.grid, image_axes(self.channels, self.grid)
        data = load_if_small(join_channels(self.channels, grid), progress)
        mask = read_mask(self.mask, grid, progress)
        priors = [load_if_small(layer.labels(grid), progress) for layer in self.priors]
        maps = priors[0] if len(priors) == 1 else priors or None
        return Specimen(data, axes, grid.spacing, self.names, grid.times, mask, maps, grid.length_unit)

    def segmented(self, progress: Progress) -> Specimen:
        """`specimen`, with only the channels that are segmented."""
        return self.specimen(progress).segmented(self.settings())

    def cut(self, grid: LayerGrid, part: Any) -> "Subject":
        """The subject on another grid, with `part` applied to each layer's pixels."""
        priors = self.priors
        if len(priors) == 1:
            priors = tuple(replace(priors[0], data=each, levels=()) for each in as_array(priors[0].data))
        mask, channels = self.mask and part(self.mask), tuple(map(part, self.channels))
        return replace(self, grid=grid, channels=channels, mask=mask, priors=tuple(map(part, priors)))

    def script(self, parameters: Mapping[str, Any]) -> str:
        """Python that repeats a run on these layers."""
        grid, axes = self.grid, image_axes(self.channels, self.grid).replace("S", "C")
        arrays = [channel.code + ("[..., :3]" if channel.rgb else "") for channel in self.channels]
        image = arrays[0]
        if len(arrays) > 1:
            flat = [axes != grid.axes and not channel.rgb for channel in self.channels]
            items = "".join(f"    {a}{'[..., None]' * f},\n" for a, f in zip(arrays, flat, strict=True))
            image = f"np.concatenate([\n{items}], axis={axes.index('C')})"
        if self.picked:
            picked = list(self.picked) if len(self.picked) > 1 else self.picked[0]
            image += f"[{':, ' * axes.index('C')}{picked}]"

        def plain(layer: Pixels, each_channel: str = "{0}") -> str:
            if not layer.has_channel_axis(grid):
                return layer.code
            return f"np.max({each_channel.format(layer.code)}, axis={grid.axes.index('C')})"

        mask = "None" if self.mask is None else plain(self.mask, "np.isfinite({0}) & np.not_equal({0}, 0)")
        imports = "from napari_fcm.engine import segment\n"
        arguments = {name: repr(value) for name, value in parameters.items()}
        if "model" in parameters:
            imports += "from napari_fcm.io import load_model\n"
            arguments["model"] = 'load_model("model.json")'
        if "shapes_mask(" in mask:
            imports += "from napari_fcm.widgets.shapes import shapes_mask\n"
        if maps := list(map(plain, self.priors)):
            arguments["priors"] = maps[0] if len(maps) == 1 else f"[{', '.join(maps)}]"
        if "file_values(" in f"{image}{mask}{maps}":
            imports += "from napari_fcm.widgets.arrays import file_values\n"
        listed = "".join(f"    {name}={value},\n" for name, value in arguments.items())
        return (
            f"import numpy as np\n\n{imports}\n"
            "# For napari's console. Elsewhere, read these two from files.\n"
            f"image = {image}\nmask = {mask}\n\n"
            f"result = segment(\n    image,\n    mask=mask,\n{listed})\nlabels = result.labels\n"
        )


def _count(layer: Pixels, grid: LayerGrid) -> int:
    """How many channels a layer has, without alpha."""
    return (
        3 if layer.rgb else int(np.prod([n for n, a in zip(grid.shape, grid.axes, strict=True) if a == "C"]))
    )
