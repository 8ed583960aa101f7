"""The kernels, against SciPy and NumPy."""

import numpy as np
import pytest
from scipy import ndimage

from napari_fcm.engine.features import separable
from napari_fcm.engine.features.bank import Bank, Feature
from napari_fcm.engine.features.pyramid import Pyramid
from napari_fcm.engine.filters.hot_pixels import without_hot_pixels
from napari_fcm.engine.learning.classifier import Classifier
from napari_fcm.engine.learning.labelling import Extractor
from napari_fcm.engine.learning.local_statistics import Scaling
from napari_fcm.engine.learning.training import logistic, softmax
from napari_fcm.engine.learning.voting import voters, votes

INF = np.inf
GRIDS = [
    ((1, 70, 301), (INF, 1.0, 1.0)),
    ((41, 1, 50), (1.0, INF, 1.7)),
    ((41, 50, 1), (1.0, 1.0, INF)),
    ((1, 1, 90), (INF, INF, 1.0)),
    ((1, 90, 83), (INF, 0.3, 0.3)),
    ((21, 34, 45), (1.0, 1.0, 1.0)),
    ((9, 34, 45), (3.1, 1.0, 1.0)),
    ((34, 45, 2), (1.0, 1.0, 40.0)),
]


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def everywhere(pyramid):
    shape = pyramid.image.shape[1:]
    return pyramid.in_box(tuple(slice(0, n) for n in shape)).reshape(len(pyramid.image), -1, *shape)


@pytest.mark.parametrize("shape", [(2, 7, 30, 41), (1, 1, 3, 2), (1, 9, 8, 1)])
@pytest.mark.parametrize("strides", [(1, 1, 1), (2, 1, 2), (1, 4, 4)])
def test_separable_filters(shape, strides):
    image, kept = noise(shape), (..., *(slice(None, None, s) for s in strides))
    expected = ndimage.gaussian_filter(image, (0, 0.7, 1.2, 2.0), truncate=3)[kept]
    np.testing.assert_allclose(separable.blur(image, (0.7, 1.2, 2.0), strides), expected, atol=1e-5)
    for ours, theirs in [
        (separable.minimum, ndimage.minimum_filter),
        (separable.maximum, ndimage.maximum_filter),
    ]:
        np.testing.assert_array_equal(ours(image, (1, 0, 2), strides), theirs(image, (1, 3, 1, 5))[kept])


@pytest.mark.parametrize(("shape", "steps"), GRIDS)
def test_derivatives_follow_their_transcription(shape, steps):
    image, bank = noise(shape), Bank(steps)
    found = dict(zip(bank.features, everywhere(Pyramid(bank, image[None], None))[0], strict=True))
    smooth, axes = image.astype(float), [axis for axis in range(3) if shape[axis] > 1]
    for number, level in enumerate(bank.levels):
        smooth = ndimage.gaussian_filter(smooth, level.sigmas, truncate=3)
        smooth = smooth[tuple(slice(None, None, s) for s in level.strides)]

        def along(values, axis, weights, scales=level.scales):
            return ndimage.correlate1d(values, weights, axis, mode="nearest") * scales[axis] ** (
                1 + (weights[1] != 0)
            )

        slope = np.array([along(smooth, a, [-0.5, 0, 0.5]) for a in axes])
        hessian = np.zeros((*smooth.shape, bank.ndim, bank.ndim))
        for (i, a), (j, b) in ((p, q) for p in enumerate(axes) for q in enumerate(axes)):
            hessian[..., i, j] = (
                along(smooth, a, [1, -2, 1]) if a == b else along(slope[i], b, [-0.5, 0, 0.5])
            )
        eigen = np.linalg.eigvalsh(hessian)
        spread = eigen.std(axis=-1) * np.sqrt(bank.ndim - 1)
        downhill = np.einsum("i...,...ij,j...->...", slope, hessian[..., : len(axes), : len(axes)], slope)
        expected = {
            "gradient": np.linalg.norm(slope, axis=0),
            "valley": eigen[..., 1] if bank.ndim == 2 else eigen.mean(axis=-1) + spread,
            "ridge": eigen[..., 0] if bank.ndim == 2 else eigen.mean(axis=-1) - spread,
            "edge": downhill / ((slope**2).sum(axis=0) + 1e-3 * (eigen**2).sum(axis=-1) + 1e-20),
        }
        places = np.indices(shape) / 2 ** np.reshape(level.shifts, (3, 1, 1, 1))
        for name, coarse in expected.items():
            full = ndimage.map_coordinates(coarse, places, order=1, mode="nearest")
            np.testing.assert_allclose(
                found[Feature(name, number)], full, atol=3e-4, err_msg=f"{name} {number}"
            )


@pytest.mark.parametrize(("shape", "steps"), GRIDS)
def test_points_and_boxes_agree(shape, steps):
    pyramid, rng = Pyramid(Bank(steps), noise((2, *shape)), None), np.random.default_rng(1)
    whole, points = everywhere(pyramid), rng.integers(0, shape, (200, 3)).T
    np.testing.assert_allclose(pyramid.at(points), whole[:, :, *points], atol=1e-5)
    for _ in range(10):
        box = tuple(slice(a, b + 1) for a, b in np.sort(rng.integers(0, shape, (2, 3)), axis=0).T.tolist())
        np.testing.assert_allclose(
            pyramid.in_box(box), whole[:, :, *box].reshape(2, len(whole[0]), -1), atol=1e-5
        )


def test_textures_and_envelopes_mean_what_they_say():
    image, bank = np.zeros((1, 1, 256, 256), np.float32), Bank((INF, 1.0, 1.0))
    image[..., 128:] = noise((256, 128))
    image[..., 60:72, 40:52], image[..., 180:192, 40:52] = 5, -5
    found = dict(zip(bank.features, everywhere(Pyramid(bank, image, None))[0, :, 0], strict=True))
    detail = abs(image - ndimage.gaussian_filter(image, (0, 0, 0.7, 0.7)))[..., 170:].mean()
    assert found[Feature("texture 0", 4)][:, 170:].mean() == pytest.approx(detail, rel=0.02)
    assert found[Feature("texture 0", 4)][128, 40] < 0.01
    assert found[Feature("opening", 4)][[66, 128], 46] == pytest.approx([5, 0], abs=0.3)
    assert found[Feature("closing", 4)][[186, 128], 46] == pytest.approx([-5, 0], abs=0.3)


def test_the_edge_of_a_mask_is_no_feature():
    inside, bank = np.hypot(*np.indices((90, 90)) - 45)[None] < 30, Bank((INF, 1.0, 1.0))
    found = everywhere(Pyramid(bank, 3 * inside[None].astype(np.float32), inside))[0][:, inside]
    expected = [3 * feature.is_intensity for feature in bank.features]
    np.testing.assert_allclose(found.T, np.broadcast_to(expected, found.T.shape), atol=1e-4)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    ("shape", "steps"),
    [((1, 40, 900), (INF, 1.0, 1.0)), ((1, 1500, 30), (INF, 0.6, 0.6)), ((300, 9, 9), (2.5, 1.0, 1.0))],
)
def test_the_halo_is_enough(shape, steps, masked):
    image, extractor = (
        noise((1, *shape)),
        Extractor(shape, Bank(steps), Scaling(np.ones(1), np.zeros(1)), np.array([[-2], [2]])),
    )
    mask = ndimage.gaussian_filter(noise(shape, 1), 5) > 0 if masked else np.ones(shape, bool)
    whole = everywhere(extractor.pyramid(image, mask))
    for shift in range(0, 32, 5):
        box = tuple(slice(n // 2 + shift, n // 2 + shift + 3) if n > 100 else slice(0, n) for n in shape)
        outer = extractor.around(box)
        assert image[0][outer].size < image.size
        part = np.zeros_like(whole)
        part[:, :, *outer] = everywhere(extractor.pyramid(image[:, *outer], mask[outer]))
        np.testing.assert_allclose(
            part[:, :, *box][..., mask[box]], whole[:, :, *box][..., mask[box]], atol=1e-6
        )


@pytest.mark.parametrize("shape", [(1, 40, 50), (9, 20, 20)])
def test_only_lone_far_pixels_are_removed(shape):
    clean = (100 + 5 * noise((1, *shape))).astype(np.uint16)
    clean[0, -1, 10:13, 10:13] = 5000  # A bead.
    image = clean.copy()
    image[0, 0, 0, 0], image[0, 0, 5, 7], image[0, 0, 15, 3] = 65535, 900, 0
    found = without_hot_pixels(image, None, np.array([[90], [110]]))
    assert np.count_nonzero(found != image) == 3 and abs(found.astype(int) - clean).max() < 30


@pytest.mark.parametrize(("features", "prototypes", "classes", "pixels"), [(45, 48, 2, 300), (7, 5, 6, 1)])
def test_the_classifier_follows_its_equations(features, prototypes, classes, pixels):
    rng = np.random.default_rng(0)
    centre, unit, weight, mean, gain, offset = rng.uniform(0.2, 1, (6, features))
    v, w = rng.normal(0, 0.3, (prototypes, features)), rng.normal(size=(classes, features + prototypes + 1))
    x = noise((features, pixels)) ** 3
    z = weight * np.arcsinh((gain * x.T + offset - centre) / unit) - mean
    t = 1 / (1 + ((z[:, None] - v) ** 2).sum(axis=2))
    found = Classifier(centre, unit, weight, mean, v, w, np.zeros(1)).bound(gain, offset)(x)
    np.testing.assert_allclose(found, w @ np.column_stack([z, t, np.ones(pixels)]).T, atol=1e-4)


def test_the_logistic_layer_agrees_with_scikit_learn():
    linear_model = pytest.importorskip("sklearn.linear_model")
    classes = np.arange(600) % 3
    x = noise((600, 5)) + np.eye(3, 5, dtype=np.float32)[classes]
    design = np.column_stack([x, np.ones(600, np.float32)])
    found = logistic(design, np.eye(3, dtype=np.float32)[:, classes], np.ones(600))
    theirs = linear_model.LogisticRegression(C=1 / (4e-3 * 600)).fit(x, classes)
    np.testing.assert_allclose(softmax(found @ design.T).T, theirs.predict_proba(x), atol=0.005)


@pytest.mark.parametrize(
    ("shape", "steps"),
    [((1, 14, 40), (np.inf, 1, 1)), ((6, 9, 4), (2.5, 1, 1)), ((1, 1, 9), (np.inf, np.inf, 1))],
)
@pytest.mark.parametrize("masked", [False, True])
def test_the_votes_follow_their_equations(shape, steps, masked):
    rng = np.random.default_rng(0)
    u, image = rng.random((3, *shape), np.float32), rng.random((2, *shape), np.float32)
    inside, expected = rng.random(shape) < (0.8 if masked else 1), np.zeros_like(u)
    for place in np.ndindex(shape):
        near = place + voters(steps)
        near = near[np.all((near >= 0) & (near < shape), axis=1)].T
        if (near := near[:, inside[*near]]).size:
            squares = ((image[:, *near].T - image[:, *place]) ** 2).sum(axis=1)
            weights = (1 - squares / (0.7 * squares.mean())).clip(0) ** 2
            expected[:, *place] = u[:, *near] @ weights / (weights.sum() + 1e-3)
    box = tuple(slice(length // 4, length) for length in shape)
    found = votes(u, image, inside if masked else None, steps, box)
    np.testing.assert_allclose(found, expected[:, *box], atol=1e-3)
