"""Which channels of an image a run works on, and in which order."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._arrays.slabs import as_array
from ..cache import Cache
from ..channels import find_name, match_names
from ..image import Image
from ..model import Model


def own_channels(image: Image) -> list[int]:
    """All of them, or the first alone of a grey picture that was saved as RGB."""
    return [0] if image.is_grey else list(range(image.layout.n_channels))


def model_channels(image: Image, model: Model) -> list[int]:
    """For each of a model's channels, the number of the image's channel that stands for it."""
    count, needed, names = image.layout.n_channels, model.n_channels, image.channel_names
    if needed == 1 and image.is_grey:
        return [0]
    if count == 1 and model.is_grey:
        return [0] * needed
    if model.channels and count > needed and not image.has_channels(model.channel_names):
        return [image.channel_number(channel) for channel in model.channels]
    if names and model.channel_names and count >= needed:
        return match_names(model.channel_names, names[:count])
    if count != needed:
        raise ValueError(
            f"the model was fitted on {needed} channel{'s' * (needed > 1)}, but this "
            f"image has {count} (axes {image.layout.axes})"
        )
    return list(range(count))


def substitutions(wanted: Sequence[str], image: Image) -> tuple[str, ...]:
    """A warning for each of several `wanted` channels in whose place the image has one of another name."""
    if len(wanted) < 2 or not image.channel_names:
        return ()
    return tuple(
        f"the image has no channel named {name}, so its channel {own} was used in that place"
        for name, own in zip(wanted, image.channel_names, strict=False)
        if find_name(name, [own]) is None
    )


def select(image: Image, numbers: list[int]) -> Image:
    """The image with these channels. A single channel may be repeated, which makes a grey RGB picture."""
    count = image.layout.n_channels
    if numbers == list(range(count)):
        return image
    if count > 1:
        return image.with_channels(numbers)
    grey = image.with_channels([0])
    data = np.stack([as_array(grey.data, "image")] * len(numbers), axis=-1)
    return replace(grey, data=data, axes=grey.layout.axes + "S", channel_names=None)


def select_cached(image: Image, numbers: list[int], cache: Cache) -> tuple[Image, Cache]:
    """`select`, and a cache for the features of those channels."""
    return cache.get("channels", lambda: (select(image, numbers), Cache()), numbers)
