"""Each method against a slow, obvious transcription of its equations."""

import itertools

import numpy as np
import pytest
from scipy import ndimage
from scipy.special import log_softmax
from skimage.morphology import reconstruction

from napari_fcm.engine import segment

pytestmark = pytest.mark.filterwarnings("ignore::napari_fcm.engine.SegmentationWarning")


class Scene:
    """The valid pixels of an image scaled to 0..1, as rows, with dense matrices for their neighbourhoods."""

    def __init__(self, shape, channels, spacing, masked, m):
        rng = np.random.default_rng(len(shape) + channels)
        stripes = np.indices(shape)[-1] * 3 // shape[-1]
        image = stripes[..., None] * rng.uniform(0.7, 1, channels) + rng.normal(0, 0.3, (*shape, channels))
        self.mask = rng.random(shape) > 0.2 * masked
        inside = image[self.mask]
        self.image = (image - inside.min()) / np.ptp(inside, axis=0).max()
        self.x, self.where, self.m = self.image[self.mask], np.argwhere(self.mask), m
        self.moves = self.where[None] - self.where[:, None]
        self.spacing, self.vectors = spacing, self.moves * spacing
        self.start = np.quantile(self.x, [0.2, 0.5, 0.8], axis=0)
        self.window = self.within(1)
        self.neighbours = self.window & ~np.eye(len(self.x), dtype=bool)

    def within(self, radius):
        return (np.abs(self.vectors) < radius + np.array(self.spacing) / 2).all(axis=2) & (
            np.abs(self.moves) <= radius
        ).all(axis=2)

    def segment(self, method, **options):
        options = {
            "m": self.m,
            "centers": self.start,
            "correction": False,
            "tol": 1e-7,
            "max_iter": 500,
        } | options
        axes = "ZYX"[-self.mask.ndim :] + "C"
        result = segment(self.image, 3, method, self.mask, axes, self.spacing, **options)
        return result.centers, result.memberships[:, self.mask].T, result.labels[self.mask]

    def u(self, cost):
        inverse = np.maximum(cost, 1e-15) ** (-1 / (self.m - 1))
        return inverse / inverse.sum(axis=1, keepdims=True)

    def v(self, u, z, factor=1):
        weights = u**self.m * factor
        return weights.T @ z / weights.sum(axis=0)[:, None]

    def check(self, method, cost, z, atol=2e-4, factor=lambda v: 1, **options):
        """The result is a fixed point of u = U(cost(v, u)), v = V(z)."""
        v, u, labels = self.segment(method, **options)
        np.testing.assert_allclose(u, self.u(cost(v, u)), atol=atol)
        np.testing.assert_allclose(v, self.v(u, z, factor(v)), atol=atol)
        np.testing.assert_array_equal(labels, u.argmax(axis=1) + 1)


@pytest.fixture(
    params=[
        ((14, 17), 1, (1, 1), False, 2),
        ((14, 17), 3, (1, 1), True, 1.5),
        ((5, 7, 9), 1, (1.5, 1, 1), True, 2.7),
        ((4, 8, 9), 2, (4, 1, 1), False, 2),
    ],
    ids=["grey", "colour-masked", "volume-masked", "thick-slices"],
    scope="module",
)
def s(request):
    return Scene(*request.param)


def squared(a, b):
    return ((a[:, None] - b[None]) ** 2).sum(axis=2)


def average(weights, values):
    return weights @ values / weights.sum(axis=1, keepdims=True)


def zeta(s):
    gaps = squared(s.x, s.x)
    sigma = (s.neighbours * gaps).sum(axis=1, keepdims=True) / s.neighbours.sum(axis=1, keepdims=True)
    return average(s.neighbours * np.exp(-np.abs(s.vectors).max(axis=2) / 3 - gaps / (3 * sigma)), s.x)


def noise_detecting(s):
    count = s.neighbours.sum(axis=1, keepdims=True)
    from_mean = squared(average(s.neighbours, s.x), s.x)
    variance = (s.neighbours * from_mean).sum(axis=1, keepdims=True) / count * 1.0002
    p = (s.neighbours & (squared(s.x, s.x) <= variance)).sum(axis=1, keepdims=True) / count
    return p * average(s.neighbours & (from_mean <= variance), s.x) + (1 - p) * zeta(s)


def medians(window, values):
    return np.array([np.median(values[row], axis=0) for row in window])


def noise_level(s):
    detail = np.diff(np.diff(np.where(s.mask[..., None], s.image, np.nan), axis=-2), axis=-3) / 2
    return np.sqrt(np.nanmean(detail**2))


def nonlocal_mean(s, patch, search):
    sigma = noise_level(s)
    padded = np.pad(
        np.where(s.mask[..., None], s.image, np.nan),
        [(3, 3)] * s.mask.ndim + [(0, 0)],
        constant_values=np.nan,
    )
    shifts = np.unique(s.moves[s.within(patch)], axis=0)
    patches = np.stack([padded[tuple((s.where + 3 + shift).T)] for shift in shifts], axis=1)
    distance = np.nanmean((patches[:, None] - patches[None]) ** 2, axis=(2, 3))
    return average(
        s.within(search) * np.exp(-np.maximum(distance - 2 * sigma**2, 0) / (0.8 * sigma) ** 2), s.x
    )


def dtw(a, b):
    table = np.full((len(a) + 1, len(b) + 1), np.inf)
    table[0, 0] = 0
    for i, j in itertools.product(range(len(a)), range(len(b))):
        table[i + 1, j + 1] = (a[i] - b[j]) ** 2 + min(table[i, j], table[i, j + 1], table[i + 1, j])
    return np.sqrt(table[-1, -1])


def kernel_similarity(s):
    covariance = np.atleast_2d(np.cov(s.x.T, bias=True))
    if len(covariance) > 1:
        covariance += 0.1 * np.trace(covariance) / len(covariance) * np.eye(len(covariance))
    inverse = np.linalg.inv(covariance)
    return lambda v: np.exp(-0.5 * np.einsum("nka,ab,nkb->nk", s.x[:, None] - v, inverse, s.x[:, None] - v))


@pytest.mark.parametrize(
    ("method", "filtered"),
    [
        ("fcm", lambda s: s.x),
        ("enfcm", lambda s: (s.x + 4 * average(s.neighbours, s.x)) / 5),
        ("fgfcm", zeta),
        ("ndfcm_p", noise_detecting),
        ("fndfcm_p", noise_detecting),
    ],
)
def test_fcm_on_a_filtered_image(s, method, filtered):
    z = filtered(s)
    s.check(method, lambda v, u: squared(z, v), z)


def test_fcm_s(s):
    z = (s.x + 4 * average(s.neighbours, s.x)) / 5
    s.check("fcm_s", lambda v, u: squared(s.x, v) + 4 * average(s.neighbours, squared(s.x, v)), z)


@pytest.mark.parametrize(
    ("method", "options", "smoothed"),
    [
        ("fcm_s1", {}, lambda s: average(s.window, s.x)),
        ("fcm_s1", {"window": 5}, lambda s: average(s.within(2), s.x)),
        ("fcm_s2", {}, lambda s: medians(s.window, s.x)),
        ("fcm_s2", {"window": 7}, lambda s: medians(s.within(3), s.x)),
        ("fcm_nls", {"patch_size": 5, "search_size": 7}, lambda s: nonlocal_mean(s, 2, 3)),
    ],
)
def test_fcm_with_a_smoothed_term(s, method, options, smoothed):
    bar = smoothed(s)
    s.check(
        method, lambda v, u: squared(s.x, v) + 3 * squared(bar, v), (s.x + 3 * bar) / 4, alpha=3, **options
    )


def test_asfcm(s):
    a, b = nonlocal_mean(s, 1, 3), nonlocal_mean(s, 1, 1 if s.spacing[0] == 1.5 else 2)
    options = {"patch_size": 3, "search_size": 7}
    v = s.segment("asfcm", **options)[0]
    winner = v[squared((a + b) / 2, v).argmin(axis=1)]
    alpha = np.clip(
        ((winner - b) * (a - b)).sum(axis=1) / np.maximum(((a - b) ** 2).sum(axis=1), 1e-30), 0, 1
    )[:, None]
    z = alpha * a + (1 - alpha) * b
    s.check("asfcm", lambda v, u: squared(z, v) + 1e-3, z, atol=1e-3, **options)


def coupled(s, distance, factor=1):
    weights = s.neighbours * factor / (1 + np.linalg.norm(s.vectors, axis=2))
    return lambda v, u: distance(v) + weights @ ((1 - u) ** s.m * distance(v))


def test_flicm(s):
    s.check("flicm", coupled(s, lambda v: squared(s.x, v)), s.x, sweeps=200)


def test_kwflicm(s):
    width = squared(s.x, s.x.mean(axis=0)[None]).std()
    mean = average(s.window, s.x)
    variation = (average(s.window, s.x**2) - mean**2).sum(axis=1) / (mean**2).sum(axis=1)
    excess = variation[None] - average(s.window, variation[:, None])
    eta = np.exp(-excess) / (s.window * np.exp(-excess)).sum(axis=1, keepdims=True)

    def similarity(v):
        return np.exp(-squared(s.x, v) / width)

    cost = coupled(s, lambda v: 1 - similarity(v), np.where(excess < 0, 2 + eta, 2 - eta))
    s.check("kwflicm", cost, s.x, factor=similarity, sweeps=200)


def test_afwa_fcm(s):
    def distance(v):
        warped = np.array([[dtw(x, c) / 2 + dtw(np.diff(x), np.diff(c)) / 2 for c in v] for x in s.x])
        return 0.3 * squared(s.x, v) + 0.7 * warped**2

    s.check("afwa_fcm", coupled(s, distance), s.x, sweeps=200)


def test_fcmkm(s):
    similarity = kernel_similarity(s)
    s.check("fcmkm", lambda v, u: 2 * (1 - similarity(v)), s.x, factor=similarity)


def test_fkmfcm(s):
    similarity = kernel_similarity(s)

    def cost(v, labels):
        votes = s.neighbours @ (labels[:, None] == [1, 2, 3]).astype(float)
        return 2 * (1 - similarity(v)) - 0.5 * log_softmax(2 * votes, axis=1)

    v, u, labels = s.segment("fkmfcm")
    np.testing.assert_allclose(u, s.u(cost(v, labels)), atol=2e-3)
    np.testing.assert_array_equal(labels, u.argmax(axis=1) + 1)
    # The labels are settled anew from the fitted centres, so a few may differ from those of the fit.
    np.testing.assert_allclose(v, s.v(u, s.x, similarity(v)), atol=0.02)


def test_frfcm(s):
    def opening(values):
        marker = np.where(s.window[..., None], values[None], np.inf).min(axis=1)
        for _ in values:
            marker = np.minimum(np.where(s.window[..., None], marker[None], -np.inf).max(axis=1), values)
        return marker

    z = -opening(-opening(s.x))
    v, u, _ = s.segment("frfcm")
    plain = s.u(squared(z, v))
    np.testing.assert_allclose(v, s.v(plain, z), atol=2e-4)
    filtered = medians(s.window, plain)
    np.testing.assert_allclose(u, filtered / filtered.sum(axis=1, keepdims=True), atol=1e-3)


def test_reconstruction_across_threads_matches_scikit_image():
    from napari_fcm.engine._arrays.frame import Frame
    from napari_fcm.engine._arrays.geometry import Geometry
    from napari_fcm.engine.filters import open_close

    image = ndimage.gaussian_filter(np.random.default_rng(0).random((500, 300)), 1)[None, None]
    frame = Frame(image, None, Geometry(image.shape[1:]), 1)
    x = frame.grid.view(frame.data)[0, 0]
    opened = reconstruction(ndimage.minimum_filter(x, 3), x)
    closed = reconstruction(ndimage.maximum_filter(opened, 3), opened, "erosion")
    np.testing.assert_array_equal(frame.grid.view(open_close(frame))[0, 0], closed)


@pytest.mark.parametrize("width", [3, 5])
def test_correction(s, width):
    _, u, labels = s.segment("fcm")
    present = s.window @ (labels[:, None] == [1, 2, 3])
    expected = (present * average(s.within(width // 2), u**2)).argmax(axis=1) + 1
    assert (expected != labels).any()
    np.testing.assert_array_equal(s.segment("fcm", correction=True, correction_window=width)[2], expected)


def test_one_iteration_is_one_update(s):
    np.testing.assert_allclose(
        s.segment("fcm", max_iter=1)[0], s.v(s.u(squared(s.x, s.start)), s.x), atol=1e-5
    )


def test_the_objective_falls(s):
    objectives = [segment(s.image[..., 0], 3, "fcm_s1", max_iter=n, tol=0).objective for n in range(1, 8)]
    assert (np.diff(objectives) <= 1e-9).all()


def test_a_large_image_reaches_the_fixed_point_over_all_pixels():
    rng = np.random.default_rng(0)
    image = np.kron(rng.integers(0, 3, (20, 20)), np.ones((20, 20))) + rng.normal(0, 0.5, (400, 400))
    result = segment(image, 3, "fcm_s1", tol=1e-6)
    mean = ndimage.uniform_filter(image, 3, mode="constant") / ndimage.uniform_filter(
        image * 0 + 1, 3, mode="constant"
    )
    weights = result.memberships.astype(float) ** 2
    expected = (weights * (image + 4 * mean) / 5).sum(axis=(1, 2)) / weights.sum(axis=(1, 2))
    np.testing.assert_allclose(result.centers, expected, atol=2e-5)


@pytest.mark.parametrize("shape", [(120, 130), (30, 40, 50)])
def test_bcfcm_recovers_a_gain(shape):
    rng = np.random.default_rng(0)
    axes = np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij")
    gain = 1 + 0.25 * axes[-1] + 0.15 * axes[0] * axes[1]
    truth = (np.indices(shape) // 10).sum(axis=0) % 3
    image = np.array([50, 100, 150])[truth] * gain + rng.normal(0, 3, shape)
    result = segment(image, 3, "bcfcm")
    assert result.bias_kind == "gain"
    np.testing.assert_allclose(result.bias_field, gain, atol=0.04)
    np.testing.assert_allclose(result.corrected(image), image / result.bias_field, rtol=1e-5)
    assert (
        np.mean(result.labels == truth + 1)
        > np.mean(segment(image, 3, "fcm_s", alpha=1).labels == truth + 1) + 0.02
    )


def test_bcfcm_does_not_take_large_regions_for_a_gain():
    truth = np.kron([[1, 2], [3, 4]], np.ones((64, 64), int))
    image = np.random.default_rng(0).normal(np.array([0, 10, 70, 140, 220])[truth], 30)
    assert np.mean(segment(image, 4, "bcfcm").labels == truth) > 0.9
