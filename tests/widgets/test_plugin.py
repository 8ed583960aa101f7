import os
import runpy
import subprocess
import sys
from pathlib import Path

import npe2
import pytest
from superqt import QCollapsible

from napari_fcm import engine
from napari_fcm.engine.analysis.measure import MEASURE_PARAMETERS
from napari_fcm.engine.analysis.objects import SPLIT_PARAMETERS
from napari_fcm.widgets import warmup

GENERATOR = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "make_manifest.py"))
MANIFEST = npe2.PluginManifest.from_file(GENERATOR["PATH"]).contributions


def test_the_manifest_is_in_step_with_the_engine():
    written = GENERATOR["PATH"].read_text(encoding="utf-8")
    assert written == GENERATOR["manifest"](), "run scripts/make_manifest.py"


def test_every_command_can_be_imported():
    for command in MANIFEST.commands:
        assert callable(npe2.manifest.utils.import_python_name(command.python_name))


def test_the_panel_leads_a_short_menu_and_each_method_is_in_the_submenu(user):
    assert MANIFEST.widgets[0].display_name == "Segment" and len(MANIFEST.widgets) == 5
    commands = {command.id: command for command in MANIFEST.commands}
    published = [engine.get_method(name) for name in engine.METHODS if name != engine.DEFAULT_METHOD]
    in_submenu = [commands[item.command] for item in MANIFEST.menus["napari-fcm.methods"]]
    assert [command.title for command in in_submenu] == [method.title for method in published]
    for method, command in list(zip(published, in_submenu, strict=True))[::8]:
        form = npe2.manifest.utils.import_python_name(command.python_name)().find.method
        assert form.choice.choices == (method.name,) and form.fold.expanded
        assert form.values() == {"method": method.name, **{p.name: p.default for p in method.parameters}}


def test_every_parameter_has_a_label_in_words():
    declared = [*SPLIT_PARAMETERS, *MEASURE_PARAMETERS, *engine.NOISE_PARAMETERS]
    for parameter in declared + [p for name in engine.METHODS for p in engine.get_method(name).parameters]:
        assert parameter.label[:1].isupper() and "_" not in parameter.label, parameter.name


@pytest.mark.parametrize("key", [sample.key for sample in MANIFEST.sample_data])
def test_samples_open_on_one_grid(user, key):
    *others, image = user.viewer.open_sample("napari-fcm", key)
    assert image.visible and others
    for layer in others:
        assert layer.data.shape == image.data.shape[: image.ndim]
        user.assert_on(layer, image)


def test_the_docks_fit_a_small_screen_with_everything_unfolded(user, steps):
    user.viewer.add_image(steps((2, 3, 9, 9))[0], name="a very long name " * 8)
    for name, *_ in GENERATOR["WIDGETS"]:
        widget = user.viewer.window.add_plugin_dock_widget("napari-fcm", name)[1]
        for header in widget.native.findChildren(QCollapsible):
            header.expand()
            user.qtbot.wait(5)
            needed = widget.native.window().minimumSizeHint()
            assert needed.width() <= 1366 and needed.height() <= 768 and widget.native.width() <= 400
            assert widget.scroll_area.horizontalScrollBar().maximum() == 0, header.text()


def test_napari_starts_without_us_and_survives_numbas_workqueue():
    """napari colours int32 labels with a parallel kernel, and a second one beside it would abort."""
    script = """
import sys, napari, numba, numpy as np
from qtpy.QtWidgets import QApplication
viewer = napari.Viewer()
assert not [name for name in sys.modules if name.startswith("napari_fcm.")]
rng = np.random.default_rng(0)
wide = viewer.add_labels(rng.integers(0, 99_999, (256, 256), np.int32))
viewer.add_image(rng.random((512, 512)) + (np.arange(512) > 200))
panel = viewer.window.add_plugin_dock_widget("napari-fcm", "Segment")[1]
for widget in panel.find, panel.objects:
    assert "matplotlib" not in sys.modules
    widget.run()
    while widget.worker.busy:
        wide.refresh()
        QApplication.processEvents()
    assert "Error" not in widget.status.value, widget.status.value
assert len(viewer.layers) == 4 and numba.threading_layer() == "workqueue"
viewer.close()
"""
    environment = os.environ | {"NUMBA_THREADING_LAYER": "workqueue"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_first_run_can_be_cancelled_and_compiles_nothing_in_the_viewers_process(tmp_path):
    script = """
import numpy as np
from napari.components import ViewerModel
from numba.core import event
from qtpy.QtWidgets import QApplication
from napari_fcm.widgets.panels.segment import Segment
application, viewer = QApplication([]), ViewerModel()
image = np.random.default_rng(0).normal(300, 20, (200, 240)).astype("uint16")
image[50:90, 60:100] += 400
viewer.add_image(image)

def run(widget, until):
    widget.run()
    while not until(widget):
        application.processEvents()
        application.thread().msleep(10)
    assert "Error" not in widget.status.value

with event.install_recorder("numba:compile") as recorder:
    segment = (panel := Segment(viewer)).find
    run(segment, lambda widget: "preparing" in widget.status.value)
    segment.cancel()
    while not segment.worker.idle:
        application.processEvents()
    assert len(viewer.layers) == 1
    for widget in segment, panel.objects:
        run(widget, lambda widget: not widget.worker.busy)
compiled = [each.data["dispatcher"].py_func for _, each in recorder.buffer]
ours = [function for function in compiled if function.__module__.startswith("napari_fcm")]
assert len(viewer.layers) == 3 and not ours, ours
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


def test_no_job_waits_for_a_process_that_has_nowhere_to_put_the_kernels(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file" / "cache"))
    monkeypatch.setattr(warmup, "LONGEST_WAIT", float("inf"))
    compiler = warmup.Compiler("segment", "strokes")
    compiler.wait("strokes", lambda: None)
    assert compiler.process.wait() == 1


def test_a_layer_that_a_widget_hid_can_be_deleted():
    """In a process of its own, since napari's fault on Mesa is a segmentation fault."""
    script = """
import napari, numpy as np
from qtpy.QtTest import QTest
viewer = napari.Viewer()
viewer.add_image(np.random.default_rng(0).random((50, 50)))
viewer.window.add_plugin_dock_widget("napari-fcm", "Evaluate")
for shape in [(50, 50), (3, 50, 50)]:
    layer = viewer.add_labels(np.ones((50, 50), "uint8"))
    QTest.qWait(200)
    layer.visible = False
    QTest.qWait(200)
    viewer.layers.remove(layer)
    del layer
    QTest.qWait(200)
    viewer.add_image(np.zeros(shape))
    QTest.qWait(200)
viewer.layers[0].visible = False
viewer.close()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0 and "Error" not in done.stderr, done.stderr
