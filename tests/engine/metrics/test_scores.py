import numpy as np
import pytest

from napari_fcm.engine import disagreement, evaluate, segment
from napari_fcm.engine.analysis.metrics import METRICS
from napari_fcm.engine.samples import SAMPLES


@pytest.mark.parametrize("name", ["brain", "colour", "bleaching"])
def test_a_segmentation_supplies_its_own_details(name):
    sample = SAMPLES[name]()
    geometry = {"axes": sample.axes, "spacing": sample.spacing}
    result = segment(sample.image, sample.n_clusters, "fcm", mask=sample.mask, **geometry)
    shared = {"image": sample.image, "clean": SAMPLES[name](noisy=False).image, "metrics": "all"}
    scores = evaluate(result, sample.truth, **shared)
    expected = evaluate(
        result.labels,
        sample.truth,
        memberships=result.memberships,
        centers=result.centers,
        **geometry,
        **shared,
    )
    for metric in METRICS:
        assert np.isfinite(scores[metric]).all() and np.array_equal(scores[metric], expected[metric])
    assert scores["accuracy"] == np.mean(result.labels == sample.truth)
    assert np.array_equal(disagreement(result, sample.truth), result.labels != sample.truth)


def test_a_blank_frame_does_not_spoil_the_series():
    frame = SAMPLES["phantom"]().image[:96, :96]
    series = np.stack([frame, 0 * frame])
    with pytest.warns(UserWarning):
        result = segment(series, 3, "fcm", axes="TYX")
    scores, alone = evaluate(result, image=series), evaluate(segment(frame, 3, "fcm"), image=frame)
    for name in ("xie_beni", "calinski_harabasz", "davies_bouldin"):
        assert scores[name] == pytest.approx(alone[name])


def test_alpha_is_not_scored():
    rgb = SAMPLES["colour"]().image[:64, :64]
    rgba = np.dstack([rgb, np.full((64, 64), 255, np.uint8)])
    plain, with_alpha = (evaluate(segment(image, 3, "fcm"), image=image) for image in (rgb, rgba))
    assert with_alpha == pytest.approx(plain) and "xie_beni" in plain
