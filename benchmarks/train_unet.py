"""Train the U-Net that a fit to examples starts from.

    python benchmarks/train_unet.py [--kinds 3000] [--steps 20000]

It draws one image of each kind of `touching.py` and no real image, and writes `unet.npz` into the package.
"""

import argparse

import numpy as np
import touching

from napari_fcm.engine import unet
from napari_fcm.engine.examples import network, tuning
from napari_fcm.engine.examples.bands import bands_of, find_regions

FIRST_SEED = 100_000  # The kinds below it are for the rating and for scores.
RATE, CROPS = 0.012, 6


def scene(seed):
    kind = touching.Kind(seed, small=True)
    image, truth = kind.draw()
    image, truth = (image[..., 0] if image.ndim > 2 else image)[None], truth[None]
    (region,) = find_regions(np.indices(truth.shape).reshape(3, -1), truth.ravel())
    # A fit turns an image so that its objects are brighter, but not every image agrees with the examples.
    is_dark = image[truth > 0].mean() < image.mean()
    image = -image if is_dark != (kind.rng.random() < 0.05) else image
    contrast = image.std() * kind.rng.lognormal(0, 0.5)
    inputs = network.network_inputs(image[None], truth >= 0, np.ones(3), contrast)
    return tuning.Scene.of(inputs, bands_of(region, np.ones(3), truth.shape))


def train(scenes, steps):
    rng = np.random.default_rng(0)
    shapes = unet.layer_shapes(1)
    layers = {
        name: rng.normal(0, 0.7 * shape[0] ** -0.5, shape).astype("f4") for name, shape in shapes.items()
    }
    tuning.train(layers, scenes, steps, RATE, CROPS)
    np.savez(tuning.WEIGHTS, **{name: matrix.astype("f2") for name, matrix in layers.items()})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", type=int, default=3000)
    parser.add_argument("--steps", type=int, default=20_000)
    args = parser.parse_args()
    train([scene(FIRST_SEED + number) for number in range(args.kinds)], args.steps)


if __name__ == "__main__":
    main()
