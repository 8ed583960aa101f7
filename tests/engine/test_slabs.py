import dask.array as da
import numpy as np
import pytest

from napari_fcm.engine._arrays.geometry import SLAB_SIZE
from napari_fcm.engine._arrays.slabs import map_slabs, number_values


@pytest.mark.parametrize("shape", [(1,), (300_001,), (700, 500), (2, 3, 200_000), (90, 50, 60)])
@pytest.mark.parametrize("lazy", [False, True])
def test_slabs_visit_each_element_once_and_say_where(shape, lazy):
    array = np.arange(np.prod(shape)).reshape(shape)
    stack = np.stack([array, -array])
    other = da.from_array(stack, chunks=(1, *(n // 2 + 1 for n in shape))) if lazy else stack
    visits = np.zeros(shape, int)
    for index, piece, nothing, both in map_slabs(lambda *parts: parts, array, None, other):
        assert piece.size <= SLAB_SIZE and nothing is None
        assert np.array_equal(piece, array[index]) and np.array_equal(both[1], -piece)
        visits[index] += 1
    assert (visits == 1).all()


@pytest.mark.parametrize("values", [[], [3, 3], [5, -2, 9, 5], [2**63 - 1, -(2**63), 0]])
def test_number_values_is_unique(values):
    values = np.array(values, np.int64)
    for ours, theirs in zip(number_values(values), np.unique(values, return_inverse=True), strict=True):
        assert np.array_equal(ours, theirs)
