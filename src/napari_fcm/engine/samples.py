"""Synthetic images with known truth. They are seeded and need no download."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .noise import add_noise


class Sample(NamedTuple):
    """An image, its truth, and the arguments of `segment` that suit it.

    Attributes
    ----------
    image : ndarray
    truth : ndarray of uint8
        The image's shape without C: classes 1..c by rising intensity, 0 outside the mask.
    n_clusters : int
    axes : str
    spacing : tuple of float
        One step for each of Z, Y, X present, in `unit`.
    unit : str
    mask : ndarray of bool or None
    """

    image: np.ndarray
    truth: np.ndarray
    n_clusters: int
    axes: str
    spacing: tuple[float, ...]
    unit: str
    mask: np.ndarray | None = None


def phantom(*, noisy: bool = True, rng: int = 0) -> Sample:
    """Four grey levels under Gaussian and salt-and-pepper noise.

    Parameters
    ----------
    noisy : bool
        False gives the clean image. Every sample takes this and `rng`.
    rng : int
        The seed.

    Returns
    -------
    Sample
        A uint8 image of shape (256, 256).

    Examples
    --------
    >>> np.unique(phantom(noisy=False).image).tolist()
    [10, 70, 140, 220]
    """
    truth = _shapes()
    image = np.array([10, 70, 140, 220], np.uint8)[truth - 1]
    if noisy:
        image = add_noise(image, gaussian_var=0.02, salt_pepper=0.1, rng=rng)
    return Sample(image, truth, 4, "YX", (1.0, 1.0), "pixel")


def nuclei(*, noisy: bool = True, rng: int = 0) -> Sample:
    """Sixty nuclei, some touching, under uneven light: uint16, (384, 512)."""
    random = np.random.default_rng(rng)
    objects = _nuclei((384, 512), 60, random)
    y, x = np.ogrid[-1:1:384j, -1:1:512j]
    light = 0.35 + 0.65 * np.exp(-((y + 0.3) ** 2 + (x + 0.45) ** 2) / 1.1)
    image = _camera(light * (45 + 130 * _stain(objects, random)), noisy, random)
    return Sample(image, (objects > 0).astype(np.uint8) + 1, 2, "YX", (0.5, 0.5), "µm")


def brain(*, noisy: bool = True, rng: int = 0) -> Sample:
    """A T1-like brain (fluid, grey and white matter) with gain and Rician noise: uint16, (40, 144, 120)."""
    random = np.random.default_rng(rng)
    spacing = (3.0, 1.25, 1.25)
    z, y, x = np.ogrid[-58.5:58.5:40j, -89.375:89.375:144j, -74.375:74.375:120j]
    radius = np.sqrt((z / 56) ** 2 + (y / 85) ** 2 + (x / (67 + 0.07 * y)) ** 2)
    depth = 68 * (1 - radius)
    mask = depth > 0
    # Sulci follow the zero crossings of a random field from the surface inwards; the cortex lines them.
    folds = _smooth_noise(mask.shape, [5.5 / step for step in spacing], random)
    sulci = ((np.abs(folds) < 0.13) & (depth < 14)) | ((np.abs(x) < 1.3) & (np.hypot(y / 38, z / 22) > 1))
    surface = (depth < 2.5) | sulci
    truth = np.where(ndimage.distance_transform_edt(~surface, spacing) < 3.9, 2, 3).astype(np.uint8)
    truth[((np.abs(x) - 21) / 8) ** 2 + (y / 15) ** 2 + ((z + 4) / 12) ** 2 < 1] = 2
    ventricles = ((np.abs(x) - 6 - y**2 / 95) / 4.5) ** 2 + (y / 31) ** 2 + ((z - 2) / 11) ** 2 < 1
    truth[surface | ventricles] = 1
    truth[~mask] = 0
    image = ndimage.gaussian_filter(np.array([0, 250, 650, 1000], np.float32)[truth], (0, 0.5, 0.5))
    if noisy:
        image = add_noise(image, rician=0.06, bias=0.5, rng=random)
    return Sample(np.rint(image).astype(np.uint16), truth, 3, "ZYX", spacing, "mm", mask)


def colour(*, noisy: bool = True, rng: int = 0) -> Sample:
    """Stained tissue (nuclei, stroma and lumen) under mixed noise: uint8 RGB, (256, 320, 3)."""
    random = np.random.default_rng(rng)
    shape = (256, 320)
    cells = _nuclei(shape, 45, random, radius=8) > 0
    lumen = _smooth_noise(shape, 16, random) + 0.02 * np.minimum(ndimage.distance_transform_edt(~cells), 40)
    truth = np.where(cells, 1, np.where(lumen > 0.9, 3, 2)).astype(np.uint8)
    image = np.array([[75, 45, 135], [220, 120, 165], [240, 232, 238]], np.uint8)[truth - 1]
    if noisy:
        image = add_noise(image, gaussian_var=0.02, salt_pepper=0.03, rng=random)
    return Sample(image, truth, 3, "YXC", (1.0, 1.0), "µm")


def bleaching(*, noisy: bool = True, rng: int = 0) -> Sample:
    """Drifting nuclei that fade to a fifth of their brightness: uint16, (10, 192, 192)."""
    random = np.random.default_rng(rng)
    objects = _nuclei((201, 210), 14, random)
    stain = _stain(objects, random)
    views = [np.s_[t : t + 192, 2 * t : 2 * t + 192] for t in range(10)]
    photons = np.stack([0.2 ** (t / 9) * (30 + 150 * stain[view]) for t, view in enumerate(views)])
    truth = np.stack([objects[view] > 0 for view in views]).astype(np.uint8) + 1
    return Sample(_camera(photons, noisy, random), truth, 2, "TYX", (0.5, 0.5), "µm")


SAMPLES: dict[str, Callable[..., Sample]] = {
    sample.__name__: sample for sample in (phantom, nuclei, brain, colour, bleaching)
}


def _shapes() -> np.ndarray:
    y, x = np.mgrid[-1:1:256j, -1:1:256j]
    truth = np.where(y > 0.1 * np.sin(4 * x) + 0.25 * x, 2, 1).astype(np.uint8)
    ring = np.hypot(y + 0.42, x + 0.45)
    truth[ring < 0.42] = 3
    truth[ring < 0.22] = 4
    truth[np.abs(y + 0.48) + np.abs(x - 0.52) < 0.38] = 2
    petals = np.hypot(y - 0.47, x - 0.42) / (1 + 0.22 * np.cos(5 * np.arctan2(y - 0.47, x - 0.42)))
    truth[petals < 0.38] = 4
    truth[petals < 0.15] = 1
    truth[np.maximum(np.abs(y - 0.55), np.abs(x + 0.5)) < 0.28] = 3
    return truth


def _smooth_noise(
    shape: tuple[int, ...], sigma: float | list[float], random: np.random.Generator
) -> np.ndarray:
    field = ndimage.gaussian_filter(random.standard_normal(shape, np.float32), sigma)
    return (field - field.mean()) / field.std()


def _nuclei(
    shape: tuple[int, int], count: int, random: np.random.Generator, radius: float = 14
) -> np.ndarray:
    """`count` numbered ellipses. Every fourth touches the one before it."""
    objects = np.zeros(shape, np.int32)
    reach = int(1.5 * radius)
    y, x = np.ogrid[-reach : reach + 1, -reach : reach + 1]
    limit = np.array(shape) - reach
    placed = 0
    centre = np.zeros(2, int)
    for attempt in range(200 * count):
        touching = placed % 4 == 3 and attempt % 50 > 0
        turn, bearing = random.uniform(0, 2 * np.pi, 2)
        beside = centre + np.rint(1.85 * radius * np.array([np.sin(bearing), np.cos(bearing)])).astype(int)
        at = beside if touching else random.integers(reach, limit)
        if np.any(at < reach) or np.any(at >= limit):
            continue
        size, stretch = radius * random.uniform(0.88, 1.12), random.uniform(1.03, 1.2)
        along, across = y * np.sin(turn) + x * np.cos(turn), y * np.cos(turn) - x * np.sin(turn)
        distance = np.hypot(along / stretch, across * stretch) / size
        patch = objects[at[0] - reach : at[0] + reach + 1, at[1] - reach : at[1] + reach + 1]
        if patch[distance < (0.8 if touching else 1.3)].any():
            continue
        placed, centre = placed + 1, at
        patch[(distance < 1) & (patch == 0)] = placed
        if placed == count:
            break
    return objects


def _stain(objects: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Fluorescence of about 1 inside the objects, with chromatin texture and optical blur."""
    brightness = np.append(0, random.uniform(0.85, 1.2, objects.max()))
    return ndimage.gaussian_filter(
        brightness[objects] * (1 + 0.12 * _smooth_noise(objects.shape, 1.8, random)), 0.9
    )


def _camera(photons: np.ndarray, noisy: bool, random: np.random.Generator) -> np.ndarray:
    """16-bit counts: shot noise, read noise, a gain and an offset."""
    if noisy:
        photons = random.poisson(photons) + random.normal(0, 4, photons.shape)
    return np.rint(400 + 12 * photons).clip(0).astype(np.uint16)
