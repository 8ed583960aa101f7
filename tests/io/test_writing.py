import errno
import os
import sys
from contextlib import contextmanager
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import tifffile
import xarray as xr
import zarr

from napari_fcm.io import read_image, read_labels, write_csv, write_image
from napari_fcm.io.colours import label_colours
from napari_fcm.io.formats.tiff import writer
from napari_fcm.io.image import Axis, ImageFile

only_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits and modes")
NAMES = ["a.tif", "a.ome.tif", "a.png", "a.nii", "a.nii.gz", "a.nrrd", "a.zarr"]


@contextmanager
def limit(n_bytes):
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@only_posix
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("short", [1, 100, 3000, 6000])
@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_a_disk_that_fills_is_an_error_and_the_old_file_stays(tmp_path, noise, name, short, wrap):
    write_image(tmp_path / name, noise(100, 101))
    size = max(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())
    write_image(tmp_path / name, noise(8, 9))
    with pytest.raises(OSError, match=name) as caught, limit(size - short - 20 * (name == "a.nrrd")):
        write_image(tmp_path / name, wrap(noise(100, 101)))
    assert caught.value.errno == errno.EFBIG
    np.testing.assert_array_equal(read_image(tmp_path / name).ordered("YX").data, noise(8, 9))
    assert list(tmp_path.iterdir()) == [tmp_path / name]


@only_posix
def test_so_it_is_with_a_table(tmp_path):
    write_csv(tmp_path / "a.csv", {"a": [1]})
    with pytest.raises(OSError, match=r"a\.csv"), limit(100):
        write_csv(tmp_path / "a.csv", {"a": list(range(100))})
    assert (tmp_path / "a.csv").read_text("utf-8-sig").split() == ["a", "1"]


def test_a_folder_that_cannot_be_replaced_is_put_back(tmp_path, monkeypatch, noise):
    def refuse(draft, path):
        if Path(path).name == "a.zarr":
            raise PermissionError(errno.EACCES, "in use")
        os.replace(draft, path)  # noqa: PTH105

    write_image(tmp_path / "a.zarr", noise(8, 9))
    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(PermissionError):
        write_image(tmp_path / "a.zarr", noise(4, 4))
    np.testing.assert_array_equal(read_image(tmp_path / "a.zarr").data, noise(8, 9))


@only_posix
@pytest.mark.parametrize("name", NAMES)
def test_results_have_the_folders_usual_permissions(tmp_path, noise, name):
    before = os.umask(0o002)
    try:
        write_image(tmp_path / name, noise(8, 9))
    finally:
        os.umask(before)
    assert {(path.is_dir(), path.stat().st_mode & 0o777) for path in tmp_path.rglob("*")} <= {
        (True, 0o775),
        (False, 0o664),
    }


@pytest.mark.parametrize("name", ["a_labels.tif", "a_labels.ome.tif"])
@pytest.mark.parametrize("axes", ["YX", "TZYX", "TTYX"])
def test_label_tiffs_have_colours_and_still_read_as_numbers(tmp_path, noise, name, axes):
    labels = noise(*(2, 5, 8, 9)[-len(axes) :], dtype="uint8")
    write_image(tmp_path / name, labels, axes=axes)
    for found in (
        tifffile.imread(tmp_path / name),
        read_image(tmp_path / name).data,
        read_labels(tmp_path / name).data,
    ):
        np.testing.assert_array_equal(found, labels)
    with tifffile.TiffFile(tmp_path / name) as file:
        assert axes == "TTYX" or (file.pages[0].colormap >> 8 == label_colours().T).all()


def test_16_bit_objects_have_colours_in_imagej(tmp_path):
    write_image(tmp_path / "a_objects.tif", np.arange(900, dtype="uint16").reshape(30, 30))
    with tifffile.TiffFile(tmp_path / "a_objects.tif") as file:
        assert (file.pages[0].colormap.shape, file.imagej_metadata["max"]) == ((3, 256), 510)


@pytest.mark.parametrize("shape", [(1100, 2100), (2, 600, 1030)])
def test_labels_of_a_slide_are_a_tiled_pyramid(tmp_path, monkeypatch, noise, shape):
    monkeypatch.setattr(writer, "SLIDE_PIXELS", 1000)
    labels = noise(*shape, dtype="uint8")
    write_image(tmp_path / "a_labels.tif", labels, axes="TYX"[-len(shape) :], spacing=(2, 2), unit="µm")
    image = read_image(tmp_path / "a_labels.tif", lazy=True)
    assert image.spacing == (2, 2)
    np.testing.assert_array_equal(image.data, labels)
    np.testing.assert_array_equal(image.levels[0], labels[..., ::2, ::2])


@pytest.mark.parametrize("name", [name for name in NAMES if name != "a.png"])
@pytest.mark.parametrize("kind", ["zarr", "xarray", "list"])
def test_any_array_that_segment_takes_is_written(tmp_path, name, kind):
    data = np.arange(30.0).reshape(5, 6)
    given = {"zarr": zarr.create_array({}, data=data), "xarray": xr.DataArray(data, dims=("y", "x"))}
    write_image(tmp_path / name, given.get(kind, data.tolist()), spacing=(3, 2), unit="mm")
    image = read_image(tmp_path / name).ordered("YX")
    np.testing.assert_array_equal(image.data, data)
    assert image.spacing == (3, 2)


def test_masked_entries_are_written_as_nan_or_label_0(tmp_path):
    data = np.ma.masked_greater([[1, 2], [3, 4]], 2)
    for name, blank in ("a.tif", np.nan), ("a_labels.tif", 0):
        write_image(tmp_path / name, data)
        np.testing.assert_array_equal(read_image(tmp_path / name).data, [[1, 2], [blank, blank]])


def test_spacing_is_taken_as_segment_takes_it(tmp_path):
    write_image(tmp_path / "a.tif", np.ones((1, 5, 6), np.uint8), spacing=(3, 2), unit="µm")
    assert read_image(tmp_path / "a.tif").spacing == (3, 2)
    for step in 0, -1, np.nan:
        with pytest.raises(ValueError, match="spacing must be positive"):
            write_image(tmp_path / "a.nii", np.ones((5, 6)), spacing=(step, 1))


def test_a_section_along_z_keeps_its_step_in_nifti(tmp_path):
    write_image(tmp_path / "a.nii", np.ones((5, 6)), axes="ZX", spacing=(3, 2), unit="mm")
    image = read_image(tmp_path / "a.nii")
    assert (image.data.shape, image.spacing) == ((6, 1, 5), (2, 1, 3))


@pytest.mark.parametrize(("letters", "dtype"), [("YXC", np.uint16), ("CYX", np.int64), ("CYX", np.float16)])
def test_a_plain_tiff_keeps_channel_names(tmp_path, letters, dtype):
    source = ImageFile(np.ones((2, 2, 2), dtype), tuple(map(Axis, letters)), channel_names=("DAPI", "GFP"))
    write_image(tmp_path / "a.tif", source.data, like=source)
    assert read_image(tmp_path / "a.tif").channel_names == ("DAPI", "GFP")
