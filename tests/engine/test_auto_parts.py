"""The kernels of `auto` against slow, obvious transcriptions."""

import itertools

import numpy as np
import pytest
from scipy import ndimage, special

from napari_fcm.engine._arrays.frame import Frame
from napari_fcm.engine._arrays.geometry import Geometry
from napari_fcm.engine._arrays.intensity import measure_scale
from napari_fcm.engine.solvers.adaptive.classes import Classes, describe
from napari_fcm.engine.solvers.adaptive.cuts import best_cuts
from napari_fcm.engine.solvers.adaptive.glow import Glow
from napari_fcm.engine.solvers.adaptive.guide import smooth
from napari_fcm.engine.solvers.adaptive.noise import Noise, remove_impulses
from napari_fcm.engine.solvers.adaptive.potts import Energy, relax
from napari_fcm.engine.solvers.adaptive.sample import Sample, draw_sample
from napari_fcm.engine.solvers.base import Stopping


def frame_of(image, mask=None):
    return Frame(image, mask, Geometry(image.shape[1:]), 5, measure_scale(image, mask, keep_specks=True))


@pytest.fixture(params=[(1, 1, 37, 41), (3, 1, 20, 55), (1, 7, 12, 15)], ids=str)
def frame(request):
    rng = np.random.default_rng(0)
    return frame_of(rng.random(request.param), rng.random(request.param[1:]) > 0.15)


def neighbours(values):
    """(weight, shifted) for the 8 or 18 neighbours in (..., Z, Y, X) values; 0 beyond the edge."""
    depths = (-1, 0, 1) if values.shape[-3] > 1 else (0,)
    moves = [m for m in itertools.product(depths, (-1, 0, 1), (-1, 0, 1)) if 0 < np.count_nonzero(m) < 3]
    weights = np.array([1 / np.count_nonzero(move) for move in moves])
    shifted = [ndimage.shift(values, (0,) * (values.ndim - 3) + move, order=0) for move in moves]
    return list(zip(weights / weights.sum(), shifted, strict=True))


def test_the_guide_is_a_bilateral_filter(frame):
    x, valid = frame.grid.view(frame.data).astype(float), frame.grid.view(frame.valid)
    for _ in range(2):
        total, weight = x.copy(), 1.0
        for (near, other), (_, inside) in zip(neighbours(x), neighbours(valid), strict=True):
            w = 6 * near * inside * np.maximum(1 - ((other - x) ** 2).mean(axis=0) / (4 * 0.12) ** 2, 0) ** 2
            total, weight = total + w * other, weight + w
        x = total / weight * valid
    np.testing.assert_allclose(frame.grid.view(smooth(frame, frame.data, 0.12)), x, atol=1e-5)


@pytest.mark.parametrize("m", [2, 1.4])
def test_the_sweeps_follow_the_energy(frame, m):
    centers, bonuses = np.outer([0.2, 0.5, 0.9], np.ones(len(frame.data))), np.array([0, 0.02, -0.01])
    x, valid = frame.grid.view(frame.data).astype(float), frame.grid.view(frame.valid)
    own = np.stack([((x.T - v) ** 2).T.sum(axis=0) - b for v, b in zip(centers, bonuses, strict=True)]) / 0.18
    energy = 6 * own
    for _ in range(3):
        u = special.softmax(-energy, axis=0) * valid
        energy = own - 4 * sum(near * other for near, other in neighbours(u))
    partition = relax(frame, Energy(centers, bonuses, 0.3, 4.0, 3), frame.data, frame.data, m)
    found = frame.grid.view(partition.memberships(0, frame.grid.size))
    np.testing.assert_allclose(found, special.softmax(-energy / (m - 1), axis=0) * valid, atol=1e-4)
    np.testing.assert_array_equal(frame.grid.view(partition.labels), (energy.argmin(axis=0) + 1) * valid)


def test_glow_moves_the_threshold_to_a_share_of_the_nearby_peak():
    image = ndimage.gaussian_filter(np.random.default_rng(0).random((50, 60)) ** 30, 1.5)
    frame = frame_of(image[None, None])
    x = frame.grid.view(frame.data)[0, 0]
    lowered = frame.grid.view(Glow(np.zeros(1), np.full(1, 0.5), 0.1, 0.4).remove(frame, frame.data))[0, 0]
    expected = x > np.maximum(0.05, 0.4 * np.minimum(ndimage.maximum_filter(x, 7), 0.75))
    np.testing.assert_array_equal(lowered > 0.05, expected)


def test_impulses_go_and_lines_and_corners_stay():
    clean = np.full((30, 30), 0.3)
    clean[15:, 15:], clean[5, :] = 0.7, 1
    image = clean.copy()
    image[10, 10] = image[10, 11] = image[25, 5] = 1
    image[20, 20] = 0
    frame = frame_of(image[None, None])
    cleaned = frame.grid.view(remove_impulses(frame, Noise(0, 0, 0.1, 0.15, common=True, clipped=True)))[0, 0]
    np.testing.assert_allclose(cleaned[:, 2:-2], clean[:, 2:-2], atol=1e-6)
    lone = frame.grid.view(remove_impulses(frame, Noise(0, 0, 0, 0.15)))[0, 0]
    assert np.argwhere(np.abs(lone - clean) > 1e-6).tolist() == [[10, 10], [10, 11]]


@pytest.mark.parametrize("seed", range(5))
def test_cuts_have_the_least_squared_error(seed):
    rng = np.random.default_rng(seed)
    values, weights = np.r_[0, np.sort(rng.choice(94, 12, replace=False)) + 1, 95.0], 1 + 9 * rng.random(14)

    def error(cuts):
        parts = [np.digitize(values, cuts) == k for k in range(4)]
        return sum(weights[p] @ (values[p] - np.average(values[p], weights=weights[p])) ** 2 for p in parts)

    least = min(map(error, itertools.combinations(values[1:], 3)))
    assert error(best_cuts(values, weights, 4)) == pytest.approx(least)


def test_cuts_are_drawn_to_valleys():
    values = np.arange(96.0)
    weights = np.where(np.abs(values - 40) < 4, 0.05, 1)
    assert best_cuts(values, weights, 2)[0] > 43
    assert abs(best_cuts(values, weights, 2, valleys=6)[0] - 40) < 4
    assert best_cuts(np.array([0.0, 1]), np.ones(2), 3) is None


def test_classes_are_measured_without_their_outliers_and_edges():
    rng = np.random.default_rng(0)
    labels = np.arange(6000) % 2
    values, slopes = rng.normal(0.2 + 0.3 * labels, 0.01 + 0.02 * labels), np.full(6000, 0.01)
    values[1:120:2] = 1
    values[200:800:2], slopes[200:800:2] = 0.3, 0.3
    values, weights, slopes = (a.astype(np.float32) for a in (values[None], np.ones(6000), slopes))
    sample = Sample(np.arange(6000), values, weights, slopes, 0 * values, 6000, 1e-6)
    classes = describe(sample, labels, np.array([[0.0], [0], [0.9]]), Stopping(50, 1e-6))
    assert classes.converged
    np.testing.assert_allclose(classes.centers[:, 0], [0.2, 0.5, 0.9], atol=2e-3)
    np.testing.assert_allclose(classes.spreads[:2], np.sqrt(2 / np.pi) * np.array([0.01, 0.03]), rtol=0.08)
    np.testing.assert_allclose(classes.shares, [0.5, 0.5, 0])


def test_boundaries_divide_each_gap_in_the_ratio_of_the_spreads():
    classes = Classes(np.array([[0.6], [0.0], [1.0]]), np.array([4.0, 1.0, 4.0]), np.full(3, 1 / 3))
    probes = np.array([[-9, 0.199, 0.201, 0.799, 0.801, 9]], np.float32)
    assert classes.assign(probes, 0.5).tolist() == [1, 1, 0, 0, 2, 2]


def test_the_sample_holds_a_rare_pixel_without_overrating_it():
    image = np.tile(np.linspace(0, 100, 700), (600, 1))
    image[321, 123] += 5
    frame = frame_of(image[None, None])
    sample = draw_sample(frame, frame.data, 0.0)
    rare = (frame.positions(sample.index)[1:].T == (321, 123)).all(axis=1)
    assert sample.weights[rare].tolist() == [1]
    assert sample.weights.sum() == pytest.approx(image.size, rel=1e-3)
