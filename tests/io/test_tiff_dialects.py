import json
import struct

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from napari_fcm.io import lazy, list_series, read_image, read_labels, write_image
from napari_fcm.io.fingerprints import fingerprint
from napari_fcm.io.sources import find_sources


@pytest.mark.parametrize(
    ("options", "spacing", "unit"),
    [
        ({"resolution": (300, 300)}, None, None),
        ({"resolution": (137, 137)}, None, None),
        ({"resolution": (118.11, 118.11), "resolutionunit": "centimeter"}, None, None),
        ({"resolution": (300, 300), "resolutionunit": "none"}, None, None),
        ({"resolution": (300, 300), "imagej": True, "metadata": {"unit": "inch"}}, None, None),
        ({"resolution": (50800, 50800)}, 0.5, "µm"),
        ({"resolution": (500, 500), "resolutionunit": "centimeter"}, 0.002, "cm"),
        ({"resolution": (1, 1), "resolutionunit": "micrometer"}, 1, "µm"),
        ({"resolution": (300, 300), "imagej": True, "metadata": {"unit": "mm"}}, 1 / 300, "mm"),
        (
            {
                "resolution": (2e4, 2e4),
                "resolutionunit": "centimeter",
                "imagej": True,
                "metadata": {"unit": "um"},
            },
            0.5,
            "µm",
        ),
        ({"resolution": (2, 2), "metadata": {"unit": "um"}}, 0.5, "µm"),
        ({"resolution": (2, 2), "imagej": True, "metadata": {"unit": "decimeters"}}, 0.05, "m"),
        ({"resolution": (2, 2), "imagej": True, "metadata": {"unit": "1/nm"}}, 0.5, "1/nm"),
        ({"resolution": (2, 2), "imagej": True, "metadata": {"unit": "um", "yunit": "sec"}}, None, None),
        (
            {
                "ome": True,
                "metadata": {f"PhysicalSize{a}{u}": v for a in "XY" for u, v in (("", 1e-10), ("Unit", "m"))},
            },
            1e-10,
            "m",
        ),
    ],
    ids=str,
)
def test_pixel_sizes_are_calibrations_and_results_keep_them(tmp_path, noise, options, spacing, unit):
    tifffile.imwrite(tmp_path / "a.tif", noise(8, 9), **options)
    image = read_image(tmp_path / "a.tif")
    assert (image.spacing, image.unit) == (spacing and pytest.approx((spacing,) * 2), unit)
    for dtype in "uint8", "int32", "int64":
        write_image(tmp_path / "b.tif", noise(8, 9, dtype=dtype), like=image)
        read_labels(tmp_path / "b.tif", like=image)
        assert (read_image(tmp_path / "b.tif").spacing is None) == (spacing is None)


def test_a_mask_saved_for_print_fits_a_calibrated_image(tmp_path, noise):
    write_image(tmp_path / "a.tif", noise(8, 9), spacing=(0.5, 0.5), unit="µm")
    Image.fromarray(noise(8, 9, dtype="uint8")).save(tmp_path / "m.tif", dpi=(300, 300))
    np.testing.assert_array_equal(
        read_labels(tmp_path / "m.tif", like=read_image(tmp_path / "a.tif")).data, noise(8, 9)
    )


@pytest.mark.parametrize(
    ("letter", "axes", "count"),
    [("R", "YX", 5), ("M", "YX", 5), ("A", "YX", 5), ("E", "CYX", 1), ("H", "CYX", 1), ("T", "TYX", 1)],
)
@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}])
def test_positions_are_series_and_wavelengths_are_channels(
    tmp_path, read, noise, letter, axes, count, options
):
    tifffile.imwrite(tmp_path / "a.tif", noise(5, 8, 9), metadata={"axes": f"{letter}YX"}, **options)
    image = read(tmp_path / "a.tif", series=count - 1)
    assert (image.axes, len(list_series(tmp_path / "a.tif"))) == (axes, count)
    np.testing.assert_array_equal(image.data, noise(5, 8, 9)[4 if count > 1 else ...])


def test_volumes_appended_are_series_unless_the_axes_join_them(tmp_path, noise):
    for volume in noise(2, 5, 8, 9):
        tifffile.imwrite(tmp_path / "a.tif", volume, append=True)
    (source,) = find_sources([tmp_path])[0]
    assert (len(source.split()), len(source.split("ZYX")), source.split("TZYX")) == (2, 2, [source])
    np.testing.assert_array_equal(source.read(axes="TZYX").data, noise(2, 5, 8, 9))


def test_names_and_times_are_read_and_names_are_written(tmp_path, noise):
    planes = {"DeltaT": [1, 1, 500, 500, 2001, 2001], "DeltaTUnit": ["ms"] * 6}
    metadata = {"axes": "TCYX", "Channel": {"Name": ["DAPI", "GFP µ"]}, "Plane": planes}
    tifffile.imwrite(tmp_path / "a.ome.tif", noise(3, 2, 8, 9), metadata=metadata)
    image = read_image(tmp_path / "a.ome.tif")
    assert image.frame_times == pytest.approx((0, 0.499, 2))
    for name in "b.tif", "b.ome.tif", "b.zarr":
        write_image(tmp_path / name, image.data, like=image)
        assert read_image(tmp_path / name).channel_names == ("DAPI", "GFP µ")
    assert image.like(image.data[:, 0]).channel_names == image.with_axes("TZYX").channel_names == ()


def ome_set(folder, data, companion):
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="z{z}.ome.tif">urn:uuid:{z}</UUID></TiffData>'
        for z in range(len(data))
    )
    start = '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
    start += 'UUID="urn:uuid:{}">'
    body = (
        '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint16" SizeX="9" SizeY="8" '
        f'SizeZ="{len(data)}" SizeC="1" SizeT="1" PhysicalSizeX="1" PhysicalSizeY="1" PhysicalSizeZ="2">'
        f'<Channel ID="Channel:0:0" SamplesPerPixel="1"/>{planes}</Pixels></Image></OME>'
    )
    if companion:
        (folder / "set.companion.ome").write_text(start.format("c") + body)
        body = '<BinaryOnly MetadataFile="set.companion.ome" UUID="urn:uuid:c"/></OME>'
    for z, plane in enumerate(data):
        tifffile.imwrite(folder / f"z{z}.ome.tif", plane, description=start.format(z) + body, metadata=None)


@pytest.mark.parametrize("companion", [False, True])
@pytest.mark.filterwarnings("ignore:.*reading array from closed file")
def test_one_ome_stack_in_several_files_is_one_input(tmp_path, read, noise, companion):
    ome_set(tmp_path, noise(3, 8, 9), companion)
    (source,) = find_sources([tmp_path])[0]
    assert find_sources([tmp_path / "z2.ome.tif"])[0] == [source]
    for path in source.paths, tmp_path, tmp_path / "z1.ome.tif":
        assert read(path).spacing == (2, 1, 1)
        np.testing.assert_array_equal(read_image(path).data, noise(3, 8, 9))
    before = fingerprint(*source.files)
    (last := tmp_path / "z2.ome.tif").write_bytes(last.read_bytes()[:-20])
    assert fingerprint(*source.files) != before
    with pytest.raises(ValueError, match="truncated"):
        source.read()
    last.unlink()
    with pytest.raises(ValueError, match="1 of its 3 planes are missing"):
        source.read()


def test_a_renamed_copy_of_an_ome_file_is_its_own_input(tmp_path, noise):
    ome_set(tmp_path, noise(1, 8, 9), companion=False)
    (tmp_path / "copy.ome.tif").write_bytes((tmp_path / "z0.ome.tif").read_bytes())
    assert [source.stem for source in find_sources([tmp_path])[0]] == ["copy", "z0"]


def micromanager(path, planes, summary):
    """`planes` are pixels by (channel, slice, frame, position). Each follows its 13 tags."""
    text = json.dumps(summary).encode()
    content, index = bytearray(40) + text + bytes(len(text) % 2), []
    about = json.dumps({"PixelSizeUm": 0.65}).encode().ljust(24)
    first = len(content)
    for number, (place, plane) in enumerate(planes.items(), 1):
        start, end = len(content), len(content) + 162 + plane.nbytes
        tags = {256: plane.shape[1], 257: len(plane), 258: 16, 259: 1, 262: 1, 273: start + 162, 277: 1}
        tags |= {278: len(plane), 279: plane.nbytes, 284: 1, 296: 3, 339: 1}
        content += struct.pack("<H", 13) + b"".join(
            struct.pack("<HHII", tag, 4, 1, v) for tag, v in tags.items()
        )
        content += struct.pack("<HHIII", 51123, 2, 24, end, (end + 24) * (number < len(planes)))
        content += plane.tobytes() + about
        index += [*place, start]
    content[:40] = struct.pack(
        "<2sHI8I", b"II", 42, first, 54773648, len(content), 0, 0, 0, 0, 2355492, len(text)
    )
    path.write_bytes(content + struct.pack(f"<{2 + len(index)}I", 3453623, len(planes), *index))


def test_micro_manager_positions_in_a_file_each(tmp_path, read, noise):
    data = noise(2, 3, 2, 8, 9)
    summary = {
        "MicroManagerVersion": "2",
        "Prefix": "a",
        "Frames": 3,
        "Positions": 2,
        "Channels": 2,
        "Slices": 1,
    }
    summary |= {
        "ChNames": ["BF", "GFP"],
        "Interval_ms": 500,
        "StagePositions": [{"Label": "A1"}, {"Label": "B1"}],
    }
    for p in range(2):
        planes = {(c, 0, t, p): data[p, t, c] for t, c in np.ndindex(3, 2)}
        micromanager(tmp_path / f"a_MMStack_{p}.ome.tif", planes, summary)
    (whole,) = find_sources([tmp_path])[0]
    assert ([each.series_name for each in whole.split()], len(whole.files)) == (["A1", "B1"], 2)
    image = read(whole.paths, series="B1")
    assert (image.axes, image.spacing, image.unit) == ("TCYX", (0.65, 0.65), "µm")
    assert (image.channel_names, image.frame_times) == (("BF", "GFP"), (0, 0.5, 1))
    np.testing.assert_array_equal(image.data, data[1])


@pytest.mark.parametrize("n_positions", [1, 2])
def test_a_micro_manager_run_that_was_stopped_gives_its_whole_frames(tmp_path, read, noise, n_positions):
    summary = {
        "MicroManagerVersion": "2",
        "Prefix": "a",
        "Frames": 99,
        "Positions": n_positions,
        "Channels": 2,
    }
    data = noise(4, 2, 8, 9)
    for p in range(n_positions):
        planes = {(c, 0, t, p): data[t, c] for t, c in list(np.ndindex(4, 2))[:-1]}
        micromanager(path := tmp_path / f"a_MMStack_{p}.ome.tif", planes, summary)
    image = read(path, series=0)
    np.testing.assert_array_equal(image.data, data[:3])
    assert image.notes == ("it holds 3 whole frames of the 99 planned",)
    micromanager(path, planes, summary | {"Frames": 10**10})
    with pytest.raises(ValueError, match="header claims"):
        read_image(path, series=0)


def test_a_slide_is_its_finest_level_without_the_side_pictures(tmp_path, read, noise):
    data = noise(256, 192, 3, dtype="uint8")
    about = {"metadata": None, "photometric": "rgb"}
    with tifffile.TiffWriter(tmp_path / "a.svs") as file:
        file.write(data, tile=(32, 32), description="Aperio Image Library\n192x256|MPP = 0.25", **about)
        file.write(data[::8, ::8], description="Aperio Image Library\nthumbnail", **about)
        file.write(data[::4, ::4], tile=(32, 32), description="Aperio Image Library\n48x64", **about)
        file.write(data[:20, :30], subfiletype=1, description="Aperio Image Library\nlabel 30x20", **about)
    image = read(tmp_path / "a.svs")
    assert (image.axes, image.spacing, image.unit, list_series(tmp_path / "a.svs")) == (
        "YXS",
        (0.25, 0.25),
        "µm",
        [""],
    )
    np.testing.assert_array_equal(image.data, data)
    np.testing.assert_array_equal(read_image(tmp_path / "a.svs", lazy=True).levels[0], data[::4, ::4])


def test_lsm_gives_its_voxels_in_metres(tmp_path, read, noise):
    info = np.zeros((), tifffile.TIFF.CZ_LSMINFO)
    fields = {
        "MagicNumber": 0x400494C,
        "StructureSize": info.nbytes,
        "DimensionX": 9,
        "DimensionY": 8,
        "DimensionZ": 5,
    }
    fields |= {
        "DimensionChannels": 1,
        "DimensionTime": 1,
        "VoxelSizeX": 2e-7,
        "VoxelSizeY": 2e-7,
        "VoxelSizeZ": 1e-6,
    }
    for key, value in fields.items():
        info[key] = value
    with tifffile.TiffWriter(tmp_path / "a.lsm") as file:
        for z, plane in enumerate(noise(5, 8, 9)):
            file.write(
                plane, metadata=None, extratags=[(34412, "B", info.nbytes, info.tobytes(), True)] * (z == 0)
            )
            file.write(
                np.zeros((3, 4, 4), "uint8"),
                subfiletype=1,
                metadata=None,
                photometric="rgb",
                planarconfig="separate",
            )
    image = read(tmp_path / "a.lsm")
    assert (image.axes, image.spacing, image.unit) == ("ZYX", pytest.approx((1, 0.2, 0.2)), "µm")
    np.testing.assert_array_equal(image.data, noise(5, 8, 9))


@pytest.mark.parametrize(("offset", "slope", "dtype"), [(-32768, 1, "int16"), (-1024, 0.5, "float32")])
def test_imagej_measures_through_its_calibration(tmp_path, read, offset, slope, dtype):
    stored = np.uint16([[0, 32767], [32768, 65535]])
    tifffile.imwrite(tmp_path / "a.tif", stored, imagej=True, metadata={"cf": 0, "c0": offset, "c1": slope})
    assert read(tmp_path / "a.tif").data.dtype == dtype
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif").data, stored.astype(int) * slope + offset)


def test_white_as_zero_is_inverted_unless_it_is_only_a_display(tmp_path, read, noise):
    data = noise(8, 9, dtype="uint8")
    tifffile.imwrite(tmp_path / "a.tif", data, photometric="miniswhite")
    np.testing.assert_array_equal(read(tmp_path / "a.tif").data, 255 - data)
    tifffile.imwrite(
        tmp_path / "b.tif", data, photometric="miniswhite", description="ImageJ=1.54f\n", metadata=None
    )
    np.testing.assert_array_equal(read_labels(tmp_path / "b.tif").data, data)
    tifffile.imwrite(tmp_path / "c.tif", data > 50)
    np.testing.assert_array_equal(read_labels(tmp_path / "c.tif").data, data > 50)


@pytest.mark.parametrize("tag", range(1, 9))
@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.jpg"])
def test_pictures_are_upright(tmp_path, read, noise, name, tag):
    picture = Image.fromarray(noise(8, 16, dtype="uint8"))
    picture.getexif()[274] = tag
    picture.save(tmp_path / name, exif=picture.getexif())
    image = read(tmp_path / name)
    with Image.open(tmp_path / name) as saved:
        np.testing.assert_array_equal(
            image.data, ImageOps.exif_transpose(picture if name == "a.tif" else saved)
        )
    write_image(tmp_path / "b.tif", image.data, like=image)
    np.testing.assert_array_equal(read_labels(tmp_path / "b.tif", like=image).data, image.data)
    with Image.open(tmp_path / name) as saved:  # So the two overlay in programs that ignore the tag.
        np.testing.assert_array_equal(
            tifffile.imread(tmp_path / "b.tif"), picture if name == "a.tif" else saved
        )


def test_a_mask_for_a_turned_tiff_is_placed_by_its_shape_or_refused(tmp_path, noise):
    tifffile.imwrite(tmp_path / "m.tif", noise(8, 9))
    for tag in 3, 6:
        tifffile.imwrite(tmp_path / f"{tag}.tif", noise(8, 9), extratags=[(274, "H", 1, tag, True)])
    image = read_image(tmp_path / "6.tif")
    np.testing.assert_array_equal(read_labels(tmp_path / "m.tif", like=image).data, image.data)
    with pytest.raises(ValueError, match="orientation tag"):
        read_labels(tmp_path / "m.tif", like=read_image(tmp_path / "3.tif"))


@pytest.mark.parametrize(
    "options",
    [{}, {"compression": "lzw"}, {"compression": "zlib", "tile": (16, 16)}, {"rowsperstrip": 4}],
    ids=str,
)
@pytest.mark.parametrize("room", [2**40, 100], ids=["loaded", "lazy"])
def test_a_cut_plane_is_never_padded(tmp_path, monkeypatch, noise, options, room):
    monkeypatch.setattr(lazy, "available_bytes", lambda: room)
    tifffile.imwrite(tmp_path / "a.tif", noise(40, 40), **options)
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:-3])
    with pytest.raises(ValueError, match="truncated"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize(
    "options", [{}, {"compression": "zstd"}, {"compression": "zlib", "tile": (16, 16)}], ids=str
)
def test_a_header_that_claims_too_much(tmp_path, noise, options):
    tifffile.imwrite(tmp_path / "a.tif", noise(40, 40), metadata=None, **options)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        for name in {"ImageWidth", "ImageLength", "RowsPerStrip"} & {tag.name for tag in file.pages[0].tags}:
            file.pages[0].tags[name].overwrite(200_000)
    with pytest.raises(ValueError, match="truncated or damaged"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize(("kind", "key"), [("ome", 'SizeZ="%d"'), ("imagej", "slices=%d")])
def test_a_description_that_claims_too_much(tmp_path, noise, kind, key):
    tifffile.imwrite(tmp_path / "a.tif", noise(5, 8, 9), metadata={"axes": "ZYX"}, **{kind: True})
    text = tifffile.tiffcomment(tmp_path / "a.tif").replace(key % 5, key % 10**9)
    tifffile.tiffcomment(tmp_path / "a.tif", text.replace("images=5", f"images={10**9}"))
    with pytest.raises(ValueError, match="truncated or damaged"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("labels", [["c:1/2 - a #1", "c:2/2 - a #1"], ["a_w1.TIF", "a_w2.TIF"]])
def test_labels_that_name_a_file_name_no_channel(tmp_path, noise, labels):
    tifffile.imwrite(
        tmp_path / "a.tif", noise(2, 8, 9), imagej=True, metadata={"axes": "CYX", "Labels": labels}
    )
    assert read_image(tmp_path / "a.tif").channel_names == ()


def test_metamorph_and_fei_keep_their_calibration_in_text(tmp_path, noise):
    kinds = {"state": ("bool", "on"), "x": ("float", 0.5), "y": ("float", 0.5), "units": ("string", "um")}
    props = "".join(
        f'<prop id="spatial-calibration-{k}" type="{t}" value="{v}"/>' for k, (t, v) in kinds.items()
    )
    text = f"<MetaData><PlaneInfo>{props}</PlaneInfo></MetaData>"
    tifffile.imwrite(tmp_path / "a.tif", noise(8, 9), description=text, software="MetaSeries", metadata=None)
    text = "[Scan]\r\nPixelWidth=5e-009\r\nPixelHeight=5e-009\r\n"
    tifffile.imwrite(tmp_path / "b.tif", noise(8, 9), extratags=[(34682, "s", 0, text, True)], metadata=None)
    first, second = read_image(tmp_path / "a.tif"), read_image(tmp_path / "b.tif")
    assert (first.spacing, first.unit, second.spacing, second.unit) == ((0.5, 0.5), "µm", (5, 5), "nm")


@pytest.mark.parametrize(("depth", "axes", "spacing"), [(3, "ZYX", (3, 0.5, 0.5)), (0, "TYX", (0.5, 0.5))])
def test_a_metamorph_stack_is_depth_or_time(tmp_path, read, noise, depth, axes, spacing):
    data = noise(5, 8, 9)
    planes = b"".join(struct.pack("<6I", depth, 1, 2458000, 1500 * i, 2458000, 0) for i in range(5))
    tables = 8 + data.nbytes
    values = struct.pack("<3I", 1, 2, 3) + b"um\0\0"
    entries = struct.pack("<8I", 3, 1, 4, tables, 5, tables, 6, tables + 8)
    tags = [(256, 4, 1, 9), (257, 4, 1, 8), (258, 4, 1, 16), (262, 4, 1, 1), (273, 4, 1, 8), (278, 4, 1, 8)]
    tags += [(279, 4, 1, 144), (33628, 4, 4, tables + 16), (33629, 5, 5, tables + 48)]
    content = struct.pack("<2sHI", b"II", 42, tables + 168) + data.tobytes() + values + entries + planes
    content += struct.pack("<H", len(tags)) + b"".join(struct.pack("<HHII", *tag) for tag in tags) + bytes(4)
    (tmp_path / "a.stk").write_bytes(content)
    image = read(tmp_path / "a.stk")
    assert (image.axes, image.spacing, image.unit) == (axes, spacing, "µm")
    assert image.frame_times == (None if depth else (0, 1.5, 3, 4.5, 6))
    np.testing.assert_array_equal(image.data, data)
