"""Starting centres, and the automatic number of classes."""

import numpy as np
import pytest
from scipy import ndimage

from napari_fcm.engine import add_noise, segment
from napari_fcm.engine._arrays.frame import ABSENT
from napari_fcm.engine.solvers import fireworks, loop, starts
from napari_fcm.engine.solvers.base import Stopping
from napari_fcm.engine.solvers.peaks import persistence
from napari_fcm.engine.solvers.points import Points

NOISE = [(0.03, 0), (0.04, 0), (0, 0.1), (0.02, 0.1), (0.002, 0)]


def phantom(classes, seed, shape=(192, 192)):
    rng = np.random.default_rng(seed)
    fields = [ndimage.gaussian_filter(rng.standard_normal(shape), 9) for _ in range(classes)]
    return np.argmax(fields, axis=0)


@pytest.mark.parametrize("classes", [2, 3, 4, 5])
def test_counts_the_classes_of_noisy_phantoms(classes):
    found = []
    for seed, (variance, impulses) in enumerate(NOISE * 4):
        clean = np.linspace(15, 240, classes).astype(np.uint8)[phantom(classes, seed)]
        found.append(
            segment(
                add_noise(clean, gaussian_var=variance, salt_pepper=impulses, rng=seed), "auto", "fcm"
            ).n_clusters
        )
    assert found.count(classes) >= 18, found


def test_counts_colours_of_equal_brightness_and_classes_in_volumes():
    rng = np.random.default_rng(0)
    colours = np.array([[200, 50, 50], [50, 200, 50], [50, 50, 200], [100, 100, 100]])
    assert segment(rng.normal(colours[phantom(4, 0)], 25), "auto", "fcm").n_clusters == 4
    assert segment(rng.normal(phantom(3, 0, (40, 64, 64)), 0.5), "auto", "fcm").n_clusters == 3
    assert segment(phantom(5, 0), "auto", "fcm").n_clusters == 5


def test_persistence():
    assert sorted(persistence(np.array([1.0, 5, 2, 3, 1, 9, 4]))) == [(1, 1.0), (3, 2.0), (5, 0.0)]


def test_unevenly_spaced_levels_each_get_a_centre():
    levels = np.array([10, 22, 34, 250])
    image = np.random.default_rng(0).normal(levels[phantom(4, 1)], 1.5)
    np.testing.assert_allclose(segment(image, 4, "fcm").centers, levels, atol=0.5)


def test_specks_are_a_class_when_there_is_nothing_else():
    image = np.zeros((50, 50))
    image[[5, 20], [7, 30]] = 9
    np.testing.assert_array_equal(segment(image, 2, "fcm").labels, 1 + (image > 0))


def test_a_saturated_object_costs_no_resolution():
    truth = phantom(2, 0)
    image = np.random.default_rng(0).normal(100 + 10 * truth, 1)
    image[:8, :8], truth[:8, :8] = 1e5, 2
    np.testing.assert_allclose(segment(image, 3, "fcm").centers, [100, 110, 1e5], atol=0.1)


def random_cells(seed, channels, count):
    rng = np.random.default_rng(seed)
    values = rng.random((channels, count))
    return Points(ABSENT, ABSENT, ABSENT, ABSENT, ABSENT).like(values, rng.integers(1, 50, count))


@pytest.mark.parametrize("unwatched", [1, 2**13, 2**22])
@pytest.mark.parametrize("stopping", [Stopping(300, 1e-5), Stopping(5, 0), Stopping(0, 0)])
def test_the_compiled_loop_is_the_plain_one(stopping, unwatched, monkeypatch):
    monkeypatch.setattr(loop, "_UNWATCHED", unwatched)
    cells, start = random_cells(0, 2, 400), np.array([[0.1, 0.2], [0.5, 0.4], [0.7, 0.9]])
    given = start.copy()
    plain, compiled = loop.iterate(cells.step, given, stopping), loop.settle(cells, given, stopping)
    assert (compiled.n_iter, compiled.converged) == (plain.n_iter, plain.converged)
    np.testing.assert_allclose(compiled.centers, plain.centers, atol=1e-6)
    np.testing.assert_allclose(compiled.objective, plain.objective, rtol=1e-5)
    np.testing.assert_array_equal(given, start)


@pytest.mark.parametrize("fixed", [None, np.array([[0.5, 0.5]])])
@pytest.mark.parametrize("seed", range(3))
def test_no_exchange_betters_the_spread_centres(seed, fixed):
    cells = random_cells(seed, 2, 60)
    centers, values = starts.spread(cells, 4, fixed=fixed), cells.values.T
    weights = cells.weights / (cells.weights + 1e-4 * cells.weights.sum()) ** 0.75

    def cost(centers):
        return np.square(values[:, None] - centers).sum(axis=2).min(axis=1) @ weights

    free = [k for k in range(4) if (centers[k] != 0.5).any()]
    assert len(free) == 4 - (fixed is not None)
    others = [cost(np.vstack([np.delete(centers, k, 0), value])) for k in free for value in values]
    assert cost(centers) <= min(others) * (1 + 1e-6)


def test_each_candidate_is_the_farthest_from_those_before():
    values = np.random.default_rng(0).random((300, 3))
    chosen = starts._far_apart(values, 20)
    for k in range(1, 20):
        assert chosen[k] == np.square(values[:, None] - values[chosen[:k]]).sum(axis=2).min(axis=1).argmax()


def test_fireworks_leave_a_local_minimum():
    values = np.array([[0.0, 0.02, 0.1, 0.12, 0.6, 0.62, 0.97, 1.0]])
    cells = Points(ABSENT, ABSENT, ABSENT, ABSENT, ABSENT).like(values, np.array([9, 9, 9, 9, 9, 9, 1, 1]))
    stopping, poor = Stopping(300, 1e-6), np.array([[0.06], [0.61], [0.97], [1.0]])
    assert loop.iterate(cells.step, poor, stopping).centers[2, 0] > 0.9
    found = fireworks.search(cells, poor, stopping)
    np.testing.assert_allclose(np.sort(found[:, 0]), [0.01, 0.11, 0.61, 0.985], atol=0.005)
    assert fireworks.search(cells, found, stopping) is None


def test_better_fireworks_get_more_and_nearer_sparks():
    counts, radii = fireworks.spark_plan(np.array([1.0, 2, 3, 4, 5]), span=2)
    assert counts.tolist() == [20, 15, 10, 5, 2]
    np.testing.assert_allclose(radii, [0, 0.2, 0.4, 0.6, 0.8], atol=1e-9)
    worse = np.array([[[0.5], [0.1]], [[0.2], [-0.1]]])
    assert fireworks.next_radius(1.0, np.zeros((2, 1)), worse) == pytest.approx((1 + 1.3 * 0.2) / 2)
