"""Seeded noise of the kinds that cameras, scanners and the papers produce."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ._arrays.axes import Layout
from ._arrays.geometry import slabs
from ._arrays.inputs import image_layout, is_masked
from ._arrays.named import described
from ._arrays.slabs import Index, as_array
from ._compute.threads import map_threads
from .parameters import Parameter, check_parameters
from .types import ImageLike


def _strength(name: str, label: str, help: str, maximum: float = 10) -> Parameter:
    return Parameter(name, float, 0.0, help, 0, maximum, label=label)


NOISE_PARAMETERS = (
    _strength(
        "gaussian_var", "Gaussian variance", "Variance of Gaussian noise, with the image's range as 1."
    ),
    _strength(
        "salt_pepper", "Salt and pepper", "Share of values set to the bottom or the top of the range.", 1
    ),
    _strength("speckle_var", "Speckle variance", "Variance of noise that multiplies the signal."),
    _strength("poisson", "Shot noise", "Shot noise: 1 / photons at the top of the range (0.01 is 100)."),
    _strength("rician", "Rician noise", "Standard deviation of MR magnitude noise, with the range as 1."),
    _strength("bias", "Uneven gain", "Range of a smooth gain: 0.4 runs from 0.8 to 1.2.", 2),
)
_MOST_PHOTONS = 1e15  # NumPy draws no counts far above this, where shot noise is below rounding anyway.


class Range(NamedTuple):
    """The two values of an image that the strengths of noise count as 0 and 1."""

    low: float
    high: float


def add_noise(
    image: ImageLike,
    *,
    gaussian_var: float = 0,
    salt_pepper: float = 0,
    speckle_var: float = 0,
    poisson: float = 0,
    rician: float = 0,
    bias: float = 0,
    value_range: Sequence[float] | None = None,
    axes: str | None = None,
    rng: int | np.random.Generator | None = None,
) -> np.ndarray:
    """Return a noisy copy of an image, in the same dtype and units.

    Strengths refer to a scale on which the range is 0..1. The range is the image's own minimum..maximum.
    On a uint8 image, `gaussian_var`, `salt_pepper` and `speckle_var` use 0..255 instead, as the papers and
    scikit-image do. The kinds are applied in the order bias, Poisson, speckle, Rician, Gaussian, salt and
    pepper. The result is clipped only to what the dtype can hold.

    Parameters
    ----------
    image : array
        Of any shape and real dtype. NaN, infinity, masked entries and an alpha channel are kept as they are.
    gaussian_var : float
        Variance of added Gaussian noise.
    salt_pepper : float
        Share of the values that are set to the bottom or the top of the range, with equal chance.
    speckle_var : float
        Variance of n in x·(1 + n), for Gaussian n.
    poisson : float
        Variance of shot noise at the top of the range, which is 1 / the photon count there.
    rician : float
        Standard deviation of the real and the imaginary part of MR noise.
    bias : float
        A smooth gain runs from 1 − bias/2 to 1 + bias/2. All frames and channels share it.
    value_range : (float, float), optional
        The range for every kind and every dtype, in the image's units. For a BrainWeb noise level, give 0 and
        the intensity of the brightest tissue.
    axes : str, optional
        As in `segment`. They matter only to `bias` and to telling alpha from a fourth channel.
    rng : int or numpy.random.Generator, optional
        The seed. A seed gives the same noise on any number of threads.

    Returns
    -------
    ndarray
        Of the image's shape and dtype.

    Examples
    --------
    >>> noisy = add_noise(np.full((256, 256), 128, np.uint8), gaussian_var=0.01, rng=0)
    >>> noisy.dtype.name, round(float(noisy.std()) / 255, 2)
    ('uint8', 0.1)
    """
    given = (gaussian_var, salt_pepper, speckle_var, poisson, rician, bias)
    named = {parameter.name: value for parameter, value in zip(NOISE_PARAMETERS, given, strict=True)}
    strength = check_parameters(NOISE_PARAMETERS, named, "add_noise")
    value_range = check_range(value_range)
    axes = described(image, axes, spacing=())[0]
    if is_masked(image):
        image = image.compute() if hasattr(image, "compute") else image
        # What lies under the mask must not widen the range.
        usable = np.ma.masked_invalid(image).compressed()
        filled = image.filled(usable[0] if usable.size else 0)
        noisy = add_noise(filled, **strength, value_range=value_range, axes=axes, rng=rng)
        return np.ma.masked_array(np.where(image.mask, image.data, noisy), image.mask, image.dtype, copy=True)
    noisy = np.array(as_array(image, "image"), order="C")
    if axes is None and not bias and noisy.squeeze().ndim > 3:
        axes = "T" * (noisy.ndim - 1) + "X"
    layout = image_layout(noisy, axes)
    values = noisy[tuple(slice(layout.n_channels if letter == "C" else None) for letter in layout.axes)]
    generator = np.random.default_rng(rng)
    entropy = generator.integers(2**63, size=2).tolist()
    if not any(strength.values()):
        return noisy
    signal_range = value_range or _own_range(values)
    full_range = value_range or (Range(0, 255) if values.dtype == np.uint8 else signal_range)
    gain = _Gain(layout, strength["bias"], generator) if bias else None
    indices = slabs(values.shape)

    def degrade(number: int) -> None:
        random = np.random.Generator(np.random.SFC64([*entropy, number]))
        index = indices[number]
        _degrade(values[index], full_range, signal_range, strength, gain(index) if gain else None, random)

    map_threads(degrade, range(len(indices)))
    return noisy


def check_range(value_range: Sequence[float] | None) -> Range | None:
    """The argument `value_range` as a `Range`, or an error that names it."""
    if value_range is None:
        return None
    if np.shape(value_range) != (2,) or not -math.inf < value_range[0] < value_range[1] < math.inf:
        raise ValueError(f"value_range must be two finite numbers, the lower one first, not {value_range!r}")
    return Range(*map(float, value_range))


def _own_range(values: np.ndarray) -> Range:
    low, high = values.min(), values.max()
    if not (np.isfinite(low) and np.isfinite(high)):
        finite = np.isfinite(values)
        low, high = values.min(where=finite, initial=np.inf), values.max(where=finite, initial=-np.inf)
    if low < high:
        return Range(low, high)
    # A constant image has no range of its own: take the one between zero and its value.
    return Range(min(low, 0), max(low, 0)) if low == high != 0 else Range(0, 1)


def _degrade(
    slab: np.ndarray,
    full_range: Range,
    signal_range: Range,
    strength: dict[str, float],
    gain: np.ndarray | None,
    random: np.random.Generator,
) -> None:
    """Add every kind of noise to `slab`, in place.

    The kinds that imitate an instrument (bias, Poisson and Rician) refer to `signal_range`, which never
    depends on the dtype. The others refer to `full_range`.
    """
    finite = np.isfinite(slab) if slab.dtype.kind == "f" else np.True_
    if finite.all():
        finite = np.True_
    if any(value for name, value in strength.items() if name != "salt_pepper"):
        bottom, span = float(full_range.low), float(full_range.high) - float(full_range.low)
        single = np.can_cast(slab.dtype, np.float32) and 1e-30 < span < 1e30
        signal: np.ndarray = slab.astype(np.float32 if single else np.float64)
        if not finite.all():
            signal[~finite] = bottom
        signal -= bottom
        signal /= span
        dark, bright = ((float(value) - bottom) / span for value in signal_range)
        signal = _add_random(signal, dark, bright - dark, strength, gain, random)
        signal *= span
        signal += bottom
        np.copyto(slab, _fit_dtype(signal, slab.dtype), casting="unsafe", where=finite)
    if share := strength["salt_pepper"]:
        draw = random.random(slab.shape, np.float32)
        hit = np.flatnonzero((draw < share) & finite)
        ends = np.array(full_range)
        ends = _fit_dtype(ends, slab.dtype) if ends.dtype.kind == "f" else ends
        slab.flat[hit] = ends.astype(slab.dtype).take(draw.ravel()[hit] < share / 2)


def _add_random(
    signal: np.ndarray,
    dark: float,
    extent: float,
    strength: dict[str, float],
    gain: np.ndarray | None,
    random: np.random.Generator,
) -> np.ndarray:
    """`signal` is on the full range's scale of 0..1, on which its own range runs from `dark` by `extent`."""

    def normal(deviation: float) -> np.ndarray:
        noise = random.standard_normal(signal.shape, np.float32)
        noise *= deviation
        return noise

    if gain is not None:
        signal -= dark
        signal *= gain
        signal += dark
    if strength["poisson"]:
        photons = min(1 / strength["poisson"], _MOST_PHOTONS) / extent
        expected = np.maximum(signal - dark, 0) * photons
        signal = np.minimum(signal, dark) + (random.poisson(expected) / photons).astype(signal.dtype)
    if strength["speckle_var"]:
        signal += signal * normal(strength["speckle_var"] ** 0.5)
    if strength["rician"]:
        deviation = strength["rician"] * extent
        signal = dark + np.sqrt((signal - dark + normal(deviation)) ** 2 + normal(deviation) ** 2)
    if strength["gaussian_var"]:
        signal += normal(strength["gaussian_var"] ** 0.5)
    return signal


def _fit_dtype(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Round and clip `values` so that casting them to `dtype` cannot wrap or overflow."""
    if dtype.kind == "b":
        return values > 0.5
    if dtype.kind == "f":
        largest = min(np.finfo(dtype).max, np.finfo(values.dtype).max)
        return np.clip(values, -largest, largest, out=values)
    limits = np.iinfo(dtype)
    top = np.nextafter(float(limits.max), 0) if dtype.itemsize == 8 else float(limits.max)
    return np.clip(np.rint(values, out=values), float(limits.min), top, out=values)


class _Gain:
    """A random smooth field, quadratic along each spatial axis, evaluated one slab at a time."""

    def __init__(self, layout: Layout, extent: float, generator: np.random.Generator) -> None:
        self.shape = layout.shape
        terms = [
            3 if letter in "ZYX" and n > 1 else 1 for letter, n in zip(layout.axes, self.shape, strict=True)
        ]
        # High orders are damped, or the field would be flat but for its corners.
        self.coefficients = generator.standard_normal(terms) * 0.6 ** np.indices(terms).sum(axis=0)
        coarse = self._evaluate([np.linspace(0, n - 1, min(n, 65)) for n in self.shape])
        self.coefficients.flat[0] -= (coarse.min() + coarse.max()) / 2
        self.coefficients *= extent / (np.ptp(coarse) or 1)
        self.coefficients.flat[0] += 1

    def __call__(self, index: Index) -> np.ndarray:
        return np.maximum(self._evaluate([np.arange(cut.start, cut.stop) for cut in index]), 0)

    def _evaluate(self, positions: list[np.ndarray]) -> np.ndarray:
        field = self.coefficients
        for along, n in zip(positions, self.shape, strict=True):
            # Each step uses up the first axis of coefficients and appends an axis of pixels.
            x = 2 * along / (n - 1) - 1 if len(field) > 1 else np.zeros(1)
            field = np.einsum("k...,kn->...n", field, np.polynomial.legendre.legvander(x, len(field) - 1).T)
        return field
