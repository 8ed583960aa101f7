"""PNG and JPEG, through imageio."""

from pathlib import Path
from typing import Any

import imagecodecs
import imageio.v3 as iio
import numpy as np

from .image import UNKNOWN, ImageFile


def read(path: Path, indexed: bool = False) -> ImageFile:
    content = path.read_bytes()
    if indexed and imagecodecs.jpeg8_check(content):
        raise ValueError("JPEG alters the values around every edge, so save masks and labels as PNG or TIFF")
    try:
        opened: Any = iio.imopen(content, "r", plugin="pillow")
    except OSError:
        raise ValueError("the file is truncated, or is no PNG or JPEG") from None
    with opened as file:
        mode = file.metadata(index=0)["mode"]
        wanted = {"P": "P" if indexed else "RGBA", "CMYK": "RGB"}.get(mode)
        data = file.read(mode=wanted)
        frames = UNKNOWN if file.properties().is_batch else ""
    if mode in ("RGB", "RGBA") and imagecodecs.png_check(content) and not frames:
        data = imagecodecs.png_decode(content)  # Pillow keeps only the upper 8 bits of 16-bit colour.
    if data.ndim == len(frames) + 2:
        return ImageFile.plain(data, frames + "YX")
    if data.shape[-1] == 2:  # Grey and alpha.
        return ImageFile.plain(data[..., 0] * (data[..., 1] > 0) if indexed else data[..., 0], frames + "YX")
    return ImageFile.plain(data[..., :3] if mode == "P" else data, frames + "YXS")


def write(path: Path, image: ImageFile) -> None:
    data = image.data.astype(np.uint8) if image.data.dtype == bool else image.data
    if image.letters not in ("YX", "YXS") or data.dtype.kind != "u" or data.itemsize > 2:
        raise ValueError(
            f"PNG holds one 8- or 16-bit grey or colour plane, not {data.dtype} {image.letters}: use .tif"
        )
    path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(data, data.dtype.newbyteorder("="))))
