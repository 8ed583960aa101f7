"""NIfTI, Analyze, MGH, NRRD and MetaImage."""

import gzip
import itertools

import nibabel as nib
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk

from napari_fcm.io import lazy, read_image, read_labels, write_image
from napari_fcm.io.fingerprints import fingerprint
from napari_fcm.io.formats import _gzip
from napari_fcm.io.sources import find_sources

AFFINE = nib.affines.from_matvec(np.diag([-1, 1.5, 3]), [40, -25, 7])


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (nib.AnalyzeImage, "a.img"),
        (nib.Spm2AnalyzeImage, "a.hdr"),
        (nib.Nifti1Pair, "a.img.gz"),
        (nib.MGHImage, "a.mgz"),
        (nib.MGHImage, "a.mgh"),
    ],
)
def test_pairs_and_freesurfer_files_are_one_input(tmp_path, read, noise, kind, name):
    kind(noise(5, 6, 7, dtype="int16"), AFFINE).to_filename(tmp_path / name)
    (source,), passed = find_sources([tmp_path])
    image = read(tmp_path / name)
    assert (source.stem, passed, image.axes, image.spacing, image.unit) == ("a", [], "XYZ", (1, 1.5, 3), "mm")
    assert set(source.files) == set(tmp_path.iterdir())
    write_image(tmp_path / "b.nii.gz", image.data, like=image)
    np.testing.assert_allclose(
        nib.load(tmp_path / "b.nii.gz").affine, nib.load(tmp_path / name).affine, atol=1e-5
    )
    np.testing.assert_array_equal(nib.load(tmp_path / "b.nii.gz").dataobj, noise(5, 6, 7))


def test_other_files_with_those_extensions_are_no_inputs(tmp_path):
    for name in "cube.hdr", "disk.img", "linker.map", "scan.rec":
        (tmp_path / name).write_text("something else " * 40)
    assert find_sources([tmp_path])[0] == []


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("length", [300, 30000])
def test_a_nifti_header_that_claims_too_much(tmp_path, name, length):
    header = nib.Nifti1Header()
    header.set_data_shape((length,) * 3)
    content = header.binaryblock + bytes(5000)
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    with pytest.raises(ValueError, match="header claims"):
        read_image(tmp_path / name)


@pytest.mark.parametrize(
    ("axes", "stored"),
    [
        ("TYX", (7, 6, 1, 5)),
        ("CYX", (7, 6, 1, 1, 5)),
        ("CZYX", (7, 6, 5, 1, 4)),
        ("TCYX", (7, 6, 1, 4, 5)),
        ("TZCYX", (7, 6, 4, 3, 5)),
    ],
)
def test_nifti_has_time_fourth_and_channels_fifth(tmp_path, noise, axes, stored):
    data = noise(*(3, 4, 5, 6, 7)[-len(axes) :])
    write_image(tmp_path / "a.nii", data, axes=axes)
    assert nib.load(tmp_path / "a.nii").shape == stored
    assert sitk.ReadImage(tmp_path / "a.nii").GetNumberOfComponentsPerPixel() == (
        stored[4] if "C" in axes else 1
    )
    np.testing.assert_array_equal(read_image(tmp_path / "a.nii").ordered(axes + "TZ").data.squeeze(), data)


def test_nifti_colour_and_spectra(tmp_path, read, noise):
    write_image(tmp_path / "a.nii", noise(6, 7, 3, dtype="uint8"), axes="YXS")
    np.testing.assert_array_equal(read(tmp_path / "a.nii").ordered("ZYXS").data[0], noise(6, 7, 3))
    file = nib.Nifti1Image(noise(5, 6, 7, 2), AFFINE)
    file.header.set_xyzt_units("mm", "ppm")
    file.to_filename(tmp_path / "b.nii")
    assert read(tmp_path / "b.nii").axes == "XYZC"


@pytest.mark.parametrize("name", ["m.nii", "m.nrrd"])
@pytest.mark.parametrize("frames", [(), (2,)])
def test_a_mask_stored_in_any_orientation_fits(tmp_path, noise, name, frames):
    mask = nib.Nifti1Image(noise(5, 6, 7), AFFINE)
    nib.Nifti1Image(noise(5, 6, 7, *frames), AFFINE).to_filename(tmp_path / "a.nii")
    image = read_image(tmp_path / "a.nii")
    for order, signs in itertools.product(
        itertools.permutations(range(3)), itertools.product([1, -1], repeat=3)
    ):
        mask.as_reoriented(np.c_[order, signs]).to_filename(tmp_path / "turned.nii")
        turned = read_image(tmp_path / "turned.nii")
        write_image(tmp_path / name, turned.data, like=turned)
        found = read_labels(tmp_path / name, like=image).data
        np.testing.assert_array_equal(found[..., 1] if frames else found, noise(5, 6, 7))


NONE = [np.nan] * 3


@pytest.mark.parametrize(
    ("header", "axes", "spacing", "unit"),
    [
        ({}, "ZYX", None, None),
        ({"spacings": [1, 1, 1]}, "ZYX", None, None),
        ({"spacings": [1, 2, 3]}, "ZYX", (3, 2, 1), None),
        ({"spacings": [500, 500, 2], "units": ["nm", "nm", "um"]}, "ZYX", (0.002, 0.0005, 0.0005), "mm"),
        ({"spacings": [1, 1, 2], "units": ["mm", "mm", "sections"]}, "ZYX", None, None),
        ({"spacings": [1, 1, 30], "units": ["mm", "mm", "s"]}, "TYX", (1, 1), "mm"),
        ({"kinds": ["time", "space", "space"]}, "YXT", None, None),
        ({"kinds": ["domain", "domain", "list"]}, "YXC", None, None),
        ({"kinds": ["domain", "domain", "list"], "labels": ["", "", "time"]}, "TYX", None, None),
        (
            {
                "space": "RAS",
                "space directions": [NONE, [2, 0, 0], [0, 0, 3]],
                "kinds": ["vector", "space", "space"],
            },
            "YXC",
            (3, 2),
            "mm",
        ),
        (
            {"space dimension": 3, "space directions": np.eye(3), "space units": ["nm", "nm", "um"]},
            "ZYX",
            (1e-3, 1e-6, 1e-6),
            "mm",
        ),
    ],
    ids=str,
)
@pytest.mark.parametrize("encoding", ["raw", "gzip"])
def test_nrrd_kinds_and_units(tmp_path, read, noise, header, axes, spacing, unit, encoding):
    nrrd.write(str(tmp_path / "a.nrrd"), noise(5, 6, 7), header | {"encoding": encoding}, index_order="C")
    image = read(tmp_path / "a.nrrd")
    assert (image.axes, image.spacing, image.unit) == (axes, spacing and pytest.approx(spacing), unit)
    labels = np.ones([n for n, a in zip(image.data.shape, axes, strict=True) if a != "C"], "uint8")
    write_image(tmp_path / "b.nii.gz", labels, like=image)
    assert read_image(tmp_path / "b.nii.gz").unit == unit
    read_labels(tmp_path / "b.nii.gz", like=image)


@pytest.mark.parametrize(
    ("space", "signs"),
    [
        ("right-anterior-superior", [1, 1]),
        ("LAS", [-1, 1]),
        ("left-posterior-superior", [-1, -1]),
        ("scanner-xyz", [-1, -1]),
    ],
)
def test_nrrd_spaces_become_ras(tmp_path, noise, space, signs):
    header = {"space": space, "space directions": AFFINE[:3, :3], "space origin": AFFINE[:3, 3]}
    nrrd.write(str(tmp_path / "a.nrrd"), noise(5, 6, 7), header)
    np.testing.assert_allclose(read_image(tmp_path / "a.nrrd").affine, np.diag([*signs, 1, 1]) @ AFFINE)


@pytest.mark.parametrize("files", ["z%d.raw 0 2 1", "LIST\nz0.raw\nz1.raw\nz2.raw", "whole.bin"])
@pytest.mark.parametrize("name", ["a.nhdr", "a.mhd"])
def test_a_header_and_its_data_files_are_one_input(tmp_path, read, noise, files, name):
    data = noise(3, 6, 7, dtype="uint8")
    for path, part in {"whole.bin": data, **{f"z{z}.raw": plane for z, plane in enumerate(data)}}.items():
        part.tofile(tmp_path / path)
    text = {
        "a.nhdr": "NRRD0004\ntype: uint8\ndimension: 3\nsizes: 7 6 3\nencoding: raw\n"
        'spacings: 1 1 2\nunits: "µm" "µm" "µm"\ndata file: ',
        "a.mhd": "NDims = 3\nDimSize = 7 6 3\nElementSpacing = .001 .001 .002\n"
        "ElementType = MET_UCHAR\nElementDataFile = ",
    }[name]
    (tmp_path / name).write_text(f"{text}{files}\n", encoding="utf-8")
    (source,) = find_sources([tmp_path])[0]
    assert read(source.paths).spacing == (0.002, 0.001, 0.001)
    np.testing.assert_array_equal(source.read().data, data)
    before = fingerprint(*source.files)
    source.files[-1].write_bytes(source.files[-1].read_bytes()[:-1])
    assert fingerprint(*source.files) != before
    with pytest.raises(ValueError, match="header claims"):
        source.read()


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("axes", ["ZYX", "ZYXC", "TZYX"])
def test_metaimage(tmp_path, read, noise, packed, axes):
    data, path = noise(*(4, 5, 6, 7)[: len(axes)]), tmp_path / "a.mha"
    volume = sitk.GetImageFromArray(data, isVector="C" in axes)
    volume.SetSpacing((0.5, 1, 2, 1)[: volume.GetDimension()])
    sitk.WriteImage(volume, path, packed)
    image = read(path)
    assert (image.axes, image.spacing) == (axes, (2, 1, 0.5))
    np.testing.assert_array_equal(image.data, data)
    content = path.read_bytes()
    for damaged in content[:-30], content.replace(b"DimSize = ", b"DimSize = 1"):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="truncated"):
            read_image(path)


@pytest.mark.parametrize("members", [1, 7])
def test_a_gzipped_volume_reads_in_parts_and_its_damage_is_found(tmp_path, monkeypatch, read, noise, members):
    monkeypatch.setattr(lazy, "BLOCK_BYTES", 3000)
    monkeypatch.setattr(_gzip, "_STRIDE", 1000)
    monkeypatch.setattr(_gzip, "_READ", 333)
    data, path = noise(10, 12, 9, 5), tmp_path / "a.nii.gz"
    pieces = np.array_split(np.frombuffer(nib.Nifti1Image(data, AFFINE).to_bytes(), "u1"), members)
    path.write_bytes(content := b"".join(gzip.compress(piece.tobytes()) for piece in pieces))
    np.testing.assert_array_equal(read(path).data, data)
    for damaged in content[:-200], content[:-6] + bytes(2) + content[-4:]:
        path.write_bytes(damaged)
        for room in 2**30, 100:
            monkeypatch.setattr(lazy, "available_bytes", lambda room=room: room)
            with pytest.raises(ValueError, match=r"truncated|incorrect data check"):
                read_image(path)


def test_a_nifti_unit_code_that_means_nothing_names_no_unit(tmp_path):
    file = nib.Nifti1Image(np.zeros((6, 5, 4), "u1"), np.diag([1, 2, 3, 1]))
    file.header["xyzt_units"] = 255
    file.to_filename(tmp_path / "a.nii")
    image = read_image(tmp_path / "a.nii")
    assert (image.spacing, image.unit) == ((1, 2, 3), "mm")
