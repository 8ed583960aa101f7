"""Parts of a gzipped array. gzip cannot seek, so a large file read block by block would be unpacked from its
start for each. Here each process remembers the decoder's state at intervals, and resumes from the nearest."""

import functools
import math
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..atomic import version_of
from ._query import Box, from_planes, shape_of

_STRIDE = 2**23  # Unpacked bytes between states, each of which takes 40 KiB.
_READ = 2**16
_GZIP_OR_ZLIB = 47  # Asks zlib to take a gzip header or its own.


@functools.lru_cache(8)
def _states(path: Path, start: int, version: tuple[int, ...]) -> dict[int, tuple[int, Any]]:
    """The file position and the decoder after each `_STRIDE` bytes. Threads only add entries to it."""
    return {0: (start, zlib.decompressobj(_GZIP_OR_ZLIB))}


class _Stream:
    def __init__(self, file: BinaryIO, states: dict[int, tuple[int, Any]]) -> None:
        self._file, self._states, self._at = file, states, -_STRIDE

    def read(self, at: int, out: np.ndarray) -> np.ndarray:
        """Fill `out` with the bytes from `at` on, which must not be before the end of the last read."""
        nearest = min(at // _STRIDE, len(self._states) - 1)
        if nearest * _STRIDE > self._at:
            place, decoder = self._states[nearest]
            self._file.seek(place)
            self._at, self._decoder, self._pending = nearest * _STRIDE, decoder.copy(), b""
        while self._at < at:
            self._next(at - self._at)
        target = memoryview(out.reshape(-1).view(np.uint8))  # type: ignore[arg-type]
        while len(target):
            piece = self._next(len(target))
            target[: len(piece)] = piece
            target = target[len(piece) :]
        return out

    def finish(self) -> None:
        """Read to the end of the stream, so that zlib verifies the checksum."""
        while not self._decoder.eof:
            self._next(_STRIDE)

    def _next(self, most: int) -> bytes:
        if self._decoder.eof:  # A file may be several gzip files in a row.
            self._decoder = zlib.decompressobj(_GZIP_OR_ZLIB)
        packed = self._pending or self._file.read(_READ)
        piece: bytes = self._decoder.decompress(packed, min(most, _STRIDE - self._at % _STRIDE))
        if not (packed or piece or self._decoder.eof):
            raise ValueError("the file is truncated: it ends before its pixels do")
        self._pending = self._decoder.unused_data if self._decoder.eof else self._decoder.unconsumed_tail
        self._at += len(piece)
        if piece and self._at == len(self._states) * _STRIDE:
            self._states[self._at // _STRIDE] = self._file.tell() - len(self._pending), self._decoder.copy()
        return piece


def from_gzip(
    path: Path, start: int, offset: int, shape: tuple[int, ...], dtype: np.dtype, box: Box
) -> np.ndarray:
    """A box of an array that lies `offset` bytes into a stream, which starts at byte `start` of a file."""
    n_leading = max(len(shape) - 2, 0)
    n_bytes = math.prod(shape[n_leading:]) * dtype.itemsize
    with path.open("rb") as file:
        stream = _Stream(file, _states(path, start, version_of(path)))

        def plane(place: tuple[int, ...]) -> np.ndarray:
            number = int(np.ravel_multi_index(place, shape[:n_leading])) if place else 0
            return stream.read(offset + number * n_bytes, np.empty(shape[n_leading:], dtype))

        whole = shape_of(box) == shape
        data = (
            stream.read(offset, np.empty(shape, dtype))
            if whole
            else from_planes(box, n_leading, dtype, plane)
        )
        if all(part.stop == length for part, length in zip(box, shape, strict=True)):
            stream.finish()
    return data
