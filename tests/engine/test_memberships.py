import dask.array as da
import numpy as np
import pytest

from napari_fcm.engine import membership_curves, uncertainty


@pytest.mark.parametrize("m", [1.5, 2, 3])
@pytest.mark.parametrize("scale", [1, 1e-20, 1e20])
def test_curves_follow_the_formula(m, scale):
    values, centers = np.linspace(0.5, 99.5, 100), np.array([10, 40, 90])
    weights = ((values - centers[:, None]) ** 2) ** (-1 / (m - 1))
    assert np.allclose(membership_curves(values * scale, centers * scale, m), weights / weights.sum(axis=0))


@pytest.mark.filterwarnings("error")
def test_curves_at_the_extremes():
    assert membership_curves(np.uint8([0, 4, 200]), np.uint8([0, 200]), 1.0001).tolist() == [
        [1, 1, 0],
        [0, 0, 1],
    ]
    assert membership_curves([1], [3, np.nan]).tolist() == [[1], [0]]
    assert membership_curves([[0, 0]], [[3, 4], [0, 5]]).tolist() == [[0.5], [0.5]]
    with pytest.raises(ValueError, match="m must be greater than 1"):
        membership_curves([1], [0, 2], 1)


def test_uncertainty_is_lazy_and_zero_outside():
    memberships = np.array(
        [[1, 1 / 3, 0.5, 0, np.nan], [0, 1 / 3, 0.3, 0, np.nan], [0, 1 / 3, 0.2, 0, np.nan]]
    )
    assert uncertainty(memberships) == pytest.approx([0, 1, 0.75, 0, 0], abs=1e-6)
    lazy = uncertainty(da.from_array(memberships, chunks=2))
    assert isinstance(lazy, da.Array) and lazy.dtype == uncertainty(memberships).dtype == np.float32
    assert np.array_equal(lazy.compute(), uncertainty(memberships))
