"""The one loop that owns convergence. Solvers supply a step."""

import math
from collections.abc import Callable

import numpy as np

from .._compute.fastmath import f32
from .._compute.jit import kernel
from .._compute.progress import report
from .base import Fit, Stopping
from .distances import Metric
from .points import Points, visit_blocks
from .updates import Goal

# Centres (c, C) -> the sums (c, C + 2) of `Points.step`, per pixel.
Step = Callable[[np.ndarray], np.ndarray]
# Centres, and the most updates to make -> how many were made, the last move, and the objective.
# The centres are moved in place.
Advance = Callable[[np.ndarray, int], tuple[int, float, float]]

_UNWATCHED = 2**22  # Distances that are worked out between two chances to cancel.


def next_centers(sums: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """V(z). A class that no pixel belongs to keeps its centre."""
    centers = np.array(centers, float, order="C")
    _move(np.ascontiguousarray(sums, float), centers)
    return centers


def iterate(step: Step, centers: np.ndarray, stopping: Stopping) -> Fit:
    """Alternate the two updates until the centres rest."""
    return _until_rest(lambda v, _: (1, *_move(np.ascontiguousarray(step(v), float), v)), centers, stopping)


def settle(cells: Points, centers: np.ndarray, stopping: Stopping, error: np.ndarray | None = None) -> Fit:
    """``iterate(cells.step, ...)`` for a histogram, whose steps cost less than a call from Python does.

    Any `error` is added to each step's sums.
    """
    error = np.zeros((len(centers), len(cells.values) + 2)) if error is None else error
    rounds = max(_UNWATCHED // (len(centers) * cells.values.size), 1)
    fixed = cells.blocks, cells.values, cells.metric, cells.offset, cells.goal(fitting=True), error
    return _until_rest(
        lambda v, most: _advance(*fixed, cells.total_weight, v, min(most, rounds), float(stopping.tol)),
        centers,
        stopping,
    )


def _until_rest(advance: Advance, centers: np.ndarray, stopping: Stopping) -> Fit:
    centers, n_iter, objective, first_move = np.array(centers, float, order="C"), 0, math.nan, 0.0
    while n_iter < stopping.max_iter:
        made, move, objective = advance(centers, stopping.max_iter - n_iter)
        n_iter += made
        if move <= stopping.tol:
            return Fit(centers, n_iter, True, objective)
        first_move = max(first_move, move)
        floor = max(stopping.tol, 1e-300)
        report(
            max(n_iter / stopping.max_iter, math.log(first_move / move) / math.log(2 * first_move / floor))
        )
    return Fit(centers, stopping.max_iter, stopping.max_iter == 0, objective)


def iterate_with_proxy(step: Step, proxy: Points, centers: np.ndarray, stopping: Stopping) -> Fit:
    """Reach the fixed point of a costly `step` in a few calls, by iterating on a histogram.

    Each call of `step` measures how far the proxy's sums are off. The proxy, corrected by that amount, is
    then iterated to rest, and ends where `step` would. If that stops helping, plain iteration takes over.
    """
    if stopping.max_iter <= 3:  # Too few to save any: take exactly the updates that were asked for.
        return iterate(step, centers, stopping)
    n_iter, last_move, error = 0, math.inf, None
    while n_iter < stopping.max_iter - 1:
        budget = Stopping(stopping.max_iter - 1 - n_iter, stopping.tol)
        rough = settle(proxy, centers, budget, error)
        sums = step(rough.centers)
        n_iter += rough.n_iter + 1
        updated = next_centers(sums, rough.centers)
        move = float(np.abs(updated - rough.centers).max())
        if move <= stopping.tol or n_iter >= stopping.max_iter:
            return Fit(updated, n_iter, move <= stopping.tol, float(sums[:, -1].sum()))
        if move > last_move:
            break
        centers, last_move, error = updated, move, sums - proxy.step(rough.centers)
    rest = iterate(step, centers, Stopping(stopping.max_iter - n_iter, stopping.tol))
    return Fit(rest.centers, n_iter + rest.n_iter, rest.converged, rest.objective)


@kernel
def _move(sums: np.ndarray, centers: np.ndarray) -> tuple[float, float]:
    """V(z), in place. Returns the greatest move and the objective."""
    move, objective, channels = 0.0, 0.0, centers.shape[1]
    for k in range(len(centers)):
        objective += sums[k, channels + 1]
        if sums[k, channels] > 1e-35:
            for channel in range(channels):
                mean = sums[k, channel] / sums[k, channels]
                move = max(move, abs(mean - centers[k, channel]))
                centers[k, channel] = mean
    return move, objective


@kernel
def _advance(
    blocks: np.ndarray,
    values: np.ndarray,
    metric: Metric,
    offset: np.ndarray,
    goal: Goal,
    error: np.ndarray,
    weight: float,
    centers: np.ndarray,
    rounds: int,
    tol: float,
) -> tuple[int, float, float]:
    single, made, move, objective = np.empty(centers.shape, f32), 0, tol + 1, 0.0
    while made < rounds and move > tol:
        for k in range(len(centers)):
            for channel in range(len(values)):
                single[k, channel] = centers[k, channel]
        sums = visit_blocks(blocks, values, single, metric, offset, goal)
        for k in range(len(sums)):
            for column in range(sums.shape[1]):
                sums[k, column] = sums[k, column] / weight + error[k, column]
        move, objective = _move(sums, centers)
        made += 1
    return made, move, objective
