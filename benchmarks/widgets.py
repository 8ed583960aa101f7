"""Times the widgets in a real viewer. It needs a display: ``xvfb-run python benchmarks/widgets.py``."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


def noisy_image(shape: tuple[int, ...]) -> np.ndarray:
    """Four noisy uint8 bands, made without the engine so that a cold run stays cold."""
    levels = np.array([10, 70, 140, 220])[np.arange(shape[-1]) * 4 // shape[-1]]
    return np.random.default_rng(0).normal(levels, 30, shape).clip(0, 255).astype(np.uint8)


def spin(until: Callable[[], object]) -> tuple[float, float]:
    """Run Qt's event loop until a condition holds. Returns the seconds taken, and the longest stall."""
    from qtpy.QtCore import QEventLoop, Qt, QTimer

    loop, timer, turns = QEventLoop(), QTimer(), [time.perf_counter()]

    def turn() -> None:
        turns.append(time.perf_counter())
        if until():
            loop.quit()

    timer.setTimerType(Qt.TimerType.PreciseTimer)
    timer.timeout.connect(turn)
    timer.start(2)
    loop.exec()
    timer.stop()
    return turns[-1] - turns[0], float(np.diff(turns).max())


def settle(seconds: float = 0.3) -> float:
    """Let the viewer draw. Returns the longest stall meanwhile."""
    end = time.perf_counter() + seconds
    return spin(lambda: time.perf_counter() > end)[1]


@contextmanager
def segment_widget(
    image: Any,
    n_clusters: int | str = 4,
    method: str | None = None,
    mask: Any = None,
    axes: str | None = None,
    spacing: Any = None,
    **parameters: Any,
) -> Iterator[Any]:
    """A viewer with `image`, and the step Find of its panel, filled in with these arguments of `segment`."""
    import napari

    from napari_fcm.engine import resolve_axes

    axes = resolve_axes(image.shape, axes)
    rgb = axes.endswith(("C", "S")) and image.shape[-1] == 3
    letters = axes[:-1] if rgb else axes
    steps = iter(() if spacing is None else spacing)
    scale = [next(steps, 1) if letter in "ZYX" else 1 for letter in letters]
    viewer = napari.Viewer()
    try:
        masking = None if mask is None else viewer.add_labels(mask)
        viewer.add_image(image, rgb=rgb, axis_labels=tuple(letters.lower()), scale=scale)
        widget = viewer.window.add_plugin_dock_widget("napari-fcm", "Segment")[1].find
        widget.inputs.n_clusters, widget.inputs.mask.value = n_clusters, masking
        widget.method.choice.value = method or widget.method.choice.value
        widget.method.parameters.fill(parameters)
        settle()
        yield widget
    finally:
        viewer.close()


def press_run(widget: Any) -> tuple[float, float]:
    """Seconds from the click to the labels being in the viewer, and the longest stall."""
    start = time.perf_counter()
    widget.run_button.native.click()
    click = time.perf_counter() - start
    seconds, stall = spin(lambda: not widget.worker.busy)
    if "Error" in widget.status.value:
        raise RuntimeError(widget.status.value)
    return click + seconds, max(click, stall)


def run_beside_api(image: Any, repeats: int = 3, **settings: Any) -> dict[str, float]:
    """The best warm seconds for one job through the Segment widget, and through `segment`."""
    from napari_fcm.engine import segment

    with segment_widget(image, **settings) as widget:
        press_run(widget)
        layer = widget.viewer.layers[-1]
        arguments = layer.metadata["napari_fcm"]["parameters"]
        through_widget, through_api = [], []
        for _ in range(repeats):
            settle()
            through_widget.append(press_run(widget)[0])
            settle()
            start = time.perf_counter()
            segment(image, mask=settings.get("mask"), **arguments)
            through_api.append(time.perf_counter() - start)
    return {"widget": min(through_widget), "api": min(through_api)}


def preview_latency(size: int = 1024, repeats: int = 7, **settings: Any) -> dict[str, float]:
    """Median seconds from a change until the new preview is in its layer, with the histogram open."""
    with segment_widget(noisy_image((2, size, size)), **settings) as widget:
        widget.folds["preview"].expanded = widget.preview.checkbox.value = True
        preview, dims = widget.preview, widget.viewer.dims

        def latency(change: Callable[[], object]) -> float:
            spin(lambda: not preview.busy and not widget.plot.worker.busy)
            settle()
            before, start = preview.layer.data, time.perf_counter()
            change()
            spin(lambda: preview.layer.data is not before)
            if preview.note.value.startswith("No preview"):
                raise RuntimeError(preview.note.value)
            return time.perf_counter() - start

        changes = {
            "new parameter": lambda: widget.method.parameters["max_iter"].native.stepBy(1),
            "new plane": lambda: dims.set_current_step(0, 1 - dims.current_step[0]),
        }
        return {name: statistics.median(latency(f) for _ in range(repeats)) for name, f in changes.items()}


def stroke_latency(size: int = 1024, repeats: int = 7) -> dict[str, float]:
    """Median seconds from a stroke's end until the plane shows its effect, with the uncertainty."""
    figures = {}
    for name, unaided in {"from the unaided result": True, "from strokes alone": False}.items():
        with segment_widget(noisy_image((size, size))) as widget:
            widget.teach.add_strokes()
            widget.teach.keep.value, widget.teach.uncertainty.value = unaided, True
            times = [_stroke(widget, size, number) for number in range(5 + repeats)]
        figures[name], figures[f"{name}, processor time"] = np.median(times[5:], axis=0).tolist()
    return figures


def _stroke(widget: Any, size: int, number: int) -> tuple[float, float]:
    layer, band = widget.teach.layer.value, number % 4
    with layer.block_history():
        for row in range(size // 4, size // 2, 4):
            layer.paint((row, band * size // 4 + size // 40 * (2 + number // 4)), band + 1)
    start = time.perf_counter(), time.process_time()
    spin(lambda: widget.preview.busy)
    spin(lambda: not widget.preview.busy)
    if number > 4 and widget.preview.note.value.startswith("No preview"):
        raise RuntimeError(widget.preview.note.value)
    taken = time.perf_counter() - start[0], time.process_time() - start[1]
    settle()
    return taken


def drag_latency(size: int = 2048, repeats: int = 9) -> dict[str, float]:
    """Median seconds from a move of Sensitivity until the layer has the new labels. The target is 100 ms.

    Drawing them is napari's work, and on a screen without a graphics card it takes longer than the rest.
    """
    from common import crowd

    figures, image = {}, crowd((size, size), radius=14, seed=1)
    with segment_widget(image, 2) as widget:
        preview, camera = widget.preview, widget.viewer.scene.camera
        press_run(widget)

        def move(slider: Any, value: float) -> tuple[float, float]:
            before, changed = preview.layer, []
            start = time.perf_counter(), time.process_time()

            def note() -> None:
                changed.append((time.perf_counter() - start[0], time.process_time() - start[1]))

            event = before.events.data if before else widget.viewer.layers.events.inserted
            event.connect(note, position="last")
            slider.value = value
            spin(lambda: changed and not preview.busy)
            event.disconnect(note)
            settle()
            return changed[0]

        slider, whole = widget.method.hints["sensitivity"], camera.zoom
        figures["first move after Find"], figures["first move, processor time"] = move(slider, 0.05)
        for kind in ("auto", "strokes"):
            if kind == "strokes":
                widget.teach.add_strokes()
                strokes, slider = widget.teach.layer.value, widget.teach.sensitivity
                strokes.data_setitem((np.full(size, 500), np.arange(size)), 1 + (image[500] > 600))
            for view, zoom in {"whole image": whole, "pixel for pixel": 1}.items():
                camera.zoom = zoom
                settle()
                spin(lambda: not preview.busy)
                name, times = f"{kind}, {view}", [move(slider, (k + 1) / 10) for k in range(repeats)]
                figures[name], figures[f"{name}, processor time"] = np.median(times, axis=0).tolist()
    return figures


def cancel_latency(size: int = 4096, **settings: Any) -> dict[str, float]:
    """The worst seconds, at several points of a run, until the widget is ready and the work has stopped."""
    with segment_widget(noisy_image((size, size)), **settings) as widget:
        press_run(widget)
        whole = press_run(widget)[0]
        ready, stopped = [], []
        for share in (0.1, 0.3, 0.5, 0.7):
            settle()
            widget.run_button.native.click()
            settle(share * whole)
            start = time.perf_counter()
            widget.cancel_button.native.click()
            ready.append(time.perf_counter() - start)
            stopped.append(ready[-1] + spin(lambda: widget.worker.idle)[0])
    return {"ready": max(ready), "stopped": max(stopped)}


def _stalls(size: int) -> dict[str, float]:
    with segment_widget(noisy_image((size, size))) as widget:
        viewer, adding = widget.viewer, []
        events = viewer.layers.events
        events.inserting.connect(lambda: adding.append(time.perf_counter()))
        start = time.perf_counter()
        widget.run_button.native.click()
        click, working = time.perf_counter() - start, [0.0]
        while widget.worker.busy and not adding:
            stall = settle(0.01)
            working.append(0 if adding else stall)
        first_layer = max(stall, settle())
        first_run = time.perf_counter() - start
        rerun = max(press_run(widget)[1], settle())
    return {
        "first run": first_run,
        "stall while working": max(click, *working),
        "stall adding the layer": first_layer,
        "stall in a rerun": rerun,
    }


def _napari_alone(size: int) -> dict[str, float]:
    import napari

    viewer = napari.Viewer()
    viewer.add_image(image := noisy_image((size, size)))
    settle()
    start = time.perf_counter()
    viewer.add_labels(image // 64 + 1)
    stall = max(time.perf_counter() - start, settle())
    viewer.close()
    return {"stall adding the layer": stall}


def _start() -> dict[str, float]:
    start = time.perf_counter()
    import napari
    import npe2

    viewer = napari.Viewer()
    whole = time.perf_counter() - start
    imported = sum(name.startswith("napari_fcm.") for name in sys.modules)
    manager = npe2.PluginManager.instance()
    manager.unregister("napari-fcm")
    start = time.perf_counter()
    manager.register(npe2.PluginManifest.from_distribution("napari-fcm"))
    ours = time.perf_counter() - start
    start = time.perf_counter()
    viewer.window.add_plugin_dock_widget("napari-fcm", "Segment")
    opening = time.perf_counter() - start
    viewer.close()
    return {"napari": whole, "plugin": ours, "modules imported": imported, "opening Segment": opening}


def _in_fresh_process(*arguments: str, **environment: str) -> dict[str, float]:
    command = [sys.executable, __file__, *arguments]
    done = subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def longest_stall(size: int = 1024, *, cold: bool = False) -> dict[str, float]:
    """The longest seconds between turns of the event loop, in a fresh process. `cold` is a first run."""
    with tempfile.TemporaryDirectory() as cache:
        environment = {"NUMBA_CACHE_DIR": cache} if cold else {}
        return _in_fresh_process("--child", "stalls", "--size", str(size), **environment)


def start_cost() -> dict[str, float]:
    """Seconds for napari to start, and for it to read the manifest and build the plugin's menus."""
    return _in_fresh_process("--child", "start")


def main() -> None:
    children = {"stalls": _stalls, "alone": _napari_alone, "start": lambda size: _start()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1024, help="preview's side; runs use 2×, and Cancel 4×")
    parser.add_argument("--child", choices=list(children), help=argparse.SUPPRESS)
    parser.add_argument("--only", default="", help="only the measurements whose title starts so")
    options = parser.parse_args()
    size = options.size
    if options.child:
        print(json.dumps(children[options.child](size)))
        return
    rows: dict[str, Callable[[], dict[str, float]]] = {
        f"Run, {2 * size}²": lambda: run_beside_api(noisy_image((2 * size, 2 * size))),
        f"Preview, {size}²": lambda: preview_latency(size),
        f"Stroke, {size}²": lambda: stroke_latency(size),
        f"Sensitivity, {2 * size}²": lambda: drag_latency(2 * size),
        f"Cancel, {4 * size}²": lambda: cancel_latency(4 * size),
        "GUI thread, warm cache": lambda: longest_stall(size),
        "GUI thread, cold cache": lambda: longest_stall(size, cold=True),
        "napari without the plugin": lambda: _in_fresh_process("--child", "alone", "--size", str(size)),
        "Start": start_cost,
    }
    print("| Measurement | Figure | Value |\n|---|---|---|")
    for title, measure in rows.items():
        for name, value in measure().items() if title.startswith(options.only) else ():
            text = str(value) if isinstance(value, int) else f"{1000 * value:.0f} ms"
            print(f"| {title} | {name} | {text} |", flush=True)


if __name__ == "__main__":
    main()
