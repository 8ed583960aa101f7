"""Simulated images and brush strokes for the accuracy suites."""

import numpy as np
from scipy import ndimage

from napari_fcm.engine import add_noise

GREYS = np.array([10, 70, 140, 220], np.uint8)  # Those of Zhu & Wang's phantom...
NOISES = [(0.03, 0), (0.04, 0), (0, 0.1), (0.02, 0.1)]  # ...and their Gaussian variances and impulses.
WHITE_MATTER = 3


def quadrants():
    y, x = np.indices((128, 128), np.uint8) // 64
    return 1 + x + 2 * y


def phantoms(rng):
    """(name, image, truth): quadrants, and coarse and fine regions, under each noise."""
    layouts = {"quadrants": quadrants()}
    for name, blur in ("coarse", 10), ("fine", 4):
        halves = ndimage.gaussian_filter(rng.normal(size=(2, 256, 256)), blur, axes=(1, 2)) > 0
        layouts[name] = np.tensordot([1, 2], halves, 1).astype(np.uint8) + 1
    for name, truth in layouts.items():
        for variance, impulses in NOISES:
            image = add_noise(GREYS[truth - 1], gaussian_var=variance, salt_pepper=impulses, rng=rng)
            yield f"{name}, {variance}, {impulses}", image, truth


def _magnitude(case, gain, percent, rng):
    """What a scanner gives: Rician noise, in percent of white matter."""
    sigma = percent / 100 * case.image[case.truth == WHITE_MATTER].mean()
    noise = rng.normal(0, sigma, (*gain.shape, 2)).view(complex)[..., 0]
    return np.abs(case.image * gain + noise).astype(np.float32)


def scans(clean, rng):
    """A clean brain under noise and a smooth gain, with its range in percent."""
    grid = [np.polynomial.legendre.legvander(np.linspace(-1, 1, n), 2) for n in clean.image.shape]
    for noise, spread in (3, 20), (5, 40), (9, 40):
        shape = np.einsum("ijk,zi,yj,xk->zyx", rng.normal(size=(3, 3, 3)), *grid, optimize=True)
        brain = shape[clean.truth != 0]
        gain = np.interp(shape, (brain.min(), brain.max()), (1 - spread / 200, 1 + spread / 200))
        yield clean._replace(name=f"noise {noise}, gain {spread}", image=_magnitude(clean, gain, noise, rng))


def coil_scans(clean, rng):
    """The same brain at 2 mm, in a ring of receive loops 50 mm in radius whose gain spans up to 5 to 1."""
    box = tuple(slice(used.min(), used.max() + 1, 2) for used in np.nonzero(clean.truth))
    small = clean._replace(image=clean.image[box], truth=clean.truth[box], spacing=(2.0, 2.0, 2.0))
    a, b, c = np.ix_(*(2 * np.arange(n) - n for n in small.truth.shape))  # Millimetres from the middle.
    for loops, span in (8, 2), (8, 3), (6, 5), (1, 5):
        power = 0
        for turn in np.exp(2j * np.pi * (rng.random() + np.arange(loops) / loops)):
            across = (a - turn.real * (a.max() + 20)) ** 2 + (b - turn.imag * (b.max() + 20)) ** 2
            power = power + (1 + (across + c**2) / 50**2) ** -3  # A loop's field on its axis, squared.
        weak, usual, strong = np.quantile(power[small.truth != 0], [0.01, 0.5, 0.99])
        gain = (power / usual) ** (np.log(span) / np.log(strong / weak))
        yield small._replace(name=f"{loops} loops, span {span}", image=_magnitude(small, gain, 2.7, rng))


def contrasts(path, rng):
    """A subject's T1, inversion recovery and FLAIR as channels, each multiplied by 1 to 16."""
    with np.load(path) as stored:
        channels = [stored[name] * 16 ** rng.random() for name in ("image", "t1ir", "flair")]
    return np.stack(channels, axis=-1, dtype=np.float32)


def strokes(truth, rng, count=20, length=32):
    """A few minutes of painting: in each class, `count` wandering strokes, half of them near its edge."""
    painted, in_plane = np.zeros_like(truth, np.uint8), (1,) * (truth.ndim - 2)
    for number in range(1, truth.max() + 1):
        region = truth == number
        core = ndimage.minimum_filter(region, (*in_plane, 3, 3))
        if 2 * core.sum() < region.sum():  # A thin class has to be painted up to its edge.
            core = region
        rim = core & ~ndimage.minimum_filter(region, (*in_plane, 9, 9))
        for zone in [core, rim] if rim.any() else [core, core]:
            for *plane, y, x in rng.choice(np.argwhere(zone), count // 2) if zone.any() else ():
                allowed = core[tuple(plane)]
                brush = ndimage.binary_dilation(wander(allowed, complex(x, y), length, rng))
                painted[tuple(plane)][brush & allowed] = number
    return painted


def wander(allowed, place, length, rng):
    """A path that keeps its heading, but for a tremor, and bends to stay where it is allowed."""
    path, heading = np.zeros_like(allowed), np.exp(2j * np.pi * rng.random())
    for _ in range(length):
        path[round(place.imag), round(place.real)] = True
        for bent in heading * np.exp(1j * (rng.normal(0, 0.15) + np.array([0, 0.6, -0.6, 1.2, -1.2]))):
            y, x = round((place + bent).imag), round((place + bent).real)
            if 0 <= y < allowed.shape[0] and 0 <= x < allowed.shape[1] and allowed[y, x]:
                place, heading = place + bent, bent
                break
    return path
