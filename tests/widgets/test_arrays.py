import threading
from concurrent.futures import CancelledError

import dask.array as da
import pytest

from napari_fcm.engine import measure_classes
from napari_fcm.engine._compute.progress import report, reporting
from napari_fcm.widgets.jobs import Cancelled
from napari_fcm.widgets.layers.arrays import load, store


def measure(labels, progress):
    with reporting(progress):
        measure_classes(labels)


@pytest.mark.parametrize("compute", [load, store, measure])
def test_a_running_block_notices_a_cancel(compute):
    running, returned, noticed = (threading.Event() for _ in range(3))

    def block(values):
        running.set()
        returned.wait(20)
        try:
            report()
        except CancelledError:
            noticed.set()
            raise
        return values

    def progress(fraction):
        if running.is_set():
            raise Cancelled

    ones = da.ones((8, 8), dtype="uint8", chunks=8)
    with pytest.raises(Cancelled):
        compute(ones.map_blocks(block, meta=ones._meta), progress)
    returned.set()
    assert noticed.wait(20)
