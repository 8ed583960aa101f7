import numpy as np
import pytest

from napari_fcm.engine import split_objects
from napari_fcm.engine._arrays.axes import Layout
from napari_fcm.engine.samples import SAMPLES, bleaching, nuclei


@pytest.mark.parametrize("make", SAMPLES.values())
def test_truth_describes_the_image(make):
    sample = make()
    layout = Layout.of(sample.image.shape, sample.axes)
    assert sample.truth.shape == layout.label_shape
    assert len(sample.spacing) == sum(letter in "ZYX" for letter in sample.axes)
    assert np.array_equal(
        sample.truth > 0, np.ones_like(sample.truth) if sample.mask is None else sample.mask
    )
    assert sample.truth.max() == sample.n_clusters
    means = [sample.image[sample.truth == k + 1].mean() for k in range(sample.n_clusters)]
    assert np.all(np.diff(means) > 0)


@pytest.mark.parametrize("make", SAMPLES.values())
def test_seeded_and_available_clean(make):
    sample, clean = make(), make(noisy=False)
    assert np.array_equal(sample.image, make().image)
    assert not np.array_equal(sample.image, make(rng=1).image)
    assert np.array_equal(sample.truth, clean.truth) and not np.array_equal(sample.image, clean.image)


def test_sixty_nuclei_of_which_some_touch():
    foreground = nuclei().truth == 2
    assert split_objects(foreground, neck=1).max() < 55
    assert split_objects(foreground).max() == 60


def test_bleaching_defeats_one_threshold():
    image, truth, *_ = bleaching(noisy=False)
    assert image[-1][truth[-1] == 2].mean() < image[0][truth[0] == 1].mean() * 1.1
