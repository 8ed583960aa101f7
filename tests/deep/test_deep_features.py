import json
import pickle
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from click.testing import CliRunner

from napari_fcm import engine, fit, io, segment
from napari_fcm.cli import main
from napari_fcm.engine.deep.tiles import Tiles


def accuracy(image, truth, model, **described):
    return np.mean(segment(image, model=model, **described).labels == truth)


def test_the_network_gives_the_features_of_the_reference_implementation():
    from napari_fcm.engine.deep.network import describe

    y, x = np.mgrid[:112, :168]
    picture = np.stack([np.sin(x / 7) * np.cos(y / 11), np.sin((x + y) / 5), (x - y) / 100])
    # From `Dinov2Model` of transformers: hidden states 4, 8 and 12, each normalised.
    expected = [0.69, 0.13, -0.62, -0.87, -0.42, 0.33, 0.75, 0.76, -0.26, 0.39, 0.07, -0.32]
    found = describe(picture[None].astype(np.float32), (8, 12))
    assert found.shape == (8, 12, 1152)
    np.testing.assert_allclose(found[2, 9, ::96], expected, atol=0.08)  # Enough for bfloat16.


def test_deep_features_tell_what_the_classic_ones_cannot(model, stripes):
    image, truth = stripes.draw(1)
    assert model.deep.blend > 0.5 and not model.warnings
    assert accuracy(image, truth, model) > 0.9
    assert accuracy(3 * image + 1000, truth, model) > 0.9
    assert accuracy(image, truth, replace(model, deep=None)) < 0.7


def test_the_strokes_keep_the_classic_features_for_thin_things(stripes):
    rng = np.random.default_rng(0)
    truth = (1 + (rng.random((2, 224, 224)) < 0.3)).astype(np.uint8)
    image = rng.normal(100.0 * truth, 10)
    model = fit(image[0], strokes=stripes.paint(truth[0]), features="deep")
    assert model.deep.blend < 0.5
    assert accuracy(image[1], truth[1], model) > 0.99


def test_classes_that_no_feature_tells_apart_are_reported(stripes):
    noise = np.random.default_rng(0).normal(100, 10, (224, 224))
    y, x = np.indices(noise.shape)
    with pytest.warns(engine.SegmentationWarning, match="cannot be told apart"):
        fit(noise, strokes=stripes.paint(1 + (y // 32 + x // 40) % 2), features="deep")


def test_an_empty_well_stays_empty(stripes):
    _, truth = stripes.draw(0)
    full, empty = np.random.default_rng(0).normal([100.0 * truth, 100 + 0 * truth], 5)
    model = fit(full, strokes=stripes.paint(truth), features="deep")
    assert (segment(empty, model=model).labels == 1).all()


@pytest.mark.parametrize("channels", [2, 3, 5])
def test_every_channel_is_seen(stripes, channels):
    def draw(seed):
        image, truth = stripes.draw(seed)
        noise = np.random.default_rng(seed).normal(100, 10, (channels - 1, *image.shape))
        return np.concatenate([noise, [image]]), truth

    image, truth = draw(0)
    model = fit(image, strokes=stripes.paint(truth), axes="CYX", features="deep")
    assert accuracy(*draw(1), engine.Model.from_dict(model.to_dict()), axes="CYX") > 0.85


@pytest.mark.parametrize("axes", ["ZYX", "TYX"])
def test_a_stack_is_seen_plane_by_plane_and_a_fit_reads_only_painted_planes(stripes, axes, runs):
    image, truth = stripes.draw(2, (4, 224, 224))
    painted = stripes.paint(truth) * (np.arange(4) == 1)[:, None, None]
    model = fit(image, strokes=painted, axes=axes, features="deep")
    assert len(runs) == 1
    assert accuracy(image, truth, model, axes=axes) > 0.9


def test_what_lies_outside_the_mask_has_no_influence(model, stripes, runs):
    image, truth = stripes.draw(1, (224, 640))
    mask = np.broadcast_to(np.arange(640) < 130, image.shape)
    masked = segment(image, mask=mask, model=model)
    assert len(runs) == 1
    assert np.mean(masked.labels[mask] == truth[mask]) > 0.85 and not masked.labels[~mask].any()
    for other in np.where(mask, image, 1e9), np.where(mask, image, np.nan):
        np.testing.assert_allclose(
            segment(other, mask=mask, model=model).memberships, masked.memberships, atol=0.02
        )


def test_the_network_sees_the_same_physical_size_at_any_spacing(stripes, runs):
    image, truth = stripes.draw(3)
    model = fit(image, strokes=stripes.paint(truth), spacing=(1, 1), features="deep")
    finer, truth = (np.kron(each, np.ones((2, 3))) for each in stripes.draw(1))
    runs.clear()
    assert accuracy(finer, truth, model, spacing=(1 / 2, 1 / 3)) > 0.85
    assert runs == [(16, 16)]


@pytest.mark.parametrize("shape", [(5, 300), (20, 9)])
def test_an_image_may_be_smaller_than_a_patch(model, stripes, shape):
    memberships = segment(stripes.draw(1, shape)[0], model=model).memberships
    np.testing.assert_allclose(memberships.sum(axis=0), np.ones(shape), rtol=1e-5)


def test_blocks_and_previews_have_the_memberships_of_the_whole(model, stripes, monkeypatch):
    monkeypatch.setattr("napari_fcm.engine._run.lazy.blocking._BLOCK_BYTES", (2**20, 2**21))
    image, _ = stripes.draw(1, (300, 900))
    canvas = engine.Canvas(image)
    part = canvas.preview(model, np.s_[100:250, 190:500])[1]
    whole = segment(image, model=model).memberships
    np.testing.assert_allclose(part, whole[:, 100:250, 190:500], atol=1e-3)
    lazy = segment(da.from_array(image, 150), model=model).memberships
    assert lazy.npartitions > 2
    np.testing.assert_allclose(pickle.loads(pickle.dumps(lazy)).compute(), whole, atol=1e-3)


def test_tiles_join_without_a_seam_and_agree_with_the_features_of_points(monkeypatch):
    def describe(pictures, patches):
        """Each tile has another constant, so that any seam is as sharp as it can be."""
        return np.full((*patches, 1152), pictures.mean(), np.float32)

    monkeypatch.setattr("napari_fcm.engine.deep.network.describe", describe)
    ramp = np.broadcast_to(np.linspace(0.1, 1, 700, dtype=np.float32), (1, 1, 300, 700))
    tiles, box = Tiles((1, 300, 700), (np.inf, 1, 1), (0.0,)), np.s_[0:1, 0:300, 0:700]

    def read(part):
        return ramp[:, *part], None

    out = np.zeros(ramp.shape, np.float32)
    tiles.add(tiles.weighted(np.eye(1, 1152), box, read), box, out)
    assert abs(np.diff(out)).max() < np.ptp(out) / 50 and np.ptp(out, axis=2).max() < 1e-5
    points = np.random.default_rng(0).integers(0, [[1], [300], [700]], (3, 200))
    np.testing.assert_allclose(tiles.at(points, read)[:, 0], out[0, *points], rtol=1e-5)


def test_a_canvas_runs_the_network_once_for_each_tile(stripes, runs):
    image, truth = stripes.draw(4, (224, 400))
    canvas, painted = engine.Canvas(image), stripes.paint(truth)
    for rows in 150, 224:
        model = fit(canvas, strokes=painted * (np.arange(224) < rows)[:, None], features="deep")
        labels = canvas.preview(model)[0]
    np.testing.assert_array_equal(segment(image, model=model).labels, labels)
    assert len(runs) == 2


def test_one_stroke_keeps_a_good_start_and_many_replace_a_bad_one(stripes):
    image, truth = stripes.draw(0)
    painted, one = stripes.paint(truth), np.zeros_like(truth)
    one[10:12, :24] = truth[10:12, :24]
    assert (
        accuracy(
            image + 300.0 * truth,
            truth,
            fit(image + 300.0 * truth, strokes=one, start=truth, features="deep"),
        )
        > 0.95
    )
    start = 1 + (image > 500)
    assert accuracy(image, truth, fit(image, strokes=painted, start=start, features="deep")) > 0.85


def test_a_model_file_names_the_network_and_gives_the_same_labels(model, stripes, tmp_path):
    io.save_model(path := tmp_path / "model.json", model)
    stored = json.loads(path.read_text(encoding="utf-8"))
    assert stored["version"] > 1  # Release 0.2 must refuse it, and not apply its classic half.
    assert (stored["deep"]["network"], len(stored["deep"]["revision"])) == ("facebook/dinov2-small", 40)
    image, _ = stripes.draw(1)
    np.testing.assert_array_equal(*(segment(image, model=m).labels for m in (model, io.load_model(path))))


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("revision", "0" * 40, "from revision 0000000 of facebook/dinov2-small"),
        ("coefficients", [[1.0], [2.0]], "'coefficients' has shape"),
        ("blend", 2.0, "out of range"),
    ],
)
def test_a_changed_model_is_refused(model, key, value, cause):
    stored = model.to_dict()
    stored["deep"][key] = value
    with pytest.raises(ValueError, match=cause):
        engine.Model.from_dict(stored)


def test_the_command_fits_and_a_batch_applies(stripes, tmp_path, monkeypatch):
    def run(line):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        return result.exit_code, result.output

    monkeypatch.chdir(tmp_path)
    (image, truth), (other, other_truth) = stripes.draw(0), stripes.draw(1)
    for name, array in [("a", image), ("b", other), ("painted", stripes.paint(truth))]:
        io.write_image(f"{name}.tif", array)
    assert run("fit a.tif --strokes painted.tif --features deep --out model.json")[0] == 0
    assert run("segment a.tif b.tif --model model.json --out out")[0] == 0
    assert np.mean(io.read_image("out/b_labels.tif").data == other_truth) > 0.9
    monkeypatch.setenv("NAPARI_FCM_WEIGHTS", "empty")
    status, said = run("segment a.tif b.tif --model model.json --out again")
    assert status == 1 and said.count("run `napari-fcm weights`") == 1
    assert not (tmp_path / "again").exists() and not (tmp_path / "empty").exists()
