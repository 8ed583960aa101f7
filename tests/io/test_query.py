import numpy as np
import pytest

from napari_fcm.io.formats._query import Query


@pytest.mark.parametrize(
    ("shape", "axes", "block"),
    [
        ((3, 512, 512), None, (1, 512, 512)),
        ((50, 64, 2, 512, 512), None, (1, 64, 1, 512, 512)),
        ((30, 512, 512), "cyx", (1, 512, 512)),
        ((4, 512, 512), "ZYX", (4, 512, 512)),
    ],
)
def test_a_block_keeps_to_one_channel_and_frame(shape, axes, block):
    data = Query(lazy=True, axes=axes).pixels(np.zeros, shape, np.uint16, shape[-2:])
    assert data.chunksize == block
