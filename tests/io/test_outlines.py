import json

import dask.array as da
import nibabel as nib
import numpy as np
import pytest
import roifile
import shapely
from PIL import Image
from shapely.geometry import shape
from skimage.measure import points_in_poly

from napari_fcm.engine import measure_objects
from napari_fcm.engine.analysis import tiles
from napari_fcm.io import read_image, save_geojson, save_rois, write_image


def tangles(size, seed=0):
    """Objects with holes, several pieces, and pixels that meet at corners."""
    return np.random.default_rng(seed).choice([0, 3, 70000], size, p=[0.2, 0.65, 0.15])


@pytest.mark.parametrize("seed", range(6))
def test_geojson_is_valid_and_covers_exactly_the_pixels(seed, tmp_path, monkeypatch):
    objects = tangles((2, 2, 3 + 3 * seed, 11), seed)
    monkeypatch.setattr(tiles, "TILE_PIXELS", 64)
    save_geojson(tmp_path / "a.geojson", da.from_array(objects, chunks=5), axes="TZYX")
    drawn = np.zeros_like(objects)
    y, x = np.indices(objects.shape[2:]) + 0.5
    for feature in json.loads((tmp_path / "a.geojson").read_text())["features"]:
        polygon, plane = shape(feature["geometry"]), feature["geometry"].get("plane", {"z": 0, "t": 0})
        inside = shapely.contains_xy(polygon, x, y)
        assert polygon.is_valid and polygon.area == inside.sum() and "Polygon" in polygon.geom_type
        assert all(part.exterior.is_ccw for part in shapely.get_parts(polygon))  # As RFC 7946 asks.
        drawn[plane["t"], plane["z"]] += inside * int(feature["properties"]["name"])
    assert np.array_equal(drawn, objects)


def test_tiles_do_not_change_the_file(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    objects = np.kron(rng.permutation(120).reshape(10, 12) % 90, np.ones((3, 5), int))
    objects *= rng.random(objects.shape) < 0.9
    save_geojson(tmp_path / "whole.geojson", objects)
    monkeypatch.setattr(tiles, "TILE_PIXELS", 64)
    save_geojson(tmp_path / "tiled.geojson", da.from_array(objects))
    assert (tmp_path / "tiled.geojson").read_text() == (tmp_path / "whole.geojson").read_text()


def test_geojson_carries_the_finite_measurements(tmp_path):
    objects, image = np.array([[1, 0, 2, 2]]), np.array([[np.nan, 0, 4, 6]])
    table = measure_objects(objects, image, channel_names=['G"FP']) | {"unit": ["µm²"] * 2}
    save_geojson(tmp_path / "a.geojson", objects, measurements=table)
    text = (tmp_path / "a.geojson").read_text()
    first, second = (feature["properties"]["measurements"] for feature in json.loads(text)["features"])
    assert 'mean_intensity_G"FP' not in first and second['mean_intensity_G"FP'] == 5 and "NaN" not in text


def test_rois_cover_exactly_the_pixels(tmp_path):
    objects = tangles((2, 3, 9, 12))
    objects[:, :, 2:5, 8:] = 9
    for _ in range(2):  # The second replaces the first.
        save_rois(tmp_path / "a.zip", objects, axes="TZYX")
    drawn = np.zeros_like(objects)
    centres = np.indices((9, 12))[::-1].reshape(2, -1).T + 0.5
    for roi in roifile.roiread(tmp_path / "a.zip"):
        inside = sum(points_in_poly(centres, ring) for ring in roi.coordinates(multi=True)) % 2
        drawn[roi.t_position - 1, roi.z_position - 1] += inside.reshape(9, 12) * int(roi.name.split("-")[0])
    assert np.array_equal(drawn, objects)


def test_a_series_without_channels_is_a_plain_stack_to_imagej(tmp_path):
    for axes, expected in ("TYX", (2, 0)), ("TCYX", (0, 2)):
        save_rois(tmp_path / "a.zip", np.ones((2, 4, 5), int), axes=axes)
        last = roifile.roiread(tmp_path / "a.zip")[-1]
        assert (last.position, last.t_position) == expected


def test_no_objects_give_empty_files(tmp_path):
    save_rois(tmp_path / "a.zip", np.zeros((5, 6), int))
    save_geojson(tmp_path / "a.geojson", np.zeros((5, 6), int))
    assert roifile.roiread(tmp_path / "a.zip") == []
    assert json.loads((tmp_path / "a.geojson").read_text())["features"] == []


def test_what_imagej_cannot_open_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"\.zip"):
        save_rois(tmp_path / "a.roi", [[1]])
    with pytest.raises(ValueError, match="use GeoJSON"):
        save_rois(tmp_path / "a.zip", np.ones((1, 70000), int))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.nii", "a.hdr"])
def test_outlines_lie_on_the_file_as_each_program_shows_it(tmp_path, name):
    stored = np.zeros((6, 9), "uint8")
    stored[1:3, 2:5] = 1
    if name in ("a.png", "a.tif"):
        (picture := Image.fromarray(stored)).getexif()[274] = 6
        picture.save(tmp_path / name, exif=picture.getexif())
    else:
        nib.save(nib.AnalyzeImage(stored.T[..., None], np.eye(4)), tmp_path / name)
    image = read_image(tmp_path / name)
    save_rois(tmp_path / "a.zip", image.data, like=image)
    save_geojson(tmp_path / "a.geojson", image.data, like=image)
    (roi,) = roifile.roiread(tmp_path / "a.zip")
    assert (roi.left, roi.top) == (2, 3 if name == "a.hdr" else 1)  # Fiji turns Analyze upside down.
    (feature,) = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert np.min(feature["geometry"]["coordinates"][0], axis=0).tolist() == [2, 1]


def test_planes_that_were_segmented_as_time_points_are_still_planes_in_imagej(tmp_path):
    write_image(tmp_path / "a.tif", np.ones((3, 2, 4, 5), "uint8"), axes="ZCYX")
    save_rois(tmp_path / "a.zip", np.ones((3, 4, 5), int), like=read_image(tmp_path / "a.tif", axes="TCYX"))
    assert [(r.z_position, r.t_position) for r in roifile.roiread(tmp_path / "a.zip")] == [
        (1, 1),
        (2, 1),
        (3, 1),
    ]
