"""Neighbour means weighted by likeness: FGFCM's, and Zhu & Wang's noise-detecting one."""

import numpy as np

from .._arrays.frame import Frame
from .._compute.blocks import BLOCK
from .._compute.fastmath import exp, f32, i64
from .._compute.jit import kernel
from .window import block_mean, block_scatter


def similarity_mean(frame: Frame, lambda_s: float, lambda_g: float, radius: int) -> np.ndarray:
    """ζ_i = Σ S_ij x_j / Σ S_ij, with S_ij = exp(−chebyshev(i, j)/λ_s − ‖x_j − x_i‖²/(λ_g σ_i²))."""
    return _filter(frame, lambda_s, lambda_g, radius, detect=False)


def noise_detecting_mean(frame: Frame, lambda_s: float, lambda_g: float, radius: int) -> np.ndarray:
    """pΓ + (1 − p)ζ: p is the share of neighbours that resemble the pixel, Γ the mean of the typical ones."""
    return _filter(frame, lambda_s, lambda_g, radius, detect=True)


def _filter(frame: Frame, lambda_s: float, lambda_g: float, radius: int, *, detect: bool) -> np.ndarray:
    window = frame.grid.window(radius)
    spatial = (np.abs(window.vectors).max(axis=1) / lambda_s).astype(f32)
    out = frame.zeros(len(frame.data))
    frame.run(_write, frame.data, frame.valid, window.offsets, spatial, f32(lambda_g), detect, out)
    return out


@kernel
def _gaps(data: np.ndarray, at: int, n: int, reference: np.ndarray, first: int, out: np.ndarray) -> None:
    """‖data[:, at + i] − reference[:, first + i]‖²."""
    for channel in range(len(data)):
        x, own = data[channel, at : at + n], reference[channel, first : first + n]
        if channel == 0:
            for i in range(n):
                out[i] = (x[i] - own[i]) * (x[i] - own[i])
        else:
            for i in range(n):
                out[i] += (x[i] - own[i]) * (x[i] - own[i])


@kernel
def _add_weighted(data: np.ndarray, at: int, n: int, weight: np.ndarray, sums: np.ndarray) -> None:
    for channel in range(len(data)):
        x, total = data[channel, at : at + n], sums[channel]
        for i in range(n):
            total[i] += weight[i] * x[i]


@kernel
def _write(
    blocks: np.ndarray,
    data: np.ndarray,
    valid: np.ndarray,
    offsets: np.ndarray,
    spatial: np.ndarray,
    lambda_g: np.float32,
    detect: bool,
    out: np.ndarray,
) -> None:
    channels = len(data)
    share, limit, sharpness = np.empty(BLOCK, f32), np.empty(BLOCK, f32), np.empty(BLOCK, f32)
    means, sums = np.empty((channels, BLOCK), f32), np.empty((2, channels + 1, BLOCK), f32)
    gap, alike = np.empty(BLOCK, f32), np.empty(BLOCK, f32)
    similar, typical = sums[0], sums[1]
    similar_weight, typical_count = similar[channels], typical[channels]
    cleared = sums.reshape(-1)
    for b in range(len(blocks)):
        start, n = blocks[b, 0], blocks[b, 1]
        block_mean(data, valid, offsets, start, n, share, means)
        block_scatter(data, valid, offsets, start, n, share, means, limit)
        _gaps(data, start, n, means, i64(0), gap)
        for i in range(n):
            # mean_j ‖x_j − x_i‖² is the neighbours' variance plus ‖μ − x_i‖².
            sharpness[i] = f32(1) / (lambda_g * (limit[i] + gap[i]) + f32(1e-14))
            # Integer images often put a neighbour exactly one deviation away: rounding must not decide that.
            limit[i] = limit[i] * f32(1.0002) + f32(1e-13)
            alike[i] = 0
        for i in range(cleared.size):
            cleared[i] = 0
        for j in range(len(offsets)):
            at, distance = start + offsets[j], spatial[j]
            inside = valid[at : at + n]
            _gaps(data, at, n, data, start, gap)
            for i in range(n):
                used = f32(inside[i])
                alike[i] += used if gap[i] <= limit[i] else f32(0)
                gap[i] = used * exp(max(-distance - gap[i] * sharpness[i], f32(-60)))
                similar_weight[i] += gap[i]
            _add_weighted(data, at, n, gap, similar)
            if detect:
                _gaps(data, at, n, means, i64(0), gap)
                for i in range(n):
                    used = f32(inside[i])
                    gap[i] = used if gap[i] <= limit[i] else f32(0)
                    typical_count[i] += gap[i]
                _add_weighted(data, at, n, gap, typical)
        inside = valid[start : start + n]
        for i in range(n):
            p = alike[i] * share[i] * f32(typical_count[i] > 0)
            typical_count[i] = f32(inside[i]) * p / max(typical_count[i], f32(1))
            alike[i] = f32(inside[i]) * f32(similar_weight[i] == 0)  # A pixel without neighbours stays.
            similar_weight[i] = f32(inside[i]) * (f32(1) - p) / max(similar_weight[i], f32(1e-30))
        for channel in range(channels):
            x, target = data[channel, start : start + n], out[channel, start : start + n]
            zeta, gamma = similar[channel], typical[channel]
            for i in range(n):
                target[i] = typical_count[i] * gamma[i] + similar_weight[i] * zeta[i] + alike[i] * x[i]
