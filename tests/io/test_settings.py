import json
from pathlib import Path

import numpy as np
import pytest

from napari_fcm.engine import METHODS, segment
from napari_fcm.io import (
    Settings,
    documents,
    load_model,
    load_settings,
    read_settings,
    save_settings,
    write_settings,
)
from napari_fcm.io.settings import check_settings

# Stored settings must open in every later release: never edit this file.
VERSION_1 = Path(__file__).parent / "data" / "settings-v1.json"


def halves():
    truth = np.ones((4, 16, 16), np.uint8)
    truth[..., 8:] = 2
    return truth * 100 + np.random.default_rng(0).normal(-50, 5, truth.shape), truth


def test_version_1_still_opens_and_runs():
    settings = load_settings(VERSION_1)
    assert (settings["method"], settings["m"], settings["spacing"]) == ("fndfcm_p", 1.8, [4, 0.5, 0.5])
    image, truth = halves()
    np.testing.assert_array_equal(segment(image, **settings).labels, truth)


def test_saved_parameters_repeat_the_run(tmp_path):
    image, _ = halves()
    first = segment(image, 2, "fcm", m=1.7, spacing=np.array([3, 1, 1]), centers=np.array([40, 160]))
    save_settings(tmp_path / "s.json", first.parameters)
    np.testing.assert_array_equal(segment(image, **load_settings(tmp_path / "s.json")).centers, first.centers)


@pytest.mark.parametrize("method", METHODS)
def test_every_methods_defaults_survive(tmp_path, method):
    settings = check_settings({"method": method})
    save_settings(tmp_path / "s.json", settings)
    assert load_settings(tmp_path / "s.json") == settings


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "s.json").write_text(VERSION_1.read_text().replace("300", "300.0"), encoding, newline="\r\n")
    assert load_settings(tmp_path / "s.json") == load_settings(VERSION_1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 4', "upgrade"),
        ('"version": 1', '"version": "1"', "must be the number"),
        ("napari-fcm-settings", "other", "not a settings file"),
        ('"m": 1.8', '"m": 1,8', "line 14"),
        ('"m": 1.8', '"m": "1.8"', "m must be a number"),
        ('"m": 1.8', '"m": 1.8, "m": 2', "twice"),
        ('"max_iter"', '"maxiter"', "Did you mean 'max_iter'"),
        ('"ZYX"', '"ZYX."', "axes must be letters"),
        ("[4.0,", "[NaN,", "spacing must be positive"),
        ('"version": 1', '"version": 1, "m": 3', "must be inside"),
        ("[4.0, 0.5, 0.5]", '"4, 0.5, 0.5"', "spacing must be a list"),
    ],
)
def test_faults_are_named(tmp_path, old, new, message):
    (tmp_path / "s.json").write_text(VERSION_1.read_text().replace(old, new))
    with pytest.raises(ValueError, match=f"s.json.*{message}"):
        load_settings(tmp_path / "s.json")


def test_a_failed_save_keeps_the_earlier_file(tmp_path):
    save_settings(tmp_path / "s.json", {"m": 3})
    with pytest.raises(TypeError, match="cannot be saved"):
        save_settings(tmp_path / "s.json", {"m": object()})
    assert json.loads((tmp_path / "s.json").read_text())["parameters"] == {"m": 3}
    assert [path.name for path in tmp_path.iterdir()] == ["s.json"]


def test_what_could_not_be_opened_is_not_saved(tmp_path):
    image, truth = halves()
    for message, parameters in {
        "Did you mean 'max_iter'": {"maxiter": 3},
        "save result.model with save_model": segment(image[0], strokes=truth[0]).parameters,
    }.items():
        with pytest.raises((TypeError, ValueError), match=message):
            save_settings(tmp_path / "s.json", parameters)
    assert not list(tmp_path.iterdir())


def test_version_1_of_auto_says_what_it_lost():
    path = VERSION_1.with_name("settings-v1-auto.json")
    settings = read_settings(path)
    assert all(word in settings.notes[0] for word in ("valleys=3", "spread_power", "field_degree"))
    assert settings.checked().parameters == check_settings({"n_clusters": 2})
    image, truth = halves()
    with pytest.warns(UserWarning, match="valleys"):
        np.testing.assert_array_equal(segment(image, **load_settings(path)).labels, truth)


def test_a_whole_job_survives(tmp_path):
    objects, measurements = {"classes": [2, 3], "min_size": 9}, {"ring": 4, "spot_channel": "1"}
    settings = Settings({"n_clusters": 3}, ("α",), ("α", "β"), None, objects, measurements, masked=True)
    write_settings(tmp_path / "s.json", settings)
    assert read_settings(tmp_path / "s.json") == settings
    write_settings(tmp_path / "s.json", Settings(objects={}))
    assert load_settings(tmp_path / "s.json")["n_clusters"] == 2


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"channels": "DAPI"}, "channels must be a list"),
        ({"channels": [-1]}, "channels must be a list"),
        ({"channel_names": ["a", "a"]}, "twice"),
        ({"objects": True}, "objects must hold names"),
        ({"objects": {"minsize": 3}}, "Did you mean 'min_size'"),
        ({"objects": {"classes": 2}}, "classes must be a list"),
        ({"measurements": {"ring": -1}}, "ring must be"),
        ({"masked": "no"}, "masked must be"),
    ],
)
def test_faults_in_the_other_sections_are_named(tmp_path, section, message):
    (tmp_path / "s.json").write_text(json.dumps(Settings().document() | section))
    with pytest.raises(ValueError, match=message):
        read_settings(tmp_path / "s.json")


@pytest.mark.parametrize("load", [read_settings, load_model])
def test_deep_and_huge_files_are_refused(tmp_path, load):
    start = '{"format": "napari-fcm-settings", "version": 2, "parameters": {"centers": '
    for depth in 31, 900, 10**5:
        (tmp_path / "a.json").write_text(start + "[" * depth + "]" * depth + "}}")
        with pytest.raises(ValueError, match=r"a\.json: .* more than 32 levels"):
            load(tmp_path / "a.json")
    with (tmp_path / "a.json").open("wb") as file:
        file.truncate(documents.MAX_BYTES + 1)
    with pytest.raises(ValueError, match="limit of 256 MiB"):
        load(tmp_path / "a.json")


def test_an_error_quotes_little_of_a_long_value(tmp_path):
    document = {"format": "napari-fcm-settings", "version": 2, "parameters": {"centers": ["x"] * 10**5}}
    (tmp_path / "a.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match="centers must be a list of numbers") as caught:
        read_settings(tmp_path / "a.json")
    assert len(str(caught.value)) < 1000
