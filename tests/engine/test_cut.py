"""The cut that is proposed between negative and positive objects."""

import numpy as np
import pytest

from napari_fcm.engine import propose_cut

NEGATIVES = {
    "normal": lambda random, n: random.normal(100, 10, n),
    "skewed": lambda random, n: random.lognormal(4, 0.6, n),
    "with a camera's offset": lambda random, n: 500 + random.lognormal(3, 0.5, n),
    "less the background": lambda random, n: random.gamma(4, 3, n) - 10,
    "with long tails": lambda random, n: 100 + 5 * random.standard_t(5, n),
    "counts": lambda random, n: random.poisson(3, n),
}


@pytest.mark.parametrize("kind", NEGATIVES)
@pytest.mark.parametrize(("count", "share"), [(20_000, 0.01), (1000, 0.02), (60, 0.5), (1000, 0.9)])
def test_positives_are_found_however_rare(kind, count, share):
    random = np.random.default_rng(0)
    low, high = np.quantile(NEGATIVES[kind](random, 10_000), [0.001, 0.999])
    positives = round(count * share)
    bright = np.round(low + 4 * (high - low) * random.lognormal(0, 0.3, positives))
    values = np.append(NEGATIVES[kind](random, count - positives), bright)
    wrong = (values > propose_cut(values)) != (np.arange(count) >= count - positives)
    assert wrong.sum() <= max(
        0.05 * min(positives, count - positives), 2
    )  # A long tail has a few far values.


@pytest.mark.parametrize("kind", NEGATIVES)
@pytest.mark.parametrize("count", [200, 3000, 100_000])
def test_one_population_has_no_cut(kind, count):
    assert propose_cut(NEGATIVES[kind](np.random.default_rng(1), count)) is None


@pytest.mark.parametrize("values", [[], [1, 1000], [7] * 50, [np.nan] * 50])
def test_too_few_values_have_no_cut(values):
    assert propose_cut(values) is None


def test_debris_is_not_taken_for_the_negatives():
    random = np.random.default_rng(2)
    values = np.concatenate([random.normal(c, 3, n) for c, n in [(20, 40), (100, 930), (180, 30)]])
    assert np.sum(values > propose_cut(values)) == 30
    assert propose_cut(values[10:970]) is None and propose_cut(values[39:970]) is None


def test_the_cut_is_a_short_number_in_the_gap_in_any_order_and_unit():
    random = np.random.default_rng(3)
    values = np.append(random.normal(10, 0.5, 300), random.uniform(30, 60, 20))
    cut = propose_cut(values)
    assert cut in range(15, 27) and cut == propose_cut([np.nan, *random.permutation(values), np.inf])
    assert propose_cut(values * 1e-9) == pytest.approx(cut * 1e-9)
    assert propose_cut([0] * 90 + [5] * 10) in (1, 2, 3, 4)
