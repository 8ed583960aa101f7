"""The part of speed.py that times metrics, noise and objects."""

import functools

import numpy as np
from common import blobs, noisy, peak_bytes, row, seconds, table, verdict
from peers import distance_watershed
from skimage import util
from sklearn import metrics

from napari_fcm.engine import add_noise, evaluate, segment, split_objects
from napari_fcm.engine.samples import SAMPLES

SHAPES = {"128²": (128, 128), "2048²": (2048, 2048), "6500²": (6500, 6500), "256³": (256, 256, 256)}
NOISES = {  # Strength, and the nearest mode of scikit-image's random_noise.
    "gaussian_var": (0.02, "gaussian"),
    "salt_pepper": (0.1, "s&p"),
    "speckle_var": (0.02, "speckle"),
    "poisson": (0.02, "poisson"),
    "rician": (0.05, "gaussian"),
    "bias": (0.4, None),
}


def report(size, name, pixels, ours, peer=None, target=None):
    elapsed = seconds(ours, 0.3)
    # Peers are slow enough on the middle size.
    ratio = seconds(peer, 0.3) / elapsed if peer and pixels < 2**23 else None
    figures = f"{1000 * elapsed:.1f}", f"{1e9 * elapsed / pixels:.1f}", f"{peak_bytes(ours) / pixels:.1f}"
    judged = f"{target} {verdict(ratio >= target)}" if ratio and target and size == "2048²" else ""
    row(size, name, *figures, f"{ratio:.1f}" if ratio else "", judged)


def tools(options):
    """Metrics beside scikit-learn; noise and object splitting beside scikit-image."""
    table("Input", "Tool", "ms", "ns a pixel", "Bytes a pixel", "Times as fast", "Target")
    nuclei = SAMPLES["nuclei"]().truth > 1
    split_objects(nuclei)  # Compile outside the clock.
    for size, shape in SHAPES.items():
        truth = blobs(shape)
        image = noisy(truth)
        result = segment(image, 4, "fndfcm_p")
        labels, column = result.labels.ravel(), image.reshape(-1, 1).astype(np.float32)
        time = functools.partial(report, size, pixels=image.size)
        ari = functools.partial(metrics.adjusted_rand_score, truth.ravel(), labels)
        time(
            "accuracy, ARI, Dice", ours=functools.partial(evaluate, result.labels, truth), peer=ari, target=5
        )
        sampled = functools.partial(metrics.silhouette_score, sample_size=10_000, random_state=0)
        for name, peer in {
            "pri": None,
            "bde": None,
            "mae": None,
            "partition_coefficient": None,
            "xie_beni": None,
            "calinski_harabasz": metrics.calinski_harabasz_score,
            "davies_bouldin": metrics.davies_bouldin_score,
            "silhouette": sampled,
        }.items():
            ours = functools.partial(evaluate, result, truth, image=image, clean=image, metrics=[name])
            time(name, ours=ours, peer=peer and functools.partial(peer, column, labels))
        for name, (strength, mode) in NOISES.items():
            ours = functools.partial(add_noise, image, rng=0, **{name: strength})
            time(name, ours=ours, peer=mode and functools.partial(util.random_noise, image, mode, rng=0))
        if len(shape) == 2:
            mask = np.pad(nuclei, [(0, n) for n in shape], "wrap")[: shape[0], : shape[1]].copy()
        else:
            mask = truth == 4
        time(
            "split_objects",
            ours=functools.partial(split_objects, mask),
            peer=functools.partial(distance_watershed, mask, 500),
        )
