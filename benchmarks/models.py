"""Time a model from strokes beside ilastik's recipe, and apply one to a whole-slide pyramid.

With --slide, a tiled RGB pyramid is written to a temporary folder. A model is fitted to strokes in one corner
of it, and all of it is labelled on threads and then on a LocalCluster.
"""

import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import simulations
from common import blobs, noisy, parser, peak_bytes, row, seconds, table, verdict
from scipy import ndimage
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

from napari_fcm.engine import Canvas, Strokes, fit, segment
from napari_fcm.io import read_image

SPEEDUPS, STROKE = {"classic": 12, "deep": 0.25}, 0.5
TILE = 1024


def scene(shape, channels=1):
    truth = blobs(shape, 2)
    return noisy(truth, channels=channels), simulations.strokes(truth, np.random.default_rng(0))


def beside_the_forest(clock, kind):
    table("Image", "Model, s", "Forest with its features, s", f"Ratio (target {SPEEDUPS[kind]})", "")
    for shape, channels in ((256, 256), 1), ((1024, 1024), 1), ((1024, 1024), 3), ((64, 128, 128), 1):
        image, painted = scene(shape, channels)

        def features(image=image, channels=channels, shape=shape):
            axis, widest = -1 if channels > 1 else None, 16 if len(shape) == 2 else 8
            found = multiscale_basic_features(image, sigma_min=0.5, sigma_max=widest, channel_axis=axis)
            return found.reshape(-1, found.shape[-1])

        model, known = fit(image, strokes=painted, features=kind), painted.ravel() > 0
        if model.deep:  # With a blend of 0 the network would not run.
            model = replace(model, deep=replace(model.deep, blend=1.0))
        image = image[::-1].copy()  # None of its features has been computed.
        forest = RandomForestClassifier(random_state=0, n_jobs=-1).fit(
            features()[known], painted.ravel()[known]
        )
        ours = seconds(lambda image=image, model=model: segment(image, model=model).memberships, clock=clock)
        theirs = seconds(lambda f=features, forest=forest: forest.predict_proba(f()), clock=clock)
        name = " × ".join(map(str, shape)) + " RGB" * (channels > 1)
        row(
            name,
            f"{ours:.3f}",
            f"{theirs:.2f}",
            f"{theirs / ours:.1f}",
            verdict(theirs > SPEEDUPS[kind] * ours),
        )


def after_a_stroke(clock, kind):
    table("Refit and label one plane", f"s (target {STROKE})", "")
    for name, shape, channels, corrects in [
        ("1024²", (1024, 1024), 1, False),
        ("1024², correcting a result", (1024, 1024), 1, True),
        ("1024² RGB", (1024, 1024), 3, False),
        ("1024², in a stack of 12", (12, 1024, 1024), 1, False),
    ]:
        image, painted = scene(shape, channels)
        canvas, start = Canvas(image), segment(image, 2, "fcm").labels if corrects else None

        def stroke(canvas=canvas, painted=painted, start=start, shape=shape):
            painted.flat[np.argmin(painted > 0)] = 1  # So that the strokes are never ones it has met.
            canvas.preview(fit(canvas, strokes=painted, start=start, features=kind), (6,) * (len(shape) - 2))

        stroke()
        row(name, f"{(taken := seconds(stroke, clock=clock)):.2f}", verdict(taken < STROKE))


def memory():
    table("Image", "Peak beyond the result, MiB", "All features at once would take, MiB")
    image, painted = scene((TILE, TILE))
    model = fit(image, strokes=painted)
    for side in 1, 4, 8:
        large = np.tile(image, (side, side))
        peak = peak_bytes(lambda large=large: segment(large, model=model)) - 9 * large.size
        row(f"{side * TILE}²", peak >> 20, 4 * len(model.classifier.centre) * large.size >> 20)


def watched(function):
    """The result, seconds, and most resident MiB of this process with its children."""
    peak, done, start = [0], threading.Event(), time.perf_counter()

    def watch():
        while not done.wait(0.1):
            family = [psutil.Process(), *psutil.Process().children(recursive=True)]
            peak.append(sum(process.memory_info().rss for process in family))

    threading.Thread(target=watch, daemon=True).start()
    try:
        return function(), time.perf_counter() - start, max(peak) >> 20
    finally:
        done.set()


def slide(side):
    import dask.array as da
    import tifffile
    from distributed import Client, LocalCluster

    truth = blobs((TILE // 2, TILE // 2), 3)
    truth = np.pad(truth, (0, TILE // 2), "symmetric")  # So that copies of it join without a seam.
    colours = np.array([[0, 0, 0], [225, 220, 230], [140, 90, 60], [110, 110, 190]], np.float32)[truth]
    tile = (
        np.random.default_rng(0)
        .normal(ndimage.gaussian_filter(colours, (1, 1, 0)), 12)
        .clip(0, 255)
        .astype(np.uint8)
    )
    with tempfile.TemporaryDirectory() as folder:
        with tifffile.TiffWriter(path := Path(folder, "slide.ome.tif"), bigtiff=True) as file:
            for step in 1, 4:
                small = tile[::step, ::step]
                file.write(
                    (small for _ in range((side // TILE) ** 2)),
                    shape=(side // step, side // step, 3),
                    dtype=np.uint8,
                    tile=small.shape[:2],
                    photometric="rgb",
                    **({"subifds": 1} if step == 1 else {"subfiletype": 1}),
                )
        image = read_image(path, lazy=True)
        corner = da.from_array(simulations.strokes(truth, np.random.default_rng(0)))
        painted = Strokes.of(da.pad(corner, (0, side - TILE)))
        table(f"A slide of {side}², {3 * side**2 / 2**30:.2f} GiB", "s", "Peak resident, MiB", "Pixels right")
        model, taken, peak = watched(lambda: fit(image.data, strokes=painted, axes=image.axes))
        row("fit", f"{taken:.1f}", peak, "")

        def right():
            labels = segment(image.data, model=model, axes=image.axes).labels
            return int(
                labels.map_blocks(
                    lambda block, block_info=None: _right(block, block_info, truth), chunks=(1, 1), dtype=int
                ).sum()
            )

        count, taken, peak = watched(right)
        row("label, on threads", f"{taken:.1f}", peak, f"{count} ({count / side**2:.2%})")
        with (
            LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster,
            Client(cluster),
        ):
            count, taken, peak = watched(right)
        row("label, on a LocalCluster of 2", f"{taken:.1f}", peak, f"{count} ({count / side**2:.2%})")


def _right(labels, info, truth):
    y, x = (np.arange(*ends) % TILE for ends in info[0]["array-location"])
    return np.array([[np.count_nonzero(labels == truth[y][:, x])]])


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--cpu", action="store_true", help="CPU time, for a machine that is busy")
    arguments.add_argument("--slide", type=int, metavar="SIDE", help=f"a multiple of {TILE}, such as 16384")
    arguments.add_argument("--features", choices=list(SPEEDUPS), default="classic")
    options = arguments.parse_args()
    if options.slide:
        slide(options.slide)
    else:
        timer = time.process_time if options.cpu else time.perf_counter
        beside_the_forest(timer, options.features)
        after_a_stroke(timer, options.features)
        memory()
