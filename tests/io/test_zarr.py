from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import zarr

from napari_fcm.io import lazy, list_series, read_image, read_labels, write_image
from napari_fcm.io.fingerprints import fingerprint
from napari_fcm.io.image import AmbiguousFileError
from napari_fcm.io.sources import find_sources

PLANE = [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]


def fill(group, data, axes=PLANE, scale=None, translation=None, **more):
    group.create_array("0", shape=data.shape, dtype=data.dtype)[:] = data
    moves = [{"type": "scale", "scale": scale or [1] * data.ndim}]
    moves += [{"type": "translation", "translation": translation}] if translation else []
    scales = {"axes": axes, "datasets": [{"path": "0", "coordinateTransformations": moves}]}
    group.attrs["ome"] = {"version": "0.5", "multiscales": [scales | more]}


@pytest.mark.parametrize(
    ("names", "axes"),
    [
        ("t y x", "TYX"),
        ("y x channel", "YXC"),
        ("x y z", "XYZ"),
        ("dim_0 dim_1 dim_2", "ZYX"),
        ("wavelength y x", "CYX"),
    ],
)
@pytest.mark.parametrize("version", [2, 3])
def test_a_plain_array_names_its_axes(tmp_path, noise, names, axes, version):
    own = (
        {"dimension_names": names.split()}
        if version == 3
        else {"attributes": {"_ARRAY_DIMENSIONS": names.split()}}
    )
    zarr.create_array(tmp_path / "a.zarr", data=noise(5, 6, 7), zarr_format=version, **own)
    assert read_image(tmp_path / "a.zarr").axes == axes


def test_positions_are_series_and_a_new_name_is_asked_about(tmp_path, noise):
    for name in "position", "dose":
        zarr.create_array(tmp_path / f"{name}.zarr", data=noise(2, 6, 7), dimension_names=[name, "y", "x"])
    assert list_series(tmp_path / "position.zarr") == ["position 0", "position 1"]
    np.testing.assert_array_equal(read_image(tmp_path / "position.zarr", series=1).data, noise(2, 6, 7)[1])
    with pytest.raises(AmbiguousFileError, match="TYX or CYX or ZYX"):
        _ = read_image(tmp_path / "dose.zarr").axes


@pytest.mark.parametrize(
    ("axis", "axes", "spacing"),
    [
        ({"name": "lambda", "type": "spectral", "unit": "nanometer"}, "CYX", (1, 1)),
        ({"name": "q", "type": "polarisation"}, "CYX", (1, 1)),
        ({"name": "z", "type": "space", "unit": "picometer"}, "ZYX", (2e-6, 1, 1)),
        ({"name": "z", "type": "space", "unit": "foot"}, "ZYX", (609600, 1, 1)),
        ({"name": "z", "type": "space", "unit": "sections"}, "ZYX", None),
        ({"name": "z", "type": "space"}, "ZYX", None),
    ],
    ids=str,
)
def test_types_and_units(tmp_path, noise, axis, axes, spacing):
    fill(zarr.create_group(tmp_path / "a.zarr"), noise(5, 6, 7), [axis, *PLANE], [2, 1, 1])
    image = read_image(tmp_path / "a.zarr")
    assert (image.axes, image.spacing) == (axes, spacing and pytest.approx(spacing))


def test_a_negative_scale_is_kept_and_a_mask_may_run_the_other_way(tmp_path, noise):
    fill(zarr.create_group(tmp_path / "a.zarr"), noise(6, 7), scale=[-2, 1], translation=[10, 0])
    fill(zarr.create_group(tmp_path / "m.zarr"), noise(6, 7)[::-1], scale=[2, 1])
    image = read_image(tmp_path / "a.zarr")
    assert image.spacing == (2, 1)
    np.testing.assert_array_equal(read_labels(tmp_path / "m.zarr", like=image).data, noise(6, 7))
    write_image(tmp_path / "b.zarr", image.data, like=image)
    assert zarr.open(tmp_path / "b.zarr").attrs["ome"] == zarr.open(tmp_path / "a.zarr").attrs["ome"]


def test_version_06_keeps_its_coordinate_systems(tmp_path, noise):
    group = zarr.create_group(tmp_path / "a.zarr")
    fill(group, noise(6, 7))
    moves = [{"type": "scale", "scale": [0.5, 0.25]}, {"type": "translation", "translation": [3, 4]}]
    move = {"type": "sequence", "transformations": moves, "input": {"path": "0"}, "output": {"name": "own"}}
    turn = {
        "type": "rotation",
        "rotation": [[0, 1], [-1, 0]],
        "input": {"name": "own"},
        "output": {"name": "stage"},
    }
    scales = {
        "coordinateSystems": [{"name": name, "axes": PLANE} for name in ("own", "stage")],
        "datasets": [{"path": "0", "coordinateTransformations": [move]}],
        "coordinateTransformations": [turn],
    }
    group.attrs["ome"] = {"version": "0.6", "multiscales": [scales]}
    image = read_image(tmp_path / "a.zarr")
    assert (image.axes, image.spacing, image.unit) == ("YX", (0.5, 0.25), "µm")
    write_image(tmp_path / "b.zarr", image.data, like=image)
    assert zarr.open(tmp_path / "b.zarr").attrs["ome"] == group.attrs["ome"]


def test_each_field_of_a_plate_is_an_input_with_its_own_fingerprint(tmp_path, noise):
    plate = zarr.create_group(tmp_path / "plate.ome.zarr")
    plate.attrs["ome"] = {"version": "0.5", "plate": {"wells": [{"path": "A/1"}, {"path": "B/12"}]}}
    for w, name in enumerate(["A/1", "B/12"]):
        well = plate.create_group(
            name, attributes={"ome": {"well": {"images": [{"path": "0"}, {"path": "1"}]}}}
        )
        for field in range(2):
            fill(well.create_group(str(field)), noise(6, 7) + 2 * w + field)
    fields = find_sources([tmp_path])[0][0].split()
    assert [each.stem for each in fields] == ["plate_A1_0", "plate_A1_1", "plate_B12_0", "plate_B12_1"]
    np.testing.assert_array_equal(fields[3].read().data, noise(6, 7) + 3)
    before = [fingerprint(*each.files) for each in fields]
    plate["A/1/1/0"][:] = 7
    assert [fingerprint(*each.files) == old for each, old in zip(fields, before, strict=True)] == [
        True,
        False,
        True,
        True,
    ]


def test_the_series_of_a_converted_file(tmp_path, noise):
    root = zarr.create_group(tmp_path / "a.zarr", attributes={"ome": {"bioformats2raw.layout": 3}})
    for index, name in enumerate(["left", "right", "macro image"]):
        fill(root.create_group(str(index)), noise(6, 7) + index, name=name)
    assert list_series(tmp_path / "a.zarr") == ["left", "right"]
    np.testing.assert_array_equal(read_image(tmp_path / "a.zarr", series="right").data, noise(6, 7) + 1)


@pytest.mark.parametrize("version", [2, 3])
def test_labels_say_that_they_are_labels(tmp_path, noise, version):
    zarr.create_array(tmp_path / "a.zarr", data=noise(6, 7), zarr_format=version)
    for name in "a_labels.zarr", "other.zarr":
        write_image(tmp_path / name, noise(6, 7, dtype="uint8"), like=read_image(tmp_path / "a.zarr"))
        attributes = zarr.open(tmp_path / name).attrs
        assert ("image-label" in attributes.get("ome", attributes)) == (name == "a_labels.zarr")


def test_a_shape_that_no_chunks_bear_out_is_refused(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", shape=(10**5,) * 3, chunks=(8, 8, 8), dtype="u1")[0, 0, 0] = 1
    with pytest.raises(ValueError, match="header claims"):
        read_image(tmp_path / "a.zarr")


def test_a_frame_of_one_channel_is_read_without_the_others(tmp_path, monkeypatch):
    monkeypatch.setattr(lazy, "BLOCK_BYTES", 2**14)
    frames = da.ones((4, 3, 128, 128), dtype="u2", chunks=(1, 1, 32, 32))
    write_image(tmp_path / "large.zarr", frames, axes="TCYX")
    write_image(tmp_path / "small.zarr", frames[..., :64, :64], axes="TCYX")
    assert read_image(tmp_path / "large.zarr").data.chunksize == (1, 1, 64, 128)
    assert read_image(tmp_path / "small.zarr").data.chunksize == (2, 1, 64, 64)


def test_a_mapped_file_becomes_lazy_without_being_copied(tmp_path, monkeypatch):
    monkeypatch.setattr(lazy, "BLOCK_BYTES", 64)
    mapped = np.memmap(tmp_path / "raw", np.uint8, "w+", shape=(20, 30))
    blocks = lazy.as_dask(mapped, (8, 8))
    mapped[:] = np.arange(30)
    assert blocks.npartitions == 12
    np.testing.assert_array_equal(blocks.compute(), mapped)


@pytest.mark.parametrize("version", ["04", "05"])
@pytest.mark.parametrize("dtype", ["uint8", "float32", "bool"])
def test_results_follow_the_specification(tmp_path, noise, version, dtype):
    models = pytest.importorskip(f"ome_zarr_models.v{version}")
    data = noise(2, 3, 4, 6, 8).astype(dtype)
    axes = [
        {"name": name, "type": kind} for name, kind in zip("tcz", ["time", "channel", "space"], strict=True)
    ]
    group = zarr.create_group(tmp_path / "a.zarr", zarr_format=2 if version == "04" else 3)
    fill(group, data, axes + PLANE, translation=[0, 0, 1, 2, 3])
    image = replace(read_image(tmp_path / "a.zarr"), channel_names=("DAPI", "GFP", "RFP"))
    write_image(tmp_path / "b.zarr", data, like=image)
    models.Image.from_zarr(written := zarr.open_group(tmp_path / "b.zarr"))
    # The model of version 0.5 does not look at `omero`, whose rules are those of 0.4.
    omero = pytest.importorskip("ome_zarr_models.v04.omero").Omero
    channels = omero.model_validate(written.attrs.get("ome", written.attrs)["omero"]).channels
    assert len({channel.color for channel in channels}) == 3
    assert (channels[1].window.start, channels[1].window.end) == (data[:, 1].min(), data[:, 1].max())
    write_image(tmp_path / "b_labels.zarr", data[:, 0].astype("uint8"), like=image)
    models.ImageLabel.from_zarr(zarr.open_group(tmp_path / "b_labels.zarr"))


def test_a_folder_that_is_no_zarr_is_never_replaced(tmp_path, noise):
    (folder := tmp_path / "a.zarr").mkdir()
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="other files"):
        write_image(folder, noise(6, 8))
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]
