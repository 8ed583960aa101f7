"""A small U-Net (Ronneberger et al. 2015) and its gradients. It is in NumPy so that it needs no PyTorch.

Arrays are (N, Y, X, channels) float32. Each level folds squares of 2 x 2 pixels into channels, even the
first, so that nearly all of the time is spent in products of wide matrices.
"""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

WIDTHS = 32, 40, 48, 48  # The channels at 1/2, 1/4, 1/8 and 1/16 of the resolution.
GRID = 2 ** len(WIDTHS)  # Y and X must be multiples of this.
OUTPUTS = 3
_BAND = 2**10  # Pixels whose neighbourhoods are copied at a time, so that they stay in the cache.

#: By name, each layer's (inputs + 1, outputs) matrix, with the bias last.
Layers = dict[str, np.ndarray]
#: From the gradient of a step's output to that of its input.
Backward = Callable[[np.ndarray], np.ndarray]


def layer_shapes(channels: int) -> dict[str, tuple[int, int]]:
    """Of the `Layers` for an image with that many channels."""
    shapes = {"first": (9 * 4 * channels + 1, WIDTHS[0]), "last": (WIDTHS[0] + 1, 4 * OUTPUTS)}
    for level, width in enumerate(WIDTHS):
        shapes[f"before{level}"] = shapes[f"after{level}"] = 9 * width + 1, width
        for deeper in WIDTHS[level + 1 : level + 2]:
            shapes[f"down{level}"], shapes[f"up{level}"] = (4 * width + 1, deeper), (deeper + 1, 4 * width)
    return shapes


def with_more_channels(layers: Layers, channels: int) -> Layers:
    """A copy of the layers for one channel, which gives no weight to the further ones."""
    first = np.zeros(layer_shapes(channels)["first"], np.float32)
    first[::channels] = layers["first"]
    return {name: matrix.astype(np.float32) for name, matrix in layers.items()} | {"first": first}


def _fold(x: np.ndarray) -> np.ndarray:
    n, height, width, _ = x.shape
    return x.reshape(n, height // 2, 2, width // 2, -1).swapaxes(2, 3).reshape(n, height // 2, width // 2, -1)


def _unfold(x: np.ndarray) -> np.ndarray:
    n, height, width, _ = x.shape
    return x.reshape(n, height, width, 2, -1).swapaxes(2, 3).reshape(n, 2 * height, 2 * width, -1)


def _neighbourhoods(x: np.ndarray) -> np.ndarray:
    """An (N, Y, X, 3, 3 * channels) view, with zeros beyond the edge."""
    n, height, width, channels = x.shape
    padded = np.zeros((n, height + 2, (width + 2) * channels), x.dtype)
    padded[:, 1:-1, channels:-channels] = x.reshape(n, height, -1)
    return sliding_window_view(padded, (3, 3 * channels), (1, 2))[:, :, ::channels]


def _bands(shape: tuple[int, ...]) -> list[tuple[slice, slice]]:
    n, height, width = shape[:3]
    images, rows = max(1, _BAND // (height * width)), max(1, _BAND // width)
    return [np.s_[i : i + images, y : y + rows] for i in range(0, n, images) for y in range(0, height, rows)]


def _layer(layers: Layers, name: str, x: np.ndarray, slopes: Layers | None) -> tuple[np.ndarray, Backward]:
    """A convolution of 3 x 3 pixels or of one, as the matrix's shape says. Its gradient goes to `slopes`."""
    matrix, bias = layers[name][:-1], layers[name][-1]
    is_wide, channels = len(matrix) > x.shape[-1], x.shape[-1]
    inputs, out = _neighbourhoods(x) if is_wide else x, np.empty((*x.shape[:3], len(bias)), x.dtype)
    for band in _bands(x.shape):
        np.matmul(inputs[band].reshape(-1, len(matrix)), matrix, out=out[band].reshape(-1, len(bias)))
    out += bias

    def backward(error: np.ndarray) -> np.ndarray:
        assert slopes is not None
        # The error's neighbourhoods, copied once, serve both gradients, under the mirrored kernel.
        taps = 9 if is_wide else 1
        mirrored = matrix.reshape(taps, channels, -1)[::-1].swapaxes(1, 2).reshape(-1, channels)
        errors, slope = _neighbourhoods(error) if is_wide else error, np.zeros_like(mirrored)
        below = np.empty(x.shape, x.dtype)
        for band in _bands(x.shape):
            rows = errors[band].reshape(-1, len(mirrored))
            slope += rows.T @ x[band].reshape(-1, channels)
            np.matmul(rows, mirrored, out=below[band].reshape(-1, channels))
        unmirrored = slope.reshape(taps, -1, channels)[::-1].swapaxes(1, 2).reshape(matrix.shape)
        slopes[name] = np.vstack([unmirrored, np.einsum("nyxc->c", error)])
        return below

    return out, backward if slopes is not None else np.asarray


def forward(layers: Layers, images: np.ndarray, slopes: Layers | None = None) -> tuple[np.ndarray, Backward]:
    """The log odds of each output. Given `slopes`, the function that comes with them fills those."""

    def rectified(name: str, x: np.ndarray) -> tuple[np.ndarray, Backward]:
        out, backward = _layer(layers, name, x, slopes)
        np.maximum(out, 0, out=out)
        return out, (lambda error: backward(error * (out > 0))) if slopes is not None else backward

    def level(number: int, x: np.ndarray) -> tuple[np.ndarray, Backward]:
        change, before = rectified(f"before{number}", x)
        x = x + change
        if has_deeper := number + 1 < len(WIDTHS):
            change, down = rectified(f"down{number}", _fold(x))
            change, deeper = level(number + 1, change)
            change, up = _layer(layers, f"up{number}", change, slopes)
            x = x + _unfold(change)
        change, after = rectified(f"after{number}", x)

        def backward(error: np.ndarray) -> np.ndarray:
            error = error + after(error)
            if has_deeper:
                error += _unfold(down(deeper(up(_fold(error)))))
            return error + before(error)

        return x + change, backward

    x, first = rectified("first", _fold(images))
    x, middle = level(0, x)
    x, last = _layer(layers, "last", x, slopes)
    return _unfold(x), lambda error: _unfold(first(middle(last(_fold(error)))))
