import numpy as np
import pytest

from napari_fcm.engine import (
    Image,
    NoiseStudy,
    SegmentationWarning,
    add_noise,
    evaluate,
    noise_sweep,
    segment,
)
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
        ({"methods": {"mine": {"method": "fcm", "m": 0}}}, "m must be"),
        ({"levels": []}, "at least one noise level"),
        (
            {"noise": {"rician": [0, 0.1], "bias": [0, 0.1, 0.2]}, "levels": None},
            "rician has 2 and bias has 3",
        ),
        ({"noise": {"rician": [0, 0.1]}}, "holds the levels already"),
        ({"metrics": ["hd59"]}, "Did you mean 'hd95'"),
        ({"repeats": 0}, "repeats"),
        ({"mask": np.zeros(TRUTH.shape)}, "no pixel is left"),
        ({"truth": np.ones(TRUTH.shape), "n_clusters": None}, "has 1 label"),
        ({"truth": np.ones((3, 3))}, "truth has shape"),
    ],
)
def test_bad_input_is_refused_before_any_run(arguments, message):
    options = {"truth": TRUTH, "methods": ["fcm"], "levels": [0.1], "n_clusters": 4, **arguments}
    with pytest.raises(ValueError, match=message):
        noise_sweep(IMAGE, **options, progress=lambda fraction: pytest.fail("a run began"))


def test_settings_are_compared_on_the_same_mixed_noise_with_repeated_seeds():
    methods = {"fcm": {}, "again": {"method": "fcm"}, "smooth": {"method": "fcm_s1", "alpha": 5}}
    noise = {"salt_pepper": 0.05, "gaussian_var": [0.01, 0.03]}
    mask, options = TRUTH != 3, {"spacing": (2, 0.5), "repeats": 3, "rng": 7}
    results = NoiseStudy(IMAGE, TRUTH, methods, noise, mask=mask, **options).run()
    runs, summary = results.runs, results.summary
    assert set(runs["noise"]) == {"gaussian_var"} and set(runs["salt_pepper"]) == {0.05}
    assert runs["seed"][::3].tolist() == [7, 8, 9] * 2 and len(set(runs["accuracy"][::3])) == 6
    assert runs["accuracy"][::3].tolist() == runs["accuracy"][1::3].tolist()

    noisy = add_noise(IMAGE, gaussian_var=0.03, salt_pepper=0.05, rng=9)
    result = segment(noisy, 3, "fcm_s1", mask=mask, spacing=(2, 0.5), alpha=5)
    scores = evaluate(result, TRUTH, mask=mask, metrics="all")
    assert [runs[f"hd95_{k}"][-1] for k in (1, 2, 4)] == scores["hd95"].tolist()
    assert runs["sensitivity"][-1] == scores["sensitivity"].mean()
    assert runs["partition_entropy"][-1] == scores["partition_entropy"]

    assert summary["method"].tolist() == list(methods) * 2 and summary["runs"].tolist() == [3] * 6
    for row, (method, level) in enumerate(zip(summary["method"], summary["level"], strict=True)):
        values = runs["dice_2"][(runs["method"] == method) & (runs["level"] == level)]
        assert summary["dice_2_mean"][row] == pytest.approx(values.mean())
        assert summary["dice_2_sd"][row] == pytest.approx(values.std(ddof=1))
    first = add_noise(IMAGE, gaussian_var=0.03, salt_pepper=0.05, rng=7)
    assert len(results.examples) == 2 and np.array_equal(results.examples[1].noisy.data, first)


def test_kinds_rise_together_and_results_repeat():
    noise = {"rician": [0.02, 0.02, 0.1], "bias": np.array([0, 0.2, 0.4])}
    tables = [noise_sweep(IMAGE, TRUTH, "afwa_fcm", noise=noise, metrics="all") for _ in range(2)]
    assert tables[0]["rician"].tolist() == [0.02, 0.02, 0.1] and tables[0]["bias"].tolist() == [0, 0.2, 0.4]
    assert {"mae", "xie_beni", "bde", "jaccard_4"} < set(tables[0])
    for name in tables[0].keys() - {"seconds"}:
        np.testing.assert_array_equal(tables[0][name], tables[1][name])


def test_a_model_and_centres_bring_their_own_classes():
    model = segment(IMAGE, 4, "fcm").model
    methods = {"model": {"model": model, "axes": "XY"}, "fcm": {"centers": [10, 70, 140, 220]}}
    assert noise_sweep(IMAGE, TRUTH, methods, levels=[0], n_clusters=2)["accuracy"].tolist() == [1, 1]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_lost_class_and_a_single_seed_have_no_spread():
    summary = NoiseStudy(IMAGE, TRUTH, "fcm", {"rician": 0.01}, n_clusters=3, repeats=2).run().summary
    assert summary["hd95_mean"] == [np.inf] and np.isnan(summary["hd95_sd"][0])
    assert np.isnan(NoiseStudy(IMAGE, TRUTH, "fcm", {"rician": 0.01}, repeats=1).run().summary["dice_sd"][0])


def test_a_grey_picture_saved_as_rgb_gets_the_noise_of_a_grey_one():
    rgb = Image(np.stack([IMAGE] * 3, axis=-1), "YXS")
    grey, saved = (noise_sweep(image, TRUTH, "fcm", levels=[0.02])["accuracy"] for image in (IMAGE, rgb))
    assert grey == saved


def test_warnings_and_errors_name_the_method():
    with pytest.warns(SegmentationWarning, match="short, in 2 of 2 runs"):
        noise_sweep(IMAGE, TRUTH, {"short": {"method": "fcm", "max_iter": 1}}, levels=[0.02], repeats=2)
    with pytest.raises(ValueError, match="fcm, at gaussian_var 0: "):
        noise_sweep(IMAGE, TRUTH, "fcm", levels=[0.01, 0], n_clusters=6)
