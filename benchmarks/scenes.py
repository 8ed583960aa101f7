"""Random scenes with known classes, as a microscope or a scanner would show them.

`train_rating.py` learns from them what a true class looks like. So they hold what real images hold beside
their classes: texture, haze, debris, other structures, uneven light, blur, noise and clipping.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage


class Scene(NamedTuple):
    image: np.ndarray
    truth: np.ndarray  # Classes from 1, and 0 outside the mask. Of two classes, the objects are 2.
    polarity: int  # 1 for bright objects and -1 for dark ones; 0 with more than two classes.


class Painter:
    """Draws one scene from a seed."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng([7, seed])
        self.shape = tuple(fft.next_fast_len(int(self.scale(80, 360)) + k, real=True) for k in (0, 16))
        self.side = min(self.shape)

    def scale(self, low: float, high: float) -> float:
        """A number whose logarithm is uniform."""
        return float(low * (high / low) ** self.rng.random())

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def blurred(self, image: np.ndarray, sigma: float) -> np.ndarray:
        spectrum = ndimage.fourier_gaussian(fft.rfft2(image.astype(np.float32)), sigma, self.shape[1])
        return fft.irfft2(spectrum, self.shape)

    def waves(self, length: float) -> np.ndarray:
        """Standardised noise that is smooth over a length."""
        field = self.blurred(self.rng.standard_normal(self.shape, np.float32), length)
        return (field - field.mean()) / (field.std() or 1)

    def texture(self) -> np.ndarray:
        return (self.waves(self.scale(0.7, 3)) + self.scale(0.2, 3) * self.waves(self.scale(2, 14))) / 1.6

    def patches(self, length: float, cover: float) -> np.ndarray:
        field = self.waves(length) + self.rng.uniform(0, 0.25) * self.waves(length / 3)
        return field > np.quantile(field, 1 - cover)

    def ellipses(self, radius: float, cover: float) -> np.ndarray:
        """Numbered ellipses, which may overlap."""
        out, stretch = np.zeros(self.shape, np.int32), self.scale(1, 3) if self.chance(0.4) else 1.1
        count = np.clip(round(-np.log1p(-cover) * out.size / (np.pi * radius**2)), 1, 700)
        for number in range(1, count + 1):
            size, (y, x) = radius * self.rng.lognormal(0, 0.22), self.rng.uniform(0, self.shape)
            box = tuple(
                slice(max(int(at - size * stretch), 0), min(int(at + size * stretch) + 2, length))
                for at, length in zip((y, x), self.shape, strict=True)
            )
            rows, columns = np.ogrid[box]
            turned = (rows - y + 1j * (columns - x)) * np.exp(1j * self.rng.uniform(0, np.pi))
            out[box][np.hypot(turned.real / stretch, turned.imag * stretch) < size] = number
        return out

    def lines(self) -> np.ndarray:
        """Fibres, or a closed network."""
        out, width = np.zeros(self.shape, bool), self.scale(0.8, 6)
        for _ in range(self.rng.integers(1, 4)):
            field = self.waves(self.scale(3, 9) * width**0.7 + 4)
            out |= np.abs(field - self.rng.uniform(0, 1.5)) < width * np.hypot(*np.gradient(field))
        return out

    def shapes(self) -> np.ndarray:
        kind = self.rng.random()
        if kind < 0.5:
            cover = self.scale(0.001, 0.1) if self.chance(0.35) else self.scale(0.05, 0.8)
            return self.ellipses(self.scale(2, min(self.side / 4, self.side * cover**0.5)), cover)
        if kind < 0.75:
            return ndimage.label(self.patches(self.scale(2, self.side / 5), self.rng.uniform(0.03, 0.85)))[0]
        return self.lines().astype(np.int32)

    def objects(self) -> tuple[np.ndarray, np.ndarray]:
        """Two classes, and the signal: about 1 in objects and 0 on the background."""
        rng, numbered = self.rng, self.shapes()
        # Where other things are plainly there, a few bright spots are taken for debris and not for objects.
        inside, few = numbered > 0, np.mean(numbered > 0) < 0.025
        clutter = rng.uniform(0, 0.5 if few else 1)
        heights = rng.lognormal(0, rng.uniform(0, 0.9) * clutter**0.7, numbered.max() + 1)[numbered]
        signal = inside * heights * np.exp(rng.uniform(0, 0.4) * clutter * self.texture())
        if self.chance(0.3):  # Brightness that changes across the field, as with depth or staining.
            signal *= np.exp(rng.uniform(0, 0.5) * self.waves(self.scale(10, 60)))
        if self.chance(0.35):  # Cells and vessels are thickest in the middle, and thin ones are dim.
            depth, rim = ndimage.distance_transform_edt(inside), self.scale(0.15, 0.8)
            signal *= 1 + (1 / rim - 1) * np.minimum(depth / (0.8 * depth.max() + 1), 1) ** rng.uniform(1, 2)
        if self.chance(0.25):  # Granules or holes within the objects.
            grains = self.patches(self.scale(1, 5), self.scale(0.01, 0.2))
            signal *= 1 + grains * (self.scale(0.3, 2) if self.chance(0.7) else -rng.uniform(0.3, 0.8))
        ground = rng.uniform(0, 0.35) * clutter * self.texture()
        if self.chance(0.3) and not few:  # Tissue, or faint things that are out of focus.
            other = self.patches(self.scale(3, self.side / 4), rng.uniform(0.1, 0.85))
            level = rng.uniform(0.05, 0.4) if self.chance(0.6) else -rng.uniform(0.1, 1)
            ground += level * self.blurred(other, self.scale(0.5, 8)) * np.exp(0.2 * self.texture())
        signal += ground * (1 if self.chance(0.5) else ~inside)
        if self.chance(0.35):  # Haze, or the halo of phase contrast.
            signal += rng.uniform(-0.4, 0.9) * self.blurred(signal, self.scale(3, 25))
        if self.chance(0.45) and not few:
            height = np.quantile(signal[inside], 0.7) * self.scale(1, 12)
            debris = self.debris(inside.mean() / 6) * height * (1 if self.chance(0.65) else -0.5)
            signal += debris + rng.uniform(0, 0.5) * self.blurred(debris, self.scale(3, 20))
        return 1 + inside, signal

    def debris(self, most: float) -> np.ndarray:
        """Dust, a clump or a scale bar, which covers at `most` this share."""
        cover = self.scale(0.0005, min(most, 0.04))
        largest = max(self.side * (cover / np.pi) ** 0.5, 1.5)
        found = self.ellipses(largest if self.chance(0.5) else self.scale(1.5, largest), cover) > 0
        return self.blurred(found, self.scale(0.3, 2))

    def regions(self, count: int) -> np.ndarray:
        """Classes from 0, as nested layers or as phases that touch each other anywhere."""
        rng, length = self.rng, self.scale(2, self.side / 9)
        shares = rng.dirichlet(np.full(count, self.scale(1, 6))) + 0.01
        shares /= shares.sum()
        if self.chance(0.45):
            field = self.waves(length) + rng.uniform(0, 0.3) * self.waves(length / 2.5)
            return np.digitize(field, np.quantile(field, shares.cumsum()[:-1]))
        order = rng.permutation(count)
        out, covered = np.full(self.shape, order[0]), shares[order[0]]
        for k in order[1:]:
            covered += shares[k]
            cover, size = shares[k] / covered, length * self.scale(0.6, 1.6)
            out[self.patches(size, cover) if self.chance(0.7) else self.ellipses(2 * size, cover) > 0] = k
        return out

    def materials(self) -> tuple[np.ndarray, np.ndarray]:
        """Three or more classes, and the signal, whose smallest step between classes is 1."""
        rng, count = self.rng, int(self.rng.choice([3, 3, 3, 3, 4, 4, 5, 6]))
        rare = self.chance(0.33)  # The brightest class is then a few inclusions.
        classes = self.regions(count - rare)
        gaps = np.exp(rng.uniform(0, 2.3 if self.chance(0.35) else 0.8, count - 1))
        if rare:
            classes[self.ellipses(self.scale(2.5, 12), self.scale(0.0015, 0.05)) > 0] = count - 1
            gaps[-1] = max(gaps[-1], gaps.max() * self.scale(0.7, 4))
        gaps /= gaps.min()
        room = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
        spreads = room * rng.uniform(0.2, 1, count) * rng.uniform(0, 0.36)
        texture = self.texture()
        signal = np.append(0, gaps.cumsum())[classes] + spreads[classes] * texture
        if self.chance(0.3):  # The last class has a long tail, as bone has in CT.
            signal += (classes == count - 1) * gaps[-1] * self.scale(0.3, 2) * np.exp(0.7 * self.texture())
        if self.chance(0.35):  # Vessels, metal or dirt that belong to no class, and are rarer than any.
            most = np.clip(np.bincount(classes.ravel()).min() / classes.size / 4, 0.0005, 0.025)
            signal += self.debris(most) * gaps.sum() * self.scale(0.3, 3) * rng.choice([1, -1])
        if self.chance(0.4):
            return count - classes, signal.max() - signal
        return 1 + classes, signal

    def tissues(self) -> tuple[np.ndarray, np.ndarray]:
        """Three folded layers, as in a brain: thin, with many mixed pixels, and often with vessels."""
        rng, length = self.rng, self.scale(1.8, 7)
        field = self.waves(length) + rng.uniform(0, 1) * self.waves(3 * length)
        shares = rng.dirichlet(rng.choice([0.3, 1]) * np.array([8, 20, 17])) + 0.01
        limits = np.quantile(field, (shares / shares.sum()).cumsum()[:2])
        levels = np.array([0, self.scale(0.7, 5), 1]).cumsum()
        classes = np.digitize(field, limits)
        signal = levels[classes] + rng.uniform(0.03, 0.25) * self.texture()
        signal += rng.uniform(0, 0.4) * np.tanh(field - limits[1]) + rng.uniform(0, 0.8) * np.minimum(
            field - limits[0], 0
        )
        signal = self.blurred(signal, rng.uniform(0.3, 0.3 * length))
        if self.chance(0.5):
            signal += self.debris(0.03) * levels[2] * self.scale(0.3, 1.5) * rng.choice([1, -1])
        if self.chance(0.4):
            return 3 - classes, signal.max() - signal
        return 1 + classes, signal

    def light(self) -> np.ndarray:
        """From -1/2 to 1/2."""
        y, x = np.indices(self.shape) / self.side - self.rng.uniform(0.2, 0.8, (2, 1, 1))
        a, b, c, d = self.rng.standard_normal(4) * (self.rng.random(4) < 0.6) + 1e-3
        field = a * y + b * x - 2 * abs(c) * (y * y + x * x) + 0.3 * d * self.waves(self.side / 5)
        return (field - field.min()) / np.ptp(field) - 0.5

    def recorded(self, signal: np.ndarray) -> np.ndarray:
        """The signal after optics, light, noise and a camera's range."""
        rng = self.rng
        image = ndimage.gaussian_filter(
            signal, rng.uniform(0, 1.2) if self.chance(0.75) else rng.uniform(1, 3)
        )
        image += self.scale(0.05, 3) - np.quantile(image, 0.01)
        if self.chance(0.35):
            image *= self.scale(1.1, 4.5) ** self.light()
        if self.chance(0.3):
            image += self.scale(0.2, 3.5) * (self.light() + 0.5)
        noise = rng.standard_normal(self.shape) if self.chance(0.6) else 0.6 * self.waves(self.scale(0.5, 2))
        if self.chance(0.4):  # Shot noise.
            noise *= np.sqrt(np.maximum(image, 0) / np.median(np.abs(image)))
        image += noise * (self.scale(0.015, 0.7) if self.chance(0.95) else rng.uniform(0.6, 1))
        if self.chance(0.15):
            image = np.minimum(image, np.quantile(image, 1 - self.scale(0.002, 0.15)))
        if self.chance(0.12):
            image = np.maximum(image, np.quantile(image, self.scale(0.02, 0.5)))
        if self.chance(0.4):
            return np.rint((image - image.min()) * (self.scale(40, 255) / np.ptp(image))).astype(np.uint8)
        return image.astype(np.float32)

    def scene(self) -> Scene:
        polarity = int(self.rng.choice([1, -1, 0], p=[0.35, 0.15, 0.5]))
        truth, signal = (
            self.objects() if polarity else self.tissues() if self.chance(0.3) else self.materials()
        )
        signal *= polarity or 1
        if self.chance(0.08 if polarity else 0.25):  # A mask, at whose rim the subject may fade.
            inside = self.patches(self.side / 6, self.rng.uniform(0.4, 0.9))
            fading = self.rng.uniform(0, 2) * np.ptp(np.quantile(signal, [0.05, 0.95])) * self.chance(0.6)
            truth, signal = truth * inside, signal - fading * self.blurred(~inside, self.scale(0.5, 2))
        elif self.chance(0.05):  # A mask of organs or grains, which leaves out most boundaries.
            truth = truth * ((ndimage.morphological_gradient(truth, 3) == 0) | self.patches(8, 0.2))
        return Scene(self.recorded(signal), truth.astype(np.uint8), polarity)
