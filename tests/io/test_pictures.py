import struct

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from napari_fcm.io import read_image, read_labels


@pytest.mark.parametrize("mode", ["1", "L", "RGB", "RGBA", "I;16"])
def test_modes(tmp_path, read, noise, mode):
    picture = Image.fromarray(
        noise(8, 9) * 500 if mode == "I;16" else noise(8, 9, 4, dtype="uint8") * 2
    ).convert(mode)
    for name in ["a.png"] + ["a.bmp"] * (mode in ("1", "L", "RGB")):
        picture.save(tmp_path / name)
        np.testing.assert_array_equal(read(tmp_path / name).data, picture)


def test_16_bit_grey_with_alpha_keeps_its_depth(tmp_path, read, noise):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(noise(8, 9, 2) * 300))
    np.testing.assert_array_equal(read(tmp_path / "a.png").data, noise(8, 9, 2)[..., 0] * 300)


@pytest.mark.parametrize("clear", [2, bytes([255, 128, 0])])
@pytest.mark.parametrize(("first", "values"), [((255, 0, 0), [2, 1, 0]), ((0, 0, 0), [0, 1, 0])])
def test_a_mask_is_zero_where_its_palette_is_transparent(tmp_path, first, values, clear):
    picture = Image.fromarray(np.uint8([[0, 1, 2]]))
    picture.putpalette([*first, 0, 255, 0, 255, 255, 255])
    picture.save(tmp_path / "m.png", transparency=clear)
    assert read_labels(tmp_path / "m.png").data.tolist() == [values]


@pytest.mark.parametrize(("mode", "clear"), [("L", 255), ("RGB", (255, 255, 255))])
def test_a_mask_is_zero_in_its_transparent_colour(tmp_path, mode, clear):
    Image.fromarray(np.uint8([[0, 9, 255]])).convert(mode).save(tmp_path / "m.png", transparency=clear)
    assert read_labels(tmp_path / "m.png").data.tolist() == [[0, 9, 0]]


def test_an_animation_is_time_and_a_jpegs_preview_is_nothing(tmp_path, read, noise):
    first, *rest = map(Image.fromarray, noise(5, 8, 9, dtype="uint8"))
    first.save(tmp_path / "a.png", save_all=True, append_images=rest)
    first, *rest = map(Image.fromarray, noise(2, 8, 9, dtype="uint8"))
    first.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=rest)
    assert (read(tmp_path / "a.png").axes, read(tmp_path / "a.jpg").axes) == ("TYX", "YX")
    np.testing.assert_array_equal(read_image(tmp_path / "a.png").data, noise(5, 8, 9))


def test_a_jpeg_that_claims_too_much_is_not_padded(tmp_path, noise):
    Image.fromarray(noise(8, 9, dtype="uint8")).save(path := tmp_path / "a.jpg")
    path.write_bytes(
        path.read_bytes().replace(struct.pack(">BHH", 8, 8, 9), struct.pack(">BHH", 8, 9000, 9000))
    )
    with pytest.raises(ValueError, match="header claims"):
        read_image(path)
