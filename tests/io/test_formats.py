import sys

import imagecodecs
import imageio.v3 as iio
import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import zarr
from PIL import Image
from scipy.spatial.transform import Rotation

from napari_fcm.io import read_image, read_labels, write_image
from napari_fcm.io.sources import find_sources

TURN = Rotation.from_euler("xyz", [20, -10, 35], degrees=True).as_matrix()
OBLIQUE = nib.affines.from_matvec(TURN * [-1, 1.5, 3], [40, -25, 7])


def noise(*shape, dtype="uint16"):
    return np.random.default_rng(0).integers(0, 250, shape).astype(dtype)


@pytest.mark.parametrize("extension", [".tif", ".ome.tif", ".png", ".nii", ".nii.gz", ".nrrd", ".zarr"])
@pytest.mark.parametrize("case", [str.upper, str.title])
def test_awkward_names(tmp_path, extension, case):
    write_image(tmp_path / f"a{extension}", noise(8, 9))
    path = (tmp_path / f"a{extension}").rename(tmp_path / f"細胞 ü [1].v2{case(extension)}")
    np.testing.assert_array_equal(np.asarray(read_image(path).ordered("YX").data), noise(8, 9))
    assert [source.stem for source in find_sources([tmp_path])[0]] == ["細胞 ü [1].v2"]


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.nii", "a.nii.gz", "a.nrrd"])
@pytest.mark.parametrize("share", [0, 0.05, 0.7])
def test_truncated_files_are_refused_by_name(tmp_path, name, share):
    (iio.imwrite if name == "a.jpg" else write_image)(tmp_path / name, noise(64, 64, dtype="uint8"))
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(ValueError, match=f"cannot read {name}"):
        read_image(tmp_path / name)


def test_pictures(tmp_path):
    deep = noise(8, 9, 3) * 16
    (tmp_path / "deep.png").write_bytes(imagecodecs.png_encode(deep))
    np.testing.assert_array_equal(read_image(tmp_path / "deep.png").data, deep)
    grey = noise(8, 9, 2, dtype="uint8")
    iio.imwrite(tmp_path / "alpha.png", grey)
    np.testing.assert_array_equal(read_image(tmp_path / "alpha.png").data, grey[..., 0])
    indices, palette = noise(8, 9, dtype="uint8") % 3, np.uint8([[9, 0, 0], [0, 200, 0], [0, 0, 90]])
    picture = Image.fromarray(indices)
    picture.putpalette(palette.tobytes())
    picture.save(tmp_path / "palette.png")
    np.testing.assert_array_equal(read_image(tmp_path / "palette.png").data, palette[indices])
    np.testing.assert_array_equal(read_labels(tmp_path / "palette.png").data, indices)


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
@pytest.mark.parametrize("shape", [(6, 7), (6, 7, 3), (6, 7, 8, 1), (6, 7, 8, 2)])
def test_nifti_labels_keep_the_geometry_but_not_the_scaling(tmp_path, kind, shape):
    source = kind(noise(*shape) / 7, OBLIQUE, dtype=">i2" if kind is nib.Nifti1Image else "f4")
    source.set_qform(OBLIQUE, "scanner")
    source.set_sform(OBLIQUE, "mni")
    source.header["cal_max"], source.header["pixdim"][4] = 900, 2.5
    source.to_filename(tmp_path / "a.nii")
    image = read_image(tmp_path / "a.nii")
    assert (image.axes, image.unit) == ("XYZT"[: len(shape)], "mm")
    assert image.spacing == pytest.approx((1, 1.5, 3)[: len(shape)], 1e-6)
    np.testing.assert_allclose(image.data, noise(*shape) / 7, atol=1e-3)
    write_image(tmp_path / "b.nii.gz", noise(*shape, dtype="uint8"), like=image)
    saved = nib.load(tmp_path / "b.nii.gz")
    assert (type(saved), saved.get_data_dtype()) == (kind, "uint8")
    assert [saved.header[key] for key in ("qform_code", "sform_code", "cal_max")] == [1, 4, 0]
    assert saved.header.get_zooms()[3:] == (2.5,) * (len(shape) - 3)
    np.testing.assert_array_equal(saved.affine, nib.load(tmp_path / "a.nii").affine)
    np.testing.assert_array_equal(saved.get_fdata(), noise(*shape))


def test_nifti_axes_are_understood_in_either_order(tmp_path):
    nib.Nifti1Image(noise(6, 7, 8, 2), OBLIQUE).to_filename(tmp_path / "a.nii")
    assert {read_image(tmp_path / "a.nii", axes=axes).axes for axes in ("XYZC", "czyx")} == {"XYZC"}
    with pytest.raises(ValueError, match="whose axes are XYZT"):
        read_image(tmp_path / "a.nii", axes="CXYZ")


def assert_same_place(path, reference):
    saved = sitk.ReadImage(path)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(saved), sitk.GetArrayFromImage(reference))
    for name in "GetOrigin", "GetSpacing", "GetDirection":
        np.testing.assert_allclose(getattr(saved, name)(), getattr(reference, name)(), atol=1e-3)


def itk_volume():
    volume = sitk.GetImageFromArray(noise(5, 8, 9, dtype="int16"))
    volume.SetSpacing((0.5, 0.75, 3))
    volume.SetOrigin((10, -20, 30))
    volume.SetDirection(TURN.ravel().tolist())
    return volume


@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr"])
@pytest.mark.parametrize("result", ["b.nii.gz", "b.nrrd"])
def test_results_of_nrrd_lie_where_itk_puts_the_source(tmp_path, name, result):
    sitk.WriteImage(itk_volume(), tmp_path / name)
    image = read_image(tmp_path / name)
    assert (image.axes, image.spacing) == ("ZYX", (3, 0.75, 0.5))
    write_image(tmp_path / result, image.data, like=image)
    assert_same_place(tmp_path / result, itk_volume())


def test_nrrd_in_microns(tmp_path):
    header = (
        "NRRD0004\ntype: uint8\ndimension: 2\nspace dimension: 2\nsizes: 2 2\nencoding: raw\n"
        'space directions: (0.5,0) (0,2)\nspace units: "microns" "microns"\n\n'
    )
    (tmp_path / "a.nrrd").write_bytes(header.encode() + bytes(4))
    image = read_image(tmp_path / "a.nrrd")
    assert (image.spacing, image.unit) == ((0.002, 0.0005), "mm")


def write_series(folder, series=1, frame=0, suffix=".dcm"):
    """Slices whose file names and instance numbers are both out of order."""
    volume, paths = itk_volume(), []
    folder.mkdir(exist_ok=True)
    for z, number in enumerate([3, 1, 5, 2, 4]):
        plane = volume[:, :, z] + 1000 * frame
        tags = {
            "0008|0060": "MR",
            "0008|0018": f"1.2.3.{series}.{frame}.{z}",
            "0020|000d": "1.2.3",
            "0020|000e": f"1.2.3.{series}",
            "0020|0011": series,
            "0020|0013": number + 5 * frame,
            "0020|0032": "\\".join(f"{v:.5f}" for v in volume.TransformIndexToPhysicalPoint((0, 0, z))),
            "0020|0037": "\\".join(f"{v:.7f}" for v in TURN.T[:2].ravel()),
        }
        for key, value in tags.items():
            plane.SetMetaData(key, str(value))
        writer = sitk.ImageFileWriter()
        writer.KeepOriginalImageUIDOn()
        writer.SetImageIO("GDCMImageIO")
        paths.append(folder / f"IM{series}{frame}{number}{suffix}")
        writer.SetFileName(paths[-1])
        writer.Execute(plane)
    return paths


@pytest.mark.parametrize("suffix", [".DCM", ""])
def test_a_dicom_series_is_stacked_by_position(tmp_path, suffix):
    write_series(tmp_path / "t1", suffix=suffix)
    (tmp_path / "t1" / "notes.txt").write_text("moved at slice 3")
    (source,) = find_sources([tmp_path / "t1"])[0]
    assert (source.stem, len(source.paths), source.result_extension) == ("t1", 5, ".nii.gz")
    image = read_image(tmp_path / "t1")
    write_image(tmp_path / "b.nii.gz", image.data, like=image)
    assert_same_place(tmp_path / "b.nii.gz", itk_volume())


def test_several_series_and_repeated_positions(tmp_path):
    write_series(tmp_path / "scan")
    for frame in 0, 1:
        write_series(tmp_path / "scan", series=7, frame=frame)
    sources = find_sources([tmp_path / "scan"])[0]
    assert [source.stem for source in sources] == ["scan_series1", "scan_series7"]
    dynamic = read_image(sources[1].paths)
    assert dynamic.axes == "TZYX"
    np.testing.assert_array_equal(dynamic.data, [noise(5, 8, 9), noise(5, 8, 9) + 1000])
    with pytest.raises(ValueError, match="holds 2 images"):
        read_image(tmp_path / "scan")


def test_a_damaged_or_missing_slice_is_no_shorter_volume(tmp_path):
    paths = write_series(tmp_path / "t1")
    last = paths[-1].read_bytes()
    paths[-1].write_bytes(last[:-40])
    (source,) = find_sources([tmp_path / "t1"])[0]
    with pytest.raises(ValueError, match=paths[-1].name):
        read_image(source.paths)
    paths[-1].write_bytes(last)
    paths[2].unlink()
    with pytest.raises(ValueError, match="from 3 to 6 mm apart"):
        read_image(tmp_path / "t1")


@pytest.mark.parametrize(
    ("name", "module", "library"), [("a.mha", "metaimage", "SimpleITK"), ("a.ims", "imaris", "h5py")]
)
def test_without_a_library_the_message_says_what_to_install(tmp_path, monkeypatch, name, module, library):
    (tmp_path / name).touch()
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"napari_fcm.io.formats.{module}", raising=False)
    with pytest.raises(ImportError, match=f"pip install {library}"):
        read_image(find_sources([tmp_path])[0][0].paths)


@pytest.mark.parametrize(("zarr_format", "version"), [(2, "0.4"), (3, "0.5")])
def test_ome_zarr_keeps_its_version_levels_and_place(tmp_path, zarr_format, version):
    group, data = zarr.create_group(tmp_path / "a.zarr", zarr_format=zarr_format), noise(2, 5, 17, 18)
    zarr.create_array(group.store, name="s0", data=data, chunks=(1, 2, 8, 8), zarr_format=zarr_format)
    zarr.create_array(group.store, name="s1", data=data[..., ::2, ::2], zarr_format=zarr_format)
    space = [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    steps = [
        {"type": "scale", "scale": [1, 2, 0.25, 0.25]},
        {"type": "translation", "translation": [0, 5, 6, 7]},
    ]
    scales = {
        "axes": [{"name": "c", "type": "channel"}, *space],
        "datasets": [{"path": "s0", "coordinateTransformations": steps}, {"path": "s1"}],
        "coordinateTransformations": [{"type": "scale", "scale": [1, 2, 2, 2]}],
    }
    attributes = {"multiscales": [scales]}
    group.attrs.update(attributes if zarr_format == 2 else {"ome": attributes})
    image = read_image(tmp_path / "a.zarr")
    assert (image.axes, image.spacing, image.unit) == ("CZYX", (4, 0.5, 0.5), "µm")

    write_image(tmp_path / "b.zarr", image.data[1].rechunk((2, (3, 14), 5)), like=image)
    saved = zarr.open_group(tmp_path / "b.zarr", mode="r")
    ome = saved.attrs.get("ome", saved.attrs)
    (scales,) = ome["multiscales"]
    assert (saved.metadata.zarr_format, ome.get("version") or scales["version"]) == (zarr_format, version)
    assert scales["axes"] == space
    assert scales["datasets"][1]["coordinateTransformations"] == [
        {"type": "scale", "scale": [4, 1, 1]},
        {"type": "translation", "translation": [10, 12, 14]},
    ]
    np.testing.assert_array_equal(saved["0"][:], data[1])
    np.testing.assert_array_equal(saved["1"][:], data[1, :, ::2, ::2])


def test_a_plain_zarr_array_and_a_group_that_is_no_image(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", name="raw", data=noise(5, 8, 9))
    assert read_image(tmp_path / "a.zarr" / "raw").axes == "ZYX"
    with pytest.raises(ValueError, match="it holds raw"):
        read_image(tmp_path / "a.zarr")


@pytest.mark.parametrize("name", ["a.zarr", "a.tif"])
def test_a_write_that_fails_leaves_the_earlier_file(tmp_path, name):
    write_image(tmp_path / name, noise(5, 8, 9))
    write_image(tmp_path / "in.zarr", noise(5, 8, 9))

    def fail(block):
        raise OSError("disk full")

    failing = read_image(tmp_path / "in.zarr").data.map_blocks(fail, meta=noise(0, 0, 0))
    with pytest.raises(OSError, match="disk full"):
        write_image(tmp_path / name, failing)
    np.testing.assert_array_equal(np.asarray(read_image(tmp_path / name).data), noise(5, 8, 9))
    assert {path.name for path in tmp_path.iterdir()} == {name, "in.zarr"}
