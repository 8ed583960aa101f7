import numpy as np
import pytest
import tifffile

from napari_fcm.engine._arrays.inputs import is_lazy
from napari_fcm.io import lazy, read_image, read_labels, write_image
from napari_fcm.io.image import AmbiguousFileError


def noise(*shape, dtype="uint16"):
    return np.random.default_rng(0).integers(0, 120, shape).astype(dtype)


def test_hyperstack_labels_keep_their_calibration_for_fiji(tmp_path):
    metadata = {"axes": "TZCYX", "unit": "\\u00B5m", "spacing": 4, "finterval": 30}
    tifffile.imwrite(
        tmp_path / "a.tif", noise(2, 5, 3, 8, 9), imagej=True, resolution=(2, 4), metadata=metadata
    )
    image = read_image(tmp_path / "a.tif")
    assert (image.axes, image.spacing, image.unit) == ("TZCYX", (4, 0.25, 0.5), "µm")
    write_image(tmp_path / "b.tif", noise(2, 5, 8, 9, dtype="uint8"), like=image)
    with tifffile.TiffFile(tmp_path / "b.tif") as saved:
        assert (saved.series[0].axes, saved.pages[0].resolution) == ("TZYX", (2, 4))
        assert {"unit": "micron", "spacing": 4, "finterval": 30}.items() <= saved.imagej_metadata.items()


@pytest.mark.parametrize("dtype", ["int8", "uint32", "float64"])
def test_ome_steps_in_mixed_units_survive_in_types_that_imagej_lacks(tmp_path, dtype):
    metadata = {"axes": "CZYX", "PhysicalSizeX": 0.2, "PhysicalSizeY": 0.2, "PhysicalSizeZ": 800}
    data = noise(2, 5, 8, 9, dtype=dtype)
    tifffile.imwrite(tmp_path / "a.ome.tif", data, metadata=metadata | {"PhysicalSizeZUnit": "nm"})
    write_image(tmp_path / "b.tif", data, like=read_image(tmp_path / "a.ome.tif"))
    image = read_image(tmp_path / "b.tif")
    assert (image.axes, image.unit, image.data.dtype) == ("CZYX", "µm", dtype)
    assert image.spacing == pytest.approx((0.8, 0.2, 0.2))


@pytest.mark.parametrize(
    ("shape", "options", "axes"),
    [
        ((6, 8, 9), {"compression": "lzw"}, "ZYX"),
        ((6, 8, 9), {"metadata": None, "byteorder": ">"}, "ZYX"),
        ((1, 6, 8, 9), {}, "TZYX"),
        ((8, 9, 4), {"photometric": "rgb"}, "YXS"),
        ((8, 9, 4), {"photometric": "minisblack", "planarconfig": "contig"}, "YXC"),
        ((4, 8, 9), {"photometric": "rgb", "planarconfig": "separate", "metadata": None}, "CYX"),
        ((3, 8, 9), {"photometric": "rgb", "planarconfig": "separate", "metadata": {"axes": "SYX"}}, "SYX"),
        ((6, 8, 9, 1), {}, "ZYXT"),
        ((8, 9), {"resolution": (72, 72)}, "YX"),
    ],
)
def test_plain_files(tmp_path, shape, options, axes):
    tifffile.imwrite(tmp_path / "a.tif", noise(*shape), **options)
    image = read_image(tmp_path / "a.tif")
    assert (image.axes, image.spacing) == (axes, None)
    np.testing.assert_array_equal(image.data, noise(*shape))


def test_pages_appended_one_by_one_are_a_stack(tmp_path):
    for page in noise(5, 8, 9):
        tifffile.imwrite(tmp_path / "a.tif", page, append=True)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif").data, noise(5, 8, 9))


@pytest.mark.parametrize("axes", ["TZYX", "ZCYX", "ZTYX", "TTYX", "ZYXC"])
def test_unnamed_axes_are_asked_for_and_labels_keep_the_order(tmp_path, axes):
    tifffile.imwrite(tmp_path / "a.tif", noise(2, 5, 8, 9))
    with pytest.raises(AmbiguousFileError, match="give axes"):
        _ = read_image(tmp_path / "a.tif").axes
    shape = [length for length, letter in zip((2, 5, 8, 9), axes, strict=True) if letter != "C"]
    write_image(tmp_path / "b.tif", noise(*shape), like=read_image(tmp_path / "a.tif", axes=axes))
    saved = read_image(tmp_path / "b.tif")
    assert saved.axes == axes.replace("C", "")
    np.testing.assert_array_equal(saved.data, noise(*shape))


def test_of_several_images_none_is_dropped_silently(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        file.write(noise(8, 9))
        file.write(noise(8, 9) + 1, metadata={"PhysicalSizeX": 2, "PhysicalSizeY": 2})
    with pytest.raises(AmbiguousFileError, match="2 images: give series"):
        read_image(tmp_path / "a.ome.tif")
    second = read_image(tmp_path / "a.ome.tif", series=1)
    assert second.spacing == (2, 2)
    np.testing.assert_array_equal(second.data, noise(8, 9) + 1)


def test_a_palette_is_colour_except_in_labels_and_imagej(tmp_path):
    indices, palette = noise(8, 9, dtype="uint8"), noise(3, 256) * 257
    tifffile.imwrite(tmp_path / "a.tif", indices, colormap=palette)
    tifffile.imwrite(tmp_path / "b.tif", indices, colormap=palette, imagej=True)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif").data, noise(3, 256).T[indices])
    np.testing.assert_array_equal(read_labels(tmp_path / "a.tif").data, indices)
    np.testing.assert_array_equal(read_image(tmp_path / "b.tif").data, indices)


@pytest.mark.parametrize(
    "options",
    [{}, {"imagej": True}, {"ome": True}, {"metadata": None}, {"metadata": None, "compression": "lzw"}],
    ids=str,
)
def test_a_truncated_stack_never_passes_for_a_shorter_one(tmp_path, options):
    data = noise(6, 24, 24)
    tifffile.imwrite(tmp_path / "a.tif", data, **options)
    content, refused = (tmp_path / "a.tif").read_bytes(), 0
    for length in [*range(0, len(content), 173), len(content) - 1]:
        (tmp_path / "cut.tif").write_bytes(content[:length])
        try:
            found = read_image(tmp_path / "cut.tif").data
        except ValueError as error:
            refused += "cut.tif" in str(error)
        else:
            np.testing.assert_array_equal(found, data, err_msg=f"cut at {length}")
    assert refused > 30


@pytest.mark.parametrize("name", ["a.tif", "a.nii.gz"])
def test_files_too_large_for_memory_are_read_and_written_lazily(tmp_path, monkeypatch, name):
    write_image(tmp_path / name, noise(6, 8, 9), spacing=(2, 1, 1), unit="mm")
    whole = read_image(tmp_path / name)
    monkeypatch.setattr(lazy, "available_bytes", lambda: 100)
    image = read_image(tmp_path / name)
    assert is_lazy(image.data)
    write_image(tmp_path / f"b{name}", image.data + 1, like=image)
    np.testing.assert_array_equal(np.asarray(read_image(tmp_path / f"b{name}").data), whole.data + 1)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.filterwarnings("ignore:.*stored as RGB:DeprecationWarning")
@pytest.mark.parametrize(
    ("shape", "axes"), [((3, 8, 9), "ZYX"), ((4, 8, 9), "ZYX"), ((1, 3, 8, 9), "TZYX"), ((20, 24, 2), "YXC")]
)
def test_a_bare_array_whose_layout_tifffile_guessed_is_asked_about(tmp_path, shape, axes):
    tifffile.imwrite(tmp_path / "a.tif", noise(*shape))
    with pytest.raises(AmbiguousFileError, match=f"give axes, such as {axes}"):
        _ = read_image(tmp_path / "a.tif").axes
    image = read_image(tmp_path / "a.tif", axes=axes)
    labels = noise(*shape[: len(image.label_axes)], dtype="uint8")
    write_image(tmp_path / "b.tif", labels, like=image)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "b.tif"), labels.squeeze())
    assert read_image(tmp_path / "b.tif").axes == image.label_axes.lstrip("T")


def test_a_microscope_resolution_in_cm_is_given_in_microns(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise(8, 9), resolution=(20000, 40000), resolutionunit="centimeter")
    image = read_image(tmp_path / "a.tif")
    assert (image.spacing, image.unit) == (pytest.approx((0.25, 0.5)), "µm")


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "resolution": (2, 2), "metadata": {"spacing": 3, "unit": "um"}},
        {"ome": True, "metadata": {"PhysicalSizeZ": 3, "PhysicalSizeY": 0.5, "PhysicalSizeX": 0.5}},
    ],
    ids=["imagej", "ome"],
)
def test_channels_with_a_z_step_are_asked_about_and_keep_it(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", noise(6, 8, 9), **options)
    with pytest.raises(AmbiguousFileError, match="ZYX or CYX"):
        _ = read_image(tmp_path / "a.tif").axes
    assert read_image(tmp_path / "a.tif", axes="ZYX").spacing == (3, 0.5, 0.5)
    assert read_image(tmp_path / "a.tif", axes="CYX").spacing == (0.5, 0.5)


@pytest.mark.parametrize("kind", ["imagej", "ome"])
def test_a_long_stack_from_a_script_is_not_taken_for_channels(tmp_path, kind):
    tifffile.imwrite(tmp_path / "few.tif", noise(5, 8, 9), **{kind: True})
    tifffile.imwrite(tmp_path / "many.tif", noise(30, 8, 9), **{kind: True})
    assert read_image(tmp_path / "few.tif").axes == "CYX"
    with pytest.raises(AmbiguousFileError, match="ZYX or CYX"):
        _ = read_image(tmp_path / "many.tif").axes
    write_image(tmp_path / "own.tif", noise(30, 8, 9), axes="CYX")
    assert read_image(tmp_path / "own.tif").axes == "CYX"


@pytest.mark.parametrize(
    "options",
    [
        {"byteorder": ">"},
        {"compression": "lzw", "rowsperstrip": 7, "predictor": True},
        {"tile": (16, 32), "byteorder": ">"},
        {"tile": (2, 16, 16), "volumetric": True, "compression": "zlib"},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((5, 40, 50), "ZYX"),
        ((2, 5, 40, 50, 3), "TZYXS"),
        ((2, 3, 5, 40, 50), "TSZYX"),
        ((1, 5, 1, 40, 50), "TZCYX"),
    ],
)
def test_any_part_of_any_layout_reads_alone(tmp_path, monkeypatch, read, options, shape, axes):
    monkeypatch.setattr(lazy, "BLOCK_BYTES", 3000)
    colour = {"photometric": "rgb", "planarconfig": "separate" if "SZ" in axes else "contig"}
    if "SZ" in axes and "volumetric" not in options:
        shape, axes = shape[:2] + shape[3:], "TSYX"
    tifffile.imwrite(
        tmp_path / "a.tif", noise(*shape), metadata={"axes": axes}, **options, **colour if "S" in axes else {}
    )
    np.testing.assert_array_equal(read(tmp_path / "a.tif").data, noise(*shape))
