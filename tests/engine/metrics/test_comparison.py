import dask.array as da
import numpy as np
import pytest
import zarr
from scipy.optimize import linear_sum_assignment
from sklearn import metrics

from napari_fcm.engine import disagreement, evaluate
from napari_fcm.engine.analysis.metrics import OBJECT_SCORES
from napari_fcm.engine.analysis.metrics.comparison import Comparison
from napari_fcm.engine.analysis.metrics.contingency import Contingency


def pair(n_truth, n_labels, wrong=0.3, shape=(400, 400), seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(n_truth, size=shape)
    labels = rng.permutation(max(n_truth, n_labels))[truth] % n_labels
    return np.where(rng.random(shape) < wrong, rng.integers(n_labels, size=shape), labels) + 1, truth + 1


@pytest.mark.parametrize(
    "sizes", [(4, 4, 0.3), (3, 6, 1), (7, 2, 0.5), (1, 1, 0), (1500, 1200, 1), (2000, 2000, 0.2)]
)
def test_agrees_with_scikit_learn(sizes):
    labels, truth = pair(*sizes)
    scores = evaluate(labels, truth)
    table = metrics.cluster.contingency_matrix(truth.ravel(), labels.ravel())
    assert scores["accuracy"] == table[linear_sum_assignment(table, maximize=True)].sum() / truth.size
    assert scores["ari"] == pytest.approx(
        metrics.adjusted_rand_score(truth.ravel(), labels.ravel()), abs=1e-12
    )
    assert scores["pri"] == pytest.approx(metrics.rand_score(truth.ravel(), labels.ravel()))
    confusion = scores["confusion"]
    assert np.array_equal(confusion.toarray() if sizes[0] > 1000 else confusion, table)
    renamed = np.zeros(labels.max() + 2, int)
    renamed[scores["matches"]] = scores["classes"]
    for name, score in (("dice", metrics.f1_score), ("jaccard", metrics.jaccard_score)):
        expected = score(truth.ravel(), renamed[labels].ravel(), labels=scores["classes"], average=None)
        assert np.allclose(scores[name], expected)
    assert np.array_equal(disagreement(labels, truth), renamed[labels] != truth)


def test_matching_is_optimal_on_small_random_tables():
    for seed in range(200):
        table = np.random.default_rng(seed).integers(0, 4, (4, 5)) ** 3
        rows, columns = np.nonzero(table)
        cells = Contingency.from_cells(rows, columns, table[rows, columns])
        matched = cells.best_matching()
        assert len(set(rows[matched])) == len(set(columns[matched])) == matched.sum()
        assert cells.count[matched].sum() == table[linear_sum_assignment(table, maximize=True)].sum()


@pytest.mark.parametrize(
    "convert",
    [
        lambda a: a.astype(np.uint8),
        lambda a: np.asfortranarray(a, ">f4"),
        lambda a: a.astype(np.uint64) * 2**55,
        lambda a: -a,
        lambda a: da.from_array(a, chunks=150),
        lambda a: zarr.array(a, chunks=(256, 256)),
    ],
)
def test_storage_changes_nothing(convert):
    labels, truth = pair(4, 4)
    mask = np.tri(400)
    expected = evaluate(labels[mask > 0], truth[mask > 0])
    scores = evaluate(convert(labels), convert(truth), mask=mask)
    assert (scores["accuracy"], scores["ari"]) == (expected["accuracy"], expected["ari"])
    wrong = np.asarray(disagreement(convert(labels), truth, mask=mask))
    assert np.array_equal(wrong, disagreement(labels, truth) * mask)


def test_huge_counts_do_not_overflow(monkeypatch):
    count = np.array([4, 1, 1, 4]) * 10**10
    table = Contingency.from_cells(np.array([1, 1, 2, 2]), np.array([1, 2, 1, 2]), count)
    monkeypatch.setattr(Contingency, "of", lambda *arrays: table)
    scores = Comparison(np.ones(1), np.ones(1)).scores()
    assert [scores[name] for name in ("accuracy", "ari", "pri")] == pytest.approx([0.8, 0.36, 0.68])


def test_millions_of_distinct_pairs():
    truth = np.arange(1_200_000).reshape(1000, -1) + 1
    scores = evaluate(truth[::-1], truth)
    assert scores["accuracy"] == 1 and scores["confusion"].nnz == truth.size


@pytest.mark.parametrize("ignore", [None, 0, 2])
def test_zero_is_a_label_like_any_other(ignore):
    rng = np.random.default_rng(0)
    for _ in range(60):
        labels, truth = (rng.choice(rng.permutation(4)[: rng.integers(1, 5)], 12) for _ in range(2))
        if not (kept := truth != ignore).any():
            continue
        scores = evaluate(labels, truth, ignore=ignore)
        table = metrics.cluster.contingency_matrix(truth[kept], labels[kept])
        right = table[linear_sum_assignment(table, maximize=True)].sum()
        assert (scores["accuracy"], scores["pixels"]) == (right / kept.sum(), kept.sum())
        assert scores["ari"] == pytest.approx(metrics.adjusted_rand_score(truth[kept], labels[kept]))
        assert disagreement(labels, truth, ignore=ignore).sum() == kept.sum() - right


def test_merging_the_background_into_a_class_is_wrong():
    truth = np.repeat([[0, 1, 2]], 300, axis=1)
    scores = evaluate(truth.clip(1), truth)
    assert (scores["accuracy"], round(scores["ari"], 2)) == (2 / 3, 0.57)
    assert evaluate(truth.clip(1), truth, ignore=0)["accuracy"] == 1


def row(text):
    return np.array([list(map(int, text))])


def test_objects_are_found_cut_joined_missed_and_invented():
    truth, labels = row("11102222033440550000"), row("77701122033330000990")
    scores = evaluate(labels, truth, objects=True)
    assert [scores[name] for name in OBJECT_SCORES] == [1 / 5, 1 / 5, 1 / 5, 1, 1]
    assert (scores["true_objects"], scores["found_objects"]) == (5, 5)
    empty = evaluate(0 * labels, truth, metrics=["object_precision", "object_f1"])
    assert np.isnan(empty["object_precision"]) and empty["object_f1"] == 0


def test_each_frame_has_its_own_objects():
    truth, labels = np.stack([row("110220"), row("110220")]), np.stack([row("110220"), row("220000")])
    scores = evaluate(da.from_array(labels, chunks=2), truth, objects=True, axes="TYX")
    assert [scores[name] for name in OBJECT_SCORES] == [1, 3 / 4, 6 / 7, 0, 0]


def test_many_labels_are_taken_for_objects():
    many = np.arange(100).reshape(10, 10)
    assert evaluate(many, many)["object_f1"] == 1
    assert "object_f1" not in evaluate(many, many, objects=False) | evaluate(many % 3, many % 3)


def test_a_mask_scores_exactly_its_pixels():
    labels, truth = np.array([[0, 0, 1, 2, 2, 2]]), np.array([[0, 0, 1, 1, 2, 2]])
    assert evaluate(labels, truth, mask=[[0, 1, 1, 1, 1, 1]])["accuracy"] == 4 / 5
    assert evaluate(labels.clip(1), truth, mask=np.ones(6))["pixels"] == 6
    series = evaluate(np.stack([labels] * 3), np.stack([truth] * 3), mask=truth > 1, axes="TYX")
    assert (series["accuracy"], series["pixels"]) == (1, 6)


def test_hiding_pixels_never_pays():
    labels, truth = pair(4, 4)
    honest = evaluate(labels, truth)
    wrong = disagreement(labels, truth) > 0
    hidden = evaluate(np.where(wrong, 0, labels), truth)
    assert hidden["accuracy"] == honest["accuracy"] and hidden["unlabelled"] == wrong.sum()
    assert hidden["pixels"] == truth.size


def test_several_references():
    labels, *references = (*pair(3, 3, shape=(60, 60)), pair(5, 5, shape=(60, 60), seed=1)[1])
    each = [evaluate(labels, reference, metrics="all") for reference in references]
    for truth in (references, np.stack(references)):
        scores = evaluate(labels, truth, metrics="all")
        for name in ("accuracy", "ari", "pri", "bde"):
            assert scores[name] == pytest.approx((each[0][name] + each[1][name]) / 2)
        assert np.array_equal(scores["dice"], each[0]["dice"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"truth": np.ones((3, 2))}, "truth has shape"),
        ({"truth": np.full((2, 3), 0.5)}, "truth must hold whole numbers"),
        ({"truth": np.full((2, 3), np.nan)}, "truth must hold whole numbers"),
        ({"ignore": 1}, "leaves nothing"),
        ({"mask": np.zeros((2, 3))}, "mask is empty"),
        ({"mask": np.ones((2, 2))}, "mask has shape"),
        ({"metrics": ["dise"]}, "Did you mean 'dice'"),
        ({"metrics": ["silhouette"]}, "needs image"),
        ({"truth": None}, "nothing to score"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        evaluate(np.ones((2, 3), int), **{"truth": np.ones((2, 3), int), **arguments})


def test_a_missing_score_says_how_to_get_it():
    with pytest.raises(KeyError, match=r"metrics=\['bde'\]"):
        evaluate([[1, 2]], [[1, 2]])["bde"]


def test_a_mask_is_not_scored_as_one_object():
    objects = np.array([[1, 0, 2, 0, 3]])
    for name, pair in {"truth": (objects, 255 * (objects > 0)), "labels": (objects > 0, objects)}.items():
        with pytest.raises(ValueError, match=f"{name} is a mask"):
            evaluate(*pair, objects=True)
    assert evaluate(objects, objects == 2, objects=True)["object_recall"] == 1
