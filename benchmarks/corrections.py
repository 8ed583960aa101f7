"""Correct one image stroke by stroke, with each stroke on the largest mistake that remains.

It prints the error after so many strokes, as the geometric mean over the suites: when they correct the result
of `auto`, when they start from nothing, and for ilastik's recipe, a random forest. Large images are cropped.
"""

import numpy as np
import simulations
import suites
from common import parser, row, table
from scipy import ndimage

from napari_fcm import Canvas, fit, segment

SHOWN = 0, 1, 2, 4, 6, 8, 12, 16, 20
SIDE = 400


def cropped(case):
    """The part that holds most of the objects."""
    density = ndimage.uniform_filter((case.truth > 1).astype(np.float32), SIDE, mode="constant")
    middle = np.unravel_index(density.argmax(), density.shape)
    corner = np.minimum(np.subtract(middle, SIDE // 2), np.subtract(density.shape, SIDE)).clip(0)
    box = tuple(slice(start, start + SIDE) for start in corner)
    return case._replace(image=case.image[box], truth=case.truth[box])


def next_stroke(truth, labels, numbers, rng):
    """A stroke from the middle of the largest mistake among the true classes `numbers`, and its class."""
    mistakes = []
    for number in numbers:
        regions, count = ndimage.label((truth == number) & (labels != number))
        if count:
            mistakes.append((regions == 1 + np.bincount(regions.ravel())[1:].argmax(), number))
    mistake, number = max(mistakes, key=lambda each: each[0].sum())
    depth = ndimage.distance_transform_edt(np.pad(mistake, 1))[1:-1, 1:-1]
    y, x = np.unravel_index(depth.argmax(), depth.shape)
    path = simulations.wander(depth >= min(2, depth.max()), complex(x, y), 32, rng)
    return ndimage.binary_dilation(path) & mistake, number


def errors(case, learn, start=None):
    """The error before any stroke, and after each. Without a `start`, every class is painted once first."""
    rng, painted = np.random.default_rng(0), np.zeros_like(case.truth)
    labels, classes = painted.copy() if start is None else start, set(range(1, case.n_clusters + 1))
    found = [suites.class_error(case, labels, renumber=False)]
    for _ in range(SHOWN[-1]):
        missing = classes - set(np.unique(painted)) if start is None else set()
        stroke, number = next_stroke(case.truth, np.where(painted, painted, labels), missing or classes, rng)
        painted[stroke] = number
        if len(missing) < 2:
            labels = learn(painted)
        found.append(suites.class_error(case, labels, renumber=False))
    return np.array(found)


def ours(case, start=None):
    canvas = Canvas(case.image, **case.geometry)
    return errors(case, lambda painted: canvas.preview(fit(canvas, strokes=painted, start=start))[0], start)


def unaided(case):
    """The result of `auto`, with each class numbered as the true class that it overlaps most."""
    from scipy.optimize import linear_sum_assignment

    labels, size = segment(case.image, case.n_clusters, **case.geometry).labels, case.n_clusters + 1
    overlap = np.bincount(labels.ravel().astype(int) * size + case.truth.ravel(), minlength=size**2)
    overlap = overlap.reshape(size, size)[1:, 1:]
    order = linear_sum_assignment(overlap / overlap.sum(axis=0).clip(1), maximize=True)[1]
    return np.append(0, order + 1).astype(np.uint8)[labels]


def forest(case):
    from skimage.feature import multiscale_basic_features
    from sklearn.ensemble import RandomForestClassifier

    features = multiscale_basic_features(np.atleast_3d(case.image), sigma_min=0.5, channel_axis=-1)

    def learn(painted):
        trees = RandomForestClassifier(random_state=0).fit(features[painted > 0], painted[painted > 0])
        return trees.predict(features.reshape(painted.size, -1)).reshape(painted.shape)

    return errors(case, learn)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("suites", nargs="*", help="by default, every suite of planes for strokes")
    options = arguments.parse_args()
    names = options.suites or suites.of_task(options.data, "strokes")
    firsts = (next(iter(suites.load(options.data, name))) for name in names)
    found = [cropped(case) for case in firsts if case.truth.ndim == 2]
    table("Strokes", *map(str, SHOWN))
    learners = {"From `auto`": lambda case: ours(case, unaided(case)), "From nothing": ours, "Forest": forest}
    for name, learner in learners.items():
        mean = np.exp(np.log([learner(case) for case in found]).mean(axis=0))
        row(name, *(f"{mean[count]:.1f}" for count in SHOWN))


if __name__ == "__main__":
    main()
