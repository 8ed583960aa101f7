"""ND2 files of version 3 are written here chunk by chunk, and read through the nd2 library."""

import struct

import numpy as np
import pytest

from napari_fcm.io import list_series, read_image


def encoded(name, value):
    """One entry of Nikon's binary metadata. A list is a level whose entries have no names."""
    kinds = {bool: (1, "?"), int: (3, "<I"), float: (6, "<d"), str: (8, ""), dict: (11, ""), list: (11, "")}
    kind, layout = kinds[type(value)]
    head = bytes([kind, len(name) + 1]) + (name + "\0").encode("utf-16-le")
    if kind != 11:
        return head + (struct.pack(layout, value) if layout else (value + "\0").encode("utf-16-le"))
    items = value.items() if isinstance(value, dict) else [("", each) for each in value]
    body = b"".join(encoded(*item) for item in items)
    return head + struct.pack("<IQ", len(value), len(head) + 12 + len(body)) + body + bytes(8 * len(value))


def chunk(name, body, name_length=4072):
    return struct.pack("<IIQ", 0x0ABECEDA, name_length, len(body)) + name.ljust(name_length, b"\0") + body


def time_loop(count):
    return {"eType": 1, "uLoopPars": {"uiCount": count, "dStart": 0.0, "dPeriod": 5e3, "dDuration": 0.0}}


def nd2(path, frames, loops=(), names=("camera",), times=True, **picture):
    """`frames` is (frame, Y, X, component) as stored, and `loops` are from the outermost."""
    count, height, width, components = frames.shape
    attributes = {"uiWidth": width, "uiHeight": height, "uiWidthBytes": frames.strides[1]}
    attributes |= {"uiComp": components, "uiSequenceCount": count, "eCompression": 2}
    attributes |= dict.fromkeys(["uiBpcInMemory", "uiBpcSignificant"], 8 * frames.itemsize)
    probe = {"m_sName": ""}
    planes = {
        f"a{i}": {"sDescription": name, "uiCompCount": components // len(names), "pFluorescentProbe": probe}
        for i, name in enumerate(names)
    }
    picture = {"bCalibrated": True, "dCalibration": 0.2} | picture
    picture["sPicturePlanes"] = {"uiCount": len(names), "sPlaneNew": planes}
    chunks = {
        "ImageAttributesLV!": encoded("SLxImageAttributes", attributes),
        "ImageMetadataSeqLV|0!": encoded("SLxPictureMetadata", picture),
    }
    experiment = None
    for loop in reversed(loops):
        experiment = loop | ({"ppNextLevelEx": [experiment]} if experiment else {})
    if experiment:
        chunks["ImageMetadataLV!"] = encoded("SLxExperiment", experiment)
    chunks |= {f"ImageDataSeq|{i}!": bytes(8) + frame.tobytes() for i, frame in enumerate(frames)}
    if times:
        chunks["CustomData|AcqTimesCache!"] = (250.0 * np.arange(count)).tobytes()
    content, index = chunk(b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0"), 32), b""
    for name, body in chunks.items():
        index += name.encode() + struct.pack("<QQ", len(content), len(body))
        content += chunk(name.encode(), body)
    index += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(content))
    path.write_bytes(content + chunk(b"ND2 FILEMAP SIGNATURE NAME 0001!", index))
    return path


def test_positions_are_series(tmp_path, read, noise):
    data = noise(3, 2, 4, 6, 8, 2)
    positions = {"eType": 2, "uLoopPars": {"uiCount": 2, "Points": [{"dPosName": "well"}, {"dPosX": 1.0}]}}
    loops = [time_loop(3), positions, {"eType": 4, "uLoopPars": {"uiCount": 4, "dZStep": 0.5}}]
    frames = data.reshape(24, 6, 8, 2)
    path = nd2(tmp_path / "a.nd2", frames, loops, ["DAPI", "GFP"])
    assert list_series(path) == ["well", "position 1"]
    image = read(path, series=1)
    assert (image.axes, image.spacing, image.frame_times) == ("TZCYX", (0.5, 0.2, 0.2), (0, 2, 4))
    assert image.channel_names == ("DAPI", "GFP")
    np.testing.assert_array_equal(image.data, np.moveaxis(data[:, 1], -1, 2))
    with pytest.raises(ValueError, match="20 of 24 frames"):
        read_image(nd2(tmp_path / "b.nd2", frames[:20], loops, ["DAPI", "GFP"]), series=0)


@pytest.mark.parametrize(
    "fields", [{"bCalibrated": False}, {"ePictureYAxis": 2}], ids=["no size", "line scan"]
)
def test_no_pixel_size_is_made_up(tmp_path, noise, fields):
    assert read_image(nd2(tmp_path / "a.nd2", noise(1, 6, 8, 1), **fields)).spacing is None


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_colour_is_stored_blue_first(tmp_path, read, noise, dtype):
    rgb = noise(2, 6, 8, 3, dtype=dtype)
    image = read(nd2(tmp_path / "a.nd2", rgb[..., ::-1].copy(), [time_loop(2)]))
    assert image.axes == "TYXS"
    np.testing.assert_array_equal(image.data, rgb)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_series_without_time_stamps_has_its_planned_interval(tmp_path, read, noise):
    image = read(nd2(tmp_path / "a.nd2", noise(3, 6, 8, 1), [time_loop(3)], times=False))
    assert (image.axes, image.frame_times) == ("TYX", (0, 5, 10))
