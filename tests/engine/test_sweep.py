import numpy as np
import pytest

from napari_fcm.engine import add_noise, evaluate, noise_sweep, segment
from napari_fcm.engine.samples import phantom

IMAGE, TRUTH = (array[::2, ::2] for array in phantom(noisy=False)[:2])


def test_each_row_can_be_reproduced():
    seen = []
    table = noise_sweep(
        IMAGE,
        TRUTH,
        {"fcm": {}, "fcm_s2": {"m": 1.8}},
        noise="salt_pepper",
        levels=[0, 0.2],
        n_clusters=4,
        progress=seen.append,
    )
    assert table["method"].tolist() == ["fcm", "fcm_s2"] * 2 and table["level"].tolist() == [0, 0, 0.2, 0.2]
    assert table["accuracy"][0] == 1 and table["accuracy"][2] < table["accuracy"][3]
    result = segment(add_noise(IMAGE, salt_pepper=0.2, rng=0), 4, "fcm_s2", m=1.8)
    assert table["ari"][3] == evaluate(result.labels, TRUTH)["ari"]
    assert seen == sorted(seen) and seen[-1] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"methods": ["fcm", "flcm"]}, "flcm"),
        ({"methods": []}, "at least one"),
        ({"noise": "gaussian"}, "Did you mean 'gaussian_var'"),
        ({"levels": [0.1, -1]}, "gaussian_var"),
        ({"truth": np.ones((3, 3))}, "truth has shape"),
    ],
)
def test_bad_input_is_refused_before_any_run(arguments, message):
    options = {"truth": TRUTH, "methods": ["fcm"], "levels": [0.1], "n_clusters": 4, **arguments}
    with pytest.raises(ValueError, match=message):
        noise_sweep(IMAGE, **options, progress=lambda fraction: pytest.fail("a run began"))
