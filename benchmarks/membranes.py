"""Cells from a membrane stain, beside scikit-image's watershed of the blurred stain.

The watershed starts from h-minima or from the nuclei. Its blur and depth are those that are best for all
kinds of scene together ("fixed"), or for each kind ("tuned"), with hindsight.

The error is 1 - F1 of the cells, in percent. A cell is found if it overlaps a true one by over half of their
union. Cells that the edge of the image leaves under a quarter of the usual size count for neither side.
"""

import itertools
import time
from functools import partial

import numpy as np
from common import parser, row, seconds, table
from scipy import ndimage, spatial
from skimage import morphology, segmentation

from napari_fcm import engine

PLAIN = {
    "shape": (320, 320),
    "spacing": (1, 1),
    "diameter": 30,
    "width": 1.2,  # The membrane's sigma, in the unit of the spacing.
    "noise": 0.15,  # Of the membrane's height, as are the next three.
    "uneven": 0.15,  # The spread of the log of each cell's stain.
    "cytoplasm": 0.1,
    "specks": 0,
    "shading": 1,  # The brightest part over the dimmest.
    "gaps": 0,  # The share of the membrane that is missing.
    "stretch": 1,  # A cell's length over its width.
    "sizes": 1,  # The width of the largest cells over that of the smallest, beyond chance.
    "cover": 1,  # The share of the image that has cells.
}
VOLUME = {"shape": (64, 96, 96), "spacing": (1, 1, 1), "diameter": 24}
KINDS = {
    "plain": {},
    "gaps": {"gaps": 0.2},
    "uneven": {"uneven": 0.5, "shading": 6, "noise": 0.05},
    "noisy": {"noise": 0.8},
    "colony": {"cover": 0.35},
    "small cells": {"diameter": 12, "width": 0.8, "shape": (160, 160)},
    "large cells": {"diameter": 90, "width": 3, "noise": 0.5, "shape": (640, 640)},
    "long cells": {"stretch": 4, "diameter": 36, "noise": 0.3},
    "mixed sizes": {"sizes": 5, "diameter": 60, "noise": 0.3, "cytoplasm": 0.3, "shape": (400, 400)},
    "vesicles": {"cytoplasm": 0.5, "specks": 1.5},
    "all faults": {"gaps": 0.1, "uneven": 0.3, "shading": 3, "noise": 0.25, "cover": 0.5, "specks": 0.7},
    "3-D": VOLUME | {"noise": 0.4, "gaps": 0.1},
    "3-D, thick planes": VOLUME | {"shape": (20, 128, 128), "spacing": (4, 1, 1), "diameter": 30},
    "3-D colony": VOLUME | {"shape": (36, 112, 112), "spacing": (2, 1, 1), "cover": 0.3, "shading": 3},
}


def scene(
    seed,
    shape,
    spacing,
    diameter,
    width,
    noise,
    uneven,
    cytoplasm,
    specks,
    shading,
    gaps,
    stretch,
    sizes,
    cover,
):
    """The stain, the true cells, and the nuclei of nine in ten of them."""
    rng, spacing = np.random.default_rng(seed), np.array(spacing, float)

    def field(size):
        values = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), size / spacing, mode="wrap")
        return values / values.std()

    places, extent = np.moveaxis(np.indices(shape), 0, -1) * spacing, shape * spacing
    centres = np.empty((0, len(shape)))
    room, squeeze = (
        sizes ** -(field(diameter / 2).clip(0, 1)),
        np.r_[[1] * (len(shape) - 2), stretch**0.5, stretch**-0.5],
    )
    for point in rng.uniform(0, extent, (int(4 * sizes**2 * np.prod(extent / diameter)), len(shape))):
        apart = diameter * room[tuple((point / spacing).astype(int))] * rng.uniform(0.55, 1)
        if np.all(np.linalg.norm((centres - point) * squeeze, axis=1) > apart):
            centres = np.vstack([centres, point])
    bent = places + np.stack([field(diameter / 3) for _ in shape], -1) * diameter / 14
    distances, nearest = spatial.KDTree(centres * squeeze).query(bent * squeeze)
    outwards = np.linalg.norm((centres - extent * rng.uniform(0.4, 0.6, len(shape))) / extent, axis=1)
    present = outwards <= np.quantile(outwards, cover)
    truth = (nearest + 1) * (present[nearest] & ((distances < 0.8 * diameter) | (cover == 1)))
    stain = np.append(0, np.exp(rng.normal(0, uneven, len(centres))))[truth]
    membrane = np.zeros(shape)
    for axis, step in enumerate(spacing):
        for shift in (1, -1):
            beside = np.take(truth, (np.arange(shape[axis]) + shift).clip(0, shape[axis] - 1), axis)
            membrane += ((beside != truth) * np.maximum(stain, 0.5 * (truth == 0)) / step) ** 2
    holes = field(diameter / 10)
    blur = width * np.sqrt(spacing) / spacing  # Optics blur most along the coarse axis.
    image = ndimage.gaussian_filter(np.sqrt(membrane) * (holes >= np.quantile(holes, gaps)), blur)
    image /= np.quantile(image[membrane > 0], 0.6)
    dots = ndimage.gaussian_filter(
        1.0 * (rng.random(shape) < 4 * spacing.prod() / diameter ** len(shape)), blur
    )
    nuclei = truth * (distances < 0.22 * diameter / sizes**0.7)
    image += ndimage.gaussian_filter(cytoplasm * stain * (nuclei == 0), blur) * (1 + 0.25 * field(2))
    image += specks * dots / np.quantile(dots, 0.9995) * (truth > 0)
    light = field(extent.max() / 4)
    image *= shading ** ((light - light.mean()) / np.ptp(light))
    image = rng.normal(image, noise * np.sqrt(0.5 + 0.5 * image.clip(0)))
    nuclei *= (rng.random(len(centres) + 1) < 0.9)[nuclei]
    return (1000 + 200 * image).astype(np.float32), truth, nuclei


def electron_micrographs(folder):
    """Dark membranes, inverted. The true cells reach to the middle of the membrane. No nucleus is seen."""
    for path in sorted(folder.glob("*.npz")):
        with np.load(path) as arrays:
            image, classes = arrays["image"].astype(np.float32), arrays["truth"]
        cells = ndimage.label(classes == np.bincount(classes.ravel()).argmax())[0]
        yield -image, segmentation.expand_labels(cells, 20), None


def error(found, truth, wanted=None):
    """With `wanted`, only those true cells are to be found."""
    overlap = np.zeros((truth.max() + 1, found.max() + 1))
    np.add.at(overlap, (truth, found), 1)
    sizes = overlap.sum(1), overlap.sum(0)
    matches = 2 * overlap > sizes[0][:, None] + sizes[1] - overlap
    matches[0] = matches[:, 0] = False
    least = np.median(sizes[0][1:][sizes[0][1:] > 0]) / 4
    counted = []
    for labels, size in zip((truth, found), sizes, strict=True):
        whole = np.isin(np.arange(len(size)), segmentation.clear_border(labels))
        counted.append((size > 0) & (whole | (size > least)) & (np.arange(len(size)) > 0))
    if wanted is not None:
        counted[0] &= np.isin(np.arange(len(overlap)), wanted)
    hits = matches[counted[0]].sum()
    extra = np.sum(counted[1] & ~matches.any(0))
    return 100 * (1 - 2 * hits / (counted[0].sum() + hits + extra))


def watershed(image, spacing, sigma, depth, nuclei=None):
    """From h-minima of the blurred stain, or from nuclei.

    Regions ten times the median are the background, but not in the micrographs, whose values are negative.
    """
    smooth = ndimage.gaussian_filter(image, sigma / np.array(spacing))
    if nuclei is not None:
        return segmentation.watershed(smooth, nuclei, compactness=depth * smooth.std() / 20)
    cells = segmentation.watershed(
        smooth, ndimage.label(morphology.h_minima(smooth, depth * smooth.std()))[0]
    )
    sizes = np.bincount(cells.ravel())
    return cells * (sizes < 10 * np.median(sizes[1:]))[cells] if image.min() > 0 else cells


def peer_errors(scenes, spacing, seeded):
    """The mean error for each of a grid of settings."""
    scenes = [(image, truth, nuclei if seeded else None) for image, truth, nuclei in scenes]
    grid = itertools.product((1, 2, 4), (0, 1) if seeded else (0.1, 0.25, 0.5, 1, 1.5))
    return [np.mean([error(watershed(i, spacing, *pair, n), t, n) for i, t, n in scenes]) for pair in grid]


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--seed", type=int, default=100, help="of the first scene of each kind")
    arguments.add_argument("--scenes", type=int, default=3)
    args = arguments.parse_args()
    suites = {
        name: ([scene(args.seed + n, **PLAIN | kind) for n in range(args.scenes)], (PLAIN | kind)["spacing"])
        for name, kind in KINDS.items()
    }
    if micrographs := list(electron_micrographs(args.data / "em_membranes")):
        suites["`em_membranes`"] = micrographs, (1, 1)
    for seeded in (False, True):
        own = {name: suite for name, suite in suites.items() if not seeded or suite[0][0][2] is not None}
        peers = {name: peer_errors(*suite, seeded) for name, suite in own.items()}
        fixed = np.mean(list(peers.values()), axis=0).argmin()
        table("With nuclei" if seeded else "Without nuclei", "Ours", "Fixed", "Tuned")
        rows = []
        for name, (scenes, spacing) in own.items():
            errors = [
                error(engine.grow_objects(nuclei, image, stain="membrane", spacing=spacing), truth, nuclei)
                if seeded
                else error(engine.find_cells(image, spacing=spacing), truth)
                for image, truth, nuclei in scenes
            ]
            rows.append([np.mean(errors), peers[name][fixed], min(peers[name])])
            row(name, *(f"{each:.1f}" for each in rows[-1]))
        row("Mean", *(f"{each:.1f}" for each in np.mean(rows, axis=0)))
    table("Pixels", "Our CPU time", "The watershed's, from h-minima")
    for shape in (1024, 1024), (64, 256, 256):
        image = scene(0, **PLAIN | (VOLUME if len(shape) == 3 else {}))[0]
        image = np.pad(image, [(0, n - m) for n, m in zip(shape, image.shape, strict=True)], "reflect")
        calls = partial(engine.find_cells, image), partial(watershed, image, [1] * len(shape), 2, 0.5)
        row(shape, *(f"{seconds(call, clock=time.process_time):.2f} s" for call in calls))


if __name__ == "__main__":
    main()
