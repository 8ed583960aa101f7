"""Feret diameters and circularity, against their definitions, scikit-image and known shapes."""

import itertools

import numpy as np
import pytest
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist
from skimage.measure import regionprops_table

from napari_fcm.engine import measure_objects


def calipers(inside, spacing):
    """The least width of a hull is the distance from 0 to the nearest face of the hull of its differences."""
    faces = np.concatenate([np.eye(inside.ndim), -np.eye(inside.ndim)]) / 2
    points = (np.argwhere(inside)[:, None] + faces).reshape(-1, inside.ndim) * spacing
    corners = points[ConvexHull(points).vertices]
    differences = (corners[:, None] - corners).reshape(-1, inside.ndim)
    return pdist(corners).max(), -ConvexHull(differences).equations[:, -1].max()


def ellipsoid(radii, spacing, turn=0.0):
    """It is turned in the plane of its first and last axes."""
    reach = max(radii) + 2 * max(spacing)
    places = np.meshgrid(*(np.arange(-reach, reach, step) + 0.3 * step for step in spacing), indexing="ij")
    places = list(places)
    c, s = np.cos(turn), np.sin(turn)
    places[0], places[-1] = c * places[0] + s * places[-1], c * places[-1] - s * places[0]
    return (sum((at / radius) ** 2 for at, radius in zip(places, radii, strict=True)) < 1).astype(int)


@pytest.mark.parametrize(("seed", "ndim"), list(itertools.product(range(8), (2, 3))))
def test_feret_diameters_of_smooth_and_of_scattered_objects(seed, ndim):
    random = np.random.default_rng(seed)
    places = np.moveaxis(np.indices((19,) * ndim), 0, -1) - random.uniform(8, 10, ndim)
    objects = (np.linalg.norm(places @ random.normal(size=(ndim, ndim)), axis=-1) < 6).astype(int)
    objects[tuple(random.integers(0, 19, (ndim, 15)))] = np.repeat([2, 3, 4, 5, 6], [1, 2, 3, 4, 5])
    spacing = random.uniform(0.2, 2, ndim)
    table = measure_objects(objects, spacing=spacing)
    expected = [calipers(objects == label, spacing) for label in table["label"]]
    assert np.allclose(np.c_[table["feret_diameter_max"], table["feret_diameter_min"]], expected)


@pytest.mark.parametrize("turn", [0, 0.4, 1.1])
def test_ellipses_agree_with_scikit_image(turn):
    objects = ellipsoid((9, 22), (1, 1), turn)
    table = measure_objects(objects, spacing=(0.5, 0.5))
    names = "area", "feret_diameter_max", "perimeter_crofton"
    theirs = regionprops_table(objects, properties=names, spacing=(0.5, 0.5))
    # It draws the hull in pixels first, which adds up to half of one.
    assert table["feret_diameter_max"] == pytest.approx(theirs["feret_diameter_max"], abs=0.25)
    assert table["circularity"] == pytest.approx(
        4 * np.pi * theirs["area"] / theirs["perimeter_crofton"] ** 2
    )


@pytest.mark.parametrize("spacing", [(1, 1), (0.4, 1), (1, 1, 1), (2, 0.5, 0.5)])
@pytest.mark.parametrize("turn", [0, 0.6])
def test_known_shapes_under_any_spacing(spacing, turn):
    flat = len(spacing) == 2
    name, others = "circularity" if flat else "sphericity", (12,) * (len(spacing) - 1)
    ball, long = (measure_objects(ellipsoid((r, *others), spacing, turn), spacing=spacing) for r in (12, 24))
    assert ball[name] == pytest.approx(1, abs=0.03)
    assert long[name] == pytest.approx(0.841 if flat else 0.929, abs=0.05)
    assert long["feret_diameter_max"] == pytest.approx(48, abs=max(spacing))
    assert long["feret_diameter_min"] == pytest.approx(24, abs=max(spacing))
