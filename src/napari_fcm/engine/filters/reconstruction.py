"""Opening and closing by reconstruction, masked. Threads flood their own rows until no pixel rises."""

from functools import partial

import numpy as np

from .._arrays.frame import Frame
from .._compute.fastmath import f32, fmax, fmin
from .._compute.jit import kernel
from .._compute.threads import map_threads

_OUTSIDE = f32(-1e30)


def open_close(frame: Frame, radius: int = 1) -> np.ndarray:
    """Each channel's opening by reconstruction, then the closing by reconstruction of that."""
    out, limit = frame.zeros(len(frame.data)), frame.zeros()
    near = frame.grid.window(1).offsets
    # Pieces are thick beside their borders, since whatever crosses a border costs another round.
    pixels = len(frame.rows) * frame.grid.shape[2]
    size = max(2**16, min(256 * int(near.max(initial=0)), 2**22, pixels // 4))
    pieces = np.array_split(frame.rows, min(-(-pixels // size), len(frame.rows)))
    for channel, marker in zip(frame.data, out, strict=True):
        for source, sign in ((channel, 1), (marker, -1)):  # A closing is the opening of the negative.
            np.multiply(source, f32(sign), out=limit)
            marker.fill(_OUTSIDE)
            frame.run(_erode, limit, frame.valid, frame.grid.window(radius).offsets, marker)
            first = True
            # Threads read each other's border rows as they rise, but the fixed point is unique.
            while any(map_threads(partial(_flood, limit, near, first, marker), pieces)) or first:
                first = False
        np.multiply(marker, np.negative(frame.valid, dtype=f32), out=marker)
    return out


@kernel
def _erode(
    blocks: np.ndarray, limit: np.ndarray, valid: np.ndarray, offsets: np.ndarray, marker: np.ndarray
) -> None:
    for b in range(len(blocks)):
        start, n = blocks[b, 0], blocks[b, 1]
        out, own, inside = marker[start:], limit[start:], valid[start:]
        for i in range(n):
            value = own[i]
            out[i] = value if inside[i] else _OUTSIDE
        for offset in offsets:
            x, inside = limit[start + offset :], valid[start + offset :]
            for i in range(n):
                value = x[i]
                out[i] = fmin(out[i], value if inside[i] else -_OUTSIDE)


@kernel
def _pull(
    marker: np.ndarray, limit: np.ndarray, offsets: np.ndarray, start: int, n: int, out: np.ndarray
) -> None:
    """One geodesic dilation of a row. Pixels outside the mask stay far below everything."""
    own, ceiling = marker[start:], limit[start:]
    for i in range(n):
        out[i] = own[i]
    for j in range(len(offsets) // 2):
        before, after = marker[start + offsets[j] :], marker[start - offsets[j] :]
        for i in range(n):
            out[i] = fmax(out[i], max(before[i], after[i]))
    for i in range(n):
        value = min(out[i], ceiling[i])
        out[i] = value if own[i] > _OUTSIDE else _OUTSIDE


@kernel
def _flood(limit: np.ndarray, offsets: np.ndarray, first: bool, marker: np.ndarray, rows: np.ndarray) -> bool:
    """Reconstruct within these rows, as far as the rows around them allow. Returns whether a pixel rose."""
    count, n = len(rows), rows[0, 1]
    low, high = rows[0, 0], rows[-1, 0] + n
    reach = offsets[-1] if len(offsets) else 0
    raised = np.empty(n, f32)
    # Sweeps down and up do most of the work, many pixels at a time.
    for sweep in range(6 if first else 0):
        for r in range(count):
            start = rows[count - 1 - r if sweep % 2 else r, 0]
            row = marker[start:]
            for _ in range(2):
                _pull(marker, limit, offsets, start, n, raised)
                for i in range(n):
                    row[i] = raised[i]
    # A queue finishes the winding paths. Later rounds need to look only at the border rows.
    capacity = high - low + 1
    queue, queued = np.empty(capacity, np.int32), np.zeros(capacity, np.uint8)
    head = tail = 0
    for r in range(count):
        start = rows[r, 0]
        if first or start < low + reach or start + n > high - reach:
            _pull(marker, limit, offsets, start, n, raised)
            row = marker[start:]
            for i in range(n):
                if raised[i] > row[i]:
                    row[i] = raised[i]
                    queue[tail], queued[start + i - low] = start + i - low, 1
                    tail += 1
    rose = tail > 0
    while head != tail:
        at = low + queue[head]
        queued[at - low] = 0
        head = head + 1 if head + 1 < capacity else 0
        level = marker[at]
        for offset in offsets:
            to = at + offset
            value = min(level, limit[to])
            if marker[to] < value and marker[to] > _OUTSIDE and low <= to < high:
                marker[to] = value
                if not queued[to - low]:
                    queue[tail], queued[to - low] = to - low, 1
                    tail = tail + 1 if tail + 1 < capacity else 0
    return rose
