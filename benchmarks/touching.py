"""Draws endless kinds of touching objects, with their true outlines.

A `Kind` fixes the objects' shape, the way they are imaged and what else lies around them. Its images differ
in size, crowding, contrast and light, as the fields of one experiment do.
"""

import numpy as np
from scipy import ndimage

SHAPES = (
    "round",
    "round",
    "oval",
    "oval",
    "rods",
    "worms",
    "lumpy",
    "spindles",
    "branched",
    "packed",
    "angular",
)
LOOKS = "flat", "flat", "dome", "grainy", "grainy", "membrane", "DIC", "phase", "rim", "stained"
LOOKS += "lit", "textured", "halo", "blend", "blend"


def between(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def waves(rng, shape, sigma):
    """Noise of unit spread that varies over `sigma` pixels."""
    spectrum = ndimage.fourier_gaussian(np.fft.rfftn(rng.standard_normal(shape)), sigma, shape[-1])
    field = np.fft.irfftn(spectrum, shape, range(len(shape)))
    return (field - field.mean()) / (field.std() or 1)


class Kind:
    """A `small` kind has planes of 128 pixels a side, with objects of the size that the U-Net sees."""

    def __init__(self, seed, small=False):
        self.rng = rng = np.random.default_rng([23, seed])
        self.shape, self.look = str(rng.choice(SHAPES)), str(rng.choice(LOOKS))
        is_thin = self.shape in ("rods", "worms", "spindles", "branched")
        self.ndim = 3 if self.shape in ("round", "oval", "packed") and rng.random() < 0.15 else 2
        self.radius = between(rng, 2.5, 7) if is_thin or self.ndim == 3 else between(rng, 3.5, 28)
        self.radius += 2 * (self.ndim == 3) + 2 * (self.shape in ("branched", "spindles"))
        side = int(np.clip(self.radius * (45 if is_thin else 22), 160, 330))
        self.size = (side, side) if self.ndim == 2 else (36, 64, 64)
        if small:
            self.ndim, self.size = 2, (128, 128)
            self.radius = (
                between(rng, 3, 6.5) + (self.shape == "branched") if is_thin else between(rng, 5, 11)
            )
        self.length = between(
            rng, *{"rods": (2, 6), "worms": (8, 16), "spindles": (3, 7)}.get(self.shape, (1.2, 2.2))
        )
        self.variety, self.zoom = between(rng, 0.06, 0.25 if is_thin else 0.45), between(rng, 0.04, 0.55)
        self.cover = rng.uniform(0.5, 1.1) if self.shape == "packed" else between(rng, 0.08, 0.6)
        self.squeeze = 0.5 if self.shape == "packed" else between(rng, 0.03, 0.3)
        self.huddle, self.overlaid = rng.uniform(0, 1) ** 0.5, self.shape != "packed" and rng.random() < 0.25
        self.unlike, self.drift = between(rng, 0.03, 0.6), between(rng, 0.03, 0.5)
        self.traits = {
            "seam": rng.uniform(0, 0.8) * (rng.random() < 0.7),
            "grain": between(rng, 0.1, 0.45)
            if self.look in ("grainy", "stained")
            else between(rng, 0.02, 0.25),
            "grain size": between(rng, 0.7, max(1, self.radius / 4)),
            "organelle": rng.normal(0, 0.5) * (rng.random() < 0.4),
            "ground": between(rng, 0.01, 0.35),
            "ground size": between(rng, 1, 2 * self.radius),
            "debris": between(rng, 0.05, 1.5) * (rng.random() < 0.6),
            "haze": rng.uniform(0, 0.8) * (rng.random() < 0.5),
            "light": between(rng, 0.02, 0.8),
            "blur": between(rng, 0.5, max(0.9, self.radius / 5)),
            "noise": between(rng, 0.02, 0.35),
            "wall": between(rng, 0.7, max(1, self.radius / 6)),
            "body": rng.uniform(0, 0.5),
        }
        self.sign = -1 if self.look == "stained" or rng.random() < 0.25 else 1
        # Some collections hold images from several instruments, and some images hold things of another kind.
        self.is_mixed = self.look in LOOKS[:5] and rng.random() < 0.35
        self.other = between(rng, 0.3, 1.5) * (self.ndim == 2 and rng.random() < 0.25)
        self.angle, self.sloppy = rng.uniform(0, 7), rng.uniform(0, 0.12)
        self.blend = rng.normal(size=5) * (rng.random(5) < 0.7)
        self.overlaid |= self.look == "lit" and self.shape != "packed"
        if small:
            self.zoom, self.is_mixed, self.cover = 0.1, False, max(self.cover, 0.15)

    def _balls(self, radius, direction):
        """The centres and radii of the balls whose union is one object."""
        rng, along = self.rng, np.linspace(-1, 1, 15)
        reach = radius * max(self.length * rng.lognormal(0, 0.25) - 1, 0)
        line = np.outer(along, direction)
        if self.shape in ("round", "packed", "angular"):
            return line[::7] * radius * rng.uniform(0, 0.35), np.full(3, radius)
        if self.shape == "oval":
            return line * reach * 1.3, radius * np.sqrt(1 - 0.6 * along**2)
        if self.shape == "lumpy":
            return rng.normal(0, 0.45 * radius, (5, 2)), radius * rng.uniform(0.5, 0.9, 5)
        if self.shape == "branched":
            turns = rng.uniform(0, 7, (rng.integers(2, 5), 1)) + rng.normal(0, 0.1, 14).cumsum()
            arms = np.stack([np.cos(turns), np.sin(turns)], -1).cumsum(axis=1) * radius / 4
            widths = np.tile(np.maximum(radius * 0.65 ** np.arange(14), 1.5), len(arms))
            return arms.reshape(-1, 2), widths
        along = np.linspace(-1, 1, 31)
        bend = rng.normal(0, 0.12 if self.shape == "worms" else 0.015, 31).cumsum()
        turns = np.arctan2(*direction) + bend
        path = np.stack([np.sin(turns), np.cos(turns)], -1).cumsum(axis=0) * reach / 15
        taper = {"rods": 0, "worms": 0.5 * along**4, "spindles": 0.75 * abs(along)}[self.shape]
        return path - path.mean(axis=0), np.maximum(radius * (1 - taper), 1.3) * np.ones(31)

    def _objects(self, radius, cover):
        """Numbered objects, and each pixel's depth in its object as a share of the radius."""
        rng, size = self.rng, np.array(self.size)
        labels, height = np.zeros(self.size, np.int32), np.zeros(self.size, np.float32)
        wobble = rng.uniform(0, 0.1) * radius * waves(rng, self.size, radius / 2)
        placed, covered = [], 0
        for _ in range(1500):
            if covered > cover * labels.size and len(placed) > 5:
                break
            own, place = radius * rng.lognormal(0, self.variety), rng.uniform(0, size)
            direction, aside = (v / np.linalg.norm(v) for v in rng.normal(size=(2, self.ndim)))
            if placed and rng.random() < self.huddle:
                near, theirs, other = placed[rng.integers(len(placed))]
                place = near + aside * (own + other) * rng.uniform(0.8, 1.1 * self.length**0.6)
                if self.shape in ("rods", "spindles"):
                    direction = (theirs + 0.2 * direction) / np.linalg.norm(theirs + 0.2 * direction)
            if not ((place >= 0) & (place < size)).all() or labels[tuple(place.astype(int))]:
                continue
            centres, radii = self._balls(own, direction)
            centres, pad = centres + place, 1.5 * radii.max() + 2
            low, high = (centres.min(axis=0) - pad).clip(0), (centres.max(axis=0) + pad).clip(max=size)
            box = tuple(map(slice, low.astype(int), high.astype(int)))
            offsets = [
                (axis[..., None] - at).astype(np.float32)
                for axis, at in zip(np.ogrid[box], centres.T, strict=True)
            ]
            distance = np.sqrt(sum(each**2 for each in offsets))
            if self.shape == "angular":
                turns = rng.uniform(0, 7) + np.linspace(0, 2 * np.pi, rng.integers(4, 7), endpoint=False)
                distance = np.max([offsets[0] * np.cos(t) + offsets[1] * np.sin(t) for t in turns], axis=0)
            depth = (radii - distance).max(axis=-1) + wobble[box] * (own / radius)
            inside = depth > 0
            if inside.sum() < 6 or (labels[box][inside] > 0).mean() > self.squeeze:
                continue
            covered += (labels[box][inside] == 0).sum()
            won = inside if self.overlaid else depth / own > height[box]
            placed.append((place, direction, own))
            labels[box][won], height[box][won] = len(placed), depth[won] / own
        return labels, height

    def draw(self):
        """An image, with any channels last, and its numbered objects."""
        rng, size = self.rng, self.size
        drift, zoom = (0.9, 0.7) if self.is_mixed else (self.drift, self.zoom)
        look = rng.choice(LOOKS[:5]) if self.is_mixed else self.look
        t = {name: value * rng.lognormal(0, drift) for name, value in self.traits.items()}
        t["blur"], t["wall"] = (min(t[name], 1.5 * self.traits[name]) for name in ("blur", "wall"))
        t["noise"], t["ground"], t["grain"] = (min(t[name], 0.45) for name in ("noise", "ground", "grain"))
        radius = np.clip(self.radius * rng.lognormal(0, zoom), 2.2, min(size) / 6)
        labels, height = self._objects(radius, self.cover * rng.lognormal(0, 0.4))
        inside, count = labels > 0, labels.max() + 1
        edge = ndimage.maximum_filter(labels, 2) != ndimage.minimum_filter(labels, 2)
        contact = edge & (ndimage.minimum_filter(labels, 2) > 0)
        to_edge = ndimage.distance_transform_edt(~edge)
        wall = np.exp(-((to_edge / t["wall"]) ** 2) / 2)
        seam = ndimage.gaussian_filter(1.0 * contact, t["wall"]) * 2.5 * t["wall"]
        gains = rng.lognormal(0, self.unlike, count)[labels]
        grain = t["grain"] * waves(rng, size, t["grain size"] * radius / self.radius)
        grain += t["organelle"] * (height + 0.15 * waves(rng, size, radius / 3) > 0.65)
        dome = np.sqrt(1 - (1 - np.minimum(to_edge / radius, 1)) ** 2) * inside
        body = inside * gains * (1 + grain).clip(0.1) * (1 - (t["seam"] * seam).clip(max=0.9))
        if look == "dome":
            body *= 0.2 + 1.1 * np.sqrt(height)
        elif self.look in ("membrane", "rim"):
            patchy = (1 + 1.5 * t["grain"] * waves(rng, size, radius / 2)).clip(0)
            body = (
                1.5 * wall * patchy + body * (t["body"] + 0.5 * (self.look == "rim")) + 0.5 * grain * inside
            )
        elif self.look == "DIC":
            slopes = np.gradient(ndimage.gaussian_filter(dome * gains + 0.15 * grain * inside, 1))[-2:]
            body = (np.cos(self.angle) * slopes[0] + np.sin(self.angle) * slopes[1]) * 2 * radius**0.6
        elif self.look == "phase":
            body *= 0.5 + 0.5 * dome
            body = 2 * ((1 - t["body"]) * ndimage.gaussian_filter(body, 2 + radius / 4) - body)
        elif self.look == "lit":  # Solids in a scanning electron microscope or under a lamp.
            slopes = np.gradient(ndimage.gaussian_filter(np.sqrt(height) + 0.05 * grain * inside, 0.6))[-2:]
            facing = (np.cos(self.angle) * slopes[0] + np.sin(self.angle) * slopes[1]) * radius
            shade = ndimage.gaussian_filter(1.0 * inside, radius / 3) * ~inside
            body *= 2 * t["body"] + abs(self.blend[0]) * (1 - height) ** 3 + 0.4 * np.tanh(facing)
            body -= 0.5 * abs(self.blend[1]) * shade
        elif self.look in ("textured", "halo", "blend"):
            patchy = (1 + 0.5 * waves(rng, size, radius / 1.5)).clip(0)
            rough = waves(rng, size, between(rng, 0.6, 1.5)) * inside
            halo = np.exp(-to_edge / (1.5 * t["wall"] + 1)) * ~inside * patchy
            weights = {"textured": (1, 1, 0, 0, 0.5), "halo": (-0.6, -0.3, 2, -0.3, 0.2)}.get(self.look)
            weights = self.blend + 0.1 if weights is None else weights * (0.3 + abs(self.blend))
            parts = body, wall * patchy, halo, dome, 0.5 * rough
            body = sum(weight * part for weight, part in zip(weights, parts, strict=True))
            body *= 1.3 / np.linalg.norm(weights)
        ground = t["ground"] * waves(rng, size, t["ground size"]) * (1 - 0.7 * inside)
        if self.look in ("textured", "stained"):  # Tissue, with walls and grains of its own.
            field = waves(rng, size, radius * between(rng, 0.3, 1.2))
            ground += t["body"] * ~inside * (np.exp(-((field / 0.25) ** 2)) + 0.4 * waves(rng, size, 1.5))
        for _ in range(rng.poisson(t["debris"] * min(count, 30) / 2)):
            spot, width = rng.uniform(0, size), radius * between(rng, 0.1, 0.5 if rng.random() < 0.85 else 3)
            distance = np.sqrt(
                sum(
                    (axis - at) ** 2 for axis, at in zip(np.ogrid[tuple(map(slice, size))], spot, strict=True)
                )
            )
            ground += (
                rng.normal(0.6, 0.7)
                * min(1, (radius / width) ** 0.7)
                * np.exp(-((distance / width).clip(max=3) ** 3))
                * ~inside
            )
        if self.other:  # Fibres or blotches, in one part of the image.
            field = waves(rng, size, 1.5 * self.radius * self.other)
            things = abs(field) < 0.12 if self.angle < 3.5 else field > 1.3
            ground += 0.7 * (things & ~inside & (waves(rng, size, max(size) / 6) > 0.3))
        image = body + ground + t["haze"] * ndimage.gaussian_filter(body, 1.5 * radius)
        image = (
            self.sign * ndimage.gaussian_filter(image, t["blur"])
            + t["light"] * waves(rng, size, max(size) / 4) / 2
        )
        if self.look == "stained":
            other = 0.4 * waves(rng, size, radius / 2) * ~inside
            stains = np.array([[0.65, 0.7, 0.3], [0.1, 0.9, 0.2]]) * rng.lognormal(0, self.drift / 2, (2, 3))
            image = np.stack([image, other], -1) @ stains
        image = (image + t["noise"] * rng.standard_normal(image.shape)) * between(rng, 50, 200) + 500
        # Nobody outlines exactly.
        shifts = [self.sloppy * min(radius, 12) * waves(rng, size, radius / 2) for _ in size]
        outlined = ndimage.map_coordinates(labels, np.indices(size) + shifts, order=0, mode="nearest")
        return image.astype(np.float32), outlined


def box_of(objects, rng, count=15):
    """Examples: a box around `count` neighbouring objects, with -1 outside it."""
    centres = np.array(ndimage.center_of_mass(objects > 0, objects, np.setdiff1d(objects, 0)))
    near = centres[np.argsort(abs(centres - rng.choice(centres)).max(axis=1))[:count]]
    margin = (np.count_nonzero(objects) / len(centres)) ** (1 / objects.ndim) / 2
    low, high = (near.min(axis=0) - margin).clip(0), near.max(axis=0) + margin + 1
    box, marked = tuple(map(slice, low.astype(int), high.astype(int))), np.full(objects.shape, -1, np.int32)
    marked[box] = objects[box]
    return marked
