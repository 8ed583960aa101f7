import pickle

import numpy as np
import pytest

from napari_fcm.io import read_image


@pytest.fixture
def read():
    """`read_image`, which also checks that a lazy read gives a worker the same, whole and in parts."""

    def read(path, **options):
        image, described = read_image(path, **options), read_image(path, lazy=True, **options)
        data, sent = np.asarray(image.data), pickle.loads(pickle.dumps(described.data))
        assert (described.dims, sent.dtype.name) == (image.dims, data.dtype.name)
        np.testing.assert_array_equal(sent.compute(), data)
        part = tuple(slice(n // 2, None) for n in data.shape)
        for source in sent.dask.values():  # dask itself asks the reader only for whole blocks.
            if getattr(source, "shape", None) == data.shape and len(sent.dask.layers) == 2:
                np.testing.assert_array_equal(source[part], data[part])
        return image

    return read


@pytest.fixture
def noise():
    return lambda *shape, dtype="uint16": np.random.default_rng(0).integers(0, 120, shape).astype(dtype)
