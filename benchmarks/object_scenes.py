"""Random scenes of objects on a background, from which `train_edges.py` learns where an object ends."""

from typing import NamedTuple

import numpy as np
from scenes import Painter
from scipy import fft, ndimage, spatial


class ObjectScene(NamedTuple):
    image: np.ndarray
    truth: np.ndarray  # 1 for the background, 2 for the objects, and 0 outside the mask.
    polarity: int  # 1 for bright objects and -1 for dark ones.
    diameter: float  # What a user would give as the hint.
    needs_hints: bool  # Whether it also holds other plain things, so that only the hints say which are meant.


class ObjectPainter(Painter):
    """Draws one scene from a seed."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng([8, seed])
        self.radius = self.scale(1.5, 60) if self.chance(0.6) else self.scale(4, 25)
        side = np.clip(self.radius * self.scale(8, 24), self.scale(64, 160), 320)
        self.shape = tuple(fft.next_fast_len(int(side) + k, real=True) for k in (0, 16))
        self.side = min(self.shape)

    def packed(self, radius: float) -> np.ndarray:
        """Numbered cells that press against each other, in colonies or everywhere."""
        rng, stretch = self.rng, self.scale(1, 2.5) if self.chance(0.5) else 1
        pitch = 2 * radius * np.array([stretch, 1 / stretch]) ** 0.5 * rng.uniform(0.9, 1.4)
        seeds = np.moveaxis(np.mgrid[: self.shape[0] : pitch[0], : self.shape[1] : pitch[1]], 0, -1)
        seeds = (seeds / pitch + rng.uniform(-0.35, 0.35, seeds.shape)).reshape(-1, 2)
        points = np.indices(self.shape) + radius * rng.uniform(0, 0.5) * self.warp(2 * radius)
        distances, nearest = spatial.KDTree(seeds).query(np.moveaxis(points, 0, -1) / pitch, 2)
        gap = (rng.uniform(0.5, 3) + rng.uniform(0, 0.25) * radius) / pitch.mean()
        inside = (distances[..., 0] < rng.uniform(0.45, 0.8)) & (np.diff(distances)[..., 0] > gap)
        where = np.clip(seeds * pitch, 0, np.subtract(self.shape, 1)).astype(int).T
        kept = self.patches(radius * self.scale(1, 8), rng.uniform(0.15, 1))[*where]
        return (nearest[..., 0] + 1) * inside * kept[nearest[..., 0]]

    def warp(self, length: float) -> np.ndarray:
        return np.array([self.waves(length), self.waves(length)])

    def tubes(self, radius: float) -> np.ndarray:
        """Numbered vessels, fibres or membranes. Where they vary, the first is the widest."""
        out, thinning = np.zeros(self.shape, np.int32), self.scale(1, 2.2) if self.chance(0.6) else 1
        for number in range(self.rng.integers(1, 4), 0, -1):
            width = max(radius / thinning ** (number - 1), 0.6)
            field = self.waves(self.scale(2.5, 9) * width**0.7 + 4)
            near = np.abs(field - self.rng.uniform(0, 1.2)) < width * np.hypot(*np.gradient(field))
            out[near & (self.patches(self.side / 8, 0.6) if self.chance(0.4) else True)] = number
        return out

    def things(self, radius: float) -> tuple[np.ndarray, bool]:
        """Numbered things of about this size, and whether they are tubes."""
        kind = self.rng.random()
        if kind < 0.4:
            cover = self.scale(0.002, 0.1) if self.chance(0.4) else self.scale(0.08, 0.6)
            numbered = self.ellipses(radius, max(cover, 5 * radius**2 / self.side**2) % 0.7)
            moved = np.indices(self.shape) + radius * self.rng.uniform(0, 0.25) * self.warp(radius)
            return ndimage.map_coordinates(numbered, moved, order=0, mode="nearest"), False
        if kind < 0.55:
            return self.packed(max(radius, 3)), False
        if kind < 0.72:
            return ndimage.label(self.patches(radius * 0.8 + 1, self.rng.uniform(0.03, 0.8)))[0], False
        return self.tubes(max(radius / 3, 0.7)), True

    def stained(self, numbered: np.ndarray, clutter: float, *, are_tubes: bool) -> np.ndarray:
        """The objects' signal, which is about 1."""
        rng, inside = self.rng, numbered > 0
        heights = rng.lognormal(0, rng.uniform(0, 0.8) * clutter**0.7, numbered.max() + 1)
        if are_tubes:  # Thin ones are dim.
            heights = self.scale(1, 1 + 2 * clutter) ** -np.arange(-1.0, len(heights) - 1)
        signal = inside * heights[numbered] * np.exp(rng.uniform(0, 0.6) * clutter * self.texture())
        if self.chance(0.35):  # Brightness that changes across the field, as with depth.
            signal *= np.exp(rng.uniform(0, 0.6) * clutter * self.waves(self.scale(10, 60)))
        depth = self.blurred(inside, self.radius * self.scale(0.15, 0.6) / (3 if are_tubes else 1))
        depth = np.clip(2 * depth - 1, 0, 1)
        if self.chance(0.35 * clutter**0.5):  # Cells are rounded, and so thin out towards their edge.
            signal *= np.maximum(depth, 0.03) ** rng.uniform(0.2, 0.6)
        elif self.chance(0.3 * clutter**0.5):  # Or they bulge in the middle.
            signal *= (1 + self.scale(0.3, 3) * depth ** rng.uniform(1, 2)) / 1.5
        elif self.chance(0.3 * clutter**0.5):  # Or it is their rim that takes the stain.
            signal *= 1 - rng.uniform(0.2, 0.8) * depth
        if self.chance(0.5 * clutter**0.5):  # Granules or holes.
            grains = self.patches(max(self.radius * self.scale(0.04, 0.25), 1), self.scale(0.03, 0.45))
            signal *= 1 + grains * (self.scale(0.3, 2) if self.chance(0.4) else -rng.uniform(0.3, 1))
        return signal

    def surroundings(self, clutter: float, cover: float) -> np.ndarray:
        """What is not meant, but is fainter than the objects or out of focus."""
        rng = self.rng
        ground = rng.uniform(0, 0.3) * clutter * self.texture()
        if self.chance(0.3):  # Tissue.
            tissue = self.patches(self.radius * self.scale(0.7, 8), rng.uniform(0.1, 0.85))
            level = rng.uniform(0.05, 0.45) if self.chance(0.65) else -rng.uniform(0.1, 0.7)
            ground += (
                clutter * level * self.blurred(tissue, self.scale(0.5, 8)) * np.exp(0.25 * self.texture())
            )
        if self.chance(0.35):  # Others of their kind, in other planes.
            others = self.ellipses(self.radius, cover * self.scale(0.3, 3) % 0.7) > 0
            blur = self.radius * self.scale(0.15, 1.2)
            ground += clutter * rng.uniform(0.1, 0.5) * self.blurred(others, blur) * (1 + blur / self.radius)
        if self.chance(0.45) and self.radius > 4:  # Fibres and grains.
            others = self.things(self.radius * self.scale(0.08, 0.35))[0] > 0
            ground += clutter * rng.uniform(0.1, 0.7) * others * np.exp(0.5 * self.texture())
        return ground

    def rivals(self) -> np.ndarray:
        """Plain things of another size: cells around what is meant, or grains beside it."""
        if self.radius < 8 or (self.radius < 14 and self.chance(0.5)):
            others = self.patches(self.radius * self.scale(3, 12), self.rng.uniform(0.2, 0.8))
            return self.scale(0.4, 2) * self.blurred(others, self.scale(0.5, 3))
        others = self.things(self.radius * self.scale(0.1, 0.25))[0] > 0
        return self.scale(0.4, 1.3) * others * np.exp(0.3 * self.texture())

    def scene(self) -> ObjectScene:
        rng, polarity = self.rng, 1 if self.chance(0.7) else -1
        numbered, are_tubes = self.things(self.radius)
        inside, clutter = numbered > 0, rng.uniform(0, 0.25) if self.chance(0.3) else rng.uniform(0.25, 1)
        signal = self.stained(numbered, clutter, are_tubes=are_tubes)
        signal += self.surroundings(clutter, inside.mean()) * (1 if self.chance(0.5) else ~inside)
        if needs_hints := self.chance(0.12):
            signal += self.rivals()
        if self.chance(0.35 * clutter**0.3):  # Soft optics. People then draw outlines below the half height.
            blur = self.radius * self.scale(0.04, 0.3) / (2 if are_tubes else 1)
            signal = self.blurred(signal, blur)
            outside = ndimage.distance_transform_edt(~inside)
            is_open = ndimage.maximum_filter(outside, 2 * round(blur) + 3) > blur + 1  # Gaps are left alone.
            inside |= (outside < 0.5 + rng.uniform(0, 0.7) * blur) & is_open
        if self.chance(0.45):  # Haze, or the halo of phase contrast.
            height = rng.uniform(-0.5, 0) if self.chance(0.2) else self.scale(0.1, 1.5) * clutter**0.5
            signal += height * self.blurred(signal, self.radius * self.scale(0.3, 2.5) + 1)
        if self.chance(0.25) and inside.mean() > 0.025:
            signal += self.debris(inside.mean() / 8) * self.scale(1, 10) * (1 if self.chance(0.65) else -0.3)
        if polarity < 0 and self.chance(0.5):  # Absorption.
            density = self.scale(0.3, 2)
            signal = np.expm1(-density * np.maximum(signal, -0.5)) / np.expm1(-density)
        truth = 1 + inside
        if self.chance(0.1):  # A mask, at whose rim the subject may fade.
            mask = self.patches(self.side / 6, rng.uniform(0.4, 0.9))
            fading = rng.uniform(-1, 3) * self.chance(0.7) * self.blurred(~mask, self.scale(0.5, 2))
            truth, signal = truth * mask, signal + fading
        depths = ndimage.distance_transform_edt(inside)[inside]
        error = rng.lognormal(0, 0.35) if self.chance(0.8) else self.scale(0.08, 12)  # Some users misjudge.
        diameter = 2.5 * np.percentile(depths, 95) * error if inside.any() else 1.0
        image = self.recorded(polarity * signal)
        return ObjectScene(image, truth.astype(np.uint8), polarity, diameter, needs_hints)
