"""Time each job through the API, the widget and the command, on an input and on ten times as much.

    xvfb-run python benchmarks/interfaces.py

A cell is "small → large", in ms, and the growth should be at most 12. All three are warm. The widget's time
runs from the click until the result is in the viewer, and "Stall" is the longest that the GUI then stood
still, on the large input. The command reads its inputs from files and writes its outputs, so it cannot export
without measuring, nor read without measuring the classes. "Start-up" is what a fresh process adds to it.
After an edit, the widget waits 150 ms for the next.
"""

import functools
import itertools
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import readers
import simulations
from common import crowd, parser, row, seconds, table, verdict
from qtpy.QtCore import Qt
from speed_interfaces import python
from widgets import segment_widget, settle, spin

from napari_fcm import engine, io
from napari_fcm.cli import main as command
from napari_fcm.widgets.reader import get_reader

PLANES, VOLUMES = [(870, 930), (2610, 3100)], [(12, 300, 340), (120, 300, 340)]
MEASUREMENTS = {
    "shapes": {},
    "rings": {"ring": 2},
    "cells": {"cell_channel": "1"},
    "spots": {"spot_channel": "1"},
}
RISING = Qt.SortOrder.AscendingOrder


def finished(widget, action):
    """Do something in a widget, and wait for its job. Returns the GUI's longest stall."""
    start = time.perf_counter()
    action()
    click, follower = time.perf_counter() - start, getattr(widget, "follower", widget.worker)
    stall = spin(lambda: not widget.worker.busy and not follower.busy)[1]
    if "Error" in widget.status.value:
        raise RuntimeError(widget.status.value)
    return max(click, stall)


@contextmanager
def models(index, folder):
    image = crowd(PLANES[index], radius=14, seed=1)
    strokes = np.zeros(image.shape, np.uint8)
    strokes[:800, :800] = simulations.strokes(1 + (image[:800, :800] > 600), np.random.default_rng(0), 10)
    model, file, saved = engine.fit([image], strokes=[strokes]), folder / "a.tif", folder / "model.json"
    io.write_image(file, image), io.write_image(folder / "strokes.tif", strokes), io.save_model(saved, model)
    with segment_widget(image, 2) as widget:

        def teach():
            widget.teach.release()  # Or it would remember the model.
            widget.teach.layer.value, widget.teach.keep.value = painted, False
            widget.save_model(folder / "taught.json")

        def apply():
            widget.open_model(saved)
            widget.run()

        painted = widget.viewer.add_labels(strokes)
        yield {
            "Fit to strokes, and save": (
                lambda: io.save_model(folder / "fitted.json", engine.fit([image], strokes=[strokes])),
                lambda: finished(widget, teach),
                ["fit", file, "--strokes", folder / "strokes.tif"],
            ),
            "Apply that model": (
                lambda: engine.segment(image, model=io.load_model(saved)).labels,
                lambda: finished(widget, apply),
                ["segment", file, "--model", saved],
            ),
        }


@contextmanager
def objects(index, folder):
    nuclei = crowd(PLANES[index], radius=3, seed=1)
    image, mask = np.stack([nuclei, nuclei[::-1]]), (nuclei > 600).view(np.uint8)
    find = functools.partial(engine.split_objects, mask, image, axes="CYX")
    measure = functools.partial(engine.measure_objects, image=image, axes="CYX")
    columns = measure(found := find())
    for name, data in {"image": image, "mask": mask, "found": found}.items():
        io.write_image(folder / f"{name}.tif", data, axes="CYX"[-data.ndim :])
    of_mask, of_objects = (
        ["measure", folder / name, "--image", folder / "image.tif"] for name in ("mask.tif", "found.tif")
    )
    print(f"{PLANES[index]} pixels hold {len(columns['label']):,} objects.")
    with segment_widget(image, 2, axes="CYX") as segmenting:
        labels = segmenting.viewer.add_labels(mask)
        panel = segmenting.viewer.window.add_plugin_dock_widget("napari-fcm", "Segment")[1]
        classes, split = panel.classes, panel.objects
        panel.open("table")
        split.inputs.labels.value = labels
        split.classes.value, view, turns = "1", split.table.view, itertools.count(1)

        def splitting(sizes, options):
            def run():
                split.parameters.fill(sizes), split.measurements.fill(options), split.run()

            line = [
                *of_mask,
                "--split",
                "--channel=all",
                *(f"--{k}={v}" for k, v in (sizes | options).items()),
            ]
            return lambda: measure(find(**sizes), **options), lambda: finished(split, run), line

        def counted_layer():
            return next((layer for layer in split.viewer.layers if layer.name.endswith("objects")), None)

        def on_table(action):
            def act():
                if counted_layer() is None:
                    finished(split, split.run)
                return finished(split, action)

            return act

        def export(kind, save, write, *flags):
            path = folder / f"exported.{kind}"
            return lambda: save(path), on_table(lambda: write(path)), [*of_objects, *flags]

        yield {
            "Measure classes": (
                lambda: engine.measure_classes(mask, image, axes="CYX"),
                lambda: finished(classes, classes.run),
                [*of_mask, "--classes"],
            ),
            **{f"Split, and measure {name}": splitting({}, each) for name, each in MEASUREMENTS.items()},
            "Split, filter by size, and measure": splitting({"min_size": 20}, {}),
            "Sort the table": (None, on_table(lambda: view.sortByColumn(3 + next(turns) % 2, RISING)), None),
            "Choose a row": (None, on_table(lambda: view.selectRow(99 * next(turns) % 5000)), None),
            "Measure again after an edit": (
                lambda: measure(found),
                on_table(lambda: counted_layer().paint((50, 50), next(turns))),
                None,
            ),
            "Save CSV": export("csv", lambda path: io.write_csv(path, columns), split.table.export),
            "Save ROIs": export(
                "zip",
                lambda path: io.save_rois(path, found),
                lambda path: split.export("rois", path),
                "--rois",
            ),
            "Save GeoJSON": export(
                "geojson",
                lambda path: io.save_geojson(path, found, measurements=columns),
                lambda path: split.export("geojson", path),
                "--geojson",
            ),
            "From an image to a CSV; the command with its HTML page": (
                lambda: io.write_csv(
                    folder / "all.csv",
                    measure(engine.split_objects(engine.segment(nuclei, 2).labels == 2, nuclei)),
                ),
                None,
                ["segment", folder / "image.tif", "--channel=0", "--object-class=2", "--clusters=2"],
            ),
        }


@contextmanager
def formats(index, folder):
    data = np.random.default_rng(1).poisson(300, VOLUMES[index]).astype("uint16")
    with segment_widget(data[0]) as widget:

        def show(add, *arguments, **options):
            """In place of the last layer."""
            return lambda: finished(
                widget, lambda: (widget.viewer.layers.clear(), add(*arguments, **options))
            )

        def job(name):
            readers.KINDS[name][0](path := folder / name, data)
            image, labels = io.read_image(path, series=0), folder / f"labels of {name}.tif"
            io.write_image(labels, np.ones(image.data.shape, np.uint8), axes=image.axes)
            plugin = "napari-fcm" if get_reader(path) else path.suffix == ".tif" and "napari"
            return (
                lambda: np.asarray(io.read_image(path, series=0).data),
                show(widget.viewer.open, path, plugin=plugin) if plugin else None,
                ["measure", labels, "--image", path, "--classes"],
            )

        yield {
            "Show an array: napari's own share of reading": (None, show(widget.viewer.add_image, data), None),
            **{f"Read {name}": job(name) for name in readers.KINDS if not name.endswith((".png", ".jpg"))},
        }


def timed(job, folder, clock, fresh):
    """Seconds through each interface, or None; the longest stall; and, if `fresh`, the start-up."""
    api, widget, line = job
    stalls = []

    def arguments():
        out = Path(tempfile.mkdtemp(dir=folder), "out" + {"fit": ".json", "measure": ".csv"}.get(line[0], ""))
        return [*map(str, line), "--quiet", "--out", str(out)]

    def through_command():
        if command(arguments(), standalone_mode=False):
            raise RuntimeError(f"{line} failed")

    times = []
    for function in api, widget and (lambda: stalls.append(widget())), line and through_command:
        if function and fresh:
            function()  # Compile outside the clock.
        settle(0.05)
        times.append(function and seconds(function, 0.2, clock))
    if fresh and line:
        start = time.perf_counter()
        python("-m", "napari_fcm", *arguments())
        return times, None, time.perf_counter() - start - times[2]
    return times, min(stalls, default=None), None


def main():
    groups = {group.__name__: group for group in (models, objects, formats)}
    arguments = parser(__doc__)
    arguments.add_argument("--groups", nargs="+", choices=list(groups), default=list(groups))
    arguments.add_argument("--only", default="", help="a part of the names of the jobs to time")
    arguments.add_argument("--cpu", action="store_true", help="count the CPU's time, for a busy machine")
    options = arguments.parse_args()
    clock, results = time.process_time if options.cpu else time.perf_counter, {}
    for group in options.groups:
        for index in 0, 1:
            with tempfile.TemporaryDirectory() as folder, groups[group](index, Path(folder)) as jobs:
                for name in (name for name in jobs if options.only in name):
                    results.setdefault(name, []).append(timed(jobs[name], folder, clock, fresh=not index))
    table("Job", "API", "Widget", "Command", "Start-up", "Stall", "Most growth")
    for name, ((small, _, start_up), (large, stall, _)) in results.items():
        pairs = list(zip(small, large, strict=True))
        cells = [f"{1000 * a:.{int(a < 0.01)}f} → {1000 * b:.0f}" if a else "" for a, b in pairs]
        growth = max(b / a for a, b in pairs if a)
        rest = (f"{1000 * each:.0f}" if each else "" for each in (start_up, stall))
        row(name, *cells, *rest, f"{growth:.1f} {verdict(growth <= 12)}")


if __name__ == "__main__":
    main()
