import itertools
import json
import struct

import imagecodecs
import nibabel as nib
import numpy as np
import pydicom
import pytest
import roifile
import SimpleITK as sitk
import tifffile
from pydicom import uid
from pydicom.encaps import encapsulate

from napari_fcm.engine import segment
from napari_fcm.io import list_series, read_image, read_labels, save_geojson, save_rois, write_image
from napari_fcm.io.sources import find_sources

AXIAL = [1, 0, 0, 0, 1, 0]
PLANES = np.random.default_rng(0).integers(0, 200, (12, 6, 8)).astype("uint16")


def item(**fields):
    dataset = pydicom.Dataset()
    dataset.update(fields)
    return dataset


def save(path, data, kind=uid.CTImageStorage, syntax=uid.ExplicitVRLittleEndian, preamble=True, **fields):
    colour = fields.get("SamplesPerPixel") == 3
    rows, columns = data.shape[-2 - colour :][:2]
    dataset = item(
        SOPClassUID=kind,
        SOPInstanceUID=uid.generate_uid(),
        SeriesInstanceUID="1.2.3",
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        Rows=rows,
        Columns=columns,
        BitsAllocated=8 * data.itemsize,
        BitsStored=8 * data.itemsize,
        HighBit=8 * data.itemsize - 1,
        PixelRepresentation=int(data.dtype.kind == "i"),
        PixelData=data.tobytes(),
    )
    dataset.update(({"NumberOfFrames": len(data)} if data.ndim > 2 + colour else {}) | fields)
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.preamble = bytes(128) if preamble else None
    dataset.save_as(path)
    return path


def slices(folder, depths, own=lambda index: {}, **fields):
    for index, depth in enumerate(depths):
        place = {
            "ImagePositionPatient": [0, 0, depth],
            "ImageOrientationPatient": AXIAL,
            "PixelSpacing": [1, 1],
        }
        save(folder / f"{index}.dcm", PLANES[index], **place | fields | own(index))
    return folder


def enhanced(path, groups, planes=PLANES, **more):
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=AXIAL)],
        PixelMeasuresSequence=[item(PixelSpacing=[0.5, 0.7], SliceThickness=9)],
    )
    fields = {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": groups}
    return save(path, planes[: len(groups)], uid.EnhancedMRImageStorage, **fields | more)


def frame(z, t=1, slope=1, echo=10):
    return item(
        PlanePositionSequence=[item(ImagePositionPatient=[1, 2, 2 * z])],
        FrameContentSequence=[item(TemporalPositionIndex=t, FrameAcquisitionDateTime=f"2020010112{t:02}00")],
        PixelValueTransformationSequence=[item(RescaleSlope=slope, RescaleIntercept=-1)],
        MREchoSequence=[item(EffectiveEchoTime=echo)],
    )


def test_enhanced_frames_are_sorted_by_time_and_place_each_with_its_slope(tmp_path, read):
    order = np.random.default_rng(1).permutation(12)
    image = read(enhanced(tmp_path / "a.dcm", [frame(i % 4, 1 + i // 4, 0.5 + i) for i in order.tolist()]))
    assert (image.axes, image.spacing, image.frame_times) == ("TZYX", (2, 0.5, 0.7), (0, 60, 120))
    expected = (PLANES * (0.5 + order[:, None, None]) - 1)[np.argsort(order)]
    np.testing.assert_array_equal(image.data, expected.reshape(3, 4, 6, 8))


def test_echoes_in_one_file_are_separate_images(tmp_path, read):
    path = enhanced(tmp_path / "a.dcm", [frame(z, echo=echo) for z in range(3) for echo in (10, 80)])
    assert list_series(path) == ["echo 10.0", "echo 80.0"]
    assert [each.stem for each in find_sources([tmp_path])[0][0].split()] == ["a_echo_10_0", "a_echo_80_0"]
    np.testing.assert_array_equal(read(path, series=1).data, PLANES[1:6:2].astype(int) - 1)


@pytest.mark.parametrize(
    ("fields", "axes", "spacing", "times"),
    [
        ({"FrameTime": 40}, "TZYX", None, (0, 0.04, 0.08)),
        ({"FrameTimeVector": [0, 10, 30], "PixelSpacing": [2, 2]}, "TZYX", (1, 2, 2), (0, 0.01, 0.04)),
        ({"AngularViewVector": [1, 2, 3], "SliceThickness": 4}, "TZYX", None, None),
        ({"GridFrameOffsetVector": [0, 3, 6], "PixelSpacing": [2, 2]}, "ZYX", (3, 2, 2), None),
        (
            {"SliceVector": [1, 2, 3], "SpacingBetweenSlices": 4, "PixelSpacing": [2, 2]},
            "ZYX",
            (4, 2, 2),
            None,
        ),
        ({"PixelSpacing": [2, 2]}, "ZYX", None, None),
    ],
    ids=["cine", "uneven cine", "projections", "dose", "SPECT", "silent"],
)
def test_frames_are_depth_only_if_the_file_says_so_or_nothing(tmp_path, read, fields, axes, spacing, times):
    image = read(save(tmp_path / "a.dcm", PLANES[:3], **fields))
    assert (image.axes, image.spacing, image.frame_times) == (axes, spacing, times)
    np.testing.assert_array_equal(image.data.squeeze(), PLANES[:3])


@pytest.mark.parametrize(
    ("fields", "steps"),
    [
        ({}, None),
        ({"PixelSpacing": [0, 0]}, None),
        ({"PixelSpacing": [0.15, 0.1], "ImagerPixelSpacing": [0.2, 0.2]}, (0.15, 0.1)),
        ({"ImagerPixelSpacing": [0.2, 0.2]}, (0.2, 0.2)),
        ({"ImagerPixelSpacing": [0.2, 0.2], "EstimatedRadiographicMagnificationFactor": 2}, (0.1, 0.1)),
    ],
)
def test_a_radiograph_is_in_mm_only_if_it_is_calibrated_and_so_are_its_labels(tmp_path, fields, steps):
    image = read_image(save(tmp_path / "a.dcm", PLANES[0], **fields))
    write_image(tmp_path / "b.nii.gz", image.data, like=image)
    for each in image, read_image(tmp_path / "b.nii.gz").ordered("ZYX"):
        assert (each.spacing and each.spacing[1:], each.unit) == (steps, steps and "mm")


@pytest.mark.parametrize("step", [0.001, 0.005, 0.0055])
def test_slices_microns_apart(tmp_path, step):
    image = read_image(
        slices(tmp_path, [round(7 + i * step, 3) for i in range(11)], PixelSpacing=[step, step])
    )
    assert (image.axes, image.spacing) == ("ZYX", pytest.approx((step,) * 3))


def test_one_slice_taken_again_is_time_despite_jitter(tmp_path):
    own = lambda i: {"AcquisitionTime": f"1200{30 - 10 * i}.5"}  # noqa: E731
    image = read_image(slices(tmp_path, [5, 5.0001, 4.9999], own))
    assert (image.data.shape, image.frame_times) == ((3, 1, 6, 8), (0, 10, 20))
    np.testing.assert_array_equal(image.data[:, 0], PLANES[2::-1])


@pytest.mark.parametrize(
    "own",
    [
        lambda i: {"SOPInstanceUID": "", "preamble": False},
        lambda i: {"SOPInstanceUID": "1.1"},
        lambda i: {"SOPInstanceUID": "", "SeriesInstanceUID": ""},
        lambda i: {"SeriesInstanceUID": f"1.{i}"},
        lambda i: {"ImagePositionPatient": None, "SliceLocation": 2 * i},
        lambda i: {"ImagePositionPatient": None, "InstanceNumber": i, "SliceThickness": 2, "Modality": "CT"},
    ],
    ids=["blank", "same", "no series", "a series each", "locations", "numbers"],
)
def test_an_anonymised_series_is_one_volume(tmp_path, own):
    (source,) = find_sources([slices(tmp_path, range(0, 24, 2), own)])[0]
    assert source.read().spacing == (2, 1, 1)
    np.testing.assert_array_equal(source.read().data, PLANES)


def test_copies_indexes_and_reports_beside_a_series_are_passed_over(tmp_path):
    slices(tmp_path, range(4))
    (tmp_path / "0 copy.dcm").write_bytes((tmp_path / "0.dcm").read_bytes())
    others = {
        "DIRFILE": uid.MediaStorageDirectoryStorage,
        "SR.dcm": uid.BasicTextSRStorage,
        "XX_1": "1.3.46.6.1",
    }
    for name, kind in others.items():
        other = item(SOPClassUID=kind, SOPInstanceUID="1.9", SeriesInstanceUID="1.2.3")
        other.save_as(tmp_path / name, implicit_vr=True, little_endian=True, enforce_file_format=True)
    (source,) = find_sources([tmp_path])[0]
    for image in source.read(), read_image(tmp_path):
        np.testing.assert_array_equal(image.data, PLANES[:4])


def test_magnitude_and_phase_of_one_series_are_not_time(tmp_path):
    slices(tmp_path, [0, 0, 1, 1], lambda i: {"ImageType": ["ORIGINAL", "PRIMARY", "MP"[i % 2]]})
    assert list_series(tmp_path) == ["magnitude", "phase"]


def csa(**tags):
    content = b"SV10\4\3\2\1" + struct.pack("<2I", len(tags), 77)
    for name, (kind, values) in tags.items():
        content += struct.pack("<64si4s3i", name.encode(), len(values), kind, 0, len(values), 77)
        for value in values:
            content += struct.pack("<4i", 8, 8, 77, 8) + str(value).encode().ljust(8, b"\0")
    return content


@pytest.mark.parametrize("direction", [1, -1, None])
def test_siemens_mosaics_are_volumes_in_time(tmp_path, read, direction):
    for t in range(2):
        tiles = np.concatenate([PLANES[3 * t : 3 * t + 3], 0 * PLANES[:1]])
        fields = {
            "ImageType": ["ORIGINAL", "PRIMARY", "M", "MOSAIC"],
            "PixelSpacing": [2, 2],
            "InstanceNumber": t,
        }
        place = {
            "ImagePositionPatient": [0, 0, 0],
            "ImageOrientationPatient": AXIAL,
            "SpacingBetweenSlices": 5,
        }
        path = save(tmp_path / f"{t}.ima", np.block([[*tiles[:2]], [*tiles[2:]]]), **fields, **place)
        dataset = pydicom.dcmread(path)
        if direction:
            header = csa(NumberOfImagesInMosaic=(b"US", [3]), SliceNormalVector=(b"FD", [0, 0, direction]))
            dataset.private_block(0x29, "SIEMENS CSA HEADER", create=True).add_new(0x10, "OB", header)
        else:
            dataset.private_block(0x19, "SIEMENS MR HEADER", create=True).add_new(0x0A, "US", 3)
        dataset.save_as(path)
    image = read(tmp_path)
    assert (image.axes, image.spacing) == ("TZYX", (5, 2, 2))
    np.testing.assert_array_equal(image.data, PLANES[:6].reshape(2, 3, 6, 8)[:, :: direction or 1])
    # The stated position is the corner of the whole mosaic, were it centred on the first slice.
    assert image.affine[:3, 3].tolist() == [-8, -6, -10 if direction == -1 else 0]


@pytest.mark.parametrize("padding", [("SS", -2000), ("US", 63536)])
def test_what_is_outside_the_field_of_view_is_no_class(tmp_path, padding):
    data = np.int16([[-2000] * 4 + [10] * 4 + [1000] * 4] * 6)
    dataset = pydicom.dcmread(save(tmp_path / "a.dcm", data, RescaleIntercept=-1024, RescaleSlope=1))
    dataset.add_new("PixelPaddingValue", *padding)
    dataset.save_as(tmp_path / "a.dcm")
    image = read_image(tmp_path / "a.dcm")
    assert segment(image.data, 2, "fcm", axes=image.axes).labels[0, 0, ::4].tolist() == [0, 1, 2]


def test_white_as_lowest_and_palettes(tmp_path, read):
    path = save(
        tmp_path / "a.dcm", PLANES[0], PhotometricInterpretation="MONOCHROME1", BitsStored=12, HighBit=11
    )
    np.testing.assert_array_equal(read(path).data[0], 4095 - PLANES[0])
    colours, fields = np.random.default_rng(0).integers(0, 256, (3, 256)).astype("uint16"), {}
    for name, values in zip(["Red", "Green", "Blue"], colours, strict=True):
        fields[f"{name}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        fields[f"{name}PaletteColorLookupTableData"] = (257 * values).tobytes()
    save(path, PLANES[0].astype("uint8"), PhotometricInterpretation="PALETTE COLOR", **fields)
    np.testing.assert_array_equal(read(path).data[0], colours.T[PLANES[0]])


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.JPEGLosslessSV1, lambda plane: imagecodecs.ljpeg_encode(plane, bitspersample=16)),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (
            uid.JPEG2000Lossless,
            lambda plane: imagecodecs.jpeg2k_encode(plane, codecformat="j2k", reversible=True),
        ),
        (uid.DeflatedExplicitVRLittleEndian, None),
    ],
)
def test_compressed_frames_read_and_are_missed_when_cut(tmp_path, read, syntax, encode):
    fields = {"PixelData": encapsulate([bytes(encode(plane)) for plane in PLANES])} if encode else {}
    path = save(tmp_path / "a.dcm", PLANES, syntax=syntax, **fields)
    np.testing.assert_array_equal(read(path).data, PLANES)
    content = path.read_bytes()
    for length in range(140, len(content) - 8, 61):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match=r"a\.dcm is truncated"):
            find_sources([tmp_path])[0][0].read()


def test_labels_of_a_tilted_gantry_keep_their_place_and_open_in_itk(tmp_path):
    tilt = np.radians(20)
    directions = [1, 0, 0, 0, round(np.cos(tilt), 6), round(-np.sin(tilt), 6)]
    image = read_image(slices(tmp_path, range(0, 15, 3), ImageOrientationPatient=directions))
    assert image.spacing == pytest.approx((3 * np.cos(tilt), 1, 1)) and "tilted by 20°" in image.notes[0]
    write_image(tmp_path / "a_labels.nii.gz", image.data, like=image)
    np.testing.assert_allclose(nib.load(tmp_path / "a_labels.nii.gz").affine[:3, 2], [0, 0, 3], atol=1e-6)
    labels = sitk.ReadImage(tmp_path / "a_labels.nii.gz")
    source = sitk.ReadImage([str(tmp_path / f"{i}.dcm") for i in range(5)])
    np.testing.assert_array_equal(sitk.GetArrayFromImage(labels), sitk.GetArrayFromImage(source))
    for name in "GetOrigin", "GetDirection", "GetSpacing":
        np.testing.assert_allclose(getattr(labels, name)(), getattr(source, name)(), atol=1e-4)


def test_the_tiles_of_a_slide_are_refused(tmp_path):
    with pytest.raises(ValueError, match="tiles of a slide"):
        read_image(save(tmp_path / "a.dcm", PLANES, TotalPixelMatrixColumns=32))


@pytest.mark.parametrize(
    ("field", "syntax"),
    list(itertools.product(["Rows", "NumberOfFrames"], [uid.ExplicitVRLittleEndian, uid.RLELossless])),
)
def test_a_header_that_claims_too_much(tmp_path, field, syntax):
    data = encapsulate([bytes(100)]) if syntax.is_compressed else bytes(96)
    with pytest.raises(ValueError, match="header claims"):
        read_image(save(tmp_path / "a.dcm", PLANES[0], syntax=syntax, PixelData=data, **{field: 60000}))


@pytest.mark.parametrize(
    ("keyword", "values", "names"),
    [
        ("EchoTime", [10, 80], ["TE 10.0", "TE 80.0"]),
        ("InversionTime", [100, 900], ["TI 100.0", "TI 900.0"]),
        ("FlipAngle", [15, 3], ["flip 15.0", "flip 3.0"]),
        ("ImageType", [["DERIVED", "PRIMARY", "DIXON", part] for part in ("F", "WATER")], ["fat", "water"]),
    ],
)
def test_contrasts_in_one_series_are_no_time_series(tmp_path, keyword, values, names):
    slices(tmp_path, [0, 2, 4] * 2, lambda index: {keyword: values[index // 3]})
    assert list_series(tmp_path) == names
    assert np.array_equal(read_image(tmp_path, series=names[1]).data, PLANES[3:6])
    assert [source.read().axes for source in find_sources([tmp_path])[0]] == ["ZYX", "ZYX"]


def test_a_timing_that_drifts_along_a_stack_does_not_split_it(tmp_path):
    slices(tmp_path, [0, 2, 4], lambda index: {"InversionTime": 900 + index})
    assert np.array_equal(read_image(tmp_path).data, PLANES[:3])


@pytest.mark.parametrize("keyword", ["SliceLocation", "InstanceNumber"])
def test_slices_whose_positions_were_zeroed_are_still_depth(tmp_path, keyword):
    values = [0, 3, 6] if keyword == "SliceLocation" else [1, 2, 3]
    image = read_image(
        slices(tmp_path, [0] * 3, lambda i: {keyword: values[i]}, Modality="MR", SliceThickness=3)
    )
    assert (image.axes, image.spacing) == ("ZYX", (3, 1, 1))


@pytest.mark.parametrize("length", [0, 150, 300])
def test_a_last_slice_cut_before_its_uid_fails_its_series(tmp_path, length):
    last = slices(tmp_path, [0, 2, 4, 6]) / "3.dcm"
    last.write_bytes(last.read_bytes()[:length])
    (source,) = find_sources([tmp_path])[0]
    with pytest.raises(ValueError, match=r"3\.dcm"):
        source.read()


@pytest.mark.parametrize(
    ("group", "keyword", "values", "names"),
    [
        ("MRModifier", "InversionTimes", (700, 900), ["TI 700.0", "TI 900.0"]),
        ("MRTimingAndRelatedParameters", "FlipAngle", (15, 3), ["flip 15.0", "flip 3.0"]),
        ("MRImageFrameType", "FrameType", ("A\\B\\C\\FAT", "A\\B\\C\\WATER"), ["fat", "water"]),
        ("MRImageFrameType", "FrameType", ("A\\B\\C\\ADC", "A\\B\\C\\ISOTROPIC"), ["adc", "isotropic"]),
    ],
)
def test_contrasts_of_enhanced_frames_are_separate_images(tmp_path, read, group, keyword, values, names):
    groups = [frame(i // 2) for i in range(6)]
    for index, each in enumerate(groups):
        each.update({f"{group}Sequence": [item(**{keyword: values[index % 2]})]})
    path = enhanced(tmp_path / "a.dcm", groups)
    assert list_series(path) == names
    np.testing.assert_array_equal(read(path, series=1).data, PLANES[1:6:2].astype(int) - 1)


@pytest.mark.parametrize("shift", [0, 0.7])
def test_stations_side_by_side_are_separate_images(tmp_path, shift):
    def own(i):
        return {"ImagePositionPatient": [0, 5 * (i // 3), 2 * (i % 3) + shift * (i // 3)]}

    folder = slices(tmp_path, range(6), own)
    assert list_series(folder) == ["station 1", "station 2"]
    first, second = (source.read() for source in find_sources([folder])[0])
    assert (first.axes, second.affine[1, 3]) == ("ZYX", -5)
    np.testing.assert_array_equal([first.data, second.data], PLANES[:6].reshape(2, 3, 6, 8))


def concatenation(folder, groups, total=None):
    for number, start in enumerate(range(0, len(groups), 3), 1):
        fields = {"ConcatenationUID": "1.2.9", "InConcatenationNumber": number, "InstanceNumber": 1}
        fields |= {"ConcatenationFrameOffsetNumber": start, "InConcatenationTotalNumber": total}
        enhanced(folder / f"{number}.dcm", groups[start : start + 3], PLANES[start:], **fields)
    return folder


def test_a_concatenation_is_one_volume(tmp_path, read):
    (source,) = find_sources([concatenation(tmp_path, [frame(z) for z in range(7)], total=3)])[0]
    np.testing.assert_array_equal(read(source.paths).data, PLANES[:7].astype(int) - 1)
    (tmp_path / "3.dcm").unlink()
    with pytest.raises(ValueError, match="stored in 3 files, and this is only 2"):
        read_image(tmp_path)


def test_a_concatenation_may_hold_several_echoes(tmp_path):
    concatenation(tmp_path, [frame(z, echo=echo) for echo in (10, 80) for z in range(4)])
    (source,) = find_sources([tmp_path])[0]
    echoes = [each.read().data for each in source.split()]
    np.testing.assert_array_equal(echoes, PLANES[:8].reshape(2, 4, 6, 8).astype(int) - 1)
    with pytest.raises(ValueError, match="at least 2 files"):
        read_image(tmp_path / "1.dcm")


@pytest.mark.parametrize(
    ("depths", "echoes", "numbers"),
    [
        ([6, 4, 2, 0], [1] * 4, [1, 2, 3, 4]),  # From head to feet.
        ([0, 2, 4, 6], [1] * 4, [3, 1, 4, 2]),
        ([0, 0, 2, 2], [1] * 4, [1, 2, 3, 4]),  # Two time points.
        ([0, 0, 2, 2], [2, 1, 2, 1], [1, 2, 3, 4]),
    ],
)
def test_outlines_lie_on_the_slices_in_the_order_of_their_numbers(tmp_path, depths, echoes, numbers):
    slices(tmp_path, depths, lambda i: {"InstanceNumber": numbers[i], "EchoNumbers": echoes[i]})
    image = find_sources([tmp_path])[0][0].read()
    # Each plane is one object, whose label is its file's number.
    files = [
        next(i for i in range(4) if (plane == PLANES[i]).all()) for plane in image.data.reshape(-1, 6, 8)
    ]
    objects = np.repeat(np.take(numbers, files), 48).reshape(image.data.shape)
    save_rois(tmp_path / "a.zip", objects, like=image)
    save_geojson(tmp_path / "a.geojson", objects, like=image)
    rois = roifile.roiread(tmp_path / "a.zip")
    assert sorted((roi.name, roi.z_position, roi.t_position) for roi in rois) == [
        (f"{n}-z{n}", n, 1) for n in np.unique(objects)
    ]
    for feature in json.loads((tmp_path / "a.geojson").read_text())["features"]:
        assert feature["geometry"].get("plane", {"z": 0})["z"] + 1 == int(feature["properties"]["name"])


def test_outlines_lie_on_the_tiles_of_a_mosaic(tmp_path):
    dataset = pydicom.dcmread(
        save(
            tmp_path / "a.dcm",
            np.zeros((12, 16), "uint16"),
            ImageType=["ORIGINAL", "PRIMARY", "M", "MOSAIC"],
            ImagePositionPatient=[0, 0, 0],
            ImageOrientationPatient=AXIAL,
            PixelSpacing=[1, 1],
            SliceThickness=2,
        )
    )
    dataset.add_new((0x0019, 0x100A), "US", 4)
    dataset.save_as(tmp_path / "a.dcm")
    objects = np.zeros((4, 6, 8), int)
    objects[3, 1:3, 2:5] = 1
    save_rois(tmp_path / "a.zip", objects, like=read_image(tmp_path / "a.dcm"))
    (roi,) = roifile.roiread(tmp_path / "a.zip")
    assert (roi.left, roi.top, roi.right, roi.bottom, roi.z_position) == (10, 7, 13, 9, 0)


def test_a_tiff_has_the_slices_in_imagejs_order(tmp_path):
    image = read_image(slices(tmp_path, [8, 6, 4, 2, 0], lambda i: {"InstanceNumber": i + 1}))
    write_image(tmp_path / "a.tif", image.data, like=image)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.tif"), PLANES[:5])
    np.testing.assert_array_equal(read_labels(tmp_path / "a.tif", like=image).data, image.data)
    tifffile.imwrite(tmp_path / "b.tif", image.data)
    with pytest.raises(ValueError, match="how it is oriented"):
        read_labels(tmp_path / "b.tif", like=image)


def test_a_slice_that_moves_a_little_is_a_time_series_with_a_warning(tmp_path):
    for index in range(3):
        place = {"ImagePositionPatient": [2 * index, 0, 0], "ImageOrientationPatient": AXIAL}
        save(tmp_path / f"{index}.dcm", np.zeros((64, 64), "uint16"), PixelSpacing=[1, 1], **place)
    image = read_image(tmp_path)
    assert image.axes == "TZYX" and "up to 4 mm apart" in image.notes[0]
