import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from napari_fcm.engine import fit, segment
from napari_fcm.io import load_model, save_model

IMAGE = np.random.default_rng(0).normal(np.repeat([100, 200], 24), 10, (48, 48))
PAINTED = np.zeros((48, 48), np.uint8)
PAINTED[5:40, 8:10], PAINTED[5:40, 40] = 3, 9


@pytest.fixture(scope="module", params=["strokes", "auto", "flicm"])
def model(request):
    options = (
        {"strokes": [PAINTED, None]}
        if request.param == "strokes"
        else {"n_clusters": 2, "method": request.param}
    )
    return fit(
        [IMAGE] * 2, names=['gap "é"', "細胞"], sources=["a.tif", "b.tif"], spacing=(0.5, 0.5), **options
    )


def test_a_saved_model_is_the_same_model(model, tmp_path):
    save_model(tmp_path / "model.json", model)
    loaded = load_model(tmp_path / "model.json")
    assert loaded.to_dict() == model.to_dict() and loaded.names == ('gap "é"', "細胞")
    np.testing.assert_array_equal(
        segment(IMAGE, model=loaded).memberships, segment(IMAGE, model=model).memberships
    )
    if model.method == "strokes":
        np.testing.assert_array_equal(loaded.strokes[0].to_array(), PAINTED)
        assert (
            fit([IMAGE] * 2, strokes=loaded.strokes, names=loaded.names, spacing=(0.5, 0.5)).to_dict()
            == model.to_dict()
        )


def test_a_stored_version_1_file_keeps_its_meaning():
    """Other features or equations would silently change what users have saved, and need a new version."""
    result = segment(IMAGE, model=load_model(Path(__file__).with_name("model_version_1.json")))
    assert np.mean(result.labels == np.repeat([3, 9], 24)) > 0.98
    np.testing.assert_allclose(
        np.log(result.memberships[0, 20, 21:27]), [-0.001, -0.003, -0.054, -3.398, -5.424, -6.373], atol=0.01
    )


def test_a_version_1_model_labels_its_own_images_as_release_0_2_did(tmp_path):
    distances = np.hypot(*np.indices((48, 48)) - 24)
    noise = np.random.default_rng(0).normal(0, 30, (2, 48, 48))
    first, second = (
        100 * (1 + (distances < radius)) + own for radius, own in zip((16, 9), noise, strict=True)
    )
    opened = load_model(Path(__file__).with_name("model_version_1_two_exposures.json"))
    save_model(tmp_path / "again.json", opened)
    for model in opened, load_model(tmp_path / "again.json"):
        for image, area, logs in [
            (first, 791, [0, -0.004, -7.249, -6.55]),
            (5 * second + 300, 249, [0, 0, -0.057, -6.527]),
        ]:
            result = segment(image, model=model)
            assert np.sum(result.labels == 2) == area
            np.testing.assert_allclose(np.log(result.memberships[0, 24, [4, 8, 15, 24]]), logs, atol=0.01)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_model_saved_again_by_an_editor(model, tmp_path, encoding):
    (tmp_path / "model.json").write_text(json.dumps(model.to_dict(), ensure_ascii=False), encoding)
    assert load_model(tmp_path / "model.json").names == model.names


def test_other_files_are_refused(model, tmp_path):
    text = json.dumps(model.to_dict())
    for content, message in [
        (pickle.dumps(model), "not valid JSON"),
        (text[:-50].encode(), "not valid JSON"),
        (b"", "not valid JSON"),
        (b"[" * 100_000, "more than 32 levels"),
        (b'{"version": 1}', "not a napari-fcm model"),
        (json.dumps(model.to_dict() | {"version": 3}).encode(), "format version 3.*upgrade"),
    ]:
        (tmp_path / "model.json").write_bytes(content)
        with pytest.raises(ValueError, match=f"model.json.*{message}"):
            load_model(tmp_path / "model.json")


def test_damage_to_any_entry_is_refused_or_harmless(model, tmp_path):
    def places(node):
        for key, value in node.items() if isinstance(node, dict) else enumerate(node[:1]):
            yield node, key
            if isinstance(value, dict | list):
                yield from places(value)

    document, refused = model.to_dict(), 0
    for node, key in list(places(document)):
        before = node[key]
        for value in (None, "x", [], {}, [[1], [1, 2]], float("nan"), -1, 10**400):
            node[key] = value
            try:
                result = segment(IMAGE, model=type(model).from_dict(document))
            except ValueError as error:
                assert "model" in str(error), (key, value)
                refused += 1
            else:
                assert np.isfinite(result.memberships).all(), (key, value)
        node[key] = before
    assert refused > 200
