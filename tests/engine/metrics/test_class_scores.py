"""HD95, sensitivity and partition entropy, against plain transcriptions and cases worked by hand."""

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage, stats
from sklearn.metrics import recall_score

from napari_fcm.engine import evaluate, segment


def plain_hd95(found, true, spacing):
    one, other = (region & ~ndimage.binary_erosion(region) for region in (found, true))
    return max(
        np.percentile(ndimage.distance_transform_edt(~target, spacing)[source], 95)
        for source, target in ((one, other), (other, one))
    )


def blobs(shape, seed):
    """A reference with the classes 0, 1 and 2, and a damaged copy in which they are 5, 3 and 9."""
    random = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(random.normal(size=shape), 2)
    cuts = np.quantile(field, [0.3, 0.7])
    damaged = np.digitize(field + random.normal(0, 0.3 * field.std(), shape), cuts)
    return np.array([5, 3, 9])[damaged], np.digitize(field, cuts)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("shape", "spacing"), [((50, 60), (0.5, 2)), ((12, 30, 26), (3, 1, 0.7))])
@pytest.mark.parametrize("masked", [False, True])
def test_hd95_and_sensitivity_follow_their_definitions(shape, spacing, masked, seed):
    labels, truth = blobs(shape, seed)
    inside = blobs(shape, 99)[1] > 0 if masked else np.ones(shape, bool)
    options = {"mask": inside if masked else None, "spacing": spacing, "metrics": ["hd95", "sensitivity"]}
    scores = evaluate(labels, truth, **options)
    expected = [
        plain_hd95((labels == label) & inside, (truth == k) & inside, spacing)
        for k, label in enumerate([5, 3, 9])
    ]
    assert scores["hd95"] == pytest.approx(expected)
    matched = (labels == 3) + 2 * (labels == 9)
    assert scores["sensitivity"] == pytest.approx(recall_score(truth[inside], matched[inside], average=None))
    lazy = evaluate(da.from_array(labels.astype(float), 16), truth, **options)
    assert lazy["hd95"] == pytest.approx(expected)


def test_hd95_is_in_the_unit_of_the_spacing_and_passes_over_a_stray_pixel():
    truth, labels = np.zeros((2, 100, 100), bool)
    truth[20:60, 20:60] = labels[23:63, 20:60] = True
    labels[99, 99] = True
    scores = evaluate(labels, truth, spacing=(0.5, 7), metrics=["hd95", "sensitivity"])
    assert scores["hd95"][1] == 1.5 and scores["sensitivity"][1] == 37 / 40
    as_volume = evaluate(labels[None], truth[None], axes="ZYX", spacing=(9, 0.5, 7), metrics="hd95")
    assert as_volume["hd95"][1] == 1.5
    assert evaluate(truth, truth, metrics="hd95")["hd95"].tolist() == [0, 0]


def test_hd95_is_the_larger_direction_and_not_the_pooled_percentile():
    """A false speck is 7% of the result's surface, but under 5% of both surfaces together."""
    truth = np.zeros((60, 100), bool)
    truth[10:50, 10:50] = True
    labels = truth.copy()
    labels[10:22, 79] = True
    assert evaluate(labels, truth, metrics="hd95")["hd95"][1] == 30


def test_a_class_that_is_not_found_is_infinitely_far():
    scores = evaluate(np.ones((4, 4)), np.eye(4), metrics=["hd95", "sensitivity"])
    assert scores["hd95"][1] == np.inf and scores["sensitivity"].tolist() == [1, 0]
    assert "hd95" not in evaluate(np.ones((4, 4)), np.eye(4))


def test_hd95_of_a_series_is_the_mean_over_the_frames_that_have_the_class():
    truth, labels = np.zeros((2, 3, 40, 40), np.uint8)
    truth[:2, 10:30, 10:30] = labels[0, 12:32, 10:30] = labels[1, 14:34, 10:30] = 1
    assert evaluate(labels, truth, axes="TYX", metrics="hd95")["hd95"][1] == 3


def test_ignored_pixels_count_as_outside_the_mask():
    labels, truth = blobs((40, 40), 0)
    one, other = (evaluate(labels, truth, metrics="hd95", **how) for how in ({"ignore": 0}, {"mask": truth}))
    assert len(one["hd95"]) == 2 and one["hd95"].tolist() == other["hd95"].tolist()


def test_partition_entropy_runs_from_0_to_the_logarithm_of_the_classes():
    labels = np.arange(12).reshape(3, 4) % 3 + 1
    crisp = np.stack([labels == k for k in (1, 2, 3)]).astype(float)
    assert evaluate(labels, memberships=crisp)["partition_entropy"] == 0
    assert evaluate(labels, memberships=crisp * 0 + 1 / 3)["partition_entropy"] == pytest.approx(np.log(3))


def test_partition_entropy_is_the_mean_entropy_inside_the_mask():
    image, mask = np.random.default_rng(0).random((30, 40)), blobs((30, 40), 0)[1] > 0
    result = segment(image, 3, "fcm", mask=mask)
    u = result.memberships[:, mask].astype(float)
    entropy = evaluate(result)["partition_entropy"]
    assert entropy == pytest.approx(-(u * np.log(u)).sum() / mask.sum())
    assert entropy == pytest.approx(stats.entropy(u).mean(), rel=1e-5)
