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


class Thumbnail(NamedTuple):
    """A JPEG and a transparent PNG in base64, the plane that they show, and the outlines' colours by name."""

    picture: str
    outlines: str
    caption: str
    colours: dict[str, str]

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
) -> str:
    """Outline the classes or the `objects` that `labels` hold. Returns JSON.

    Each of `names` has a colour, and `name_of` gives each label its name. A `brain` mask has a colour too.
    """
    import PIL.Image

    plane = MiddlePlane(image, labels if objects else None)
    pixels = plane.picture()
    extent = np.array([pixels.shape[1], pixels.shape[0] * plane.aspect])
    longest = np.clip(max(pixels.shape[:2]), _SMALLEST, _LARGEST)
    width, height = np.maximum(np.rint(extent * longest / extent.max()), 1).astype(int).tolist()
    picture = PIL.Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)

    regions, edge = _outlined(plane.labels(labels), (height, width))
    outlined, places = np.unique(regions[edge], return_inverse=True)
    # The first class is mostly the background, so it gets the last colour.
    index = {name: (number - 1) % len(names) % len(COLOURS) for number, name in enumerate(names)}
    drawn = [name_of[label] for label in outlined.tolist()]
    colours = {name: COLOURS[index[name]] for name in dict.fromkeys(drawn)}
    lines = np.zeros(regions.shape, np.uint8)
    lines[edge] = np.array([index[name] + 1 for name in drawn], np.uint8)[places]
    if brain is not None:
        lines[_outlined(plane.labels(brain), (height, width))[1]] = len(COLOURS)
        colours[BRAIN_MASK] = COLOURS[-1]
    outlines = PIL.Image.fromarray(lines)
    outlines.putpalette(bytes.fromhex("000000" + "".join(COLOURS).replace("#", "")))
    preview = Thumbnail(
        _encoded(picture.resize((width, height), PIL.Image.Resampling.BILINEAR), "JPEG", quality=75),
        _encoded(outlines, "PNG", transparency=0, compress_level=1),
        plane.caption,
        colours,
    )
    return json.dumps(preview._asdict())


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
