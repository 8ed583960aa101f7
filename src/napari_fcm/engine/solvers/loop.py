"""The one loop that owns convergence. Solvers supply a step."""

import math
from collections.abc import Callable

import numpy as np

from .._compute.progress import report
from .base import Fit, Stopping

# Centres (c, C) -> the sums (c, C + 2) of `Points.step`, per pixel.
Step = Callable[[np.ndarray], np.ndarray]


def next_centers(sums: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """V(z). A class that no pixel belongs to keeps its centre."""
    total = sums[:, -2:-1]
    return np.divide(sums[:, :-2], total, out=centers.copy(), where=total > 1e-35)


def iterate(step: Step, centers: np.ndarray, stopping: Stopping) -> Fit:
    """Alternate the two updates until the centres rest."""
    objective, first_move = math.nan, 0.0
    for n_iter in range(1, stopping.max_iter + 1):
        sums = step(centers)
        updated = next_centers(sums, centers)
        move = float(np.abs(updated - centers).max())
        centers, objective = updated, float(sums[:, -1].sum())
        if move <= stopping.tol:
            return Fit(centers, n_iter, True, objective)
        first_move = max(first_move, move)
        floor = max(stopping.tol, 1e-300)
        report(
            max(n_iter / stopping.max_iter, math.log(first_move / move) / math.log(2 * first_move / floor))
        )
    return Fit(centers, stopping.max_iter, stopping.max_iter == 0, objective)


def iterate_with_proxy(step: Step, proxy: Step, centers: np.ndarray, stopping: Stopping) -> Fit:
    """Reach the fixed point of a costly `step` in a few calls, by iterating on a cheap likeness.

    Each call of `step` measures how far the proxy's sums are off. The proxy, corrected by that amount, is
    then iterated to rest, and ends where `step` would. If that stops helping, plain iteration takes over.
    """
    if stopping.max_iter <= 3:  # Too few to save any: take exactly the updates that were asked for.
        return iterate(step, centers, stopping)
    n_iter, last_move, error = 0, math.inf, np.zeros(())
    while n_iter < stopping.max_iter - 1:
        budget = Stopping(stopping.max_iter - 1 - n_iter, stopping.tol)
        rough = iterate(lambda v, error=error: proxy(v) + error, centers, budget)  # type: ignore[misc]
        sums = step(rough.centers)
        n_iter += rough.n_iter + 1
        updated = next_centers(sums, rough.centers)
        move = float(np.abs(updated - rough.centers).max())
        if move <= stopping.tol or n_iter >= stopping.max_iter:
            return Fit(updated, n_iter, move <= stopping.tol, float(sums[:, -1].sum()))
        if move > last_move:
            break
        centers, last_move, error = updated, move, sums - proxy(rough.centers)
    rest = iterate(step, centers, Stopping(stopping.max_iter - n_iter, stopping.tol))
    return Fit(rest.centers, n_iter + rest.n_iter, rest.converged, rest.objective)
