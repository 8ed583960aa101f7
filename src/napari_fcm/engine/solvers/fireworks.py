"""The adaptive fireworks search. A firework is one set of centres, scored by the FCM objective."""

import numpy as np

from .._compute.progress import report
from .base import Stopping
from .loop import next_centers, settle
from .points import Points

FIREWORKS, SPARKS, GAUSSIAN_SPARKS = 5, 50, 5
_GENERATIONS, _PATIENCE = 40, 4
_SAME = 0.01  # Centres closer than this share of the range are one solution.
_EPSILON = 1e-12


def search(cells: Points, default: np.ndarray, stopping: Stopping) -> np.ndarray | None:
    """Centres with a lower objective on `cells` than FCM reaches from `default`, if there are any."""
    rest = Stopping(300, 1e-4)
    settled = settle(cells, default, rest)
    found = settle(cells, explode(cells, settled.centers, stopping.tol), rest)
    apart = np.abs(found.centers[:, None] - settled.centers).max(axis=2)
    differs = max(apart.min(axis=0).max(), apart.min(axis=1).max()) > _SAME
    return found.centers if differs and found.objective < settled.objective else None


def explode(cells: Points, first: np.ndarray, tol: float) -> np.ndarray:
    """The best (c, C) centres found from a population of `first` and random others. The seed is fixed."""
    rng = np.random.default_rng(0)
    low, high = cells.values.min(axis=1), cells.values.max(axis=1)
    span = radius = float((high - low).max())

    def score(individuals: np.ndarray) -> np.ndarray:
        return np.array([cells.step(centers)[:, -1].sum() for centers in individuals])

    picks = rng.choice(
        len(cells.weights), (FIREWORKS - 1, len(first)), p=_shares(cells.weights.astype(float))
    )
    fireworks = np.concatenate([first[None], cells.values.T[picks]])
    record, idle = np.inf, 0
    for _ in range(_GENERATIONS):
        report()
        fireworks = np.array([next_centers(cells.step(centers), centers) for centers in fireworks])
        scores = score(fireworks)
        counts, radii = spark_plan(scores, span)
        radii[scores.argmin()] = radius
        parents = np.repeat(np.arange(FIREWORKS), counts)
        shape = (len(parents), *first.shape)
        # A spark moves about half of its parent's coordinates.
        sparks = fireworks[parents] + radii[parents, None, None] * rng.uniform(-1, 1, shape) * (
            rng.random(shape) < 0.5
        )
        mutants = fireworks[rng.integers(FIREWORKS, size=GAUSSIAN_SPARKS)]
        mutants = mutants * np.where(
            rng.random(mutants.shape) < 0.5, rng.normal(1, 1, (GAUSSIAN_SPARKS, 1, 1)), 1
        )
        born = np.concatenate([sparks, mutants])
        born = np.where((born < low) | (born > high), rng.uniform(low, high, born.shape), born)
        everyone, all_scores = np.concatenate([fireworks, born]), np.concatenate([scores, score(born)])
        best = int(all_scores.argmin())
        worse = born[: len(parents)][all_scores[FIREWORKS : FIREWORKS + len(parents)] > scores[parents]]
        radius = next_radius(radius, everyone[best], worse)
        others = rng.choice(np.delete(np.arange(len(everyone)), best), FIREWORKS - 1, replace=False)
        fireworks = everyone[[best, *others]]
        idle = idle + 1 if all_scores[best] > record * (1 - max(tol, 1e-4)) else 0
        record = min(record, all_scores[best])
        if idle == _PATIENCE:
            break
    return fireworks[0]


def spark_plan(scores: np.ndarray, span: float) -> tuple[np.ndarray, np.ndarray]:
    """Each firework's number of sparks and their radius: a better one gets more, and nearer."""
    counts = np.clip(np.rint(SPARKS * _shares(scores.max() - scores)), 0.04 * SPARKS, 0.8 * SPARKS).astype(
        int
    )
    return counts, span * _shares(scores - scores.min())


def next_radius(radius: float, best: np.ndarray, worse_sparks: np.ndarray) -> float:
    """The best firework's radius, drawn towards 1.3 times the distance to the nearest spark that failed."""
    gaps = np.abs(worse_sparks - best).max(axis=(1, 2), initial=0)
    return (radius + 1.3 * float(gaps.min())) / 2 if len(gaps) else radius


def _shares(values: np.ndarray) -> np.ndarray:
    return (values + _EPSILON) / (values + _EPSILON).sum()
