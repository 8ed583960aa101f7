"""Objects from outlined examples."""

import json
import pickle
import warnings

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage, spatial

from napari_fcm import Canvas, Examples, Model, SegmentationWarning, fit, segment, split_objects
from napari_fcm.engine import evaluate
from napari_fcm.engine.analysis.objects import seams
from napari_fcm.engine.examples import fitting
from napari_fcm.engine.examples.candidates import Candidates
from napari_fcm.engine.examples.proposals import Maps


def packed(seed=0, shape=(128, 128), width=16, spacing=None, gaps=True):
    """Cells that differ from the background only by their walls and a little haze, and their truth."""
    rng = np.random.default_rng(seed)
    points = np.moveaxis(np.indices(shape), 0, -1) * (spacing or 1)
    extent = np.multiply(shape, spacing or 1)
    seeds = np.stack(np.meshgrid(*(np.arange(width / 2, n, width) for n in extent)), -1).reshape(
        -1, len(shape)
    )
    seeds = seeds[rng.random(len(seeds)) > 0.2 * gaps]
    seeds += rng.uniform(-0.2, 0.2, seeds.shape) * width
    distance, nearest = spatial.KDTree(seeds).query(points, 2)
    reach = width * (0.7 if gaps else 9)
    truth = (nearest[..., 0] + 1) * (distance[..., 0] < reach)
    to_wall = abs(np.minimum(np.diff(distance)[..., 0] / 2, reach - distance[..., 0]))
    return rng.normal(100 + 25 * (truth > 0) + 80 * np.exp(-(to_wall**2) / 2), 6), truth


def discs(seed=0, shape=(128, 128), radius=8):
    rng = np.random.default_rng(seed)
    seeds = np.stack(np.meshgrid(*(np.arange(14, n - 8, 25.0) for n in shape)), -1).reshape(-1, 2)
    distance, nearest = spatial.KDTree(seeds + rng.uniform(-3, 3, seeds.shape)).query(
        np.moveaxis(np.indices(shape), 0, -1)
    )
    truth = (nearest + 1) * (distance < radius)
    return rng.normal(100 + 100 * ndimage.gaussian_filter(1.0 * (truth > 0), 1), 8), truth


def branched(seed=0):
    """Cell bodies, each with three thin processes that end in a swelling."""
    rng, truth = np.random.default_rng(seed), np.zeros((200, 200), int)
    points = np.moveaxis(np.indices(truth.shape), 0, -1)
    for number, place in enumerate(np.ndindex(3, 3), 1):
        offsets = points - (np.multiply(place, 66) + 33)
        cell = np.linalg.norm(offsets, axis=-1) < 9
        for angle in rng.uniform(0, 6) + np.array([0, 2.1, 4.2]):
            along, across = np.moveaxis(
                offsets @ [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]], -1, 0
            )
            cell |= ((along > 0) & (along < 24) & (abs(across) < 1.3)) | (np.hypot(along - 24, across) < 5)
        truth[cell] = number
    return rng.normal(100 + 100 * ndimage.gaussian_filter(1.0 * (truth > 0), 0.7), 6), truth


def boxed(truth, box=np.s_[..., 20:90, 20:90]):
    marked = np.full(truth.shape, -1)
    marked[box] = truth[box]
    return marked


def f1(objects, truth):
    return evaluate(np.asarray(objects), truth, metrics="object_f1")["object_f1"]


@pytest.fixture(scope="module")
def model():
    image, truth = packed()
    return fit(image, objects=boxed(truth))


def test_one_box_parts_packed_cells_in_another_image(model):
    image, truth = packed(1)
    result = segment(3 * image + 50, model=model)
    assert f1(result.objects, truth) > 0.9
    assert f1(split_objects(segment(image, 2).labels == 2, image), truth) < 0.3
    assert result.objects.dtype == np.int32
    assert np.unique(result.objects).tolist() == list(range(result.objects.max() + 1))
    assert np.array_equal(result.labels, 1 + (result.objects > 0))
    assert result.names == ("background", "object")
    assert np.allclose(result.memberships.sum(axis=0), 1, atol=1e-5)
    assert result.centers.shape == (2,)


def test_other_results_have_no_objects():
    assert segment(discs()[0], 2).objects is None


def test_examples_need_no_background():
    image, truth = packed(gaps=False)
    other, expected = packed(1, gaps=False)
    objects = segment(other, model=fit(image, objects=boxed(truth))).objects
    assert f1(objects, expected) > 0.9
    assert np.mean(objects > 0) > 0.99


def test_processes_stay_on_their_cells():
    (image, truth), (other, expected) = branched(), branched(1)
    objects = segment(other, model=fit(image, objects=boxed(truth, np.s_[:133, :]))).objects
    assert split_objects(expected > 0).max() > 9
    assert objects.max() == 9
    assert np.mean(objects[expected > 0] > 0) > 0.95


def test_objects_that_the_box_cuts_teach_no_size():
    image, truth = discs()
    cut, whole = (fit(image, objects=boxed(truth, box)) for box in (np.s_[14:90, 14:90], np.s_[27:77, 27:77]))
    assert np.allclose(cut.traits.middle[:3], whole.traits.middle[:3], atol=0.05)
    other, expected = discs(1)
    assert f1(segment(other, model=cut).objects, expected) == 1


@pytest.mark.parametrize("seed", range(3))
def test_one_example_is_no_worse_than_none(seed):
    (image, truth), (other, expected) = discs(seed), discs(seed + 1, radius=6 + 2 * seed)
    model = fit(image, objects=boxed(truth, np.s_[:27, :27]))
    assert f1(segment(other, model=model).objects, expected) == 1


def test_an_empty_image_has_no_objects():
    image, truth = discs()
    model = fit(image, objects=boxed(truth))
    for empty in np.random.default_rng(0).normal(100, 8, image.shape), np.full(image.shape, 100.0):
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            assert not segment(empty, model=model).objects.any()


def test_strokes_add_background_that_the_box_lacks():
    def with_debris(seed):
        image, truth = discs(seed)
        debris = (truth > 0) & (truth % 5 == 0)
        return np.stack([image, np.random.default_rng(seed).normal(100 + 100 * debris, 8)], -1), truth, debris

    image, truth, debris = with_debris(0)
    model = fit(
        image, objects=np.where(debris, -1, boxed(truth, np.s_[:77, :])), strokes=1 * debris, axes="YXC"
    )
    assert np.array_equal(model.strokes[0].to_array(), debris)
    other, expected, debris = with_debris(1)
    assert f1(segment(other, model=model, axes="YXC").objects, expected * ~debris) == 1


def test_a_model_keeps_its_examples_and_its_results_when_saved(model):
    image, truth = packed()
    for copy in Model.from_dict(json.loads(json.dumps(model.to_dict()))), pickle.loads(pickle.dumps(model)):
        assert np.array_equal(copy.examples[0].to_array(), boxed(truth))
        assert np.array_equal(segment(image, model=copy).objects, segment(image, model=model).objects)
    assert fit([Canvas(image)], objects=model.examples).to_dict() == model.to_dict()


@pytest.mark.parametrize("key", ["traits", "pixels", "examples", "network"])
@pytest.mark.parametrize("value", [None, {}, [1], {"method": "examples"}])
def test_a_damaged_model_is_refused(model, key, value):
    with pytest.raises(ValueError, match="damaged"):
        Model.from_dict(model.to_dict() | {key: value})


def test_nothing_outside_the_mask_counts(model):
    image, truth = packed(1)
    mask = np.ones(image.shape, bool)
    mask[:, 90:] = False
    result = segment(image, mask=mask, model=model)
    assert not result.objects[~mask].any() and not result.labels[~mask].any()
    assert np.array_equal(segment(np.where(mask, image, np.nan), model=model).objects, result.objects)
    assert f1(result.objects, truth * mask) > 0.85


def test_a_series_is_taught_in_one_frame_and_numbered_through():
    images, truths = map(np.stack, zip(packed(0), packed(1), packed(2), strict=True))
    model = fit(
        np.moveaxis(images, 0, -1),
        objects=np.moveaxis(boxed(truths, np.s_[1, 20:90, 20:90]), 0, -1),
        axes="YXT",
    )
    images[1] = np.nan
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        objects = segment(images, axes="TYX", model=model).objects
    assert min(f1(objects[t], truths[t]) for t in (0, 2)) > 0.9
    assert not objects[1].any()
    assert objects[2][objects[2] > 0].min() == objects[0].max() + 1


@pytest.mark.parametrize("box", [np.s_[2:22, 8:56, 8:56], np.s_[4::8]], ids=["box", "planes"])
def test_a_volume_is_taught_from_a_box_or_from_planes(box):
    (image, truth), (other, expected) = (packed(seed, (24, 64, 64), spacing=(2, 1, 1)) for seed in (0, 1))
    model = fit(image, objects=boxed(truth, box), spacing=(2, 1, 1))
    objects = segment(other, model=model, spacing=(2, 1, 1)).objects
    assert f1(objects, expected) > 0.85
    assert f1(segment(other, model=model).objects, objects) > 0.95


def test_a_model_follows_the_pixel_size():
    image, truth = packed()
    model = fit(image, objects=boxed(truth), spacing=(0.5, 0.5))
    other, expected = packed(1, (256, 256), spacing=(0.5, 0.5))
    assert f1(segment(other, model=model, spacing=(0.25, 0.25)).objects, expected) > 0.9


def test_a_lazy_image_gives_the_same_objects_without_seams(model, monkeypatch):
    image, truth = packed(1, (256, 256))
    whole = segment(image, model=model).objects
    monkeypatch.setattr(seams, "WHOLE_PIXELS", 2**14)
    monkeypatch.setattr(seams, "TILE_PIXELS", (2**14, 2**14))
    monkeypatch.setattr(seams, "MARGINS", (40, 40))
    result = segment(da.from_array(image, chunks=100), model=model)
    assert isinstance(result.objects, da.Array)
    assert f1(result.objects, whole) > 0.98
    assert np.array_equal(np.asarray(result.labels), 1 + (np.asarray(result.objects) > 0))
    lazily = fit(da.from_array(image, chunks=100), objects=da.from_array(boxed(truth), chunks=100))
    assert f1(segment(image, model=lazily).objects, truth) > 0.9


def test_examples_may_lie_far_apart_in_a_large_image(monkeypatch):
    monkeypatch.setattr(fitting, "_WINDOW", 2**12)
    image, truth = packed(0, (128, 512))
    marked = np.maximum(boxed(truth), boxed(truth, np.s_[40:100, 400:460]))
    model = fit(image, objects=marked, mask=np.ones(image.shape, bool))
    assert f1(segment(image, model=model).objects, truth) > 0.9


def test_objects_that_were_left_as_background_are_reported():
    image, truth = discs()
    with pytest.warns(SegmentationWarning, match="every object in the marked regions is outlined"):
        fit(image, objects=np.where(np.isin(truth, [7, 14]), truth, 0))


@pytest.mark.parametrize("shape", [(1, 30, 40), (6, 12, 14), (1, 1, 50)])
def test_candidates_are_the_objects_of_the_ways(shape):
    rng, steps = np.random.default_rng(0), np.array([2.0, 1.0, 1.5])
    ways = [ndimage.label(ndimage.gaussian_filter(rng.normal(size=shape), 1) > 0.1)[0] for _ in range(3)]
    inside = rng.random(shape, np.float32)
    candidates = Candidates.of([*ways, ways[0]], shape)
    measures = candidates.measure(Maps(inside, inside, inside, inside, inside > -1), steps)
    assert np.array_equal(candidates.ways[:, 0], candidates.ways[:, -1])
    long = np.array(shape) > 1
    for number, proposed in enumerate(candidates.ways):
        own, way = candidates.labels(np.array([number])) > 0, ways[proposed.argmax()]
        assert np.array_equal(own, way == way[own][0])
        assert measures["inside"][number] == pytest.approx(inside[own].mean())
        faces = [np.count_nonzero(np.diff(own, axis=a, prepend=0, append=0)) / steps[a] for a in range(3)]
        expected = max(2, long.sum()) * own.sum() / (faces @ long)
        assert measures["thickness"][number] == pytest.approx(np.log(expected))


def test_sensitivity_grows_the_objects(model):
    image = packed(1)[0]
    sizes = [segment(image, model=model, sensitivity=s).memberships[1].sum() for s in (-0.5, 0, 0.5)]
    assert sizes[0] < sizes[1] < sizes[2]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda marked: {"objects": marked[1:]}, "shape of objects"),
        (lambda marked: {"objects": marked - 1}, "not -2"),
        (lambda marked: {"objects": marked + 0.5}, "objects must"),
        (lambda marked: {"objects": marked.astype(np.uint16)}, "unsigned"),
        (lambda marked: {"objects": marked.clip(max=0)}, "no object"),
        (lambda marked: {"objects": np.full_like(marked, -1)}, "no object"),
        (lambda marked: {"objects": np.full_like(marked, -1), "strokes": 1 + (marked > 0)}, "no object"),
        (lambda marked: {"objects": np.where(marked > 0, marked, -1)}, "mark the background"),
        (lambda marked: {"objects": marked, "mask": marked < 0}, "outside the mask"),
        (lambda marked: {"objects": marked, "strokes": 4 * (marked < 0)}, "not 4"),
        (lambda marked: {"objects": marked, "n_clusters": 2}, "n_clusters"),
        (lambda marked: {"objects": marked, "method": "fcm"}, "method"),
    ],
)
def test_bad_examples_are_refused(change, words):
    image, truth = discs()
    with pytest.raises(ValueError, match=words):
        fit(image, **change(boxed(truth)))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64, np.uint64, np.float32])
def test_examples_keep_their_numbers(dtype):
    marked = np.random.default_rng(0).integers(-(np.dtype(dtype).kind != "u"), 128, (3, 9, 11)).astype(dtype)
    assert np.array_equal(Examples.from_dict(Examples.of(marked).to_dict()).to_array(), marked)
