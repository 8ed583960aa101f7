"""Keeps napari 0.10 from crashing after a layer is deleted.

It frees a layer's OpenGL objects in whichever context is current. After a layer was hidden, that is often
Qt's own, and on Mesa the next draw is a segmentation fault. This needs no plugin, but the widgets hide layers
and remove their previews, so their users would meet it often.
"""

import contextlib
import weakref
from typing import Any, cast

from napari.components import ViewerModel

_guarded: weakref.WeakSet[ViewerModel] = weakref.WeakSet()


def guard(viewer: ViewerModel) -> None:
    """Make the canvas's context current whenever a layer is about to be freed."""
    if viewer in _guarded:
        return
    _guarded.add(viewer)
    reference = weakref.ref(viewer)

    def make_current(event: object) -> None:
        # The canvas has no public name, a viewer model has none, and a closed viewer's is deleted.
        with contextlib.suppress(AttributeError, RuntimeError):
            cast(Any, reference()).window._qt_viewer.canvas.native.makeCurrent()

    viewer.layers.events.removing.connect(make_current)
    viewer.layers.events.removed.connect(make_current, position="first")
