"""The fast arithmetic, the thread pool and the windows."""

import numpy as np
import pytest

from napari_fcm.engine._arrays.geometry import Geometry
from napari_fcm.engine._compute import fastmath
from napari_fcm.engine._compute.threads import map_threads


def test_exp_and_log():
    x = np.linspace(-30, 10, 500, dtype=np.float32)
    np.testing.assert_allclose([fastmath.exp2(value) for value in x], np.exp2(x), rtol=1e-6)
    np.testing.assert_allclose([fastmath.log2(value) for value in np.exp2(x)], x, rtol=1e-6, atol=1e-6)
    assert fastmath.exp(np.float32(0)) == 1


@pytest.mark.parametrize("exponent", [0.3, 0.75, 1.0, 1.5, 2.0, 7.7])
def test_powers(exponent):
    values = np.linspace(0, 1, 300, dtype=np.float32)
    expected = values.astype(float) ** exponent
    fastmath.raise_to(values, exponent)
    np.testing.assert_allclose(values, expected, rtol=2e-5, atol=1e-10)


def test_threads_keep_order_and_pass_errors_on():
    assert map_threads(lambda n: sum(map_threads(abs, range(n))), range(50)) == [
        n * (n - 1) // 2 for n in range(50)
    ]
    with pytest.raises(ZeroDivisionError):
        map_threads(lambda n: 1 / (n - 30), range(50))


@pytest.mark.parametrize(
    ("shape", "spacing", "radius", "radii"),
    [
        ((9, 9, 9), (1, 1, 1), 1, (1, 1, 1)),
        ((9, 9, 9), (1.5, 1, 1), 1, (1, 1, 1)),
        ((9, 9, 9), (4, 0.3, 0.3), 3, (0, 3, 3)),
        ((9, 9, 9), (3, 1, 1), 2, (1, 2, 2)),
        ((9, 9, 9), (0.2, 1, 1), 1, (1, 1, 1)),
        ((1, 9, 9), (0.01, 1, 1), 2, (0, 2, 2)),
    ],
)
def test_windows_follow_the_spacing(shape, spacing, radius, radii):
    assert Geometry(shape, spacing).radii(radius) == radii
