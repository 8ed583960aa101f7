"""Reproduce Tables 3 and 4 of Zhu & Wang (2018): segmentation accuracy, ours beside (the paper's).

Each figure is the mean over five noise seeds, with default settings. The exit status is 1 if ndfcm_p or
fndfcm_p falls more than 0.005 below the paper in any row.
"""

import numpy as np
import simulations
import suites
from common import parser, row, table, verdict

from napari_fcm.engine import add_noise, evaluate, segment

METHODS = ["fcm_s1", "fcm_s2", "enfcm", "fgfcm", "flicm", "ndfcm_p", "fndfcm_p"]
PAPER = [  # Image, Gaussian variance, share of impulses, accuracies.
    ("phantom", 0.03, 0, [0.9224, 0.9358, 0.9249, 0.9476, 0.9543, 0.9845, 0.9825]),
    ("phantom", 0.04, 0, [0.8957, 0.8899, 0.8983, 0.9257, 0.9413, 0.9731, 0.9714]),
    ("phantom", 0, 0.1, [0.8962, 0.9586, 0.9575, 0.9703, 0.8725, 0.9966, 0.9934]),
    ("phantom", 0.02, 0.1, [0.8502, 0.9170, 0.9189, 0.9341, 0.8426, 0.9837, 0.9790]),
    ("42049", 0.05, 0, [0.9407, 0.9392, 0.9417, 0.9483, 0.9529, 0.9547, 0.9539]),
    ("42049", 0, 0.2, [0.8918, 0.9529, 0.8917, 0.9465, 0.9373, 0.9601, 0.9563]),
    ("42049", 0.04, 0.1, [0.9072, 0.9292, 0.9147, 0.9416, 0.9454, 0.9525, 0.9531]),
    ("238011", 0.02, 0, [0.5926, 0.5740, 0.8938, 0.9153, 0.8447, 0.9475, 0.9495]),
    ("238011", 0, 0.1, [0.7083, 0.9071, 0.7673, 0.9146, 0.6634, 0.9610, 0.9585]),
    ("238011", 0.01, 0.05, [0.6285, 0.6005, 0.6592, 0.9422, 0.7031, 0.9578, 0.9578]),
]


def main():
    quadrants = simulations.quadrants()
    images = {case.name: case for case in suites.load(parser(__doc__).parse_args().data, "berkeley")}
    images["phantom"] = suites.Case("phantom", "quadrants", simulations.GREYS[quadrants - 1], quadrants)
    table("Image", "Gaussian, impulses", *METHODS, "Target")
    all_met = True
    for name, variance, impulses, published in PAPER:
        case = images[name]
        noisy = [
            add_noise(case.image, gaussian_var=variance, salt_pepper=impulses, rng=seed) for seed in range(5)
        ]
        ours = [
            np.mean(
                [evaluate(segment(x, case.n_clusters, method).labels, case.truth)["accuracy"] for x in noisy]
            )
            for method in METHODS
        ]
        met = all(a >= b - 0.005 for a, b in zip(ours[-2:], published[-2:], strict=True))
        all_met &= met
        cells = (f"{a:.4f} ({b:.4f})".replace("0.", ".") for a, b in zip(ours, published, strict=True))
        row(name, f"{variance}, {impulses}", *cells, verdict(met))
    raise SystemExit(not all_met)


if __name__ == "__main__":
    main()
