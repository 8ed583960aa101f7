"""Time the tables of many objects, in memory and lazily, and the cut that is proposed for one column.

Times are of the CPU, on one thread.
"""

import os
import time
from functools import partial

os.environ["NUMBA_NUM_THREADS"] = "1"

import dask.array as da
import numpy as np
from common import row, seconds, table
from scipy import ndimage

from napari_fcm.engine import measure_classes, measure_objects, propose_cut

# Shapes, each with the distance between its objects and their radius.
IMAGES = [((2048, 2048), 45, 16), ((3800, 3800), 12, 5), ((64, 256, 256), 26, 11), ((120, 300, 300), 5, 2)]


def lattice(shape, distance, radius):
    """Ellipses or ellipsoids, numbered."""
    places = np.ogrid[tuple(map(slice, shape))]
    offsets = ((at % distance - distance / 2 + 0.3) * (1 + 0.15 * axis) for axis, at in enumerate(places))
    return ndimage.label(sum(offset**2 for offset in offsets) < radius**2)[0]


def main():
    table("Image", "Objects", "All columns, ms", "Lazily", "Without shapes", "Classes", "Cut")
    for shape, *sizes in IMAGES:
        objects, axes = lattice(shape, *sizes), "ZYX"[-len(shape) :]
        image = np.random.default_rng(0).normal(100 + 200 * (objects > 0), 20).astype(np.uint16)
        jobs = [
            partial(measure_objects, objects, image, axes=axes),
            partial(measure_objects, da.from_array(objects), da.from_array(image), axes=axes),
            partial(measure_objects, objects, image, axes=axes, shape=False),
            partial(measure_classes, np.uint8(1) + (objects > 0), image, axes=axes),
            partial(propose_cut, measure_objects(objects, image, axes=axes)["mean_intensity"]),
        ]
        times = (f"{1000 * seconds(job, 1, time.process_time):.0f}" for job in jobs)
        row(" × ".join(map(str, shape)), objects.max(), *times)


if __name__ == "__main__":
    main()
