import gc
import logging
import sys
import threading
import weakref

import napari
import numpy as np
import pytest
from qtpy.QtCore import QObject

from napari_fcm import engine
from napari_fcm.widgets.jobs import Worker
from napari_fcm.widgets.panels.segment import Segment

INTERPRETER = sys.getswitchinterval(), gc.get_threshold()


class Gate:
    """Holds the engine in the middle of a run until it is opened."""

    def __init__(self, segment):
        self.segment, self.reached, self.opened = segment, threading.Event(), threading.Event()
        self.left, self.finished = threading.Event(), False

    def __call__(self, image, progress, **arguments):
        self.thread = threading.current_thread()
        progress(0.4)
        logging.getLogger("napari_fcm").warning("compiling, please wait")
        self.reached.set()
        assert self.opened.wait(60)
        try:
            result = self.segment(image, progress=progress, **arguments)
        finally:
            self.left.set()
        self.finished = True
        return result


@pytest.fixture
def gate(monkeypatch):
    monkeypatch.setattr(engine, "segment", gate := Gate(engine.segment))
    yield gate
    gate.opened.set()


@pytest.fixture
def running(user, steps, gate):
    user.viewer.add_image(steps()[0], name="cells", scale=(2, 3))
    widget = user.open("Find")
    widget.inputs.classes.value = 2
    widget.run_button.native.click()
    user.until(gate.reached.is_set)
    return widget


def test_work_runs_off_the_gui_thread_with_progress(user, running, gate):
    user.until(lambda: running.progress_bar.value == 40 and "compiling" in running.status.value)
    assert gate.thread is not threading.main_thread()
    assert running.cancel_button.visible and not running.run_button.visible
    gate.opened.set()
    user.wait(running)
    assert running.status.value.startswith("2 classes")


def test_a_job_leaves_the_interpreter_as_it_is(running):
    assert (sys.getswitchinterval(), gc.get_threshold()) == INTERPRETER


def test_any_error_ends_the_job(user, steps, monkeypatch):
    def fail(*args, **kwargs):
        raise RuntimeError("the store is gone")

    monkeypatch.setattr(engine, "segment", fail)
    user.viewer.add_image(steps()[0])
    user.run(user.open("Find"), error="the store is gone")


def test_cancel_is_immediate_even_while_the_engine_cannot_listen(user, running, gate):
    running.cancel_button.native.click()
    assert running.status.value == "Cancelled." and running.run_button.visible
    gate.opened.set()
    user.until(lambda: running.worker.idle)
    assert not gate.finished and len(user.viewer.layers) == 1


def test_run_straight_after_cancel(user, running, gate):
    running.cancel_button.native.click()
    running.inputs.classes.value = 3
    running.run_button.native.click()
    gate.opened.set()
    user.wait(running)
    assert len(user.viewer.layers) == 2 and user.viewer.layers[-1].data.max() == 3


@pytest.mark.parametrize("change", ["delete", "replace"])
def test_changing_the_input_during_a_run(user, running, gate, steps, change):
    if change == "delete":
        user.viewer.layers.clear()
    else:
        user.viewer.layers[0].data = np.zeros((3, 7, 7))
    gate.opened.set()
    user.wait(running)
    layer = user.viewer.layers["cells labels"]
    assert np.mean(layer.data == steps()[1]) > 0.99 and layer.scale.tolist() == [2, 3]


def test_a_run_that_ends_after_the_image_was_changed_names_its_own(user, running, gate, steps):
    running.inputs.image.value = user.viewer.add_image(steps()[0])
    gate.opened.set()
    user.wait(running)
    assert "cells labels" in user.viewer.layers and running.status.value.endswith("on 'cells'.")


def test_painting_the_output_during_a_rerun(user, running, gate):
    gate.opened.set()
    user.wait(running)
    gate.opened.clear()
    running.run_button.native.click()
    (layer := user.viewer.layers[-1]).paint((5, 5), 9)
    gate.opened.set()
    user.wait(running)
    assert layer.data[5, 5] == 9 and len(user.viewer.layers) == 3


def test_closing_the_widget_cancels(user, running, gate):
    user.close(running)
    gate.opened.set()
    user.until(lambda: running.worker.idle)
    assert not gate.finished and len(user.viewer.layers) == 1


def test_the_widgets_of_a_closed_viewer_do_not_trouble_another(user, steps):
    viewer = napari.Viewer(show=False)
    kept = viewer.window.add_plugin_dock_widget("napari-fcm", "Segment")[1].panels
    viewer.close()
    user.qtbot.wait(50)
    user.viewer.add_image(steps()[0])
    user.segment()
    assert all(widget.worker.idle for widget in kept)


def test_closing_the_viewer_cancels(user, steps, gate):
    viewer = napari.Viewer(show=False)
    viewer.add_image(steps()[0])
    viewer.window.add_dock_widget(widget := Segment(viewer))
    widget.find.run()
    user.until(gate.reached.is_set)
    viewer.close()
    user.qtbot.wait(50)
    gate.opened.set()
    user.until(gate.left.is_set)
    assert not gate.finished and not viewer.layers


def test_a_job_that_is_cancelled_between_steps_lets_go_of_its_results(qtbot):
    owner, started, cancelled, made = QObject(), threading.Event(), threading.Event(), []

    def work(progress):
        result = np.zeros(3)
        made.append(weakref.ref(result))
        started.set()
        assert cancelled.wait(60)
        yield result.sum
        made.append("went on")

    worker = Worker(owner, lambda error: None)
    worker.start(work)
    assert started.wait(60)
    worker.cancel()
    cancelled.set()
    qtbot.waitUntil(lambda: worker.idle, timeout=60_000)
    qtbot.waitUntil(lambda: gc.collect() >= 0 and made[0]() is None, timeout=20_000)
    assert len(made) == 1
