"""The suites of images with a known answer, and the errors that are measured on them.

The data folder has a subfolder for each suite, with an ``.npz`` file for each image. docs/benchmarks.md gives
the arrays in those files, and says where each suite is published.
"""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import simulations
import touching
from scipy.optimize import linear_sum_assignment

from napari_fcm.engine import evaluate

BRAINS = "brainweb brainweb_2mm brainweb_slices coil mrbrains contrasts ibsr sri24 fetal_t2".split()  # noqa: SIM905
TASKS = ("unaided", "strokes", "objects", "examples")
# Made from another suite's files, or from none.
_SOURCES = {"phantom": "", "brainweb": "brainweb", "coil": "brainweb", "contrasts": "mrbrains"}


class Case(NamedTuple):
    """`truth` holds the classes 1..c, and 0 outside. Of two classes, the second is the objects."""

    suite: str
    name: str
    image: np.ndarray
    truth: np.ndarray
    spacing: tuple[float, ...] | None = None
    instances: np.ndarray | None = None

    @property
    def n_clusters(self):
        return int(self.truth.max())

    @property
    def mask(self):
        return self.truth != 0 if self.truth.min() == 0 else None

    @property
    def axes(self):
        space = "YX" if self.truth.ndim == 2 else "ZYX"
        if self.image.shape == self.truth.shape:
            return space
        return space + ("S" if self.image.dtype == np.uint8 else "C")

    @property
    def geometry(self):
        """Keywords of `segment`."""
        return {"mask": self.mask, "axes": self.axes, "spacing": self.spacing}

    @property
    def is_bright(self):
        """Whether the objects are brighter than their background."""
        return self.image[self.truth == 2].mean() > self.image[self.truth == 1].mean()


def of_task(folder, task):
    """The suites that the data folder's ``suites.json`` lists for a task."""
    if not (path := Path(folder, "suites.json")).exists():
        raise SystemExit(f"{path} does not exist: give the data folder with --data, or name the suites")
    return [name for name, entry in json.loads(path.read_bytes()).items() if task in entry["tasks"]]


def files(folder, suite):
    """The files that a suite is read or made from. None if the data folder lacks them."""
    if not (source := _SOURCES.get(suite, suite)):
        return []
    return sorted(Path(folder, source).glob("*.npz")) or None


def read(path):
    with np.load(path) as stored:
        spacing = tuple(stored["spacing"].tolist()) if "spacing" in stored else None
        return Case(
            path.parent.name, path.stem, stored["image"], stored["truth"], spacing, stored.get("instances")
        )


def load(folder, suite, seed=0):
    """A suite's cases. `seed` is that of the simulated ones."""
    if (paths := files(folder, suite)) is None:
        raise SystemExit(f"{folder} has no images for {suite}: give the data folder with --data")
    rng = np.random.default_rng(seed)
    if suite == "phantom":
        return [Case(suite, *made) for made in simulations.phantoms(rng)]
    found = [read(path)._replace(suite=suite) for path in paths]
    if suite in ("brainweb", "coil"):
        return list((simulations.scans if suite == "brainweb" else simulations.coil_scans)(found[0], rng))
    if suite == "contrasts":
        return [
            case._replace(image=simulations.contrasts(path, rng))
            for case, path in zip(found, paths, strict=True)
        ]
    return found


def class_error(case, labels, renumber=True):
    """In percent: 1 less the mean Dice or, on the phantoms, the share of wrong pixels.

    Of two classes only the objects count, and IBSR's CSF does not, since only its ventricles are labelled.
    With `renumber`, labels are paired with the classes for the greatest total Dice.
    """
    labels, inside = np.array(labels), case.truth != 0
    if case.suite == "phantom":
        return 100 * np.mean(labels != case.truth)
    if (unlabelled := inside & (labels == 0)).any() and labels.any():
        # A solid fill is left at 0 by design. It counts as the class of the nearest intensity.
        level = case.image[unlabelled].mean()
        labels[unlabelled] = min(
            np.unique(labels[labels != 0]), key=lambda k: abs(case.image[labels == k].mean() - level)
        )
    counts = np.zeros((case.n_clusters, max(case.n_clusters, labels.max()) + 1))
    scores = evaluate(labels, case.truth, ignore=0, metrics="confusion")
    counts[np.ix_(scores["confusion_rows"] - 1, scores["confusion_columns"])] = scores["confusion"]
    sizes = np.add.outer(counts.sum(axis=1), counts.sum(axis=0))
    dice = (2 * counts / sizes.clip(1))[:, 1:]
    paired = dice[linear_sum_assignment(dice, maximize=True)] if renumber else np.diag(dice)
    return 100 * (1 - paired[int(case.n_clusters == 2 or case.suite == "ibsr") :].mean())


def object_error(case, objects):
    """In percent: 1 less the F1 score of the objects."""
    return 100 * (1 - evaluate(objects, case.instances, metrics="object_f1")["object_f1"])


def lesson(found, seed=0, outlined=False):
    """The first and the middle case, their strokes or `outlined` examples, and up to five others to score."""
    taught = {0, len(found) // 2} if len(found) > 3 else {0}
    rest = [case for number, case in enumerate(found) if number not in taught]
    scored = [rest[number] for number in sorted({round(i * (len(rest) - 1) / 4) for i in range(5)})]
    rng, painted = np.random.default_rng(seed), [found[number] for number in sorted(taught)]
    if outlined:
        return painted, [touching.box_of(case.instances, rng) for case in painted], scored
    return painted, [simulations.strokes(case.truth, rng) for case in painted], scored
