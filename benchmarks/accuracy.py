"""Score napari-fcm on each suite of a task, beside the best of the pipelines that an expert would try.

unaided   `segment` with the number of classes alone
strokes   `fit` to simulated strokes on two images, applied to five others
objects   `segment` with two classes, then `split_objects` with the image, and with the mask alone
examples  `fit` to a box of 15 outlined objects on two images, applied to five others

An image collapses if its error is over 15 points above the peer's. The peers take many minutes, so their
errors are kept in a cache, under a digest of the data, these scripts and the libraries' versions.
"""

import hashlib
import json
import os
from importlib.metadata import version
from pathlib import Path

import experts
import numpy as np
import suites
from common import parser, row, table

from napari_fcm import engine

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "napari-fcm", "peers")
COLLAPSE = 15
# Points added to both errors of objects, or a suite with hardly a wrong object would decide the mean ratio.
OBJECT_FLOOR = 5


def unaided(found, options):
    for case in found:
        result = engine.segment(case.image, case.n_clusters, options.method, **case.geometry)
        yield [suites.class_error(case, result.labels)]


def strokes(found, options):
    taught, painted, scored = suites.lesson(found, options.seed)
    geometry = {"masks": [case.mask for case in taught], "axes": taught[0].axes, "spacing": taught[0].spacing}
    model = engine.fit(
        [case.image for case in taught], strokes=painted, features=options.features, **geometry
    )
    for case in scored:
        labels = engine.segment(case.image, model=model, **case.geometry).labels
        yield [suites.class_error(case, labels, renumber=False)]


def objects(found, options):
    for case in found:
        labels = engine.segment(case.image, 2, options.method, **case.geometry).labels
        mask = labels == (2 if case.is_bright else 1)  # The peers are told that too.
        both = (
            engine.split_objects(mask, x, axes=case.axes, spacing=case.spacing) for x in (case.image, None)
        )
        yield [suites.object_error(case, split) for split in both]


def examples(found, options):
    taught, marked, scored = suites.lesson(found, options.seed, outlined=True)
    geometry = {"masks": [case.mask for case in taught], "axes": taught[0].axes, "spacing": taught[0].spacing}
    model = engine.fit([case.image for case in taught], objects=marked, features=options.features, **geometry)
    for case in scored:
        result = engine.segment(case.image, model=model, **case.geometry)
        yield [suites.object_error(case, result.objects)]


def best_peer(suite, found, options):
    """The name of the variant with the least mean error, and its error on each case."""
    libraries = ["scikit-image", "scikit-learn"] + ["antspyx"] * experts.uses_ants(suite)
    digest = hashlib.sha256(repr([options.seed, *map(version, libraries)]).encode())
    scripts = [
        Path(__file__).with_name(f"{name}.py")
        for name in ("experts", "peers", "simulations", "suites", "touching")
    ]
    for path in scripts + suites.files(options.data, suite):
        digest.update(path.read_bytes())
    record = options.cache / f"{options.task}-{suite}-{digest.hexdigest()[:16]}.json"
    if not record.exists():
        errors = {}
        for name, error in getattr(experts, options.task)(found, options.seed):
            errors.setdefault(name, []).append(float(error))
        record.parent.mkdir(parents=True, exist_ok=True)
        record.with_suffix(".partial").write_text(json.dumps(errors), encoding="utf-8")
        record.with_suffix(".partial").replace(record)
    errors = json.loads(record.read_text(encoding="utf-8"))
    most = max(map(len, errors.values()))  # A variant may suit only some of a suite's images.
    return min(((k, v) for k, v in errors.items() if len(v) == most), key=lambda item: np.mean(item[1]))


def main():
    arguments = parser(__doc__)
    arguments.add_argument("task", choices=suites.TASKS)
    arguments.add_argument("suites", nargs="*", help="by default, the task's that are in the data folder")
    arguments.add_argument("--method", default=engine.DEFAULT_METHOD)
    arguments.add_argument(
        "--features", choices=["classic", "deep"], default="classic", help="for strokes and examples"
    )
    arguments.add_argument("--seed", type=int, default=0, help="of the simulated suites and the strokes")
    arguments.add_argument("--cache", type=Path, default=CACHE, help="default: %(default)s")
    arguments.add_argument("--peers-only", action="store_true", help="only fill the cache")
    options = arguments.parse_intermixed_args()
    chosen = options.suites or suites.of_task(options.data, options.task)
    if absent := [name for name in chosen if suites.files(options.data, name) is None]:
        if options.suites or absent == chosen:
            raise SystemExit(f"{options.data} lacks {', '.join(absent)}: give the data folder with --data")
        print(f"Left out, as {options.data} lacks them: {', '.join(absent)}.")
    if options.task == "unaided" and not experts.HAS_ANTS and set(chosen) & set(suites.BRAINS):
        print("antspyx is not installed, so the brains lack their strongest peer.")
    more = ["Ratio, mask alone"] * (options.task == "objects")
    table("Suite", "Error, %", "Best peer, %", "Ratio", *more, "Collapses", "That peer")
    ratios, collapses = [], []
    for suite in (name for name in chosen if name not in absent):
        found = suites.load(options.data, suite, options.seed)
        peer, theirs = best_peer(suite, found, options)
        if options.peers_only:
            row(suite, "", f"{np.mean(theirs):.1f}", "", *[""] * len(more), "", peer)
            continue
        ours = np.array(list(globals()[options.task](found, options)))
        floor = OBJECT_FLOOR * (options.task in ("objects", "examples"))
        ratios.append((ours.mean(axis=0) + floor) / (np.mean(theirs) + floor))
        lost = ours[:, 0] > np.add(theirs, COLLAPSE)
        collapses += lost.tolist()
        errors = f"{ours[:, 0].mean():.1f}", f"{np.mean(theirs):.1f}"
        row(suite, *errors, *(f"{ratio:.2f}" for ratio in ratios[-1]), f"{lost.sum()} of {len(lost)}", peer)
    if ratios:
        means = (f"{mean:.2f}" for mean in np.exp(np.log(ratios).mean(axis=0)))
        row("Geometric mean", "", "", *means, f"{sum(collapses)} of {len(collapses)}", "")


if __name__ == "__main__":
    main()
