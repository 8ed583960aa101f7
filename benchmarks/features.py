"""Time models, objects, measurements and exports through the API, on an input and on ten times as much.

The growth should be at most 12, and measuring should take no longer than splitting.
"""

import functools
import tempfile
import time
from pathlib import Path

import numpy as np
import simulations
from common import crowd, parser, row, seconds, table, verdict

from napari_fcm import engine, io

SHAPES = {"2-D": [(512, 512), (1280, 2048)], "3-D": [(32, 96, 96), (64, 192, 240)]}


def jobs(shape, folder):
    image = crowd(shape)
    mask = image > 600
    objects, strokes = engine.split_objects(mask), simulations.strokes(1 + mask, np.random.default_rng(0), 10)
    channels = np.stack([image, image[::-1], image[..., ::-1]])
    measure = functools.partial(engine.measure_objects, objects, channels, axes="C" + "ZYX"[-len(shape) :])
    model, columns = engine.fit([image], strokes=[strokes]), measure()
    # A clear edge settles the class at once, so each size gets a clear one, and one that cuts objects.
    classes = 1 + mask.view(np.uint8)
    framed, cut = np.pad(classes, 1, constant_values=1), classes[..., 9:, 9:].copy()
    return int(objects.max()), {
        "fit to strokes": lambda: engine.fit([image], strokes=[strokes]),
        "apply that model": lambda: engine.segment(image, model=model).labels,
        "object_class, by the edge": lambda: engine.object_class(framed),
        "object_class, by shape": lambda: engine.object_class(cut),
        "split_objects, mask alone": lambda: engine.split_objects(mask),
        "split_objects": lambda: engine.split_objects(mask, image),
        "measure 3 channels, no shapes": lambda: measure(shape=False),
        "measure 3 channels": measure,
        "... and rings": lambda: measure(ring=3),
        "... and whole cells": lambda: measure(cell_channel=1),
        "... and spots": lambda: measure(spot_channel=2),
        "evaluate objects": lambda: engine.evaluate(objects, np.roll(objects, 1), objects=True),
        "save_rois": lambda: io.save_rois(folder / "rois.zip", objects),
        "save_geojson": lambda: io.save_geojson(folder / "a.geojson", objects, measurements=columns),
    }


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--cpu", action="store_true", help="count the CPU's time, for a busy machine")
    clock = time.process_time if arguments.parse_args().cpu else time.perf_counter
    timed = functools.partial(seconds, budget=0.1, clock=clock)
    with tempfile.TemporaryDirectory() as folder:
        for name, shapes in SHAPES.items():
            (few, small), (many, large) = (jobs(shape, Path(folder)) for shape in shapes)
            sizes = (
                f"{' × '.join(map(str, s))}, {n} objects, ms"
                for s, n in zip(shapes, (few, many), strict=True)
            )
            table(name, *sizes, "Growth")
            for job in small:
                small[job]()  # Compile outside the clock.
                a, b = timed(small[job]), timed(large[job])
                row(job, f"{1000 * a:.1f}", f"{1000 * b:.0f}", f"{b / a:.1f} {verdict(b <= 12 * a)}")
    image = crowd((5120, 5120), radius=5)
    mask = image > 600
    objects = engine.split_objects(mask)
    split, measure = (
        timed(lambda: engine.split_objects(mask)),
        timed(lambda: engine.measure_objects(objects, image)),
    )
    table("Objects", "Splitting the mask, ms", "Measuring, ms", "Target")
    row(objects.max(), f"{1000 * split:.0f}", f"{1000 * measure:.0f}", verdict(measure <= split))


if __name__ == "__main__":
    main()
