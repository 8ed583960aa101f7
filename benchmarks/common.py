"""What the benchmarks share: the data folder, test images and the clock."""

import argparse
import os
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
from scipy import ndimage

from napari_fcm.engine import SegmentationWarning, add_noise

warnings.simplefilter("ignore", SegmentationWarning)


def parser(description):
    result = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    default = os.environ.get("NAPARI_FCM_DATA", "data")
    result.add_argument(
        "--data", type=Path, default=default, help="the suites' folder, or set NAPARI_FCM_DATA"
    )
    return result


def blobs(shape, classes=4, seed=0):
    """Labels 1..classes in smooth regions of about 64 pixels, in equal shares."""
    rng = np.random.default_rng(seed)
    field = rng.standard_normal([max(2, -(-n // 32)) + 1 for n in shape], np.float32)
    for axis, length in enumerate(shape):
        zoom = [length / n if a == axis else 1 for a, n in enumerate(field.shape)]
        field = ndimage.zoom(field, zoom, order=1, mode="nearest")
    cuts = np.quantile(field.ravel()[::17], np.linspace(0, 1, classes + 1)[1:-1])
    return (1 + np.digitize(field, cuts)).astype(np.uint8)


def noisy(truth, dtype="uint8", channels=1):
    """An image of `truth` with Gaussian noise of half the gap between classes."""
    classes = int(truth.max())
    levels = np.linspace(30, 220, classes).astype(np.float32)
    clean = np.stack([np.roll(levels, channel)[truth - 1] for channel in range(channels)], axis=-1).squeeze()
    sigma = min(0.5 * (levels[1] - levels[0]), 32)
    if dtype == "uint8":
        return add_noise(clean.astype(np.uint8), gaussian_var=(sigma / 255) ** 2, rng=0)
    clean += sigma * np.random.default_rng(0).standard_normal(clean.shape, np.float32)
    return (16 * clean + 3000).astype(dtype)


def crowd(shape, radius=9, seed=0):
    """uint16 balls of 1000 on 200, with noise of 30. They lie on a jittered grid, and some touch."""
    rng, period = np.random.default_rng(seed), [min(n, 1024 if len(shape) == 2 else 128) for n in shape]
    grid = np.mgrid[tuple(slice(radius, n - radius / 2, 3 * radius) for n in period)].reshape(len(shape), -1)
    free = np.ones(period, bool)
    free[tuple((grid + rng.uniform(-0.6, 0.6, grid.shape) * radius).astype(int) % np.c_[period])] = False
    clean = ndimage.gaussian_filter(200 + 800.0 * (ndimage.distance_transform_edt(free) < radius), 1)
    block = rng.normal(clean, 30).clip(0).astype(np.uint16)
    return np.pad(block, [(0, n - p) for n, p in zip(shape, period, strict=True)], "wrap")


def seconds(function, budget=1.0, clock=time.perf_counter):
    """The least time of a warm call, repeated for about `budget` seconds. A call far over it is made once."""
    times = []
    while len(times) < 2 or (sum(times[1:]) < budget and len(times) < 50):
        start = clock()
        function()
        times.append(clock() - start)
        if times[0] > 5 * budget:
            break
    return min(times)


def peak_bytes(function):
    """The most memory that NumPy, numba and Python hold during a call, beyond what they held before."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def verdict(met):
    return "met" if met else "MISSED"


def table(*headings):
    """Print the head of a Markdown table."""
    print()
    row(*headings)
    print("|" + "---|" * len(headings))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
