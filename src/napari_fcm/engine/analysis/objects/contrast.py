"""How the objects differ from their background in each channel, be they bright or dark."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..runs import Runs, value_moments
from .constants import AROUND, SAMPLE
from .morphology import dilated


class Contrast(NamedTuple):
    """One channel's mean in the background, the objects' `step` from that, and how well it parts the two."""

    channel: np.ndarray
    background: float
    step: float
    weight: float


def find_contrasts(image: np.ndarray, mask: np.ndarray, steps: np.ndarray) -> list[Contrast]:
    """For each channel of a (C, Z, Y, X) image in which the objects of a (Z, Y, X) mask can be seen."""
    # The background is judged near the objects, since a vignette or a border may lie further off.
    radii = np.rint(AROUND / steps).clip(2).astype(int) * (np.array(mask.shape) > 1)
    stride = mask.size // SAMPLE | 1
    inside, outside = mask.ravel()[::stride], (dilated(mask, radii.tolist()) ^ mask).ravel()[::stride]
    found = []
    for channel in image:
        values = channel.ravel()[::stride].astype(float)
        on, off = (values[where & np.isfinite(values)] for where in (inside, outside))
        if on.size and off.size and (step := on.mean() - off.mean()):
            found.append(Contrast(channel, off.mean(), step, 1 / ((on.var() + off.var()) / step**2 + 1e-6)))
    return found


def heights(contrasts: Sequence[Contrast]) -> np.ndarray:
    """The channels as one, in which the background has a mean of 0 and the objects a mean of 1."""
    height = np.zeros(contrasts[0].channel.shape, np.float32)
    total = sum(contrast.weight for contrast in contrasts)
    for channel, background, step, weight in contrasts:
        scaled = np.subtract(channel, background, out=np.empty_like(height), casting="unsafe")
        scaled *= np.float32(weight / total / step)
        if channel.dtype.kind == "f":
            scaled[~np.isfinite(scaled)] = weight / total
        height += scaled
    return height


def object_heights(objects: np.ndarray, contrasts: Sequence[Contrast]) -> np.ndarray:
    """For each label, from 0, its object's height in the clearest channel. It is NaN if that is not known.

    The height is the mean plus one standard deviation. The mean alone would make small objects seem faint,
    because much of them is blurred edge.
    """
    found = np.full(objects.max() + 1, np.nan)
    if contrasts:
        channel, background, step, _ = max(contrasts, key=lambda contrast: contrast.weight)
        runs = Runs.of(objects)
        moments = value_moments(runs, channel)[0]
        spread = np.sqrt(moments.covariance[:, 0, 0])
        found[runs.labels] = (moments.mean[:, 0] - background) / step + spread / abs(step)
    return found
