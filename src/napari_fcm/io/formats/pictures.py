"""PNG, JPEG and BMP, through Pillow."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from ..image import ImageFile
from ._orientation import Turn
from ._query import DEFLATE_RATIO, Box, Query, require_stored


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with Image.open(path, formats=["PNG", "JPEG", "BMP"]) as file:
            yield file
    except UnidentifiedImageError:
        raise ValueError("the file is truncated, or is no PNG, JPEG or BMP") from None


def read(path: Path, query: Query) -> ImageFile:
    with _opened(path) as file:
        if query.indexed and file.format in ("JPEG", "MPO"):
            raise ValueError(
                "JPEG alters the values around every edge, so save masks and labels as PNG or TIFF"
            )
        # A PNG may pack 8 pixels in a byte. A JPEG needs a bit for 64, and makes up those that it lacks.
        ratio = 8 * DEFLATE_RATIO if file.format == "PNG" else 8 * 64
        require_stored(file.width * file.height, path.stat().st_size, ratio)
        # A JPEG's further pictures are previews and depth maps.
        frames = (file.n_frames,) if file.format == "PNG" and file.n_frames > 1 else ()
        mode, dtype = _layout(file, query.indexed)
        samples = (len(mode),) if mode in ("RGB", "RGBA") else ()
        shape = (*frames, file.height, file.width, *samples)
        # To find an orientation after a PNG's pixels, Pillow would decode them.
        exif = Image.Image.getexif(file)
    data = query.pixels(partial(_decode, path.absolute(), query.indexed, bool(frames)), shape, dtype)
    image = ImageFile.plain(data, "T" * len(frames) + "YX" + "S" * len(samples))
    turn = Turn.of(exif.get(ExifTags.Base.Orientation))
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
    clear = file.info.get("transparency")
    if mode == "P" and file.palette.mode == "RGBA":  # Where newer Pillow keeps the alphas, if several differ.
        clear = file.getpalette("RGBA")[3::4]
    if not indexed or clear is None or mode == "RGBA":
        return data
    if mode != "P":
        return data * (data != clear)
    hidden = [clear] if isinstance(clear, int) else [i for i, alpha in enumerate(clear) if alpha == 0]
    values = np.arange(256, dtype=np.uint8)
    if hidden and any(file.getpalette()[:3]):
        values[0] = hidden[0]  # What is painted in the first colour must not vanish with the background.
    values[hidden] = 0
    return values[data]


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
