"""Large working arrays whose memory is used again, while the blocks of a lazy image are labelled.

The system clears each page of fresh memory when it is first touched. Without this file, that makes the job
from one OME-Zarr to another take a quarter longer (benchmarks/large.py).
"""

import math
import threading
import weakref
from contextvars import ContextVar

import numpy as np

_SMALL = 2**22  # Bytes. The C library uses the memory of smaller arrays again by itself.
_ALIKE = 2.5  # Memory serves an array that is up to this many times smaller, as at the edge of an image.

#: Where it is set, the memory of `zeros` that are no longer in use is kept here, by thread.
spare_memory: ContextVar[dict[int, list[np.ndarray]] | None] = ContextVar("spare_memory", default=None)


def zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """As `numpy.zeros`."""
    by_thread = spare_memory.get()
    if by_thread is None or (n_bytes := math.prod(shape) * np.dtype(dtype).itemsize) < _SMALL:
        return np.zeros(shape, dtype)
    spare = by_thread.setdefault(threading.get_ident(), [])
    if fitting := [at for at, kept in enumerate(spare) if n_bytes <= len(kept) < _ALIKE * n_bytes]:
        memory = spare.pop(min(fitting, key=lambda at: len(spare[at])))
        memory[:n_bytes] = 0
    else:
        spare[:] = [kept for kept in spare if not n_bytes / _ALIKE < len(kept) < n_bytes]  # It is outgrown.
        memory = np.zeros(n_bytes + n_bytes // 8, np.uint8)  # With room for a block that has more halo.
    # Views refer to this array and not to `memory`, so it lives for as long as any of them does.
    array: np.ndarray = np.frombuffer(memory.data, dtype, math.prod(shape))
    weakref.finalize(array, spare.append, memory)
    return array.reshape(shape)
