"""Writes the Python that repeats a run in napari's console."""

from collections.abc import Mapping

from napari.layers import Layer, Shapes

from .file_info import conversion
from .image_layers import ImageLayers
from .scans import other_scan

#: The kind of output that an extracted mask is.
BRAIN_MASK = "brain mask"


def _array(layer: Layer, layers: ImageLayers) -> str:
    """The expression for a layer's array."""
    found = f"viewer.layers[{layer.name!r}]"
    if isinstance(layer, Shapes):
        return f"shapes_mask({found}, viewer.layers[{layers.grid.name!r}])"
    if other_scan(layer, layers.grid.layer):
        role = ", is_mask=True" * (layer is layers.mask)
        return f"on_grid_of({found}, viewer.layers[{layers.grid.name!r}]{role})"
    return f"file_values({found})" if conversion(layer) else f"{found}.data" + "[0]" * layer.multiscale


def _image(layers: ImageLayers) -> str:
    axes = layers.axes.replace("S", "C")
    parts = []
    for layer in layers.channels:
        lacks_axis = layers.arrays[layer].ndim < len(axes)
        parts.append(_array(layer, layers) + ("[..., :3]" if layer.rgb else "[..., None]" * lacks_axis))
    image = parts[0]
    if len(parts) > 1:
        items = "".join(f"    {part},\n" for part in parts)
        image = f"np.concatenate([\n{items}], axis={axes.index('C')})"
    if picked := layers.picked:
        image += f"[{':, ' * axes.index('C')}{list(picked) if len(picked) > 1 else picked[0]}]"
    return image


def _without_channels(layer: Layer, layers: ImageLayers, each_channel: str = "{0}") -> str:
    axes, code = layers.grid.axes, _array(layer, layers)
    if "C" not in axes or layers.arrays[layer].ndim < len(axes):
        return code
    return f"np.max({each_channel.format(code)}, axis={axes.index('C') - len(axes)})"


def script(layers: ImageLayers, parameters: Mapping[str, object]) -> str:
    """A script that segments these layers with these keywords of `segment`."""
    image, mask = _image(layers), "None"
    if layers.mask is not None:
        mask = _without_channels(layers.mask, layers, "np.isfinite({0}) & np.not_equal({0}, 0)")
    elif parameters.get("brain"):
        mask = f"viewer.layers[{f'{layers.grid.name} {BRAIN_MASK}'!r}].data"
    arguments = {name: repr(value) for name, value in parameters.items()}
    if "model" in parameters:
        arguments["model"] = 'load_model("model.json")'
    if maps := [_without_channels(layer, layers) for layer in layers.priors]:
        arguments["priors"] = maps[0] if len(maps) == 1 else f"[{', '.join(maps)}]"
    listed = "".join(f"    {name}={value},\n" for name, value in arguments.items())
    body = (
        "# For napari's console. Elsewhere, read these two from files.\n"
        f"image = {image}\nmask = {mask}\n\n"
        f"result = segment(\n    image,\n    mask=mask,\n{listed})\nlabels = result.labels\n"
    )
    modules = {
        "segment": "engine",
        "load_model": "io",
        "file_values": "widgets.arrays",
        "on_grid_of": "widgets.arrays",
        "shapes_mask": "widgets.shapes",
    }
    imports = [
        f"from napari_fcm.{module} import {name}\n" for name, module in modules.items() if f"{name}(" in body
    ]
    return f"import numpy as np\n\n{''.join(imports)}\n{body}"
