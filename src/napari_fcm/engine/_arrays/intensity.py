"""The intensity scale that maps an image to 0..1 without letting hot or dead pixels set the range."""

import functools
from dataclasses import dataclass

import numpy as np

from .._compute.threads import map_threads
from .geometry import grow, slabs
from .inputs import inside_mask

# A group of touching far-out pixels up to this size is a sensor fault; a larger one is an object.
SPECK = 16
_SAMPLE = 8192

Fill = tuple[float, ...] | None  # Each channel's value on a solid fill around the subject.


@dataclass(frozen=True, eq=False)
class Scale:
    """``scaled = (clip(value, low, high) - origin) / span``, with one origin and span for all channels."""

    origin: float
    span: float
    low: np.ndarray  # (C,), in the image's units.
    high: np.ndarray
    clips: bool  # Whether any known value lies outside low..high.
    bulk: float  # The share of the span that 98% of the pixels cover.

    def to_unit(self, values: np.ndarray) -> np.ndarray:
        return (np.asarray(values, float) - self.origin) / self.span

    def to_image(self, values: np.ndarray | float) -> np.ndarray:
        return np.asarray(values, float) * self.span + self.origin

    @property
    def zero(self) -> float:
        """The scaled value of no signal, about which a gain acts.

        That is the image's 0, unless the image goes below it or sits on an offset larger than its range.
        """
        return min(max(-self.origin / self.span, -1.0), 0.0)

    def write(self, image: np.ndarray, out: np.ndarray) -> None:
        """Scale a (C, Z, Y, X) image into float32 `out`."""
        single = np.can_cast(image.dtype, np.float32) and 1e-30 < self.span < 1e30 and abs(self.origin) < 1e30
        real = np.float32 if single else np.float64
        with np.errstate(all="ignore"):  # NaN, infinity and whatever lies outside the mask.
            work = np.subtract(image, real(self.origin), dtype=real)
            if self.clips:
                low, high = (
                    (limit - self.origin).astype(real)[:, None, None, None] for limit in (self.low, self.high)
                )
                work.clip(low, high, out=work)
            np.multiply(work, real(1 / self.span), out=out, casting="same_kind")


UNSCALED = Scale(0.0, 1.0, np.zeros(1), np.ones(1), False, 1.0)


def usable_pixels(image: np.ndarray, mask: np.ndarray | None, fill: Fill = None) -> np.ndarray | None:
    """Where a (C, Z, Y, X) image is finite, inside `mask` and not `fill`; None if that is everywhere."""
    valid = None if mask is None else inside_mask(mask)
    if fill is not None:
        valid = off_fill(image, fill) if valid is None else off_fill(image, fill) & valid
    if image.dtype.kind == "f":
        for channel in image:
            finite = np.isfinite(channel)
            valid = finite if valid is None else np.logical_and(finite, valid, out=finite)
    return None if valid is None or valid.all() else valid


def off_fill(image: np.ndarray, fill: tuple[float, ...]) -> np.ndarray:
    """Where a (C, Z, Y, X) image differs from the `fill`."""
    return np.asarray((image != np.array(fill, image.dtype)[:, None, None, None]).any(axis=0))


def spread_indices(size: int, count: int) -> np.ndarray:
    """`count` ascending indices below `size`, evenly spread, that no periodic pattern can alias."""
    if count >= size:
        return np.arange(size)
    rank = np.arange(count)
    jitter = rank * 0.6180339887498949
    return ((rank + jitter - np.floor(jitter)) * (size / count)).astype(np.int64)


_sampled = functools.lru_cache(16)(spread_indices)  # The frames of a series all want the same ones.


def measure_scale(image: np.ndarray, valid: np.ndarray | None, *, keep_specks: bool = False) -> Scale:
    """The scale of a (C, Z, Y, X) image with at least one valid pixel.

    Specks that lie further from the bulk of the values than the bulk is wide are clipped to the range of
    everything else. An image without such specks is not clipped at all.
    """
    limits, bulk, clips = [], 0.0, False
    for channel in image:
        low, high, sample = _extremes_and_sample(channel, valid)
        trim = max(len(sample) // 100, min(SPECK, len(sample) // 20))
        ranked = sample.astype(np.promote_types(sample.dtype, np.float32))  # These sort fastest.
        ranked.sort()
        bottom, top = float(ranked[trim]), float(ranked[-1 - trim])
        bulk = max(bulk, top - bottom)
        kept = low, high
        if not keep_specks:
            kept = (
                -_last_real(channel, valid, -1, -top, -bottom, -low),
                _last_real(channel, valid, 1, bottom, top, high),
            )
        clips |= kept != (low, high)
        limits.append(kept)
    lows, highs = np.array(limits).T
    span = max(high - low for low, high in limits) or 1.0
    if not 1e-300 < span < 1e300:
        raise ValueError(f"the image's values span {span:g}; the range must lie between 1e-300 and 1e300")
    return Scale(min(limits)[0], span, lows, highs, clips, bulk / span)


def _extremes_and_sample(channel: np.ndarray, valid: np.ndarray | None) -> tuple[float, float, np.ndarray]:
    """The extremes of the valid values, and a sample of them."""
    stride = max(1, (channel.size if valid is None else int(np.count_nonzero(valid))) // _SAMPLE)

    def summarise(box: tuple[slice, ...]) -> tuple[float, float, np.ndarray]:
        values = channel[box].ravel() if valid is None else channel[box][valid[box]]
        if not values.size:
            return np.inf, -np.inf, values
        sample = values if stride == 1 else values.take(_sampled(values.size, -(-values.size // stride)))
        return float(values.min()), float(values.max()), sample

    lows, highs, samples = zip(*map_threads(summarise, slabs(channel.shape, 2**20)), strict=True)
    return min(lows), max(highs), np.concatenate(samples)


def _last_real(
    channel: np.ndarray, valid: np.ndarray | None, sign: int, bottom: float, top: float, extreme: float
) -> float:
    """The greatest value of ``sign * channel`` that is not in a far-out speck, given the bulk's range."""
    while extreme > (fence := top + (top - bottom)):
        far = channel > np.float64(fence) if sign > 0 else channel < np.float64(-fence)
        if valid is not None:
            far &= valid
        values = sign * channel[far].astype(float)
        # An object raises the fence, and a hot pixel inside it may still lie beyond the new one.
        raised = _brightest_object(far, values)
        if raised is None:
            rest = channel[~far if valid is None else ~far & valid]
            return sign * float(rest.max() if sign > 0 else rest.min())
        top = raised
    return extreme


def _brightest_object(far: np.ndarray, values: np.ndarray) -> float | None:
    """A level that more than SPECK of the `far` pixels in objects reach; None if all are specks."""
    if values.size <= SPECK:
        return None
    index = np.flatnonzero(far)
    peak = np.unravel_index(index[values.argmax()], far.shape)
    around = grow(tuple(slice(p, p + 1) for p in peak), (SPECK,) * 3, far.shape)[0]
    # Usually the brightest pixel lies in an object, and labelling its surroundings is enough.
    if not _in_objects(far[around]).any():
        values = values[_in_objects(far)]
    return float(np.partition(values, -SPECK - 1)[-SPECK - 1]) if values.size else None


def _in_objects(far: np.ndarray) -> np.ndarray:
    from scipy import ndimage

    groups = ndimage.label(far, np.ones((3, 3, 3)))[0][far]
    return np.bincount(groups)[groups] > SPECK
