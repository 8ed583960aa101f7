"""Each file is put together here from its format's layout."""

import gzip
import struct

import h5py
import imagecodecs
import mrcfile
import numpy as np
import pytest
import tifffile

from napari_fcm.io import list_series, read_image, read_labels, write_image
from napari_fcm.io.fingerprints import fingerprint
from napari_fcm.io.image import AmbiguousFileError
from napari_fcm.io.sources import find_sources

CZI_XML = """<ImageDocument><Metadata><Information><Image><Dimensions>
<Channels><Channel Name="DAPI"/><Channel Name="GFP"/></Channels>
<S><Scenes><Scene Index="0" Name="A1"/><Scene Index="1" Name="../B 2"/></Scenes></S>
</Dimensions></Image></Information><Scaling><Items><Distance Id="X"><Value>5e-7</Value></Distance>
<Distance Id="Y"><Value>5e-7</Value></Distance><Distance Id="Z"><Value>2e-6</Value></Distance>
</Items></Scaling></Metadata></ImageDocument>"""


def czi(path, tiles, compression=0):
    """`tiles` are (pixels, start along each axis). A start named `zoom` makes the tile a pyramid's."""

    def segment(name, body):
        body += bytes(-len(body) % 32)
        return struct.pack("<16sqq", name, len(body), len(body)) + body

    content, entries = bytearray(), b""
    for data, start in tiles:
        sizes, zoom = dict(zip("YX", data.shape, strict=False)), start.pop("zoom", 1)
        start = {"X": 0, "Y": 0} | start
        kind = 3 if data.ndim == 3 else 1
        entry = struct.pack(
            "<2siqiiBB4si", b"DV", kind, 544 + len(content), 0, compression, zoom > 1, 0, b"", len(start)
        )
        for letter, at in start.items():
            size = sizes.get(letter, 1)
            entry += struct.pack(
                "<4siifi", letter.encode(), at, size * (zoom if letter in sizes else 1), 0, size
            )
        pixels = (data[..., ::-1] if data.ndim == 3 else data).tobytes()
        if compression == 6:
            pixels = b"\3\1\1" + imagecodecs.zstd_encode(pixels[::2] + pixels[1::2])
        content += segment(
            b"ZISRAWSUBBLOCK", struct.pack("<iiq", 0, 0, len(pixels)) + entry.ljust(240, b"\0") + pixels
        )
        entries += entry
    stamps = struct.pack("<ii3d", 32, 3, 100, 101.5, 104)
    places = [544 + len(content)]
    content += segment(b"ZISRAWMETADATA", struct.pack("<ii248x", len(CZI_XML), 0) + CZI_XML.encode())
    attached = struct.pack("<2s10xqi16s8s80s", b"A1", 544 + len(content), 0, b"", b"CZTIMS", b"TimeStamps")
    content += segment(b"ZISRAWATTACH", struct.pack("<i12x", len(stamps)) + attached + bytes(112) + stamps)
    places.append(544 + len(content))
    content += segment(b"ZISRAWATTDIR", struct.pack("<i252x", 1) + attached)
    header = struct.pack("<4i32xiqqiq", 1, 0, 0, 0, 0, 544 + len(content), places[0], 0, places[1])
    directory = segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(tiles)) + entries)
    path.write_bytes(segment(b"ZISRAWFILE", header.ljust(512, b"\0")) + content + directory)
    return path


@pytest.mark.parametrize("compression", [0, 6])
def test_czi_scenes_channels_and_times(tmp_path, read, noise, compression):
    data = noise(2, 3, 2, 4, 6, 8) * 300
    tiles = [(data[i], dict(zip("STCZ", i, strict=True)) | {"X": 900 * i[0]}) for i in np.ndindex(2, 3, 2, 4)]
    path = czi(tmp_path / "a.czi", tiles, compression)
    assert [each.stem for each in find_sources([path])[0][0].split()] == ["a_A1", "a_B_2"]
    image = read(path, series="../B 2")
    assert (image.axes, image.spacing, image.unit) == ("TCZYX", pytest.approx((2, 0.5, 0.5)), "µm")
    assert (image.channel_names, image.frame_times) == (("DAPI", "GFP"), (0, 1.5, 4))
    np.testing.assert_array_equal(image.data, data[1])
    path.write_bytes(path.read_bytes()[:4000])
    with pytest.raises(ValueError, match="truncated"):
        read_image(path, series=0)


@pytest.mark.parametrize("shape", [(10, 12), (10, 12, 3)])
def test_czi_tiles_are_laid_in_place_and_gaps_are_no_data(tmp_path, read, noise, shape):
    data = noise(*shape, dtype="uint8" if len(shape) == 3 else "uint16") + 1
    corners = [(0, 0), (0, 5), (4, 0), (4, 5)]

    def tiles(count):
        whole = [
            (data[y : y + 6, x : x + 7], {"Y": y - 3, "X": x, "M": m}) for m, (y, x) in enumerate(corners)
        ]
        return [*whole[:count], (0 * data[::2, ::2], {"zoom": 2, "Y": -3, "M": 0})]

    np.testing.assert_array_equal(read(czi(tmp_path / "a.czi", tiles(4))).data, data)
    image = read(czi(tmp_path / "b.czi", tiles(3)))
    np.testing.assert_array_equal(image.data[6:, 7:], 0 if len(shape) == 3 else np.nan)
    assert "not acquired" in image.notes[0]


def lif(path, images):
    """`images` are (name, pixels, axes from the slowest, each as its ID and length, or as "C")."""
    elements, blocks = "", b""
    for name, data, axes in images:
        channels = '<ChannelDescription DataType="0" ChannelTag="{}" Resolution="16" '
        channels += 'NameOfMeasuredQuantity="" Min="0" Max="1" '
        channels += 'Unit="" LUTName="{}" IsLUTInverted="0" BytesInc="{}" BitInc="0"/>'
        stride = data.strides[axes.index("C")] if "C" in axes else 0
        channels = "".join(
            channels.format(3 - i, lut, i * stride)
            for i, lut in enumerate(["Red", "Green", "Blue"][: data.shape[axes.index("C")] if stride else 1])
        )
        dims = "".join(
            f'<DimensionDescription DimID="{axis[0]}" NumberOfElements="{n}" '
            f'Origin="{5e-7 * (axis[0] == 5)}" '
            f'Length="{axis[1]}" Unit="{"s" if axis[0] == 4 else "m"}" BytesInc="{step}" BitInc="0"/>'
            for axis, n, step in zip(axes, data.shape, data.strides, strict=True)
            if axis != "C"
        )
        elements += (
            f'<Element Name="{name}"><Data><Image><ImageDescription><Channels>{channels}</Channels>'
            f"<Dimensions>{dims}</Dimensions></ImageDescription></Image></Data>"
            f'<Memory Size="{data.nbytes}" MemoryBlockID="{name}"/></Element>'
        )
        blocks += struct.pack("<IIBQBI", 0x70, 14 + 2 * len(name), 0x2A, data.nbytes, 0x2A, len(name))
        blocks += name.encode("utf-16-le") + data.tobytes()
    xml = f'<LMSDataContainerHeader Version="2"><Element Name="a"><Children>{elements}</Children></Element>'
    xml += "</LMSDataContainerHeader>"
    path.write_bytes(
        struct.pack("<IIBI", 0x70, 5 + 2 * len(xml), 0x2A, len(xml)) + xml.encode("utf-16-le") + blocks
    )
    return path


def test_lif_tiles_are_series_and_wavelengths_are_channels(tmp_path, read, noise):
    plane, tiles, sweep = [(2, 5e-6), (1, 7e-6)], noise(2, 3, 4, 2, 6, 8), noise(3, 2, 6, 8)
    images = [
        ("scan", tiles, [(10, 1), (4, 20), (3, -6e-6), "C", *plane]),
        ("sweep", sweep, [(5, 2e-8), "C", *plane]),
    ]
    path = lif(tmp_path / "a.lif", images)
    assert list_series(path) == ["scan tile 0", "scan tile 1", "sweep"]
    image = read(path, series=1)
    assert (image.axes, image.spacing, image.unit) == ("TZCYX", pytest.approx((2, 1, 1)), "µm")
    assert (image.channel_names, image.frame_times) == (("Red", "Green"), (0, 10, 20))
    np.testing.assert_array_equal(image.data, tiles[1])
    image = read(path, series="sweep")
    assert (image.axes, image.channel_names[:3]) == ("CYX", ("500nm Red", "500nm Green", "510nm Red"))
    np.testing.assert_array_equal(image.data, sweep.reshape(6, 6, 8))
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(ValueError, match=r"cannot read a\.lif"):
        read_image(path, series=2)


def test_lif_colour_is_stored_blue_first(tmp_path, read, noise):
    data = noise(2, 6, 8, 3)
    image = read(lif(tmp_path / "a.lif", [("a", data, [(4, 1), (2, 5e-6), (1, 7e-6), "C"])]))
    assert image.axes == "TYXS"
    np.testing.assert_array_equal(image.data, data[..., ::-1])


def test_each_colour_channel_of_a_czi_is_three_channels(tmp_path, read, noise):
    data = noise(2, 6, 8, 3, dtype="uint8")
    path = czi(tmp_path / "a.czi", [(plane, {"C": c}) for c, plane in enumerate(data)])
    image = read(path)
    assert (image.axes, image.channel_names[2:4]) == ("CYX", ("DAPI blue", "GFP red"))
    np.testing.assert_array_equal(image.data, np.moveaxis(data, 3, 1).reshape(6, 6, 8))
    np.testing.assert_array_equal(read_image(path, axes="TYXS").data, data)


def test_oif_is_one_image_with_its_folder(tmp_path, read, noise):
    data, folder = noise(2, 11, 6, 8), tmp_path / "a.oif.files"
    folder.mkdir()
    for c, z in np.ndindex(2, 11):
        tifffile.imwrite(folder / f"s_C{c + 1:03}Z{z + 1:03}.tif", data[c, z])
    axes = [("X", 8, 3.5, "um"), ("Y", 6, 2.5, "um"), ("C", 2, 1, "Ch"), ("Z", 11, -8000, "nm")]
    text = '[Axis Parameter Common]\nAxisOrder="XYCZ"\n[Channel 1 Parameters]\nDyeName="DAPI"\n'
    text += '[ProfileSaveInfo]\nName="a"\nVersion="1"\n'
    text += '[Channel 2 Parameters]\nDyeName="(null)"\nCH Name="TD1"\n'
    for i, (code, n, end, unit) in enumerate(axes + [(code, 0, 0, "") for code in "TALP"]):
        text += f'[Axis {i} Parameters Common]\nAxisCode="{code}"\nMaxSize={n}\nStartPosition=0.0\n'
        text += f'EndPosition={end}\nPixUnit="{unit}"\n'
    (tmp_path / "a.oif").write_text(text, encoding="utf-16")
    (source,) = find_sources([tmp_path], recursive=True)[0]
    image = read(source.paths)
    assert (image.axes, image.spacing, image.channel_names) == (
        "CZYX",
        pytest.approx((0.8, 0.5, 0.5)),
        ("DAPI", "TD1"),
    )
    np.testing.assert_array_equal(image.data, data)
    before = fingerprint(*source.files)
    (folder / "s_C002Z011.tif").unlink()
    assert fingerprint(*source.files) != before
    with pytest.raises(ValueError, match="planes are missing"):
        source.read()


def test_imaris_volumes_lose_their_padding(tmp_path, read, noise):
    data = noise(2, 2, 3, 6, 10)

    def describe(group, **texts):
        group.attrs.update({key: np.frombuffer(str(text).encode(), "S1") for key, text in texts.items()})

    with h5py.File(tmp_path / "a.ims", "w") as file:
        for level, t, c in np.ndindex(2, 2, 2):
            volume = data[t, c, :, :: level + 1, :: level + 1]
            group = file.create_group(f"DataSet/ResolutionLevel {level}/TimePoint {t}/Channel {c}")
            group.create_dataset("Data", data=np.pad(volume, (0, 5)), chunks=(2, 4, 4), compression="gzip")
            describe(group, **{f"ImageSize{a}": n for a, n in zip("ZYX", volume.shape, strict=True)})
        extents = {"ExtMin0": 10, "ExtMax0": 15, "ExtMin1": 0, "ExtMax1": 3, "ExtMin2": 0, "ExtMax2": 6}
        describe(file.create_group("DataSetInfo/Image"), Unit="um", **extents)
        times = {"TimePoint1": "2020-01-01 23:59:59.500", "TimePoint2": "2020-01-02 00:00:01.000"}
        describe(file.create_group("DataSetInfo/TimeInfo"), **times)
        for c, name in enumerate(["DAPI", "(name not specified)"]):
            describe(file.create_group(f"DataSetInfo/Channel {c}"), Name=name)
    image = read(tmp_path / "a.ims")
    assert (image.axes, image.spacing, image.unit) == ("TCZYX", (2, 0.5, 0.5), "µm")
    assert (image.channel_names, image.frame_times) == (("DAPI", "channel_1"), (0, 1.5))
    np.testing.assert_array_equal(image.data, data)
    np.testing.assert_array_equal(read_image(tmp_path / "a.ims", lazy=True).levels[0], data[..., ::2, ::2])


def mrc(path, data, **fields):
    with mrcfile.new(path, data) as file:
        file.voxel_size = 1.5, 2, 4
        for key, value in fields.items():
            file.header[key] = value
    return path


def test_mrc_volumes_stacks_and_axis_orders(tmp_path, read, noise):
    data = noise(5, 6, 8, dtype="float32")
    image = read(mrc(tmp_path / "a.mrc", data))
    assert (image.axes, image.spacing, image.unit) == ("ZYX", (4, 2, 1.5), "Å")
    (tmp_path / "a.map.gz").write_bytes(gzip.compress((tmp_path / "a.mrc").read_bytes()))
    np.testing.assert_array_equal(read(tmp_path / "a.map.gz").data, data[:, ::-1])
    image = read(mrc(tmp_path / "b.map", data, mapc=3, maps=1))
    assert image.spacing == (1.5, 2, 4)
    np.testing.assert_array_equal(image.data, data[:, ::-1])
    with pytest.raises(ValueError, match="order zyx, and the image's in xyz"):
        read_labels(tmp_path / "a.mrc", like=image)
    assert read_image(mrc(tmp_path / "c.mrc", data, ispg=0, mz=1)).axes == "TYX"
    assert [read_image(mrc(tmp_path / name, data, ispg=0)).axes for name in ("d.st", "d.rec")] == [
        "TYX",
        "ZYX",
    ]
    with pytest.raises(AmbiguousFileError, match="ZYX or TYX"):
        _ = read_image(mrc(tmp_path / "d.mrc", data, ispg=0)).axes
    assert read_image(mrc(tmp_path / "e.mrc", data, cella=(0, 0, 0))).spacing is None
    with pytest.raises(ValueError, match="header claims"):
        read_image(mrc(tmp_path / "f.mrc", data, nz=10**9))


@pytest.mark.parametrize("fields", [{"cella": (8, 6, 5)}, {"mz": 0}])
def test_an_mrc_with_placeholder_steps_is_in_pixels(tmp_path, noise, fields):
    assert read_image(mrc(tmp_path / "a.mrc", noise(5, 6, 8), **fields)).spacing is None


def test_results_and_masks_lie_on_an_mrc_as_fiji_shows_it(tmp_path, noise):
    stored = noise(5, 6, 8)
    image = read_image(mrc(tmp_path / "a.mrc", stored))
    write_image(tmp_path / "a.tif", image.data, like=image)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.tif"), stored[:, ::-1])
    for name in "a.tif", "a.mrc":
        np.testing.assert_array_equal(read_labels(tmp_path / name, like=image).data, image.data)
    tifffile.imwrite(tmp_path / "old.tif", stored, imagej=True, metadata={"axes": "ZYX"})  # As 0.2 did.
    with pytest.raises(ValueError, match="may be mirrored"):
        read_labels(tmp_path / "old.tif", like=image)


def test_imods_bytes_are_unsigned(tmp_path):
    content = bytearray(mrc(tmp_path / "a.mrc", np.full((2, 4, 4), -56, "int8")).read_bytes())
    content[152:160] = struct.pack("<ii", 1146047817, 0)
    (tmp_path / "b.mrc").write_bytes(content)
    assert [read_image(tmp_path / name).data.max() for name in ("a.mrc", "b.mrc")] == [-56, 200]
