"""Opens a TIFF with the files that belong to it, and refuses one that lacks any of its pixels.

tifffile reads what it can of a damaged file, and fills the rest with zeros.
"""

import logging
import math
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tifffile

from ...atomic import version_of
from .._query import ANY_RATIO, DEFLATE_RATIO, check_stored_size
from . import ome

_LOST_DATA = re.compile(r"corrupt|invalid (page )?offset|failed to reshape|missing (data|page)", re.I)
# Many whole files have a faulty tag. Only these matter: the description, with the axes, and the resolution.
_LOST_TAG = re.compile(r"TiffTag (270|282|283) .*invalid value offset")
# Gaps among a series' pages matter only if that series is read, and display settings never matter.
_HARMLESS = re.compile(r"(OME series|MMStack).* (missing|failed to read)|read (display settings|comments)")
# By compression: none, LZW (a code of 12 bits for 4,096 bytes), deflate twice, and PackBits.
_RATIOS = {1: 1, 5: 2731, 8: DEFLATE_RATIO, 32946: DEFLATE_RATIO, 32773: 64}


@dataclass
class Opened:
    """A parsed TIFF, and the other files that it refers to."""

    tiff: tifffile.TiffFile
    description: ome.Description | None
    files: list[Path]
    versions: list[tuple[int, ...] | None]


#: The last OME or Micro-Manager set. A batch reads it position by position, and it is slow to parse.
_last: dict[Path, Opened] = {}


@contextmanager
def opened(path: Path) -> Iterator[Opened]:
    path = path.absolute()
    known = _last.pop(path, None)  # Removed while in use, so that no other thread gets it.
    with damage_as_error():
        if known is None or known.versions != _versions(known.files):
            known = _parse(path)
        try:
            known.tiff.filehandle.open()
            yield known
        finally:
            known.tiff.close()
    if known.description or known.tiff.is_mmstack:
        _last.clear()
        _last[path] = known


def _parse(path: Path) -> Opened:
    with tifffile.TiffFile(path) as tiff:
        description = ome.describe(tiff)
        files = description.files if description else [path]
        if description:
            check_stored_size(
                description.n_planes, sum(file.stat().st_size for file in files if file.is_file())
            )
        if tiff.is_mmstack:
            _check_planned_size(tiff.micromanager_metadata)
        elsewhere = description and description.home != Path(tiff.filehandle.path)
        with tifffile.TiffFile(path, omexml=description.text) if description and elsewhere else tiff as tiff:
            series = list(tiff.series)
    if series and series[0].kind == "mmstack":  # Micro-Manager's files find each other by name.
        files = sorted(map(Path, {page.parent.filehandle.path for page in series[0] if page is not None}))
    return Opened(tiff, description, files, _versions(files))


def _check_planned_size(about: Any) -> None:
    """tifffile makes room for every plane that Micro-Manager planned, acquired or not."""
    planned = [int(about["Summary"].get(key, 1)) for key in ("Channels", "Slices", "Frames", "Positions")]
    reached = about["IndexMap"][:, :4].max(axis=0).tolist()
    if (count := math.prod(max(n, last + 1) for n, last in zip(planned, reached, strict=True))) > 10**8:
        raise ValueError(f"the file is damaged: its header claims {count:,} planes")


def _versions(files: Sequence[Path]) -> list[tuple[int, ...] | None]:
    """The files' versions, and that of their folder, which changes when a file is added."""
    return [version_of(each) if each.exists() else None for each in (*files, files[0].parent)]


@contextmanager
def damage_as_error() -> Iterator[None]:
    """tifffile only logs that a chain of pages breaks off. Here that is an error."""
    thread, losses = threading.get_ident(), []

    def note(record: logging.LogRecord) -> bool:
        if record.thread != thread:
            return True
        about_tag = "TiffTag" in (message := record.getMessage())
        if _HARMLESS.search(message):
            return False
        if lost := (_LOST_TAG if about_tag else _LOST_DATA).search(message):
            losses.append(re.sub(r"<.*?> ", "", message))
        return not (lost or about_tag)  # One damaged page can make hundreds of lines about tags.

    tifffile.logger().addFilter(note)
    try:
        yield
    finally:
        tifffile.logger().removeFilter(note)
    if losses:
        raise ValueError(f"the file is truncated or damaged ({losses[0]})")


def check_complete(series: Any, pages: Sequence[int] | None = None) -> None:
    """Check that a series' pages, or those chosen, are all in their files."""
    key = series.keyframe
    if key.parent.is_imagej and series.kind not in ("ome", "mmstack"):  # tifffile would give a shorter stack.
        stated = (key.parent.imagej_metadata or {}).get("images", 1)
        held = sum(
            each.size // (each.keyframe.imagelength * each.keyframe.imagewidth) for each in key.parent.series
        )
        if held < stated:
            raise ValueError(f"the file is truncated or damaged: it holds {held:,} of {stated:,} planes")
    if pages is None and series.dataoffset is not None:  # One uncompressed block.
        return check_stored_size(series.nbytes, key.parent.filehandle.size - series.dataoffset)
    if len(series) * key.size < series.size:
        check_stored_size(series.nbytes, len(series) * key.nbytes)
    chosen = list(series) if pages is None else [series[index] for index in pages]
    if absent := sum(page is None or not any(page.databytecounts) for page in chosen):
        raise ValueError(
            f"{absent} of its {len(chosen)} planes are missing: is it cut short, or a file absent?"
        )
    n_bits = min(key.bitspersample) if isinstance(key.bitspersample, tuple) else key.bitspersample
    # Uncompressed YCbCr may be subsampled, to half.
    n_bytes, n_segments = key.size * n_bits // (16 if key.is_subsampled else 8), math.prod(key.chunked)
    for page in chosen:
        counts, size = page.databytecounts, page.parent.filehandle.size
        ends = [start + count for start, count in zip(page.dataoffsets, counts, strict=False) if count]
        if key.is_contiguous:  # Some writers count too many bytes, and only those of the pixels matter.
            check_stored_size(n_bytes, size - page.dataoffsets[0])
        elif max(ends) > size or len(counts if key.is_tiled else ends) < n_segments:
            # A slide scanner may leave out empty tiles, but no strip is ever left out.
            raise ValueError("the file is truncated or damaged: some of its pixels are not in it")
        check_stored_size(
            n_bytes * len(ends) // max(n_segments, len(ends)),
            sum(counts),
            _RATIOS.get(key.compression, ANY_RATIO),
        )
