"""Fit the small networks with which a model from examples rates the objects that it might find.

    python benchmarks/train_examples.py [--kinds 240]

It draws the kinds of `touching.py` and no real image, and writes `rating.npz` into the package. Each kind is
taught from a box on one or two images, and the candidates in its other images are what is learned from.
Run it after `train_unet.py`.
"""

import argparse
import warnings

import numpy as np
import touching
from train_rating import train

from napari_fcm import engine
from napari_fcm.engine.examples import prediction, rating, tuning

IMAGES, PER_IMAGE, NETWORKS = 5, 300, 4
# Noise on the features, as a share of their spread. Without it the networks learn what only drawn images
# have. Those of the whole box get more, since there are far fewer boxes than candidates.
NOISE, BOX_NOISE = 0.35, 0.6
# The U-Net knows drawn images better than real ones. So here it is tuned briefly, and often counts for less.
TUNING_STEPS, NETWORK_SHARES = 40, (0.1, 0.7)


def comparisons(seed):
    """For each image of a kind that was not taught: its candidates, and how well each matches an object."""
    kind = touching.Kind(seed)
    drawn = [kind.draw() for _ in range(IMAGES)]
    images, truths = zip(*drawn[: 1 + (seed % 3 > 0)], strict=True)
    axes = "ZYX"[-kind.ndim :] + "C" * (images[0].ndim > kind.ndim)
    marked = [touching.box_of(truth, kind.rng, 15 if seed % 5 else 6) for truth in truths]
    tuning.STEPS, prediction.NETWORK_SHARE = TUNING_STEPS, kind.rng.uniform(*NETWORK_SHARES)
    model = engine.fit(images, objects=marked, axes=axes)
    for pixels, truth in drawn[len(images) :]:
        image = engine.as_image(pixels, axes=axes)
        seen, box = prediction.Prediction.of(image, model.pixels, model.traits.colour), image.geometry.box
        view = seen.patch((), box).view(
            model.network, seen.unaided((), box), model.traits.length("thickness")
        )
        candidates, measures = view.candidates()
        if measures:
            table = np.zeros((len(candidates.sizes), truth.max() + 1))
            np.add.at(table, (candidates.pieces.ravel(), truth.ravel()), 1)
            shared = candidates.members @ table
            overlap = shared / (shared.sum(axis=1, keepdims=True) + table.sum(axis=0) - shared)
            yield rating.Comparison(candidates, measures, model.traits), overlap[:, 1:].max(axis=1)


def fit_networks(cases):
    """The layers of each round, by name."""
    rng, ratings, weights = np.random.default_rng(0), [comparison.vote for comparison, _ in cases], {}
    for number in range(rating.ROUNDS):
        features = [comparison.features(own) for (comparison, _), own in zip(cases, ratings, strict=True)]
        networks = []
        for _ in range(NETWORKS):
            rows = [rng.choice(len(own), PER_IMAGE) for own in features]
            inputs = np.concatenate([own[some] for own, some in zip(features, rows, strict=True)])
            overlap = np.concatenate([own[some] for (_, own), some in zip(cases, rows, strict=True)])
            noise = NOISE * inputs.std(axis=0)
            noise[-rating.OF_THE_BOX :] *= BOX_NOISE / NOISE
            inputs += noise * rng.standard_normal(inputs.shape, "f4")
            # Most of the worth lies in matching an object at all, and the rest in a close outline.
            worth = 0.75 * (overlap > 0.5) + np.interp(overlap, (0.5, 0.9), (0, 0.25))
            networks.append(train(inputs, worth.astype("f4")))
        layers = [np.stack(each) for each in zip(*networks, strict=True)]
        ratings = [rating.apply_networks(layers, own) for own in features]
        weights |= {f"round{number}layer{place}": layer for place, layer in enumerate(layers)}
    return weights


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", type=int, default=240)
    warnings.simplefilter("ignore", engine.SegmentationWarning)
    rating.networks = list  # The old networks may not fit today's features.
    cases = [case for seed in range(parser.parse_args().kinds) for case in comparisons(seed)]
    np.savez(rating.WEIGHTS, **fit_networks(cases))


if __name__ == "__main__":
    main()
