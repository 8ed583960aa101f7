"""A small picture of an image, with the outlines of its objects or classes, for the page of a batch."""

import base64
import io
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .image import ImageFile
from .plane import Plane

_SMALLEST, _LARGEST = 512, 768  # Pixels along the longer side. Small images are enlarged, for thin outlines.
#: Bright, and distinct to the colour-blind too.
COLOURS = ("#ffd600", "#00d5ff", "#ff4fd8", "#4cff7a", "#ff7a1a", "#a78bff", "#ffffff", "#ff3b3b")


class Preview(NamedTuple):
    """A JPEG and a transparent PNG in base64, the plane that they show, and the outlines' colours by name."""

    picture: str
    outlines: str
    caption: str
    colours: dict[str, str]

    @classmethod
    def parse(cls, text: str) -> "Preview | None":
        try:
            return cls(**json.loads(text))
        except (ValueError, TypeError):
            return None


def draw_preview(
    image: ImageFile, spacing: Sequence[float] | None, labels: Any, names: Mapping[int, str], objects: Any
) -> str:
    """Outline the objects if there are any, and otherwise the classes. Returns JSON."""
    from PIL import Image

    plane = Plane(image, spacing, objects)
    pixels = plane.picture()
    extent = np.array([pixels.shape[1], pixels.shape[0] * plane.aspect])
    longest = np.clip(max(pixels.shape[:2]), _SMALLEST, _LARGEST)
    width, height = np.maximum(np.rint(extent * longest / extent.max()), 1).astype(int).tolist()
    picture = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)

    def resized(array: Any) -> np.ndarray:
        shown = plane.labels(array)
        for axis, length in enumerate((height, width)):
            if length != shown.shape[axis]:
                shown = shown.take(((np.arange(length) + 0.5) * shown.shape[axis] / length).astype(int), axis)
        return shown

    classes = resized(labels)
    regions = classes if objects is None else resized(objects)
    edge = np.zeros(regions.shape, bool)
    for inner, outer in (edge, regions), (edge.T, regions.T):
        differs = outer[1:] != outer[:-1]
        if objects is None:  # One line between two classes, in the colour of the higher.
            inner[1:] |= outer[1:] > outer[:-1]
            inner[:-1] |= outer[1:] < outer[:-1]
        else:
            inner[1:] |= differs
            inner[:-1] |= differs
    edge &= regions != 0
    numbers = [*list(names)[1:], *list(names)[:1]]
    index = np.zeros(256, np.uint8)
    index[numbers] = np.arange(len(numbers)) % len(COLOURS) + 1
    lines, outlined = np.zeros(regions.shape, np.uint8), classes[edge]
    lines[edge] = index[outlined]
    drawn = np.bincount(outlined, minlength=len(index))
    colours = {names[number]: COLOURS[index[number] - 1] for number in numbers if drawn[number]}
    outlines = Image.fromarray(lines)
    outlines.putpalette(bytes.fromhex("000000" + "".join(COLOURS).replace("#", "")))
    preview = Preview(
        _encoded(picture.resize((width, height), Image.Resampling.BILINEAR), "JPEG", quality=75),
        _encoded(outlines, "PNG", transparency=0, compress_level=1),
        plane.caption,
        colours,
    )
    return json.dumps(preview._asdict())


def _encoded(picture: Any, format: str, **options: Any) -> str:
    buffer = io.BytesIO()
    picture.save(buffer, format, **options)
    return base64.b64encode(buffer.getbuffer()).decode()
