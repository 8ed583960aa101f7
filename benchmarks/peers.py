"""The other tools, each called as its own documentation suggests, from image to labels."""

import numpy as np
from skimage import filters, restoration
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


def n4_atropos(image, mask, spacing):
    import ants

    volume, inside = (ants.from_numpy(a.astype(np.float32), spacing=spacing) for a in (image, mask))
    corrected = ants.n4_bias_field_correction(volume, inside)
    return ants.atropos(corrected, inside, i="Kmeans[3]", m="[0.2,1x1x1]", c="[5,0]")["segmentation"].numpy()
