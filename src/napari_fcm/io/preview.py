"""A small picture of an image, with the outlines of its objects or classes, for the page of a batch."""

import base64
import io
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..engine.image import Image
from ..engine.types import Array, Labels
from .plane import MiddlePlane

_SMALLEST, _LARGEST = 512, 768  # Pixels along the longer side. Small images are enlarged, for thin outlines.
#: Bright, and distinct to the colour-blind too.
COLOURS = ("#ffd600", "#00d5ff", "#ff4fd8", "#4cff7a", "#ff7a1a", "#a78bff", "#ffffff", "#ff3b3b")
BRAIN_MASK = "brain mask"
#: What has a picture of its own, beside that of the objects.
VIEWS = ("cells", "spots")
_RING = 6  # The radius of the ring around a spot, in the picture's pixels.


class Thumbnail(NamedTuple):
    """A JPEG and a transparent PNG in base64, the plane that they show, and the outlines' colours by name.

    `others` has the first three again for any of the `VIEWS`.
    """

    picture: str
    outlines: str
    caption: str
    colours: dict[str, str]
    others: Mapping[str, Sequence[str]] = {}

    @classmethod
    def parse(cls, text: str) -> "Thumbnail | None":
        try:
            return cls(**json.loads(text))
        except (ValueError, TypeError):
            return None


def draw_preview(
    image: Image,
    labels: Labels,
    names: Sequence[str],
    name_of: Mapping[int, str],
    objects: bool,
    brain: Array = None,
    others: Mapping[str, tuple[Image, np.ndarray]] = {},
) -> str:
    """Outline the classes or the `objects` that `labels` hold. Returns JSON.

    Each of `names` has a colour, and `name_of` gives each label its name. A `brain` mask has a colour too.
    `others` has, for any of the `VIEWS`, the channel that they were found in and their labels.
    """
    plane = MiddlePlane(image, labels if objects else None)
    picture, shape = _picture(plane)
    regions, edge = _outlined(plane.labels(labels), shape)
    outlined, places = np.unique(regions[edge], return_inverse=True)
    # The first class is mostly the background, so it gets the last colour.
    index = {name: (number - 1) % len(names) % len(COLOURS) for number, name in enumerate(names)}
    drawn = [name_of[label] for label in outlined.tolist()]
    colours = {name: COLOURS[index[name]] for name in dict.fromkeys(drawn)}
    lines = np.zeros(shape, np.uint8)
    lines[edge] = np.array([index[name] + 1 for name in drawn], np.uint8)[places]
    if brain is not None:
        lines[_outlined(plane.labels(brain), shape)[1]] = len(COLOURS)
        colours[BRAIN_MASK] = COLOURS[-1]
    views = {kind: _on_stain(kind, *pair, labels) for kind, pair in others.items()}
    return json.dumps(Thumbnail(picture, _png(lines), plane.caption, colours, views)._asdict())


def _on_stain(kind: str, stain: Image, found: np.ndarray, objects: Labels) -> tuple[str, str, str]:
    """Cells or spots on the channel that they were found in, with the objects' outlines."""
    plane = MiddlePlane(stain, found)
    picture, shape = _picture(plane)
    lines = _outlined(plane.labels(objects), shape)[1].astype(np.uint8)
    if kind == "cells":
        lines[_outlined(plane.labels(found), shape)[1]] = 2
    else:  # A spot is one pixel, which a smaller picture would lose. A ring leaves the spot itself visible.
        spots = plane.labels(found, whole=True)
        centres = (np.argwhere(spots) + 0.5) * shape / spots.shape
        for angle in np.linspace(0, 2 * np.pi, 8 * _RING):
            points = (centres + _RING * np.array([np.sin(angle), np.cos(angle)])).astype(int)
            lines[tuple(points.clip(0, np.subtract(shape, 1)).T)] = 3
    channel = f"{kind} in {stain.channel_names[0]}" if stain.channel_names else kind
    return picture, _png(lines), ", ".join(filter(None, [channel, plane.caption]))


def _picture(plane: MiddlePlane) -> tuple[str, tuple[int, int]]:
    """The plane as a JPEG with square pixels, and its shape."""
    import PIL.Image

    pixels = plane.picture()
    extent = np.array([pixels.shape[1], pixels.shape[0] * plane.aspect])
    longest = np.clip(max(pixels.shape[:2]), _SMALLEST, _LARGEST)
    width, height = np.maximum(np.rint(extent * longest / extent.max()), 1).astype(int).tolist()
    picture = PIL.Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    picture = picture.resize((width, height), PIL.Image.Resampling.BILINEAR)
    return _encoded(picture, "JPEG", quality=75), (height, width)


def _png(lines: np.ndarray) -> str:
    """It is clear where `lines` is 0, and elsewhere has that one of the `COLOURS`, counted from 1."""
    import PIL.Image

    outlines = PIL.Image.fromarray(lines)
    outlines.putpalette(bytes.fromhex("000000" + "".join(COLOURS).replace("#", "")))
    return _encoded(outlines, "PNG", transparency=0, compress_level=1)


def _outlined(regions: np.ndarray, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """A plane of labels at the picture's size, and where their outlines run."""
    for axis, length in enumerate(shape):
        if length != (old := regions.shape[axis]):
            regions = regions.take(((np.arange(length) + 0.5) * old / length).astype(int), axis)
    edge = np.zeros(regions.shape, bool)
    for marks, values in (edge, regions), (edge.T, regions.T):
        # One line between two labels, on the side of the higher.
        marks[1:] |= values[1:] > values[:-1]
        marks[:-1] |= values[1:] < values[:-1]
    return regions, edge


def _encoded(picture: Any, format: str, **options: Any) -> str:
    buffer = io.BytesIO()
    picture.save(buffer, format, **options)
    return base64.b64encode(buffer.getbuffer()).decode()
