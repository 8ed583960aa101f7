"""The kernels of `auto` against slow, obvious transcriptions."""

import itertools

import numpy as np
import pytest
from scipy import interpolate, ndimage, special, stats
from skimage.filters import threshold_otsu

from napari_fcm.engine._arrays.frame import ABSENT, Frame
from napari_fcm.engine._arrays.geometry import Geometry
from napari_fcm.engine._arrays.intensity import measure_scale
from napari_fcm.engine._compute.ranks import quantile
from napari_fcm.engine.filters.blur import blur, blur_reach
from napari_fcm.engine.methods.auto.appearance import Appearance
from napari_fcm.engine.methods.auto.classes import Classes, describe
from napari_fcm.engine.methods.auto.constants import K
from napari_fcm.engine.methods.auto.edges import DEEP, FAINT, NEAR, WIDE, Edges
from napari_fcm.engine.methods.auto.guide import smooth
from napari_fcm.engine.methods.auto.hints import Hints
from napari_fcm.engine.methods.auto.histogram import Histogram
from napari_fcm.engine.methods.auto.lattice import Lattice
from napari_fcm.engine.methods.auto.noise import Noise, measure_noise, remove_impulses
from napari_fcm.engine.methods.auto.potts import NO_PRIORS, Energy, relax
from napari_fcm.engine.methods.auto.scale import correlations
from napari_fcm.engine.methods.auto.shading import Shading, levelled_images
from napari_fcm.engine.methods.auto.shading_fit import ShadingFit
from napari_fcm.engine.methods.auto.spline import VALUE, SplineField, splines_over


def frame_of(image, mask=None):
    return Frame(image, mask, Geometry(image.shape[1:]), 3, measure_scale(image, mask, keep_specks=True))


@pytest.fixture(params=[(1, 1, 37, 141), (3, 1, 20, 55), (1, 7, 12, 15)], ids=str)
def frame(request):
    rng = np.random.default_rng(0)
    return frame_of(rng.random(request.param), rng.random(request.param[1:]) > 0.15)


def blurred(values, sigma):
    """The convolution of (Z, Y, X) values with the blur's response to one pixel."""
    line = frame_of(np.eye(1, 101, 50)[None, None])
    response = line.grid.view(blur(line, line.data[0].copy(), sigma))[0, 0].astype(float)
    for axis in np.flatnonzero(np.array(values.shape) > 1):
        values = ndimage.convolve1d(values, response, axis, mode="constant")
    return values


@pytest.mark.parametrize("sigma", [0.4, 1, 2.5, 6])
def test_the_blur_has_its_width_and_reach_and_is_a_convolution(frame, sigma):
    response, places = blurred(np.eye(1, 101, 50)[None], sigma)[0, 0], np.arange(-50, 51)
    assert (response.sum(), response @ places**2) == pytest.approx((1, sigma**2), abs=0.011)
    assert places[response > 0].max() == blur_reach(Geometry((1, 1, 101)), sigma)[2]
    found = frame.grid.view(blur(frame, frame.data[0].copy(), sigma))
    np.testing.assert_allclose(found, blurred(frame.grid.view(frame.data)[0].astype(float), sigma), atol=1e-5)


@pytest.mark.parametrize(
    "shape", [(1, 700, 401), (9, 150, 203), (2, 600, 500), (400, 1, 500), (1, 1, 200_001)]
)
def test_the_blur_is_the_same_however_it_is_cut_into_tasks(shape):
    frame = frame_of(np.random.default_rng(0).random((1, *shape)))
    found = frame.grid.view(blur(frame, frame.data[0].copy(), 2.5))
    np.testing.assert_allclose(found, blurred(frame.grid.view(frame.data)[0].astype(float), 2.5), atol=1e-5)


def test_the_guide_is_a_bilateral_filter(frame):
    x, valid = frame.grid.view(frame.data).astype(float), frame.grid.view(frame.valid)
    sigmas = 0.1 + 0.05 * np.arange(len(x))
    depths = (-1, 0, 1) if x.shape[1] > 1 else (0,)
    moves = [m for m in itertools.product(depths, (-1, 0, 1), (-1, 0, 1)) if 0 < np.count_nonzero(m) < 3]
    closeness = 1 / np.count_nonzero(moves, axis=1)
    for _ in range(2):
        total, weight = x.copy(), 1.0
        for move, near in zip(moves, K.guide_pull * closeness / closeness.sum(), strict=True):
            other = ndimage.shift(x, (0, *move), order=0)
            far = (((other - x).T / sigmas).T ** 2).mean(axis=0) / K.significance**2
            w = near * ndimage.shift(valid, move, order=0) * np.maximum(1 - far, 0) ** 2
            total, weight = total + w * other, weight + w
        x = total / weight * valid
    found = smooth(frame, frame.data, tuple(Noise(sigma, sigma) for sigma in sigmas))
    np.testing.assert_allclose(frame.grid.view(found), x, atol=1e-5)


def test_a_lone_impulse_takes_the_nearer_middle_value_of_its_plane():
    image = np.random.default_rng(0).uniform(0.4, 0.5, (1, 3, 20, 20))
    image[0, :, 5, 5], image[0, 1, 12, 3:9] = 1, 0  # A hot pixel, and a line.
    frame = frame_of(image)
    expected = frame.grid.view(frame.data).copy()
    for plane in expected[0]:
        plane[5, 5] = np.sort(plane[4:7, 4:7].ravel())[4]
    np.testing.assert_array_equal(frame.grid.view(remove_impulses(frame, [Noise(jump=0.3)])), expected)


@pytest.mark.parametrize("count", [2, 3])
def test_the_sweeps_follow_the_energy(frame, count):
    rng, size = np.random.default_rng(1), len(frame.data)
    means, whitening = rng.random((count, size)), rng.normal(0, 3, (count, size, size))
    box, log_priors = (
        np.outer([0.1, 0.8], np.ones(size)),
        rng.normal(0, 1, (count, frame.grid.size)).astype("f4"),
    )
    x, valid = frame.grid.view(frame.data).astype(float).clip(0.1, 0.8), frame.grid.view(frame.valid)
    own = [np.square((x.T - mean) @ w.T).sum(axis=-1).T / 2 for mean, w in zip(means, whitening, strict=True)]
    trust = rng.random(frame.grid.size, np.float32)
    own = energy = np.array(own) * frame.grid.view(trust) - frame.grid.view(log_priors)
    for _ in range(3):
        energy = own - 4 * np.array([blurred(u * valid, 1.2) for u in special.softmax(-energy, axis=0)])
    labels, u = relax(
        frame,
        Energy(means, whitening, box, 4, 1.2, 3),
        frame.data,
        frame.data,
        trust,
        log_priors,
        frame.zeros(count),
    )
    np.testing.assert_allclose(frame.grid.view(u), special.softmax(-energy, axis=0) * valid, atol=2e-4)
    assert np.mean(frame.grid.view(labels) == (1 + energy.argmin(axis=0)) * valid) > 0.999


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("reach", [0.8, 2.5])
def test_no_sweep_raises_the_objective(frame, count, reach):
    rng, size = np.random.default_rng(count), len(frame.data)
    means, valid = rng.random((count, size)), frame.grid.view(frame.valid)
    whitening, box = np.tile(4 * np.eye(size), (count, 1, 1)), np.outer([0, 1], np.ones(size))
    x = frame.grid.view(frame.data).astype(float)
    own = np.array([np.square(4 * (x.T - mean)).sum(axis=-1).T / 2 for mean in means])
    objectives = []
    for sweeps in range(8):
        energy = Energy(means, whitening, box, K.prior, reach, sweeps)
        u = relax(frame, energy, frame.data, frame.data, ABSENT, NO_PRIORS, frame.zeros(count))[1]
        u = frame.grid.view(u).astype(float) * valid
        agreement = sum(np.sum(row * blurred(row, reach)) for row in u)
        objectives.append(np.sum(u * own + special.xlogy(u, u)) - K.prior / 2 * agreement)
    assert (np.diff(objectives) < 1e-6 * abs(objectives[0])).all()
    assert objectives[-1] < objectives[0]


def looks():
    return Appearance(0, 0.3, 0.25, 0.4, 0.1, 1, np.zeros(33))


def surroundings_of(frame):
    """The heights, their near and wide means, their wide spread, and the local height."""
    valid = frame.grid.view(frame.valid)
    x = ((frame.grid.view(frame.data)[0].astype(float) - 0.3) / 0.25).clip(-2, 4) * valid

    geometry = frame.grid.geometry

    def mean_inside(values, sigma):
        total, inside, whole = (
            frame.grid.view(blur(frame, padded(frame, v), sigma, geometry.plane)) for v in (values, valid, 1)
        )
        return total * whole / np.maximum(inside, 1e-6)

    near, mean, square = mean_inside(x, NEAR), mean_inside(x, WIDE), mean_inside(x**2, WIDE)
    depth = {0, 1, 2} - set(geometry.plane)
    mean, square = (
        np.maximum(v, frame.grid.view(blur(frame, padded(frame, v * valid), DEEP, depth)))
        if geometry.ndim > 2
        else v
        for v in (mean, square)
    )
    spread = np.sqrt(np.maximum(square - mean**2, 0))
    return x, near, mean, spread, np.abs(mean) + spread + FAINT


def padded(frame, values):
    out = frame.zeros()
    frame.grid.view(out)[...] = values
    return out


def assert_evidence(edges, frame, expected):
    found, valid = edges.evidence(frame, frame.data[0].copy(), frame.zeros(2)), frame.grid.view(frame.valid)
    np.testing.assert_allclose(frame.grid.view(found) * valid, expected * valid, atol=2e-3, rtol=1e-3)


def test_with_glow_an_object_ends_at_that_share_of_the_local_height(frame):
    x, _, mean, spread, local = surroundings_of(frame)
    expected = (16 * np.minimum(x - 0.4, x - 0.3 * (mean + spread)) / local).clip(-8, 8)
    assert_evidence(Edges.of(looks(), 0.3, Hints()), frame, expected)


def test_the_evidence_is_that_of_a_perceptron(frame):
    weights, inputs = np.random.default_rng(0).normal(size=(5, 7)).astype("f4"), surroundings_of(frame)
    units = np.maximum(np.stack([*inputs, np.ones_like(inputs[0])], axis=-1) @ weights[:, :-1].T, 0)
    expected = (units @ weights[:, -1] + 16 * np.maximum(inputs[0], 0)) / inputs[-1] - 0.5
    x, near, mean, spread, _ = inputs
    obvious = 2 * (2 * np.minimum(x, 3 * near) - np.maximum(mean + spread, 1) / 2) / 0.1 - 6
    expected = np.where(obvious > 0, np.maximum(expected, obvious), expected)
    assert_evidence(Edges(looks(), 0.45, 1.0, weights, -0.5, sensitivity=1), frame, expected)


def test_evidence_on_the_rim_of_a_mask_counts_for_less(frame):
    valid = frame.grid.view(frame.valid).astype(float)
    expected = (blurred(valid, WIDE) / blurred(np.ones(valid.shape), WIDE)) ** 8
    np.testing.assert_allclose(
        frame.grid.view(Edges.of(looks(), 0.3, Hints()).trust(frame)), expected, atol=1e-4
    )


def test_the_threshold_of_two_equal_peaks_is_otsus():
    rng = np.random.default_rng(0)
    values = rng.normal(4 * rng.integers(0, 2, 20_000), 1).astype("f4")
    histogram = Histogram.of(values, np.ones_like(values))
    assert histogram.threshold(1e-3) == pytest.approx(threshold_otsu(values), abs=0.1)
    trimmed = values.clip(*np.quantile(values, [K.trim, 1 - K.trim]))
    sides = trimmed[trimmed < 2], trimmed[trimmed >= 2]
    within = sum(len(side) * side.var() for side in sides) / len(values)
    assert histogram.explained() == pytest.approx(1 - within / trimmed.var(), abs=0.002)


def test_a_class_is_the_likeliest_t_distribution():
    values = (5 + 2 * np.random.default_rng(0).standard_t(K.tails, 5000)).astype("f4")
    found = Histogram.of(values, np.ones_like(values)).described(np.array([1e9]), 1e-9)
    _, mean, spread = stats.t.fit(values, fdf=K.tails)
    assert found[:, 0] == pytest.approx((mean, spread, 1), rel=0.005)


def test_classes_in_several_channels_are_reweighted_for_students_t():
    rng, floors = np.random.default_rng(0), np.array([0.1, 0.2])
    labels, weights = rng.choice([0, 2], 900).astype("u1"), rng.uniform(0.5, 1, 900).astype("f4")
    values = (rng.standard_t(4, (2, 900)) * (1 + labels) + labels).astype("f4")
    found, objective = describe(values, weights, labels, np.ones(2), 3, floors), 0
    for k in (0, 2):
        x, weight = values[:, labels == k].T.astype(float), weights[labels == k].astype(float)
        pull, share = weight, weight.sum() / weights.sum()
        for _ in range(3):
            mean, shape = np.average(x, 0, pull), np.cov(x.T, aweights=pull, bias=True) + np.diag(floors**2)
            pull = weight / (K.tails + np.sum((x - mean) @ np.linalg.inv(shape) * (x - mean), axis=1))
        np.testing.assert_allclose([found.means[k], *found.covariances[k]], [mean, *shape])
        surprise = -np.log(2 * np.pi) - stats.multivariate_t(mean, shape, df=K.tails).logpdf(x)
        objective += share * (np.average(surprise, weights=weight) - np.log(share) / 2**0.5)
    assert found.objective == pytest.approx(objective, rel=1e-5)
    assert found.shares[1] < 1e-9


def test_a_boundary_divides_the_gap_by_a_power_of_the_spreads():
    spreads = np.array([1.0, 4, 2])
    classes = Classes(np.ones(1), np.array([[0.0], [10], [30]]), spreads[:, None, None] ** 2, np.ones(3) / 3)
    a, b, c = spreads**K.spread_power
    np.testing.assert_allclose(classes.cuts, [10 * a / (a + b), 10 + 20 * b / (b + c)])


def test_the_spline_is_scipys():
    coefficients, x = np.random.default_rng(0).random(9), np.arange(10, 71)
    field = SplineField("gain", np.array([[0, 0, 10], [0, 0, 70]]), coefficients[None, None], (0, 1))
    expected = interpolate.BSpline(10 + 10 * np.arange(-3, 10), coefficients, 3)(x)
    np.testing.assert_allclose(field.on_grid(x[:1], x[:1], x)[0, 0], expected, atol=1e-6)


def spline_matrix(splines, nodes, slope=VALUE):
    """From the coefficients to the nodes, by scipy. Slopes are per length of the longest side."""
    matrix = np.ones((1, 1))
    for axis, (at, size) in enumerate(zip(nodes, splines.shape, strict=True)):
        if size > 1:
            knots = at[0] + np.ptp(at) * np.arange(-3, size + 1) / (size - 3)
            basis = interpolate.BSpline(knots, np.eye(size), 3)(at, int(axis == slope))
            matrix = np.kron(matrix, basis * splines.pixels[axis] ** (axis == slope))
    return matrix


@pytest.mark.parametrize("shape", [(1, 1, 401), (1, 151, 301), (9, 17, 21)])
def test_a_spline_is_fitted_by_least_squares(shape):
    rng = np.random.default_rng(0)
    nodes = Lattice.of(frame_of(rng.random((1, *shape))), 3000).nodes
    nodes = tuple(np.union1d(at, (0, n - 1)) for at, n in zip(nodes, shape, strict=True))
    splines, slopes = splines_over(nodes, Geometry(shape).steps), np.array([VALUE, 2])
    design = np.vstack([spline_matrix(splines, nodes, slope) for slope in slopes])
    size = len(design) // 2
    weights, wanted, effect = rng.uniform(0.5, 1, 2 * size), rng.random(2 * size), rng.random(size)
    full = np.column_stack([design, np.pad(effect, (0, size))])  # One further unknown, beside the values.
    expected = np.linalg.lstsq((full.T * weights**0.5).T, wanted * weights**0.5)[0][:-1]
    mixed = weights[:size] * effect
    own = np.array([[mixed @ effect, mixed @ wanted[:size]]])
    rows = (np.reshape(each, (2, size)) for each in (weights, weights * wanted))
    found, fitted = splines.fit(slopes, *rows, (0.0, 0.0), mixed[None], own)
    np.testing.assert_allclose(fitted.ravel(), design @ expected, atol=1e-6)
    np.testing.assert_allclose(splines.values(found, 2), fitted[1], atol=1e-9)


def test_bending_spares_a_plane_and_shrinkage_does_not():
    nodes = (np.zeros(1, int), np.arange(0, 120, 3), np.arange(0, 200, 4))
    splines, plane = (
        splines_over(nodes, (np.inf, 1, 1)),
        np.add.outer(nodes[1], 2.0 * nodes[2]).reshape(1, -1),
    )
    bumpy, none = plane + 20 * (-1) ** (np.arange(plane.size) // 500), np.zeros((0, 2))
    stiff, small = (
        splines.fit(np.array([VALUE]), np.ones(plane.shape), bumpy, prices, none, none)[1][0]
        for prices in ((1e9, 0.0), (0.0, 1e9))
    )
    design = np.column_stack(
        [*(at.ravel() for at in np.meshgrid(*nodes[1:], indexing="ij")), np.ones(plane.size)]
    )
    np.testing.assert_allclose(stiff, design @ np.linalg.lstsq(design, bumpy[0])[0], atol=0.01)
    np.testing.assert_allclose(small, 0, atol=0.01)


def test_levelling_undoes_the_field(frame):
    shape, rng = frame.grid.shape, np.random.default_rng(0)
    sizes, nodes = [6 if n > 1 else 1 for n in shape], list(map(np.arange, shape))
    field = SplineField(
        "background", np.array([(0, 0, 0), np.subtract(shape, 1)]), rng.random(sizes), (0.4, 0.6)
    )
    b = field.coefficients
    for axis, (at, size) in enumerate(zip(nodes, sizes, strict=True)):
        if size > 1:
            b = interpolate.BSpline(at[-1] * np.arange(-3, size + 1) / (size - 3), b, 3, axis=axis)(at)
    b = b.clip(0.4, 0.6)
    (found,) = levelled_images(frame, (Shading(field, 0.3, 0.7),) * len(frame.data), frame.data)
    expected = 0.3 + (frame.grid.view(frame.data) - 0.3 - b) / (1 + 0.7 * b)
    np.testing.assert_allclose(frame.grid.view(found), expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_a_quantile_is_a_value_of_that_rank(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 3000)
    values = (rng.normal(seed - 2, 2, size).round(seed) * 10.0 ** rng.integers(-20, 20)).astype("f4")
    weights = np.append(1, rng.integers(0, 4, size - 1))
    for share in (0, 0.013, 0.5, 0.95):
        for given, ranked in ((weights[:0], np.sort(values)), (weights, np.sort(values.repeat(weights)))):
            assert quantile(values, given.astype("f4"), share) == ranked[int(share * len(ranked))]


def test_the_noise_is_the_median_second_difference_of_whole_windows():
    rng = np.random.default_rng(0)
    frame = frame_of(rng.normal(0, 1, (1, 1, 60, 70)), rng.random((1, 60, 70)) > 0.05)
    (noise,), _ = measure_noise(frame, np.flatnonzero(frame.valid), None, 0)
    x, valid = frame.grid.view(frame.data)[0, 0].astype(float), frame.grid.view(frame.valid)[0]
    detail = ndimage.convolve(x, np.outer((1, -2, 1), (1, -2, 1)) / 6)
    whole = ndimage.minimum_filter(valid, 3, mode="constant") > 0
    assert noise.sigma == pytest.approx(1.4826 * np.median(np.abs(detail[whole])), rel=2e-3)


def test_the_steps_lead_to_the_neighbours_that_exist(frame):
    lattice = Lattice.of(frame, 500)
    steps, exists = lattice.steps(frame, frame.data, (2, 1), 5)
    x, valid, at = frame.grid.view(frame.data), frame.grid.view(frame.valid), tuple(lattice.places)
    for row, move in enumerate([(0, 0, 5), (0, 0, -5), (0, 5, 0), (0, -5, 0)]):
        there = ndimage.shift(valid, move, order=0)
        np.testing.assert_array_equal(exists[row], there[at])
        np.testing.assert_array_equal(
            steps[:, row], ((ndimage.shift(x, (0, *move), order=0) - x) * there)[:, *at]
        )


def test_the_sweeps_treat_the_last_rows_of_a_wide_image_like_the_first():
    image = np.random.default_rng(0).random((1, 1, 12, 1500))
    energy = Energy(np.array([[0.3], [0.7]]), np.full((2, 1, 1), 3), np.array([[0], [1]]), 6, 3, 3)
    found = []
    for frame in (frame_of(image), frame_of(image[:, :, ::-1])):
        u = relax(frame, energy, frame.data, frame.data, ABSENT, NO_PRIORS, frame.zeros(2))[1]
        found.append(frame.grid.view(u))
    np.testing.assert_allclose(found[0], found[1][:, :, ::-1], atol=1e-4)


def test_slopes_alone_give_the_light_whatever_lies_on_it():
    y, x = np.mgrid[:200, :200] / 200
    light = np.sin(2 * x + y)
    frame = frame_of((light + 2 * (np.hypot(y - 0.5, x - 0.4) < 0.4))[None, None])
    lattice = Lattice.of(frame, 10_000)
    splines = splines_over(lattice.nodes, frame.grid.geometry.steps)
    fit = ShadingFit(splines, lattice, lattice.counts, frame.data[0, lattice.index], Noise(), 0.0)
    steps, exists = lattice.steps(frame, frame.data, (1, 2), 1)
    fit.follow_slopes(steps[0], exists)
    expected = light[tuple(frame.positions(lattice.index)[1:])] / frame.scale.span
    assert np.std(fit.field - expected) < 0.15 * expected.std()


def test_the_correlations_are_those_of_all_pairs():
    image = ndimage.gaussian_filter(np.random.default_rng(0).random((60, 50)), 2)
    frame = frame_of(image[None, None])
    lattice = Lattice.of(frame, image.size)
    found = correlations(frame, frame.data, lattice, np.ones(1), frame.data[0, lattice.index], (0, 1))
    for lag, correlation in found.items():
        steps = np.append(image[lag:] - image[:-lag], image[:, lag:] - image[:, :-lag])
        assert correlation == pytest.approx(1 - np.mean(steps**2) / (2 * image.var()), abs=1e-4)
    assert lag >= 16
