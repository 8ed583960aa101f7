import dask.array as da
import numpy as np
import pytest

from napari_fcm.engine import add_noise, centers_from_strokes
from napari_fcm.engine.samples import colour, phantom


def paint(truth):
    strokes = np.zeros_like(truth)
    strokes[::16] = (5 * (9 - truth))[::16]
    return strokes


def test_centres_ignore_impulses_and_rise():
    image, truth, *_ = phantom(noisy=False)
    noisy = add_noise(image, salt_pepper=0.2, rng=0).astype(">u2")
    assert centers_from_strokes(noisy, paint(truth)).tolist() == [10, 70, 140, 220]


def test_channels_anywhere():
    image, truth, *_ = colour(noisy=False)
    expected = [image[truth == k][0] for k in (1, 2, 3)]
    assert np.array_equal(centers_from_strokes(image, paint(truth)), expected)
    assert np.array_equal(centers_from_strokes(image.transpose(2, 0, 1), paint(truth), axes="CYX"), expected)


def test_reads_only_painted_frames():
    def read(block, block_id):
        assert block_id[0] == 1
        return block

    image, truth, *_ = phantom(noisy=False)
    series = da.from_array(np.stack([image] * 3), chunks=(1, 128, 128)).map_blocks(read, meta=image[None])
    strokes = np.stack([0 * truth, paint(truth), 0 * truth])
    assert centers_from_strokes(series, strokes, axes="TYX").tolist() == [10, 70, 140, 220]


@pytest.mark.parametrize(
    ("strokes", "message"),
    [
        ([0, 0, 0, 0], "not 0"),
        ([1, 1, 0, 0], "not 1"),
        ([1, 2, 0, 0], "same"),
        ([1, 0, 0, 2], "NaN"),
        ([1, 2], "shape"),
    ],
)
def test_useless_strokes(strokes, message):
    with pytest.raises(ValueError, match=message):
        centers_from_strokes([[1, 1, 5, np.nan]], [strokes])
