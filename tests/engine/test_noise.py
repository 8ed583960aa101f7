import subprocess
import sys

import numpy as np
import pytest

from napari_fcm.engine import NOISE_PARAMETERS, add_noise

KINDS = [parameter.name for parameter in NOISE_PARAMETERS]
MIX = dict.fromkeys(KINDS, 0.05)


def plateau(low=1000.0, high=3000.0, dtype=np.float32):
    """Halfway up its range, but for the first row."""
    image = np.full((513, 512), (low + high) / 2)
    image[0, :2] = low, high
    return image.astype(dtype)


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", ">u2", "i2", "u4", ">i8", "u8", "f2", "f4", ">f8"])
def test_keeps_dtype_and_input(dtype):
    image = (np.arange(1200).reshape(30, 40) % 100).astype(dtype).T[::2]
    image.flags.writeable = False
    before = image.copy()
    noisy = add_noise(image, **MIX, rng=0)
    assert (noisy.dtype, noisy.shape) == (image.dtype, image.shape)
    assert np.array_equal(image, before) and not np.array_equal(noisy, image)
    assert np.array_equal(add_noise(image), image) and not np.shares_memory(add_noise(image), image)


@pytest.mark.parametrize(
    ("kind", "variance"),
    [("gaussian_var", 0.01), ("speckle_var", 0.0025), ("poisson", 0.005), ("salt_pepper", 0.0025)],
)
@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(1000, 3000, "f4"), (33000, 35000, "u2"), (0, 1e-20, "f4"), (-1e35, 1e35, "f4")],
)
def test_strength_is_relative_to_the_range(kind, variance, low, high, dtype):
    noisy = (add_noise(plateau(low, high, dtype), **{kind: 0.01}, rng=1)[1:].astype(float) - low) / (
        high - low
    )
    assert noisy.mean() == pytest.approx(0.5, abs=0.002)
    assert noisy.var() == pytest.approx(variance, rel=0.06)


def test_the_papers_kinds_use_0_to_255_on_uint8():
    image = plateau(120, 136, np.uint8)
    assert add_noise(image, gaussian_var=0.01, rng=0).std() == pytest.approx(25.5, rel=0.02)
    counts = np.bincount(add_noise(image, salt_pepper=0.2, rng=0).ravel()) / image.size
    assert counts[[0, 128, 255]] == pytest.approx([0.1, 0.8, 0.1], abs=0.005)


@pytest.mark.parametrize("kind", KINDS)
def test_a_strength_means_the_same_in_every_dtype(kind):
    """With the same seed, the copies differ only by rounding."""
    image = plateau(60, 140, np.uint8)
    scale = (0, 255) if kind in ("gaussian_var", "salt_pepper", "speckle_var") else None
    strength = {kind: 0.002 if kind.endswith("_var") else 0.09, "rng": 0}
    noisy = add_noise(image, **strength)
    assert not np.array_equal(noisy, image)
    for copy in image.astype(np.float32), image.astype(np.uint16):
        other = add_noise(copy, **strength, value_range=scale)
        assert np.mean(np.abs(other - noisy.astype(float)) < 1.01) > 0.99
    in_0_to_1 = add_noise(image / 255, **strength, value_range=scale and (0, 1))
    assert np.rint(255 * in_0_to_1).std() == pytest.approx(noisy.std(), rel=0.02)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
def test_value_range_sets_the_scale(dtype):
    image = plateau(60, 140, dtype)
    assert add_noise(image, rician=0.09, rng=0).std() == pytest.approx(0.09 * 80, rel=0.02)
    assert add_noise(image, rician=0.09, value_range=(0, 100), rng=0).std() == pytest.approx(9, rel=0.02)
    assert set(np.unique(add_noise(image, salt_pepper=1, value_range=(5, 200), rng=0))) == {5, 200}
    # Values below the range have no photons, and so no shot noise.
    assert add_noise(image, poisson=0.1, value_range=(80, 140), rng=0)[0, 0] == 60


def test_impulses_beyond_the_dtype_saturate():
    noisy = add_noise(plateau(60, 140, np.uint8), salt_pepper=1, value_range=(-10, 300), rng=0)
    assert set(np.unique(noisy)) == {0, 255}


@pytest.mark.parametrize("value_range", [(1, 1), (2, 1), (0, np.inf), (0, np.nan), (1, 2, 3), 5])
def test_bad_range_is_named(value_range):
    with pytest.raises(ValueError, match="value_range"):
        add_noise(np.ones((4, 4)), rician=0.1, value_range=value_range)


def test_rician_moments():
    image = np.zeros((512, 1024))
    image[:, 512:] = 100
    noisy = add_noise(image, rician=0.1, rng=0)
    assert noisy[:, :512].mean() == pytest.approx(10 * np.sqrt(np.pi / 2), rel=0.01)
    assert np.mean(noisy[:, 512:] ** 2) == pytest.approx(100**2 + 2 * 10**2, rel=0.002)


@pytest.mark.parametrize(("shape", "axes"), [((600, 500), None), ((20, 90, 100), None), ((1, 200), None)])
def test_bias_is_a_smooth_gain(shape, axes):
    gain = add_noise(np.full(shape, 50.0), bias=0.4, axes=axes, rng=3) / 50
    assert (gain.min(), gain.max()) == pytest.approx((0.8, 1.2), abs=0.002)
    assert np.abs(np.diff(gain, 2)).max() < 1e-3


def test_frames_and_channels_share_the_bias_but_not_the_noise():
    image = np.ones((3, 2, 400, 400), np.float32)
    gain = add_noise(image, bias=0.4, axes="TCYX", rng=0)
    assert (gain == gain[0, 0]).all()
    noise = add_noise(image, gaussian_var=0.1, rng=0).reshape(6, -1)
    assert np.abs(np.corrcoef(noise) - np.eye(6)).max() < 0.02


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i4", "i8", "u8"])
def test_integers_saturate(dtype):
    limits = np.iinfo(dtype)
    image = np.repeat(np.array([[limits.min], [limits.max]], dtype), 2000, axis=1)
    noisy = (add_noise(image, gaussian_var=0.002, rng=0).astype(float) - limits.min) / (
        limits.max - limits.min
    )
    assert noisy[0].max() < 0.3 and noisy[1].min() > 0.7


def test_impulses_leave_other_values_exact():
    image = 2**60 + np.arange(10_000).reshape(100, 100)
    noisy = add_noise(image, salt_pepper=0.1, rng=0)
    assert set(noisy[noisy != image].tolist()) == {image.min(), image.max()}


@pytest.mark.filterwarnings("error")
def test_nan_infinity_and_alpha_are_kept():
    image = plateau()
    image[5:8] = np.array([[np.nan], [np.inf], [-np.inf]])
    noisy = add_noise(image, **MIX, rng=0)
    assert np.array_equal(noisy[5:8], image[5:8], equal_nan=True) and np.isfinite(noisy[8:]).all()
    assert np.isnan(add_noise(np.full((4, 4), np.nan), **MIX)).all()
    rgba = np.full((20, 20, 4), 200, np.uint8)
    assert (add_noise(rgba, **MIX, rng=0) != 200).any(axis=(0, 1)).tolist() == [True, True, True, False]
    assert (add_noise(rgba, **MIX, axes="YXC", rng=0)[..., 3] != 200).any()


def test_seed_fixes_the_noise_on_any_thread_count(monkeypatch):
    results = []
    for threads in "13":
        monkeypatch.setattr("napari_fcm.engine._compute.threads.thread_count", lambda n=int(threads): n)
        results.append(add_noise(plateau(), **MIX, rng=7))
    assert np.array_equal(*results)
    assert np.array_equal(
        results[0], add_noise(np.asfortranarray(plateau()), **MIX, rng=np.random.default_rng(7))
    )
    assert not np.array_equal(results[0], add_noise(plateau(), **MIX, rng=8))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("value", [-0.1, np.nan, 1e6, "0.1"])
def test_bad_strength_is_named(kind, value):
    with pytest.raises((ValueError, TypeError), match=kind):
        add_noise(np.ones((4, 4)), **{kind: value})


def test_bad_images():
    with pytest.raises(TypeError, match="real numbers"):
        add_noise(np.ones((4, 4), complex), gaussian_var=0.1)
    with pytest.raises(ValueError, match="axes"):
        add_noise(np.ones((2, 5, 5, 5)), bias=0.1)


def test_declarations_load_nothing_heavy():
    code = (
        "import sys; from napari_fcm.engine import NOISE_PARAMETERS, evaluate, split_objects;"
        "assert not {'numba', 'scipy', 'skimage', 'dask'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
