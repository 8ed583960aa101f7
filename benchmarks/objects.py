"""Count nuclei: `segment` then `split_objects`, beside Li's threshold with a distance watershed.

Prints the mean over a suite's images of the F1 score at an intersection over union above 0.5.

Usage: python benchmarks/objects.py [--shared DIR] [--method M] [SUITE ...]
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import ndimage, sparse
from skimage import feature, filters, segmentation

from napari_fcm.engine import DEFAULT_METHOD, segment, split_objects


def f1_score(objects: np.ndarray, truth: np.ndarray) -> float:
    """Above an IoU of 0.5 an object can match only one other, so no assignment is needed."""
    found, expected = (np.bincount(labels.ravel()) for labels in (objects, truth))
    both = (objects > 0) & (truth > 0)
    overlaps = sparse.csr_array(
        (np.ones(both.sum()), (objects[both], truth[both])), (len(found), len(expected))
    )
    cells = overlaps.tocoo()
    hits = np.sum(cells.data / (found[cells.row] + expected[cells.col] - cells.data) > 0.5)
    return 2 * hits / (np.count_nonzero(found[1:]) + np.count_nonzero(expected[1:]))


def distance_watershed(mask: np.ndarray) -> np.ndarray:
    """scikit-image's usual recipe, with sizes that suit the nuclei of BBBC039."""
    pieces, _ = ndimage.label(ndimage.binary_fill_holes(mask))
    mask = (pieces > 0) & (np.bincount(pieces.ravel()) > 15)[pieces]
    distance = ndimage.gaussian_filter(ndimage.distance_transform_edt(mask), 1)
    peaks = feature.peak_local_max(distance, 10, labels=pieces * mask, exclude_border=False)
    markers = np.zeros(mask.shape, int)
    markers[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    return segmentation.watershed(-distance, markers, mask=mask)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=["bbbc039"])
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument("--method", default=DEFAULT_METHOD)
    args = parser.parse_args()
    for suite in args.suites:
        paths = sorted((args.shared / "data" / suite).glob("*.npz"))
        if not paths:
            raise SystemExit(f"no images in {args.shared / 'data' / suite}")
        scores: dict[str, list[float]] = {}
        for path in paths:
            with np.load(path) as arrays:
                image, truth = arrays["image"], arrays["instances"]
            li = image > filters.threshold_li(image)
            for name, objects in {
                f"{args.method} + split_objects": split_objects(segment(image, 2, args.method).labels == 2),
                "Li + distance watershed": distance_watershed(li),
                "Li + split_objects": split_objects(li),
                "true foreground + distance watershed": distance_watershed(truth > 0),
                "true foreground + split_objects": split_objects(truth > 0),
            }.items():
                scores.setdefault(name, []).append(f1_score(objects, truth))
        print(f"{suite}, {len(paths)} images")
        for name, values in scores.items():
            print(f"  {name:38} mean F1 {np.mean(values):.3f}  worst {min(values):.3f}")


if __name__ == "__main__":
    main()
