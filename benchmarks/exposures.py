"""Teach on one image, and label others of its kind under other exposures, colour casts and class shares.

Each seed draws new kinds of plain image. An image fails if its error is over 15 points above that on an image
which was taken like the painted one. An empty image fails if over 1% of it is labelled as anything else.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import simulations
import suites
from common import parser, row, table
from scipy import ndimage

from napari_fcm import fit, segment

SHAPE = 224, 224
CHANGES = {
    "none": (),
    "exposure": ("exposure",),
    "colour cast": ("cast",),
    "contrast": ("contrast",),
    "fewer objects": ("fewer",),
    "more objects": ("more",),
    "fewer, exposure": ("fewer", "exposure"),
    "more, cast": ("more", "cast"),
    "cast, contrast": ("cast", "contrast"),
    "empty": ("empty",),
    "empty, exposure": ("empty", "exposure"),
}


def log_uniform(rng, low, high, size=None):
    return low * (high / low) ** rng.random(size)


def smooth_noise(rng, sigma):
    noise = ndimage.gaussian_filter(rng.normal(size=SHAPE), sigma, mode="wrap")
    return (noise - noise.mean()) / noise.std()


class Kind(NamedTuple):
    """What the images of one experiment have in common. The smallest step between two classes is 1."""

    is_fibrous: bool
    size: float
    shares: np.ndarray  # Of each class but the background.
    colours: np.ndarray  # (classes, channels), from the background's.
    background: np.ndarray
    texture: np.ndarray  # Its strength in each class.
    shading: float
    blur: float
    noise: float

    @classmethod
    def draw(cls, rng):
        classes, channels = rng.choice([2, 2, 2, 3, 4]), rng.choice([1, 1, 3])
        steps = log_uniform(rng, 1, 2.5, (classes - 1, 1)) * rng.uniform(0.2, 1, (classes - 1, channels))
        colours = np.vstack([np.zeros(channels), steps.cumsum(axis=0)]) * rng.choice([1, 1, -1])
        colours /= np.linalg.norm(steps, axis=1).min()
        cover = log_uniform(rng, 0.02 if classes == 2 else 0.25, 0.6)
        return cls(
            is_fibrous=classes == 2 and rng.random() < 0.3,
            size=log_uniform(rng, 3, 14),
            shares=cover * rng.dirichlet(np.full(classes - 1, 4)),
            colours=colours,
            background=log_uniform(rng, 0.2, 4, channels) - colours.min(axis=0),
            texture=rng.uniform(0, 0.25, classes),
            shading=rng.choice([0, rng.uniform(0, 0.5)]),
            blur=rng.uniform(0.3, 1.3),
            noise=log_uniform(rng, 0.03, 0.5),
        )

    def truth(self, rng, amount):
        truth = np.ones(SHAPE, np.uint8)
        for number, share in enumerate(self.shares * min(amount, 0.85 / self.shares.sum()), 2):
            field = (
                -abs(smooth_noise(rng, 10 + self.size)) if self.is_fibrous else smooth_noise(rng, self.size)
            )
            free = truth == 1
            truth[free & (field > np.quantile(field[free], 1 - share / free.mean()))] = number
        return truth

    def case(self, rng, changes=()):
        def factor(change, least, most, size=None):
            return (
                log_uniform(rng, least, most, size) ** rng.choice([1, -1], size) if change in changes else 1
            )

        amounts = {"fewer": 0.3 if self.is_fibrous else 0.15, "more": 4, "empty": 0}
        truth = self.truth(rng, np.prod([amounts.get(change, 1) for change in changes]))
        grain = (self.texture[truth - 1] * smooth_noise(rng, 2))[..., None] * abs(self.colours[1])
        specimen = ndimage.gaussian_filter(self.colours[truth - 1] + grain, (self.blur, self.blur, 0))
        light = 1 + self.shading * rng.uniform(-1, 1, 2) @ (np.indices(SHAPE).swapaxes(0, 1) / SHAPE[0] - 0.5)
        exposure = factor("exposure", 1.3, 3) * factor("cast", 1, 1.8, len(self.background))
        photons = exposure * light[..., None] * (self.background + factor("contrast", 1.3, 2) * specimen)
        variance = self.noise**2 * (1 + photons.clip(0) / self.background.mean()) / 2
        image = (100 * rng.normal(photons, np.sqrt(variance)) + 200).astype(np.float32)
        return suites.Case("plain", ", ".join(changes), image.squeeze(), truth)


def lessons(seed, count):
    """For each kind: the painted case, its strokes, and a case for each of `CHANGES`."""
    for number in range(count):
        kind = Kind.draw(rng := np.random.default_rng([seed, number]))
        taught = kind.case(rng)
        others = {name: kind.case(rng, changes) for name, changes in CHANGES.items()}
        yield taught, simulations.strokes(taught.truth, rng), others


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--seed", type=int, default=0)
    arguments.add_argument("--kinds", type=int, default=60)
    options, errors, failures = arguments.parse_args(), defaultdict(list), defaultdict(list)
    for taught, painted, others in lessons(options.seed, options.kinds):
        model = fit(taught.image, strokes=painted, axes=taught.axes)
        for name, case in others.items():
            result = segment(case.image, model=model, axes=case.axes)
            if case.n_clusters == 1:
                error, allowed = 100 * np.mean(result.labels != 1), 1
            else:
                error = suites.class_error(case, result.labels, renumber=False)
                allowed = 15 + (error if name == "none" else errors["none"][-1])
            errors[name].append(error)
            failures[name].append([error > allowed, error > allowed and not result.warnings])
    table("Change", "Error, %", "Failures", "Failures without a warning")
    for name in CHANGES:
        row(name, f"{np.mean(errors[name]):.1f}", *np.sum(failures[name], axis=0))


if __name__ == "__main__":
    main()
