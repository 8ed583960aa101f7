"""A DICOM file's pixels: where they lie, and what the stored numbers stand for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels import apply_color_lut, apply_modality_lut, as_pixel_options

from ...colours import palette_bytes
from .._query import ANY_RATIO, check_stored_size
from .codecs import decoder_of

KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")


@dataclass(frozen=True, eq=False)
class Encoding:
    """How to decode a file without parsing its header again.

    Attributes
    ----------
    table : ndarray, optional
        The colour or the value of each stored number, from the lowest that its type holds.
    padding : (float, float), optional
        The stored numbers that mark what lies outside the field of view.
    """

    path: Path
    syntax: uid.UID
    offset: int
    options: dict[str, Any]
    table: np.ndarray | None
    padding: tuple[float, float] | None

    @classmethod
    def of(cls, path: Path, dataset: Any) -> "Encoding":
        keyword = next((keyword for keyword in KEYWORDS if keyword in dataset), None)
        if keyword is None:
            raise ValueError("it has no pixels")
        element = dataset.get_item(keyword, keep_deferred=True)
        implicit, little = dataset.original_encoding
        bare = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
        syntax = dataset.file_meta.get("TransferSyntaxUID") or (
            uid.ImplicitVRLittleEndian if implicit else bare
        )
        options: dict[str, Any] = {"samples_per_pixel": 1, "photometric_interpretation": "MONOCHROME2"}
        options |= as_pixel_options(dataset, pixel_keyword=keyword, pixel_vr=element.VR or "OW")
        options["photometric_interpretation"] = str(options["photometric_interpretation"])
        options["number_of_frames"] = int(options["number_of_frames"])
        factors = ("rows", "columns", "number_of_frames", "samples_per_pixel", "bits_allocated")
        claimed = math.prod(options[key] for key in factors) // 8
        stored = path.stat().st_size - (0 if syntax.is_deflated else element.value_tell)
        if syntax.is_deflated or syntax.is_compressed:
            check_stored_size(claimed, stored, 64 if syntax == uid.RLELossless else ANY_RATIO)
            check_stored_size(options["number_of_frames"], stored)
        else:
            halved = options["photometric_interpretation"] == "YBR_FULL_422"
            check_stored_size(claimed * 2 // 3 if halved else claimed, min(stored, element.length))
        return cls(path.absolute(), syntax, element.value_tell, options, _table(dataset), _padding(dataset))

    @property
    def samples(self) -> tuple[int, ...]:
        coloured = self.options["samples_per_pixel"] > 1 or (self.table is not None and self.table.ndim > 1)
        return (3,) if coloured else ()

    def dtype(self, slope: float, intercept: float) -> np.dtype:
        """The narrowest usual type that holds the values."""
        bits, signed = self.options["bits_allocated"], self.options.get("pixel_representation", 0)
        kind = "f" if self.options["pixel_keyword"] != "PixelData" else "ui"[signed]
        stored = np.dtype(f"{kind}{max(bits // 8, 1)}") if self.table is None else self.table.dtype
        if (slope, intercept) == (1, 0) and not self.padding:
            return stored
        if self.padding or kind == "f" or slope % 1 or intercept % 1:
            return np.result_type(stored, np.float32)
        count = 2 ** self.options["bits_stored"]
        ends = [slope * end + intercept for end in (-signed * count // 2, count // (1 + signed) - 1)]
        return np.dtype(next((t for t in ("i2", "i4") if max(map(abs, ends)) <= np.iinfo(t).max), "f8"))

    def decode(self, frames: Sequence[int]) -> list[np.ndarray]:
        """Frames as they are stored."""
        with self.path.open("rb") as file:
            file.seek(self.offset)
            source: Any = file
            if self.syntax.is_deflated:
                source = pydicom.dcmread(self.path, force=True)[self.options["pixel_keyword"]].value
            # Compressed frames may have to be counted from the first, so it is best done once for all.
            indices = None if list(frames) == list(range(self.options["number_of_frames"])) else frames
            found = decoder_of(self.syntax).iter_array(source, indices=indices, **self.options)
            decoded = [array for _, (array, _) in zip(frames, found, strict=False)]
        if len(decoded) < len(frames):
            raise ValueError("some of its frames are missing")
        return decoded

    def values(self, stored: np.ndarray, slope: float, intercept: float, out: np.ndarray) -> None:
        data = stored
        if self.options["photometric_interpretation"] == "MONOCHROME1" and stored.dtype.kind != "f":
            # Its lowest number is white. The values are inverted, as ITK does.
            data = ~stored if stored.dtype.kind == "i" else (2 ** self.options["bits_stored"] - 1) - stored
        if self.table is not None:
            out[...] = self.table[data.astype(np.int32) - np.iinfo(data.dtype).min]
        elif (slope, intercept) == (1, 0):
            out[...] = data
        else:
            out[...] = data * float(slope) + intercept
        if self.padding:
            out[(stored >= self.padding[0]) & (stored <= self.padding[1])] = np.nan


def _table(dataset: pydicom.Dataset) -> np.ndarray | None:
    is_palette = dataset.get("PhotometricInterpretation") == "PALETTE COLOR"
    if not (is_palette or dataset.get("ModalityLUTSequence")) or dataset.BitsAllocated > 16:
        return None
    kind = np.iinfo(f"{'ui'[dataset.PixelRepresentation]}{dataset.BitsAllocated // 8}")
    every = np.arange(kind.min, kind.max + 1).astype(kind.dtype)
    if not is_palette:
        return np.asarray(apply_modality_lut(every.astype(np.int32), dataset))
    return palette_bytes(apply_color_lut(every, dataset)[:, :3])


def _padding(dataset: pydicom.Dataset) -> tuple[float, float] | None:
    if not str(dataset.get("PhotometricInterpretation")).startswith("MONO"):
        return None
    ends = [dataset.get(keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    ends = [
        int.from_bytes(end, "little") if isinstance(end, bytes) else end for end in ends if end is not None
    ]
    # Files often store a signed value as unsigned, so that -2000 is read as 63536.
    ends = [
        (end + 2**15) % 2**16 - 2**15 if dataset.get("PixelRepresentation") else end % 2**16 for end in ends
    ]
    return (min(ends), max(ends)) if ends else None
