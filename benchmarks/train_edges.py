"""Fit the network with which `auto` decides where an object ends.

    python benchmarks/train_edges.py [--scenes 12000]     # Needs torch.

It draws the scenes of `object_scenes.py` and no real image, and writes the weights into the package.
Each scene is fitted as `auto` fits it, so the network also learns to make up for that fit's mistakes.
"""

import argparse
import itertools
from typing import NamedTuple

import numpy as np
import torch
from object_scenes import ObjectPainter
from torch import nn

from napari_fcm.engine._arrays.frame import Frame
from napari_fcm.engine._arrays.geometry import Geometry
from napari_fcm.engine.methods.auto import PARAMETERS
from napari_fcm.engine.methods.auto.edges import FAINT, INPUTS, UNITS, surroundings
from napari_fcm.engine.methods.auto.networks import FOLDER
from napari_fcm.engine.methods.auto.shading import levelled_images
from napari_fcm.engine.methods.auto.solver import Adaptive
from napari_fcm.engine.solvers.base import Stopping

WIDTHS = 48, 32  # Of the hidden layers.
STEPS, SCENES, PIXELS, RATE, DECAY = 12_000, 48, 256, 6e-3, 0.02
KEPT = 3 * PIXELS  # For each scene.
# Noise on the statistics, in their standard deviations. Without it the network relies on fine differences
# between generated scenes, and is worse on real images.
BLURRING = 0.8
SMALLEST = 20  # Pixels. A scene with a smaller class is left out.


class Example(NamedTuple):
    statistics: np.ndarray
    inputs: np.ndarray  # (KEPT, INPUTS).
    wanted: np.ndarray  # Whether each pixel is of the class that the fit took for the objects.
    weights: np.ndarray  # The share of the image that it stands for.
    is_inverted: bool  # Whether that class is really the background.


def example(seed):
    scene, rng = ObjectPainter(seed).scene(), np.random.default_rng(seed)
    if np.bincount(scene.truth.ravel(), minlength=3)[1:].min() < SMALLEST:
        return None
    given = {parameter.name: parameter.default for parameter in PARAMETERS} | {"glow": 0.5}
    if scene.needs_hints or seed % 3 == 0:
        given |= {"find": "bright" if scene.polarity > 0 else "dark", "diameter": scene.diameter}
    inside = None if scene.truth.all() else scene.truth[None] > 0
    solver = Adaptive(
        Frame(scene.image[None, None], inside, Geometry((1, *scene.truth.shape)), 3), 2, **given
    )
    labeller, frame = solver.fit(np.zeros((2, 1)), Stopping(100, 1e-4)).state, solver.frame
    if labeller.edges is None:
        return None
    appearance, sums = labeller.edges.appearance, frame.zeros(2)
    ((heights,),) = levelled_images(frame, labeller.shadings, labeller.filtered(frame)[1])
    near = surroundings(frame, appearance, heights, sums)
    valid = frame.grid.view(frame.valid)[0] > 0
    x, near, mean, square = (frame.grid.view(row)[0][valid] for row in (heights, near, *sums))
    spread, objects = np.sqrt(np.maximum(square - mean**2, 0)), scene.truth[valid] == 2
    inputs = np.stack([x, near, mean, spread, np.abs(mean) + spread + FAINT, np.ones_like(x)], axis=1)
    # Most pixels are drawn from what is an object or looks like one.
    doubtful = objects | (x > min(appearance.threshold, 0.25))
    odds = np.where(doubtful, 3 / doubtful.sum(), 1 / max(np.sum(~doubtful), 1))
    drawn, is_inverted = rng.choice(len(x), KEPT, p=odds / odds.sum()), appearance.rise * scene.polarity < 0
    weights = (odds.sum() / odds[drawn] / len(x) / PIXELS).astype("f4")
    return Example(
        appearance.statistics.astype("f4"), inputs[drawn], objects[drawn] ^ is_inverted, weights, is_inverted
    )


def evidence(made, inputs):
    """As the kernel of `edges.py` computes it, for each scene's weights."""
    weights = made[:, :-1].reshape(-1, UNITS, INPUTS + 1)
    units = torch.relu(inputs @ weights[..., :-1].mT)
    return (units @ weights[..., -1:])[..., 0] / inputs[..., 4] + made[:, -1:]


def loss(odds, wanted, weights, is_inverted):
    """A soft 1 − Dice and some cross-entropy, under a root, so that hopeless scenes do not decide."""
    found = torch.sigmoid(odds)
    areas = (weights * torch.where(is_inverted[:, None], 2 - found - wanted, found + wanted)).sum(1) + 1e-4
    surprise = nn.functional.binary_cross_entropy_with_logits(odds, wanted, reduction="none")
    wrong = (weights * (found - wanted).abs()).sum(1) / areas
    return (wrong + 0.3 * (weights * surprise).sum(1) / areas.detach() + 0.05).sqrt().mean()


def train(examples, steps=STEPS):
    """The layers' matrices, by AdamW with a rate that rises quickly and then falls to 0."""
    torch.manual_seed(0)
    statistics, inputs, wanted, weights, inverted = (
        torch.tensor(np.array(a)) for a in zip(*examples, strict=True)
    )
    mean, spread = statistics.mean(0), statistics.std(0)
    statistics, blurring = (statistics - mean) / spread, torch.full_like(mean, BLURRING)
    blurring[-2:] = 0  # The hint has its own error.
    sizes = [len(mean), *WIDTHS, UNITS * (INPUTS + 1) + 1]
    first, second, last = layers = [nn.Linear(*pair) for pair in itertools.pairwise(sizes)]
    last.weight.data *= 0.3
    nn.init.normal_(last.bias, 0, 0.5)
    net = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), last)
    optimiser = torch.optim.AdamW(net.parameters(), RATE, betas=(0.9, 0.99), weight_decay=DECAY, fused=True)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = RATE * min((step + 1) / 300, 1 - step / steps)
        rows = torch.randint(len(inputs), (SCENES,))
        some = rows, slice(step % (KEPT // PIXELS), None, KEPT // PIXELS)
        made = net(statistics[rows] + blurring * torch.randn(SCENES, len(mean)))
        optimiser.zero_grad()
        loss(evidence(made, inputs[some]), wanted[some].float(), weights[some], inverted[rows]).backward()
        nn.utils.clip_grad_norm_(net.parameters(), 1.0)
        optimiser.step()
    first.weight.data /= spread
    first.bias.data -= first.weight.data @ mean
    return [np.column_stack([layer.weight.data, layer.bias.data]) for layer in layers]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=12_000)
    examples = list(filter(None, map(example, range(parser.parse_args().scenes))))
    np.savez(FOLDER / "edges.npz", *train(examples))


if __name__ == "__main__":
    main()
