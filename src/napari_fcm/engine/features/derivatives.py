"""Kernels that turn one level of the pyramid into features at the image's own pixels."""

import numpy as np

from .._compute.fastmath import f32, i64, stack_floats
from .._compute.jit import kernel

# Of the smoothed image: itself, its slope, and its greatest, least and downhill curvatures.
DERIVED = ("gaussian", "gradient", "valley", "ridge", "edge")
_COUNT, _RUN = len(DERIVED), 256
_SUMS = _COUNT * _RUN

u64 = np.uint64  # An unsigned index is not tested for wrapping around, so its loop can be vectorised.


@kernel
def write_level(
    padded: np.ndarray,
    extras: np.ndarray,
    scales: np.ndarray,
    shifts: np.ndarray,
    boxes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill the rows of `out` with `DERIVED` and then `extras`, for the pixels of `boxes`, one after another.

    `padded` is the level's Gaussian, with a rim of one pixel along each axis whose entry in `scales` (sigmas
    in a pixel, inverted) is not 0. `extras` is (n, Z, Y, X), without a rim. The level keeps every
    ``2**shifts``-th pixel. `boxes` is (boxes, 2, 3): first pixels and lengths, at full resolution.
    """
    low, count = np.empty(3, np.int64), np.empty(3, np.int64)
    most = np.ones(3, np.int64)
    for b in range(len(boxes)):
        for axis in range(3):
            most[axis] = max(most[axis], boxes[b, 1, axis])
    rows = ((most[0] >> shifts[0]) + 3 if shifts[0] else most[0]) * (
        (most[1] >> shifts[1]) + 3 if shifts[1] else most[1]
    )
    planes, coarse = len(out), shifts.any()
    line = np.empty((planes, most[2] + 3), f32)
    wide = np.empty((planes, rows * most[2] if coarse else 0), f32)
    done = 0
    for b in range(len(boxes)):
        for axis in range(3):
            low[axis] = boxes[b, 0, axis] >> shifts[axis]
            last = (boxes[b, 0, axis] + boxes[b, 1, axis] - 2 + (1 << shifts[axis])) >> shifts[axis]
            count[axis] = min(last, extras.shape[axis + 1] - 1) - low[axis] + 1
        width = boxes[b, 1, 2]
        for z in range(count[0]):
            for y in range(count[1]):
                at = (z * count[1] + y) * width
                if not coarse:
                    _derive(padded, extras, scales, low[0] + z, low[1] + y, low[2], width, out, done + at)
                    continue
                _derive(padded, extras, scales, low[0] + z, low[1] + y, low[2], count[2], line, i64(0))
                _widen(line, count[2], boxes[b, 0, 2] - (low[2] << shifts[2]), shifts[2], width, wide, at)
        if coarse:
            _blend_rows(wide, boxes[b], low, count, shifts, out, done)
        done += boxes[b, 1, 0] * boxes[b, 1, 1] * width


@kernel
def _derive(
    padded: np.ndarray,
    extras: np.ndarray,
    scales: np.ndarray,
    z: int,
    y: int,
    x: int,
    n: int,
    out: np.ndarray,
    at: int,
) -> None:
    """`n` pixels of one row, by central differences. Curvatures are the Hessian's extreme eigenvalues in
    2-D, and in 3-D their bounds from its mean and variance, which are exact for balls, and for sheets and
    tubes along the axis that sets them apart."""
    g, a, b, c = padded.reshape(-1), scales[0], scales[1], scales[2]
    dz, dy, dx = padded.shape[1] * padded.shape[2] * (a > 0), padded.shape[2] * (b > 0), 1 * (c > 0)
    start = (z * padded.shape[1] + y) * padded.shape[2] + x + dz + dy + dx
    solid = a > 0 and b > 0 and c > 0
    share, reach = (f32(1 / 3), f32(2 / 3)) if solid else (f32(0.5), f32(0.5))
    if not solid and a > 0:  # The plane's first axis is Z.
        b, c, dy, dx = a, max(b, c), dz, max(dy, dx)
    # On the stack, where the compiler can see that the image is not overwritten.
    sums = stack_floats(_SUMS)
    for first in range(0, n, _RUN):
        run = min(_RUN, n - first)
        for i in range(run):
            p = start + first + i
            centre, up, down, left, right = (
                g[u64(p)],
                g[u64(p - dy)],
                g[u64(p + dy)],
                g[u64(p - dx)],
                g[u64(p + dx)],
            )
            gy, gx = f32(0.5) * b * (down - up), f32(0.5) * c * (right - left)
            yy, xx = b * b * ((up - centre) + (down - centre)), c * c * ((left - centre) + (right - centre))
            yx = _mixed(g, p, dy, dx) * b * c
            slope, trace = gy * gy + gx * gx, yy + xx
            squares, along = (
                yy * yy + xx * xx + f32(2) * yx * yx,
                gy * gy * yy + gx * gx * xx + f32(2) * gy * gx * yx,
            )
            if solid:
                front, back = g[u64(p - dz)], g[u64(p + dz)]
                gz, zz = f32(0.5) * a * (back - front), a * a * ((front - centre) + (back - centre))
                zy, zx = _mixed(g, p, dz, dy) * a * b, _mixed(g, p, dz, dx) * a * c
                slope, trace = slope + gz * gz, trace + zz
                squares += zz * zz + f32(2) * (zy * zy + zx * zx)
                along += gz * (gz * zz + f32(2) * (gy * zy + gx * zx))
            mean = share * trace
            spread = np.sqrt(max(reach * (squares - mean * trace), f32(0)))
            sums[i], sums[_RUN + i] = centre, np.sqrt(slope)
            sums[2 * _RUN + i], sums[3 * _RUN + i] = mean + spread, mean - spread
            sums[4 * _RUN + i] = along / (slope + f32(1e-3) * squares + f32(1e-20))
        for k in range(_COUNT):
            for i in range(run):
                out[k, u64(at + first + i)] = sums[u64(k * _RUN + i)]
    for k in range(len(extras)):
        for i in range(n):
            out[_COUNT + k, u64(at + i)] = extras[k, z, y, u64(x + i)]


@kernel
def _mixed(g: np.ndarray, p: int, one: int, other: int) -> np.float32:
    return f32(0.25) * (
        (g[u64(p + one + other)] - g[u64(p + one - other)])
        - (g[u64(p - one + other)] - g[u64(p - one - other)])
    )


@kernel
def _widen(
    line: np.ndarray, count: int, phase: int, shift: int, width: int, wide: np.ndarray, at: int
) -> None:
    """Linear interpolation along X."""
    step, below = f32(1 / (1 << shift)), (1 << shift) - 1
    for k in range(len(line)):
        line[k, count] = line[k, count - 1]
        for i in range(width):
            j = (phase + i) >> shift
            left = line[k, u64(j)]
            wide[k, u64(at + i)] = left + step * f32((phase + i) & below) * (line[k, u64(j + 1)] - left)


@kernel
def _blend_rows(
    wide: np.ndarray,
    box: np.ndarray,
    low: np.ndarray,
    count: np.ndarray,
    shifts: np.ndarray,
    out: np.ndarray,
    done: int,
) -> None:
    """Linear interpolation along Z and Y."""
    width = box[1, 2]
    for z in range(box[1, 0]):
        z0, z1, s = _between(box[0, 0] + z, shifts[0], low[0], count[0])
        for y in range(box[1, 1]):
            y0, y1, t = _between(box[0, 1] + y, shifts[1], low[1], count[1])
            p, q = (z0 * count[1] + y0) * width, (z0 * count[1] + y1) * width
            r, w = (z1 * count[1] + y0) * width, (z1 * count[1] + y1) * width
            at = done + (z * box[1, 1] + y) * width
            for k in range(len(out)):
                for i in range(width):
                    near = wide[k, u64(p + i)] + t * (wide[k, u64(q + i)] - wide[k, u64(p + i)])
                    if s > 0:
                        near += s * (
                            wide[k, u64(r + i)] + t * (wide[k, u64(w + i)] - wide[k, u64(r + i)]) - near
                        )
                    out[k, u64(at + i)] = near


@kernel
def _between(position: int, shift: int, low: int, count: int) -> tuple[int, int, np.float32]:
    """The two coarse pixels around a position, counted from `low`, and the weight of the second."""
    first = (position >> shift) - low
    return first, min(first + 1, count - 1), f32((position & ((1 << shift) - 1)) / (1 << shift))
