"""Test the claims of the ASFCM, AFWA-FCM and FKMFCM papers, and score every method on a few suites."""

import numpy as np
import suites
from common import parser, row, seconds, table
from simulations import GREYS

from napari_fcm.engine import METHODS, add_noise, evaluate, segment


def asfcm(data):
    """Accuracy and MAE on the phantoms; internal indices on the brain slices."""
    indices = ["calinski_harabasz", "davies_bouldin", "silhouette"]
    table("Method", "Accuracy", "MAE", "Calinski–Harabasz", "Davies–Bouldin", "Silhouette")
    for method in "fcm", "fcm_s1", "fcm_s2", "fcm_nls", "asfcm":
        phantoms = [
            evaluate(segment(case.image, 4, method), case.truth, clean=GREYS[case.truth - 1])
            for case in suites.load(data, "phantom")
        ]
        brains = [
            evaluate(segment(case.image, 3, method, case.mask), image=case.image, metrics=indices)
            for case in suites.load(data, "brainweb_slices")
        ]
        row(
            method,
            *means(phantoms, accuracy=4, mae=1),
            *means(brains, **dict(zip(indices, (0, 3, 3), strict=True))),
        )


def afwa_fcm(data):
    """PRI and BDE on the colour photographs, with 3 classes; and the objective after each start."""
    photos = [np.load(path) for path in sorted((data / "bsds").glob("*.npz"))]
    table("Method", "PRI", "BDE", "PRI, noisy", "BDE, noisy")
    for method in "flicm", "ndfcm_p", "afwa_fcm":
        cells = []
        for variance in 0, 0.02:
            results = (
                segment(add_noise(p["image"], gaussian_var=variance, rng=0), 3, method) for p in photos
            )
            scores = [
                evaluate(result.labels, list(photo["humans"]), metrics=["pri", "bde"])
                for result, photo in zip(results, photos, strict=True)
            ]
            cells += means(scores, pri=4, bde=2)
        row(method, *cells)
    ratios = np.array(
        [
            segment(p["image"], 3, "afwa_fcm").objective
            / segment(p["image"], 3, "afwa_fcm", init="spread").objective
            for p in photos
        ]
    )
    print(
        f"\nObjective after fireworks over that after the default start: lower on {np.sum(ratios < 0.999)} of"
        f" {len(ratios)} images (least {ratios.min():.3f})."
    )


def fkmfcm(data):
    """Partition coefficient, Xie–Beni, iterations and time with 4 classes, and the sweep of λ on 15088."""
    photos = [np.load(data / f"bsds/{name}.npz")["image"] for name in (15088, 41004, 24063)]

    def measure(images, method, **options):
        scores = []
        for image in images:
            result = segment(image, 4, method, **options)
            elapsed = seconds(lambda image=image: segment(image, 4, method, **options), 0.2)
            scores.append(evaluate(result, image=image) | {"n_iter": result.n_iter, "ms": 1000 * elapsed})
        return means(scores, partition_coefficient=3, xie_beni=3, n_iter=0, ms=0)

    headings = "Partition coefficient", "Xie–Beni", "Iterations", "ms"
    table("Noise", "Method", *headings)
    for name, noise in {
        "none": {},
        "Gaussian 0.01": {"gaussian_var": 0.01},
        "impulses 0.05": {"salt_pepper": 0.05},
    }.items():
        images = [add_noise(photo, rng=0, **noise) for photo in photos]
        for method in "fcm", "fcmkm", "kwflicm", "fkmfcm":
            row(name, method, *measure(images, method))
    table("λ", *headings)
    for weight in np.arange(1, 12) / 10:
        row(weight, *measure(photos[:1], "fkmfcm", prior_weight=weight))


def methods(data):
    """Each published method's mean error, in percent."""
    names = ["phantom", "brainweb_slices", "brainweb_2mm", "bbbc039", "nih3t3", "sandstone"]
    table("Method", *names)
    loaded = [suites.load(data, name) for name in names]

    def error(case, method):
        return suites.class_error(case, segment(case.image, case.n_clusters, method, **case.geometry).labels)

    for method in sorted(set(METHODS) - {"auto"}):
        row(method, *(f"{np.mean([error(case, method) for case in found]):.1f}" for found in loaded))


def means(scores, **decimals):
    return [f"{np.mean([each[name] for each in scores]):.{places}f}" for name, places in decimals.items()]


def main():
    parts = {part.__name__: part for part in (asfcm, afwa_fcm, fkmfcm, methods)}
    arguments = parser(__doc__)
    arguments.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    options = arguments.parse_args()
    for name in options.parts or parts:
        print(f"\n## {name}\n\n{parts[name].__doc__}")
        parts[name](options.data)


if __name__ == "__main__":
    main()
