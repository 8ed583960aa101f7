"""Choose the constants of `auto`, and score that choice on suites that had no say in it.

Each constant is tried lower and higher by a factor, one at a time, on a few images of each suite. It is moved
if the suites' mean log error falls by more than its standard error. For the left-out score the choice is made
again for each suite, from the other suites alone, and then tried on all of that suite's images. Suites that
share their subjects are left out together.
"""

import dataclasses

import accuracy
import numpy as np
import suites
from common import parser, row, table

from napari_fcm.engine.methods.auto.constants import K

FACTOR = 1.3
ANY = "trim guide_pull tails knee segment bending shrinkage longest prior spread_power"
TWO, MORE = "object_power object_reach edge edge_reach highest sharpening evidence", "parsimony tissue_reach"
KIN = [
    {"brainweb", "brainweb_2mm", "brainweb_slices", "coil"},
    {"mrbrains", "contrasts"},
    {"dsb", "dsb_noisy"},
]
START = dataclasses.asdict(K)


def error(cases, changes, options):
    """The mean error, with some constants times a factor."""
    for name, value in START.items():
        setattr(K, name, value * changes.get(name, 1))
    return np.mean(list(accuracy.unaided(cases, options)))


def trials(cases, options):
    """By constant and factor, the change in the log error."""
    some = [cases[i] for i in np.unique(np.linspace(0, len(cases) - 1, options.images).round().astype(int))]
    names, before = f"{ANY} {TWO if cases[0].n_clusters == 2 else MORE}".split(), error(some, {}, options)
    return {
        (name, factor): np.log(error(some, {name: factor}, options) / before)
        for name in names
        for factor in (1 / FACTOR, FACTOR)
    }


def choose(effects):
    """The factor for each constant that some suites' `trials` agree on."""
    changes, gains = {}, {}
    for name, factor in {key for effect in effects for key in effect}:
        found = [effect[name, factor] for effect in effects if (name, factor) in effect]
        gain = -np.mean(found) - np.std(found) / np.sqrt(len(found))
        if gain > gains.get(name, 0):
            changes[name], gains[name] = factor, gain
    return changes


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--images", type=int, default=3, help="of each suite, for the trials")
    arguments.set_defaults(method="auto")
    options = arguments.parse_args()
    found = {name: suites.load(options.data, name) for name in suites.TASKS["unaided"]}
    effects = {name: trials(cases, options) for name, cases in found.items()}
    chosen = choose(list(effects.values()))
    print("All suites would choose:", {name: round(START[name] * f, 3) for name, f in sorted(chosen.items())})
    table("Suite", "Error as they are, %", "Chosen on all suites", "Chosen without the suite")
    errors = []
    for name, cases in found.items():
        kin = next((group for group in KIN if name in group), {name})
        without = choose([effect for other, effect in effects.items() if other not in kin])
        errors.append([error(cases, changes, options) for changes in ({}, chosen, without)])
        row(name, *(f"{value:.1f}" for value in errors[-1]))
    row("Geometric mean", *(f"{mean:.2f}" for mean in np.exp(np.log(errors).mean(axis=0))))


if __name__ == "__main__":
    main()
