"""Time the job from a file to a table of objects, with each of our kernels and with a library in its place.

A kernel stays in the project only if it makes a whole job at least 1.5 times as fast. The job reads a TIFF,
segments it, splits and measures the objects, and writes the CSV. Times are of the CPU, on one thread, without
Python's start. The library's version must give the same table, but is spared the Feret diameters and
the circularity, of which it has only some.
"""

import contextlib
import os
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

os.environ["NUMBA_NUM_THREADS"] = "1"

import numpy as np
import tifffile
from common import crowd, parser, row, seconds, table
from scipy import ndimage
from skimage import measure, morphology, segmentation

from napari_fcm import io
from napari_fcm.batch import analyse
from napari_fcm.engine.analysis import runs as R

# Shapes, each with the radius of its objects.
IMAGES = [((1024, 1024), 16), ((1024, 1024), 6), ((4096, 4096), 16), ((64, 256, 256), 10)]


def crops(runs):
    """Each object as a (Z, Y, X) mask of its bounding box."""
    for k in range(len(runs.labels)):
        spans = runs.spans[runs.starts[k] : runs.starts[k + 1]]
        spans = spans - spans[:, :3].min(axis=0)[[0, 1, 2, 2]]
        own = R.Runs(runs.labels[:1], np.array([0, len(spans)]), spans)
        yield R.paint(np.zeros(spans[:, [0, 1, 3]].max(axis=0) + np.array([1, 1, 0]), bool), own, True)


def hull_sizes(runs, spacing):
    hulls = (morphology.convex_hull_image(c[0] if len(spacing) == 2 else c) for c in crops(runs))
    return np.array([(hull.sum(), np.nan, np.nan) for hull in hulls])


def outline_sizes(runs, padded, spacing):
    if len(spacing) == 2:
        return np.array([(measure.perimeter(crop[0]), np.nan) for crop in crops(runs)])
    meshes = (measure.marching_cubes(np.pad(crop, 1), 0.5, spacing=spacing)[:2] for crop in crops(runs))
    return np.array([(measure.mesh_surface_area(*mesh), np.nan) for mesh in meshes])


def flood(relief, seeds, free, compactness):
    flat = [np.squeeze(array) for array in (relief, seeds, free | (seeds != 0))]
    grown = segmentation.watershed(*flat[:2], mask=flat[2], compactness=compactness).reshape(seeds.shape)
    return np.where(seeds != 0, seeds, grown)


def distance_map(mask, steps):
    own = [step for step, length in zip(steps, mask.shape, strict=True) if length > 1]
    return ndimage.distance_transform_edt(mask.squeeze(), own).reshape(mask.shape).astype(np.float32)


def nearest_labels(labels, steps, reach=np.inf):
    own = [step for step, length in zip(steps, labels.shape, strict=True) if length > 1]
    return segmentation.expand_labels(labels.squeeze(), reach, own).reshape(labels.shape)


def pixels(runs):
    """For each pixel of the runs, its object's row and its three coordinates."""
    z, y, first, stop = runs.spans.T
    lengths = stop - first
    rows = np.repeat(np.arange(len(runs.labels)), np.diff(runs.starts)).repeat(lengths)
    x = np.arange(len(rows)) + (stop - np.cumsum(lengths)).repeat(lengths)
    return rows, z.repeat(lengths), y.repeat(lengths), x


def moments(rows, columns, count):
    n = np.bincount(rows, minlength=count).astype(float)
    total = np.stack([np.bincount(rows, column, count) for column in columns], axis=1)
    centred = [column - (sums / n.clip(1))[rows] for column, sums in zip(columns, total.T, strict=True)]
    scatter = np.empty((count, len(columns), len(columns)))
    for i, j in zip(*np.triu_indices(len(columns)), strict=True):
        scatter[:, i, j] = scatter[:, j, i] = np.bincount(rows, centred[i] * centred[j], count)
    return R.Moments(n, total, scatter)


def place_moments(runs):
    rows, *places = pixels(runs)
    return moments(rows, places, len(runs.labels))


def value_moments(runs, values):
    rows, *places = pixels(runs)
    own = values[tuple(places)].astype(float)
    peaks = np.maximum.reduceat(own, np.searchsorted(rows, np.arange(len(runs.labels))))
    return moments(rows, [own], len(runs.labels)), peaks


# By file: the library's versions of its functions, and the measurements of a job that uses them.
REPLACEMENTS = {
    "hull": ([hull_sizes], {}),
    "outline": ([outline_sizes], {}),
    "flooding": ([flood], {"cell_channel": "1"}),
    "distance": ([distance_map], {}),
    "distance, for rings": ([distance_map, nearest_labels], {"ring": 3}),
    "runs": ([place_moments, value_moments], {}),
}


@contextlib.contextmanager
def replaced(functions):
    modules = [
        module for name, module in sys.modules.items() if name.startswith("napari_fcm.engine.analysis")
    ]
    with contextlib.ExitStack() as stack:
        for function in functions:
            for module in (module for module in modules if hasattr(module, function.__name__)):
                stack.enter_context(mock.patch.object(module, function.__name__, function))
        yield


def job(path, measurements):
    settings = io.Settings(channels=[0], objects={}, measurements=measurements)
    objects = analyse(io.read_image(path).to_image(), settings).tables["objects"]
    io.write_csv(path.with_suffix(".csv"), objects)
    return objects


def main():
    arguments = parser(__doc__)
    arguments.add_argument("files", nargs="*", default=list(REPLACEMENTS))
    files = arguments.parse_args().files
    table("Image", "Objects", "File", "Ours, ms", "Library, ms", "Times as fast", "Same table")
    for shape, radius in IMAGES:
        with tempfile.TemporaryDirectory() as folder:
            path, nuclei = Path(folder, "image.tif"), crowd(shape, radius)
            stain = ndimage.maximum_filter(nuclei, 9)
            axes = "ZYX"[-len(shape) :].replace("YX", "CYX")
            tifffile.imwrite(path, np.stack([nuclei, stain], axis=-3), imagej=True, metadata={"axes": axes})
            for file in files:
                functions, measurements = REPLACEMENTS[file]
                ours, theirs = [], []
                before = seconds(lambda: ours.append(job(path, measurements)), 1.5, time.process_time)  # noqa: B023
                with replaced(functions):
                    after = seconds(lambda: theirs.append(job(path, measurements)), 1.5, time.process_time)  # noqa: B023
                names = [k for k in ours[0] if k != "unit" and not np.isnan(theirs[0][k]).all()]
                same = all(np.allclose(ours[0][k], theirs[0][k], 1e-4) for k in names)
                times = f"{1000 * before:.0f}", f"{1000 * after:.0f}", f"{after / before:.2f}"
                row(" × ".join(map(str, shape)), len(ours[0]["label"]), file, *times, same)


if __name__ == "__main__":
    main()
