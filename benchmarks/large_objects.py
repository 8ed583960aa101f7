"""Split and measure the objects of a uint16 image that is never in memory, and report time and peak memory.

The image repeats one block, served chunk by chunk. Each size runs in a process of its own, and the
first is also split in memory, to compare the counts.
"""

import argparse
import time

import dask.array as da
import numpy as np
from common import crowd, row, table
from large import apart, peak_bytes

from napari_fcm.engine import measure_objects, split_objects


def lazy_image(gib, ndim):
    block = crowd((1024, 1024) if ndim == 2 else (128, 128, 128), radius=14)
    across = max(1, round((gib * 2**30 / block.nbytes) ** (1 / ndim)))
    chunks = [(side,) * across for side in block.shape]
    return da.map_blocks(lambda: block, chunks=chunks, meta=block[(slice(0),) * ndim])


def lazily(gib, ndim):
    image, start = lazy_image(gib, ndim), time.perf_counter()
    objects = split_objects(image > 600, image)
    split = time.perf_counter()
    count = len(measure_objects(objects, image)["label"])
    return image.nbytes / 2**30, count, split - start, time.perf_counter() - split, peak_bytes() / 2**30


def in_memory(gib, ndim):
    image = np.asarray(lazy_image(gib, ndim))
    return int(split_objects(image > 600, image).max())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gib", type=float, nargs="+", default=[0.1, 0.8], help="8 takes many minutes")
    parser.add_argument("--ndim", type=int, choices=(2, 3), default=2)
    options = parser.parse_args()
    expected = apart(in_memory, options.gib[0], options.ndim)  # First, so that it pays for any compiling.
    table("GiB", "Objects", "In memory", "Splitting, s", "Measuring, s", "Peak memory, GiB")
    for gib in options.gib:
        size, count, split, measure, peak = apart(lazily, gib, options.ndim)
        row(f"{size:.2f}", count, expected, f"{split:.0f}", f"{measure:.0f}", f"{peak:.2f}")
        expected = ""


if __name__ == "__main__":
    main()
