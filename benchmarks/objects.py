"""Fit the weights of `split_objects` with each suite left out in turn, and score that suite with them.

The candidates are random: each weight lies between half and twice the product's, which are not among them.
Masks are `auto`'s, and the image is not used. Suites that have objects but no peer help to choose.
"""

import accuracy
import numpy as np
import suites
from common import parser, row, table

from napari_fcm.engine import segment, split_objects
from napari_fcm.engine.analysis.objects import splitting
from napari_fcm.engine.analysis.objects.constants import Weights

HELPING = ["dsb", "dsb_tissue", "cytoplasm", "worms"]


def errors(found, candidates):
    """The suite's mean error under each set of weights."""
    each = np.zeros((len(found), len(candidates)))
    for case, scores in zip(found, each, strict=True):
        mask = segment(case.image, 2, **case.geometry).labels == (2 if case.is_bright else 1)
        for number, splitting.WEIGHTS in enumerate(candidates):
            scores[number] = suites.object_error(case, split_objects(mask, spacing=case.spacing))
    return each.mean(axis=0)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--candidates", type=int, default=32)
    arguments.set_defaults(task="objects", seed=0, cache=accuracy.CACHE)
    options = arguments.parse_args()
    factors = 2 ** np.random.default_rng(0).uniform(-1, 1, (options.candidates, len(Weights())))
    candidates = [Weights(), *(Weights(*weights) for weights in (factors * Weights()).round(2).tolist())]
    scored, peers, logs = suites.TASKS["objects"], [], []
    for suite in scored + HELPING:
        found = suites.load(options.data, suite)
        logs.append(np.log(errors(found, candidates)))
        if suite in scored:
            peers.append(np.log(np.mean(accuracy.best_peer(suite, found, options)[1])))
    table("Suite", "Ratio, the product's weights", "Ratio, left out", "Weights chosen without it")
    ratios, total = [], np.sum(logs, axis=0)
    for suite, own, peer in zip(scored, logs, peers, strict=False):
        best = 1 + np.argmin((total - own)[1:])
        ratios.append(own[[0, best]] - peer)
        row(suite, *np.exp(ratios[-1]).round(2), tuple(candidates[best]))
    row("Geometric mean", *np.exp(np.mean(ratios, axis=0)).round(2), "")


if __name__ == "__main__":
    main()
