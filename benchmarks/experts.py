"""What an expert would try in place of napari-fcm. Each task yields (variant, error) for each case in turn.

The best variant is then chosen for each suite with hindsight, as if it had been tuned on those very images.
"""

import functools
import importlib.util

import numpy as np
import peers
import suites
from scipy import ndimage
from skimage import color, feature, filters, restoration, segmentation
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier
from sklearn.mixture import GaussianMixture

HAS_ANTS = importlib.util.find_spec("ants") is not None
CUTS = {
    "Otsu": filters.threshold_otsu,
    "Li": lambda values: filters.threshold_li(values.astype(float), tolerance=np.ptp(values) / 1e5),
    "triangle": filters.threshold_triangle,
}


def planes(case):
    """The channels, first."""
    image = case.image.astype(np.float32)
    return image[None] if image.shape == case.truth.shape else np.moveaxis(image, -1, 0)


def steps(case):
    return np.divide(case.spacing, min(case.spacing)) if case.spacing else np.ones(case.truth.ndim)


def blur(case, image, sigma):
    return ndimage.gaussian_filter(image, sigma / steps(case))


def threshold_masks(case):
    """A function for each choice of channel, blur, top-hat and threshold. The objects' polarity is given."""
    greys = {"mean": planes(case).mean(axis=0)}
    if len(planes(case)) == 3:
        greys |= dict(zip(("red", "green", "blue"), planes(case), strict=True))
        greys["haematoxylin"] = color.rgb2hed(case.image)[..., 0]
    inside = case.truth != 0
    # Outside the mask the image takes the nearest value inside, so that the mask's edge is no object.
    source = ... if inside.all() else tuple(ndimage.distance_transform_edt(~inside, return_indices=True)[1])

    @functools.lru_cache(1)
    def levelled(grey, sigma, width):
        image = blur(case, greys[grey][source], sigma)
        image = image if case._replace(image=image).is_bright else image.max() - image
        return ndimage.white_tophat(image, (1,) * (image.ndim - 2) + (width, width)) if width else image

    def mask(cut, *choice):
        image = levelled(*choice)
        return image > CUTS[cut](image[inside]) if np.ptp(image[inside]) else ~inside

    return {
        f"{grey}, Gaussian {sigma}, top-hat {width}, {cut}": functools.partial(mask, cut, grey, sigma, width)
        for grey in greys
        for sigma in (1, 2)
        for width in (0, 51, 151)
        for cut in CUTS
    }


def clusterings(case):
    inside, channels = case.truth != 0, planes(case)
    grey = channels.mean(axis=0) if "S" in case.axes else channels[0]
    smoothed = {"multi-Otsu": grey, "Gaussian 1, multi-Otsu": blur(case, grey, 1)}
    if grey.ndim == 2:
        unit = ndimage.median_filter(grey, 3) / (
            255 if case.image.dtype == np.uint8 else np.quantile(grey, 0.999)
        )
        smoothed["median, total variation, multi-Otsu"] = restoration.denoise_tv_chambolle(unit, weight=0.1)
    for name, image in smoothed.items():
        yield name, np.digitize(image, filters.threshold_multiotsu(image[inside], case.n_clusters)) + 1
    points = channels[:, inside].T.astype(float)
    points /= points.std(axis=0).clip(1e-9)
    some = np.random.default_rng(0).choice(points, min(len(points), 100_000), replace=False)
    for name, kind in ("k-means", KMeans), ("Gaussian mixture", GaussianMixture):
        model = kind(case.n_clusters, random_state=0).fit(some)
        centers = model.means_ if kind is GaussianMixture else model.cluster_centers_
        labels = np.zeros_like(case.truth)
        labels[inside] = centers.sum(axis=1).argsort().argsort()[model.predict(points)] + 1
        yield name, labels


def unaided(found, seed):
    for case in found:
        for name, labels in clusterings(case):
            yield name, suites.class_error(case, labels)
        for name, mask in threshold_masks(case).items() if case.n_clusters == 2 else ():
            yield name, suites.class_error(case, mask() + 1)
        for name, n4 in (("Atropos", False), ("N4, Atropos", True)) if uses_ants(case.suite) else ():
            labels = peers.atropos(planes(case), case.truth != 0, case.spacing, case.n_clusters, n4)
            yield name, suites.class_error(case, labels.astype(np.uint8))


def uses_ants(suite):
    return HAS_ANTS and suite in suites.BRAINS


def forest_votes(taught, painted, scored, scaled):
    """ilastik's recipe: a random forest on multiscale features. Yields the votes for each class from 1."""

    def features(case, where):
        widest, columns = 16 if case.truth.ndim == 2 else 8, []
        for channel in planes(case):
            if scaled:
                low, high = np.quantile(channel[case.truth != 0], [0.01, 0.99]).tolist()
                channel = (channel - low) / (high - low or 1)
            columns.append(feature.multiscale_basic_features(channel, sigma_min=0.5, sigma_max=widest)[where])
        return np.hstack(columns)

    known = [features(case, marks != 0) for case, marks in zip(taught, painted, strict=True)]
    answers = np.concatenate([marks[marks != 0] for marks in painted])
    most = 20_000 if len(answers) > 40_000 else None
    forest = RandomForestClassifier(random_state=0, n_jobs=-1, max_samples=most).fit(
        np.vstack(known), answers
    )
    for case in scored:
        inside = case.truth != 0
        votes = np.zeros((answers.max(), *inside.shape), np.float32)
        for number, column in zip(
            forest.classes_, forest.predict_proba(features(case, inside)).T, strict=True
        ):
            votes[number - 1, inside] = column
        yield case, votes


def strokes(found, seed):
    lesson = suites.lesson(found, seed)
    for name, scaled in ("forest", False), ("scaled by percentiles, forest", True):
        for case, votes in forest_votes(*lesson, scaled):
            for ending, maps in ("", votes), (", Gaussian 1", [blur(case, vote, 1) for vote in votes]):
                yield name + ending, suites.class_error(case, 1 + np.argmax(maps, 0), False)


def examples(found, seed):
    """A forest on background, interior and boundary, then a watershed that is told the median size."""
    taught, marked, scored = suites.lesson(found, seed, outlined=True)
    sizes = np.concatenate([np.bincount(case.instances.ravel())[1:] for case in scored])
    size, painted = np.median(sizes[sizes > 0]), []
    for case, marks in zip(taught, marked, strict=True):
        window = (1, 5, 5)[-marks.ndim :]
        rim = ndimage.maximum_filter(case.instances, window) != ndimage.minimum_filter(case.instances, window)
        painted.append(np.select([(marks < 0) | (case.truth == 0), marks == 0, rim], [0, 1, 3], 2))
    for case, votes in forest_votes(taught, painted, scored, scaled=True):
        mask, interior = (blur(case, votes[0], 1) < 0.5) & (case.truth != 0), blur(case, votes[1], 1)
        for smoothing in 0.15, 0.3:
            split = peers.distance_watershed(mask, size, steps(case), smoothing)
            yield f"forest, watershed {smoothing}", suites.object_error(case, split)
        for level in 0.3, 0.5, 0.7:
            seeds = ndimage.label(interior > level)[0]
            seeds *= (np.bincount(seeds.ravel()) >= size / 20)[seeds]
            split = segmentation.watershed(-interior, seeds, mask=mask)
            split *= (np.bincount(split.ravel()) >= size / 5)[split]
            yield f"forest, seeds at {level}", suites.object_error(case, split)


def objects(found, seed):
    """The suite's best threshold, then a distance watershed that is told the objects' median size."""
    errors = {}
    for case in found:
        for name, mask in threshold_masks(case).items():
            errors[name] = errors.get(name, 0) + suites.class_error(case, mask() + 1)
    best = min(errors, key=errors.get)
    sizes = np.concatenate([np.bincount(case.instances.ravel())[1:] for case in found])
    for case in found:
        mask = threshold_masks(case)[best]()
        for smoothing in 0.15, 0.3:
            split = peers.distance_watershed(mask, np.median(sizes[sizes > 0]), steps(case), smoothing)
            yield f"{best}, watershed {smoothing}", suites.object_error(case, split)
