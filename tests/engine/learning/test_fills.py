"""Strokes and their models on images with a solid fill around the subject."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest

from napari_fcm.engine import Canvas, fit, segment
from napari_fcm.engine.samples import SAMPLES
from napari_fcm.io import load_model, save_model


@pytest.fixture
def padded(scenes):
    """The image, its truth and its strokes."""
    image, truth = scenes.cells(0, (96, 96))
    return tuple(np.pad(each, 30) for each in (image.astype(np.uint16) + 200, truth, scenes.paint(truth)))


def check(labels, truth):
    np.testing.assert_array_equal(np.asarray(labels) == 0, truth == 0)
    assert np.mean((np.asarray(labels) == truth)[truth > 0]) > 0.98


def test_an_unpainted_fill_is_outside(padded):
    image, truth, strokes = padded
    strokes[28:31, 35] = 1  # It strays over the rim.
    result = segment(image, strokes=strokes)
    check(result.labels, truth)
    np.testing.assert_array_equal(result.labels, segment(image, mask=truth, strokes=strokes).labels)
    np.testing.assert_array_equal(Canvas(image).preview(result.model)[0], result.labels)


def test_a_correction_does_not_give_the_fill_a_class(padded):
    image, truth, strokes = padded
    check(segment(image, 2, strokes=strokes * (strokes == 2)).labels, truth)


@pytest.mark.parametrize("wrap", [np.asarray, lambda array: da.from_array(array, chunks=64)])
def test_a_model_is_not_misled_by_a_fill_that_it_never_saw(padded, wrap, tmp_path):
    image, truth, strokes = padded
    for model in (
        fit(image, strokes=strokes, masks=truth),
        fit(image[30:-30, 30:-30], strokes=strokes[30:-30, 30:-30]),
    ):
        save_model(tmp_path / "model.json", model)
        check(segment(wrap(image), model=load_model(tmp_path / "model.json")).labels, truth)
    assert segment(image, model=replace(model, described={})).labels.all()  # As earlier releases saved it.


def test_a_fill_that_is_painted_or_labelled_is_a_class(padded):
    image, truth, strokes = padded
    assert segment(image, 3, "fcm", strokes=3 * (strokes == 2)).labels[0, 0] == 1
    painted = strokes.copy()
    painted[5::16] += np.uint8(9) * (truth[5::16] == 0)
    model = fit([image, image], strokes=[strokes, painted])
    assert np.mean(segment(image, model=model).labels == np.where(truth, truth, 9)) > 0.98


def test_a_fill_stands_for_the_class_that_the_subject_lacks(scenes):
    image, truth = scenes.cells(0)
    model = fit(image - 90, strokes=scenes.paint(truth))
    lone = np.pad(np.random.default_rng(0).normal(110, 10, (60, 60)), 30)
    assert np.mean(segment(lone, model=model).labels == 1 + (lone > 0)) > 0.98


def test_unaided_models_take_no_scale_from_a_fill():
    brain = SAMPLES["brain"]()
    image, truth = brain.image[20] + 3000.0, brain.truth[20]
    wide, narrow = np.pad(image * (truth > 0), 80), image * (truth > 0)
    models = fit([wide, 2 * narrow], 3), segment(wide, 3).model, fit([image, image], 3, masks=[truth, truth])
    for model in models:
        for result in segment(narrow, model=model), segment(image, mask=truth, model=model):
            check(result.labels, truth)
        check(segment(0.3 * wide, model=model).labels, np.pad(truth, 80))


def test_an_unaided_model_keeps_a_fill_that_is_the_class_which_the_subjects_lack():
    lone = np.pad(np.random.default_rng(0).normal(110, 10, (2, 60, 60)), [(0, 0), (30, 30), (30, 30)])
    for model in fit(list(lone), 2), segment(lone[0], 2).model:
        assert np.mean(segment(lone[1], model=model).labels == 1 + (lone[1] > 0)) > 0.98
