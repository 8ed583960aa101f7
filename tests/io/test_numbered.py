import numpy as np
import pytest

from napari_fcm.io import read_image, write_image
from napari_fcm.io.image import AmbiguousFileError
from napari_fcm.io.sources import find_sources


@pytest.mark.parametrize(("letter", "spacing"), [("Z", None), ("T", (2, 2)), ("C", (2, 2))])
def test_planes_are_joined_in_numeric_order(tmp_path, read, noise, letter, spacing):
    for index, plane in enumerate(noise(12, 6, 7)):
        write_image(tmp_path / f"exp2_{index}.tif", plane, spacing=(2, 2), unit="µm")
    image = read(tmp_path, stack=letter)
    assert (image.axes, image.spacing) == (f"{letter}YX", spacing)
    np.testing.assert_array_equal(image.data, noise(12, 6, 7))
    assert [source.stem for source in find_sources([tmp_path], stack=letter)[0]] == ["exp2"]
    with pytest.raises(AmbiguousFileError, match="give stack"):
        read_image(tmp_path)


def test_names_say_which_number_counts_what(tmp_path, noise):
    data = noise(2, 3, 2, 6, 7)
    for well, t, z in np.ndindex(2, 3, 2):
        write_image(tmp_path / f"well{well}_z{z}_t{t:03}.png", data[well, t, z])
    write_image(tmp_path / "overview.png", data[0, 0, 0])
    stems = [source.stem for source in find_sources([tmp_path], stack="Z")[0]]
    assert stems[:3] == ["overview", "well0_t000", "well0_t001"]
    _, _, second = find_sources([tmp_path], stack="TZ")[0]
    np.testing.assert_array_equal(second.read().data, data[1])
    with pytest.raises(ValueError, match="make 2 stacks along TZ, and not one: well0, well1"):
        read_image(tmp_path, stack="TZ")
    second.paths[3].unlink()
    with pytest.raises(ValueError, match="the file for T 1, Z 1 is missing"):
        find_sources([tmp_path], stack="TZ")[0][2].read()


def test_a_missing_or_odd_plane_is_named(tmp_path, noise):
    for index in 1, 2, 4:
        write_image(tmp_path / f"{index}.tif", noise(6, 7))
    with pytest.raises(ValueError, match="jump from 2 to 4"):
        read_image(tmp_path, stack="Z")
    assert "jump from 2 to 4" in read_image(tmp_path, stack="T").notes[0]
    write_image(tmp_path / "3.tif", noise(6, 7, dtype="uint8"))
    with pytest.raises(ValueError, match=r"3\.tif is uint8"):
        read_image(tmp_path, stack="Z")


def test_volumes_make_a_series_but_no_deeper_stack(tmp_path, noise):
    for t, volume in enumerate(noise(2, 5, 6, 7)):
        write_image(tmp_path / f"{t}.nii", volume, spacing=(3, 1, 1), unit="mm")
    image = read_image(tmp_path, stack="T")
    write_image(tmp_path / "all.nii", image.data, like=image)
    saved = read_image(tmp_path / "all.nii").ordered("TZYX")
    assert saved.spacing == (3, 1, 1)
    np.testing.assert_array_equal(saved.data, noise(2, 5, 6, 7))
    with pytest.raises(ValueError, match="has a Z axis already"):
        read_image(tmp_path, stack="Z")
