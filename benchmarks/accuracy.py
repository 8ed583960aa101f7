"""Score `auto` beside the best other tool on each suite, and again with each of its parts turned off."""

import json

import numpy as np
from common import load_cases, parser, row, table

from napari_fcm.engine import segment

WITHOUT = {
    "impulse removal": {"impulses": 0},
    "guide and prior": {"noise_sigma": 0},
    "prior": {"prior": 0},
    "estimated prior (6 instead)": {"prior": 6},
    "field": {"field": "none"},
    "valleys": {"valleys": 0},
    "unequal spreads": {"spread_power": 0},
    "glow": {"glow": 0},
}


def errors(cases, suite, seed, variants):
    """The mean error on a suite under each set of parameters."""
    scores = [
        [
            cases.error(
                suite,
                case,
                segment(case.image, case.n_clusters, "auto", case.mask, spacing=case.spacing, **given).labels,
            )
            for given in variants
        ]
        for case in cases.cases(suite, seed=seed)
    ]
    return np.mean(scores, axis=0)


def geometric_mean(ratios):
    return f"{np.exp(np.mean(np.log(ratios))):.2f}"


def main():
    options = parser(__doc__)
    options.add_argument("suites", nargs="*", help="by default, all")
    options.add_argument("--seed", type=int, default=0, help="of the simulated suites")
    options.add_argument("--ablation", action="store_true", help="also turn each part off in turn")
    args = options.parse_args()
    cases = load_cases(args.shared)
    peers = json.loads((cases.DATA / "peers.json").read_text(encoding="utf-8"))
    suites, parts = args.suites or cases.SUITES, WITHOUT if args.ablation else {}

    table("Suite", "`auto`, %", "Best peer, %", "That peer", "Ratio")
    found, best = [], []
    for suite in suites:
        peer, error = min(peers[suite].items(), key=lambda item: item[1])
        found.append(errors(cases, suite, args.seed, [{}, *parts.values()]))
        best.append(error)
        row(suite, f"{found[-1][0]:.2f}", f"{error:.2f}", peer, f"{found[-1][0] / error:.2f}")
    by_variant = np.transpose(found)
    row("geometric mean", "", "", "", geometric_mean(by_variant[0] / best))

    if parts:
        table("Without", *suites, "Ratio")
        for name, scores in zip(["nothing", *parts], by_variant, strict=True):
            row(name, *(f"{score:.1f}" for score in scores), geometric_mean(scores / best))


if __name__ == "__main__":
    main()
