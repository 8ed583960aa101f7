import threading

import dask.array as da
import pytest

from napari_fcm.engine.compute.progress import report
from napari_fcm.widgets.arrays import load, store
from napari_fcm.widgets.jobs import Cancelled


@pytest.mark.parametrize("compute", [load, store])
def test_a_running_block_notices_a_cancel(compute):
    cancelled, finished = threading.Event(), threading.Event()

    def block(values):
        cancelled.set()
        report()
        finished.set()
        return values

    def progress(fraction):
        if cancelled.is_set():
            raise Cancelled

    ones = da.ones((8, 8), dtype="uint8", chunks=8)
    with pytest.raises(Cancelled):
        compute(ones.map_blocks(block, meta=ones._meta), progress)
    assert not finished.is_set()
