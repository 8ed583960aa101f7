import numpy as np
import pytest
from skimage.filters import threshold_multiotsu

from napari_fcm import engine
from napari_fcm.engine.analysis.metrics import METRICS, TITLES


def scores(widget):
    table = widget.scores.columns
    return dict(zip(table["score"], table["value"], strict=True))


@pytest.mark.parametrize("with_reference", [True, False])
def test_methods_side_by_side(user, steps, with_reference):
    image, truth = steps()
    image = engine.add_noise(image, salt_pepper=0.1, rng=0)
    reference = user.viewer.add_labels(truth)
    user.viewer.add_image(image, name="a")
    compare = user.open("Compare methods")
    compare.inputs.classes.value, compare.methods.value = 2, ["fcm", "fcm_s2"]
    compare.reference.value = reference if with_reference else None
    user.run(compare)
    user.run(compare)
    table = compare.table.columns
    assert table["method"].tolist() == ["fcm", "fcm_s2"] and (table["seconds"] > 0).all()
    assert ("accuracy" in table) == with_reference
    for row, method in enumerate(table["method"]):
        result = engine.segment(image, 2, method)
        np.testing.assert_array_equal(user.viewer.layers[f"a {method}"].data, result.labels)
        assert table["iterations"][row] == result.n_iter
        assert table["Xie–Beni"][row] == pytest.approx(engine.evaluate(result, image=image)["xie_beni"])
        if with_reference:
            assert table["accuracy"][row] == np.mean(result.labels == truth)
    layers = user.viewer.layers
    tiles = [[layers[k] for k in group] for _, group in user.viewer.canvas.grid.iter_viewboxes(layers)]
    for method in table["method"]:
        ((under, outlines),) = (
            sorted(t, key=user.viewer.layers.index) for t in tiles if user.viewer.layers[f"a {method}"] in t
        )
        assert under.data is image and outlines.contour == 1 and outlines.name_overlay.visible
    if with_reference:
        view, dice = compare.table.view, list(table).index("mean Dice")
        assert view.columnViewportPosition(dice) + view.columnWidth(dice) < view.viewport().width()
    assert user.viewer.canvas.grid.enabled and compare.inputs.image.choices == (user.viewer.layers["a"],)
    compare.side_by_side.value = False
    assert not user.viewer.canvas.grid.enabled and len(user.viewer.layers) == 4


@pytest.mark.parametrize("classes", [2, 3])
def test_otsu_is_the_baseline(user, steps, classes):
    image, truth = steps(classes=classes)
    reference = user.viewer.add_labels(np.stack([truth] * 2))
    user.viewer.add_image(np.stack([image, image / 3]), name="a", axis_labels=tuple("tyx"))
    compare = user.open("Compare methods")
    assert "otsu" in compare.methods.value
    compare.inputs.classes.value, compare.methods.value, compare.reference.value = (
        classes,
        ["otsu"],
        reference,
    )
    user.run(compare)
    expected = 1 + np.digitize(image, threshold_multiotsu(image, classes), right=True)
    assert np.mean(user.viewer.layers["a otsu"].data == expected) > 0.995
    assert compare.table.columns["mean Dice"][0] > 0.99


def test_any_two_label_layers(user, steps):
    _, truth = steps()
    other = (10 - 3 * truth).astype(np.uint8)  # The same classes under other numbers...
    other[:2, :3] = 4  # ...but for six pixels.
    reference = user.viewer.add_labels(truth, scale=(2, 3))
    labels = user.viewer.add_labels(other, scale=(2, 3))
    evaluate = user.open("Evaluate")
    user.run(evaluate, error="choose a reference")
    evaluate.reference.value = reference
    user.run(evaluate)
    assert scores(evaluate)["accuracy"] == 1 - 6 / truth.size
    confusion = evaluate.confusion.columns
    assert (confusion["as 4"].tolist(), confusion["as 7"].tolist()) == ([6, 960], [954, 0])
    layer = user.viewer.layers[-1]
    assert layer.data.sum() == layer.data[:2, :3].sum() == 6
    user.assert_on(layer, labels)


def test_thousands_of_objects(user):
    objects = np.arange(1, 10_001, dtype=np.uint16).reshape(100, 100)
    reference = user.viewer.add_labels(objects)
    user.viewer.add_labels(objects[::-1].copy())
    evaluate = user.open("Evaluate")
    evaluate.reference.value = reference
    user.run(evaluate)
    assert scores(evaluate)["object F1"] == 1 and not evaluate.confusion.visible


def test_objects_are_scored_as_objects_and_their_disagreement_stands_out(user, discs):
    user.viewer.add_image(discs()[0])
    user.segment()
    _, objects = user.split()
    truth = objects.data.copy()
    truth[:32, :32] = 0
    evaluate = user.open("Evaluate")
    evaluate.reference.value, evaluate.inputs.labels.value = user.viewer.add_labels(truth), objects
    user.run(evaluate)
    assert (scores(evaluate)["object precision"], scores(evaluate)["object recall"]) == (11 / 12, 1)
    picture = user.viewer.screenshot(flash=False)[..., :3].max(axis=-1)
    layer = user.viewer.layers[-1]
    assert layer.data.sum() == layer.data[:32, :32].sum() > 0
    # Whatever their colours, the other eleven objects are less than half as bright.
    assert 0 < np.sum(picture > 128) < 0.15 * np.sum(picture > 25)


def test_noise_then_segment_then_every_metric(user, steps):
    clean, truth = steps()
    references = [user.viewer.add_labels(labels) for labels in (truth, np.roll(truth, 2, 1))]
    source = user.viewer.add_image(clean, name="a")
    noise = user.open("Add noise")
    user.run(noise, error="every strength is 0")
    noise.parameters.fill({"gaussian_var": 0.02, "salt_pepper": 0.05, "seed": 3})
    user.run(noise)
    noisy = user.viewer.layers["a noisy"]
    np.testing.assert_array_equal(
        noisy.data, engine.add_noise(clean, gaussian_var=0.02, salt_pepper=0.05, rng=3)
    )
    user.assert_on(noisy, source)
    segment = user.open("Find", "fcm_s2")
    segment.inputs.classes.value = 2
    user.run(segment)
    evaluate = user.open("Evaluate")
    evaluate.reference.value, evaluate.more_references.value = references[0], references[1:]
    user.run(evaluate)
    truths = [layer.data for layer in references]
    expected = engine.evaluate(
        engine.segment(noisy.data, 2, "fcm_s2"), truths, image=noisy.data, clean=clean, metrics="all"
    )
    assert set(TITLES) >= set(METRICS) - {"confusion"}
    assert list(scores(evaluate).values()) == pytest.approx(
        [np.mean(expected[name]) for name in TITLES if name in METRICS]
    )


def test_noise_keeps_rgba(user):
    image = np.full((20, 20, 4), 128, np.uint8)
    user.viewer.add_image(image, rgb=True)
    noise = user.open("Add noise")
    noise.parameters.fill({"gaussian_var": 0.02})
    user.run(noise)
    layer = user.viewer.layers[-1]
    assert layer.rgb and layer.data[..., :3].std() > 20 and (layer.data[..., 3] == 128).all()


def test_the_clean_image_is_taken_in_the_channel_that_was_segmented(user, steps):
    clean = np.stack([steps()[0] / 2, steps(seed=1)[0]])
    user.viewer.add_image(clean, axis_labels=tuple("cyx"))
    (noise := user.open("Add noise")).parameters.fill({"gaussian_var": 0.002})
    user.run(noise)
    noisy = user.viewer.layers[-1].data[1]
    user.segment(channel=1)
    user.run(evaluate := user.open("Evaluate"))
    expected = engine.evaluate(engine.segment(noisy, 2), image=noisy, clean=clean[1])
    assert scores(evaluate)["MAE"] == pytest.approx(expected["mae"])
