"""The other tools, each called as its own documentation suggests, from image to labels."""

import numpy as np
from scipy import ndimage
from skimage import filters, restoration, segmentation
from sklearn.cluster import KMeans


def kmeans(image, classes, channels=1):
    return KMeans(classes, random_state=0).fit_predict(image.reshape(-1, channels).astype(np.float32))


def multiotsu(image, classes):
    if image.dtype != np.uint16:
        return np.digitize(image, filters.threshold_multiotsu(image, classes))
    # The plain call would take one bin for each integer, and run for minutes: give it 256.
    shift = max(int(image.max()).bit_length() - 8, 0)
    counts = np.bincount(image.ravel() >> shift)
    histogram = counts, np.arange(len(counts)) << shift
    return np.digitize(image, filters.threshold_multiotsu(hist=histogram, classes=classes))


def skfuzzy(image, classes):
    from skfuzzy import cmeans

    return cmeans(image.reshape(1, -1) / np.ptp(image), classes, 2, 0.005, 300, seed=0)[1].argmax(axis=0)


def nl_means(image, *windows):
    """`windows` are (patch, search) widths."""
    unit = (image / np.float32(np.ptp(image))).astype(np.float32)
    return [
        restoration.denoise_nl_means(unit, patch, search // 2, h=0.1, sigma=0.125)
        for patch, search in windows
    ]


def threshold(image):
    levelled = ndimage.white_tophat(ndimage.gaussian_filter(image, 1), 101)
    return levelled > filters.threshold_li(levelled)


def distance_watershed(mask, size, steps=None, smoothing=0.15):
    """Objects of about `size` pixels. The distance map is blurred by a share of their radius."""
    steps = np.ones(mask.ndim) if steps is None else steps
    radius = (size * steps.prod() / (np.pi if mask.ndim == 2 else 4 / 3 * np.pi)) ** (1 / mask.ndim)
    solid = ndimage.binary_fill_holes(mask)
    height = ndimage.gaussian_filter(ndimage.distance_transform_edt(solid, steps), smoothing * radius / steps)
    highest = ndimage.maximum_filter(height, (radius / steps).astype(int).clip(3))
    markers, _ = ndimage.label(solid & (height == highest))
    objects = segmentation.watershed(-height, markers, mask=solid)
    return objects * (np.bincount(objects.ravel()) >= size / 5)[objects]


def atropos(channels, mask, spacing, classes=3, n4=True):
    import ants

    inside, *volumes = (ants.from_numpy(np.array(a, np.float32), spacing=spacing) for a in (mask, *channels))
    if n4:
        volumes = [ants.n4_bias_field_correction(volume, inside) for volume in volumes]
    radius = "x".join(["1"] * mask.ndim)
    result = ants.atropos(volumes, inside, i=f"Kmeans[{classes}]", m=f"[0.2,{radius}]", c="[5,0]")
    return result["segmentation"].numpy()
