"""Fit the two small networks with which `auto` rates an interval of values as a class.

    python benchmarks/train_rating.py [--scenes 16000]

It draws the scenes of `scenes.py` and no real image, and writes their weights into the package. Each scene is
seen as a fit would see it: with no field, with the first one, and with fields from true and found labels.
"""

import argparse
import copy
import itertools
from collections import defaultdict

import numpy as np
from scenes import Painter
from scipy import ndimage, special

from napari_fcm.engine._arrays.frame import Frame
from napari_fcm.engine._arrays.geometry import Geometry
from napari_fcm.engine.methods.auto.classes import ONE_CHANNEL, around
from napari_fcm.engine.methods.auto.constants import NOISE_SAMPLES
from napari_fcm.engine.methods.auto.guide import smooth
from napari_fcm.engine.methods.auto.hints import Hints
from napari_fcm.engine.methods.auto.intervals import Intervals
from napari_fcm.engine.methods.auto.lattice import Lattice
from napari_fcm.engine.methods.auto.networks import FOLDER
from napari_fcm.engine.methods.auto.noise import measure_noise
from napari_fcm.engine.methods.auto.sample import Sample, sample_size

WIDTHS = 48, 24  # Of the hidden layers.
EPOCHS, BATCH, RATE, DECAY = 6, 1024, 6e-3, 0.02
WRONG_SIDE = 0.85  # The overlap counts for this much if the background is taken for the objects.
SMALLEST = 20  # Pixels. A scene with a smaller class is left out.


def sample_of(scene, count, rng):
    inside = None if scene.truth.all() else scene.truth[None] > 0
    frame = Frame(scene.image[None, None], inside, Geometry((1, *scene.truth.shape)), 3)
    noises, clean = measure_noise(frame, Lattice.of(frame, NOISE_SAMPLES).index, None, None)
    lattice = Lattice.of(frame, sample_size(frame, count) * int(rng.choice([1, 1, 3])))
    return Sample.of(frame, smooth(frame, clean, noises), lattice, noises, count)


def views(sample, labels, count, rng):
    (first,) = sample.first_fields([None])
    yield from (sample.view(fields, ONE_CHANNEL) for fields in ([], [first]))
    for is_told in True, False:
        field = copy.copy(first)
        if rng.random() < 0.3:
            field.forget()
        for _ in range(3):
            values = field.levelled[None]
            starts = np.linspace(*np.quantile(values, [0.05, 0.95]) + np.array([0, 1e-4]), count)[:, None]
            classes = around(starts, values, sample.weights, sample.floors, fixed=False)
            field.update(labels if is_told else classes.assign(values), count, sample.scale(classes, [field]))
        yield sample.view([field], ONE_CHANNEL)


def overlaps(intervals, labels, weights, count):
    """The (c, intervals) Dice overlaps."""
    table = np.zeros((count, len(intervals.edges)))
    np.add.at(table, (labels, intervals.bins + 1), weights)
    table = table.cumsum(axis=1)
    shared = table[:, intervals.stops] - table[:, intervals.firsts]
    return 2 * shared / (shared.sum(axis=0) + table[:, -1:] + 1e-9)


def examples(seed):
    """Each network's name, with features and overlaps for some intervals of one scene."""
    scene, rng = Painter(seed).scene(), np.random.default_rng(seed)
    count = int(scene.truth.max())
    if count < 2 or np.bincount(scene.truth.ravel())[1:].min() < SMALLEST:
        return
    sample = sample_of(scene, count, rng)
    labels = scene.truth[*sample.lattice.places[1:]] - 1
    choices = [Hints()]
    if count == 2:  # A user gives a rough size, and may leave out either hint.
        depth = np.percentile(ndimage.distance_transform_edt(scene.truth == 2)[scene.truth == 2], 95)
        has_polarity, has_scale = rng.random(2) < 0.85
        choices.append(Hints(scene.polarity * has_polarity, 2.5 * depth * rng.lognormal(0, 0.35) * has_scale))
    for view, hints in itertools.product(views(sample, labels, count, rng), choices):
        intervals = Intervals.of(view, count, hints)
        dice = overlaps(intervals, labels, view.weights, count)
        kept, target = rng.random(dice.shape[1]) < (0.6 if count == 2 else 0.15), dice.max(axis=0)
        if count == 2:
            is_right = (intervals.firsts > 0) == (scene.polarity > 0)
            target = np.tile(dice[1, is_right], 2) * np.where(is_right, 1, WRONG_SIDE)
            kept &= is_right | (hints.polarity == 0)
        yield "objects" if count == 2 else "classes", intervals.features.T[kept].astype("f2"), target[kept]


def gradients(layers, inputs, wanted):
    """Of the cross-entropy, for each layer's matrix, whose last column is the bias."""
    outputs = [inputs]
    for matrix in layers:
        sums = outputs[-1] @ matrix[:, :-1].T + matrix[:, -1]
        outputs.append(np.maximum(sums, 0))
    error, found = (special.expit(sums) - wanted[:, None]) / len(wanted), []
    for matrix, below in zip(layers[::-1], outputs[-2::-1], strict=True):
        found.insert(0, np.column_stack([error.T @ below, error.sum(axis=0)]))
        error = error @ matrix[:, :-1] * (below > 0)
    return found


def train(features, wanted):
    """The layers of a perceptron, by AdamW with a rate that rises quickly and then falls to 0."""
    rng, some = np.random.default_rng(0), features[::50].astype("f4")
    mean, spread = some.mean(axis=0), some.std(axis=0) + 1e-3
    sizes = itertools.pairwise([features.shape[1], *WIDTHS, 1])
    layers = [rng.normal(0, inputs**-0.5, (outputs, inputs + 1)).astype("f4") for inputs, outputs in sizes]
    firsts, seconds = ([np.zeros_like(matrix) for matrix in layers] for _ in range(2))
    whole = len(features) // BATCH * BATCH
    batches = np.vstack([rng.permutation(len(features))[:whole].reshape(-1, BATCH) for _ in range(EPOCHS)])
    for step, rows in enumerate(batches):
        rate = RATE * min((step + 1) / 200, 1 - step / len(batches))
        slopes = gradients(layers, (features[rows] - mean) / spread, wanted[rows])
        for matrix, slope, first, second in zip(layers, slopes, firsts, seconds, strict=True):
            first += 0.1 * (slope - first)
            second += 0.01 * (slope * slope - second)
            matrix -= rate * (first / (np.sqrt(second) + 1e-8) + DECAY * matrix)
    layers[0][:, :-1] /= spread
    layers[0][:, -1] -= layers[0][:, :-1] @ mean
    return layers


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=16_000)
    rows = defaultdict(list)
    for seed in range(parser.parse_args().scenes):
        for name, *row in examples(seed):
            rows[name].append(row)
    for name in sorted(rows):
        features, dice = map(np.concatenate, zip(*rows.pop(name), strict=True))
        # The cube makes the two halves of a class worth less than the whole, whose overlap is 1 to their 2/3.
        np.savez(FOLDER / f"{name}.npz", *train(features, dice.astype("f4") ** 3))
        print(f"{name}: {len(features)} intervals")


if __name__ == "__main__":
    main()
