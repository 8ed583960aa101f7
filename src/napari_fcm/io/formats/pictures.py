"""PNG, JPEG and BMP, through Pillow.

They have no calibration. An animated PNG is a time series. A palette gives its colours or, for labels, its
indices. In labels, transparent pixels are 0.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from ..image import ImageFile
from ._orientation import Orientation
from ._query import DEFLATE_RATIO, Box, Query, check_stored_size


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with Image.open(path, formats=["PNG", "JPEG", "BMP"]) as file:
            yield file
    except UnidentifiedImageError:
        raise ValueError("the file is truncated, or is not a PNG, JPEG or BMP") from None


def read(path: Path, query: Query) -> ImageFile:
    with _opened(path) as file:
        if query.indexed and file.format in ("JPEG", "MPO"):
            raise ValueError(
                "JPEG alters the values around every edge, so save masks and labels as PNG or TIFF"
            )
        # A PNG may pack 8 pixels in a byte. A JPEG needs at least one bit for 64 pixels.
        ratio = 8 * DEFLATE_RATIO if file.format == "PNG" else 8 * 64
        check_stored_size(file.width * file.height, path.stat().st_size, ratio)
        # A JPEG's further pictures are previews and depth maps.
        frames = (file.n_frames,) if file.format == "PNG" and file.n_frames > 1 else ()
        mode, dtype = _layout(file, query.indexed)
        samples = (len(mode),) if mode in ("RGB", "RGBA") else ()
        shape = (*frames, file.height, file.width, *samples)
        # To find an orientation after a PNG's pixels, Pillow would decode them.
        exif = Image.Image.getexif(file)
    data = query.pixels(partial(_decode, path.absolute(), query.indexed, bool(frames)), shape, dtype)
    image = ImageFile.plain(data, "T" * len(frames) + "YX" + "S" * len(samples))
    turn = Orientation.of(exif.get(ExifTags.Base.Orientation))
    return replace(turn.applied(image), header=turn) if turn else image


def _layout(file: Any, indexed: bool) -> tuple[str, Any]:
    """The mode and the type in which a picture is read."""
    deep = file.format == "PNG" and ";16" in str(file.tile[0][3])
    if file.mode == "P":
        return "P" if indexed else "RGB", np.uint8
    if file.mode in ("CMYK", "YCbCr"):
        return "RGB", np.uint8
    if deep and str(file.tile[0][3]).startswith("LA"):
        return "LA", np.uint16
    keyed = indexed and file.mode == "RGB" and "transparency" in file.info
    return "RGBA" if keyed else file.mode, np.uint16 if deep else bool if file.mode == "1" else np.uint8


def _decode(path: Path, indexed: bool, animated: bool, box: Box) -> np.ndarray:
    with _opened(path) as file:
        mode, dtype = _layout(file, indexed)
        if dtype is np.uint16 and mode in ("LA", "RGB", "RGBA") and not animated:
            import imagecodecs  # Pillow keeps only the upper 8 bits of these.

            data = imagecodecs.png_decode(path.read_bytes())[..., : len(mode)]
            return _without_alpha(data, indexed)[box] if mode == "LA" else data[box]
        frames = []
        for index in range(box[0].start, box[0].stop) if animated else [0]:
            file.seek(index)
            frames.append(_frame(file, mode, indexed)[box[animated:]])
    return np.stack(frames) if animated else frames[0]


def _frame(file: Any, mode: str, indexed: bool) -> np.ndarray:
    if file.mode == "P" and mode == "RGB":
        return np.array(file.convert("RGBA"))[..., :3]
    data = np.array(file if file.mode == mode else file.convert(mode))
    if mode == "LA":
        return _without_alpha(data, indexed)
    if mode == "P":
        return _palette_labels(file)[data]
    clear = file.info.get("transparency")
    return data if not indexed or clear is None or mode == "RGBA" else data * (data != clear)


def _palette_labels(file: Any) -> np.ndarray:
    """The label of each entry of a palette: its index, or 0 if it is transparent."""
    picture = file.copy()
    picture.apply_transparency()  # Whether it is in the palette already depends on Pillow's version.
    colours = np.reshape(picture.getpalette("RGBA"), (-1, 4))
    labels, hidden = np.arange(256, dtype=np.uint8), np.flatnonzero(colours[:, 3] == 0)
    if hidden.size and colours[0, :3].any():
        labels[0] = hidden[0]  # Otherwise pixels of the first colour would become background.
    labels[hidden] = 0
    return labels


def _without_alpha(data: np.ndarray, indexed: bool) -> np.ndarray:
    return data[..., 0] * (data[..., 1] > 0) if indexed else data[..., 0]


def write(path: Path, image: ImageFile) -> None:
    import imagecodecs

    data = image.data.astype(np.uint8) if image.data.dtype == bool else image.data
    if image.letters not in ("YX", "YXS") or data.dtype.kind != "u" or data.itemsize > 2:
        raise ValueError(
            f"PNG holds one 8- or 16-bit grey or colour plane, not {data.dtype} {image.letters}: use .tif"
        )
    path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(data, data.dtype.newbyteorder("="))))
