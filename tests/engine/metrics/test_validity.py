import dask.array as da
import numpy as np
import pytest
from sklearn import metrics

from napari_fcm.engine import evaluate, membership_curves

PEERS = {
    "calinski_harabasz": metrics.calinski_harabasz_score,
    "davies_bouldin": metrics.davies_bouldin_score,
    "silhouette": metrics.silhouette_score,
}


def scene(shape=(30, 40), channels=(), classes=3):
    rng = np.random.default_rng(0)
    labels = rng.integers(1, classes + 1, shape)
    return labels, (30 * labels.T + rng.normal(0, 12, (*shape, *channels)).T).T


@pytest.mark.parametrize(("channels", "classes"), [((), 3), ((3,), 3), ((), 500), ((3,), 500)])
@pytest.mark.parametrize(
    "convert", [np.asarray, lambda a: (a + 33000).astype(">u2"), lambda a: da.from_array(a, 25)]
)
def test_agrees_with_scikit_learn(channels, classes, convert):
    labels, image = scene(channels=channels, classes=classes)
    image = convert(image)
    scores = evaluate(labels, image=image, metrics="all")
    for name, peer in PEERS.items():
        points = np.asarray(image, float).reshape(labels.size, -1)
        assert scores[name] == pytest.approx(peer(points - points.mean(), labels.ravel()), rel=1e-5)


def test_only_labelled_finite_pixels_in_the_mask_count():
    labels, image = scene()
    expected = evaluate(labels[9:], image=image[9:], metrics="all")
    mask = np.ones(labels.shape, bool)
    labels[:3], image[3:6], mask[6:9] = 0, np.nan, False
    for scale in (1, 1e-20, 1e20):
        assert evaluate(labels, image=image * scale, mask=mask, metrics="all") == pytest.approx(expected)


def test_a_binary_image_has_two_classes():
    labels, image = scene(classes=2)
    assert evaluate(labels == 2, image=image, metrics="all") == evaluate(labels, image=image, metrics="all")


def test_sampled_silhouette_is_close_and_repeatable():
    labels, image = scene((400, 400))
    labels[:2, :2], image[:2, :2] = 4, 60
    exact = evaluate(labels, image=image, metrics="silhouette")["silhouette"]
    rgb = np.stack([image] * 3, axis=-1)
    first, second = (evaluate(labels, image=rgb, metrics="silhouette")["silhouette"] for _ in range(2))
    assert first == second == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize("channels", [(), (3,)])
def test_fuzzy_indices_and_mae_follow_their_formulas(channels):
    labels, image = scene(channels=channels)
    x = image.reshape(labels.size, -1)
    v = np.array([x[labels.ravel() == k].mean(axis=0) for k in (1, 2, 3)])
    u = membership_curves(x, v)
    separation = min(np.sum((v[k] - v[k - 1]) ** 2) for k in range(3))
    for centers in (v.squeeze(), None):
        scores = evaluate(
            labels, image=image, memberships=u.reshape(3, 30, 40), centers=centers, clean=image / 2
        )
        assert scores["partition_coefficient"] == pytest.approx(np.sum(u**2) / len(x))
        assert scores["xie_beni"] == pytest.approx(
            np.sum(u**2 * ((x - v[:, None]) ** 2).sum(2)) / len(x) / separation
        )
        assert scores["mae"] == pytest.approx(np.abs(x / 2 - v[labels.ravel() - 1]).mean())


@pytest.mark.filterwarnings("error")
def test_a_series_is_scored_frame_by_frame():
    labels, image = scene()
    series = (
        np.stack([labels, labels, labels * 0 + 1, labels * 0]),
        np.stack([image, image / 5, image * 0, image]),
    )
    scores = evaluate(series[0], image=series[1], axes="TYX", metrics="all")
    assert scores == pytest.approx(evaluate(labels, image=image, metrics="all"))
    centers = np.array([[1, 2, 3], [10, 20, 30]])
    assert evaluate(series[0][:2], clean=np.stack([labels, 10 * labels]), centers=centers, axes="TYX") == {
        "mae": 0
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"image": np.ones((5, 5))}, "labels have shape"),
        ({"memberships": np.ones((30, 40, 3))}, "memberships have shape"),
        ({"clean": np.ones((30, 40)), "centers": [1, 2]}, "none for label 3"),
        ({"clean": np.ones((30, 40)), "centers": np.ones((3, 2))}, "centers have shape"),
        ({"image": np.ones((30, 40)), "memberships": np.ones((2, 30, 40))}, "too few"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        evaluate(scene()[0], **arguments)
